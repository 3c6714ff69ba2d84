"""Search figures beside hold-out figures, to show how much the search flatters."""

from collections.abc import Sequence
from statistics import fmean

from matplotlib.artist import Artist
from matplotlib.axes import Axes

from cadsearch.evaluation.records import SweepRecord, Verdict
from cadsearch.reporting import canvas
from cadsearch.reporting.canvas import BLUE, GREY, INK, Chart
from cadsearch.reporting.sentences import side
from cadsearch.spec.objective import (
    metric_name,
    objective_title,
    sensitivity_floor,
    tolerated_misses,
)


def holdout_value(verdict: Verdict, objective: str) -> float | None:
    """The objective's value on the hold-out.

    It is None where the hold-out has too few positives, or no labelled candidates, to measure it.
    """
    assessment = verdict.assessment
    if objective == "auc":
        return assessment.auc
    if objective == "gmean":
        return assessment.candidates.gmean if assessment.candidates else None
    if floor := sensitivity_floor(objective):
        return verdict.curves.partial_aucs.get(round(100 * floor))
    return verdict.curves.specificities.get(tolerated_misses(objective))


def optimism_chart(sweep: SweepRecord, whom: str) -> Chart:
    spec = sweep.facts.specification
    metrics = list(dict.fromkeys([spec.objective, "osps", "auc"]))
    drawing, [axes] = canvas.panels(1, 0.4 + 0.35 * len(metrics))
    searched = []
    for row, metric in enumerate(metrics):
        folds = [v for trial in sweep.leaders for v in trial.folds.get(metric_name(metric), [])]
        [fold] = axes.plot(folds, [row] * len(folds), "|", color=GREY, markersize=12)
        searched.append(fmean(folds) if folds else None)
    held_out = [holdout_value(sweep.verdict, metric) for metric in metrics]
    judge = side(bool(spec.nested))
    marks = draw_pairs(axes, [*map(objective_title, metrics)], searched, held_out, judge)
    canvas.legend_above(drawing, [("One search fold", fold), *marks])
    searched_share = 1 - 1 / spec.nested if spec.nested else 1
    positives = searched_share * sweep.facts.counts["search"]["positive_patients"]
    few = f": a fold has about {positives / spec.folds:.0f}" * (spec.folds > 1)
    caption = (
        f"{_what_is_paired(sweep)} on {whom}. Only the {judge.lower()} figures measure "
        "performance. A search figure tends to be higher, because its trial was picked for it, and "
        f"because OSPS is higher with few positives{few}."
    )
    title = f"Search against {judge.lower()} figures"
    return Chart("search-against-holdout", title, caption, drawing)


def _what_is_paired(sweep: SweepRecord) -> str:
    number = sweep.winner.number
    if sweep.facts.specification.nested:
        return "Each outer fold's best trial in its search folds, and those folds' models"
    if sweep.verdict.ensemble:
        return f"The best single trial, {number}, in the search folds, and the whole ensemble"
    model = "its refitted model" if sweep.facts.specification.refit else "its fold models' mean"
    return f"Trial {number} in the search folds, and {model}"


def draw_pairs(
    axes: Axes,
    names: Sequence[str],
    searched: Sequence[float | None],
    held_out: Sequence[float | None],
    judge: str,
) -> list[tuple[str, Artist]]:
    """Draw a row with both figures for each name, and return the legend's entries."""
    rows = range(len(names))
    for row, pair in enumerate(zip(searched, held_out, strict=True)):
        axes.plot(canvas.with_gaps(pair), [row, row], color=GREY, linewidth=0.9)
    [search] = axes.plot(canvas.with_gaps(searched), rows, "o", color=INK, mfc="white", ms=7)
    [holdout] = axes.plot(canvas.with_gaps(held_out), rows, "o", color=BLUE)
    canvas.name_rows(axes, names)
    axes.set_xlim(-0.03, 1.03)
    return [("Search, mean of folds", search), (judge, holdout)]
