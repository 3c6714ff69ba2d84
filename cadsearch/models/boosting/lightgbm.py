"""Gradient-boosted trees, grown by LightGBM (Ke et al., 2017)."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from cadsearch.arrays import Floats, Matrix
from cadsearch.models.forests import PATIENTS_IN_A_LEAF, ForestLearner, WeightedRows
from cadsearch.models.training_set import TrainingSet, thinned
from cadsearch.models.trees import LEAF, Tree

if TYPE_CHECKING:
    import lightgbm

_MOST_CELLS = 4_000_000
_FEWEST_ROWS = 5_000
_ROWS_PER_BIN = 8  # finer bins only slow a small table down

# Bits of a split's decision_type.
_GAP_GOES_LEFT = 0b0010
_HAS_SEEN_GAPS = 0b1000

_SETTINGS = {
    "objective": "binary",
    "num_threads": 1,
    "deterministic": True,
    "force_col_wise": True,
    "feature_pre_filter": False,  # or the bins would depend on the first trial's leaf size
    "min_data_in_bin": 1,
    "verbosity": -1,
}


@dataclass(eq=False)
class LightGBM(ForestLearner):
    """Gradient-boosted trees, grown by LightGBM. A score is the log odds.

    Args:
        leaves, leaf_size: The most leaves in a tree, and the fewest rows in a leaf. Every leaf
            holds five patients or more.
        feature_share, row_share: What each tree sees.
        penalty: The L2 penalty on the leaves' values.
    """

    libraries = ("lightgbm",)

    rounds: int = 150
    learning_rate: float = 0.04
    leaves: int = 8
    leaf_size: int = 10
    feature_share: float = 0.4
    row_share: float = 0.8
    penalty: float = 3.0
    random_state: int | None = 0

    def _fit(self, training: TrainingSet, costs: Floats) -> list[str]:
        import lightgbm

        rows = training.rows
        binned = training.cache.get("lightgbm bins", lambda: _Binned.of(rows)).table
        most = max(_MOST_CELLS // rows.shape[1], _FEWEST_ROWS)
        drawn, weights = thinned(costs, most, self.random_state)
        # A subset copies the bins, so no trial leaves its labels or weights to the next.
        table = binned.subset(drawn.tolist()).construct()
        table.set_label(training.is_positive[drawn].astype(np.float32))
        table.set_weight(weights / weights.mean())
        settings = {
            "learning_rate": self.learning_rate,
            "num_leaves": self.leaves,
            "min_data_in_leaf": max(self.leaf_size, PATIENTS_IN_A_LEAF),
            "feature_fraction": self.feature_share,
            "bagging_fraction": self.row_share,
            "bagging_freq": 1,
            "lambda_l2": self.penalty,
            "seed": self.random_state or 0,
        }
        booster = lightgbm.train(
            {**(binned.params or {}), **settings}, table, self.rounds, keep_training_booster=True
        )
        # The model's own text also holds each feature's extremes, which are patients' values.
        trees = booster.model_to_string().partition("end of trees")[0].split("\nTree=")[1:]
        self._keep([_as_arrays(tree) for tree in trees], WeightedRows.of(training, drawn, weights))
        if len(self.values_) <= len(trees):
            return ["No split was found, so all scores are equal."]
        return []


@dataclass(frozen=True)
class _Binned:
    """LightGBM's bins of some rows, with the size that a ``Cache`` asks for."""

    table: "lightgbm.Dataset"
    nbytes: int

    @classmethod
    def of(cls, rows: Matrix) -> "_Binned":
        import lightgbm

        bins = int(np.clip(len(rows) // _ROWS_PER_BIN, 31, 127))
        table = lightgbm.Dataset(rows, params=_SETTINGS | {"max_bin": bins})
        return cls(table.construct(), rows.size)


def _as_arrays(text: str) -> Tree:
    """A tree from LightGBM's text, with its leaves numbered after its splits.

    LightGBM itself numbers splits from 0, and leaves from -1 downwards.
    """
    fields = dict(line.split("=") for line in text.splitlines() if "=" in line)

    def numbers(name: str, kind: type) -> np.ndarray:
        return np.array(fields[name].split(), kind)

    values = numbers("leaf_value", float)
    thresholds = numbers("threshold", float)
    children = np.c_[numbers("left_child", int), numbers("right_child", int)]
    kinds = numbers("decision_type", int)
    at_leaves = np.zeros(len(values), int)
    # A split that saw no gap takes one for 0.
    gap_goes_right = np.where(kinds & _HAS_SEEN_GAPS, ~kinds & _GAP_GOES_LEFT, thresholds < 0)
    renumbered = np.where(children < 0, len(kinds) + ~children, children)
    return Tree(
        children=np.r_[renumbered, np.full((len(values), 2), LEAF)],
        features=np.r_[numbers("split_feature", int), at_leaves],
        thresholds=np.r_[thresholds, at_leaves],
        gap_goes_right=np.r_[gap_goes_right, at_leaves] > 0,
        values=np.r_[np.zeros(len(kinds)), values],
    )
