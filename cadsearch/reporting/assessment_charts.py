"""An assessment's charts: scores, curves, calibration and net benefit."""

from collections.abc import Sequence
from itertools import cycle
from typing import Any, NamedTuple

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from cadsearch.arrays import Floats
from cadsearch.evaluation.figures import (
    Assessment,
    Baseline,
    Curve,
    Curves,
    ModelAssessment,
    Outcome,
    Probabilities,
)
from cadsearch.metrics.intervals import binomial_interval
from cadsearch.metrics.ranking import KDD_WINDOW, highest_scores
from cadsearch.metrics.threshold import CLEARS_NOBODY
from cadsearch.reporting import canvas
from cadsearch.reporting.canvas import BLUE, GREY, INK, VERMILION, WASH, Chart
from cadsearch.reporting.sentences import counted, figure

_MISSES_SHOWN = 20
_THRESHOLD_MARK: dict[str, Any] = {
    "marker": "D",
    "color": VERMILION,
    "linestyle": "",
    "clip_on": False,
}
_MOST_POINTS = 10
_BASELINE_COLOURS = (canvas.GREEN, canvas.PURPLE, canvas.ORANGE, canvas.SKY)


class _Rival(NamedTuple):
    """A baseline that has a curve, and how it is drawn."""

    baseline: Baseline
    roc: Curve
    look: dict[str, Any]

    @property
    def whom(self) -> str:
        both = self.baseline.positives + self.baseline.negatives
        return f"The {both:,} with {canvas.label(self.baseline.column, canvas.SHORT_LABEL)}"


def _rivals(baselines: Sequence[Baseline]) -> list[_Rival]:
    return [
        _Rival(each, each.roc, {"color": colour, "linestyle": "-."})
        for each, colour in zip(baselines, cycle(_BASELINE_COLOURS))
        if each.roc
    ]


def score_chart(assessment: ModelAssessment, whom: str) -> Chart:
    drawing, [axes] = canvas.panels(1, 1.9)
    _draw_scores(axes, assessment)
    caption = (
        f"Each class's scores, for {whom}. A band holds several patients, and the outer ones also "
        "hold the most extreme. "
    )
    if assessment.threshold.value == CLEARS_NOBODY:
        why = "each group has its own" if assessment.threshold.groups else "it clears nobody"
        caption += f"No threshold is drawn, since {why}."
    else:
        caption += "The threshold was placed on these patients. A patient on the line is reviewed."
        if assessment.threshold.out_of_fold_value is not None:
            caption += " It is drawn in the folds' log odds, and stored as a share of positives."
    if assessment.ranking.unscorable:
        caption += " Those without a score are counted at the right, and always reviewed."
    return Chart("patient-scores", "Patient scores by class", caption, drawing)


def tolerance_chart(assessment: ModelAssessment, whom: str) -> Chart:
    drawing, [axes] = canvas.panels(1, 2.1)
    outcome = assessment.outcome
    most = max(_MISSES_SHOWN, 2 * outcome.missed)
    misses = [k for k in sorted(assessment.curves.specificities) if k <= most]
    shown = [assessment.curves.specificities[k] for k in misses]
    axes.plot(misses, shown, color=BLUE, marker="o", markersize=3.5, linewidth=1)
    if not assessment.threshold.clears_nobody:
        specificity = outcome.cleared_negatives / outcome.negatives
        words = f"Threshold: {outcome.missed} missed, specificity {figure(specificity)}"
        axes.plot(outcome.missed, specificity, label=words, **_THRESHOLD_MARK)
        axes.legend(loc="lower right" if shown[-1] > 0.4 else "upper left")
    axes.set(ylim=(-0.02, 1.02), ylabel="Specificity")
    axes.set_xlabel(f"Positive patients missed, of {outcome.positives:,}")
    axes.locator_params("x", integer=True, min_n_ticks=1, nbins=10, steps=[1, 2, 5, 10])
    axes.grid(axis="y")
    caption = (
        f"OSPS@K on {whom}: the share of negatives that score below every positive but the K "
        "lowest. K = 0 is OSPS. A steep first rise means that one patient decides it."
    )
    return Chart("tolerated-misses", "Specificity against tolerated misses", caption, drawing)


