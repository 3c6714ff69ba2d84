"""A call's keyword arguments: checked, sorted into groups, and written back as flags."""

import json
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from cadsearch.errors import InputError, suggestion

Group = TypeVar("Group", bound=BaseModel)


class Arguments:
    """A call's options, which are checked at once and looked up by their group's class."""

    def __init__(self, given: Mapping[str, Any], *groups: type[BaseModel]) -> None:
        known = [name for group in groups for name in group.model_fields]
        for name in given:
            if name not in known:
                raise InputError(f"There is no option {name!r}. {suggestion(name, known)}")
        self.given = dict(given)
        self._groups = {group: _validated(group, given) for group in groups}

    def __getitem__(self, group: type[Group]) -> Group:
        options = self._groups[group]
        assert isinstance(options, group)
        return options

    def flags(self, *groups: type[BaseModel], without: Collection[str] = ()) -> list[str]:
        """The words that give these groups' options on a command line."""
        return [
            word
            for group in groups
            for name, value in self[group]
            if name not in without and _differs(value, group.model_fields[name].default)
            for word in _words(flag(name), value)
        ]

    def changed(self, **changes: Any) -> "Arguments":
        return Arguments({**self.given, **changes}, *self._groups)


def flag(option: str) -> str:
    return "--" + option.replace("_", "-")


def source_word(source: object) -> str:
    """The word for a source on a command line. A table from memory has no name, and is FILE."""
    return str(source) if isinstance(source, str | Path | int | float) else "FILE"


def _differs(value: Any, default: Any) -> bool:
    return type(value) is not type(default) or value != default


def _words(name: str, value: Any) -> list[str]:
    if isinstance(value, Mapping):
        return [word for path in value for word in (name, f"{path}={json.dumps(value[path])}")]
    if isinstance(value, tuple):
        return [name, ",".join(value)]
    if isinstance(value, bool):
        return [name if value else name.replace("--", "--no-")]
    return [name, "none" if value is None else source_word(value)]


def _validated(group: type[BaseModel], given: Mapping[str, Any]) -> BaseModel:
    for name, field in group.model_fields.items():
        if isinstance(given.get(name), bool) and field.annotation is not bool:
            raise InputError(f"{flag(name)} takes a value, and is no switch; got {given[name]}.")
    try:
        return group(**{name: given[name] for name in group.model_fields if name in given})
    except ValidationError as error:
        problem = error.errors()[0]
        if not problem["loc"]:  # options that do not go together
            raise InputError(str(problem["ctx"]["error"])) from None
        option = flag(str(problem["loc"][0]))
        if problem["type"] == "value_error":
            raise InputError(f"{option}: {problem['ctx']['error']}") from None
        rule = problem["msg"].removeprefix("Input ").removeprefix("String ")
        raise InputError(f"{option} {rule}; got {problem['input']!r}.") from None
