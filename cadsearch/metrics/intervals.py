"""95% intervals. OSPS has none: no resample holds a positive below the sample's lowest."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq
from scipy.special import betaincinv, expit, logit, stdtrit

from cadsearch.arrays import Floats, Indices, Mask
from cadsearch.metrics.ranking import Tally

Interval = tuple[float, float]

RESAMPLES = 2000
_TAIL = 0.025
_Z = 1.959964


class Estimate(NamedTuple):
    """A figure that cannot be negative, with the ends of its interval."""

    value: float
    low: float
    high: float

    @property
    def interval(self) -> Interval:
        return self.low, self.high

    def complement(self) -> "Estimate":
        return Estimate(1 - self.value, 1 - self.high, 1 - self.low)

    def over(self, other: "Estimate") -> "Estimate":
        """The ratio to an independent estimate. It may be infinite, and is NaN for 0 / 0.

        The intervals are joined on the log scale (Zou and Donner, 2008). A ratio that has no
        logarithm gets the furthest ends that they allow.
        """
        with np.errstate(divide="ignore", invalid="ignore"):
            ratio, low, high = np.divide(self, (other.value, other.high, other.low))
            if 0 < ratio < math.inf:
                below, above = np.log(np.divide(self.interval, self.value))
                other_below, other_above = np.log(np.divide(other.interval, other.value))
                low = ratio / np.exp(np.hypot(below, other_above))
                high = ratio * np.exp(np.hypot(above, other_below))
        return Estimate(float(ratio), float(low), float(high))


def binomial_interval(count: float, total: float) -> Interval:
    """Clopper and Pearson's exact interval."""
    low = betaincinv(count, total - count + 1, _TAIL) if count else 0.0
    high = betaincinv(count + 1, total - count, 1 - _TAIL) if count < total else 1.0
    return float(low), float(high)


def weighted_interval(
    found: Floats, missed: Floats, heaviest: tuple[float, float] = (1, 1), thresholds: int = 0
) -> Interval:
    """The interval of a sensitivity, from the weights of the found and of the missed.

    Each sum is taken as a gamma variable, and each end allows for one more patient of the
    ``heaviest`` weight that the other kind could have had (Fay, 1999). So it stays wide where a
    small audit has met no miss. With equal weights it is Clopper and Pearson's.

    Args:
        thresholds: How many these positives set. Each lies just under a positive, who is found only
            for that reason, and so counts as a miss at the lower end. The first costs nothing more.
    """
    more_missed = np.append(missed, np.full(max(thresholds, 1), heaviest[1]))
    low = _share_quantile(found, more_missed, _TAIL) if len(found) else 0.0
    high = _share_quantile(np.append(found, heaviest[0]), missed, 1 - _TAIL) if len(missed) else 1.0
    return low, high


def _share_quantile(own: Floats, others: Floats, level: float) -> float:
    scales = [np.sum(each**2) / each.sum() for each in (own, others)]
    share = betaincinv(own.sum() / scales[0], others.sum() / scales[1], level)
    ratio = scales[0] / scales[1]
    return float(share * ratio / (1 + share * (ratio - 1)))


def normal_interval(estimate: float, error: float) -> Interval:
    return round(estimate - _Z * error, 4), round(estimate + _Z * error, 4)


def share_interval(
    is_counted: Mask, persons: Indices | None = None, parts: Floats | None = None
) -> Interval:
    """The interval of a share of visits, which have their ``parts`` in it, or else equal ones.

    Given ``persons``, one person's visits may be alike. It is Clopper and Pearson's at the
    effective sample size (Korn and Graubard, 1998).
    """
    parts = np.ones(len(is_counted)) if parts is None else parts
    if persons is None and (parts == 1).all():
        return binomial_interval(int(is_counted.sum()), len(is_counted))
    persons = np.arange(len(parts)) if persons is None else persons
    size = _effective_size(is_counted, np.unique(persons, return_inverse=True)[1], parts)
    return binomial_interval(
        float(np.clip(np.average(is_counted, weights=parts), 0, 1)) * size, size
    )


def _effective_size(is_counted: Mask, persons: Indices, parts: Floats) -> float:
    """The number of independent visits that would tell as much of the share.

    Where all have as many visits, the corrections for few persons are Korn and Graubard's own.
    Otherwise those with many count for more, in the variance and in its degrees of freedom.
    """
    total = parts.sum()
    count = np.sum(parts * is_counted)
    visits = np.bincount(persons, parts)
    weights = visits / total
    equal_persons = float(1 / np.sum(weights**2))
    residuals = (np.bincount(persons, parts * is_counted) * total - visits * count) / total**2
    if not (residuals.any() and 0 < count < total and weights.max() < 1):
        # Nothing shows how alike a person's visits are, as when none or all of them count. Korn
        # and Graubard then take them as independent, which is too narrow. Here they are copies.
        return equal_persons
    share = count / total
    variance = np.sum(residuals**2 / (1 - weights))
    for_few = (stdtrit(len(persons) - 1, _TAIL) / stdtrit(max(equal_persons - 1, 1), _TAIL)) ** 2
    return float(min(share * (1 - share) / variance * for_few, len(persons)))


