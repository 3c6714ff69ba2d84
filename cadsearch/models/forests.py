"""Learners of pruned trees, and extremely randomised trees."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numba import njit
from numpy.typing import NDArray
from scipy.special import logit

from cadsearch.arrays import Floats, Indices, Mask, Matrix
from cadsearch.models.base import CostLearner, State
from cadsearch.models.training_set import SYNTHETIC, TrainingSet, thinned
from cadsearch.models.trees import LEAF, Forest, Splits, Tree, side_of

PATIENTS_IN_A_LEAF = 5

_MOST_ROWS = 5_000
_MOST_SEED = np.iinfo(np.int32).max
_SUREST = 0.995  # a unanimous forest would have infinite log odds


class WeightedRows(NamedTuple):
    """Some training rows with their patients and weights. Each patient's rows are together."""

    rows: Matrix
    patients: Indices
    weights: Floats

    @classmethod
    def of(cls, training: TrainingSet, drawn: Indices, weights: Floats) -> "WeightedRows":
        patients = training.persons[drawn]
        order = np.argsort(patients, kind="stable")
        return cls(training.rows[drawn[order]], patients[order], weights[order])


def pruned(tree: Tree, grown_on: WeightedRows) -> Tree:
    """The tree without the splits that set fewer than five patients apart.

    Libraries limit the rows in a leaf, and those may all be one patient's. The rows that a dropped
    split had set apart follow the others, and each leaf gets the weighted mean of its rows' values.
    """
    rows, patients, weights = grown_on
    before, counts = _route(rows, patients, tree.splits)
    if counts.min() >= PATIENTS_IN_A_LEAF:
        return tree
    kept, children = _without_small_branches(tree.children, counts)
    # A leaf that was a split would still show where that lay.
    thresholds = np.where(children[:, 0] == LEAF, 0.0, tree.thresholds[kept])
    splits = children, tree.features[kept], thresholds, tree.gap_goes_right[kept]
    after, _ = _route(rows, patients, splits)
    totals = np.bincount(after, weights, len(kept))
    sums = np.bincount(after, weights * tree.values[before], len(kept))
    return Tree(*splits, sums / np.where(totals, totals, 1))


@njit(cache=True, nogil=True)
def _route(rows: Matrix, patients: Indices, splits: Splits) -> tuple[Indices, Indices]:
    """Each row's leaf, and the number of patients who pass through each node."""
    children, features, thresholds, gap_goes_right = splits
    leaves = np.empty(len(rows), np.intp)
    counts = np.zeros(len(children), np.intp)
    latest = np.full(len(children), SYNTHETIC)
    for row in range(len(rows)):
        node = 0
        while True:
            if patients[row] != SYNTHETIC and latest[node] != patients[row]:
                latest[node] = patients[row]
                counts[node] += 1
            if children[node, 0] == LEAF:
                break
            value = rows[row, features[node]]
            node = children[node, side_of(value, thresholds[node], gap_goes_right[node])]
        leaves[row] = node
    return leaves, counts


@njit(cache=True, nogil=True)
def _without_small_branches(children: NDArray[Any], counts: Indices) -> tuple[Indices, Indices]:
    """The nodes that stay, parents first, and their children by their new numbers."""
    kept = np.zeros(len(children), np.intp)
    new_children = np.full(children.shape, LEAF)
    place = 0
    size = 1
    while place < size:
        node = kept[place]
        while children[node, 0] != LEAF:
            is_large = counts[children[node]] >= PATIENTS_IN_A_LEAF
            if is_large.all():
                kept[size : size + 2] = children[node]
                new_children[place] = size, size + 1
                size += 2
            if is_large[0] == is_large[1]:
                break
            node = children[node, np.intp(is_large[1])]
        kept[place] = node
        place += 1
    return kept[:size], new_children[:size]


class ForestLearner(CostLearner):
    """The base class of learners whose trees are stored as one table of nodes."""

    stored = (
        *("classes_", "n_features_in_", "roots_", "children_"),
        *("features_", "thresholds_", "gap_goes_right_", "values_"),
    )

    @property
    def formula(self) -> Forest:
        splits = self.children_, self.features_, self.thresholds_, self.gap_goes_right_
        return Forest(self.roots_, Tree(*splits, self.values_), self._link)

    def restore(self, state: State) -> Self:
        super().restore(state)
        self.formula.require_sound(self.n_features_in_)
        return self

    def _link(self, sums: Floats) -> Floats:
        return sums

    def _keep(self, trees: Sequence[Tree], grown_on: WeightedRows) -> None:
        """Prune and store the trees."""
        self.roots_, nodes, _ = Forest.of([pruned(tree, grown_on) for tree in trees])
        self.children_, self.features_, self.thresholds_, self.gap_goes_right_, self.values_ = nodes


@dataclass(eq=False)
class ExtraTrees(ForestLearner):
    """Extremely randomised trees. A score is the log odds of the trees' mean probability.

    Args:
        leaf_size: The fewest rows in a leaf. Every leaf holds five patients or more.
        breadth: The features tried at each split, as a multiple of the square root of them all.
    """

    libraries = ("sklearn.tree",)

    trees: int = 150
    leaf_size: int = 5
    breadth: float = 1.0
    random_state: int | None = 0

    def _fit(self, training: TrainingSet, costs: Floats) -> list[str]:
        drawn, weights = thinned(costs, _MOST_ROWS, self.random_state)
        trees = self._grown(training.rows[drawn], training.is_positive[drawn], weights)
        self._keep(trees, WeightedRows.of(training, drawn, weights))
        return []

    def _grown(self, rows: Matrix, labels: Mask, weights: Floats) -> list[Tree]:
        """The trees of ``ExtraTreesClassifier``, half of whose time on a small table is set-up."""
        from sklearn import config_context
        from sklearn.tree import ExtraTreeClassifier

        rows = np.asfortranarray(rows, np.float32)
        has_gaps = bool(np.isnan(rows).any())  # which a tree finds only by checking its input
        seeds = np.random.RandomState(self.random_state).randint(_MOST_SEED, size=self.trees)
        member = ExtraTreeClassifier(
            min_samples_leaf=max(self.leaf_size, PATIENTS_IN_A_LEAF),
            max_features=min(math.ceil(self.breadth * math.sqrt(rows.shape[1])), rows.shape[1]),
            random_state=np.random.RandomState(),
        )
        trees = []
        with config_context(skip_parameter_validation=True):
            for seed in seeds:
                member.random_state.seed(seed)
                member.fit(rows, labels, weights, check_input=has_gaps)
                trees.append(Tree.from_scikit_learn(member.tree_))
        return trees

    def _link(self, sums: Floats) -> Floats:
        lead = sums / len(self.roots_) - 0.5
        return logit(0.5 + (2 * _SUREST - 1) * lead)
