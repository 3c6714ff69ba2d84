"""CART trees on binned features.

Features are cut into at most 256 bins each. A histogram holds whole-number weights by class,
feature and bin. Sums of whole numbers are exact, so a histogram that was reached by subtraction, or
by many updates, equals one built afresh.
"""

from dataclasses import dataclass

import numpy as np
from numba import njit
from numpy.typing import NDArray

from cadsearch.arrays import Mask, Matrix

BINS = 256
BLOCK = 8  # features per block: their codes fill one word, and their histograms fit the L1 cache

Histogram = NDArray[np.int64]
IntegerWeights = NDArray[np.int64]
Rows = NDArray[np.uint32]  # unsigned, which spares numba its test for negative indices

NO_SPLIT = -1
_CHUNK = 16384  # rows whose numbers and weights stay in the cache while every block visits them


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
        below = self.highest[feature, last_left]
        above = self.lowest[feature, first_right]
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
            lowest[feature, : len(lows)] = lows
            highest[feature, : len(highs)] = highs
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


def histogram_of(bins: Bins, is_positive: Mask, rows: Rows, weights: IntegerWeights) -> Histogram:
    """The histogram of some rows, given one weight for each of them."""
    words = bins.codes.view("<u8")[:, :, 0]
    sums = np.zeros((2, len(words), BLOCK * BINS), np.int64)
    _accumulate(words, is_positive, rows, weights, sums)
    return sums.reshape(2, -1, BINS)  # the last block's spare features have one bin, and no split


@njit(cache=True, nogil=True)
def _accumulate(
    words: NDArray[np.uint64],
    is_positive: Mask,
    rows: Rows,
    weights: IntegerWeights,
    sums: Histogram,
) -> None:
    # The classes are counted apart, which keeps half as many cells in the cache.
    own_rows = np.empty((2, min(len(rows), _CHUNK)), np.uint32)
    own_weights = np.empty(own_rows.shape, np.int64)
    for start in range(0, len(rows), _CHUNK):
        positives = 0
        stop = min(start + _CHUNK, len(rows))
        for index in range(start, stop):
            own_rows[0, index - start - positives] = own_rows[1, positives] = rows[index]
            own_weights[0, index - start - positives] = own_weights[1, positives] = weights[index]
            positives += is_positive[rows[index]]
        for label, count in enumerate((stop - start - positives, positives)):
            for block in range(len(words)):
                _add(words[block], own_rows[label, :count], own_weights[label], sums[label, block])


@njit(cache=True, nogil=True)
def _add(words: NDArray[np.uint64], rows: Rows, weights: IntegerWeights, cells: Histogram) -> None:
    for index in range(len(rows)):
        word = words[rows[index]]
        weight = weights[index]
        for lane in range(BLOCK):
            code = (word >> np.uint64(8 * lane)) & np.uint64(BINS - 1)
            cells[np.uint64(lane * BINS) + code] += weight


@njit(cache=True, nogil=True, error_model="numpy")
def best_split(histogram: Histogram) -> tuple[int, int, int, int, int]:
    """The split of least weighted Gini impurity, and the first of those that tie.

    Returns:
        The feature, or NO_SPLIT; the nearest occupied bins to the left and to the right; and the
        negative and the positive weight on the left.
    """
    negatives = histogram[0]
    positives = histogram[1]
    total = positives[0].sum() + negatives[0].sum()
    lead = positives[0].sum() - negatives[0].sum()
    lefts = np.empty(BINS, np.int64)
    leads = np.empty(BINS, np.int64)
    purities = np.empty(BINS)
    best_purity = -1.0
    best_feature = NO_SPLIT
    last_left = 0
    for feature in range(len(negatives)):
        left = 0
        left_lead = 0
        for code in range(BINS):
            left += positives[feature, code] + negatives[feature, code]
            left_lead += positives[feature, code] - negatives[feature, code]
            lefts[code] = left
            leads[code] = left_lead
        # Twice a side's weighted impurity is its weight less lead² / weight. An empty side gives
        # NaN, which is never the best. This loop has no branch, and so is vectorised.
        improvements = 0
        for code in range(BINS):
            of_left = float(leads[code]) ** 2 / lefts[code]
            purities[code] = of_left + float(lead - leads[code]) ** 2 / (total - lefts[code])
            improvements += purities[code] > best_purity
        for code in range(BINS if improvements else 0):
            if purities[code] > best_purity:
                best_purity = purities[code]
                best_feature = feature
                last_left = code
    first_right = last_left + 1
    while best_feature != NO_SPLIT and not histogram[:, best_feature, first_right].any():
        first_right += 1
    left_negative = negatives[best_feature, : last_left + 1].sum()
    left_positive = positives[best_feature, : last_left + 1].sum()
    return best_feature, last_left, first_right, left_negative, left_positive


