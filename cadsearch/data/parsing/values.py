"""A column's cells as levels or as gaps, and which kind of values it holds."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from enum import Enum
from typing import Final

import numpy as np
import pandas as pd

from cadsearch.arrays import Floats, Indices, Mask
from cadsearch.data.cohort import Category, level_code, level_key
from cadsearch.data.parsing.table import SourceTable, TextColumn, is_blank, restore, shown

_EXACT_BELOW: Final = 2.0**24  # float32 holds every smaller whole number
_NUMBER: Final = re.compile(r"(?ai)[+-]?((\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?|inf|infinity)")
_LONG_CODE: Final = re.compile(r"[1-9]\d{15,}")  # more digits than float64 holds
# As 0231, 412.10 and 1,3 are.
_CODE: Final = re.compile(r"0\d+(\.\d+)?|\d+\.\d*[1-9]\d*0|\d+,\d*[1-9]\d*")
_FINAL_STOP: Final = re.compile(r"(?<=[^\W\d]{2})[.,;]$")
_SYNONYMS: Final = {"yes": "true", "true": "yes", "no": "false", "false": "no"}

# Among numbers these words are numbers, and among other words they are levels.
NUMBER_WORDS: Final = {"none": np.nan, "true": 1.0, "false": 0.0}
FLAG_WORDS: Final = NUMBER_WORDS | {"yes": 1.0, "no": 0.0}  # for a model that knows only 0 and 1
LIMIT_SIGN: Final = re.compile(r"^([<>]=?|[≤≥])\s*")  # of what a laboratory could not measure

MAX_LEVELS: Final = 100
GROUPED: Final = re.compile(r"[+-]?\d{1,3}([.,'\u2019\s]\d{3})+([.,]\d+)?")
WITH_UNIT: Final = re.compile(r"[+-]?\d+([.,]\d+)?\s?(?P<unit>(%|°|[^\W\d])[^\s\d]{0,9}[23]?)")

_FEW_NUMBERS: Final = 5  # as many as may be grades or stages among words
_LONGEST_LEVEL: Final = 100
_MONTH: Final = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
DATE: Final = re.compile(  # 1:32 is a titre
    r"(\d{4}([-/.])\d\d?\2\d\d?|\d\d?([-/.])\d\d?\3(\d{4}|\d\d)|(?!1:\d+$)\d\d?:\d\d(:\d\d)?"
    r"|(19|20)\d\d[-/](0\d|1[012])|\d\d?/(19|20)\d\d"
    rf"|(\d\d?[-/. ]*)?{_MONTH}[-/. ]*(\d\d?,? )?(\d{{4}}|\d\d))([t :.].*)?",
    re.IGNORECASE,
)
_SERIALS: Final = (7_306, 51_136)  # of the years 1920 and 2040
_RECENT_SERIAL: Final = 34_700  # of 1995. Hardly a measurement lies wholly between that and 2040.
_NAMES_A_DATE: Final = re.compile(
    r"(?i:(?<!candi)(?<!up)(?<!exu)date|datum|fecha|^born|^birth$|(?<![a-z])(dob|dt))(?![a-z])"
)
_NO_DAYS: Final = (99_999, 999_999, 2_958_465, 19_000_101, 99_991_231, 99_999_999)  # stand-ins
_PATH: Final = re.compile(
    r"(~?/|\.\.?[/\\]|[a-z]:[/\\]|\\\\|\w+://)\w.*"
    r"|.+\.(dcm|nii|nrrd|mh[ad]|png|jpe?g|tiff?|pgm|bmp|svs|gz|zip|txt|csv|json|xml|pdf|np[yz]|mat"
    r"|h5|edf|wav|dat)",
    re.IGNORECASE,
)


def number_in(cell: str) -> float | None:
    text = cell.strip("'").replace("−", "-")
    return float(text.replace(",", ".")) if _NUMBER.fullmatch(text) else None


def level_in(cell: str) -> str:
    """The plainest spelling of a cell, or "" for a gap. ``02``, ``2.0`` and ``2,0`` are ``2``."""
    cell = _tidied(cell)
    if (number := number_in(cell)) is None or _LONG_CODE.fullmatch(cell):
        return cell
    short = np.float32(number) if abs(number) < _EXACT_BELOW else number
    return str(int(short)) if short.is_integer() else str(short)


def _tidied(cell: str) -> str:
    cell = " ".join(unicodedata.normalize("NFKC", cell).replace("\0", " ").split())
    return "" if is_blank(cell.strip("'")) else restore(cell)


def as_levels(
    column: TextColumn, gap_codes: Collection[str], known: Collection[float] = ()
) -> tuple[TextColumn, bool]:
    """The column with one spelling for each level and "" for every gap, and whether it had others.

    Words that differ by case or a final stop are one level. Numbers that are spelled apart, as
    ``0231`` and ``231`` are, stay apart. A level takes the spelling that a model knows, if its
    code is among those ``known``.
    """
    column = column.respelled(
        lambda x: "" if gap_codes and code_key(x) in gap_codes else _tidied(x)
    )
    keys = set(map(level_key, column.values))
    spellings = Counter(level_in(key) for key in keys if number_in(key) is not None)

    def settled(level: str) -> str:
        if not level or (known and level_code(level) in known):
            return level
        if number_in(level) is None:
            bare = _FINAL_STOP.sub("", level)
            others = [bare, f"{level}.", _SYNONYMS.get(level_key(level), level)]
            if level.endswith("%") and (percent := number_in(level[:-1])) is not None:
                others.append(level_in(str(percent / 100)))
            usual = bare if level_key(bare) in keys else level
        elif spellings[level_in(level_key(level))] == 1:
            plain = level_in(level)
            others = [plain, plain.replace(".", ","), *map(plain.zfill, range(2, 10))]
            if "." in plain:
                others.append(f"{plain}0")
            usual = level if _CODE.fullmatch(level) else plain
        else:
            return level
        return next((x for x in others if known and level_code(x) in known), usual)

    levels = column.respelled(settled)
    first = {level_key(level): level for level in sorted(levels.values, reverse=True)}
    levels = levels.respelled(lambda level: first[level_key(level)])
    return levels, len(levels.values) < len(column.values)


def encoded(name: str, levels: TextColumn) -> tuple[Category, Floats]:
    """The category, and each row's code."""
    level_of_code: dict[float, str] = {}
    codes = {level: level_code(level) for level in filter(None, levels.values)}
    for level in sorted(codes, key=level_key):
        other = level_of_code.setdefault(codes[level], level)
        if other != level:
            raise levels.refusal(
                level,
                f"the levels {shown(other)} and {shown(level)} happen to have the same code, and "
                "could not be told apart. Spell one of them otherwise.",
            )
    by_value = np.array([codes.get(level, np.nan) for level in levels.values])
    return Category(name, tuple(level_of_code.values())), by_value[levels.codes]


