"""Turning groups of options into flags, so that Python and the command line cannot drift apart."""

import inspect
import shlex
from collections.abc import Callable, Mapping
from functools import wraps
from typing import Annotated, Any, get_args, get_origin

import typer
from pydantic import BaseModel
from pydantic.fields import FieldInfo

from cadsearch.spec.arguments import flag
from cadsearch.spec.names import without_credentials

Command = Callable[..., None]

DataFlag = Annotated[
    str, typer.Option("--data", metavar="FILE", help="A table or folder, or demo, kdd or wdbc.")
]
ModelUri = Annotated[
    str, typer.Argument(metavar="MODEL_URI", help="models:/NAME@champion or models:/NAME/VERSION.")
]
ModelOrFolder = Annotated[
    str,
    typer.Argument(
        metavar="MODEL_URI",
        help="models:/NAME@champion, models:/NAME/VERSION, or an exported folder.",
    ),
]


def with_flags(*groups: type[BaseModel]) -> Callable[[Command], Command]:
    """Add a flag for each field. The command's ``**options`` gets those that were given.

    Values pass as text, and the groups check them, so errors read the same as in Python.
    """
    fields = {name: field for group in groups for name, field in group.model_fields.items()}

    def decorate(command: Command) -> Command:
        @wraps(command)
        def run(**values: Any) -> None:
            for name, field in fields.items():
                if (value := values.pop(name)) not in (None, field.default, []):
                    is_list = get_origin(field.annotation) is tuple
                    values[name] = (
                        [v.strip() for v in ",".join(value).split(",")] if is_list else value
                    )
            command(**values)

        own = [p for p in inspect.signature(command).parameters.values() if p.kind != p.VAR_KEYWORD]
        added = [_parameter(name, group) for group in groups for name in group.model_fields]
        added.sort(key=lambda each: bool(fields[each.name].title))  # their panel comes last
        run.__signature__ = inspect.Signature([*own, *added])  # type: ignore[attr-defined]
        run.__annotations__ = {p.name: p.annotation for p in [*own, *added]}
        return run

    return decorate


def follow_up(words: list[str], options: Mapping[str, Any]) -> str:
    """A command to type next, on the same store."""
    if "tracking_uri" in options:
        words = [*words, "--tracking-uri", without_credentials(options["tracking_uri"])]
    if "workspace" in options:
        words = [*words, "--workspace", options["workspace"]]
    return shlex.join(["cadsearch", *words])


def _parameter(name: str, group: type[BaseModel]) -> inspect.Parameter:
    field = group.model_fields[name]
    is_switch = field.annotation is bool
    is_repeated = get_origin(field.annotation) in (tuple, Mapping)
    kind = bool if is_switch else list[str] | None if is_repeated else str | None
    option = typer.Option(
        flag(name) + f"/{flag(f'no_{name}')}" * (field.default is True),
        help=_help(field),
        metavar=None if is_switch else _metavar(name, field),
        show_default=False,
        rich_help_panel=field.title or group.model_config.get("title") or "Reading the table",
    )
    default = field.default if is_switch else None
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=Annotated[kind, option]
    )


def _help(field: FieldInfo) -> str:
    text = field.description or ""
    is_telling = type(field.default) in (int, float, str)
    return f"{text.removesuffix('.')} (default: {field.default})." if is_telling else text


def _metavar(name: str, field: FieldInfo) -> str:
    kinds = (field.annotation, *get_args(field.annotation))
    choices = [choice for kind in kinds for choice in get_args(kind) if isinstance(choice, str)]
    described = str(field.annotation)
    if choices:
        return "|".join(["N"] * (int in kinds) + choices)
    if "Path" in described or name == "test":
        return "PATH"
    return "N" if "int" in described else "X" if "float" in described else "TEXT"