@njit(cache=True, nogil=True)
def partition(
    codes: NDArray[np.uint8], rows: Rows, feature: int, last_left: int
) -> tuple[Rows, Rows]:
    """The rows on each side of a split, still in order."""
    column = codes[feature // BLOCK, :, feature % BLOCK]
    left = np.empty_like(rows)
    right = np.empty_like(rows)
    lefts = 0
    for index, row in enumerate(rows):
        # Writing to both sides, and keeping one, is quicker than a branch.
        left[lefts] = row
        right[index - lefts] = row
        lefts += column[row] <= last_left
    return left[:lefts], right[: len(rows) - lefts]


class BinnedTree:
    """A full binary tree in which node n has the children 2n + 1 and 2n + 2.

    A row goes right when its value is above the node's threshold. A node that is not split has
    an infinite threshold, so its rows reach its leftmost leaf.

    Attributes:
        features, thresholds: The split at each inner node.
        votes: 1 or -1 at each leaf that a row can reach.
        says_positive: The vote on each training row.
    """

    def __init__(self, depth: int, bins: Bins, is_positive: Mask, weights: IntegerWeights) -> None:
        self.features = np.zeros(2**depth - 1, np.uint32)
        self.thresholds = np.full(2**depth - 1, np.inf)
        self.votes = np.zeros(2**depth)
        self.says_positive = np.zeros(len(weights), bool)
        self._bins = bins
        self._is_positive = is_positive
        self._weights = weights

    def grow(self, rows: Rows, histogram: Histogram, node: int = 0) -> None:
        """Grow the subtree of the node that holds these rows."""
        negative, positive = histogram[:, 0].sum(axis=1).tolist()
        if not (negative and positive):
            self._make_leaf(rows, node, positive > negative)
            return
        feature, last_left, first_right, left_negative, left_positive = best_split(histogram)
        if feature == NO_SPLIT:
            self._make_leaf(rows, node, positive > negative)
            return

        self.features[node] = feature
        self.thresholds[node] = self._bins.threshold(feature, last_left, first_right)
        left, right = partition(self._bins.codes, rows, feature, last_left)
        children = [(left, 2 * node + 1), (right, 2 * node + 2)]
        if 2 * node + 1 >= len(self.features):
            self._make_leaf(*children[0], left_positive > left_negative)
            self._make_leaf(*children[1], positive - left_positive > negative - left_negative)
            return

        # Only the smaller side is counted. The other's histogram is what remains.
        (few, small_child), (many, large_child) = sorted(children, key=lambda side: len(side[0]))
        of_few = histogram_of(self._bins, self._is_positive, few, self._weights.take(few))
        self.grow(few, of_few, small_child)
        self.grow(many, np.subtract(histogram, of_few, out=of_few), large_child)

    def _make_leaf(self, rows: Rows, node: int, is_positive: bool) -> None:
        while node < len(self.features):
            node = 2 * node + 1
        self.votes[node - len(self.features)] = 1 if is_positive else -1
        if is_positive:
            _mark(self.says_positive, rows)


@njit(cache=True, nogil=True)
def _mark(mask: Mask, rows: Rows) -> None:
    # NumPy would first copy the rows' numbers into a wider type.
    for row in rows:
        mask[row] = True
