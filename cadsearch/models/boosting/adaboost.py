"""Discrete AdaBoost (Freund and Schapire, 1997) over CART trees on binned features."""

import math
import sys
from typing import Self

import numpy as np
from numba import njit
from numpy.typing import NDArray

from cadsearch.arrays import Floats, Mask, Matrix
from cadsearch.models.base import State
from cadsearch.models.boosting.binned_trees import (
    BinnedTree,
    Bins,
    IntegerWeights,
    Rows,
    bin_features,
    histogram_of,
)
from cadsearch.models.classifiers import Classifier
from cadsearch.models.training_set import TrainingSet
from cadsearch.models.trees import Forest, damaged_trees

# The total stays where a unit is below a float's precision, and where no sum overflows.
_LEAST_TOTAL = 2.0**52
_FRESH_TOTAL = 2.0**57
_MOST_TOTAL = 2.0**62

CHANCE = 0.5 - 1e-12  # balanced costs put a useless tree's error a rounding away from one half


@njit(cache=True, nogil=True)
def sum_of_votes(
    rows: Matrix, features: NDArray[np.uint32], thresholds: Floats, votes: Floats
) -> Floats:
    """Each row's votes, added in the order of the trees. Each array has one line per tree."""
    sums = np.zeros(len(rows))
    inner = features.shape[1]
    for row in range(len(rows)):
        for tree in range(len(votes)):
            node = 0
            while node < inner:
                node = 2 * node + 1 + (rows[row, features[tree, node]] > thresholds[tree, node])
            sums[row] += votes[tree, node - inner]
    return sums


@njit(cache=True, nogil=True)
def _weight_of(weights: IntegerWeights, chosen: Mask) -> int:
    total = 0
    for row in range(len(weights)):
        total += weights[row] * chosen[row]
    return total


@njit(cache=True, nogil=True)
def _multiplied(
    weights: IntegerWeights, chosen: Mask, factor: float
) -> tuple[Rows, IntegerWeights]:
    """Multiply the chosen weights in place. Returns their rows, and by how much each changed."""
    rows = np.empty(len(weights), np.uint32)
    count = 0
    for row in range(len(weights)):
        rows[count] = row
        count += chosen[row]
    changes = np.empty(count, np.int64)
    for index, row in enumerate(rows[:count]):
        changes[index] = np.int64(np.ceil(weights[row] * factor)) - weights[row]
        weights[row] += changes[index]
    return rows[:count], changes


class BoostingWeights:
    """Whole-number weights, of which only the ratios matter.

    They are rounded upwards, so a row that has a cost never underflows to no weight.
    """

    def __init__(self, bins: Bins, is_positive: Mask, costs: Floats) -> None:
        self._bins = bins
        self._is_positive = is_positive
        self.rows = np.flatnonzero(costs).astype(np.uint32)
        self.values = np.zeros(len(costs), np.int64)
        self._start_from(costs / costs.max())

    def share_of(self, chosen: Mask) -> float:
        return _weight_of(self.values, chosen) / self._total

    def emphasise(self, wrong: Mask, error: float, alpha: float) -> None:
        """Make the wrong rows, which hold the share ``error``, exp(alpha) times as heavy."""
        shrink = max(math.exp(-alpha), sys.float_info.min)
        total_if_shrunk = self._total * (error + (1 - error) * shrink)
        # Shrinking the right rows comes to the same, so change whichever are fewer.
        if 2 * np.count_nonzero(wrong) > len(wrong) and total_if_shrunk > _LEAST_TOTAL:
            self._multiply(~wrong, shrink)
        elif total_if_shrunk < _MOST_TOTAL * shrink:
            self._multiply(wrong, 1 / shrink)
        else:
            self._start_from(np.where(wrong, 1.0, shrink) * self.values)

    def _multiply(self, chosen: Mask, factor: float) -> None:
        rows, changes = _multiplied(self.values, chosen, factor)
        self._total += int(changes.sum())
        self.histogram += histogram_of(self._bins, self._is_positive, rows, changes)

    def _start_from(self, weights: Floats) -> None:
        scaled = np.ceil(weights[self.rows] * (_FRESH_TOTAL / weights.sum())).astype(np.int64)
        scaled = np.maximum(scaled, 1)
        self.values[self.rows] = scaled
        self._total = int(scaled.sum())
        self.histogram = histogram_of(self._bins, self._is_positive, self.rows, scaled)


class AdaBoost(Classifier):
    """Boosted CART trees on binned features. A score is their weighted vote, from -1 to 1.

    Args:
        rounds: The most trees to grow. Boosting ends early at a perfect or a useless tree.
        depth: The depth of each tree, from 1 (a stump) to 10.
        learning_rate: Multiplies each tree's say.
    """

    stored = ("classes_", "n_features_in_", "features_", "thresholds_", "votes_")

    def __init__(self, rounds: int = 100, depth: int = 1, learning_rate: float = 1.0) -> None:
        self.rounds = rounds
        self.depth = depth
        self.learning_rate = learning_rate

    @property
    def formula(self) -> Forest:
        return Forest.of_full_trees(self.features_, self.thresholds_, self.votes_)

    def restore(self, state: State) -> Self:
        super().restore(state)
        trees, inner = self.features_.shape
        # The compiled code checks no bounds.
        if (
            self.thresholds_.shape != (trees, inner)
            or self.votes_.shape != (trees, inner + 1)
            or not np.isin(self.features_, range(self.n_features_in_)).all()
        ):
            raise damaged_trees()
        return self

    def _fit(self, training: TrainingSet, costs: Floats) -> list[str]:
        is_positive = training.is_positive
        bins = training.cache.get("bins", lambda: bin_features(training.rows))
        weights = BoostingWeights(bins, is_positive, costs)
        features = []
        thresholds = []
        votes = []
        total_say = 0.0
        for _ in range(self.rounds):
            tree = BinnedTree(self.depth, bins, is_positive, weights.values)
            tree.grow(weights.rows, weights.histogram)
            wrong = tree.says_positive != is_positive
            error = weights.share_of(wrong)
            if error >= CHANCE:
                break
            # A perfect tree's say is infinite; outvoting all the others has the same effect.
            say = self.learning_rate * math.log((1 - error) / error) if error else total_say + 1
            total_say += say
            features.append(tree.features)
            thresholds.append(tree.thresholds)
            votes.append(say * tree.votes)
            if not error:
                break
            weights.emphasise(wrong, error, say)

        leaves = 2**self.depth
        self.features_ = np.array(features, np.uint32).reshape(-1, leaves - 1)
        self.thresholds_ = np.array(thresholds).reshape(-1, leaves - 1)
        self.votes_ = np.array(votes).reshape(-1, leaves) / total_say
        return [] if votes else ["No tree was better than chance, so every score is 0."]

    def _score(self, rows: Matrix) -> Floats:
        return sum_of_votes(rows, self.features_, self.thresholds_, self.votes_)
