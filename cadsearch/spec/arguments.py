"""A call's keyword arguments: checked, sorted into groups, stored, and written as a command."""

import csv
import io
import json
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self, TypeVar, cast

from pydantic import BaseModel, JsonValue, ValidationError

from cadsearch.errors import InputError, require_known
from cadsearch.spec.options import WHERE_OPTIONS

Group = TypeVar("Group", bound=BaseModel)


class Arguments:
    """A call's options, which are checked at once and looked up by their group's class."""

    def __init__(self, given: Mapping[str, Any], *groups: type[BaseModel]) -> None:
        require_known("option {}", given, [name for x in groups for name in x.model_fields])
        self.given = dict(given)
        self._groups = {group: _validated(group, given) for group in groups}

    def __getitem__(self, group: type[Group]) -> Group:
        return cast("Group", self._groups[group])

    def changed(self, **changes: Any) -> "Arguments":
        return Arguments({**self.given, **changes}, *self._groups)

    def chosen(self, *without: type[BaseModel]) -> dict[str, JsonValue]:
        """The options that can change a result and are not at their defaults, as JSON."""
        found: dict[str, JsonValue] = {}
        for group, options in self._groups.items():
            if group not in (*WHERE_OPTIONS, *without):
                found |= chosen_in(options)
        return found


class Call(BaseModel, frozen=True, defer_build=True):
    """A call of a public function, as data. A table from memory is named ``FILE``."""

    function: str
    subjects: list[str]
    options: dict[str, JsonValue] = {}

    def changed(self, **changes: JsonValue) -> Self:
        """The same call with other options. One that is given as None is left out."""
        options = self.options | changes
        kept = {name: value for name, value in options.items() if value is not None}
        return self.model_copy(update={"options": kept})

    def options_in(self, group: type[Group]) -> Group:
        return _validated(group, self.options)

    @property
    def command(self) -> str:
        """The same call on the command line."""
        words = ["cadsearch", self.function, *self.subjects]
        for name, value in self.options.items():
            words += _words(name, value)
        return shlex.join(words)


def chosen_in(options: BaseModel) -> dict[str, JsonValue]:
    """The options of one group that are not at their defaults, as JSON."""
    fields = type(options).model_fields
    return {
        name: json.loads(json.dumps(value, default=source_word))
        for name, value in options
        if type(value) is not type(fields[name].default) or value != fields[name].default
    }


def flag(option: str) -> str:
    return "--" + option.replace("_", "-")


def source_word(source: object) -> str:
    """The word for a source on a command line."""
    return str(source) if isinstance(source, str | Path) else "FILE"


def _words(name: str, value: JsonValue) -> list[str]:
    if isinstance(value, bool):
        return [flag(name if value else f"no_{name}")]
    if isinstance(value, dict):
        assignments = [f"{path}={json.dumps(each)}" for path, each in value.items()]
        return [word for each in assignments for word in (flag(name), each)]
    if isinstance(value, list):
        line = io.StringIO()
        csv.writer(line, lineterminator="").writerow(value)
        return [flag(name), line.getvalue()]
    return [flag(name), str(value)]


def _validated(group: type[Group], given: Mapping[str, Any]) -> Group:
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
