"""Importing on first use, since Ray, MLflow, torch and scikit-learn take seconds each."""

import sys
from collections.abc import Callable, Iterable, Mapping
from importlib import import_module
from typing import Any


def lazy_exports(package: str, modules: Mapping[str, str]) -> Callable[[str], Any]:
    """A package's ``__getattr__``, given the module below it that defines each public name."""

    def find(name: str) -> Any:
        if name not in modules:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        module = import_module(f"{package}.{modules[name]}")
        return module if modules[name] == name else getattr(module, name)

    return find


def keep_resolving(package: str, former_modules: Iterable[str], *, to: str) -> None:
    """Pickles and stored models name the module in which a public object was once defined."""
    for name in former_modules:
        sys.modules[f"{package}.{name}"] = sys.modules[to]
