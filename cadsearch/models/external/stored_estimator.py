"""A user's fitted model as files, and what those hold.

``learner.npz`` has the model by skops, as a pickle, or as an archive of a script's folder.
``code/`` has the user's project.

skops stores no code, and only names the types that it needs. Importing a module runs it, so a file
never gets to choose one: without the user's trust, a type is loaded only if it belongs to
scikit-learn, or is a classifier that is already imported.
"""

import pickle
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib.metadata import distribution, packages_distributions
from pathlib import Path
from typing import Any, Self

import numpy as np
from pydantic import BaseModel
from sklearn.base import BaseEstimator, ClassifierMixin

from cadsearch.arrays import save_arrays
from cadsearch.errors import InputError
from cadsearch.legacy import learners as legacy
from cadsearch.models.base import ARRAYS_FILE
from cadsearch.models.external.estimators import scorer_of
from cadsearch.models.external.factory import LearnerFactory
from cadsearch.models.external.project import Layout, Project
from cadsearch.models.external.project_files import python_packages, r_packages
from cadsearch.models.external.script import Script
from cadsearch.models.external.trust import Untrusted, is_trusted, trusted_packages
from cadsearch.models.external.user_code import package_of, packages_in, to_pickle
from cadsearch.models.external.user_errors import in_full
from cadsearch.models.training_set import TableSchema
from cadsearch.spec.own_code import Commands

_MANIFEST = "learner.json"
_CODE = "code"
_SKOPS = "skops"
_PICKLE = "pickle"
_ARCHIVE = "archive"
_COMPILED_CODE = b"_make_function"  # by which cloudpickle loads a function
_PYTHON = f"{sys.version_info.major}.{sys.version_info.minor}"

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


class Manifest(BaseModel, defer_build=True):
    """The description that is stored with a user's model.

    Attributes:
        packages: The libraries that its code imports.
        python: The only version that can run it, if its pickle holds compiled code.
        modules: The digest of each of the user's modules that skops names, in earlier formats.
        layout, path, commands: As in its project and its factory.
        fields: What is filled into its commands.
    """

    name: str
    keeps_rows: bool = False
    table: TableSchema | None = None
    packages: list[str] = []
    python: str | None = None
    modules: dict[str, str] = {}
    layout: Layout = Layout()
    path: str | None = None
    commands: Commands | None = None
    fields: dict[str, Any] = {}


@dataclass(frozen=True)
class ModelContents:
    """What a stored model holds beyond arrays and text.

    Attributes:
        code: A phrase for each thing that loading it would run. Empty if it needs no trust.
        packages: The libraries that it imports.
        programs: A phrase for each other thing that must be installed, such as a package of R.
    """

    code: tuple[str, ...] = ()
    keeps_rows: bool = False
    packages: tuple[str, ...] = ()
    programs: tuple[str, ...] = ()


def contents(folder: Path) -> ModelContents:
    """The contents of every learner in a model's folder, at any depth.

    None of their code is run or imported.
    """
    found = filter(None, (StoredEstimator.read(x.parent) for x in own_files(folder, ARRAYS_FILE)))
    each = [stored.contents() for stored in found]
    return ModelContents(
        tuple(dict.fromkeys(phrase for one in each for phrase in one.code)),
        any(one.keeps_rows for one in each),
        tuple(sorted({package for one in each for package in one.packages})),
        tuple(dict.fromkeys(phrase for one in each for phrase in one.programs)),
    )


def distributions_of(packages: Sequence[str]) -> list[str]:
    """The names under which an index has these installed packages.

    One that came from a folder or an address is left out: an index may have another of that name.
    """
    installed = packages_distributions() if packages else {}
    names = {name for package in packages for name in installed.get(package, ())} - {"cadsearch"}
    return sorted(name for name in names if not distribution(name).read_text("direct_url.json"))


def own_files(folder: Path, name: str) -> list[Path]:
    """The files of that name in a model's folder, at any depth, but for those of a user's code."""
    return [x for x in sorted(folder.rglob(name)) if _CODE not in x.relative_to(folder).parts]


