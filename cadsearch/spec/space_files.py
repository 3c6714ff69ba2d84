"""Finding and reading search spaces: the built-in ones, and users' YAML files."""

from collections.abc import Mapping
from importlib import resources
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, YAMLError, events

from cadsearch.errors import InputError, suggestion

Source = str | Path | Mapping[str, Any]

MOST_BYTES = 100_000
MOST_NESTING = 8


def built_in_spaces() -> dict[str, str]:
    """The text of each built-in space, by name."""
    files = sorted(resources.files("cadsearch.search_spaces").iterdir(), key=lambda f: f.name)
    return {
        file.name.removesuffix(".yaml"): file.read_text("utf-8")
        for file in files
        if file.name.endswith(".yaml")
    }


def descriptions() -> dict[str, str]:
    """The description of each built-in space, by name."""
    return {name: parse_yaml(text)["description"] for name, text in built_in_spaces().items()}


def space_name(source: Source) -> str:
    return str(source.get("name", "own")) if isinstance(source, Mapping) else Path(source).stem


def space_word(source: Source) -> str:
    """A space that came from Python has no name on a command line."""
    return "SPACE" if isinstance(source, Mapping) else str(source)


def space_text(source: str | Path) -> tuple[str, str]:
    """The name and text of a built-in space or a file."""
    built_in, path = built_in_spaces(), Path(source)
    if isinstance(source, str) and source in built_in:
        return source, built_in[source]
    if not path.is_file():
        raise InputError(
            f"{str(source)!r} is neither a built-in space nor a file. "
            f"{suggestion(str(source), built_in, most=len(built_in))}"
        )
    if path.stat().st_size > MOST_BYTES:
        raise InputError(f"{path} is larger than a space may be, {MOST_BYTES:,} bytes.")
    try:
        return path.stem, path.read_text("utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None


def parse_yaml(text: str) -> Any:
    """YAML 1.2, in which ``1e-3`` is a number and a repeated key is an error."""
    try:
        _require_modest_structure(text)
        return YAML(typ="safe", pure=True).load(text)
    except (YAMLError, ValueError, TypeError) as error:
        mark = getattr(error, "problem_mark", None)
        place = f" at line {mark.line + 1}, column {mark.column + 1}" if mark else ""
        problem = str(getattr(error, "problem", None) or error).rstrip(".")
        raise InputError(f"Cannot read the YAML{place}: {problem}.") from None


def parse_document(text: str) -> dict[str, Any]:
    document = parse_yaml(text)
    if not isinstance(document, Mapping):
        raise InputError("A space is a mapping of keys. See one with: cadsearch spaces fpt-svm")
    return dict(document)


def _require_modest_structure(text: str) -> None:
    """An alias may repeat a range or a list, but not something that holds aliases itself."""
    open_anchors: list[str | None] = []
    holding_aliases: set[str | None] = set()
    for event in YAML(typ="safe", pure=True).parse(text):
        if isinstance(event, events.CollectionStartEvent):
            open_anchors.append(event.anchor)
        elif isinstance(event, events.CollectionEndEvent):
            open_anchors.pop()
        elif isinstance(event, events.AliasEvent):
            holding_aliases.update(open_anchors)
            if event.anchor in holding_aliases:
                raise ValueError("an alias may not refer to a part that holds another alias")
        if len(open_anchors) > MOST_NESTING:
            raise ValueError(f"it nests deeper than {MOST_NESTING} levels")
