"""Telling a user's own code, which may change at any time, from installed libraries."""

import ast
import inspect
import os
import site
import sys
import sysconfig
from collections.abc import Mapping
from importlib.util import decode_source
from pathlib import Path
from types import ModuleType
from typing import Any

from cadsearch.spec.specification import short_hash

COPY_PREFIX = "_cadsearch_own_"  # of the modules that run a copy of a user's file

_LIBRARY_FOLDERS = tuple(
    f"{folder}{os.sep}"
    for folder in (
        sysconfig.get_path("stdlib"),
        *site.getsitepackages(),
        site.getusersitepackages(),
        Path(__file__).parents[2],
    )
)


def is_users_file(path: str) -> bool:
    """A notebook's cell counts, whose name may be in angle brackets."""
    is_python = path.endswith((".py", ">")) and not path.startswith("<frozen")
    is_installed = path.startswith(_LIBRARY_FOLDERS) or f"site-packages{os.sep}" in path
    return is_python and not is_installed


def is_users_module(name: str | None) -> bool:
    """A module that no other process could import by its name counts too."""
    if name == "__main__" or (module := sys.modules.get(str(name))) is None:
        return True
    return is_users_file(str(getattr(module, "__dict__", {}).get("__file__")))


def users_modules() -> list[ModuleType]:
    """Those that were imported from the user's own files."""
    return [
        module
        for name, module in list(sys.modules.items())
        if type(module) is ModuleType
        and name == module.__name__ != "__main__"
        and not name.startswith(COPY_PREFIX)
        and is_users_module(name)
    ]


def package_of(name: str) -> str:
    return name.replace(":", ".").partition(".")[0]


def digest_of_sources(sources: Mapping[str, str]) -> str:
    """Comments and layout do not count."""
    return short_hash({name: ast.unparse(ast.parse(text)) for name, text in sources.items()})


def digest_of_modules(name: str) -> str | None:
    """Of a user's module and the others of theirs that it draws on. None for a library's."""
    own = {module.__name__: module for module in users_modules()}
    sources, waiting = dict[str, str](), [name]
    while waiting:
        if (name := waiting.pop()) in own and name not in sources:
            sources[name] = text_of(Path(str(own[name].__file__)))
            waiting += map(_home, vars(own[name]).values())
            waiting += imported_by(sources[name])
    return digest_of_sources(sources) if sources else None


def imported_by(source: str) -> list[str]:
    """The modules that it imports by their full names, at any depth."""
    names = []
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and not node.level:
            names.append(str(node.module))
    return names


def text_of(file: Path) -> str:
    return decode_source(file.read_bytes())


def _home(thing: Any) -> str:
    return getattr(inspect.getmodule(thing), "__name__", "")