@dataclass(frozen=True)
class StoredEstimator:
    """A user's fitted model in its stored forms, with their project and a manifest."""

    forms: Mapping[str, bytes]
    project: Project | None
    manifest: Manifest

    @classmethod
    def of(
        cls, estimator: Any, factory: LearnerFactory, table: TableSchema | None, keeps_rows: bool
    ) -> Self:
        """The stored form of a fitted estimator."""
        project = factory.project
        forms = _forms_of(estimator, factory)
        packages = python_packages(project) if project else set()
        if not factory.commands:
            packages |= packages_in(estimator)
        manifest = Manifest(
            name=factory.name,
            keeps_rows=keeps_rows,
            table=table,
            packages=sorted(packages),
            python=_PYTHON if _COMPILED_CODE in forms.get(_PICKLE, b"") else None,
            layout=project.layout if project else Layout(),
            path=factory.path,
            commands=factory.commands,
            fields=dict(estimator.fields) if factory.commands else {},
        )
        return cls(forms, project, manifest)

    @classmethod
    def read(cls, folder: Path) -> Self | None:
        """The user's model that is stored in a folder, or None for a built-in learner."""
        with np.load(folder / ARRAYS_FILE, allow_pickle=False) as arrays:
            forms = {x: arrays[x].tobytes() for x in (_SKOPS, _PICKLE, _ARCHIVE) if x in arrays}
        if not forms:
            return None
        if not (folder / _MANIFEST).exists():
            forms[_SKOPS], described = legacy.upgraded_classifier(forms[_SKOPS])
            return cls(forms, None, Manifest.model_validate(described))
        manifest = Manifest.model_validate_json((folder / _MANIFEST).read_bytes())
        has_project = manifest.commands or (folder / _CODE).is_dir()
        project = Project.load(folder / _CODE, manifest.layout) if has_project else None
        if project and not (manifest.path or manifest.commands):
            manifest.path, files = legacy.upgraded_files(manifest.name, project.files)
            project = Project(files)
        return cls(forms, project, manifest)

    def write(self, folder: Path) -> None:
        arrays = {form: np.frombuffer(data, np.uint8) for form, data in self.forms.items()}
        save_arrays(folder / ARRAYS_FILE, arrays)
        (folder / _MANIFEST).write_text(self.manifest.model_dump_json(indent=2), "utf-8")
        if self.project:
            self.project.save(folder / _CODE)

    def contents(self) -> ModelContents:
        code = _foreign_types(self.forms[_SKOPS]) if _SKOPS in self.forms else []
        packages = self.manifest.packages or sorted(set(map(package_of, code)))
        programs = []
        if commands := self.manifest.commands:
            code.append(f"the command {' '.join(commands.score)}")
            programs = [x for x in commands.score[:1] if "python" not in x and x[:2] != "./"]
        if self.project:
            code += [f"its copy of {name}" for name in self.project.files]
            programs += [f"the R package {name}" for name in sorted(r_packages(self.project))]
        if _PICKLE in self.forms:
            code.append(f"a pickle of {self.manifest.name}")
        return ModelContents(
            tuple(code), self.manifest.keeps_rows, tuple(packages), tuple(programs)
        )

    def factory(self) -> LearnerFactory:
        """The factory of its stored code. Without any, it has only the learner's name."""
        manifest = self.manifest
        return LearnerFactory(manifest.name, self.project, manifest.path, manifest.commands)

    def estimator(self) -> Any:
        """Load the fitted estimator. This is the only place where stored code is let in."""
        commands = self.manifest.commands
        if commands and self.project and is_trusted():
            fields = self.manifest.fields
            model = self.forms[_ARCHIVE]
            estimator: Any = Script(commands, self.project, fields, model, scores_on_cpu=True)
        elif _PICKLE in self.forms and is_trusted():
            estimator = self._unpickled()
        elif _SKOPS in self.forms and not self.project:
            estimator = _from_skops(self.forms[_SKOPS])
            legacy.require_unedited(self.manifest.modules)
        else:
            raise Untrusted(self.contents().code)
        if not scorer_of(estimator):
            raise InputError("The stored model is not a classifier. Run its sweep again.")
        return estimator

    def _unpickled(self) -> Any:
        name = self.manifest.name
        python = self.manifest.python
        if python not in (None, _PYTHON):
            raise InputError(f"{name} holds code compiled by Python {python}. Load it with that.")
        pickled = self.forms[_PICKLE]
        files = self.project.files if self.project else {}
        try:
            with self.factory().imported(), legacy.earlier_module_names(pickled, files):
                return pickle.loads(pickled)
        except Exception as error:
            raise InputError(f"Cannot load {name}. {in_full(error)}") from error


def _forms_of(estimator: Any, factory: LearnerFactory) -> dict[str, bytes]:
    """skops is used where that needs no trust, or where the user named a library's estimator."""
    if isinstance(estimator, Script):
        return {_ARCHIVE: estimator.model}
    by_skops = None if factory.project else _to_skops(estimator)
    if by_skops and (not factory.pickled or not _foreign_types(by_skops)):
        return {_SKOPS: by_skops}
    return {_PICKLE: to_pickle(estimator)}


def _to_skops(classifier: Any) -> bytes | None:
    """The classifier as skops stores it, or None if skops cannot store it and read it back."""
    import skops.io  # imports all of scikit-learn, which no trial needs

    try:
        data = skops.io.dumps(classifier)
        skops.io.loads(data, trusted=skops.io.get_untrusted_types(data=data))
    except Exception:
        return None
    return data


def _foreign_types(data: bytes) -> list[str]:
    """The types that the data names beyond scikit-learn's own. None of them is imported."""
    import skops.io

    return [name for name in skops.io.get_untrusted_types(data=data) if name not in _PARTS]


def _from_skops(data: bytes) -> Any:
    import skops.io

    foreign = _foreign_types(data)
    if refused := [name for name in foreign if not _is_allowed(name)]:
        raise Untrusted(refused, sorted(set(map(package_of, foreign))))
    try:
        return skops.io.loads(data, trusted=[*foreign, *_PARTS])
    except ImportError as error:
        raise InputError(f"The model needs {error.name}. Install it, and run this again.") from None


def _is_allowed(name: str) -> bool:
    """Whether a type may be loaded, which imports its module."""
    if is_trusted() or package_of(name) in trusted_packages():
        return True
    module, _, attribute = name.rpartition(".")
    # vars, since a module's __getattr__ may import.
    found = vars(sys.modules[module]).get(attribute) if module in sys.modules else None
    return isinstance(found, type) and {ClassifierMixin, BaseEstimator} <= set(found.__mro__)
