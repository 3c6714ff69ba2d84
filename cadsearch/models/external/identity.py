"""A digest of what a user gives in Python, which changes when its code or its settings do."""

import ast
import copyreg
import dis
import hashlib
import inspect
from collections.abc import Iterator, Mapping
from functools import cached_property
from pathlib import Path
from types import BuiltinFunctionType, CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from cadsearch.models.external.user_code import (
    is_users_file,
    is_users_module,
    package_of,
    users_modules,
)
from cadsearch.spec.specification import short_hash

# What Python and scikit-learn add to a class, some of it only once the class has been used.
_BOOKKEEPING = {
    *("__dict__", "__doc__", "__firstlineno__", "__module__", "__slotnames__", "__weakref__"),
    *("__annotations__", "__dataclass_fields__", "__dataclass_params__", "_abc_impl"),
}
_KEPT_BY_A_CLONE = ("_sklearn_output_config", "_metadata_request")


def digest_of_modules(name: str) -> str | None:
    """A digest of a user's module and the others of theirs that it uses. None for a library's."""
    own = {module.__name__: module for module in users_modules()}
    without_comments: dict[str, str] = {}
    waiting = [name]
    for each in waiting:
        if each in own and each not in without_comments:
            tree = ast.parse(Path(str(own[each].__file__)).read_bytes())
            without_comments[each] = ast.unparse(tree)
            waiting.extend(_modules_used(own[each], tree))
    return short_hash(without_comments) if without_comments else None


def _modules_used(module: ModuleType, tree: ast.Module) -> Iterator[str]:
    """The modules that its globals come from, and those that it imports by their full names."""
    yield from (getattr(inspect.getmodule(x), "__name__", "") for x in vars(module).values())
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield str(node.module)


class CodeIdentity:
    """The ``digest`` of a user's estimator, class or function, the same in every process.

    A pickle will not do: it holds line numbers, libraries' versions, and sets in any order.
    ``packages`` are the libraries that it draws on, whose own code does not count.
    """

    def __init__(self, thing: Any) -> None:
        self.packages: set[str] = set()
        self._within: list[int] = []
        self.digest = short_hash(self._described(thing))

    def _described(self, thing: Any) -> Any:
        if thing is None or thing is ... or isinstance(thing, str | bytes | int | float | complex):
            return repr(thing)
        if id(thing) in self._within:
            return ["again", self._within.index(id(thing))]
        self._within.append(id(thing))
        described = self._code(thing) or self._value(thing)
        self._within.pop()
        return described

    def _all(self, *things: Any) -> list[Any]:
        return [self._described(thing) for thing in things]

    def _code(self, thing: Any) -> list[Any] | None:
        if isinstance(thing, ModuleType):
            return [digest_of_modules(thing.__name__) or self._library(thing.__name__)]
        if isinstance(thing, CodeType):
            return self._all(thing.co_code, thing.co_consts, thing.co_names, thing.co_varnames)
        wrapped = inspect.getattr_static(thing, "__wrapped__", None)
        if callable(wrapped):
            # A library's decorator, such as numba's, may hold what differs in every process.
            is_own = isinstance(thing, FunctionType) and is_users_file(thing.__code__.co_filename)
            return self._function(thing) if is_own else self._all(wrapped)
        if isinstance(thing, staticmethod | classmethod):
            return self._all(thing.__func__)
        if isinstance(thing, property):
            return self._all(thing.fget, thing.fset)
        if isinstance(thing, cached_property):
            return self._all(thing.func)
        if isinstance(thing, type | FunctionType | BuiltinFunctionType):
            return self._definition(thing)
        return None

    def _definition(self, thing: Any) -> list[Any]:
        if isinstance(thing, BuiltinFunctionType) or not is_users_module(thing.__module__):
            return [self._library(thing.__module__ or "builtins"), thing.__qualname__]
        if isinstance(thing, type):
            members = {
                name: member
                for name, member in sorted(vars(thing).items())
                if not _is_generated(name, member)
            }
            return self._all(thing.__name__, thing.__bases__, members)
        return self._function(thing)

    def _function(self, thing: FunctionType) -> list[Any]:
        names = sorted(set(_names_in(thing.__code__)) & thing.__globals__.keys())
        used = {name: thing.__globals__[name] for name in names}
        enclosed = [cell.cell_contents for cell in thing.__closure__ or ()]
        return self._all(thing.__code__, thing.__defaults__, thing.__kwdefaults__, enclosed, used)

    def _value(self, thing: Any) -> list[Any]:
        if isinstance(thing, Mapping):
            return self._all(*thing.items())
        if isinstance(thing, list | tuple):
            return self._all(*thing)
        if isinstance(thing, set | frozenset):
            return sorted(self._all(*thing), key=repr)
        if hasattr(thing, "get_params"):
            return self._all(type(thing), _settings_of(thing))
        if hasattr(thing, "__array__"):
            array = np.asarray(thing.detach().cpu() if hasattr(thing, "detach") else thing)
            is_plain = array.dtype != object
            cells = hashlib.sha256(array.tobytes()).digest() if is_plain else array.tolist()
            return self._all(array.shape, list(getattr(thing, "columns", ())), cells)
        reduce = copyreg.dispatch_table.get(type(thing), lambda each: each.__reduce_ex__(4))
        parts = reduce(thing)
        if isinstance(parts, str):
            return [parts]
        return self._all(*(list(part) if isinstance(part, Iterator) else part for part in parts))

    def _library(self, module: str) -> str:
        """Record a library's module, and return the name of its package.

        Only the package counts, since libraries move things between their private modules.
        """
        self.packages.add(package_of(module))
        return package_of(module)


def _settings_of(estimator: Any) -> dict[str, Any]:
    """The estimator's settings and fitted attributes.

    Parameters at their defaults are left out, because a new release of its library may add some.
    """
    arguments = inspect.signature(type(estimator)).parameters
    chosen = {}
    for name, value in sorted(estimator.get_params(deep=False).items()):
        default = arguments[name].default if name in arguments else None
        if not (type(value) is type(default) and repr(value) == repr(default)):
            chosen[name] = value
    kept = {name: each for name, each in vars(estimator).items() if name.endswith("_")}
    return chosen | kept | {name: vars(estimator).get(name) for name in _KEPT_BY_A_CLONE}


def _is_generated(name: str, member: Any) -> bool:
    is_request = name.startswith("set_") and name.endswith("_request")
    return name in _BOOKKEEPING or is_request or inspect.ismemberdescriptor(member)


def _names_in(code: CodeType) -> Iterator[str]:
    """The globals that it reads. An attribute's name may be that of an unrelated global."""
    reading = ("LOAD_GLOBAL", "LOAD_NAME")
    yield from (each.argval for each in dis.get_instructions(code) if each.opname in reading)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)
