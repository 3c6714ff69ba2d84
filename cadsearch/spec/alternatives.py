"""Reading one step of a space: its methods, and the values that their parameters may take."""

import math
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import count
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from cadsearch.errors import InputError, require_known
from cadsearch.spec.domains import Domain, Range, Value, as_value
from cadsearch.spec.methods import Method, Step, find_method
from cadsearch.spec.own_code import (
    COMMAND,
    EXTRA_FILES,
    SCORE_COMMAND,
    Commands,
    OwnCode,
    extra_files_in,
    is_script,
    script_name,
)
from cadsearch.spec.space import AUTO, Alternative

_RANGE_KEYS = ("low", "high", "log", "step")
_MOST_STEPS_IN_A_RANGE = 100_000


@dataclass
class Origins:
    """Where a space's own learners come from.

    ``folders`` are searched in turn for a file. ``given`` is what came from Python, by name.
    """

    folders: list[Path] = field(default_factory=lambda: [Path()])
    given: dict[str, Any] = field(default_factory=dict)

    def of(self, entry: Mapping[str, Any], parameters: Collection[str]) -> Any:
        """A learner as it was given in Python, or else where its code lies."""
        name = entry["name"]
        own = OwnCode(self.folders[0], extra_files=extra_files_in(entry))
        if is_script(entry):
            return replace(own, commands=Commands.parse(entry, parameters))
        if name in self.given:
            if own.extra_files:
                raise InputError(
                    f"{EXTRA_FILES} go with a script or a file, and {name} is neither."
                )
            return self.given[name]
        file = name.rpartition(":")[0]
        if not file.endswith(".py"):
            return own
        places = [folder / Path(file).expanduser() for folder in self.folders]
        return replace(own, file=next(filter(Path.is_file, places), places[0]))

    def as_document(self, written: Any) -> Any:
        """A copy as YAML would give it, with a name in place of each estimator or function."""
        if hasattr(written, "tolist"):  # NumPy's values, without its import at every start
            return written.tolist()
        if isinstance(written, Value):
            return written
        if isinstance(written, Mapping):
            document = {}
            for key, each in written.items():
                convert = self._named if key in ("name", "learner") else self.as_document
                document[self.as_document(key)] = convert(each)
            return document
        if isinstance(written, list | tuple | range):
            items = list(map(self.as_document, written))
            return tuple(items) if isinstance(written, tuple) else items
        return written

    def _named(self, written: Any) -> Any:
        if isinstance(written, list | tuple):
            return list(map(self._named, written))
        if not (callable(written) or hasattr(written, "fit") or hasattr(written, "fit_epoch")):
            return self.as_document(written)
        label = "python:" + getattr(written, "__name__", type(written).__name__).strip("<>")
        name = next(name for name in _numbered(label) if self.given.get(name, written) is written)
        self.given[name] = written
        return name


def parse_step(step: Step, written: Any, origins: Origins) -> tuple[Alternative, ...]:
    return tuple(_alternative(step, entry, origins) for entry in step_entries(step, written))


def step_entries(step: Step, written: Any) -> list[dict[str, Any]]:
    """One mapping per alternative, from a name, a mapping, a list of either, or a list of names."""
    entries: list[dict[str, Any]] = []
    for entry in written if isinstance(written, list | tuple) else [written]:
        entry = {"name": entry} if isinstance(entry, str) else entry
        if step == "learner" and isinstance(entry, Mapping) and is_script(entry):
            taken = {each["name"] for each in entries}
            name = next(name for name in _numbered(script_name(entry)) if name not in taken)
            entry = {SCORE_COMMAND: None, **entry, "name": name}
        names = entry.get("name") if isinstance(entry, Mapping) else None
        if not names:
            raise InputError(f"Each {step} needs a name, as in '{step}: {{name: ...}}'.")
        for name in names if isinstance(names, list) else [names]:
            entries.append({**entry, "name": str(name)})
    if not entries:
        raise InputError(f"The list of {step} alternatives is empty: name at least one.")
    return entries


def _numbered(name: str) -> Iterator[str]:
    return (f"{name}-{number}" if number > 1 else name for number in count(1))