def auc_interval(
    positives: Floats,
    negatives: Floats,
    persons: tuple[Indices, Indices] | None = None,
    weights: tuple[Floats, Floats] | None = None,
) -> Interval:
    """The AUC's interval: the outer ends of DeLong's on the logit scale, and of Newcombe's.

    DeLong's follows the scores' own spread, but is too narrow where few pairs are out of order, and
    has no width where none is. Newcombe's score interval (2006) has a width at any AUC.

    Args:
        persons: Whose each score is, for Obuchowski's variance (1997) where some have several.
        weights: Each score's. Newcombe's then counts each class as if all were of the heaviest
            weight, since a small audit may have met none of the lowest positives.
    """
    weights = weights or (np.ones(len(positives)), np.ones(len(negatives)))
    sick = Tally(positives, weights[0])
    healthy = Tally(negatives, weights[1])
    placements = (
        healthy.midranks(positives) / healthy.total,
        1 - sick.midranks(negatives) / sick.total,
    )
    persons = persons or (np.arange(len(positives)), len(positives) + np.arange(len(negatives)))
    auc = min(float(np.average(placements[0], weights=weights[0])), 1.0)
    sizes = [np.count_nonzero(np.bincount(each)) for each in persons]
    heaviest = max(each.max() for each in weights)
    fewest = [max(n * own.mean() / heaviest, 1) for n, own in zip(sizes, weights, strict=True)]
    low, high = _newcombe_interval(auc, fewest)
    if 0 < auc < 1 and min(sizes) > 1:
        parts = [
            (each - auc) * own / own.sum() * math.sqrt(size / (size - 1))
            for each, own, size in zip(placements, weights, sizes, strict=True)
        ]
        error = math.sqrt(np.sum(np.bincount(np.concatenate(persons), np.concatenate(parts)) ** 2))
        reach = _Z * error / (auc * (1 - auc))
        low = min(low, expit(logit(auc) - reach))
        high = max(high, expit(logit(auc) + reach))
    return float(low), float(high)


def _newcombe_interval(auc: float, sizes: list[float]) -> Interval:
    def beyond(true: float) -> float:
        overlap = (1 - true) / (2 - true) + true / (1 + true)
        variance = true * (1 - true) * (1 + (sum(sizes) / 2 - 1) * overlap) / math.prod(sizes)
        return (auc - true) ** 2 - _Z**2 * variance

    low = brentq(beyond, 0, auc - 1e-12) if auc > 1e-12 else 0.0
    high = brentq(beyond, auc + 1e-12, 1) if auc < 1 - 1e-12 else 1.0
    return low, high


def resampled_patients(is_positive: Mask, persons: Indices | None = None) -> Iterator[Indices]:
    """How often each entry counts, in each bootstrap resample. Equal labels give equal draws.

    Persons are drawn with all their visits, and those who are ever sick apart from the others.
    """
    persons = np.arange(len(is_positive)) if persons is None else persons
    persons = np.unique(persons, return_inverse=True)[1]
    random = np.random.default_rng(0)
    is_sick = np.bincount(persons, is_positive) > 0
    classes = np.flatnonzero(is_sick), np.flatnonzero(~is_sick)
    for _ in range(RESAMPLES):
        drawn = np.concatenate([random.choice(each, len(each)) for each in classes])
        yield np.bincount(drawn, minlength=len(is_sick))[persons]


class WeightedRanking:
    """Scores that are sorted once, so that the figures of each resample take one pass."""

    def __init__(self, is_positive: Mask, scores: Floats) -> None:
        order = np.argsort(scores, kind="stable")
        self._positives = order[is_positive[order]]
        self._negatives = order[~is_positive[order]]
        positives = scores[self._positives]
        negatives = scores[self._negatives]
        self._first_of_tie = np.searchsorted(positives, positives)
        self._below = np.searchsorted(negatives, positives, "left")
        self._up_to = np.searchsorted(negatives, positives, "right")

    def auc(self, copies: Indices | Floats) -> float:
        shares = self._shares_of_negatives(copies)
        placed = (shares[self._below] + shares[self._up_to]) / 2
        return float(np.average(placed, weights=copies[self._positives]))

    def nearest_point(self, copies: Floats, sensitivity: float) -> tuple[float, float]:
        """The sensitivity and specificity of the cut whose odds of a miss are nearest to those.

        A cut that clears no negative is taken only if there is no other.
        """
        reached = np.append(0, np.cumsum(copies[self._positives]))
        missed = reached[self._first_of_tie]
        total = reached[-1]
        distances = np.abs(logit((missed + 0.5) / (total + 1)) - logit(1 - sensitivity))
        cut = np.lexsort((-self._below, distances, self._below == 0))[0]
        specificity = self._shares_of_negatives(copies)[self._below[cut]]
        return float(1 - missed[cut] / total), float(specificity)

    def specificity(self, copies: Floats, sensitivity: float) -> float:
        """The specificity of the highest cut that reaches the sensitivity."""
        reached = np.cumsum(copies[self._positives])
        cut = np.searchsorted(reached, (1 - sensitivity) * reached[-1] + 1e-9, "right")
        return float(self._shares_of_negatives(copies)[self._below[min(cut, len(reached) - 1)]])

    def _shares_of_negatives(self, copies: Indices | Floats) -> Floats:
        reached = np.append(0, np.cumsum(copies[self._negatives]))
        return np.asarray(reached / max(reached[-1], 1))


def resampled_aucs(is_positive: Mask, scores: Floats, persons: Indices | None = None) -> Floats:
    """The AUC of each bootstrap resample of the patients.

    Two models' results on the same patients are paired, so they can be subtracted.
    """
    ranking = WeightedRanking(is_positive, scores)
    return np.array([ranking.auc(copies) for copies in resampled_patients(is_positive, persons)])


def percentile_interval(resampled: Floats, comparisons: int = 1) -> Interval:
    """The 95% percentile interval, widened by Bonferroni's rule for several ``comparisons``."""
    low, high = np.quantile(resampled, [_TAIL / comparisons, 1 - _TAIL / comparisons])
    return float(low), float(high)
