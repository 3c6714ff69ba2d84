"""Writes cadsearch/__init__.pyi and the API reference: python -m tests.stub"""

import inspect
import subprocess
import sys
import textwrap
from pathlib import Path
from types import NoneType, UnionType
from typing import Literal, Union, get_args, get_origin

import cadsearch
from tests.reference import REFERENCE, reference_text

STUB = Path(cadsearch.__file__).with_suffix(".pyi")
_PUBLIC_HOMES = {"pandas": "pandas", "pathlib": "pathlib"}


def stub_text():
    imports, functions = set(), []
    for name in sorted(cadsearch.__all__):
        value = getattr(cadsearch, name)
        if inspect.isfunction(value):
            functions.append(_function(name, value, imports))
        elif inspect.ismodule(value):
            imports.add(f"from cadsearch import {name}")
        else:
            imports.add(f"from {getattr(value, '__module__', 'cadsearch.version')} import {name}")
    header = "# For editors and type checkers. Written by: python -m tests.stub\n"
    text = "\n".join([header, *imports, f"__all__ = {cadsearch.__all__}", *functions])
    for command in (["check", "--fix-only", "--select=I,RUF022"], ["format"]):
        ruff = [sys.executable, "-m", "ruff", *command, "--quiet", f"--stdin-filename={STUB}"]
        text = subprocess.check_output(ruff, input=text, text=True)
    return text


def _function(name, function, imports):
    signature, parameters = inspect.signature(function), []
    for each in signature.parameters.values():
        if each.kind == each.KEYWORD_ONLY and "*" not in parameters:
            parameters.append("*")
        shown = "..." if isinstance(each.default, Path | dict) else repr(each.default)
        default = "" if each.default is each.empty else f" = {shown}"
        parameters.append(f"{each.name}: {_spelled(each.annotation, imports)}{default}")
    summary = textwrap.indent(function.__doc__.partition("\n\n")[0], "    ").strip()
    returned = _spelled(signature.return_annotation, imports)
    return f'def {name}({", ".join(parameters)}) -> {returned}:\n    """{summary}"""\n'


def _spelled(kind, imports):
    origin, arguments = get_origin(kind), get_args(kind)
    if kind in (None, NoneType, ...):
        return "..." if kind is ... else "None"
    if isinstance(kind, list):
        return f"[{', '.join(_spelled(each, imports) for each in kind)}]"
    if origin in (Union, UnionType):
        return " | ".join(_spelled(each, imports) for each in arguments)
    if origin is Literal:
        return _spelled(Literal, imports) + repr(list(arguments))
    if origin:
        return _spelled(origin, imports) + _spelled(list(arguments), imports)
    if (home := kind.__module__) != "builtins":
        home = _PUBLIC_HOMES.get(home.partition(".")[0], home)
        imports.add(f"from {home} import {kind.__name__}")
    return kind.__name__


if __name__ == "__main__":
    STUB.write_text(stub_text())
    REFERENCE.write_text(reference_text())
