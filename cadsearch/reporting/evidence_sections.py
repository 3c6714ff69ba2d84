"""The sections that the reports of a sweep and of an evaluation share."""

from collections.abc import Mapping, Sequence

from cadsearch.evaluation.records import Clearing, Curves, Group, Outcome, Probabilities
from cadsearch.metrics.threshold import Threshold
from cadsearch.reporting import canvas, evidence, groups, sentences
from cadsearch.reporting.canvas import Chart
from cadsearch.reporting.page import Block, Listing
from cadsearch.reporting.risk_figures import calibration_chart, decision_chart


def npv_highlight(found: Clearing | None) -> list[tuple[str, str, str]]:
    if not (found and found.npv and found.npv_interval):
        return []
    remark = f"{sentences.interval(found.npv_interval)}; {found.prevalence:.1%} sick"
    return [("NPV", sentences.figure(min(found.npv, 0.999)), remark)]


def thresholds(threshold: Threshold) -> list[Block]:
    caption = "Each group's threshold. Any other group, and one that is in doubt, clears nobody."
    return [Listing(caption, evidence.threshold_table(threshold))] if threshold.groups else []


def risks(found: Probabilities | None, curves: Curves, outcome: Outcome, whom: str) -> list[Block]:
    return [
        *evidence.of_probabilities(found),
        *([calibration_chart(found, curves, whom)] if found else []),
        decision_chart(found, curves, outcome, whom),
    ]


def by_group(
    number: int, column: str, own: Sequence[Group], caption: str, *, with_chart: bool = True
) -> list[Block]:
    explained = f"By {column}, with 95% intervals."
    explained += f" {groups.STOPPED_EXPLAINED}" * any(each.stopped for each in own)
    return [
        *groups.group_findings(own),
        groups.forest_chart(f"groups-{number}", f"By {column}", caption, own)
        if with_chart
        else caption,
        Listing(explained, groups.group_table(column, own)),
    ]


def leaning(shares: Mapping[str, float], *, with_chart: bool = True) -> list[Block]:
    caption = (
        "How far patients' scores move when a feature's values are shuffled among them, as a share "
        "of that for all features. Features that go together split their share. This describes the "
        "model, and not the disease."
    )
    if not (shares and with_chart):
        rows = [[name, f"{share:.0%}"] for name, share in shares.items()]
        return [
            Listing(f"What the model leans on. {caption}", (["Feature", "Share"], rows))
        ] * bool(rows)
    drawing = canvas.shares(shares, "Share of the movement in scores")
    return [Chart("features", "What the model leans on", caption, drawing)]
