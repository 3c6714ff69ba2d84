"""The linear formula, and products of float32 rows with float64 vectors.

BLAS would need a float64 copy of the rows, and rounds a row differently in another batch.
"""

from typing import NamedTuple

import numpy as np
from numba import njit

from cadsearch.arrays import Floats, Indices, Matrix
from cadsearch.models.base import StandIns

VECTORISED = {"reassoc", "contract"}  # numba's fastmath, less the flags that assume finite values

_BLOCK_CELLS = 1 << 16  # float64 working copies stay in the cache
_STEPS_FOR_A_COLUMN = 3.0  # about as long as it takes to encode and compress


class Linear(NamedTuple):
    """The ``Formula`` of a linear model. Values beyond any ``linear_within`` are compressed."""

    coefficients: Floats
    intercept: float
    linear_within: float | None = None

    def scores(self, rows: Matrix) -> Floats:
        sums = np.empty(len(rows))
        size = _BLOCK_CELLS // rows.shape[1] + 1
        for start in range(0, len(rows), size):
            block = compressed(rows[start : start + size], self.linear_within)
            sums[start : start + size] = project(block, self.coefficients)
        return sums + self.intercept

    def scores_with(self, rows: Matrix, stand_ins: StandIns) -> Floats:
        values, visits, features, bounds = stand_ins
        changed, choices = stand_ins.variants

        def terms(given: Matrix) -> Floats:
            flat = compressed(given, self.linear_within).reshape(-1, given.shape[-1])
            by_feature = _project_by_group(flat, self.coefficients, features, len(bounds) - 1)
            return by_feature.reshape(*given.shape[:-1], -1)

        own = terms(rows)
        scores = own.sum(axis=1, keepdims=True) + self.intercept
        changes = terms(values)[:, choices, changed][visits] - own[:, changed]
        return np.hstack([scores + changes, scores])

    def scores_of_versions(self, rows: Matrix, columns: Indices, versions: Matrix) -> Floats:
        others = self.coefficients.copy()
        others[columns] = 0
        shared = self._replace(coefficients=others).scores(rows)
        own = self.coefficients[columns]
        return shared + np.array(
            [project(x, own) for x in compressed(versions, self.linear_within)]
        )

    def steps(self) -> float:
        return _STEPS_FOR_A_COLUMN * len(self.coefficients)


def compressed(rows: Matrix, linear_within: float | None) -> Matrix:
    """The rows with their values far from 0 drawn in, as a logarithm would draw them in."""
    if linear_within is None:
        return rows
    # In float32, NumPy rounds arcsinh differently from one processor to the next.
    return np.arcsinh(rows / linear_within, dtype=np.float64).astype(rows.dtype) * linear_within


@njit(cache=True, nogil=True)
def _project_by_group(rows: Matrix, direction: Floats, groups: Indices, count: int) -> Floats:
    """The product ``rows @ direction``, as one part for each group of columns."""
    parts = np.zeros((len(rows), count))
    for row in range(len(rows)):
        for column, group in enumerate(groups):
            parts[row, group] += rows[row, column] * direction[column]
    return parts


@njit(cache=True, nogil=True, fastmath=VECTORISED)
def project(rows: Matrix, direction: Floats) -> Floats:
    """The product ``rows @ direction``."""
    products = np.empty(len(rows))
    for row in range(len(rows)):
        total = 0.0
        for feature in range(len(direction)):
            total += rows[row, feature] * direction[feature]
        products[row] = total
    return products


@njit(cache=True, nogil=True, fastmath=VECTORISED)
def combine(amounts: Floats, rows: Matrix) -> Floats:
    """The product ``amounts @ rows``, which reads only the rows that have an amount."""
    total = np.zeros(rows.shape[1])
    for row, amount in enumerate(amounts):
        if amount:
            for feature in range(len(total)):
                total[feature] += amount * rows[row, feature]
    return total
