"""In place of the preprocessor, for a learner that takes the table itself."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from cadsearch.arrays import Floats, Indices, Mask, Matrix, rows_with
from cadsearch.models.external.table import Table
from cadsearch.models.ranker import Encoded
from cadsearch.screening.array_record import ArrayRecord
from cadsearch.screening.preprocessor import common_levels
from cadsearch.screening.rows import Rows


@dataclass(frozen=True, eq=False)
class Tabulator(ArrayRecord):
    """Changes no value, and keeps from the learner what its training rows did not prepare it for.

    A user's encoder or imputer may raise on such a row, and one patient must not fail the rest.

    Attributes:
        level_columns, level_codes: For each common level.
        takes_any, takes_gaps: For each column, whether it may hold other values, and gaps.
    """

    level_columns: Indices
    level_codes: Floats
    takes_any: Mask
    takes_gaps: Mask
    learns_gaps: bool

    @classmethod
    def fit(cls, rows: Rows, *, learns_gaps: bool) -> Self:
        levels, takes_any = list[tuple[int, float]](), ~rows.is_categorical
        is_present = np.isfinite(rows.values)
        for column in np.flatnonzero(rows.is_categorical).tolist():
            common = common_levels(rows, column)
            levels += [(column, code) for code in common]
            takes_any[column] = not np.isin(
                rows.values[is_present[:, column], column], common
            ).all()
        columns, codes = np.reshape(levels, (-1, 2)).T
        takes_gaps = ~is_present.all(axis=0) if learns_gaps else ~is_present.any(axis=0)
        return cls(columns.astype(np.intp), codes, takes_any, np.asarray(takes_gaps), learns_gaps)

    def table(self, rows: Rows) -> Table:
        levels = {}
        for category in rows.categories:
            codes = self.level_codes[self.level_columns == rows.names.index(category.name)]
            levels[category.name] = sorted(map(category.level_of_code.__getitem__, codes))
        return Table(rows.names, levels)

    def for_training(self, values: Matrix) -> Matrix:
        return np.where(np.isfinite(values), values, np.nan)

    def for_scoring(self, rows: Rows, *, keep_gaps: bool = True) -> Encoded:
        is_familiar = np.isfinite(rows.values)
        for column in np.flatnonzero(~self.takes_any):
            common = self.level_codes[self.level_columns == column]
            is_familiar[:, column] = np.isin(rows.values[:, column], common)
        is_familiar |= np.isnan(rows.values) & self.takes_gaps
        return Encoded(rows.values, ~rows_with(~is_familiar), rows.patients, rows.count)
