"""The scikit-learn interface of learners that take a cost per row and share work across trials."""

from abc import abstractmethod
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils import Tags, check_array
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from cadsearch.arrays import Floats, Mask, Matrix
from cadsearch.errors import InputError
from cadsearch.models.base import RowLearner
from cadsearch.models.cache import Cache
from cadsearch.models.strategies.labelling import require_both_classes
from cadsearch.models.training_set import TrainingSet


class CostLearner(RowLearner):
    """The base class of learners that take a cost per row.

    It checks the input, so that a subclass holds only its algorithm.
    """

    n_features_in_: int

    @abstractmethod
    def _fit(self, rows: Matrix, is_positive: Mask, costs: Floats, cache: Cache) -> list[str]:
        """Set the ``stored`` attributes, and return the fit's notes."""

    @abstractmethod
    def _score(self, rows: Matrix) -> Floats: ...

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit on two classes, of which the greater is positive. Weights are the rows' costs."""
        return self._check_and_fit(X, y, sample_weight, Cache())

    def learn(self, training: TrainingSet) -> Self:
        known = training.labelled()
        require_both_classes(known.labels)
        return self._check_and_fit(known.rows, known.labels, known.costs, known.cache)

    def decision_function(self, X: ArrayLike) -> Floats:
        check_is_fitted(self)
        return self._score(self._validated(X, reset=False))

    def notes(self) -> list[str]:
        return list(getattr(self, "notes_", ()))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags

    def _validated(self, *arrays: ArrayLike, reset: bool = True) -> Any:
        finite = "allow-nan" if self.__sklearn_tags__().input_tags.allow_nan else True
        return validate_data(
            self, *arrays, dtype=np.float32, order="C", ensure_all_finite=finite, reset=reset
        )

    def _check_and_fit(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None, cache: Cache
    ) -> Self:
        rows, labels = self._validated(X, y)
        self.classes_ = two_classes(labels)
        is_positive = labels == self.classes_[1]
        self.notes_ = self._fit(rows, is_positive, checked_costs(sample_weight, is_positive), cache)
        return self


def two_classes(labels: NDArray) -> NDArray:
    check_classification_targets(labels)
    classes = np.unique(labels)
    if len(classes) != 2:
        found = "1 class" if len(classes) == 1 else f"{len(classes)} classes"
        raise InputError(f"Only binary classification is supported. y has {found}; give it two.")
    return classes


def checked_costs(sample_weight: ArrayLike | None, is_positive: Mask) -> Floats:
    if sample_weight is None:
        return np.ones(len(is_positive))
    costs = check_array(
        sample_weight, ensure_2d=False, dtype=np.float64, input_name="sample_weight"
    )
    if costs.shape != is_positive.shape:
        raise InputError(
            f"sample_weight must have shape {is_positive.shape}, one per row, got {costs.shape}."
        )
    if (costs < 0).any():
        raise InputError(f"sample_weight must not be negative, got {costs.min()}.")
    if not (costs[is_positive].any() and costs[~is_positive].any()):
        raise InputError("sample_weight is zero for a whole class. Give both classes some weight.")
    return costs
