"""Coarse summaries of scores, from which no one patient's can be looked up."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import count, takewhile

import numpy as np

from cadsearch.arrays import Floats
from cadsearch.metrics.ranking import UNWEIGHTED, ClassWeights, Tally
from cadsearch.metrics.threshold import CLEARS_NOBODY, Threshold

PATIENTS_IN_A_BAND = 10
ROC_GRID = (0, 0.01, 0.02, 0.05, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)

_MOST_BANDS = 24
_STEPS_PER_DEVIATION = 50
_FINEST = 1e-5  # of a step, beside the threshold and beside the first step
_SPECIFICITY_TO_SPARE = 0.01


def score_bands(scores: Floats) -> list[float]:
    """Round numbers that cut finite scores into bands of several patients each, both ends too."""
    scores = np.sort(scores[np.abs(scores) < -CLEARS_NOBODY])
    if not len(scores):
        return []
    low, high = np.quantile(scores, [0.01, 0.99])
    step = next(_round_steps(2.5 * (max(high - low, _FINEST * abs(high)) or 1) / _MOST_BANDS))
    grid = [_on_grid(n, step) for n in range(math.floor(low / step), math.floor(high / step) + 2)]
    edges = [grid[0]]
    below = 0
    for edge in grid[1:-1]:
        upto = int(np.searchsorted(scores, edge))
        if min(upto - below, len(scores) - upto) >= PATIENTS_IN_A_BAND:
            edges.append(edge)
            below = upto
    return [*edges, grid[-1]]


def counts_in(edges: list[float], scores: Floats, weights: Floats | None = None) -> list[int]:
    """How many finite scores each band holds. The outer bands take those beyond them too."""
    is_finite = np.isfinite(scores)
    bands = np.searchsorted(edges[1:-1], scores[is_finite], side="right")
    own = None if weights is None else weights[is_finite]
    so_far = np.rint(np.cumsum(np.bincount(bands, own, max(len(edges) - 1, 0))))
    return np.diff(so_far, prepend=0).astype(int).tolist()


def rounded_down(threshold: Threshold, positives: Floats, negatives: Floats) -> Threshold:
    """The threshold as a round number, since the exact one is a patient's score.

    It only ever falls, which keeps its promise, and by so little that it costs at most 1% of the
    negatives.
    """
    if threshold.value == CLEARS_NOBODY:
        return threshold
    scores = np.r_[positives, negatives]
    deviation = float(np.std(scores[np.abs(scores) < -CLEARS_NOBODY])) or abs(threshold.value) or 1
    cleared = np.sum(negatives < threshold.value)
    spare = int(_SPECIFICITY_TO_SPARE * len(negatives))
    coarsest = max(deviation / _STEPS_PER_DEVIATION, _FINEST * abs(threshold.value))
    for step in takewhile(lambda step: step > _FINEST * coarsest, _round_steps(coarsest)):
        value = _on_grid(math.floor(threshold.value / step), step)
        if value <= threshold.value and np.sum(negatives < value) >= cleared - spare:
            return replace(threshold, value=value)
    return threshold  # many negatives have all but that score, so it singles out nobody


def resampled_curve(
    curve: Sequence[Sequence[float]], grid: Sequence[float]
) -> tuple[list[float], list[float]]:
    """A rising curve at a few fixed places, in whole per cent, so that it has no patient's step."""
    x, y = curve
    places = [*(place for place in grid if place < x[-1]), x[-1]]
    return places, np.interp(places, x, y).round(2).tolist()


def banded_roc(
    positives: Floats, negatives: Floats, weights: ClassWeights = UNWEIGHTED
) -> tuple[list[float], list[float]]:
    """The ROC curve through bands of several patients each, in whole per cent.

    The bands go by rank, so a call or a grade keeps its own cuts, and skewed values lose nothing.
    """
    cuts = np.unique(np.r_[positives, negatives])[::-1]
    above = np.transpose(
        [len(x) - np.searchsorted(np.sort(x), cuts) for x in (negatives, positives)]
    )
    totals = above[-1]
    shortest = 2 / _MOST_BANDS if len(cuts) > _MOST_BANDS else 0
    leaves_enough = np.sum(totals - above, axis=1) >= PATIENTS_IN_A_BAND
    chosen = list[int]()
    while True:
        bands = above - (above[chosen[-1]] if chosen else 0)
        is_long = np.sum(bands / totals, axis=1) >= shortest
        ends = np.flatnonzero(is_long & (bands.sum(axis=1) >= PATIENTS_IN_A_BAND) & leaves_enough)
        if not len(ends):
            break
        chosen.append(ends[0])

    def shares_above(tally: Tally) -> list[float]:
        shares = (tally.total - tally.below(cuts[chosen])) / tally.total
        return [0.0, *shares.round(2).tolist(), 1.0]

    return shares_above(Tally(negatives, weights[1])), shares_above(Tally(positives, weights[0]))


def _round_steps(most: float) -> Iterator[float]:
    """Steps such as 0.5, 0.2, 0.1 and 0.05, from ``most`` downwards."""
    powers = count(math.floor(math.log10(most)), -1)
    steps = (digit * 10.0**power for power in powers for digit in (5, 2, 1))
    return (step for step in steps if step <= most)


def _on_grid(steps: int, step: float) -> float:
    return float(f"{steps * step:.15g}")
