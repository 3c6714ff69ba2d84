"""A cohort's rows as a model meets them, without ids, and their means and deviations."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from cadsearch.arrays import Floats, Indices, Mask, Matrix
from cadsearch.data.categories import Category
from cadsearch.data.cohort import EMBEDDING_PREFIX, PIXELS, Cohort

PATIENTS_FOR_A_FEATURE = 3

_BLOCK_CELLS = 1 << 20  # float64 working copies stay this small, whatever the cohort's size


@dataclass(frozen=True, eq=False)
class Rows:
    """A matrix of candidates' values, with the patient that each row belongs to.

    Attributes:
        patients: Each row's patient, as a number below ``count``.
        is_categorical, is_embedding: For each column of ``values``.
    """

    values: Matrix
    patients: Indices
    count: int
    is_categorical: Mask
    is_embedding: Mask
    are_pixels: bool = False
    names: tuple[str, ...] = ()
    categories: tuple[Category, ...] = ()

    @classmethod
    def of(cls, cohort: Cohort, view: str) -> Self:
        values, patients, count = (
            cohort.views[view],
            cohort.candidate_patients,
            len(cohort.patients),
        )
        if view == PIXELS:
            neither = np.zeros(values.shape[1], bool)
            return cls(values, patients, count, neither, neither, are_pixels=True)
        is_embedding = np.array(
            [name.startswith(EMBEDDING_PREFIX) for name in cohort.feature_names]
        )
        kinds = cohort.is_categorical, is_embedding
        return cls(values, patients, count, *kinds, False, cohort.feature_names, cohort.categories)

    def of_patients(self, chosen: Mask) -> Self:
        """The rows of the chosen patients, who keep their numbers."""
        if chosen.all():
            return self
        rows = chosen[self.patients]
        return replace(self, values=self.values[rows], patients=self.patients[rows])

    def followed_by(self, others: Self) -> Self:
        """Both sets of rows as one cohort, in which the others' numbers come after these."""
        return replace(
            self,
            values=np.vstack([self.values, others.values]),
            patients=np.r_[self.patients, self.count + others.patients],
            count=self.count + others.count,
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
        fewest = min(PATIENTS_FOR_A_FEATURE, np.count_nonzero(self.per_patient()))
        is_complete = np.isfinite(self.values).all(axis=0)
        return np.array(
            [
                whole or self.owners(np.isfinite(column)).sum() >= fewest
                for whole, column in zip(np.atleast_1d(is_complete), self.values.T, strict=True)
            ]
        )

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
        with np.errstate(over="ignore"):
            scale = np.where(self.deviation > 0, self.deviation, 1.0)
            return ((rows - self.mean) / scale).astype(np.float32)


def blocks_of(rows: Matrix) -> list[Matrix]:
    return np.array_split(rows, rows.size // _BLOCK_CELLS + 1)


def _sum_of_finite(block: Floats) -> Floats:
    return block.sum(axis=0, where=np.isfinite(block))
