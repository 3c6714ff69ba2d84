"""95% intervals. OSPS has none: no resample holds a positive below the sample's lowest."""

import math
from collections.abc import Iterator

import numpy as np
from scipy.optimize import brentq
from scipy.special import betaincinv, expit, logit

from cadsearch.arrays import Floats, Indices, Mask
from cadsearch.metrics.ranking import auc_of_classes

Interval = tuple[float, float]

RESAMPLES = 2000
_TAIL = 0.025
_Z = 1.959964


def binomial_interval(count: int, total: int) -> Interval:
    """Clopper and Pearson's exact interval."""
    low = betaincinv(count, total - count + 1, _TAIL) if count else 0.0
    high = betaincinv(count + 1, total - count, 1 - _TAIL) if count < total else 1.0
    return float(low), float(high)


def auc_interval(positives: Floats, negatives: Floats) -> Interval:
    """The AUC's interval: the outer ends of DeLong's on the logit scale, and of Newcombe's.

    DeLong's follows the scores' own spread, but is too narrow where few pairs are out of order, and
    has no width where none is. Newcombe's score interval (2006) has a width at any AUC.
    """
    positives, negatives = np.sort(positives), np.sort(negatives)
    placements = _placements(positives, negatives), _placements(negatives, positives)
    auc, sizes = float(placements[0].mean()), (len(positives), len(negatives))

    def beyond(true: float) -> float:
        overlap = (1 - true) / (2 - true) + true / (1 + true)
        variance = true * (1 - true) * (1 + (sum(sizes) / 2 - 1) * overlap) / math.prod(sizes)
        return (auc - true) ** 2 - _Z**2 * variance

    low = brentq(beyond, 0, auc - 1e-12) if auc > 0 else 0.0
    high = brentq(beyond, auc + 1e-12, 1) if auc < 1 else 1.0
    if 0 < auc < 1 and min(sizes) > 1:
        error = math.sqrt(sum(each.var(ddof=1) / len(each) for each in placements))
        reach = _Z * error / (auc * (1 - auc))
        low, high = min(low, expit(logit(auc) - reach)), max(high, expit(logit(auc) + reach))
    return float(low), float(high)


def _placements(scores: Floats, sorted_others: Floats) -> Floats:
    """For each score, the share of the others that lie below it, a tie counting half."""
    below = [np.searchsorted(sorted_others, scores, side) for side in ("left", "right")]
    return np.asarray(np.mean(below, axis=0) / len(sorted_others))


def resampled_patients(is_positive: Mask) -> Iterator[tuple[Indices, Indices]]:
    """Positives and negatives, drawn with replacement. Equal labels give equal draws."""
    random = np.random.default_rng(0)
    positives, negatives = np.flatnonzero(is_positive), np.flatnonzero(~is_positive)
    for _ in range(RESAMPLES):
        yield random.choice(positives, len(positives)), random.choice(negatives, len(negatives))


def resampled_aucs(is_positive: Mask, scores: Floats) -> Floats:
    """The AUC of each bootstrap resample of the patients.

    Two models' results on the same patients are paired, so they can be subtracted.
    """
    return np.array(
        [
            auc_of_classes(scores[positives], np.sort(scores[negatives]))
            for positives, negatives in resampled_patients(is_positive)
        ]
    )


def percentile_interval(resampled: Floats, comparisons: int = 1) -> Interval:
    """The 95% percentile interval, widened by Bonferroni's rule for several ``comparisons``."""
    low, high = np.quantile(resampled, [_TAIL / comparisons, 1 - _TAIL / comparisons])
    return float(low), float(high)
