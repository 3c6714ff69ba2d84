"""A cohort's rows as a model meets them, without ids, and their means and deviations."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from cadsearch.arrays import Floats, Indices, Mask, Matrix
from cadsearch.data.cohort import EMBEDDING_PREFIX, FEATURES, IMAGES, PIXELS, Category, Cohort
from cadsearch.data.images import Images
from cadsearch.data.visits import Visits

PATIENTS_FOR_A_FEATURE = 3

_BLOCK_CELLS = 1 << 17  # float64 working copies of this size stay in the processor's cache


@dataclass(frozen=True, eq=False)
class Rows:
    """A matrix of candidates' values, with the patient that each row belongs to.

    Attributes:
        patients: Each row's patient, as a number below ``count``. In a cohort they rise.
        is_categorical, is_embedding: For each column of ``values``.
        images: One for each row, for a model of images. ``values`` may then have no column.
        schedule: As in a cohort. Each of ``count`` is then a patient at one visit.
    """

    values: Matrix
    patients: Indices
    count: int
    is_categorical: Mask
    is_embedding: Mask
    are_pixels: bool = False
    names: tuple[str, ...] = ()
    categories: tuple[Category, ...] = ()
    images: Images | None = None
    schedule: Visits | None = None

    @classmethod
    def of(cls, cohort: Cohort, view: str) -> Self:
        """The cohort's rows as a model of that view takes them."""
        has_features = view not in (PIXELS, IMAGES)
        values = cohort.views[FEATURES if has_features else PIXELS]
        if view == IMAGES:
            values = values[:, :0]
        neither = np.zeros(values.shape[1], bool)
        names = cohort.feature_names if has_features else ()
        is_embedding = np.array([name.startswith(EMBEDDING_PREFIX) for name in names], bool)
        return cls(
            values=values,
            patients=cohort.candidate_patients,
            count=len(cohort.patients),
            is_categorical=cohort.is_categorical if has_features else neither,
            is_embedding=is_embedding if has_features else neither,
            are_pixels=view == PIXELS,
            names=names,
            categories=cohort.categories if has_features else (),
            images=None if view in (FEATURES, PIXELS) else cohort.images,
            schedule=cohort.schedule,
        )

    @cached_property
    def visits(self) -> Visits:
        return self.schedule or Visits.one_each(self.count)

    @cached_property
    def starts(self) -> Indices:
        """The first row of each patient who has any."""
        return np.flatnonzero(np.diff(self.patients, prepend=-1))

    def extremes(self) -> tuple[Indices, Matrix, Matrix]:
        """The patients who have rows, with each one's highest and lowest value in each column."""
        highest, lowest = (self.reduced(extreme, self.values) for extreme in (np.fmax, np.fmin))
        return self.patients[self.starts], highest, lowest

    def reduced(self, extreme: np.ufunc, values: Matrix) -> Matrix:
        """Of a matrix with these rows, the extremes of each patient who has any."""
        return values if len(self.starts) == len(values) else extreme.reduceat(values, self.starts)

    @property
    def by_person(self) -> Self:
        """The same rows, with all of a person's visits as one patient."""
        visits = self.schedule
        if not visits:
            return self
        persons = visits.persons[self.patients]
        return replace(self, patients=persons, count=len(visits.firsts), schedule=None)

    @property
    def are_empty(self) -> Mask:
        """The rows that have neither a value nor an image."""
        return np.asarray(np.isnan(self.values).all(axis=1) & (self.images is None))

    def select(self, rows: Mask | Indices) -> Self:
        """Some of the rows. Their patients keep their numbers."""
        images = None if self.images is None else self.images.select(rows)
        return replace(self, values=self.values[rows], patients=self.patients[rows], images=images)

    def of_patients(self, chosen: Mask) -> Self:
        return self if chosen.all() else self.select(chosen[self.patients])

    def resized(self, size: int) -> Self:
        """The first ``size`` rows. If there are fewer, they come again as further patients'."""
        copies, chosen = np.divmod(np.arange(size), len(self.values))
        rows = self.select(chosen)
        places, patients = np.unique(copies * self.count + rows.patients, return_inverse=True)
        schedule = self.schedule and self.schedule.select(places % self.count)
        return replace(rows, patients=patients, count=len(places), schedule=schedule)

    def followed_by(self, others: Self) -> Self:
        """Both sets of rows as one cohort, in which the others' numbers come after these."""
        return replace(
            self,
            values=np.vstack([self.values, others.values]),
            patients=np.r_[self.patients, self.count + others.patients],
            count=self.count + others.count,
            schedule=self.schedule and self.schedule.followed_by(others.visits),
        )

    def owners(self, chosen_rows: Mask) -> Mask:
        """The patients who have one of the chosen rows."""
        return np.bincount(self.patients[chosen_rows], minlength=self.count) > 0

    def by_patient(self, cells: Mask) -> Mask:
        """For each patient and column, whether any of their rows has one of these cells."""
        found = np.zeros((self.count, cells.shape[1]), bool)
        rows, columns = np.nonzero(cells)
        found[self.patients[rows], columns] = True
        return found

    def used_columns(self) -> Mask:
        """The columns that enough patients have a value in.

        The mean of one or two patients would give their values away.
        """
        persons = self.by_person
        fewest = min(PATIENTS_FOR_A_FEATURE, np.count_nonzero(persons.per_patient()))
        is_present = np.isfinite(self.values)
        is_used = np.asarray(is_present.all(axis=0))
        for column in np.flatnonzero(~is_used):
            is_used[column] = persons.owners(is_present[:, column]).sum() >= fewest
        return is_used

    def per_patient(self) -> Indices:
        return np.bincount(self.patients, minlength=self.count)


@dataclass(frozen=True, eq=False)
class Scaler:
    """Each feature's mean and standard deviation, over its finite values."""

    mean: Floats
    deviation: Floats

    @classmethod
    def fit(cls, rows: Matrix) -> Self:
        blocks = blocks_of(rows)
        count = np.maximum(sum(np.isfinite(block).sum(axis=0) for block in blocks), 1)
        mean = sum(_sum_of_finite(block.astype(np.float64)) for block in blocks) / count
        variance = sum(_sum_of_finite((block - mean) ** 2) for block in blocks) / count
        return cls(mean, np.sqrt(variance))

    def standardised(self, rows: Matrix) -> Matrix:
        centred = rows - self.mean
        with np.errstate(over="ignore"):
            centred /= np.where(self.deviation > 0, self.deviation, 1.0)
            return centred.astype(np.float32)


def blocks_of(rows: Matrix) -> list[Matrix]:
    return np.array_split(rows, rows.size // _BLOCK_CELLS + 1)


def _sum_of_finite(block: Floats) -> Floats:
    """Each column's sum. The block is overwritten."""
    block[~np.isfinite(block)] = 0
    return block.sum(axis=0)
