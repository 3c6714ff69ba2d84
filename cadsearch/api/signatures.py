"""Public functions whose signatures show every option, made from the same fields as the flags."""

import inspect
import operator
from collections.abc import Callable, Mapping, Sequence
from functools import reduce, wraps
from pathlib import Path
from types import UnionType
from typing import Annotated, Any, TypeVar, Union, get_args, get_origin

from pydantic import BaseModel, ConfigDict, TypeAdapter, ValidationError

from cadsearch.api.wording import naming_keywords
from cadsearch.data.loading import Data
from cadsearch.errors import InputError, require_known
from cadsearch.spec.arguments import Arguments

Result = TypeVar("Result")

_ANY_CLASS = ConfigDict(arbitrary_types_allowed=True)


def public(*groups: type[BaseModel]) -> Callable[[Callable[..., Result]], Callable[..., Result]]:
    """Add a keyword for each field of the groups, and check the type of every argument.

    The function gets those keywords, checked, as its argument ``options``. Called from Python, its
    errors and warnings name keywords.
    """
    fields = {name: group for group in groups for name in group.model_fields}

    def decorate(function: Callable[..., Result]) -> Callable[..., Result]:
        whole = inspect.signature(function)
        own = whole.replace(parameters=[p for n, p in whole.parameters.items() if n != "options"])
        known = [*own.parameters, *fields]
        defaults = {name: each.default for name, each in own.parameters.items()}

        @wraps(function)
        @naming_keywords(**defaults)
        def call(*positional: Any, **keywords: Any) -> Result:
            require_known("option {}", keywords, known)
            given = {name: keywords.pop(name) for name in fields if name in keywords}
            values = own.bind(*positional, **keywords).arguments
            checked = {name: _checked(own.parameters[name], values[name]) for name in values}
            if groups:
                checked["options"] = Arguments(given, *groups)
            return function(**checked)

        added = [_keyword(name, group) for name, group in fields.items()]
        shown = own.replace(parameters=[*own.parameters.values(), *added])
        call.__signature__ = shown  # type: ignore[attr-defined]
        call.__annotations__ = {name: each.annotation for name, each in shown.parameters.items()}
        call.__annotations__["return"] = shown.return_annotation
        call.__doc__ = inspect.cleandoc(function.__doc__ or "") + _described(fields)
        return call

    return decorate


def _checked(parameter: inspect.Parameter, value: Any) -> Any:
    try:
        return TypeAdapter(parameter.annotation, config=_ANY_CLASS).validate_python(value)
    except ValidationError:
        kinds = (getattr(kind, "__name__", "") for kind in _alternatives(parameter.annotation))
        expected = " or ".join(kinds).replace("NoneType", "None")
        # The value itself may be patients' rows.
        raise InputError(
            f"{parameter.name} should be {expected}, and this {type(value).__name__} is not."
        ) from None


def _keyword(name: str, group: type[BaseModel]) -> inspect.Parameter:
    field = group.model_fields[name]
    text = str | int if group.model_config.get("coerce_numbers_to_str") else str
    kinds = (_as_given(kind, text) for kind in _alternatives(field.annotation))
    annotation = reduce(operator.or_, kinds)
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=field.default, annotation=annotation
    )


def _alternatives(annotation: Any) -> list[Any]:
    kinds = get_args(annotation) if get_origin(annotation) in (Union, UnionType) else [annotation]
    return [get_args(kind)[0] if get_origin(kind) is Annotated else kind for kind in kinds]


def _as_given(kind: Any, text: Any) -> Any:
    """The type that a caller may give for a field.

    A field's type is what it holds once checked, and callers may give more than that.
    """
    widened: dict[Any, Any] = {
        Any: Data | None,
        Path: str | Path,
        str: text,
        tuple: text | Sequence[text],
        Mapping: Mapping[str, Any] | Sequence[str] | str,
    }
    return widened.get(get_origin(kind) or kind, kind)


def _described(fields: Mapping[str, type[BaseModel]]) -> str:
    lines = [f"    {name}: {each.model_fields[name].description}" for name, each in fields.items()]
    return "\n".join(["\n\nKeyword Args:", *lines]) if lines else ""
