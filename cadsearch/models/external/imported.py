"""A user's own scikit-learn classifier, named by its import path."""

import inspect
from collections.abc import Iterable, Mapping
from functools import cache
from pkgutil import resolve_name
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.svm import SVC, NuSVC
from sklearn.utils import get_tags
from sklearn.utils.validation import has_fit_parameter

from cadsearch.arrays import Floats
from cadsearch.errors import InputError, suggestion
from cadsearch.models.base import Learner, State
from cadsearch.models.external import storage
from cadsearch.models.external.storage import is_classifier_class
from cadsearch.models.strategies.labelling import require_both_classes
from cadsearch.models.training_set import TrainingSet
from cadsearch.spec.methods.method import Abilities

_EXAMPLE = "sklearn.linear_model.LogisticRegression"


class ImportedClassifier(Learner):
    """Fits the classifier at ``path`` with the rows' costs as its sample weights.

    A score is its ``decision_function``, or else P(positive) - P(negative).

    Args:
        parameters: Arguments for the classifier's constructor.
        random_state: Given to a classifier that takes one, unless ``parameters`` has it.
    """

    stored = ("skops",)

    def __init__(
        self, path: str, parameters: Mapping[str, Any] | None = None, random_state: int = 0
    ) -> None:
        self.path = path
        self.parameters = parameters
        self.random_state = random_state

    def learn(self, training: TrainingSet) -> Self:
        known = training.labelled()
        require_both_classes(known.labels)
        classifier = _import_classifier(self.path)(**(self.parameters or {}))
        if classifier.get_params().get("random_state", 0) is None:
            classifier.set_params(random_state=self.random_state)
        # It gets copies, because a sweep's arrays are shared and a classifier may write to its own.
        costs = None if known.costs is None else known.costs.copy()
        classifier.fit(known.rows.astype(np.float64), known.labels.astype(int), sample_weight=costs)
        self.classifier_ = classifier
        return self

    def decision_function(self, X: ArrayLike) -> Floats:
        rows = np.array(X, np.float64)  # in float32, BLAS visibly rounds each batch differently
        if hasattr(self.classifier_, "decision_function"):
            return np.asarray(self.classifier_.decision_function(rows), np.float64)
        negative, positive = np.asarray(self.classifier_.predict_proba(rows), np.float64).T
        return positive - negative

    def notes(self) -> list[str]:
        notes = storage.loading_advice(self.classifier_)
        if hasattr(self.classifier_, "support_vectors_"):
            notes.append("This model holds training rows, its support vectors. Guard it as data.")
        return notes

    def state(self) -> State:
        return {"skops": storage.dump(self.classifier_)}

    def restore(self, state: State) -> Self:
        self.classifier_ = storage.load(state["skops"])  # ``path`` is never imported
        return self


@cache
def declared_abilities(path: str) -> Abilities:
    """From the class and its scikit-learn tags, so however its path is spelled."""
    classifier = _import_classifier(path)
    try:
        takes_gaps = get_tags(classifier()).input_tags.allow_nan
    except (TypeError, AttributeError):  # it needs arguments, so gaps are filled in for it
        takes_gaps = False
    return Abilities(
        seeded=True,
        weights=has_fit_parameter(classifier, "sample_weight"),
        gaps=takes_gaps,
        keeps_rows=issubclass(classifier, (SVC, NuSVC)),
        scale="margin" if hasattr(classifier, "decision_function") else "vote",
    )


def check_classifier(path: str, parameter_names: Iterable[str]) -> None:
    """Refuse, before a sweep starts, a classifier that could not be built, weighted or scored."""
    classifier = _import_classifier(path)
    if not declared_abilities(path).weights:
        raise InputError(
            f"{path} cannot be given costs, because its fit has no sample_weight. "
            f"Choose a classifier that has, such as {_EXAMPLE}."
        )
    if not (hasattr(classifier, "decision_function") or hasattr(classifier, "predict_proba")):
        raise InputError(
            f"{path} cannot rank candidates. Give it decision_function or predict_proba."
        )
    given, accepted = list(parameter_names), _constructor_arguments(classifier)
    for name in given:
        if accepted is not None and name not in accepted:
            raise InputError(f"{path} has no parameter {name!r}. {suggestion(name, accepted)}")
    try:
        inspect.signature(classifier).bind(**dict.fromkeys(given))
    except TypeError as error:
        raise InputError(
            f"{path} cannot be built: {error}. Set that in the space, or in a subclass."
        ) from error


def _import_classifier(path: str) -> type[BaseEstimator]:
    try:
        found = resolve_name(path)
    except (ImportError, AttributeError, ValueError, SyntaxError) as error:
        raise InputError(
            f"Cannot import the learner {path}: {error}. "
            "Check the spelling, and that its module is installed or on PYTHONPATH."
        ) from error
    if not is_classifier_class(found):
        raise InputError(
            f"{path} is not a scikit-learn classifier. Name a class that inherits from "
            f"ClassifierMixin and BaseEstimator, such as {_EXAMPLE}."
        )
    return found


def _constructor_arguments(classifier: type) -> list[str] | None:
    """Its own, and those of the parents that get its ``**kwargs``. None if any name will do."""
    names = []
    for ancestor in classifier.__mro__[:-1]:
        if "__init__" in vars(ancestor):
            arguments = inspect.signature(ancestor).parameters.values()
            names += [each.name for each in arguments if each.kind != each.VAR_KEYWORD]
            if all(each.kind != each.VAR_KEYWORD for each in arguments):
                return names
    return None
