"""The preprocessors, which are fitted on training rows and turn a table into a learner's input."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from cadsearch.arrays import ArrayRecord, Floats, Indices, Mask, Matrix, rows_with
from cadsearch.data.cohort import shared_levels
from cadsearch.data.images import Images
from cadsearch.data.rows import Rows, Scaler, blocks_of
from cadsearch.data.visits import Visits
from cadsearch.models.training_set import TableSchema

_ANY_OTHER_LEVEL = np.inf  # in place of a level's code
_BLOCK_CELLS = 1 << 16  # float64 working copies stay in the cache
_NO_COLUMNS = np.empty(0, np.intp)


@dataclass(frozen=True, eq=False)
class Encoded:
    """Rows as a learner takes them, each with its patient's number, which is below ``count``."""

    rows: Matrix
    is_scorable: Mask
    patients: Indices
    count: int
    images: Images | None = None
    schedule: Visits | None = None
    gap_columns: int = 0

    def scorable(self) -> Self:
        """The same without the rows that cannot be scored."""
        usable = self.is_scorable
        if usable.all():
            return self
        return replace(
            self,
            rows=self.rows[usable],
            is_scorable=usable[usable],
            patients=self.patients[usable],
            images=None if self.images is None else self.images.select(usable),
        )

    @property
    def nbytes(self) -> int:
        return self.rows.nbytes + self.is_scorable.nbytes + self.patients.nbytes


@dataclass(frozen=True, eq=False)
class Preprocessor(ArrayRecord):
    """A fitted encoder from a table's values to a learner's numbers.

    It gives the standardised numbers, a column for each level, and one for each kind of gap.

    Attributes:
        numeric: The columns of numbers, less those that hardly any training patient had.
        mean, deviation, filling: For each of those. ``filling`` is standardised, and stands in
            for a gap in training and, where gaps are learnt, in scoring too.
        level_columns, level_codes: For each level. A column's rare levels share its last one.
        gapped: The columns whose gaps are learnt from.
    """

    numeric: Indices
    mean: Floats
    deviation: Floats
    filling: Floats
    level_columns: Indices
    level_codes: Floats
    gapped: Indices
    learns_gaps: bool

    @classmethod
    def fit(cls, rows: Rows, *, learns_gaps: bool) -> Self:
        scaler = Scaler.fit(rows.values)
        values = rows.values
        if rows.are_pixels:
            return cls.of_pixels(scaler)
        gaps = sum(np.sum(~np.isfinite(block), axis=0) for block in blocks_of(values))
        is_used = rows.used_columns()
        numeric = np.flatnonzero(is_used & ~rows.is_categorical)
        scaler = Scaler(scaler.mean[numeric], scaler.deviation[numeric])
        filling = np.zeros(len(numeric))
        if learns_gaps:
            medians = np.array([_median(values[:, column]) for column in numeric])
            # An exact median is one patient's value.
            filling = scaler.standardised(medians).astype(np.float64).round(2)
        levels = [
            (column, code)
            for column in np.flatnonzero(is_used & rows.is_categorical).tolist()
            for code in [*common_levels(rows, column), _ANY_OTHER_LEVEL]
        ]
        columns, codes = np.reshape(levels, (-1, 2)).T
        gapped = np.flatnonzero(is_used & (gaps > 0) & learns_gaps)
        return cls(
            numeric=numeric,
            mean=scaler.mean,
            deviation=scaler.deviation,
            filling=filling,
            level_columns=columns.astype(np.intp),
            level_codes=codes,
            gapped=gapped,
            learns_gaps=learns_gaps,
        )

    @classmethod
    def of_numbers(cls, scaler: Scaler, filling: Floats | None = None) -> Self:
        """A preprocessor for columns that all hold numbers, and whose gaps go to review."""
        width = len(scaler.mean)
        return cls(
            numeric=np.arange(width),
            mean=scaler.mean,
            deviation=scaler.deviation,
            filling=np.zeros(width) if filling is None else filling,
            level_columns=_NO_COLUMNS,
            level_codes=np.empty(0),
            gapped=_NO_COLUMNS,
            learns_gaps=False,
        )

    @classmethod
    def of_pixels(cls, scaler: Scaler) -> Self:
        """A preprocessor for pixels, which are used as they are."""
        unchanged = Scaler(np.zeros_like(scaler.mean), np.ones_like(scaler.mean))
        return cls.of_numbers(unchanged, scaler.mean)

    def of_columns(self, columns: Indices) -> Self:
        """The preprocessor for a table of just these columns, which are in rising order."""
        is_number = np.isin(self.numeric, columns)
        is_level = np.isin(self.level_columns, columns)
        return replace(
            self,
            numeric=np.searchsorted(columns, self.numeric[is_number]),
            mean=self.mean[is_number],
            deviation=self.deviation[is_number],
            filling=self.filling[is_number],
            level_columns=np.searchsorted(columns, self.level_columns[is_level]),
            level_codes=self.level_codes[is_level],
            gapped=np.flatnonzero(np.isin(columns, self.gapped)),
        )

    @cached_property
    def sources(self) -> Indices:
        """The input column that each output column comes from."""
        return np.concatenate([self.numeric, self.level_columns, self.gapped])

    def for_training(self, values: Matrix, *, keep_gaps: bool) -> Matrix:
        return self._encoded(values, keep_gaps and self.learns_gaps)[0]

    def for_scoring(self, rows: Rows, *, keep_gaps: bool) -> Encoded:
        """The encoded rows, and which of them can be scored.

        Unless gaps are learnt, a row with one is unscorable: a guess could clear the sick.
        """
        encoded, is_scorable = self._encoded(rows.values, keep_gaps and self.learns_gaps)
        return Encoded(
            encoded, is_scorable, rows.patients, rows.count, None, rows.schedule, len(self.gapped)
        )

    def _encoded(self, values: Matrix, keep_gaps: bool) -> tuple[Matrix, Mask]:
        encoded = np.empty((len(values), len(self.sources)), np.float32)
        is_scorable = np.empty(len(values), bool)
        scaler = Scaler(self.mean, self.deviation)
        size = _BLOCK_CELLS // max(values.shape[1], 1) + 1
        for block in (slice(start, start + size) for start in range(0, len(values), size)):
            source = values[block]
            numbers = scaler.standardised(source.take(self.numeric, axis=1))
            codes = source[:, self.level_columns]
            is_unusable = ~np.isfinite(numbers)
            if self.learns_gaps:  # an empty row stands for something unseen, such as an image
                is_scorable[block] = ~np.isinf(numbers).any(axis=1) & ~np.isnan(source).all(axis=1)
            else:
                is_scorable[block] = ~is_unusable.any(axis=1) & np.isfinite(codes).all(axis=1)
            np.copyto(numbers, np.nan if keep_gaps else self.filling, "same_kind", is_unusable)
            gaps = ~np.isfinite(source[:, self.gapped])
            np.concatenate([numbers, self._one_hot(codes), gaps], axis=1, out=encoded[block])
        encoded.flags.writeable = False
        return encoded, is_scorable

    def _one_hot(self, codes: Matrix) -> Mask:
        is_level = codes == self.level_codes
        if len(lasts := np.flatnonzero(self.level_codes == _ANY_OTHER_LEVEL)):
            is_common = np.logical_or.reduceat(is_level, np.append(0, lasts[:-1] + 1), axis=1)
            is_level[:, lasts] = ~is_common & np.isfinite(codes[:, lasts])
        return is_level