def curve_chart(assessment: Assessment, whom: str, *, has_candidates: bool = True) -> Chart:
    ranking = assessment.ranking
    outcome = assessment.outcome.totals
    assert assessment.curves
    assert ranking
    candidate_roc = assessment.curves.candidate_roc if has_candidates else None
    froc = assessment.curves.froc if has_candidates else None
    rivals = _rivals(assessment.baselines)
    with_gaps = sum(bool(each.baseline.model_roc) for each in rivals)
    count = 1 + with_gaps + bool(candidate_roc) + bool(froc)
    drawing, grid = canvas.panels(count, 2.0 if count >= 3 else 2.6)
    axes = grid.pop(0)
    _draw_roc(axes, patient_roc(assessment), f"Patients, AUC {figure(ranking.auc)}")
    at = 1 - outcome.cleared_negatives / outcome.negatives, 1 - outcome.missed / outcome.positives
    axes.plot(*at, **_THRESHOLD_MARK)
    caption = [
        f"On {whom}. Curves are drawn through a few points, so that no step is one patient's. The "
        "diamond is the threshold, and the dotted line is chance."
    ]
    legend = {"The model": axes.lines[0]}
    for rival in rivals:
        found = rival.baseline
        panel = axes
        if found.model_roc:
            panel = grid.pop(0)
            _draw_roc(panel, found.model_roc, f"{rival.whom}\nAUC {figure(found.model_auc)}")
        [legend[f"{found.column}, AUC {figure(found.auc)}"]] = panel.plot(*rival.roc, **rival.look)
    if rivals:
        canvas.legend_above(drawing, legend)
    if with_gaps:
        caption.append("A baseline with gaps is set beside the model on the patients who have it.")
    if candidate_roc and (each := ranking.candidates):
        _draw_roc(grid.pop(0), candidate_roc, f"Candidates, AUC {figure(each.auc)}")
        caption.append(
            f"Their labelled candidates are {each.positives:,} positive and "
            f"{each.negatives:,} negative."
        )
    if froc and ranking.froc:
        _draw_froc(grid.pop(0), froc)
        caption.append(
            f"FROC is over {counted(ranking.froc.images, 'image')}, and counts a patient as "
            "found only by a positive candidate. The band is 0.2 to 0.3 false positives per image."
        )
    return Chart("roc", "ROC and FROC" if froc else "ROC", " ".join(caption), drawing)


def patient_roc(assessment: Assessment) -> Curve:
    """The ROC curve through the bands' edges. Unscored patients rank highest."""
    curves = assessment.curves
    outcome = assessment.outcome.totals
    assert curves
    x, y = (
        np.cumsum([0, max(total - sum(counts), 0), *counts[::-1]]) / total
        for counts, total in [
            (curves.negatives, outcome.negatives),
            (curves.positives, outcome.positives),
        ]
    )
    return x.tolist(), y.tolist()


