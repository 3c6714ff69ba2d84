"""Keeping text from running as a spreadsheet formula, in a way that reading undoes."""

import re

_FORMULA = re.compile(r"['\s]*[=+\-@]")
_NUMBER = re.compile(r"[+-]?(\d+(\.\d*)?|\.\d+)([eE][+-]?\d+)?")


def defuse(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would run."""
    return f"'{text}" if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text


def restore(text: str) -> str:
    """The inverse of ``defuse``."""
    return text[1:] if text.startswith("'") and defuse(text[1:]) == text else text
