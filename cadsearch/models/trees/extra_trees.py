"""Extremely randomised trees (Geurts, Ernst and Wehenkel, 2006)."""

import math

import numpy as np
from scipy.special import logit
from sklearn.ensemble import ExtraTreesClassifier

from cadsearch.arrays import Floats, Mask, Matrix
from cadsearch.models.cache import Cache
from cadsearch.models.training_set import thinned
from cadsearch.models.trees.forest import ForestLearner
from cadsearch.models.trees.pruning import PATIENTS_IN_A_LEAF, Tree

_MOST_ROWS = 5_000
_SUREST = 0.995  # a unanimous forest would have infinite log odds


class ExtraTrees(ForestLearner):
    """Extremely randomised trees. A score is the log odds of the trees' mean probability.

    Args:
        leaf_size: The fewest rows in a leaf. Every leaf holds five patients or more.
        breadth: The features tried at each split, as a multiple of the square root of them all.
    """

    def __init__(
        self,
        trees: int = 150,
        leaf_size: int = 5,
        breadth: float = 1.0,
        random_state: int | None = 0,
    ) -> None:
        self.trees = trees
        self.leaf_size = leaf_size
        self.breadth = breadth
        self.random_state = random_state

    def _fit(self, rows: Matrix, is_positive: Mask, costs: Floats, cache: Cache) -> list[str]:
        drawn, weights = thinned(costs, _MOST_ROWS, self.random_state)
        tried = min(math.ceil(self.breadth * math.sqrt(rows.shape[1])), rows.shape[1])
        forest = ExtraTreesClassifier(
            self.trees,
            min_samples_leaf=max(self.leaf_size, PATIENTS_IN_A_LEAF),
            max_features=tried,
            random_state=self.random_state,
        )
        forest.fit(np.asfortranarray(rows[drawn]), is_positive[drawn], sample_weight=weights)
        trees = [Tree.from_scikit_learn(member.tree_) for member in forest.estimators_]
        self._keep(trees, rows, drawn, weights)
        return []

    def _score(self, rows: Matrix) -> Floats:
        lead = self._sum_of_leaves(rows) / len(self.roots_) - 0.5
        return logit(0.5 + (2 * _SUREST - 1) * lead)