def _draw_scores(axes: Axes, assessment: ModelAssessment) -> None:
    curves = assessment.curves
    outcome = assessment.outcome
    classes = [
        ("Positive", np.array(curves.positives), outcome.positives, VERMILION),
        ("Negative", np.array(curves.negatives), outcome.negatives, BLUE),
    ]
    widths = np.diff(curves.edges)
    for row, (_, counts, total, colour) in enumerate(classes):
        if counts.any():
            heights = 0.8 * (counts / widths) / np.max(counts / widths)
            look: dict[str, Any] = {"color": colour, "edgecolor": "white", "linewidth": 0.5}
            axes.bar(curves.edges[:-1], -heights, widths, row + 0.4, align="edge", zorder=3, **look)
        if assessment.ranking.unscorable:
            unscored = f"{total - counts.sum():,}\nunscored"
            axes.text(1.02, row, unscored, transform=axes.get_yaxis_transform(), va="center")
    canvas.name_rows(axes, [f"{name}\nn = {total:,}" for name, _, total, _ in classes])
    axes.grid(False)
    axes.set_xlabel("Score at a visit" if outcome.visits else "Patient score")
    if (cut := assessment.threshold.for_holdout().value) != CLEARS_NOBODY:
        axes.axvline(cut, color=INK, linewidth=1, linestyle="--", zorder=4)
        axes.set_xlim(axes.get_xlim())
        axes.axvspan(axes.get_xlim()[0], cut, color=WASH, zorder=0)
        for words, shift, side in [("← clear", -4, "right"), ("review →", 4, "left")]:
            along = axes.get_xaxis_transform()
            axes.annotate(words, (cut, 1), (shift, 3), along, "offset points", ha=side)


def _draw_roc(axes: Axes, curve: Curve, title: str) -> None:
    axes.plot(*curve, color=BLUE)
    canvas.roc_frame(axes)
    axes.set_title(title)


def _draw_froc(axes: Axes, curve: Curve) -> None:
    # A tie is a straight segment, which a log axis bends. Its chord would lie above it.
    corners = np.arange(len(curve[0]))
    between = np.linspace(0, corners[-1], 16 * corners[-1] + 1)
    x, y = (np.interp(between, corners, values) for values in curve)
    end = max(x[-1], 1.0)
    axes.plot(np.r_[x, end], np.r_[y, y[-1]], color=BLUE)
    axes.axvspan(*KDD_WINDOW, color=WASH, zorder=0)
    axes.set(xlim=(0.01, end), ylim=(-0.02, 1.02), title="FROC", box_aspect=1)
    axes.set(xlabel="False positives per image", ylabel="Patient sensitivity")
    canvas.log_x(axes)


def calibration_chart(found: Probabilities, curves: Curves, whom: str) -> Chart:
    sick = np.array(curves.positives)
    sizes = np.add(curves.positives, curves.negatives)
    # Neighbouring bands are joined until each point has its share of one class or the other.
    reached = np.cumsum(sick) / sick.sum() + np.cumsum(sizes - sick) / (sizes - sick).sum()
    points = np.unique(np.ceil(reached * _MOST_POINTS / 2 - 1e-9), return_inverse=True)[1]
    counts, totals, sums = (np.bincount(points, x) for x in (sick, sizes, sizes * found.predicted))
    heaviest = highest_scores(np.array(found.heaviest or np.ones(len(sick))), points, len(counts))
    ends = np.transpose([*map(binomial_interval, counts / heaviest, totals / heaviest)])
    top = min(1.05 * max(ends.max(), (sums / totals).max()), 1.02)
    drawing, [axes] = canvas.panels(1, 2.7)
    axes.plot([0, top], [0, top], color=GREY, linewidth=0.7, linestyle=":")
    axes.vlines(sums / totals, *ends, color=BLUE, linewidth=0.9)
    axes.plot(sums / totals, counts / totals, color=BLUE, marker="o", markersize=4, linewidth=0.9)
    axes.set(xlim=(-0.02 * top, top), ylim=(-0.02 * top, top), box_aspect=1)
    axes.set(xlabel="Predicted probability", ylabel="Share who are sick")
    caption = (
        f"For {whom}, in groups of similar score, with 95% intervals. Points on the dotted line "
        "are probabilities that come true. Those who were not scored are left out."
    )
    return Chart("calibration", "Calibration", caption, drawing)


