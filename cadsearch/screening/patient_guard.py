"""What one patient's rows must be like, for the model to have grounds to judge them.

Each feature may lie some way beyond its training range. Half the range's width is enough for a
well-behaved feature in a large cohort. With few patients, many features or long tails, honest
patients go further, and the training extremes say how far. A row's size shows zeroed and rescaled
rows, each of whose values may be ordinary.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Final, Self

import numpy as np
import pandas as pd

from cadsearch.arrays import ArrayRecord, Floats, Indices, Mask, Matrix, rows_with
from cadsearch.data.audit_codes import CODES
from cadsearch.data.cohort import level_code
from cadsearch.data.groups import FEWEST_PATIENTS
from cadsearch.data.rows import PATIENTS_FOR_A_FEATURE, Rows, blocks_of
from cadsearch.screening.preprocessor import common_levels
from cadsearch.screening.stops import Cause, Code, Stops

PATIENTS_FOR_A_GAP = 10

_MOST_GRADES = 12
_PATIENTS_FOR_GRADES = 30  # with a grade other than 0
_QUANTILES = (0.03, 0.06, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.94, 0.97)
_ENDS = (0.01, 0.99)
_RESCALED = 4.0  # times the size of a usual row


# Of the ranges
_HONEST_SHARE = 0.01  # of patients, that all the features together may stop
_TAIL = 10  # patients, whose extremes show how long a tail is
_LONGEST_TAIL = 1.5
_PATIENTS_FOR_FULL_REACH = 70  # with fewer, the "tail" is most of the range, and seems too long
_ROOM_FOR_SPARSE = 10.0  # times the largest departure in any sparse feature
_AS_GOOD_AS_ZERO = 0.05  # of the median: to a learner, such a minimum is no different from 0
_STRAY_GAP = 4.0
_SHORT_TAIL = 3.0

_FEWEST_VALUES: Final = 3  # with fewer, a row's size says no more than each value does


@dataclass(frozen=True, eq=False)
class PatientGuard(ArrayRecord):
    """What the training rows were like. Every number is rounded, so that it is no patient's.

    Attributes:
        low, high: For each column. Infinite for levels, pixels, and columns that are not used.
        units, size_range: For the size of a whole row.
        level_columns, level_codes: Each level that several patients had, as a hash of its text.
        is_graded: For each column, whether it held only a few whole numbers, as a grade does.
        is_used, may_lack: For each column: whether training had enough values, and gaps.
        usual_columns, usual_values: The values that are tried in place of a doubtful one.
        can_score_at_worst: Whether it has those. If not, it stops a patient with a doubtful value.
        named_columns, level_names: The text of each level that ten patients or more had.
    """

    low: Floats
    high: Floats
    units: Floats
    size_range: Floats
    level_columns: Indices
    level_codes: Floats
    is_graded: Mask
    is_used: Mask
    may_lack: Mask
    most_gaps: int
    fewest_rows: int
    usual_columns: Indices
    usual_values: Floats
    can_score_at_worst: bool
    named_columns: Indices = field(default_factory=lambda: np.empty(0, np.intp))
    level_names: np.ndarray = field(default_factory=lambda: np.empty(0, str))

    @classmethod
    def fit(cls, rows: Rows, is_sick_row: Mask, units: Floats | None = None) -> Self:
        counts = rows.per_patient()
        rows = rows.by_person
        values = rows.values
        gaps = ~np.isfinite(rows.values)
        is_used = rows.used_columns()
        numeric = is_used & ~rows.is_categorical & (not rows.are_pixels)
        low = np.full(len(is_used), -np.inf)
        high = np.full(len(is_used), np.inf)
        if numeric.any():
            numbers = values if numeric.all() else values[:, numeric]
            is_embedding = rows.is_embedding[numeric]
            low[numeric], high[numeric] = allowed_ranges(numbers, rows.patients, is_embedding)
        units = _units_of(values, is_used & ~rows.is_categorical) if units is None else units
        sizes = _row_sizes(values, units).astype(np.float32)
        categorical = np.flatnonzero(is_used & rows.is_categorical).tolist()
        levels = {n: common_levels(rows, n) for n in categorical}
        is_graded = np.array([_is_graded(rows, column) for column in values.T], bool)
        usual = {
            n: _grades(rows, n) if is_graded[n] else _quantiles(values[:, n], is_sick_row)
            for n in np.flatnonzero(numeric).tolist()
        }
        lacking = np.array([rows.owners(column).sum() for column in gaps.T])
        usual_columns, usual_values = _by_column(usual)
        named_columns, level_names = _named_levels(rows)
        return cls(
            low,
            high,
            units,
            np.ravel(allowed_ranges(sizes[:, np.newaxis], rows.patients)),
            *_by_column(levels),
            is_graded=is_graded,
            is_used=is_used,
            may_lack=lacking >= PATIENTS_FOR_A_GAP,
            most_gaps=int(gaps.sum(axis=1, where=is_used).max()),
            fewest_rows=int(counts[counts > 0].min()) // 2,
            usual_columns=usual_columns,
            usual_values=usual_values,
            can_score_at_worst=True,
            named_columns=named_columns,
            level_names=level_names,
        )

    def widened(self, rows: Rows, is_sick_row: Mask) -> Self:
        """The guard once it has also learnt another site's ranges, levels and gaps."""
        site = self.fit(rows, is_sick_row, self.units)

        def both(columns: str, values: str) -> tuple[Indices, Floats]:
            pairs = [np.c_[getattr(each, columns), getattr(each, values)] for each in (self, site)]
            united = np.unique(np.concatenate(pairs), axis=0)
            return united[:, 0].astype(np.intp), united[:, 1]

        level_columns, level_codes = both("level_columns", "level_codes")
        usual_columns, usual_values = both("usual_columns", "usual_values")
        is_shared = self.is_used & site.is_used
        has_fractions = np.asarray((rows.values > np.floor(rows.values)).any(axis=0))
        return replace(
            self,
            low=np.where(is_shared, np.fmin(self.low, site.low), self.low),
            high=np.where(is_shared, np.fmax(self.high, site.high), self.high),
            size_range=np.sort([*self.size_range, *site.size_range])[[0, -1]],
            level_columns=level_columns,
            level_codes=level_codes,
            is_graded=self.is_graded & ~has_fractions,
            may_lack=self.may_lack | site.may_lack,
            most_gaps=max(self.most_gaps, int(np.isnan(rows.values[:, self.is_used]).sum(1).max())),
            fewest_rows=min(self.fewest_rows, site.fewest_rows),
            usual_columns=usual_columns,
            usual_values=usual_values,
            can_score_at_worst=True,
            named_columns=np.r_[self.named_columns, site.named_columns],
            level_names=np.r_[self.level_names, site.level_names],
        )

    def levels_of(self, column: int) -> tuple[list[str], int]:
        """The names of a category's common levels, and how many rarer ones it knows."""
        names = {level_code(x): x for x in self.level_names[self.named_columns == column].tolist()}
        known = self.level_codes[self.level_columns == column]
        return sorted(names.values()), len(set(known) - set(names))

    def alternatives(self, column: int) -> Floats:
        """The values that a doubtful one in this column could have been."""
        usual = self.usual_values[self.usual_columns == column]
        levels = self.level_codes[self.level_columns == column]
        gap = [np.nan] if self.may_lack[column] else []
        return np.r_[usual, levels, gap]

    def has_alternatives(self, rows: Rows) -> Mask:
        """The columns whose worst can be found. A pixel has no values to try in its place."""
        is_tried = rows.is_categorical | np.isin(range(len(self.low)), self.usual_columns)
        return np.asarray(is_tried & self.can_score_at_worst)

    def is_outside(self, rows: Rows) -> Mask:
        """Whether each value lies beyond its range."""
        return (rows.values < self.low) | (rows.values > self.high)

    def doubtful_values(self, rows: Rows) -> Mask:
        """Whether each value is out of range, an unknown level, or a gap without grounds."""
        values = rows.values
        gaps = np.isnan(rows.values)
        is_doubtful = self.is_outside(rows) | ((values > np.floor(values)) & self.is_graded)
        for column in np.flatnonzero(rows.is_categorical & self.is_used):
            known = self.level_codes[self.level_columns == column]
            is_doubtful[:, column] = ~np.isin(values[:, column], known) & ~gaps[:, column]
        return is_doubtful | (gaps & self.is_used & ~self.may_lack)

    def likely_codes(self, rows: Rows, names: Sequence[str]) -> tuple[Code, ...]:
        """The usual codes for a gap that explain a column's doubts.

        Several patients share each, and it is at least half of the column's values out of range.
        """
        is_outside = self.is_outside(rows) & ~rows.is_embedding
        if not is_outside.any():
            return ()
        places, columns = np.nonzero(is_outside)
        persons = rows.by_person.patients[places]
        cells = pd.DataFrame(
            {"column": columns, "value": rows.values[places, columns], "person": persons}
        )
        coded = cells[cells["value"].isin(np.r_[CODES, np.float32(0)])]
        sharers = coded.groupby("value")["person"].transform("nunique")
        shared = coded.loc[sharers >= PATIENTS_FOR_A_FEATURE, ["column", "value"]]
        pairs, counts = np.unique(shared.to_numpy(float), axis=0, return_counts=True)
        explains = 2 * counts >= is_outside.sum(axis=0)[pairs[:, 0].astype(int)]
        return tuple(Code(names[int(column)], f"{value:.7g}") for column, value in pairs[explains])

    def describe(self, rows: Rows, row: int, column: int, name: str) -> tuple[Cause, str]:
        """What is doubtful about one value."""
        value = float(rows.values[row, column])
        if np.isnan(value):
            if self.may_lack[column]:
                return Cause.UNFAMILIAR_GAP, f"{name} is missing, far more often here than usual"
            rare = f"as in fewer than {PATIENTS_FOR_A_GAP} training patients"
            return Cause.UNFAMILIAR_GAP, f"{name} is missing, {rare}"
        if rows.is_categorical[column]:
            [category] = [each for each in rows.categories if each.name == rows.names[column]]
            level = category.level_of_code[value]
            return Cause.UNKNOWN_LEVEL, f"{name} is {level!r}, which training hardly had"
        low = self.low[column]
        high = self.high[column]
        fault = "not a whole number" if low <= value <= high else f"not within {low:g} to {high:g}"
        return Cause.OUT_OF_RANGE, f"{name} is {value:g}, {fault}"

    def stop_whole_rows(self, rows: Rows, is_doubtful: Mask, stops: Stops) -> None:
        """Stop the patients whose rows are wrong as a whole, whatever each value is."""
        # One wild value is no fault of its row's. Two or more may be the sign of a rescaled row.
        is_lone = is_doubtful & (is_doubtful.sum(axis=1) == 1)[:, np.newaxis]
        others = np.where(is_lone, np.nan, rows.values) if is_lone.any() else rows.values
        sizes = _row_sizes(others, self.units)
        smallest, largest = self.size_range
        whole = "a row's values, taken together, are far"
        # Beside a value that is out of range, less is needed to show it.
        is_suspect = rows_with(self.is_outside(rows))
        is_small = (sizes < smallest) | (is_suspect & (sizes < 1 / _RESCALED))
        is_large = (sizes > largest) | (is_suspect & (sizes > _RESCALED))
        stops.stop_rows(is_small, Cause.OUT_OF_RANGE, f"{whole} smaller than in training")
        stops.stop_rows(is_large, Cause.OUT_OF_RANGE, f"{whole} larger than in training")
        gaps = np.isnan(rows.values) & self.is_used & ~is_doubtful
        emptier = "a row is emptier than any in training"
        stops.stop_rows(gaps.sum(axis=1) > self.most_gaps, Cause.UNFAMILIAR_GAP, emptier)
        detail = "under half as many as any training patient had"
        stops.stop_patients(rows.per_patient() < self.fewest_rows, Cause.TOO_FEW_ROWS, detail)


