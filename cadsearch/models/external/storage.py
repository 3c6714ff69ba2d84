"""Storing a user's classifier with skops, and deciding which stored types may be loaded.

Importing a module runs it, so a file never gets to choose one: a type is loaded only if it
belongs to scikit-learn, is a classifier that is already imported, or is in a package that the
user trusts by name.
"""

import os
import re
import sys
from collections.abc import Iterable
from contextlib import AbstractContextManager
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin

from cadsearch.environment import environment
from cadsearch.errors import InputError

TRUSTED_PACKAGES = "CADSEARCH_TRUSTED_PACKAGES"

# What fitted classifiers hold beyond the types that skops trusts by itself.
_PARTS = {
    "collections.OrderedDict",
    "sklearn.calibration._CalibratedClassifier",
    "sklearn.calibration._SigmoidCalibration",
    "sklearn.calibration._TemperatureScaling",
    "sklearn.ensemble._hist_gradient_boosting.predictor.TreePredictor",
    "sklearn.neural_network._stochastic_optimizers.AdamOptimizer",
    "sklearn.neural_network._stochastic_optimizers.SGDOptimizer",
    "sklearn.tree._tree.Tree",
}


def is_classifier_class(found: Any) -> bool:
    return isinstance(found, type) and {ClassifierMixin, BaseEstimator} <= set(found.__mro__)


def dump(classifier: BaseEstimator) -> NDArray[np.uint8]:
    import skops.io  # imports all of scikit-learn, which no trial needs

    return np.frombuffer(skops.io.dumps(classifier), np.uint8)


def load(stored: NDArray[np.uint8]) -> BaseEstimator:
    import skops.io

    data = stored.tobytes()
    names = skops.io.get_untrusted_types(data=data)
    if refused := [name for name in names if not _is_trusted(name)]:
        packages = ",".join(sorted({_package(name) for name in names if name not in _PARTS}))
        raise InputError(
            f"The model holds {', '.join(refused)}, and loading it would run that code. "
            f"If you trust the model, set {TRUSTED_PACKAGES}={packages}."
        )
    classifier = skops.io.loads(data, trusted=names)
    if not is_classifier_class(type(classifier)):
        raise InputError("The stored model is not a classifier. Run its sweep again.")
    return classifier


def loading_advice(classifier: BaseEstimator) -> list[str]:
    """What another process will need before it can load this classifier."""
    package = _package(type(classifier).__module__)
    if package == "sklearn":
        return []
    return [f"To load this model, set {TRUSTED_PACKAGES}={package}."]


def trusting(import_paths: Iterable[str]) -> AbstractContextManager[None]:
    """For code that the user has just named themselves, as in a space."""
    packages = [os.environ.get(TRUSTED_PACKAGES, ""), *map(_package, import_paths)]
    return environment({TRUSTED_PACKAGES: ",".join(packages)})


def _is_trusted(name: str) -> bool:
    packages = os.environ.get(TRUSTED_PACKAGES, "").replace(",", " ").split()
    if name in _PARTS or _package(name) in packages:
        return True
    module, _, attribute = name.rpartition(".")
    # vars, since a module's __getattr__ may import.
    return module in sys.modules and is_classifier_class(vars(sys.modules[module]).get(attribute))


def _package(name: str) -> str:
    return re.split("[.:]", name)[0]
