"""Reading a search space from YAML or a dict, with the changes that ``--set`` makes."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields, replace
from importlib import resources
from pathlib import Path
from typing import Any, get_args

from cadsearch.errors import InputError, require_known, suggestion
from cadsearch.spec.alternatives import Origins, checked_value, parse_step, step_entries
from cadsearch.spec.costs import Cost
from cadsearch.spec.domains import Params, as_value
from cadsearch.spec.methods import HISTORY, STEPS, Method, Step, find_method
from cadsearch.spec.objective import parse_objective
from cadsearch.spec.own_code import COMMAND_PREFIX
from cadsearch.spec.space import AUTO, Input, Settings, Space
from cadsearch.spec.yaml_text import parse_yaml

Source = str | Path | Mapping[str, Any]

_MOST_BYTES = 100_000
_SETTINGS = {each.name: each.type for each in fields(Settings)}
_KEYS = (*_SETTINGS, *STEPS)
_AUTOMATIC_STEPS: tuple[Step, ...] = ("context", "strategy", "pooling")


def load_space(source: Source, overrides: Mapping[str, Any] | None = None) -> Space:
    """A built-in space, a file or a dict, with the ``overrides`` set by their paths."""
    overrides = overrides or {}
    origins = Origins()
    place = "the space"
    text = ""
    if not isinstance(source, Mapping):
        place = f"the space {source}"
        text = space_text(source)[1]
        origins.folders = [Path(source).parent]
        if "learner.name" in overrides:  # a file named on the command line may be in this folder
            origins.folders.append(Path())
    try:
        if isinstance(source, Mapping):
            document = origins.as_document({key: source[key] for key in source if key != "name"})
        elif not isinstance(document := parse_yaml(text), dict):
            raise InputError("A space is a mapping of keys. See one with: cadsearch spaces fpt-svm")
        # Methods change first, so that their parameters can be set in any order.
        for path in sorted(overrides, key=lambda path: not path.endswith(".name")):
            _override(document, path, overrides[path])
        return _space(space_name(source), document, origins)
    except InputError as error:
        raise InputError(f"In {place}: {error}") from None


def space_name(source: Source) -> str:
    return str(source.get("name", "own")) if isinstance(source, Mapping) else Path(source).stem


def space_word(source: Source) -> str:
    """The word for a space on a command line. One from Python has no name, and is SPACE."""
    return "SPACE" if isinstance(source, Mapping) else str(source)


def space_text(source: str | Path) -> tuple[str, str]:
    """The name and text of a built-in space or a file."""
    built_in = _built_in_spaces()
    path = Path(source)
    if isinstance(source, str) and source in built_in:
        return source, built_in[source]
    if not path.is_file():
        raise InputError(
            f"{str(source)!r} is neither a built-in space nor a file. "
            f"{suggestion(str(source), built_in, most=len(built_in))}"
        )
    if path.stat().st_size > _MOST_BYTES:
        raise InputError(f"{path} is larger than a space may be, {_MOST_BYTES:,} bytes.")
    try:
        return path.stem, path.read_text("utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None


def descriptions() -> dict[str, str]:
    """The description of each built-in space, by name."""
    return {name: parse_yaml(text)["description"] for name, text in _built_in_spaces().items()}


def _built_in_spaces() -> dict[str, str]:
    files = sorted(resources.files("cadsearch.search_spaces").iterdir(), key=lambda f: f.name)
    return {Path(x.name).stem: x.read_text("utf-8") for x in files if x.name.endswith(".yaml")}


def paths_meant(name: str, space: Space) -> list[str]:
    """What ``name`` sets in this space: itself, nothing, or a bare parameter in any step."""
    if name in _KEYS or name in (f"{step}.name" for step in STEPS):
        return [name]
    known = {a.path(parameter) for a in space.alternatives for parameter in a.parameters}
    return sorted(path for path in known if name in (path, path.partition(".")[2]))


def _override(document: dict[str, Any], path: str, value: Any) -> None:
    head, _, parameter = path.partition(".")
    step = next((step for step in STEPS if step == head), None)
    if path in _KEYS:
        document[path] = value
    elif step and parameter == "name":  # a method that the space lacks gets its defaults
        known = {entry["name"]: entry for entry in reversed(_entries(document, step))}
        names = map(str, value if isinstance(value, list) else [value])
        document[step] = [known.get(name, name) for name in names]
    elif step and document.get(step) == AUTO:
        raise InputError(f"Cannot set {path!r} while {step} is auto. Set {step}.name too.")
    elif step and any(_takes(step, entry, parameter) for entry in _entries(document, step)):
        document[step] = [
            entry | {parameter: value} if _takes(step, entry, parameter) else entry
            for entry in _entries(document, step)
        ]
    else:
        raise InputError(f"Cannot set {path!r}. {suggestion(path, _paths(document))}")


def _entries(document: Mapping[str, Any], step: Step) -> list[dict[str, Any]]:
    written = document.get(step)
    return step_entries(step, written) if written and written != AUTO else []


def _takes(step: Step, entry: Mapping[str, Any], parameter: str) -> bool:
    method = find_method(step, entry["name"])
    return parameter in method.parameters or method.is_own


def _paths(document: Mapping[str, Any]) -> list[str]:
    """The paths that ``--set`` can change in this document."""
    paths = [f"{step}.name" for step in STEPS]
    for step in STEPS:
        for entry in _entries(document, step):
            paths += [f"{step}.{name}" for name in find_method(step, entry["name"]).parameters]
    return paths


def _space(name: str, document: Mapping[str, Any], origins: Origins) -> Space:
    require_known("key {} in a space", document, _KEYS)
    given = {key: value for key, value in document.items() if value is not None}
    if "learner" not in given:
        raise InputError("A space needs a learner, such as 'learner: {name: adaboost}'.")
    automatic = tuple(step for step in _AUTOMATIC_STEPS if given.get(step) == AUTO)
    steps = {
        step: parse_step(step, given[step], origins)
        for step in STEPS
        if step in given and step not in automatic
    }
    learners = [alternative.method for alternative in steps["learner"]]
    if any(all(step in learner.replaces for learner in learners) for step in steps):
        raise InputError(
            f"{learners[0].name} learns from whole patients: remove the strategy and oversampler."
        )
    settings = {key: _setting(key, given[key]) for key in _SETTINGS if key in given}
    settings["input"] = _input(settings.get("input"), learners)
    return Space(name, steps, automatic, **settings)


def _setting(key: str, written: Any) -> Any:
    readers: dict[str, Callable[[Any], Any]] = {
        "description": str,
        "objective": parse_objective,
        "enqueue": _enqueue,
        "limits": _limits,
    }
    if key in readers:
        return readers[key](written)
    try:
        return checked_value(_SETTINGS[key], written, strict=True)
    except InputError as error:
        raise InputError(f"{key}: {error}") from None


def _enqueue(written: Any) -> tuple[Params, ...]:
    entries = written if isinstance(written, list | tuple) else [written]
    if not all(isinstance(entry, Mapping) for entry in entries):
        raise InputError("enqueue is a list of configurations, as in 'enqueue: [{depth: 2}]'.")
    return tuple(_by_path(entry) for entry in entries if written)


def _by_path(configuration: Mapping[Any, Any]) -> Params:
    """A configuration with ``learner.depth: 2`` in place of ``learner: {depth: 2}``."""
    flat: dict[str, Any] = {}
    for key, value in configuration.items():
        if key in STEPS:
            settings = value if isinstance(value, Mapping) else {"name": value}
            flat |= {f"{key}.{name}": each for name, each in settings.items()}
        else:
            flat[str(key)] = value
    return {path: as_value(value) for path, value in flat.items()}


def _limits(written: Any) -> dict[Cost, float]:
    if not isinstance(written, Mapping):
        raise InputError("limits gives each figure its bound, as in 'limits: {megabytes: 20}'.")
    require_known("key {} in limits", written, get_args(Cost))
    for name, most in written.items():
        if type(most) not in (int, float) or not 0 < most < math.inf:
            raise InputError(f"The limit of {name} must be a number above 0; got {most!r}.")
    return {name: float(most) for name, most in written.items()}


def _input(stated: Input | None, methods: list[Method]) -> Input:
    """What the learners take. A built-in one of images needs no ``input`` to say so."""
    has_script = any(each.name.startswith(COMMAND_PREFIX) for each in methods)
    usual: Input = "table" if has_script else "numbers"
    taken = stated or ("images" if any(each.abilities.images for each in methods) else usual)
    if has_script and taken == "images":
        raise InputError("A script opens image files itself. Give its space 'input: paths'.")
    if taken in ("table", "paths") and not any(method.is_own for method in methods):
        raise InputError(f"'input: {taken}' is for a learner of your own, and this space has none.")
    for method in methods:
        allowed = ["images"] if method.abilities.images else ["numbers", "table"]
        if not method.is_own and taken not in allowed:
            raise InputError(f"{method.name} cannot take 'input: {taken}'. Sweep it by itself.")
    return taken


@dataclass(frozen=True)
class Shape:
    """What the ``auto`` steps of a space need to know about a cohort.

    Attributes:
        has_several_rows: Some visit has more than one row.
        has_telling_row_labels: Some visit has both sick and healthy rows.
        has_later_visits: Some patient returns.
    """

    has_several_rows: bool
    has_telling_row_labels: bool
    has_later_visits: bool = False


def shaped_for(space: Space, shape: Shape) -> Space:
    """The space with alternatives in place of each step that is ``auto``."""
    steps = dict(space.steps)
    for step in space.automatic:
        if written := _automatic_alternatives(step, shape):
            steps[step] = parse_step(step, written, Origins())
    in_order = {step: steps[step] for step in STEPS if step in steps}
    return replace(space, steps=in_order, automatic=())


def _automatic_alternatives(step: Step, shape: Shape) -> list[Any]:
    """The alternatives that ``auto`` stands for at a step, on a cohort of that shape.

    Quick and dependable ones come first, since a space's defaults are tried in this order.
    """
    if step == "strategy":
        tolerance = {"name": "fp-tolerance", "gamma": {"low": 0.01, "high": 1.0, "log": True}}
        return [tolerance, "sil"] if shape.has_telling_row_labels else ["sil"]
    if step == "context":
        alone = ["summary", "none", "relative"] if shape.has_several_rows else []
        return [HISTORY, *(alone or ["none"])] if shape.has_later_visits else alone
    if not shape.has_several_rows:
        return []
    return [
        {"name": "soft", "temperature": {"low": 0.2, "high": 3.0, "log": True}},
        {"name": "top-k", "k": {"low": 2, "high": 8, "log": True}},
        "max",
    ]