def _by_column(values: dict[int, Floats]) -> tuple[Indices, Floats]:
    """Each value beside its column, as two arrays."""
    columns = np.repeat(np.array([*values], np.intp), [len(each) for each in values.values()])
    return columns, np.concatenate([np.empty(0), *values.values()])


def _named_levels(rows: Rows) -> tuple[Indices, np.ndarray]:
    """The levels that are common enough for their text to be stored, each beside its column."""
    columns = []
    names = []
    for category in rows.categories:
        column = rows.names.index(category.name)
        sharers = pd.Series(rows.patients).groupby(rows.values[:, column]).nunique()
        level_of_code = category.level_of_code
        for code in sharers.index[sharers >= FEWEST_PATIENTS]:
            columns.append(column)
            names.append(level_of_code[code])
    return np.array(columns, np.intp), np.array(names, str)


def _quantiles(column: Matrix, is_sick_row: Mask) -> Floats:
    """A few values across a feature's range. The sick are few, and have ends of their own."""
    present = np.isfinite(column)
    classes = [column[each] for each in (present, present & is_sick_row) if each.any()]
    lowest, highest = np.transpose([np.quantile(each, _ENDS) for each in classes]).astype(float)
    span = np.array(highest.max() - lowest.min())
    inner = np.quantile(classes[0], _QUANTILES).astype(float)
    ends = rounded(lowest, span, np.floor), rounded(highest, span, np.ceil)
    return np.unique(np.concatenate([*ends, rounded(inner, span)]))


