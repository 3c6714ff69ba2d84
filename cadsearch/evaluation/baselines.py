"""A model beside an existing score or a reader's call, on the patients who have both."""

import math

import numpy as np

from cadsearch.arrays import Floats
from cadsearch.data.groups import FEWEST_PATIENTS
from cadsearch.data.roles import Column
from cadsearch.evaluation.counting import Counted
from cadsearch.evaluation.discrimination import exact_roc
from cadsearch.evaluation.figures import Baseline
from cadsearch.metrics.aggregates import ROC_GRID, banded_roc, resampled_curve
from cadsearch.metrics.intervals import (
    Interval,
    WeightedRanking,
    percentile_interval,
    resampled_patients,
)

_HIGHEST_SENSITIVITY = 0.95  # resampling says little of a cut among the very lowest positives
_UNSEEN = 2  # missed positives, whom an audit may well have passed over


def against_baseline(
    column: Column, values: Floats, everyone: Counted, promised: float
) -> Baseline:
    """Paired differences in AUC, and in specificity at about the promised sensitivity."""
    own = everyone.among(np.isfinite(values))
    if len(own.scores) < FEWEST_PATIENTS:
        return Baseline(column=column.name, positives=0, negatives=0)
    sizes = Baseline(column=column.name, positives=len(own.positives), negatives=len(own.negatives))
    if min(sizes.positives, sizes.negatives) < FEWEST_PATIENTS:
        return sizes
    sensitivity = min(promised, _HIGHEST_SENSITIVITY)
    values = values[own.counts] * (-1 if column.is_reversed else 1)
    theirs = WeightedRanking(own.is_positive, values)
    ours = WeightedRanking(own.is_positive, own.scores)

    def figures(copies: Floats) -> tuple[float, ...]:
        # A call or a grade has few cuts, so it chooses the sensitivity, and the model follows.
        reached, specificity = theirs.nearest_point(copies, sensitivity)
        matched = ours.specificity(copies, reached)
        return ours.auc(copies), theirs.auc(copies), matched, specificity, reached

    model_auc, their_auc, matched, specificity, reached = figures(own.weights)
    resamples = resampled_patients(own.is_positive, own.persons)
    drawn = np.transpose([figures(copies * own.weights) for copies in resamples])
    # No resample holds the misses that an audit did not meet, so the lower ends allow for them.
    unseen = _UNSEEN * np.ptp(own.weights) / own.class_weights[0].sum()
    at_worst = ours.specificity(own.weights, reached + unseen) if reached + unseen <= 1 else 0
    found = {
        "prevalence": np.average(own.is_positive, weights=own.weights),
        "is_reversed": column.is_reversed,
        "auc": their_auc,
        "model_auc": model_auc,
        "auc_difference": model_auc - their_auc,
        "auc_difference_interval": _lowered(drawn[0] - drawn[1], model_auc * unseen / (1 + unseen)),
        "sensitivity": reached,
        "specificity": specificity,
        "model_specificity": matched,
        "specificity_difference": matched - specificity,
        "specificity_difference_interval": _lowered(drawn[2] - drawn[3], matched - at_worst),
        "roc": banded_roc(values[own.is_positive], values[~own.is_positive], own.class_weights),
    }
    if len(own.scores) < len(everyone.scores):
        # Counts in bands, set beside those of all the patients, would show those with a gap.
        curve = exact_roc(own.positives, own.negatives, own.class_weights)
        found["model_roc"] = resampled_curve(curve, ROC_GRID)
    return sizes.model_copy(update=found)


def _lowered(resampled: Floats, error: float) -> Interval:
    """The percentile interval, with a further independent error below it."""
    low, high = percentile_interval(resampled)
    reach = float(np.median(resampled)) - low
    return max(low - (math.hypot(reach, error) - reach), -1.0), high
