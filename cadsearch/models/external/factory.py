"""Making a user's estimator, in a form that reaches every worker."""

import pickle
import sys
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from functools import lru_cache, reduce
from importlib import import_module
from pkgutil import resolve_name
from typing import Any, Self

from sklearn.base import clone

from cadsearch.errors import InputError, suggestion
from cadsearch.models.external.estimators import abilities_of, can_fit, construct, is_estimator
from cadsearch.models.external.identity import CodeIdentity
from cadsearch.models.external.project import Project
from cadsearch.models.external.project_files import (
    project_of_commands,
    project_of_file,
    project_of_import,
    python_packages,
)
from cadsearch.models.external.script import Script
from cadsearch.models.external.user_code import package_of, to_pickle
from cadsearch.models.external.user_errors import in_full
from cadsearch.spec.domains import Params
from cadsearch.spec.methods import Abilities
from cadsearch.spec.own_code import Commands, OwnCode
from cadsearch.spec.specification import short_hash

_unpickled = lru_cache(maxsize=8)(pickle.loads)


@dataclass(frozen=True)
class LearnerFactory:
    """A factory for a user's learner, which can be sent to any worker.

    The learner is a script's ``commands``, something in a ``project``, a ``pickled`` object, or
    else the library's classifier whose import path is ``name``.

    Attributes:
        path: The import path within the project, as in ``nets.small:build``.
        digest: A hash of the user's own code. None for a library's classifier.
        imports: What a worker must be able to import.
    """

    name: str
    project: Project | None = None
    path: str | None = None
    commands: Commands | None = None
    pickled: bytes | None = None
    digest: str | None = None
    imports: tuple[str, ...] = ()
    abilities: Abilities = field(default_factory=Abilities)

    @classmethod
    def of(cls, name: str, origin: Any = None) -> Self:
        """The factory for a learner of this name.

        ``origin`` is an ``OwnCode``, an object given in Python, or None for an import path.
        """
        own = OwnCode() if origin is None else origin
        try:
            if not isinstance(own, OwnCode):
                return cls._of_object(name, origin)
            if own.commands:
                project, commands = project_of_commands(own.commands, own)
                digest = short_hash([project.digest, commands.fit, commands.score])
                return cls(name, project, commands=commands, digest=digest)
            return cls._of_file(name, own) if own.file else cls._of_import(name, own)
        except InputError:
            raise
        except (Exception, SystemExit) as error:
            raise InputError(f"Cannot load the learner {name}. {in_full(error)}") from error

    def imported(self) -> AbstractContextManager[None]:
        """The block within which its estimators may be made, used and pickled."""
        return self.project.imported() if self.project and self.path else nullcontext()

    def maker(self) -> Any:
        """An estimator, or a class or function that gives one."""
        if self.commands:
            return self._script
        if self.pickled:
            return _unpickled(self.pickled)
        module, colon, attribute = (self.path or self.name).rpartition(":")
        if not colon:
            return resolve_name(attribute)
        return reduce(getattr, attribute.split("."), import_module(module))

    def examined(self, parameters: Params) -> Self:
        """The factory with the abilities that the learner shows under these parameters."""
        with self.imported():
            maker = self.maker()
            estimator = construct(self.name, maker, parameters, 0, "cpu")
            return replace(self, abilities=abilities_of(estimator, maker))

    def _script(self, random_state: int, device: str, **parameters: Any) -> Script:
        assert self.commands
        assert self.project
        fields = {"seed": random_state, "device": device, **parameters}
        return Script(self.commands, self.project, fields)

    @classmethod
    def _of_file(cls, name: str, own: OwnCode) -> Self:
        if not (own.file and own.file.is_file()):
            raise InputError(f"Cannot load the learner {name}: there is no file {own.file}.")
        project, module = project_of_file(own.file, own)
        attribute = name.rpartition(":")[2]
        first = attribute.partition(".")[0]
        with project.imported():
            defined = vars(import_module(module))
        if first not in defined:
            known = [key for key, each in defined.items() if callable(each) or is_estimator(each)]
            raise InputError(f"{own.file.name} has no {first!r}. {suggestion(first, known)}")
        return cls._of_project(name, project, f"{module}:{attribute}")

    @classmethod
    def _of_project(cls, name: str, project: Project, path: str) -> Self:
        imports = tuple(sorted(python_packages(project, project.loaded_files())))
        return cls(name, project, path, digest=project.digest, imports=imports)

    @classmethod
    def _of_object(cls, name: str, thing: Any) -> Self:
        if is_estimator(thing):
            thing = clone(thing, safe=False)  # without any earlier fit
        pickled = to_pickle(thing)
        identity = CodeIdentity(thing)
        imports = tuple(sorted(identity.packages - sys.stdlib_module_names))
        return cls(name, pickled=pickled, digest=identity.digest, imports=imports)

    @classmethod
    def _of_import(cls, name: str, own: OwnCode) -> Self:
        project = project_of_import(name.replace(":", "."), own)
        try:
            with project.imported() if project else nullcontext():
                found = resolve_name(name)
        except (ImportError, AttributeError, ValueError) as error:
            raise InputError(
                f"Cannot import the learner {name}. {in_full(error)}. Check the spelling, and that "
                "its module is installed or on PYTHONPATH. Name a file as in mine.py:build."
            ) from error
        if project:
            return cls._of_project(name, project, name)
        if package_of(name) == "__main__":  # which is another module on a worker
            return cls._of_object(name, found)
        if not can_fit(found):  # a space alone must not call just anything
            raise InputError(
                f"{name} is not a classifier. Name one, or a function in a file of your own that "
                "returns one, as in mine.py:build."
            )
        return cls(name, imports=(name,))
