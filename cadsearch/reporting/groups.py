"""Figures by site or other group: as a table, in words and as a forest plot."""

from collections.abc import Sequence

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from cadsearch.evaluation.records import Group, Site, Validation
from cadsearch.metrics.intervals import Interval
from cadsearch.reporting import canvas, sentences
from cadsearch.reporting.baselines import of_baselines
from cadsearch.reporting.canvas import BLUE, GREY, INK, NARROW_WIDTH, VERMILION, Chart
from cadsearch.reporting.sentences import counted, figure
from cadsearch.reporting.tables import Table

PROMISE_EXPLAINED = (
    "A promise is judged on the positives who were scored. It held if their sensitivity's whole "
    "interval reaches it, and failed if none of it does. Otherwise it cannot be judged."
)
STOPPED_EXPLAINED = "Stopped patients went to review unscored, and so are never missed."

_ROW_HEIGHT = 0.38  # inches
_LONGEST_NARROW_NAME = 18


def group_table(title: str, groups: Sequence[Group]) -> Table:
    """A table of each group's figures. An interval goes under its figure, to keep it narrow."""
    header = [title, "Patients", "Positives", "Missed", "Sensitivity", "Specificity", "AUC"]
    is_tested = any(group.promise for group in groups)
    rows = [
        [
            group.name,
            *(f"{n:,}" for n in (group.patients, group.outcome.positives, group.outcome.missed)),
            *(_estimate(*each) for each in estimates(group).values()),
            f"{group.doubtful:,}",
            f"{sum(group.stopped.values()):,}",
            *[_fate(group)] * is_tested,
        ]
        for group in groups
    ]
    return [*header, "Doubtful", "Stopped", *["Promise"] * is_tested], rows


def by_column(groups: Sequence[Group]) -> dict[str, list[Group]]:
    columns = dict.fromkeys(group.column for group in groups)
    return {name: [group for group in groups if group.column == name] for name in columns}


def _fate(group: Group) -> str:
    return f"{group.fate}\n({sentences.per_cent(group.promised)})" if group.promised else ""


def estimates(group: Group) -> dict[str, tuple[float | None, Interval | None]]:
    outcome = group.outcome
    return {
        "Sensitivity": (outcome.sensitivity, outcome.sensitivity_interval),
        "Specificity": (outcome.specificity, outcome.specificity_interval),
        "AUC": (group.auc, group.auc_interval),
    }


def group_findings(groups: Sequence[Group]) -> list[str]:
    """What a glance at the table could miss."""
    useless = [g.name for g in groups if g.outcome.negatives and not g.outcome.cleared_negatives]
    finding = f"No negative patient is cleared, so no work is saved, at: {', '.join(useless)}."
    return [finding] if useless else []


def promises(sites: Sequence[Group]) -> str:
    def at(promise: str) -> str:
        names = [site.name for site in sites if site.fate == promise]
        return f"{promise} at {len(names)} ({', '.join(names)})" if names else f"{promise} at none"

    idle = [site.name for site in sites if site.fate == "held, but nobody is cleared"]
    return (
        f"Of {counted(len(sites), 'site')}, the promised sensitivity {at('failed')}, {at('held')} "
        f"and {at('cannot be judged')}."
    ) + f" At {', '.join(idle)} it was kept only by clearing nobody." * bool(idle)


def site_findings(validation: Validation) -> list[str]:
    return [
        *[sentences.SIMULATED] * validation.simulated,
        promises(validation.sites),
        PROMISE_EXPLAINED,
        *group_findings(validation.sites),
        *stops(validation.sites),
        *baselines_at(validation.sites),
    ]


def baselines_at(sites: Sequence[Site]) -> list[str]:
    return [f"At {x.name}: {said}" for x in sites for said in of_baselines(x.baselines)]


def stops(groups: Sequence[Group]) -> list[str]:
    causes = [f"{each.name}{sentences.by_cause(each.stopped)}." for each in groups if each.stopped]
    return [" ".join([STOPPED_EXPLAINED, *causes])] if causes else []


def skipped_sites(validation: Validation) -> list[str]:
    return [f"{site} has no result: {reason}" for site, reason in validation.skipped.items()]


def _estimate(value: float | None, interval: Interval | None) -> str:
    ends = f"\n({sentences.span(interval, '–')})" if interval else ""
    return figure(value) + ends


def forest_chart(name: str, title: str, caption: str, groups: Sequence[Group]) -> Chart:
    height = _ROW_HEIGHT * len(groups) + 0.3
    wide, beside = canvas.panels(3, height, sharey=True)
    narrow = Figure(figsize=(NARROW_WIDTH, 3 * (height + 0.25)), layout="constrained")
    _draw(beside, groups, [canvas.label(group.name) for group in groups])
    short_names = [canvas.label(group.name, _LONGEST_NARROW_NAME) for group in groups]
    _draw(list(narrow.subplots(3)), groups, short_names)
    caption += " Lines are 95% intervals, and the dotted one is chance."
    if any(group.promise for group in groups):
        caption += " A black bar is the promised sensitivity, and a cross marks where it failed."
    return Chart(name, title, caption, wide, narrow)


def _draw(grid: Sequence[Axes], groups: Sequence[Group], names: Sequence[str]) -> None:
    rows = [
        f"{name}\n{group.outcome.positives:,} of {group.patients:,} positive"
        for name, group in zip(names, groups, strict=True)
    ]
    for axes, measure in zip(grid, estimates(groups[0]), strict=True):
        for row, group in enumerate(groups):
            _draw_estimate(axes, row, group, measure)
        canvas.name_rows(axes, rows)
        axes.set_title(measure)
        axes.xaxis.set_major_formatter("{x:g}")
    sensitivity, specificity, auc = grid
    lows = [each.outcome.sensitivity_interval or (1, 1) for each in groups]
    lowest = min(0.8, *(low for low, _ in lows), *(each.promised or 1 for each in groups))
    sensitivity.set_xlim(lowest - 0.02, 1 + 0.04 * (1 - lowest))
    specificity.set_xlim(-0.04, 1.04)
    auc.axvline(0.5, color=GREY, linewidth=0.9, linestyle=":")
    auc.set_xlim(min(0.46, auc.get_xlim()[0]), 1.02)


def _draw_estimate(axes: Axes, row: int, group: Group, measure: str) -> None:
    value, interval = estimates(group)[measure]
    if value is None:
        lacking = "negatives" if group.outcome.positives else "positives"
        across = axes.get_yaxis_transform()
        axes.text(0.5, row, f"no {lacking}", transform=across, ha="center", va="center", color=GREY)
        return
    promised = group.promised if measure == "Sensitivity" else None
    colour, marker = (VERMILION, "X") if promised and group.promise == "failed" else (BLUE, "s")
    if interval:
        axes.plot(interval, [row, row], color=colour, solid_capstyle="butt")
    axes.plot(value, row, color=colour, marker=marker, markersize=7 if marker == "X" else 5)
    if promised:
        axes.plot(promised, row, color=INK, marker="|", markersize=13, markeredgewidth=1.3)
