"""One boosting round at kdd size, on one thread, against scikit-learn, LightGBM and XGBoost.

Every side that bins its features has done so before the clock starts, as in a sweep.
"""

import statistics
from collections.abc import Callable
from typing import NamedTuple

import lightgbm
import numpy as np
import xgboost
from sklearn.ensemble import AdaBoostClassifier
from sklearn.metrics import roc_auc_score
from sklearn.tree import DecisionTreeClassifier
from threadpoolctl import threadpool_limits

from benchmarks.measuring import Comparison, seconds
from benchmarks.training_sets import training_set
from cadsearch.arrays import Floats, Matrix
from cadsearch.data.datasets import simulate
from cadsearch.models.boosting.adaboost import AdaBoost
from cadsearch.models.boosting.binned_trees import BINS
from cadsearch.models.strategies.costs import FalsePositiveTolerance
from cadsearch.models.training_set import TrainingSet

ROUNDS = 100
SCIKIT_LEARN_ROUNDS = 2  # each takes seconds
LEARNING_RATE = 0.5
REPEATS = 3
TARGET_OVER_HISTOGRAM_PEERS = {1: 5, 3: 3}

Booster = Callable[[int, int], Callable[[Matrix], Floats]]
"""Takes the rounds and the depth, fits, and returns a function that scores rows."""


class Result(NamedTuple):
    seconds_per_round: float
    auc: float


def run() -> list[Comparison]:
    training = FalsePositiveTolerance(0.1).prepare(training_set(simulate("kdd")))
    with threadpool_limits(1):
        ours = _cadsearch(training)
        peers = {"LightGBM": _lightgbm(training), "XGBoost": _xgboost(training)}
        comparisons = []
        for depth, target in TARGET_OVER_HISTOGRAM_PEERS.items():
            results = _race({"ours": ours, **peers}, training, ROUNDS, depth)
            our = results.pop("ours")
            name, fastest = min(results.items(), key=lambda item: item[1].seconds_per_round)
            slow = _race({"": _scikit_learn(training)}, training, SCIKIT_LEARN_ROUNDS, depth)[""]
            our_early_auc = _measure(ours, training, SCIKIT_LEARN_ROUNDS, depth).auc
            work = f"Boosting round, kdd size, depth {depth}"
            comparisons += [
                Comparison(
                    work,
                    "scikit-learn's AdaBoost",
                    our.seconds_per_round,
                    slow.seconds_per_round,
                    200,
                    _quality(our_early_auc, slow.auc, SCIKIT_LEARN_ROUNDS),
                ),
                Comparison(
                    work,
                    f"{name}, the faster of LightGBM and XGBoost",
                    our.seconds_per_round,
                    fastest.seconds_per_round,
                    target,
                    _quality(our.auc, fastest.auc, ROUNDS),
                ),
            ]
    return comparisons


def _race(
    boosters: dict[str, Booster], training: TrainingSet, rounds: int, depth: int
) -> dict[str, Result]:
    """Medians over repeats in which the boosters take turns, so that they share any slow spell."""
    laps = [
        {name: _measure(booster, training, rounds, depth) for name, booster in boosters.items()}
        for _ in range(REPEATS)
    ]
    return {name: statistics.median_low(lap[name] for lap in laps) for name in boosters}


def _measure(booster: Booster, training: TrainingSet, rounds: int, depth: int) -> Result:
    scorers = []
    taken = seconds(lambda: scorers.append(booster(rounds, depth)))
    return Result(taken / rounds, roc_auc_score(training.labels, scorers[0](training.rows)))


def _quality(ours: float, theirs: float, rounds: int) -> str:
    return f"training AUC {ours:.4f} against {theirs:.4f}, after {rounds} rounds"


def _cadsearch(training: TrainingSet) -> Booster:
    AdaBoost(rounds=2, depth=2).learn(training)  # bins the features and loads the compiled code
    return lambda rounds, depth: (
        AdaBoost(rounds, depth, LEARNING_RATE).learn(training).decision_function
    )


def _scikit_learn(training: TrainingSet) -> Booster:
    def fit(rounds: int, depth: int) -> Callable[[Matrix], Floats]:
        tree = DecisionTreeClassifier(max_depth=depth)
        model = AdaBoostClassifier(
            tree, n_estimators=rounds, learning_rate=LEARNING_RATE, random_state=0
        )
        return model.fit(training.rows, training.labels, training.costs).decision_function

    return fit


def _lightgbm(training: TrainingSet) -> Booster:
    settings = {"max_bin": BINS, "num_threads": 1, "verbose": -1}
    labels = training.labels.astype(np.float32)
    data = lightgbm.Dataset(training.rows, labels, weight=training.costs, params=settings)
    data.construct()

    def fit(rounds: int, depth: int) -> Callable[[Matrix], Floats]:
        tree = {"max_depth": depth, "num_leaves": 2**depth, "learning_rate": LEARNING_RATE}
        return lightgbm.train({"objective": "binary", **settings, **tree}, data, rounds).predict

    return fit


def _xgboost(training: TrainingSet) -> Booster:
    settings = {"max_bin": BINS, "nthread": 1}
    data = xgboost.QuantileDMatrix(
        training.rows, training.labels, weight=training.costs, **settings
    )

    def fit(rounds: int, depth: int) -> Callable[[Matrix], Floats]:
        tree = {"tree_method": "hist", "max_depth": depth, "learning_rate": LEARNING_RATE}
        model = xgboost.train({"objective": "binary:logistic", **settings, **tree}, data, rounds)
        return model.inplace_predict

    return fit
