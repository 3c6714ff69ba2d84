"""Standardising features by what a fold's training rows show."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from cadsearch.arrays import Floats, Matrix

_BLOCK_CELLS = 1 << 20  # float64 working copies stay this small, whatever the cohort's size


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
