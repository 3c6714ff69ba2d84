"""The compiled loops of tree growing.

A histogram holds whole-number weights by feature, class and bin. Sums of whole numbers are exact,
so one that was reached by subtraction, or by many updates, equals one built afresh.
"""

import numpy as np
from numba import njit
from numpy.typing import NDArray

from cadsearch.arrays import Mask
from cadsearch.models.boosting.binning import BINS, BLOCK, Bins

Histogram = NDArray[np.int64]
Weights = NDArray[np.int64]
Rows = NDArray[np.uint32]  # unsigned, which spares numba its test for negative indices

NO_SPLIT = -1
_STRIDE = 2 * BINS
_CHUNK = 16384  # rows whose numbers and weights stay in the cache while every block visits them


def histogram_of(bins: Bins, is_positive: Mask, rows: Rows, weights: Weights) -> Histogram:
    """The histogram of some rows, given one weight for each of them."""
    words = bins.codes.view("<u8")[:, :, 0]
    sums = np.zeros((len(words), BLOCK * _STRIDE), np.int64)
    _accumulate(words, is_positive, rows, weights, sums)
    return sums.reshape(-1, 2, BINS)[: len(bins.highest)]


@njit(cache=True, nogil=True)
def _accumulate(
    words: NDArray[np.uint64], is_positive: Mask, rows: Rows, weights: Weights, sums: Histogram
) -> None:
    for start in range(0, len(rows), _CHUNK):
        chunk, amounts = rows[start : start + _CHUNK], weights[start : start + _CHUNK]
        offsets = is_positive[chunk] * np.uint16(BINS)
        for block in range(len(words)):
            codes, cells = words[block], sums[block]
            for index in range(len(chunk)):
                word, amount, offset = codes[chunk[index]], amounts[index], offsets[index]
                for lane in range(BLOCK):
                    code = (word >> np.uint64(8 * lane)) & np.uint64(BINS - 1)
                    cells[np.uint64(lane * _STRIDE) + offset + code] += amount


@njit(cache=True, nogil=True, error_model="numpy")
def best_split(histogram: Histogram) -> tuple[int, int, int, int, int]:
    """The split of least weighted Gini impurity, and the first of those that tie.

    Returns:
        The feature, or NO_SPLIT; the nearest occupied bins to the left and to the right; and the
        negative and the positive weight on the left.
    """
    negative, positive = histogram[0, 0].sum(), histogram[0, 1].sum()
    total, lead = positive + negative, positive - negative
    best_purity, best = -1.0, (NO_SPLIT, 0, 0, 0)
    for feature in range(len(histogram)):
        left_negative = left_positive = 0
        for code in range(BINS - 1):
            left_negative += histogram[feature, 0, code]
            left_positive += histogram[feature, 1, code]
            left, left_lead = left_positive + left_negative, left_positive - left_negative
            if left == total:
                break
            # Twice a side's weighted impurity is its weight less lead² / weight. An empty left
            # side gives NaN, which is never the best.
            purity = float(left_lead) ** 2 / left + float(lead - left_lead) ** 2 / (total - left)
            if purity > best_purity:
                best_purity, best = purity, (feature, code, left_negative, left_positive)
    feature, last_left, left_negative, left_positive = best
    first_right = last_left + 1
    while feature != NO_SPLIT and not histogram[feature, :, first_right].any():
        first_right += 1
    return feature, last_left, first_right, left_negative, left_positive


@njit(cache=True, nogil=True)
def partition(
    codes: NDArray[np.uint8], rows: Rows, feature: int, last_left: int
) -> tuple[Rows, Rows]:
    """The rows on each side of a split, still in order."""
    column = codes[feature // BLOCK, :, feature % BLOCK]
    left, right = np.empty_like(rows), np.empty_like(rows)
    lefts = 0
    for index, row in enumerate(rows):
        # Writing to both sides, and keeping one, is quicker than a branch.
        left[lefts] = right[index - lefts] = row
        lefts += column[row] <= last_left
    return left[:lefts], right[: len(rows) - lefts]
