"""YAML as a space's file holds it, and as ``--set`` takes it."""

from collections.abc import Iterable
from typing import Any

from cadsearch.errors import InputError

_MOST_NESTING = 8


def parse_yaml(text: str) -> Any:
    """Parse YAML 1.2, in which ``1e-3`` is a number and a repeated key is an error."""
    from ruamel.yaml import YAML, YAMLError  # which scoring has no time to import

    try:
        _require_modest_structure(YAML(typ="safe", pure=True).parse(text))
        return YAML(typ="safe", pure=True).load(text)
    except (YAMLError, ValueError, TypeError) as error:
        mark = getattr(error, "problem_mark", None)
        place = f" at line {mark.line + 1}, column {mark.column + 1}" if mark else ""
        problem = str(getattr(error, "problem", None) or error).rstrip(".")
        raise InputError(f"Cannot read the YAML{place}: {problem}.") from None


def parse_assignment(assignment: str) -> tuple[str, Any]:
    path, equals, value = assignment.partition("=")
    if not (path.strip() and equals and value.strip()):
        raise InputError(f"Write PATH=VALUE, such as learner.depth=2; got {assignment!r}.")
    return path.strip(), parse_yaml(value)


def _require_modest_structure(parsed: Iterable[Any]) -> None:
    """Refuse YAML that nests too deeply, or whose aliases multiply.

    An alias may repeat a range or a list, but not something that holds aliases itself.
    """
    from ruamel.yaml import events

    open_anchors: list[str | None] = []
    holding_aliases: set[str | None] = set()
    for event in parsed:
        if isinstance(event, events.CollectionStartEvent):
            open_anchors.append(event.anchor)
        elif isinstance(event, events.CollectionEndEvent):
            open_anchors.pop()
        elif isinstance(event, events.AliasEvent):
            holding_aliases.update(open_anchors)
            if event.anchor in holding_aliases:
                raise ValueError("an alias may not refer to a part that holds another alias")
        if len(open_anchors) > _MOST_NESTING:
            raise ValueError(f"it nests deeper than {_MOST_NESTING} levels")
