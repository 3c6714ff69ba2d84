"""Training on a sample of a large fold, so that a trial's time stops growing with the cohort."""

import numpy as np

from cadsearch.arrays import Floats, Indices


def thinned(costs: Floats, most: int, seed: int | None) -> tuple[Indices, Floats]:
    """About ``most`` rows at most, drawn by cost, and weights that keep every sum unbiased.

    Costly rows, as rare positives are, are all kept. The draw is systematic, so each patient
    keeps their share.
    """
    rows = np.flatnonzero(costs)
    if len(rows) <= most:
        return rows, costs[rows]
    falling = np.sort(costs[rows])[::-1]
    # If the first n rows are certain, the others share the remaining places by cost.
    cost_of_a_place = np.cumsum(falling[::-1])[::-1][:most] / (most - np.arange(most))
    certain_from = cost_of_a_place[np.argmax(falling[:most] <= cost_of_a_place)]
    chances = np.minimum(costs[rows] / certain_from, 1)
    reached = np.floor(np.cumsum(chances) + np.random.default_rng(seed).random())
    drawn = rows[np.diff(reached, prepend=0) > 0]
    return drawn, np.maximum(costs[drawn], certain_from)
