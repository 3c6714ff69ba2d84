"""Self-training: a learner labels the pool rows that it is sure of, and learns from them."""

from typing import Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.semi_supervised import SelfTrainingClassifier

from cadsearch.arrays import UNLABELLED, Floats, Labels, Matrix
from cadsearch.models.linear.logistic import convergence_notes, new_logistic, refit
from cadsearch.models.linear_algebra import project
from cadsearch.models.semi_supervised.pool_learner import EMPTY_POOL, PoolLearner, class_costs
from cadsearch.models.training_set import TrainingSet


class SelfTraining(PoolLearner):
    """scikit-learn's self-training around logistic regression. A score is the log odds.

    Args:
        C: The inverse of the logistic regression's penalty.
        confidence: A pool row is labelled once a class is more probable than this.
        rounds: The most rounds of labelling.
    """

    stored = ("classes_", "n_features_in_", "coef_", "intercept_")

    def __init__(self, C: float = 1.0, confidence: float = 0.75, rounds: int = 10) -> None:
        self.C = C
        self.confidence = confidence
        self.rounds = rounds

    def _learn(self, training: TrainingSet, costs: Floats) -> list[str]:
        in_pool = training.labels == UNLABELLED
        base = _CostedLogistic(self.C, class_costs(training.labels, costs))
        table = np.column_stack([training.rows, np.where(in_pool, -1, costs).astype(np.float32)])
        if in_pool.any():
            wrapper = SelfTrainingClassifier(base, threshold=self.confidence, max_iter=self.rounds)
            model = wrapper.fit(table, training.labels).estimator_.model_
        else:
            model = base.fit(table, training.labels).model_
        self.coef_ = model.coef_[0].astype(np.float64)
        self.intercept_ = float(model.intercept_[0])
        return convergence_notes(model) + ([] if in_pool.any() else [EMPTY_POOL])

    def _score(self, rows: Matrix) -> Floats:
        return project(rows, self.coef_) + self.intercept_


class _CostedLogistic(ClassifierMixin, BaseEstimator):
    """A logistic regression that reads each row's cost from the last column.

    A cost of -1 marks a row from the pool.

    SelfTrainingClassifier chooses rows for each round, but not the weights that go with them.
    """

    def __init__(self, C: float, class_costs: Floats) -> None:
        self.C = C
        self.class_costs = class_costs

    def fit(self, X: Matrix, y: Labels) -> Self:
        if not hasattr(self, "model_"):
            self.model_ = new_logistic(self.C)
        refit(self.model_, X[:, :-1], y, np.where(X[:, -1] < 0, self.class_costs[y], X[:, -1]))
        self.classes_ = self.model_.classes_
        return self

    def predict_proba(self, X: Matrix) -> Floats:
        return self.model_.predict_proba(X[:, :-1])
