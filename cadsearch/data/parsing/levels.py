"""Reading a column's cells as a category, so that no format or tool changes a level."""

import re
import unicodedata
from collections.abc import Collection
from typing import Final

import numpy as np

from cadsearch.arrays import Floats
from cadsearch.data.categories import Category, level_code, level_key
from cadsearch.data.parsing.cells import is_blank, restore, shown
from cadsearch.data.parsing.table import TextColumn

NUMBER: Final = r"[+-]?((\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?|inf|infinity)"
EXACT_BELOW: Final = 2.0**24  # float32 holds every smaller whole number

_NUMBER: Final = re.compile(NUMBER, re.IGNORECASE | re.ASCII)
_LONG_CODE: Final = re.compile(r"[1-9]\d{15,}")  # more digits than float64 holds


def number_in(cell: str) -> float | None:
    text = cell.strip("'").replace("−", "-")
    return float(text.replace(",", ".")) if _NUMBER.fullmatch(text) else None


def level_in(cell: str) -> str:
    """The level that a cell holds, or "" for a gap. ``2``, ``2.0`` and ``2,0`` are one level."""
    cell = " ".join(unicodedata.normalize("NFKC", cell).replace("\0", " ").split())
    if is_blank(cell.strip("'")):
        return ""
    if (number := number_in(cell)) is None or _LONG_CODE.fullmatch(cell):
        return restore(cell)
    short = np.float32(number) if abs(number) < EXACT_BELOW else number
    return str(int(short)) if short.is_integer() else str(short)


def as_levels(column: TextColumn, gap_codes: Collection[str]) -> TextColumn:
    """Each level in the first of its spellings by the alphabet, and "" for every gap."""
    column = column.respelled(level_in)
    spelling = {level_key(level): level for level in sorted(column.values, reverse=True)}
    spelling |= dict.fromkeys(gap_codes, "")
    return column.respelled(lambda level: spelling[level_key(level)])


def encoded(name: str, levels: TextColumn) -> tuple[Category, Floats]:
    """The category, and each row's code."""
    level_of_code: dict[float, str] = {}
    for level in sorted(filter(None, levels.values), key=level_key):
        if (other := level_of_code.setdefault(level_code(level), level)) != level:
            raise levels.error(
                levels.first_row(level),
                f"the levels {shown(other)} and {shown(level)} happen to have the same code, and "
                "could not be told apart. Spell one of them otherwise.",
            )
    codes = np.array([level_code(level) if level else np.nan for level in levels.values])
    return Category(name, tuple(level_of_code.values())), codes[levels.codes]
