"""Search figures beside hold-out figures, to show how much the search flatters."""

from collections.abc import Sequence

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from cadsearch.evaluation.records import Dossier, Verdict
from cadsearch.metrics.ranking import smooth_partial_auc
from cadsearch.reporting import canvas
from cadsearch.reporting.canvas import BLUE, GREY, INK, Chart
from cadsearch.reporting.holdout_figures import specificity_by_misses
from cadsearch.spec.objective import (
    metric_name,
    objective_title,
    sensitivity_floor,
    tolerated_misses,
)


def holdout_value(verdict: Verdict, objective: str) -> float | None:
    """None where the hold-out has too few positives, or no labelled candidates, to measure it."""
    assessment = verdict.assessment
    if objective == "auc":
        return assessment.auc
    if objective == "gmean":
        return assessment.candidates.gmean if assessment.candidates else None
    if floor := sensitivity_floor(objective):
        classes = verdict.curves.positive_scores, verdict.curves.negative_scores
        labels = [True] * len(classes[0]) + [False] * len(classes[1])
        return smooth_partial_auc(np.array(labels), np.concatenate(classes), floor)
    by_misses, misses = specificity_by_misses(verdict.curves), tolerated_misses(objective)
    return float(by_misses[misses]) if misses < len(by_misses) else None


def optimism_chart(dossier: Dossier, whom: str) -> Chart:
    spec, winner = dossier.facts.specification, dossier.winner
    metrics = list(dict.fromkeys([spec.objective, "osps", "auc"]))
    drawing, [axes] = canvas.panels(1, 0.4 + 0.35 * len(metrics))
    for row, metric in enumerate(metrics):
        folds = winner.folds.get(metric_name(metric), [])
        [fold] = axes.plot(folds, [row] * len(folds), "|", color=GREY, markersize=12)
    searched = [winner.mean(metric_name(metric)) for metric in metrics]
    held_out = [holdout_value(dossier.verdict, metric) for metric in metrics]
    marks = draw_pairs(axes, [*map(objective_title, metrics)], searched, held_out)
    canvas.legend_above(drawing, [("One search fold", fold), *marks])
    per_fold = dossier.facts.counts["search"]["positive_patients"] / spec.folds
    caption = (
        f"Trial {winner.number} in the search folds, and its refitted model on {whom}. Only the "
        "hold-out measures performance. The search figure tends to be higher, because the trial "
        f"was picked for it, and because OSPS is higher with few positives: a fold has about "
        f"{per_fold:.0f}."
    )
    return Chart("search-against-holdout", "Search figure against hold-out", caption, drawing)


def draw_pairs(
    axes: Axes,
    names: Sequence[str],
    searched: Sequence[float | None],
    held_out: Sequence[float | None],
) -> list[tuple[str, Artist]]:
    """A row for each name. Returns the legend's entries."""
    rows = range(len(names))
    for row, pair in enumerate(zip(searched, held_out, strict=True)):
        axes.plot(canvas.with_gaps(pair), [row, row], color=GREY, linewidth=0.9)
    [search] = axes.plot(canvas.with_gaps(searched), rows, "o", color=INK, mfc="white", ms=7)
    [holdout] = axes.plot(canvas.with_gaps(held_out), rows, "o", color=BLUE)
    canvas.name_rows(axes, names)
    axes.set_xlim(-0.03, 1.03)
    return [("Search, mean of folds", search), ("Hold-out", holdout)]
