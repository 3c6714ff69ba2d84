"""The charts of a promise by group of patients, and by period of use."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from cadsearch.arrays import Floats
from cadsearch.evaluation.figures import Group, Monitoring, Outcome, Verdict
from cadsearch.metrics.betting import ENOUGH_EVIDENCE
from cadsearch.metrics.threshold import Threshold
from cadsearch.reporting import canvas
from cadsearch.reporting.canvas import BLUE, GREY, INK, NARROW_WIDTH, VERMILION, Chart
from cadsearch.reporting.evidence import MEASURES, estimates

_MOST_PERIODS_NAMED = 6
_MOST_EVIDENCE_SHOWN = 1000
_ROW_HEIGHT = 0.38  # inches


def forest_chart(name: str, title: str, caption: str, groups: Sequence[Group]) -> Chart:
    height = _ROW_HEIGHT * len(groups) + 0.3
    wide, beside = canvas.panels(3, height, sharey=True)
    narrow = Figure(figsize=(NARROW_WIDTH, 3 * (height + 0.25)), layout="constrained")
    _draw_forest(beside, groups, [canvas.label(group.name) for group in groups])
    short_names = [canvas.label(group.name, canvas.SHORT_LABEL) for group in groups]
    _draw_forest(list(narrow.subplots(3)), groups, short_names)
    caption += " Lines are 95% intervals, and the dotted one is chance."
    if any(group.promise for group in groups):
        caption += " A black bar is the promised sensitivity, and a cross marks where it failed."
    return Chart(name, title, caption, wide, narrow)


def _draw_forest(grid: Sequence[Axes], groups: Sequence[Group], names: Sequence[str]) -> None:
    rows = [
        f"{name}\n{group.outcome.positives:,} of {group.patients:,} positive"
        for name, group in zip(names, groups, strict=True)
    ]
    for axes, measure in zip(grid, MEASURES, strict=True):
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
    value, interval = estimates(group)[MEASURES.index(measure)]
    if value is None:
        lacking = "negatives" if group.outcome.positives else "positives"
        why = f"no {lacking}" if group.outcome.is_measured else "not verified"
        canvas.no_figure(axes, row, why)
        return
    promised = group.promised if measure == "Sensitivity" else None
    colour, marker = (
        (VERMILION, "X") if promised and group.promise is Verdict.FAILED else (BLUE, "s")
    )
    if interval:
        axes.plot(interval, [row, row], color=colour, solid_capstyle="butt")
    axes.plot(value, row, color=colour, marker=marker, markersize=7 if marker == "X" else 5)
    if promised:
        axes.plot(promised, row, color=INK, marker="|", markersize=13, markeredgewidth=1.3)


def period_chart(found: Monitoring, threshold: Threshold) -> Chart:
    drawing, [shares, evidence] = canvas.panels(2, 2.4)
    places = np.arange(len(found.periods))
    own, _, _ = _sensitivities([each.outcome for each in found.periods])
    so_far, low, high = _sensitivities([each.so_far for each in found.periods])
    shares.fill_between(places, low, high, color=BLUE, alpha=0.15, linewidth=0)
    [line] = shares.plot(places, so_far, color=BLUE, marker=".")
    [points] = shares.plot(places, own, color=GREY, marker="o", markersize=3.5, linestyle="")
    limit: dict[str, Any] = {"color": VERMILION, "linewidth": 1, "linestyle": "--"}
    promise = shares.axhline(threshold.sensitivity_bound, **limit)
    shares.set(title="Sensitivity", ylim=(None, 1.01))
    values = np.minimum([each.evidence for each in found.periods], _MOST_EVIDENCE_SHOWN)
    evidence.plot(places, values, color=INK, marker=".")
    evidence.axhline(ENOUGH_EVIDENCE, **limit)
    evidence.set(title="Evidence against the promise", yscale="log")
    evidence.set_ylim(0.1, 1.5 * _MOST_EVIDENCE_SHOWN)
    evidence.yaxis.set_major_formatter("{x:g}")
    named = places[:: -(-len(places) // _MOST_PERIODS_NAMED)]
    for axes in (shares, evidence):
        names = [found.periods[place].name for place in named]
        axes.set_xticks(named, names, rotation=30, ha="right")
        axes.set_xlim(-0.5, len(places) - 0.5)
        axes.grid(axis="y")
    canvas.legend_above(drawing, {"So far": line, "In the period": points, "Limit": promise})
    caption = (
        "The band is the 95% interval of the sensitivity so far, and its limit is the promise. The "
        f"test fails once the evidence reaches {ENOUGH_EVIDENCE}, however often it is run. "
        f"Evidence above {_MOST_EVIDENCE_SHOWN:,} is drawn at that."
    )
    return Chart("periods", "The promise over time", caption, drawing)


def _sensitivities(outcomes: Sequence[Outcome | None]) -> Floats:
    """Three rows: the sensitivities and their intervals' ends, with NaN where there is none."""
    rows = [
        (x.sensitivity, *x.sensitivity_interval) if x and x.sensitivity_interval else [None] * 3
        for x in outcomes
    ]
    return np.array(rows, float).T