def _grades(rows: Rows, column: int) -> Floats:
    common = common_levels(rows, column)
    return common if len(common) else np.zeros(1)


def _is_graded(rows: Rows, column: Matrix) -> bool:
    counts = np.isfinite(column) & (column != 0)
    if rows.are_pixels or np.any(column > np.floor(column)):
        return False
    return (
        rows.owners(counts).sum() >= _PATIENTS_FOR_GRADES
        and len(np.unique(column[counts])) <= _MOST_GRADES
    )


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


def _units_of(values: Matrix, counts: np.ndarray) -> Floats:
    """Each column's mean root magnitude. Columns that do not count, or are mostly 0, get 0."""
    roots = np.zeros(values.shape[1])
    present = np.zeros(values.shape[1])
    filled = np.zeros(values.shape[1])
    for block in blocks_of(values):
        known = np.isfinite(block)
        roots += np.sqrt(np.abs(block)).sum(axis=0, where=known, dtype=np.float64)
        present += known.sum(axis=0)
        filled += np.sum(known & (block != 0), axis=0)
    return np.where(counts & (2 * filled > present), roots / np.maximum(present, 1), 0.0)


def _row_sizes(values: Matrix, units: Floats) -> Floats:
    """Each row's overall magnitude, which may be NaN.

    It is about 1 for a usual row, and ten times as much for ten times the values.
    """
    columns = np.flatnonzero(units)
    sizes = []
    for block in blocks_of(values):
        roots = np.sqrt(np.abs(block[:, columns])) / units[columns]
        count = np.isfinite(roots).sum(axis=1)
        mean = roots.sum(axis=1, where=np.isfinite(roots)) / np.maximum(count, 1)
        sizes.append(np.where(count >= _FEWEST_VALUES, mean**2, np.nan))
    return np.concatenate(sizes)
