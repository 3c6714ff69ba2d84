"""What one patient's rows must be like, for the model to have grounds to judge them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from cadsearch.arrays import Floats, Indices, Mask, Matrix, rows_with
from cadsearch.screening.array_record import ArrayRecord
from cadsearch.screening.guard.ranges import allowed_ranges, row_sizes, units_of
from cadsearch.screening.guard.stops import Cause, Stops
from cadsearch.screening.rows import Rows

PATIENTS_FOR_A_GAP = 10

_MOST_GRADES = 12
_PATIENTS_FOR_GRADES = 30  # with a grade other than 0


@dataclass(frozen=True, eq=False)
class PatientGuard(ArrayRecord):
    """What the training rows were like.

    Attributes:
        low, high: For each column. Infinite for levels, pixels, and columns that are not used.
        units, size_range: For the size of a whole row.
        level_columns, level_codes: Each level that training had. A code is a hash of its text.
        is_graded: For each column, whether it held only a few whole numbers, as a grade does.
        is_used, may_lack: For each column: whether training had enough values, and gaps.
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

    @classmethod
    def fit(cls, rows: Rows) -> Self:
        values, gaps = rows.values, ~np.isfinite(rows.values)
        is_used = rows.used_columns()
        low, high = np.outer([-1, 1], np.full(len(is_used), np.inf))
        if not rows.are_pixels and (numeric := is_used & ~rows.is_categorical).any():
            numbers = values if numeric.all() else values[:, numeric]
            is_embedding = rows.is_embedding[numeric]
            low[numeric], high[numeric] = allowed_ranges(numbers, rows.patients, is_embedding)
        units = units_of(values, is_used & ~rows.is_categorical)
        sizes = row_sizes(values, units).astype(np.float32)
        levels = [
            (column, code)
            for column in np.flatnonzero(is_used & rows.is_categorical)
            for code in np.unique(values[~gaps[:, column], column])
        ]
        level_columns, level_codes = np.reshape(levels, (-1, 2)).T
        lacking = np.array([rows.owners(column).sum() for column in gaps.T])
        counts = rows.per_patient()
        return cls(
            low=low,
            high=high,
            units=units,
            size_range=np.ravel(allowed_ranges(sizes[:, np.newaxis], rows.patients)),
            level_columns=level_columns.astype(np.intp),
            level_codes=level_codes,
            is_graded=np.array([_is_graded(rows, column) for column in values.T]),
            is_used=is_used,
            may_lack=lacking >= PATIENTS_FOR_A_GAP,
            most_gaps=int(gaps.sum(axis=1, where=is_used).max()),
            fewest_rows=int(counts[counts > 0].min()) // 2,
        )

    def is_outside(self, rows: Rows) -> Mask:
        """Whether each value lies outside its column's allowed range."""
        return (rows.values < self.low) | (rows.values > self.high)

    def check(self, rows: Rows, names: Sequence[str], stops: Stops) -> None:
        self._check_ranges(rows, names, stops)
        for column in np.unique(self.level_columns):
            codes = rows.values[:, column]
            is_new = ~np.isin(codes, self.level_codes[self.level_columns == column])
            detail = f"{names[column]} has a value that no training patient had"
            stops.stop_patients(rows.owners(is_new & ~np.isnan(codes)), Cause.UNKNOWN_LEVEL, detail)
        self._check_gaps(rows, names, stops)
        detail = "under half as many as any training patient had"
        stops.stop_patients(rows.per_patient() < self.fewest_rows, Cause.TOO_FEW_ROWS, detail)

    def _check_ranges(self, rows: Rows, names: Sequence[str], stops: Stops) -> None:
        outside = self.is_outside(rows)

        def first_outside(row: int) -> str:
            column, others = int(np.argmax(outside[row])), outside[row].sum() - 1
            bounds = f"{names[column]} is not within {self.low[column]:g} to {self.high[column]:g}"
            return bounds + f" (and {others} more)" * bool(others)

        stops.stop_rows(rows_with(outside), Cause.OUT_OF_RANGE, first_outside)
        between = (rows.values > np.floor(rows.values)) & self.is_graded

        def first_between(row: int) -> str:
            return f"{names[int(np.argmax(between[row]))]} is not a whole number"

        stops.stop_rows(rows_with(between), Cause.OUT_OF_RANGE, first_between)
        sizes, (smallest, largest) = row_sizes(rows.values, self.units), self.size_range
        whole = "a row's values, taken together, are far {} than any in training"
        stops.stop_rows(sizes < smallest, Cause.OUT_OF_RANGE, lambda _: whole.format("smaller"))
        stops.stop_rows(sizes > largest, Cause.OUT_OF_RANGE, lambda _: whole.format("larger"))

    def _check_gaps(self, rows: Rows, names: Sequence[str], stops: Stops) -> None:
        gaps = np.isnan(rows.values) & self.is_used
        unfamiliar = gaps & ~self.may_lack

        def first_unfamiliar(row: int) -> str:
            name = names[int(np.argmax(unfamiliar[row]))]
            return f"{name} is missing, as in fewer than {PATIENTS_FOR_A_GAP} training patients"

        stops.stop_rows(rows_with(unfamiliar), Cause.UNFAMILIAR_GAP, first_unfamiliar)
        emptier = gaps.sum(axis=1) > self.most_gaps
        stops.stop_rows(
            emptier, Cause.UNFAMILIAR_GAP, lambda _: "a row is emptier than any in training"
        )


def _is_graded(rows: Rows, column: Matrix) -> bool:
    counts = np.isfinite(column) & (column != 0)
    if rows.are_pixels or np.any(column > np.floor(column)):
        return False
    return (
        rows.owners(counts).sum() >= _PATIENTS_FOR_GRADES
        and len(np.unique(column[counts])) <= _MOST_GRADES
    )
