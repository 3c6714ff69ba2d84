"""Features cut into at most 256 bins each, laid out for building histograms."""

from dataclasses import dataclass

import numpy as np
from numba import njit
from numpy.typing import NDArray

from cadsearch.arrays import Matrix

BINS = 256
BLOCK = 8  # features per block: their codes fill one word, and their histograms fit the L1 cache


@dataclass(frozen=True)
class Bins:
    """A matrix as one byte per value.

    Attributes:
        codes: Row i's bin in feature f is ``codes[f // BLOCK, i, f % BLOCK]``.
        lowest, highest: The extreme values in each bin, by feature and bin.
    """

    codes: NDArray[np.uint8]
    lowest: Matrix
    highest: Matrix

    @property
    def nbytes(self) -> int:
        return self.codes.nbytes + self.lowest.nbytes + self.highest.nbytes

    def threshold(self, feature: int, last_left: int, first_right: int) -> float:
        """The raw value half-way between two bins."""
        below, above = self.highest[feature, last_left], self.lowest[feature, first_right]
        return (float(below) + float(above)) / 2


def bin_features(rows: Matrix) -> Bins:
    """Bins of about equal counts. A feature with few distinct values gets a bin for each."""
    count, features = rows.shape
    starts = range(0, features, BLOCK)
    codes = np.zeros((len(starts), count, BLOCK), np.uint8)
    lowest, highest = np.full((2, features, BINS), np.inf, np.float32)
    for block, start in enumerate(starts):
        columns = _columns(rows, start, min(start + BLOCK, features))
        for feature, column in enumerate(columns, start):
            lows, highs = _bin_limits(np.sort(column))
            lowest[feature, : len(lows)], highest[feature, : len(highs)] = lows, highs
            codes[block, :, feature - start] = _encode(column, highest[feature])
    return Bins(codes, lowest, highest)


def _bin_limits(ordered: Matrix) -> tuple[Matrix, Matrix]:
    highs = np.unique(_evenly_spaced(ordered, BINS))
    if spare := BINS - len(highs):  # repeated values took several quantiles each
        distinct = ordered[np.append(ordered[:-1] != ordered[1:], True)]
        others = np.delete(distinct, np.searchsorted(distinct, highs))
        highs = np.union1d(highs, _evenly_spaced(others, min(spare, len(others))))
    firsts = np.append(0, np.searchsorted(ordered, highs[:-1], side="right"))
    return ordered[firsts], highs


def _evenly_spaced(ordered: Matrix, count: int) -> Matrix:
    """The last value of each of ``count`` equal parts."""
    return ordered[(np.arange(1, count + 1) * len(ordered) - 1) // max(count, 1)]


@njit(cache=True, nogil=True)
def _columns(rows: Matrix, start: int, stop: int) -> Matrix:
    # One pass over the matrix per block; NumPy's transposed copy makes one per column.
    columns = np.empty((stop - start, len(rows)), np.float32)
    for row in range(len(rows)):
        for feature in range(start, stop):
            columns[feature - start, row] = rows[row, feature]
    return columns


@njit(cache=True, nogil=True)
def _encode(column: Matrix, highest: Matrix) -> NDArray[np.uint8]:
    # A binary search without branches, which np.searchsorted mispredicts half the time.
    codes = np.zeros(len(column), np.uint8)
    for step in (128, 64, 32, 16, 8, 4, 2, 1):
        limits = highest[step - 1 :]
        for row in range(len(column)):
            codes[row] += step * (column[row] > limits[codes[row]])
    return codes
