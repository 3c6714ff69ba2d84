"""What a column with text in it is. Only counts decide, so the order of the rows cannot."""

import re
from collections import Counter
from collections.abc import Callable
from enum import Enum
from typing import Final

import numpy as np

from cadsearch.arrays import Indices, Mask
from cadsearch.data.parsing.levels import EXACT_BELOW, number_in
from cadsearch.data.parsing.numbers import LIMIT_SIGN, NUMBER_WORDS
from cadsearch.data.parsing.table import TextColumn

MAX_LEVELS: Final = 100
GROUPED: Final = re.compile(r"[+-]?\d{1,3}([.,'\u2019\s]\d{3})+([.,]\d+)?")
WITH_UNIT: Final = re.compile(r"[+-]?\d+([.,]\d+)?\s?(?P<unit>(%|°|[^\W\d])[^\s\d]{0,9}[23]?)")

_FEW_NUMBERS: Final = 5  # as many as may be grades or stages among words
_LONGEST_LEVEL: Final = 100
_MONTH: Final = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATE: Final = re.compile(  # 1:32 is a titre
    r"(\d{4}([-/.])\d\d?\2\d\d?|\d\d?([-/.])\d\d?\3(\d{4}|\d\d)|(?!1:\d+$)\d\d?:\d\d(:\d\d)?"
    r"|(19|20)\d\d[-/](0\d|1[012])|\d\d?/(19|20)\d\d"
    rf"|(\d\d?[-/. ]*)?{_MONTH}[-/. ]*(\d\d?,? )?(\d{{4}}|\d\d))([t :.].*)?",
    re.IGNORECASE,
)
_PATH: Final = re.compile(
    r"(~?/|\.\.?[/\\]|[a-z]:[/\\]|\\\\|\w+://)\w.*"
    r"|.+\.(dcm|nii|nrrd|mh[ad]|png|jpe?g|tiff?|pgm|bmp|svs|gz|zip|txt|csv|json|xml|pdf|np[yz]|mat"
    r"|h5|edf|wav|dat)",
    re.IGNORECASE,
)


class Kind(Enum):
    """What a column holds. The value is what a message calls such columns."""

    NUMBER = "numbers"
    CATEGORY = "categories"
    CONSTANT = "constant text"
    DATE = "dates or times"
    PATH = "paths"
    ID = "ids, or other text that few patients share"
    FREE_TEXT = f"free text, or over {MAX_LEVELS} different values"
    STRAY = "numbers with text among them"


def is_measured(numbers: np.ndarray, words: TextColumn) -> bool:
    """Whether the numbers make the column, and its text is stray.

    Args:
        numbers: The column's plain numbers.
        words: Its other cells, with "" for gaps and plain numbers.
    """
    numbers = numbers[np.isfinite(numbers)]
    counts = np.bincount(words.codes, minlength=len(words.values))
    is_word = _where(words, lambda text: text and text.casefold() not in NUMBER_WORDS)
    is_numeric = _where(words, GROUPED.fullmatch) | _with_one_unit(words)
    if len(numbers):  # without any, <40 and >60 are bands
        is_numeric |= _where(words, _is_limit)
    is_word &= ~is_numeric
    if len(numbers) + counts[is_numeric].sum() >= counts[is_word].sum():
        return True
    is_varied = len(np.unique(numbers)) > max(is_word.sum(), _FEW_NUMBERS)
    return bool(is_varied or has_long_numbers(numbers))


def has_long_numbers(numbers: np.ndarray) -> bool:
    """Whether some numbers are so large that single precision may have merged them."""
    return bool((np.abs(numbers[np.isfinite(numbers)]) >= EXACT_BELOW).any())


def kind_of(levels: TextColumn, patients: Indices, has_values: Mask) -> Kind:
    """The kind of a column of text.

    ``has_values`` is false for the empty rows that stand for patients without candidates.
    """
    is_level = _where(levels, bool)
    filled = is_level[levels.codes]
    if is_level.sum() == 1 and filled[has_values].all():  # with gaps, it is a box that was ticked
        return Kind.CONSTANT
    for kind, pattern in ((Kind.DATE, _DATE), (Kind.PATH, _PATH)):
        if 2 * _where(levels, pattern.fullmatch)[levels.codes].sum() >= filled.sum():
            return kind
    pairs = np.unique(patients[filled] * len(levels.values) + levels.codes[filled])
    patients_with = np.bincount(pairs % len(levels.values))
    if 2 * (patients_with == 1).sum() > len(pairs):
        return Kind.ID
    if is_level.sum() > MAX_LEVELS or max(map(len, levels.values)) > _LONGEST_LEVEL:
        return Kind.FREE_TEXT
    return Kind.CATEGORY


def is_date_or_free_text(text: str) -> bool:
    is_unbroken_date = re.fullmatch(r"(19|20)\d\d[01]\d[0-3]\d", text)
    return bool(_DATE.fullmatch(text) or is_unbroken_date) or len(text) > _LONGEST_LEVEL


def _with_one_unit(words: TextColumn) -> Mask:
    """Whether each value is one of many different numbers with the same unit.

    Examples are 45% and 12 mg. A few values such as 2a and 2b are levels.
    """
    found = map(WITH_UNIT.fullmatch, words.values)
    units = [match and match["unit"].casefold() for match in found]
    counts = Counter(filter(None, units))
    return np.array([counts[unit or ""] > 2 * _FEW_NUMBERS for unit in units], bool)


def _is_limit(text: str) -> bool:
    return number_in(re.sub(LIMIT_SIGN, "", text)) is not None


def _where(column: TextColumn, test: Callable[[str], object]) -> Mask:
    """Whether each distinct value passes the test."""
    return np.array([bool(test(value)) for value in column.values], bool)
