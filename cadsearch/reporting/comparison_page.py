"""A comparison's report."""

from collections.abc import Mapping, Sequence

from cadsearch.caveats import Caveat, distinct
from cadsearch.evaluation.records import Comparison, SweepFacts, Verdict
from cadsearch.reporting import alarms, sentences, tables
from cadsearch.reporting.canvas import house_style, mark_as_simulated
from cadsearch.reporting.comparison_figures import ComparisonCharts
from cadsearch.reporting.findings import findings
from cadsearch.reporting.page import Alarm, Block, Command, Listing, Notice, Page, Section
from cadsearch.spec.objective import objective_title


@house_style()
def comparison_page(
    comparison: Comparison,
    verdicts: Mapping[str, Verdict],
    sweeps: Sequence[SweepFacts],
    *,
    is_brief: bool = False,
) -> Page:
    """A comparison's report.

    ``verdicts`` are by model URI. ``sweeps`` are those that the store still has.
    """
    caveats = distinct(each for facts in sweeps for each in facts.caveats)
    sections = [
        Section("Result", _result(comparison, caveats)),
        Section(
            "Out of fold" if comparison.is_nested else "On the hold-out",
            _evidence(comparison, verdicts, is_brief),
        ),
        Section("Patients", _patients(sweeps)),
        Section("Warnings", [*(Notice(str(each)) for each in caveats)]),
        Section("Reproducing it", _provenance(comparison, sweeps)),
    ]
    methods = sentences.counted(len({each.method for each in comparison.methods}), "method")
    data = comparison.data + " (simulated)" * comparison.simulated
    page = Page(comparison.name, f"A comparison of {methods} on {data}", sections, is_brief)
    if comparison.simulated:
        mark_as_simulated(page.charts)
    return page


def _result(comparison: Comparison, caveats: list[Caveat]) -> list[Block]:
    caption = (
        f"Search {objective_title(comparison.objective)} ranks the methods; the others are "
        f"{sentences.side(comparison.is_nested).lower()} figures. {sentences.OSPS_EXPLAINED} "
        "It has no interval, and OSPS@1 lets one positive go."
    )
    if comparison.objective == "gmean":
        caption += " G-mean, sensitivity and specificity are over candidates, at score 0."
    header, rows = tables.comparison_table(comparison)
    without_seconds = header[:-1], [row[:-1] for row in rows]
    return [
        *map(Alarm, alarms.of_sweeps(caveats)),
        *map(Notice, sentences.cautions(comparison.simulated, len(caveats))),
        *(text for text in findings(comparison) if text != sentences.SIMULATED),
        Listing(caption, without_seconds),
        *_differences(comparison),
        *_thresholds(comparison),
    ]


def _differences(comparison: Comparison) -> list[Block]:
    caption = (
        "One method's patient AUC less each other's, on the same resamples of patients. "
        "The intervals are widened to hold for all of its differences together. One that "
        "includes 0 shows no difference."
    )
    table = tables.paired_differences(comparison)
    return [Listing(caption, table)] if table[1] else []


def _thresholds(comparison: Comparison) -> list[Block]:
    confidences = [each.threshold.confidence for each in comparison.methods if each.threshold]
    estimate = " The thresholds are cross-fitted, so it is an estimate and not a proven bound."
    return [
        Listing(
            "What each model's threshold does to the patients who set it. The last column is for "
            f"new patients like them, with {100 * confidence:g}% confidence."
            + estimate
            * comparison.is_nested,
            tables.thresholds(comparison),
        )
        for confidence in confidences[:1]
    ]


def _evidence(
    comparison: Comparison, verdicts: Mapping[str, Verdict], is_brief: bool
) -> list[Block]:
    if not verdicts:
        return []
    whom = sentences.holdout_patients(next(iter(verdicts.values())), comparison.simulated)
    charts = ComparisonCharts(comparison, verdicts, whom)
    if is_brief:
        return [*charts.aucs()]
    return [*charts.trends(), *charts.aucs(), *charts.optimism(), *charts.rocs()]


def _patients(sweeps: Sequence[SweepFacts]) -> list[Block]:
    caption = "Patients and events per split, the same for every method."
    return [Listing(caption, tables.splits(facts)) for facts in sweeps[:1]]


def _provenance(comparison: Comparison, sweeps: Sequence[SweepFacts]) -> list[Block]:
    versions = dict.fromkeys(" ".join(pair) for each in sweeps for pair in each.versions.items())
    rows = [
        [each.sweep, each.model_uri or "", f"{each.trials:,}", f"{each.seconds:,.0f}"]
        for each in comparison.methods
        if each.sweep
    ]
    caption = "The sweeps, in the order of the first table. Each can be reported by its name."
    return [
        Command(comparison.command),
        *[f"Its sweeps began with {', '.join(versions)}."] * bool(versions),
        *[Listing(caption, (["Sweep", "Model", "Trials", "Worker seconds"], rows))] * bool(rows),
    ]