@dataclass(frozen=True, eq=False)
class GapCodes:
    """The codes that mean a missing value, held as ``code_key`` spells them.

    Attributes:
        declared: As ``--missing-values`` takes them, with each column under its own name.
        everywhere: The codes for all columns.
        by_position: Those for one column.
    """

    declared: tuple[str, ...] = ()
    everywhere: frozenset[str] = frozenset()
    by_position: Mapping[int, set[str]] = field(default_factory=dict)

    @classmethod
    def of(
        cls, declared: Iterable[str], table: SourceTable, features: Mapping[str, int]
    ) -> "GapCodes":
        """The declared codes, matched to a table's columns.

        ``features`` has the positions of a model's columns, which the table may spell otherwise.
        """
        declared = tuple(dict.fromkeys(declared))
        everywhere = set()
        by_position = defaultdict(set)
        for column, code in map(split_code, declared):
            if column is None:
                everywhere.add(code_key(code))
            elif (position := features.get(column, table.find(column))) is not None:
                by_position[position].add(code_key(code))
        return cls(declared, frozenset(everywhere), dict(by_position))

    def at(self, position: int) -> frozenset[str]:
        return self.everywhere.union(self.by_position.get(position, ()))


def split_code(declared: str) -> tuple[str | None, str]:
    """The column that a code is for, if it names one, and the code."""
    column, _, code = declared.rpartition("=")
    return (column.strip(), code.strip()) if column.strip("<> ") else (None, declared.strip())


def code_key(cell: str) -> str:
    """The form in which codes are compared: ``999.0`` is ``999``, ``Unknown`` is ``unknown``."""
    return level_key(level_in(cell))


