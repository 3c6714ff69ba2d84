"""How far beyond its training values a feature may lie, before it is taken for damaged.

Half the range's width is enough for a well-behaved feature in a large cohort. With few patients,
many features or long tails, honest patients go further, and the training extremes say how far.
"""

import math

import numpy as np

from cadsearch.arrays import Floats, Indices, Matrix

_HONEST_SHARE = 0.01  # of patients, that all the features together may stop
_TAIL = 10  # patients, whose extremes show how long a tail is
_LONGEST_TAIL = 1.5
_ROOM_FOR_SPARSE = 10.0  # times the largest value of any sparse feature


def allowed_ranges(values: Matrix, patients: Indices) -> tuple[Floats, Floats]:
    """Each column's lowest and highest allowed value. ``patients`` must be in rising order."""
    starts = np.flatnonzero(np.diff(patients, prepend=-1))
    # A new patient passes all n others at one end of a column with a chance of 1 / n.
    reach = max(math.log(2 * values.shape[1] / (_HONEST_SHARE * len(starts))), 0.0)
    columns = [_Column(column, starts) for column in values.T]
    low, high = np.reshape([column.allowed(reach) for column in columns], (-1, 2)).T
    sparse = [n for n, column in enumerate(columns) if column.is_sparse]
    if sum(columns[n].is_one_patients for n in sparse) > max(_HONEST_SHARE * len(starts), 1):
        # As with words in a text, honest patients often have what no other has had.
        room = _ROOM_FOR_SPARSE * max(np.abs([columns[n].ends for n in sparse]).max(), 0)
        high[sparse] = np.maximum(high[sparse], room)
        low[sparse] = np.where(low[sparse] < 0, np.minimum(low[sparse], -room), low[sparse])
    return rounded(low, high - low, np.floor), rounded(high, high - low, np.ceil)


def rounded(values: Floats, spans: Floats, towards: np.ufunc = np.rint) -> Floats:
    """To two digits of the span, or of the value if that is less: an exact one is a patient's."""
    sizes = np.where(spans > 0, np.minimum(np.abs(values), spans), np.abs(values))
    with np.errstate(divide="ignore", invalid="ignore"):
        unit = 10.0 ** (np.floor(np.log10(sizes)) - 1)
        return np.where(np.isfinite(unit) & (unit > 0), towards(values / unit) * unit, values)


class _Column:
    """Each patient's lowest and highest value, most extreme first."""

    def __init__(self, values: Matrix, starts: Indices) -> None:
        values = np.where(np.isfinite(values), values, np.nan).astype(np.float64)
        lows, highs = np.fmin.reduceat(values, starts), np.fmax.reduceat(values, starts)
        self.is_empty = bool(np.isnan(lows).all())
        self._lows, self._highs = np.sort(lows[~np.isnan(lows)]), -np.sort(-highs[~np.isnan(highs)])
        self._median = 0.0 if self.is_empty else float(np.median(values[~np.isnan(values)]))
        unusual = np.sum((lows < self._median) | (highs > self._median))
        self.is_sparse = not self.is_empty and unusual < _TAIL
        self.is_one_patients = unusual == 1

    @property
    def ends(self) -> tuple[float, float]:
        return self._lows[0], self._highs[0]

    def allowed(self, reach: float) -> tuple[float, float]:
        if self.is_empty:
            return -np.inf, np.inf
        (lowest, highest), median = self.ends, self._median
        room = (highest - lowest) / 2 or abs(highest) / 2
        low = min(lowest - room, median - (median - lowest) * _growth(median - self._lows, reach))
        high = max(
            highest + room, median + (highest - median) * _growth(self._highs - median, reach)
        )
        if lowest > 0:
            return max(low, lowest / max(2, _growth(1 / self._lows, reach))), high
        if highest < 0:
            return low, min(high, highest / max(2, _growth(-1 / self._highs, reach)))
        return (0.0 if lowest == 0 else low), high


def _growth(sizes: Floats, reach: float) -> float:
    """The factor on the largest size that makes a larger one exp(reach) times as rare.

    The sizes fall. Their tail is taken to be Pareto's, with Hill's estimate of its index.
    """
    tail = np.log(sizes[sizes > 0][:_TAIL])
    if len(tail) < 2:
        return 1.0
    spacings = len(tail) - 1
    # An index from so few patients may well be too low, which takes a longer reach to allow for.
    reach = min(spacings * math.expm1(reach / spacings), 2 * reach)
    return math.exp(reach * min(np.mean(tail[:-1] - tail[-1]), _LONGEST_TAIL))
