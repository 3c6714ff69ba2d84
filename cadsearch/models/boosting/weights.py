"""AdaBoost's distribution over the rows, with its histogram kept up to date."""

import math
import sys

import numpy as np

from cadsearch.arrays import Floats, Mask
from cadsearch.models.boosting.binning import Bins
from cadsearch.models.boosting.histograms import histogram_of

# The total stays where a unit is below a float's precision, and where no sum overflows.
_LEAST_TOTAL, _FRESH_TOTAL, _MOST_TOTAL = 2.0**52, 2.0**57, 2.0**62


class BoostingWeights:
    """Whole-number weights, of which only the ratios matter.

    They are rounded upwards, so a row that has a cost never underflows to no weight.
    """

    def __init__(self, bins: Bins, is_positive: Mask, costs: Floats) -> None:
        self._bins, self._is_positive = bins, is_positive
        self.rows = np.flatnonzero(costs).astype(np.uint32)
        self.values = np.zeros(len(costs), np.int64)
        self._start_from(costs / costs.max())

    def share_of(self, chosen: Mask) -> float:
        return int(np.einsum("i,i", self.values, chosen)) / self._total

    def emphasise(self, wrong: Mask, error: float, alpha: float) -> None:
        """Make the wrong rows, which hold the share ``error``, exp(alpha) times as heavy."""
        shrink = max(math.exp(-alpha), sys.float_info.min)
        total_if_shrunk = self._total * (error + (1 - error) * shrink)
        # Shrinking the right rows comes to the same, so change whichever are fewer.
        if 2 * np.count_nonzero(wrong) > len(wrong) and total_if_shrunk > _LEAST_TOTAL:
            self._multiply(~wrong, shrink)
        elif total_if_shrunk < _MOST_TOTAL * shrink:
            self._multiply(wrong, 1 / shrink)
        else:
            self._start_from(np.where(wrong, 1.0, shrink) * self.values)

    def _multiply(self, chosen: Mask, factor: float) -> None:
        rows = np.flatnonzero(chosen)
        before = self.values[rows]
        self.values[rows] = after = np.ceil(before * factor).astype(np.int64)
        change = after - before
        self._total += int(change.sum())
        self.histogram += histogram_of(
            self._bins, self._is_positive, rows.astype(np.uint32), change
        )

    def _start_from(self, weights: Floats) -> None:
        scaled = np.ceil(weights[self.rows] * (_FRESH_TOTAL / weights.sum())).astype(np.int64)
        self.values[self.rows] = scaled = np.maximum(scaled, 1)
        self._total = int(scaled.sum())
        self.histogram = histogram_of(self._bins, self._is_positive, self.rows, scaled)
