"""Errors and warnings that name keywords in Python, and flags on the command line.

Messages are written, and stored, with flags. They are reworded only as they leave a public call.
"""

import logging
import re
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from functools import cache
from pathlib import Path

from cadsearch.environment import set_to
from cadsearch.errors import CadsearchError
from cadsearch.spec.arguments import flag
from cadsearch.spec.options import SWEEP_OPTIONS, TrustOptions

_QUOTED = r"""(?<!\w)(?:'.*?'|".*?"|`.*?`)(?!\w)"""
_WORD = r"\S*[^\s.,;:)]"  # without the punctuation that follows it
_COMMAND = rf"\b(?:cadsearch|mlflow|ray|hf|pip)(?:[ ](?:{_QUOTED}|{_WORD}|\.(?=[ ]--)))+"
_PIECE = re.compile(
    rf"""
    {_QUOTED} | {_COMMAND} |
    (?P<verb>\b(?i:add:?|pass|use)[ ])?
    (?<![^\s(]) (?P<flag>--[a-z][a-z-]*)
    (?: [ ] (?!--|\(|(?:and|or|to|if|for|with)\b) (?P<value>
        {_QUOTED} | none\b
        | (?=[A-Z]+\b|\S*[\d_=*]|\S*[,./]\w) {_WORD}           # no word of prose looks like it
        | (?(verb) {_WORD} | {_WORD} (?=[ ](?:does|needs)[ ]))  # add --by sex; --by sex needs
    ))?
    """,
    re.VERBOSE,
)
_AS_PYTHON = re.compile(rf"{_QUOTED}|[A-Z]+|-?(?:0|[1-9]\d*)(?:\.\d+)?")

_DEFAULTS = {
    name: field.default
    for group in (*SWEEP_OPTIONS, TrustOptions)
    for name, field in group.model_fields.items()
}

_keywords: ContextVar[Mapping[str, str] | None] = ContextVar("keywords", default=None)


def naming_flags() -> AbstractContextManager[None]:
    """Leave messages as they are written, even those of the public functions that are called."""
    return set_to(_keywords, {})


@contextmanager
def naming_keywords(**own_defaults: object) -> Iterator[None]:
    """Reword the errors that the block raises, and what it logs.

    ``own_defaults`` are those of a function's parameters that are not shared options.
    """
    if _keywords.get() == {}:
        yield
        return
    keywords = _keywords_by_flag(_DEFAULTS | own_defaults)
    _filter_loggers()
    try:
        with set_to(_keywords, keywords):
            yield
    except CadsearchError as error:
        if error.args and isinstance(error.args[0], str):
            error.args = (_reworded(error.args[0], keywords), *error.args[1:])
        raise


def _keywords_by_flag(defaults: Mapping[str, object]) -> dict[str, str]:
    """Such as ``holdout=`` for ``--holdout``, and ``prune=False`` for ``--no-prune``."""
    keywords = {}
    for name, default in defaults.items():
        keywords[flag(name)] = f"{name}=True" if isinstance(default, bool) else f"{name}="
        if default is True:
            keywords[flag(f"no_{name}")] = f"{name}=False"
    return keywords


def _reworded(message: str, keywords: Mapping[str, str]) -> str:
    """The message with keywords for flags. Quotations, commands and unknown flags are left."""

    def reword(piece: re.Match[str]) -> str:
        keyword = keywords.get(piece["flag"])
        if keyword is None:
            return piece[0]
        value = piece["value"]
        if value is None and message.startswith(":", piece.end()):
            keyword = keyword.removesuffix("=")
        elif value is not None and not keyword.endswith("="):
            keyword += f" {value}"
        elif value is not None:
            keyword += value if _AS_PYTHON.fullmatch(value) else repr(value)
        if value is not None and message.startswith(" --", piece.end()):
            keyword += ","
        return (piece["verb"] or "") + keyword

    return _PIECE.sub(reword, message)


def _reword_record(record: logging.LogRecord) -> bool:
    if keywords := _keywords.get():
        record.msg = _reworded(record.getMessage(), keywords)
        record.args = ()
    return True


@cache
def _filter_loggers() -> None:
    """Filter each module's logger, since a parent's filter does not see its children's records."""
    package = Path(__file__).parents[1]
    for file in package.rglob("*.py"):
        module = file.relative_to(package.parent).with_suffix("")
        logging.getLogger(".".join(module.parts)).addFilter(_reword_record)
