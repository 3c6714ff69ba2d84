"""The range within which a feature's values are not doubted.

Each feature may lie some way beyond its training range. Half the range's width is enough for a
well-behaved feature in a large cohort. With few patients, many features or long tails, honest
patients go further, and the training extremes say how far.
"""

import math

import numpy as np

from cadsearch.arrays import Floats, Indices, Mask, Matrix

_HONEST_SHARE = 0.01  # of patients, that all the features together may stop
_TAIL = 10  # patients, whose extremes show how long a tail is
_LONGEST_TAIL = 1.5
_PATIENTS_FOR_FULL_REACH = 70  # with fewer, the "tail" is most of the range, and seems too long
_ROOM_FOR_SPARSE = 10.0  # times the largest departure in any sparse feature
_AS_GOOD_AS_ZERO = 0.05  # of the median: to a learner, such a minimum is no different from 0
_STRAY_GAP = 4.0
_SHORT_TAIL = 3.0


def allowed_ranges(
    values: Matrix, patients: Indices, is_embedding: Mask | bool = False
) -> tuple[Floats, Floats]:
    """Each column's lowest and highest allowed value. ``patients`` must be in rising order.

    A measurement keeps its sign. In an embedding, zero is a value like any other.
    """
    starts = np.flatnonzero(np.diff(patients, prepend=-1))
    few = max(round(_HONEST_SHARE * len(starts)), 1)
    # A new patient passes all n others at one end of a column with a chance of 1 / n.
    reach = max(math.log(2 * values.shape[1] / (_HONEST_SHARE * len(starts))), 0.0)
    keep_sign = ~np.broadcast_to(is_embedding, values.shape[1])
    # Among few patients, a measurement's range must still shut out codes. An embedding has none.
    reaches = reach * np.where(keep_sign, min(len(starts) / _PATIENTS_FOR_FULL_REACH, 1), 1)
    columns = [_Extremes(*each, starts) for each in zip(values.T, keep_sign, strict=True)]
    # A slip of the keyboard must not open a feature to everything. Many such are no slips.
    if len(set().union(*(column.strays for column in columns))) <= few:
        for column in columns:
            column.drop_strays()
    low, high = np.reshape([*map(_Extremes.allowed, columns, reaches)], (-1, 2)).T
    sparse = [n for n, column in enumerate(columns) if column.is_sparse]
    if sum(columns[n].unusual == 1 for n in sparse) > few:
        # As with words in a text, honest patients often have what no other has had.
        medians = np.array([columns[n].median for n in sparse])
        room = _ROOM_FOR_SPARSE * np.abs([columns[n].ends for n in sparse] - medians[:, None]).max()
        high[sparse] = np.maximum(high[sparse], medians + room)
        low[sparse] = np.where(
            low[sparse] < 0, np.minimum(low[sparse], medians - room), low[sparse]
        )
    return rounded(low, high - low, np.floor), rounded(high, high - low, np.ceil)


def rounded(values: Floats, spans: Floats, towards: np.ufunc = np.rint) -> Floats:
    """The values, rounded to two digits of the span, or of the value if that is less.

    An exact value would be a patient's own.
    """
    sizes = np.where(spans > 0, np.minimum(np.abs(values), spans), np.abs(values))
    with np.errstate(divide="ignore", invalid="ignore"):
        unit = 10.0 ** (np.floor(np.log10(sizes)) - 1)
        return np.where(np.isfinite(unit) & (unit > 0), towards(values / unit) * unit, values)


class _Extremes:
    """Each patient's lowest and highest value, most extreme first.

    Attributes:
        unusual: How many patients have any value but the median.
        strays: The one or two patients at either end who lie far beyond a short tail.
    """

    def __init__(self, values: Matrix, keeps_sign: bool, starts: Indices) -> None:
        self._keeps_sign = keeps_sign
        values = np.where(np.isfinite(values), values, np.nan).astype(np.float64)
        lows = np.fmin.reduceat(values, starts)
        highs = np.fmax.reduceat(values, starts)
        present = int(np.sum(~np.isnan(lows)))
        lowest = np.argsort(lows)[:present]
        highest = np.argsort(-highs)[:present]
        self._lows = lows[lowest]
        self._highs = highs[highest]
        self.is_empty = not present
        median = float(np.median(values[~np.isnan(values)])) if present else 0.0
        self.median = median
        self.unusual = int(np.sum((lows < median) | (highs > median)))
        is_flag = present and self.ends == (0, 1) and np.isin(highs[highest], (0, 1)).all()
        self.is_sparse = self.unusual < min(_TAIL, present / 2) and not is_flag
        self._low_strays = _strays(median - self._lows)
        # A slip divides a positive measurement, or zeroes it.
        if keeps_sign and present and self._lows[0] >= 0 < median:
            with np.errstate(divide="ignore"):
                self._low_strays = max(self._low_strays, _strays(median / np.abs(self._lows)))
        self._high_strays = _strays(self._highs - median)
        self.strays = {*lowest[: self._low_strays], *highest[: self._high_strays]}

    def drop_strays(self) -> None:
        self._lows = self._lows[self._low_strays :]
        self._highs = self._highs[self._high_strays :]

    @property
    def ends(self) -> tuple[float, float]:
        return self._lows[0], self._highs[0]

    def allowed(self, reach: float) -> tuple[float, float]:
        if self.is_empty:
            return -np.inf, np.inf
        lowest, highest = self.ends
        median = self.median
        room = (highest - lowest) / 2 or abs(highest) / 2
        low = min(lowest - room, median - (median - lowest) * _growth(median - self._lows, reach))
        high = max(
            highest + room, median + (highest - median) * _growth(self._highs - median, reach)
        )
        if not self._keeps_sign:
            return low, high
        if lowest > max(_AS_GOOD_AS_ZERO * median, 0):
            return max(low, lowest / max(2, _growth(1 / self._lows, reach))), high
        if highest < 0:
            return low, min(high, highest / max(2, _growth(-1 / self._highs, reach)))
        return (0.0 if lowest >= 0 else low), high


def _strays(sizes: Floats) -> int:
    """How many of the sizes lie far beyond a short tail: 0, 1 or 2. They must be largest first."""
    for count in (2, 1) if len(sizes) >= 5 * _TAIL else ():
        stray, next_one, further_in = sizes[[count - 1, count, count + _TAIL]]
        if stray > _STRAY_GAP * next_one and 0 < next_one < _SHORT_TAIL * further_in:
            return count
    return 0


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
