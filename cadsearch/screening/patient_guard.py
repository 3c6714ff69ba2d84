"""What one patient's rows must be like, for the model to have grounds to judge them.

Each value must be in its range, or a known level. A row's size shows zeroed and rescaled
rows, each of whose values may be ordinary.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pandas as pd

from cadsearch.arrays import ArrayRecord, Floats, Indices, Mask, Matrix, rows_with
from cadsearch.data.audit_codes import CODES
from cadsearch.data.cohort import level_code
from cadsearch.data.groups import FEWEST_PATIENTS
from cadsearch.data.rows import PATIENTS_FOR_A_FEATURE, Rows, blocks_of
from cadsearch.screening.preprocessor import common_levels
from cadsearch.screening.ranges import allowed_ranges, rounded
from cadsearch.screening.stops import Cause, Code, Stops

PATIENTS_FOR_A_GAP = 10

_MOST_GRADES = 12
_PATIENTS_FOR_GRADES = 30  # with a grade other than 0
_QUANTILES = (0.03, 0.06, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.94, 0.97)
_ENDS = (0.01, 0.99)
_RESCALED = 4.0  # times the size of a usual row
_FEWEST_VALUES = 3  # with fewer, a row's size says no more than each value does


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
        return np.concatenate([usual, levels, gap])

    def has_alternatives(self, rows: Rows) -> Mask:
        """The columns whose worst can be found. A pixel has no values to try in its place."""
        is_tried = rows.is_categorical.copy()
        is_tried[self.usual_columns] = True
        return is_tried & self.can_score_at_worst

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
        places, columns = np.nonzero(is_outside)
        if len(places) < PATIENTS_FOR_A_FEATURE:
            return ()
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

    def describe(self, rows: Rows, places: Indices, column: int) -> Iterator[tuple[Cause, str]]:
        """What is doubtful about each of these rows' values in one column."""
        named = (each for each in rows.categories if each.name == rows.names[column])
        levels = next((each.level_of_code for each in named), None)
        low = self.low[column]
        high = self.high[column]
        for value in rows.values[places, column].tolist():
            if math.isnan(value) and self.may_lack[column]:
                yield Cause.UNFAMILIAR_GAP, "missing, far more often here than usual"
            elif math.isnan(value):
                rare = f"as in fewer than {PATIENTS_FOR_A_GAP} training patients"
                yield Cause.UNFAMILIAR_GAP, f"missing, {rare}"
            elif levels is not None:
                yield Cause.UNKNOWN_LEVEL, f"{levels[value]!r}, which training hardly had"
            elif low <= value <= high:
                yield Cause.OUT_OF_RANGE, f"{value:g}, not a whole number"
            else:
                yield Cause.OUT_OF_RANGE, f"{value:g}, not within {low:g} to {high:g}"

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
    classes = [np.sort(column[each]) for each in (present, present & is_sick_row) if each.any()]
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
