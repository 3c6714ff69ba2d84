"""Changing a space without editing its file: ``--set learner.depth=2``."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from cadsearch.errors import InputError, suggestion
from cadsearch.spec.methods import find_method
from cadsearch.spec.methods.method import STEPS, Step
from cadsearch.spec.own_learners import Origins
from cadsearch.spec.space import AUTO, Space
from cadsearch.spec.space_files import Source, parse_document, parse_yaml, space_name, space_text
from cadsearch.spec.space_schema import TOP_LEVEL_KEYS, parse_space, step_entries


def load_space(source: Source, overrides: Mapping[str, Any] | None = None) -> Space:
    origins, text = Origins(), None
    if not isinstance(source, Mapping):
        text = space_text(source)[1]
        # A file that is named on the command line may also be in the current folder.
        origins.folders = [Path(source).parent, *[Path()] * ("learner.name" in (overrides or {}))]
    try:
        document = origins.as_document(source) if text is None else parse_document(text)
        if text is None:
            document.pop("name", None)
        # Methods change first, so that their parameters can be set in any order.
        for path in sorted(overrides or {}, key=lambda path: not path.endswith(".name")):
            _override(document, path, (overrides or {})[path])
        return parse_space(space_name(source), document, origins)
    except InputError as error:
        place = "the space" if text is None else f"the space {source}"
        raise InputError(f"In {place}: {error}") from None


def parse_assignment(assignment: str) -> tuple[str, Any]:
    path, equals, value = assignment.partition("=")
    if not (path.strip() and equals and value.strip()):
        raise InputError(f"Write PATH=VALUE, such as learner.depth=2; got {assignment!r}.")
    return path.strip(), parse_yaml(value)


def paths_meant(name: str, space: Space) -> list[str]:
    """What ``name`` sets in this space: itself, nothing, or a bare parameter in any step."""
    if name in TOP_LEVEL_KEYS or name in (f"{step}.name" for step in STEPS):
        return [name]
    known = {a.path(parameter) for a in space.alternatives for parameter in a.parameters}
    return sorted(path for path in known if name in (path, path.partition(".")[2]))


def _override(document: dict[str, Any], path: str, value: Any) -> None:
    if path in TOP_LEVEL_KEYS:
        document[path] = value
        return
    head, _, parameter = path.partition(".")
    step = next((step for step in STEPS if step == head), None)
    if step is None:
        raise InputError(f"Cannot set {path!r}. {suggestion(path, _paths(document))}")
    entries = _entries(document, step)
    if parameter == "name":
        names = value if isinstance(value, list) else [value]
        document[step] = [_renamed(step, entries, str(name)) for name in names]
        return
    takers = [entry for entry in entries if _takes(step, entry["name"], parameter)]
    if document.get(step) == AUTO:
        raise InputError(f"Cannot set {path!r} while {step} is auto. Set {step}.name too.")
    if not takers:
        raise InputError(f"Cannot set {path!r}. {suggestion(path, _paths(document))}")
    for entry in takers:
        entry[parameter] = value
    document[step] = entries


def _entries(document: Mapping[str, Any], step: Step) -> list[dict[str, Any]]:
    written = document.get(step)
    return step_entries(step, written) if written and written != AUTO else []


def _renamed(step: Step, entries: list[dict[str, Any]], name: str) -> dict[str, Any]:
    """The alternative of that name if the space has one, else the method with its defaults."""
    return next((entry for entry in entries if entry["name"] == name), {"name": name})


def _takes(step: Step, name: str, parameter: str) -> bool:
    method = find_method(step, name)
    return parameter in method.parameters or method.is_own


def _paths(document: Mapping[str, Any]) -> list[str]:
    return [f"{step}.name" for step in STEPS] + [
        f"{step}.{parameter}"
        for step in STEPS
        for entry in _entries(document, step)
        for parameter in find_method(step, entry["name"]).parameters
    ]
