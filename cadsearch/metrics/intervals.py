"""95% intervals. OSPS has none: no resample holds a positive below the sample's lowest."""

from collections.abc import Iterator

import numpy as np
from scipy.special import betaincinv

from cadsearch.arrays import Floats, Indices, Mask
from cadsearch.metrics.ranking import auc_of_classes

Interval = tuple[float, float]

RESAMPLES = 2000
_TAIL = 0.025


def binomial_interval(count: int, total: int) -> Interval:
    """Clopper and Pearson's exact interval."""
    low = betaincinv(count, total - count + 1, _TAIL) if count else 0.0
    high = betaincinv(count + 1, total - count, 1 - _TAIL) if count < total else 1.0
    return float(low), float(high)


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