def _alternative(step: Step, entry: dict[str, Any], origins: Origins) -> Alternative:
    method = find_method(step, entry["name"])
    parameters = [key for key in entry if key != "name"]
    if method.is_own:
        settings = [EXTRA_FILES, COMMAND, SCORE_COMMAND] if is_script(entry) else [EXTRA_FILES]
        parameters = [key for key in parameters if key not in settings]
        method = replace(method, origin=origins.of(entry, parameters))
    else:
        require_known(f"key {{}} in the {step} {method.name}", entry, ("name", *method.parameters))
    domains = {}
    for parameter in parameters:
        try:
            domains[str(parameter)] = _domain(method, parameter, entry[parameter])
        except InputError as error:
            raise InputError(f"{step}.{parameter}: {error}") from None
    return Alternative(method, domains)


def _domain(method: Method, parameter: str, written: Any) -> Domain:
    kind = method.parameters.get(parameter, Value)
    if written == AUTO and parameter in method.automatic_ranges:
        return AUTO
    # A user's own learner may take a dict or a tuple as one value.
    if isinstance(written, Mapping) and (written.keys() & _RANGE_KEYS or not method.is_own):
        return _range(kind, written)
    is_list = isinstance(written, list) or (isinstance(written, tuple) and not method.is_own)
    items = written if is_list else [written]
    values = [checked_value(kind, as_value(each) if method.is_own else each) for each in items]
    choices = tuple(dict.fromkeys(values))
    if len(choices) < len({(type(each), each) for each in values}):
        raise InputError(f"equal choices of different types cannot be told apart; got {written!r}.")
    if not choices:
        raise InputError("the list of choices is empty.")
    return choices if len(choices) > 1 else choices[0]


def _range(kind: Any, written: Mapping[str, Any]) -> Domain:
    require_known("key {} in a range", written, _RANGE_KEYS)
    log = written.get("log", False)
    step = written.get("step")
    numbers = [written.get("low"), written.get("high"), 1 if step is None else step]
    if any(type(number) not in (int, float) for number in numbers) or type(log) is not bool:
        raise InputError("a range needs numbers for low and high, and true or false for log.")
    low = checked_value(kind, written["low"])
    high = checked_value(kind, written["high"])
    # A user's parameter has no stated type. Whoever means only 0 or 1 lists them.
    is_a_share = kind is Value and (low, high, step) == (0, 1, None)
    has_fractional_steps = kind is Value and step is not None and step % 1 > 0
    if float in (type(low), type(high)) or is_a_share or has_fractional_steps:
        low = float(low)
        high = float(high)
    if low > high:
        raise InputError(f"low must not exceed high; got low {low} and high {high}.")
    if log and (low <= 0 or step is not None):
        raise InputError(f"a log range needs low above 0 and no step; got low {low}.")
    if step is not None:
        _require_even_steps(low, high, step)
        step = type(low)(step)
    return Range(low, high, log, step) if low < high else low


def _require_even_steps(low: float, high: float, step: float) -> None:
    if not 0 < step < math.inf or (isinstance(low, int) and step != int(step)):
        raise InputError(f"step must be above 0, and whole for whole numbers; got {step}.")
    steps = (high - low) / step
    if steps > _MOST_STEPS_IN_A_RANGE or not math.isclose(steps, round(steps)):
        raise InputError(
            f"step must lead from low to high in at most {_MOST_STEPS_IN_A_RANGE:,} whole steps; "
            f"{step} takes {steps:g} from {low} to {high}."
        )


def checked_value(kind: Any, written: Any, *, strict: bool = False) -> Any:
    """The written value as that type, within the type's limits."""
    try:
        value = TypeAdapter(kind).validate_python(written, strict=strict)
    except ValidationError as error:
        rule = error.errors()[0]["msg"].replace("Input", "the value")
        rule = rule.replace("greater than or equal to", "at least")
        if error.error_count() > 1 and not isinstance(written, Value):
            rule = "the value should be a number, text, true, false or null"
        raise InputError(f"{rule}; got {written!r}.") from None
    is_not_a_number = isinstance(value, float) and not math.isfinite(value)
    was_a_bool = isinstance(written, bool) and not isinstance(value, bool)
    if is_not_a_number or was_a_bool:
        raise InputError(f"the value should be a finite number; got {written!r}.")
    return value
