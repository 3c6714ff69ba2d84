"""A patient as one row, with fingerprints that survive a copy's rounding."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from cadsearch.arrays import Floats, Indices, Mask, Matrix
from cadsearch.data.cohort import fingerprint_rows
from cadsearch.screening.duplicates.chance import (
    Fingerprints,
    is_telling,
    log_chances,
    redundancy,
)
from cadsearch.screening.rows import Rows

# The absolute and the relative error that each allows. Stored models depend on these.
ROUNDINGS = (
    (1e-30, 1e-3),  # four significant digits or more, or half precision
    (5e-4, 1e-3),  # or three decimals
    (5e-3, 5e-3),  # or two decimals, or three digits
)
MOST_COLUMNS = 12

_MOST_PATIENTS = 50_000
_PATIENTS_TO_CHOOSE_COLUMNS = 1000
_RISK_WHEN_ROUNDED = 1e-9  # for what `redundancy` misses, such as a cluster of outliers


def exact_fingerprints(rows: Rows, row_fingerprints: Fingerprints) -> Fingerprints:
    """Each patient's hash of all their rows, in any order. It is 0 if they have no value."""
    totals, has_values = np.zeros(rows.count, np.uint64), ~np.isnan(rows.values).all(axis=1)
    np.add.at(totals, rows.patients[has_values], row_fingerprints[has_values])
    return totals


@dataclass(frozen=True, eq=False)
class PatientExtremes:
    """Each feature's extreme over a patient's rows, which rounding moves no more than one value.

    Maxima and minima take turns, so that no one row, which a stranger may share, gives them all.

    Attributes:
        patients: Whose they are: those who have a value, or an even sample of a huge cohort.
        exact: What no rounding changes: the number of rows, and the categories.
    """

    patients: Indices
    measurements: Matrix
    exact: Matrix

    @classmethod
    def of(cls, rows: Rows) -> Self:
        signs = np.resize(np.array([1, -1], np.float32), rows.values.shape[1])
        highest = pd.DataFrame(rows.values * signs, copy=False).groupby(rows.patients).max()
        highest = highest.dropna(how="all")
        highest = highest.iloc[:: 1 + len(highest) // _MOST_PATIENTS]
        patients, values = highest.index.to_numpy(np.intp), highest.to_numpy(np.float32)
        exact = np.c_[rows.per_patient()[patients], values[:, rows.is_categorical]]
        return cls(patients, values[:, ~rows.is_categorical], exact.astype(np.float32))

    def in_errors(self, rounding: int, columns: Indices | slice = slice(None)) -> Floats:
        """The measurements, on a scale where that rounding moves any value by less than 1."""
        absolute, relative = ROUNDINGS[rounding]
        values = self.measurements[:, columns].astype(np.float64)
        return np.arcsinh(values * (relative / absolute)) / (1.02 * relative)

    def best_columns(self, rounding: int) -> Indices:
        """The columns to fingerprint, from among those on which strangers agree least.

        They are spread over the better half, since the very best are often alike.
        """
        step = 1 + len(self.patients) // _PATIENTS_TO_CHOOSE_COLUMNS
        sample = type(self)(self.patients[::step], self.measurements[::step], self.exact[::step])
        cells = np.floor(sample.in_errors(rounding) / (MOST_COLUMNS + 1))
        agreement = [np.sum(np.unique(each, return_counts=True)[1] ** 2) for each in cells.T]
        better = np.argsort(agreement, kind="stable")[: max(MOST_COLUMNS, len(agreement) // 2)]
        return better[np.linspace(0, len(better) - 1, min(MOST_COLUMNS, len(better)), dtype=int)]

    def fingerprints(self, rounding: int, columns: Indices) -> Fingerprints:
        """A row for each patient, of the cells that they fall in on staggered grids.

        A rounded value can cross a line of one grid only, and there is one more grid than there
        are columns. So a copy always shares a fingerprint with its original.
        """
        values, grids = self.in_errors(rounding, columns), len(columns) + 1
        shifts = np.arange(grids)[:, None] + np.full(len(values), 0.5)
        return np.column_stack(
            [
                fingerprint_rows(np.floor((values + shift) / grids), shift, self.exact)
                for shift in shifts[:, :, None]
            ]
        )

    def are_telling(self, rounding: int, columns: Indices, *, is_verified: bool = False) -> Mask:
        """Whether each patient's rounded values are too rare for a stranger to share.

        A match that ``is_verified`` on the values proves far more than a shared cell does.
        """
        cells = np.floor(self.in_errors(rounding, columns) / (len(columns) + 1))
        chances = log_chances(cells.astype(np.float32), np.zeros(len(columns), bool))
        if not is_verified:
            chances += redundancy(cells)
        return is_telling(chances, len(cells), _RISK_WHEN_ROUNDED)