def _median(values: Matrix) -> float:
    # numpy sorts faster than it selects.
    return float(np.median(np.sort(values[np.isfinite(values)])))


def common_levels(rows: Rows, column: int) -> Floats:
    return shared_levels(rows.values[:, column], rows.visits.persons[rows.patients])


@dataclass(frozen=True, eq=False)
class Tabulator(ArrayRecord):
    """The preprocessor for a learner that takes the table itself, or images.

    It changes no value, and keeps from the learner any row that training did not prepare it for.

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
        levels = list[tuple[int, float]]()
        takes_any = ~rows.is_categorical
        is_present = np.isfinite(rows.values)
        for column in np.flatnonzero(rows.is_categorical).tolist():
            common = common_levels(rows, column)
            levels += [(column, code) for code in common]
            present = rows.values[is_present[:, column], column]
            takes_any[column] = not np.isin(present, common).all()
        columns, codes = np.reshape(levels, (-1, 2)).T
        takes_gaps = ~is_present.all(axis=0) if learns_gaps else ~is_present.any(axis=0)
        return cls(columns.astype(np.intp), codes, takes_any, np.asarray(takes_gaps), learns_gaps)

    def table(self, rows: Rows) -> TableSchema:
        levels = {}
        for category in rows.categories:
            codes = self.level_codes[self.level_columns == rows.names.index(category.name)]
            levels[category.name] = sorted(map(category.level_of_code.__getitem__, codes))
        return TableSchema(rows.names, levels)

    def for_training(self, values: Matrix) -> Matrix:
        return np.where(np.isfinite(values), values, np.nan)

    def for_scoring(self, rows: Rows, *, keep_gaps: bool = True) -> Encoded:
        is_familiar = np.isfinite(rows.values)
        for column in np.flatnonzero(~self.takes_any):
            common = self.level_codes[self.level_columns == column]
            is_familiar[:, column] = np.isin(rows.values[:, column], common)
        is_familiar |= np.isnan(rows.values) & self.takes_gaps
        is_scorable = ~rows_with(~is_familiar) & (rows.images is None or rows.images.are_usable)
        return Encoded(rows.values, is_scorable, rows.patients, rows.count, rows.images)
