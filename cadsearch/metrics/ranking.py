"""How well scores rank positives above negatives: OSPS, AUC, G-mean, and ROC and FROC curves.

Patients' scores come from their candidates'. Whatever cannot be scored ranks highest.
"""

import math
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Final

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import gammaln

from cadsearch.arrays import POSITIVE, Floats, Indices, Labels, Mask
from cadsearch.errors import InputError

UNSCORABLE: Final = np.inf  # above every threshold, so always reviewed

_FEWEST_FOR_SMOOTHNESS = 3

ClassWeights = tuple[Floats | None, Floats | None]  # of the positives, and of the negatives
UNWEIGHTED: Final = (None, None)

KDD_WINDOW = (0.2, 0.3)  # false positives per image, as KDD Cup 2008 was scored


def fail_safe(scores: ArrayLike) -> Floats:
    """The scores, with ``UNSCORABLE`` in place of any that is not finite."""
    values = np.asarray(scores, np.float64)
    return np.where(np.isfinite(values), values, UNSCORABLE)


def as_ranked(scores: ArrayLike) -> Floats:
    """A caller's scores as they are ranked: NaN highest, and -inf lowest, since it is log(0)."""
    values = np.asarray(scores, np.float64)
    return fail_safe(np.where(np.isneginf(values), -sys.float_info.max, values))


@dataclass(frozen=True, eq=False)
class Scores:
    """The score of each candidate, and of each patient."""

    candidates: Floats
    patients: Floats


def highest_scores(scores: Floats, patients: Indices, patient_count: int) -> Floats:
    """Each patient's highest score, or -inf if they have none."""
    highest = np.full(patient_count, -np.inf)
    np.maximum.at(highest, patients, scores)
    return highest


def patient_scores(candidate_scores: Floats, patients: Indices, patient_count: int) -> Floats:
    """Each patient's highest score. A patient with no candidate is unscorable."""
    return fail_safe(highest_scores(fail_safe(candidate_scores), patients, patient_count))


def scores_by_class(
    labels: ArrayLike, scores: ArrayLike, patients: ArrayLike | None = None
) -> tuple[Floats, Floats]:
    """The positives' and the negatives' scores, each sorted upwards: per patient, if given."""
    is_positive = _as_mask(labels)
    values = as_ranked(scores)
    shapes = [np.shape(column) for column in (labels, scores, patients) if column is not None]
    if len(set(shapes)) > 1 or values.ndim != 1:
        raise InputError(f"Give one label, score and patient per row; got shapes {shapes}.")
    if patients is not None:
        ids, positions = np.unique(np.asarray(patients), return_inverse=True)
        values = patient_scores(values, positions, len(ids))
        is_positive = np.bincount(positions, is_positive, len(ids)) > 0
    if is_positive.all() or not is_positive.any():
        raise InputError(
            f"Both classes are needed; got {is_positive.sum()} positives "
            f"and {(~is_positive).sum()} negatives."
        )
    return np.sort(values[is_positive]), np.sort(values[~is_positive])


def _as_mask(labels: ArrayLike) -> Mask:
    values = np.asarray(labels)
    found = set(values.ravel().tolist())
    if not (found <= {0, 1} or found <= {-1, 1}):
        shown = ", ".join(sorted(map(repr, found))[:5])
        raise InputError(f"Labels must be 0/1, -1/+1 or booleans; got {shown}.")
    return np.asarray(values == 1)


def osps(
    labels: ArrayLike, scores: ArrayLike, patients: ArrayLike | None = None, tolerate: int = 0
) -> float:
    """The share of negatives that score strictly below the lowest positive.

    Args:
        patients: Each row's patient, to rank patients by their highest score. A patient is
            positive if any of their rows is.
        tolerate: K of OSPS@K, the number of positives that may be missed. Unlike the paper's
            equation (1), this counts negatives only, so it never exceeds 1.
    """
    positives, negatives = scores_by_class(labels, scores, patients)
    if not (isinstance(tolerate, int | np.integer) and 0 <= tolerate < len(positives)):
        raise InputError(
            f"With {len(positives)} positives, tolerate must be a whole number "
            f"from 0 to {len(positives) - 1}; got {tolerate}."
        )
    return float(np.mean(negatives < positives[tolerate]))


def auc(labels: ArrayLike, scores: ArrayLike, patients: ArrayLike | None = None) -> float:
    """The chance that a positive outranks a negative, a tie counting half."""
    return auc_of_classes(*scores_by_class(labels, scores, patients))


def partial_auc(
    labels: ArrayLike, scores: ArrayLike, patients: ArrayLike | None = None, above: float = 0.9
) -> float:
    """The mean specificity over the sensitivities from ``above`` to 1. A tie clears nobody."""
    if not 0 <= above < 1:
        raise InputError(f"above must be a sensitivity from 0 to just under 1; got {above}.")
    return partial_auc_of_classes(*scores_by_class(labels, scores, patients), above)


def partial_auc_of_classes(
    positives: Floats, negatives: Floats, above: float, weights: ClassWeights = UNWEIGHTED
) -> float:
    specificities, reached = specificity_steps(positives, negatives, weights)
    shares = np.diff(np.minimum(reached, (1 - above) * reached[-1]), prepend=0)
    return float(np.average(specificities, weights=shares))


def smooth_partial_auc(labels: Labels, scores: Floats, above: float) -> float:
    return partial_auc(labels, scores, above=smooth_floor(above, int(np.sum(labels == 1))))