def decision_chart(
    found: Probabilities | None,
    curves: Curves,
    outcome: Outcome,
    whom: str,
    baselines: Sequence[Baseline] = (),
) -> Chart:
    totals = outcome.totals
    sick = totals.positives / (totals.positives + totals.negatives)
    highest = min(max(2.5 * sick, 0.02), 0.8)
    risks = np.linspace(highest / 200, highest, 200)
    rivals = _rivals(baselines)
    with_gaps = sum(bool(each.baseline.model_roc) for each in rivals)
    drawing, [axes, *others] = canvas.panels(1 + with_gaps, 2.4)

    def net_benefit(at: Floats, missed: Floats | float, cleared: Floats | float) -> Floats:
        point = 1 - cleared / totals.negatives, 1 - missed / totals.positives
        return _net_benefit(at, sick, *point)

    legend: dict[str, Artist] = {}
    if found:
        cuts = np.array([0, *found.risks[1:-1]]).clip(1e-9, 1 - 1e-9)
        below = (np.cumsum([0, *each[:-1]]) for each in (curves.positives, curves.negatives))
        [legend["Review above that risk"]] = axes.plot(cuts, net_benefit(cuts, *below), color=BLUE)
    fixed = net_benefit(risks, totals.missed, totals.cleared_negatives)
    [legend["The model's threshold"]] = axes.plot(risks, fixed, color=VERMILION, linestyle="--")
    legend |= _decision_frame(axes, risks, sick)
    for rival in rivals:
        own = rival.baseline
        share = own.prevalence or own.positives / (own.positives + own.negatives)
        panel = axes
        if own.model_roc:
            panel = others.pop(0)
            panel.set_title(rival.whom)
            axes.set_title("Everyone")
            best = _best_net_benefit(risks, share, own.model_roc)
            [legend["The model, recalibrated"]] = panel.plot(risks, best, color=INK)
            _decision_frame(panel, risks, share)
        best = _best_net_benefit(risks, share, rival.roc)
        [legend[f"{own.column}, recalibrated"]] = panel.plot(risks, best, **rival.look)
    canvas.legend_above(drawing, legend)
    caption = (
        f"On {whom}. Net benefit is the share who are sick and reviewed, less the healthy who are "
        "reviewed, weighed by the odds of that risk. A policy helps where it lies above both "
        f"reviewing all and none. This holds only where {sick:.1%} are sick, as here."
    )
    if rivals:
        caption += (
            " A baseline need not be a risk, so it is recalibrated on these patients: at each "
            "risk it takes the cut that does best for them, which flatters it."
        )
    if with_gaps:
        caption += (
            " One with gaps is drawn on the patients who have it, beside the model recalibrated "
            "and flattered in the same way."
        )
    return Chart("decision-curve", "Decision curve", caption, drawing)


def _net_benefit(
    risks: Floats, prevalence: float, false_alarms: Floats | float, sensitivity: Floats | float
) -> Floats:
    harm = (1 - prevalence) * false_alarms * risks / (1 - risks)
    return np.asarray(prevalence * sensitivity - harm)


def _best_net_benefit(risks: Floats, prevalence: float, roc: Curve) -> Floats:
    """That of the best point of a ROC curve at each risk, as isotonic recalibration gives."""
    benefits = [_net_benefit(risks, prevalence, *point) for point in zip(*roc, strict=True)]
    return np.asarray(np.max(benefits, axis=0))


def _decision_frame(axes: Axes, risks: Floats, prevalence: float) -> dict[str, Artist]:
    """Draw the axes and the two policies that need no score, and return their lines."""
    [everyone] = axes.plot(risks, _net_benefit(risks, prevalence, 1, 1), color=GREY)
    [nobody] = axes.plot(risks, 0 * risks, color=INK, linestyle=":")
    axes.set(xlim=(0, risks[-1]), ylim=(-0.1 * prevalence, 1.05 * prevalence))
    axes.set(xlabel="Risk at which a review is worth it", ylabel="Net benefit")
    axes.grid(axis="y")
    return {"Review all": everyone, "Review none": nobody}
