"""Storing a classifier with skops, which holds no code and only names the types that it needs.

Importing a module runs it, so a file never gets to choose one: without the user's trust, a type
is loaded only if it belongs to scikit-learn, or is a classifier that is already imported.
"""

import io
import sys
import zipfile
from typing import Any

from sklearn.base import BaseEstimator, ClassifierMixin

from cadsearch.errors import InputError
from cadsearch.models.external.origins import package_of
from cadsearch.models.external.trust import Untrusted, is_trusted, trusted_packages

# What fitted classifiers hold beyond the types that skops trusts by itself.
_PARTS = {
    "collections.OrderedDict",
    "numpy.dtype",
    "sklearn.calibration._CalibratedClassifier",
    "sklearn.calibration._SigmoidCalibration",
    "sklearn.calibration._TemperatureScaling",
    "sklearn.compose._column_transformer.make_column_selector",
    "sklearn.ensemble._hist_gradient_boosting.predictor.TreePredictor",
    "sklearn.metrics._dist_metrics.EuclideanDistance64",
    "sklearn.metrics._dist_metrics.ManhattanDistance64",
    "sklearn.neighbors._ball_tree.BallTree",
    "sklearn.neighbors._kd_tree.KDTree",
    "sklearn.neural_network._stochastic_optimizers.AdamOptimizer",
    "sklearn.neural_network._stochastic_optimizers.SGDOptimizer",
    "sklearn.tree._tree.Tree",
}
_MOVED_SINCE_FORMAT_1 = {
    "cadsearch.models.adaboost": "cadsearch.models.boosting.adaboost",
    "cadsearch.models.osrbm": "cadsearch.models.oversampling.osrbm",
    "cadsearch.models.ssrbm": "cadsearch.models.rbm.ssrbm",
    "cadsearch.models.svm": "cadsearch.models.linear.svm",
}


def dumps(classifier: Any) -> bytes | None:
    """The classifier as skops stores it, or None if skops cannot store it and read it back."""
    import skops.io  # imports all of scikit-learn, which no trial needs

    try:
        data = skops.io.dumps(classifier)
        skops.io.loads(data, trusted=skops.io.get_untrusted_types(data=data))
    except Exception:
        return None
    return data


def foreign_types(data: bytes) -> list[str]:
    """The types that the data names beyond scikit-learn's own. None of them is imported."""
    import skops.io

    return [name for name in skops.io.get_untrusted_types(data=data) if name not in _PARTS]


def loads(data: bytes) -> Any:
    import skops.io

    foreign = foreign_types(data)
    if not is_trusted() and (refused := [name for name in foreign if not _is_allowed(name)]):
        raise Untrusted(refused, sorted(set(map(package_of, foreign))))
    try:
        return skops.io.loads(data, trusted=[*foreign, *_PARTS])
    except ImportError as error:
        raise InputError(f"The model needs {error.name}. Install it, and run this again.") from None


def from_format_1(data: bytes) -> bytes:
    """A classifier of format 1, with cadsearch's own estimators named by their current modules."""
    migrated = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(data)) as old, zipfile.ZipFile(migrated, "w") as new:
        for name in old.namelist():
            content = old.read(name)
            for before, now in _MOVED_SINCE_FORMAT_1.items() if name == "schema.json" else ():
                content = content.replace(f'"{before}"'.encode(), f'"{now}"'.encode())
            new.writestr(name, content)
    return migrated.getvalue()


def _is_allowed(name: str) -> bool:
    if package_of(name) in trusted_packages():
        return True
    module, _, attribute = name.rpartition(".")
    # vars, since a module's __getattr__ may import.
    found = vars(sys.modules[module]).get(attribute) if module in sys.modules else None
    return isinstance(found, type) and {ClassifierMixin, BaseEstimator} <= set(found.__mro__)