def smooth_floor(above: float, positives: int) -> float:
    """A partial AUC's floor that spans a few positives, since over one alone it would be OSPS."""
    return min(above, 1 - _FEWEST_FOR_SMOOTHNESS / max(positives, _FEWEST_FOR_SMOOTHNESS))


def specificity_steps(
    positives: Floats, negatives: Floats, weights: ClassWeights = UNWEIGHTED
) -> tuple[Floats, Floats]:
    """For each positive from the lowest, the share of negatives below, and the positives so far."""
    order = np.argsort(positives, kind="stable")
    own = np.ones(len(positives)) if weights[0] is None else weights[0][order]
    healthy = Tally(negatives, weights[1])
    return healthy.below(positives[order]) / healthy.total, np.cumsum(own)


def osps_by_misses(
    positives: Floats, negatives: Floats, misses: Iterable[int], weights: ClassWeights = UNWEIGHTED
) -> dict[int, float]:
    """OSPS@K for each K that leaves a positive. One who stands for several is that many misses."""
    specificities, reached = specificity_steps(positives, negatives, weights)
    places = {k: np.searchsorted(reached, k, "right") for k in misses if k < reached[-1]}
    return {k: float(specificities[place]) for k, place in places.items()}


def gmean(labels: ArrayLike, scores: ArrayLike, boundary: float = 0.0) -> float:
    """The geometric mean of sensitivity and specificity, flagging scores above ``boundary``."""
    positives, negatives = scores_by_class(labels, scores)
    return math.sqrt(np.mean(positives > boundary) * np.mean(negatives <= boundary))


class Tally:
    """Scores in order, with the sum of their weights so far. By default each weighs 1."""

    def __init__(self, scores: Floats, weights: Floats | None = None) -> None:
        if weights is None:
            self._scores = np.sort(scores)
            self._sums = np.arange(len(scores) + 1.0)
        else:
            order = np.argsort(scores, kind="stable")  # one pass, if they are in order already
            self._scores = scores[order]
            self._sums = np.append(0, np.cumsum(weights[order]))
        self.total = float(self.up_to(np.inf))

    def below(self, cuts: ArrayLike) -> Floats:
        return self._sums[np.searchsorted(self._scores, cuts, "left")]

    def up_to(self, cuts: ArrayLike) -> Floats:
        return self._sums[np.searchsorted(self._scores, cuts, "right")]

    def midranks(self, cuts: Floats) -> Floats:
        """The weight below each cut, a tie counting half."""
        return (self.below(cuts) + self.up_to(cuts)) / 2


def auc_of_classes(
    positives: Floats, negatives: Floats, weights: ClassWeights = UNWEIGHTED
) -> float:
    healthy = Tally(negatives, weights[1])
    mean = np.average(healthy.midranks(positives), weights=weights[0])
    return min(float(mean / healthy.total), 1.0)


def roc_corners(
    positives: Floats, negatives: Floats, weights: ClassWeights = UNWEIGHTED
) -> tuple[Floats, Floats]:
    """The false and the true positive rates at each corner. A tie is a sloping segment."""
    cuts = np.unique(positives)[::-1]

    def before_and_at_cuts(tally: Tally) -> Floats:
        below = np.column_stack([tally.up_to(cuts), tally.below(cuts)])
        return np.r_[0, tally.total - below.ravel(), tally.total] / tally.total

    return (
        before_and_at_cuts(Tally(negatives, weights[1])),
        before_and_at_cuts(Tally(positives, weights[0])),
    )


def mean_height(x: Floats, y: Floats, window: tuple[float, float] = KDD_WINDOW) -> float:
    """The area under a curve inside ``window``, over its width. Past its end it stays level."""
    low, high = window
    x = np.r_[x, max(high, x[-1])]
    y = np.r_[y, y[-1]]
    start = np.clip(x[:-1], low, high)
    end = np.clip(x[1:], low, high)
    inside = end > start
    slope = np.diff(y)[inside] / np.diff(x)[inside]
    height = y[:-1][inside] + slope * ((start + end)[inside] / 2 - x[:-1][inside])
    return float(height @ (end - start)[inside] / (high - low))


def placements(labels: Labels, scores: Floats) -> Floats:
    """For each positive in turn, the share of the negatives who score strictly below it.

    OSPS is the lowest placement, and the AUC is their mean. A weighted sum of them is less noisy
    than one minimum.
    """
    _, negatives = scores_by_class(labels, scores)
    return np.searchsorted(negatives, as_ranked(scores)[labels == POSITIVE]) / len(negatives)


def subset_weights(positives: int, size: int, tolerate: int = 0) -> Floats:
    """For each placement, lowest first, the share of the subsets of ``size`` whose OSPS@K it is."""
    below = np.arange(positives)
    ways = _log_choose(below, tolerate) + _log_choose(positives - 1 - below, size - 1 - tolerate)
    weights = np.exp(ways - ways.max())
    return np.asarray(weights / weights.sum())


def subset_osps(placed: Floats, size: int, tolerate: int = 0) -> float:
    """The mean OSPS@K over every subset of ``size`` of these positives."""
    return float(np.sum(np.sort(placed) * subset_weights(len(placed), size, tolerate)))


def _log_choose(total: np.ndarray, chosen: int) -> Floats:
    rest = np.maximum(total - chosen, 0)
    logs = gammaln(total + 1) - gammaln(chosen + 1) - gammaln(rest + 1)
    return np.where(total >= chosen, logs, -np.inf)
