"""The base classes of the learners that are also scikit-learn classifiers."""

from dataclasses import replace
from functools import cache
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import TypeAdapter, ValidationError
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags, check_array
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from cadsearch.arrays import POSITIVE, UNLABELLED, Floats, Mask
from cadsearch.errors import InputError
from cadsearch.models.base import CostLearner
from cadsearch.models.training_set import TrainingSet
from cadsearch.spec.methods import LIMITS

EMPTY_POOL = "There are no unlabelled rows, so the learner trained on labelled rows alone."


class Classifier(ClassifierMixin, CostLearner, BaseEstimator):
    """A learner with scikit-learn's interface, which checks what a caller gives it."""

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit on two classes, of which the greater is positive. Weights are the rows' costs.

        A learner that takes unlabelled rows knows them by a third label, -1.
        """
        self.notes_ = self._fit(*self._from_arrays(X, y, sample_weight))
        return self

    def decision_function(self, X: ArrayLike) -> Floats:
        check_is_fitted(self)
        return self._score(self._validated(X, reset=False))

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        is_positive = self.decision_function(X) > 0
        return self.classes_[is_positive.astype(int)]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags

    def _validated(self, *arrays: ArrayLike, reset: bool = True) -> Any:
        return validate_data(self, *arrays, dtype=np.float32, order="C", reset=reset)

    def _from_arrays(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None
    ) -> tuple[TrainingSet, Floats]:
        """A checked training set in which each row is a patient, and its costs."""
        check_limits(self)
        rows, given = self._validated(X, y)
        known = given != UNLABELLED
        # Beside one other label only, -1 is the negative class of the usual -1 and +1.
        if not self.uses_pool or len(np.unique(given[known])) < 2:
            known = np.ones(len(given), bool)
        self.classes_ = _two_classes(given[known])
        labels = np.where(known, given == self.classes_[1], UNLABELLED).astype(np.int8)
        if np.asarray(sample_weight).shape == known.shape:
            sample_weight = np.asarray(sample_weight)[known]
        costs = np.zeros(len(rows))
        costs[known] = _checked_costs(sample_weight, labels[known] == POSITIVE)
        return TrainingSet(rows, labels, np.arange(len(rows)), labels, costs), costs


class PoolLearner(Classifier):
    """A classifier that also learns from a pool of unlabelled rows, whose costs are 0."""

    uses_pool = True
    pixels = False

    def _from_arrays(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None
    ) -> tuple[TrainingSet, Floats]:
        training, costs = super()._from_arrays(X, y, sample_weight)
        if self.pixels:
            check_pixels(training.rows)
        return replace(training, are_pixels=self.pixels), costs


def _two_classes(labels: NDArray) -> NDArray:
    check_classification_targets(labels)
    classes = np.unique(labels)
    if len(classes) != 2:
        found = "1 class" if len(classes) == 1 else f"{len(classes)} classes"
        raise InputError(f"Only binary classification is supported. y has {found}; give it two.")
    return classes


def _checked_costs(sample_weight: ArrayLike | None, is_positive: Mask) -> Floats:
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


def check_limits(estimator: BaseEstimator) -> None:
    """Hold an estimator that was built in Python to the limits that a space would have."""
    for name, value in estimator.get_params().items():
        if name not in LIMITS:
            continue
        try:
            plain = value.item() if isinstance(value, np.generic) else value
            _limits_of(name).validate_python(plain, strict=True)
        except ValidationError as error:
            rule = error.errors()[0]["msg"].removeprefix("Input ")
            raise InputError(f"{name} {rule}, got {value!r}.") from None


def check_pixels(rows: np.ndarray) -> None:
    if rows.min() < 0 or rows.max() > 1:
        raise InputError("Pixels must lie between 0 and 1. Scale them, or pass pixels=False.")


@cache
def _limits_of(name: str) -> TypeAdapter[Any]:
    return TypeAdapter(LIMITS[name])
