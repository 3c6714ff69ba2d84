"""The forest plot: each group's sensitivity, specificity and AUC, with their intervals."""

from collections.abc import Sequence

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from cadsearch.evaluation.records import Group
from cadsearch.reporting import canvas
from cadsearch.reporting.canvas import BLUE, GREY, INK, VERMILION, Chart
from cadsearch.reporting.group_tables import estimates
from cadsearch.reporting.narrowing import NARROW_WIDTH

_ROW_HEIGHT = 0.38  # inches
_LONGEST_NARROW_NAME = 18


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
