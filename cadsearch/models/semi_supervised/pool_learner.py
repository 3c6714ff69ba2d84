"""The scikit-learn interface of the learners that can also learn from unlabelled rows."""

from abc import abstractmethod
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils.validation import validate_data

from cadsearch.arrays import NEGATIVE, POSITIVE, UNLABELLED, Floats, Labels, Mask, Matrix
from cadsearch.models.cache import Cache
from cadsearch.models.cost_learner import CostLearner, checked_costs, two_classes
from cadsearch.models.limits import check_limits, check_pixels
from cadsearch.models.strategies.labelling import require_both_classes
from cadsearch.models.training_set import TrainingSet

EMPTY_POOL = "There are no unlabelled rows, so the learner trained on labelled rows alone."


class PoolLearner(CostLearner):
    """The base class of learners that also learn from a pool of unlabelled rows.

    It checks the input, so that a subclass holds only its algorithm.
    """

    pixels = False

    @abstractmethod
    def _learn(self, training: TrainingSet, costs: Floats) -> list[str]:
        """Set the ``stored`` attributes, and return the fit's notes. The pool's costs are 0."""

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit on two classes, of which the greater is positive. A third label, -1, is the pool."""
        self.notes_ = self._learn(*self._from_arrays(X, y, sample_weight))
        return self

    def learn(self, training: TrainingSet) -> Self:
        self.notes_ = self._learn(training, self._checked_costs(training))
        return self

    def _fit(self, rows: Matrix, is_positive: Mask, costs: Floats, cache: Cache) -> list[str]:
        return self._learn(self._training_set(rows, is_positive.astype(np.int8), costs), costs)

    def _from_arrays(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None
    ) -> tuple[TrainingSet, Floats]:
        rows, given = validate_data(self, X, y, dtype=np.float32, order="C")
        known = ~_in_pool(given)
        self.classes_ = two_classes(given[known])
        labels = np.where(known, given == self.classes_[1], UNLABELLED).astype(np.int8)
        if np.shape(np.asarray(sample_weight)) == known.shape:
            sample_weight = np.asarray(sample_weight)[known]
        costs = np.zeros(len(rows))
        costs[known] = checked_costs(sample_weight, labels[known] == POSITIVE)
        return self._training_set(rows, labels, costs), costs

    def _training_set(self, rows: Matrix, labels: Labels, costs: Floats) -> TrainingSet:
        check_limits(self)
        if self.pixels:
            check_pixels(rows)
        return TrainingSet(rows, labels, np.arange(len(rows)), labels, costs, self.pixels)

    def _checked_costs(self, training: TrainingSet) -> Floats:
        """The costs of a sweep's training set, whose classes and width it takes on."""
        check_limits(self)
        known = training.labels != UNLABELLED
        costs: Floats = known * (1.0 if training.costs is None else training.costs)
        require_both_classes(training.labels[costs > 0])
        self.classes_ = np.array([NEGATIVE, POSITIVE], np.int8)
        self.n_features_in_ = training.rows.shape[1]
        return costs


def class_costs(labels: Labels, costs: Floats) -> Floats:
    """The mean cost of a negative and of a positive: what a pool row costs once it is labelled."""
    return np.array([costs[labels == label].mean() for label in (NEGATIVE, POSITIVE)])


def _in_pool(labels: NDArray) -> Mask:
    # Beside one other label only, -1 is the negative class of the usual -1 and +1.
    marked = labels == UNLABELLED
    return marked & (len(np.unique(labels[~marked])) > 1)