class CellKind(Enum):
    """What a column holds. The value is what a message calls such columns."""

    NUMBER = "numbers"
    CATEGORY = "categories"
    CONSTANT = "constant text"
    DATE = "dates or times"
    PATH = "paths"
    ID = "ids, or other text that few patients share"
    FREE_TEXT = f"free text, or over {MAX_LEVELS} different values"
    STRAY = "numbers with text among them"


def has_stray_text(numbers: np.ndarray, words: Mapping[str, int]) -> bool:
    """Whether a column is one of numbers, in which the text is a mistake.

    It has these plain numbers, and so many cells of each of these other texts.
    """
    numbers = numbers[np.isfinite(numbers)]
    units = {x: found["unit"].casefold() for x in words if (found := WITH_UNIT.fullmatch(x))}
    # Many such as 12 mg are quantities, and a few such as 2a and 2b are levels.
    sharing = Counter(units.values())
    numeric = {word for word in units if sharing[units[word]] > 2 * _FEW_NUMBERS}
    numeric.update(filter(GROUPED.fullmatch, words))
    if len(numbers):  # without any, <40 and >60 are bands
        numeric.update(x for x in words if number_in(LIMIT_SIGN.sub("", x)) is not None)
    others = [x for x in words.keys() - numeric if x.casefold() not in NUMBER_WORDS]
    if len(numbers) + sum(words[x] for x in numeric) >= sum(words[x] for x in others):
        return True
    return len(np.unique(numbers)) > max(len(others), _FEW_NUMBERS) or has_long_numbers(numbers)


def has_long_numbers(numbers: np.ndarray) -> bool:
    """Whether some numbers are so large that single precision may have merged them."""
    return bool(np.isfinite(numbers[np.abs(numbers) >= _EXACT_BELOW]).any())


def kind_of(levels: TextColumn, patients: Indices, has_values: Mask) -> CellKind:
    """The kind of a column of text.

    ``has_values`` is false for the empty rows that stand for patients without candidates.
    """
    is_level = levels.where(bool)
    filled = is_level[levels.codes]
    counts = np.bincount(levels.codes)
    if is_level.sum() == 1 and filled[has_values].all():  # with gaps, it is a box that was ticked
        return CellKind.CONSTANT
    for kind, pattern in ((CellKind.DATE, DATE), (CellKind.PATH, _PATH)):
        if 2 * counts[levels.where(pattern.fullmatch)].sum() >= counts[is_level].sum():
            return kind
    somebody = np.empty(len(counts), np.intp)
    somebody[levels.codes] = patients
    is_shared = np.bincount(levels.codes, somebody[levels.codes] != patients) > 0
    if unshared := np.sum(is_level & ~is_shared):
        pairs = pd.unique(patients[filled] * len(counts) + levels.codes[filled])
        if 2 * unshared > len(pairs):
            return CellKind.ID
    if is_level.sum() > MAX_LEVELS or max(map(len, levels.values)) > _LONGEST_LEVEL:
        return CellKind.FREE_TEXT
    return CellKind.CATEGORY


def are_dates(name: str, numbers: Floats) -> bool:
    """Whether numbers are dates: a spreadsheet's serial numbers, 20240131, or a clock's seconds."""
    is_named = _NAMES_A_DATE.search(name)
    if not (is_named or np.fmax.reduce(numbers) > _RECENT_SERIAL):
        return False
    days = np.setdiff1d(numbers[numbers > 1], _NO_DAYS)
    if not len(days):
        return False
    if days[0] > 19e6 and days[-1] < 21e6:
        text = pd.Series(days).map("{:.12g}".format)
        return not pd.to_datetime(text, format="%Y%m%d", errors="coerce").hasnans
    if is_named:
        return bool(_SERIALS[0] < np.median(days) < _SERIALS[1] or days[0] > 1e8)
    return bool(days[0] > _RECENT_SERIAL and days[-1] < _SERIALS[1]) and len(days) > 10


def is_date_or_free_text(text: str) -> bool:
    is_unbroken_date = re.fullmatch(r"(19|20)\d\d[01]\d[0-3]\d", text)
    return bool(DATE.fullmatch(text) or is_unbroken_date) or len(text) > _LONGEST_LEVEL
