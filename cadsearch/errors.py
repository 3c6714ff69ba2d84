"""The errors that cadsearch raises on purpose, and the checks that several layers share."""

from collections.abc import Collection, Iterable, Sequence
from difflib import get_close_matches
from importlib.util import find_spec

_MODULES_OF_EXTRA = {
    "rbm": ("torch",),
    "imaging": ("skimage", "pydicom", "imagecodecs"),
    "embed": ("skimage", "pydicom", "imagecodecs", "torch", "transformers"),
    "postgres": ("psycopg2",),
}


class CadsearchError(Exception):
    """Work that could not be completed. The message names the cause and the remedy."""


class InputError(CadsearchError, ValueError):
    """A file, option or search space that cannot be used as given."""


class NoUsableTrial(CadsearchError):
    """The sweep ran, but none of its trials can win."""


def suggestion(typed: str, known: Iterable[str], most: int = 12) -> str:
    """A sentence that offers the known name nearest to ``typed``, or else lists the names."""
    names = {name.casefold(): name for name in known}
    if nearest := get_close_matches(typed.casefold(), names, n=1):
        return f"Did you mean {names[nearest[0]]!r}?"
    return f"Choose from: {listed(list(names.values()), most)}."


def require_known(what: str, names: Iterable[object], known: Collection[str]) -> None:
    """Refuse the first of the names that is not known. ``what`` has ``{}`` in the name's place."""
    for name in names:
        if name not in known:
            unknown = what.replace("{}", repr(name))
            raise InputError(f"There is no {unknown}. {suggestion(str(name), known)}")


def listed(items: Sequence[str], most: int = 12) -> str:
    more = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(items[:most]) + more


def require_extra(extra: str, needed_by: str) -> None:
    """Refuse, before any work starts, a feature whose optional packages are not installed."""
    if not all(find_spec(module) for module in _MODULES_OF_EXTRA[extra]):
        raise InputError(
            f"{needed_by} needs the {extra} extra. "
            f"In cadsearch's source folder, run: pip install '.[{extra}]'"
        )
