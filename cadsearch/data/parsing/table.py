"""What every format is read into: columns of cells, with what the source says about each."""

import re
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from string import ascii_lowercase
from typing import Any, Final, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cadsearch.arrays import Indices, Mask
from cadsearch.data.cohort import Provenance
from cadsearch.data.column_names import matches, name_key
from cadsearch.data.limits import require_columns
from cadsearch.errors import InputError

LINES_PER_FILE: Final = 2**40  # in a table of several files, a line also says which file it is in

_DOTS: Final = (".", "._", *(f".{letter}" for letter in ascii_lowercase))  # SAS, Stata and SPSS
BLANK: Final = frozenset(("", "?", "na", "n/a", "#n/a", "<na>", "nan", "null", *_DOTS))
_PADDING: Final = " \t\r\n\u00a0\u200b\ufeff"

_FORMULA = re.compile(r"['\s]*[=+\-@]")
_NUMBER = re.compile(r"[+-]?(\d+(\.\d*)?|\.\d+)([eE][+-]?\d+)?")


@dataclass(eq=False, slots=True)
class SourceColumn:
    """A column's cells, and what its source says about them. ``meaning.py`` applies that.

    Attributes:
        cells: Gives them all. A column that nobody asks for need never be decoded.
        unit: As the source states it.
        labels: The value label of each code.
        order: The number by which each named value is sorted.
        calendar: For dates that are stored as counts: their start, and NumPy's code for the step.
        was_counts: Whether releases up to 0.3 took those dates for numbers.
        unsaved: How many cells are formulas with no saved value.
        is_duration: Whether its type is a length of time.
        is_nominal: Whether its values are names, so that text among numbers is no mistake.
        is_categorical: Whether it is read as levels whatever it holds.
        is_index: Whether it was a DataFrame's index, and so is never a feature.
        is_kept: Whether the source marks it as kept.
        parts: In a table of several files, the column in each of them.
    """

    name: str
    cells: Callable[[], pa.ChunkedArray]
    unit: str = ""
    labels: Mapping[Any, str] = field(default_factory=dict)
    order: Mapping[str, float] = field(default_factory=dict)
    calendar: tuple[str, str] | None = None
    was_counts: bool = False
    unsaved: int = 0
    is_duration: bool = False
    is_nominal: bool = False
    is_categorical: bool = False
    is_index: bool = False
    is_kept: bool = False
    parts: tuple["SourceColumn", ...] = ()

    @classmethod
    def holding(cls, name: str, cells: pa.ChunkedArray, **described: Any) -> Self:
        return cls(name, lambda: cells, **described)

    @property
    def in_files(self) -> tuple["SourceColumn", ...]:
        """Its parts, or else the column itself."""
        return self.parts or (self,)


@dataclass(frozen=True, eq=False)
class SourceTable:
    """The columns of a source.

    Attributes:
        source: What messages call it.
        lines: Each row's line in it.
        unit: What messages call a row: ``line`` in a text file, else ``row``.
        numbered: Whether it has no header, so that flags give positions.
        visit_column: The one that the file itself marks as naming visits, or "".
        missing_values: The codes for a gap that the file itself remembers.
        semicolons: Whether semicolons part the cells, as where 1.234 means 1234.
        notes: What the reader wants the user to know.
        files: Where it is made of several, their paths.
        provenance: What the source says made its features.
    """

    source: str
    columns: list[SourceColumn]
    lines: Indices
    unit: str = "line"
    numbered: bool = False
    visit_column: str = ""
    missing_values: tuple[str, ...] = ()
    semicolons: bool = False
    notes: list[str] = field(default_factory=list)
    files: tuple[str, ...] = ()
    provenance: Provenance = ()

    @cached_property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    def __post_init__(self) -> None:
        require_columns(len(self.columns), self.source)

    def require_distinct(self, used: Iterable[int], ignored: Collection[int]) -> None:
        """Refuse columns that share a name, unless there is no doubt about which is read."""
        for position in sorted(used) if len(self._positions) < len(self.names) else ():
            twins = self._positions[name_key(self.names[position])]
            twins = [n for n in twins if n == position or n not in ignored]
            if len(twins) > 1:
                one, other = (f"{n + 1} ({self.names[n]!r})" for n in twins[:2])
                raise InputError(
                    f"{self.source}: columns {one} and {other} are duplicate names, as case and "
                    "spacing do not count. Rename one, or name it exactly in --ignore."
                )

    def find(self, name: str) -> int | None:
        """The position of the column that a flag or a model names, if there is one."""
        if self.numbered and name.removeprefix("-").isdecimal():
            number = int(name)
            width = len(self.names)
            if not 1 <= abs(number) <= width:
                return None
            return number - 1 if number > 0 else width + number
        named = self._named(name)
        return named[0] if named else None

    def find_all(self, pattern: str) -> list[int]:
        """The columns of that name, or else all that match it as a pattern."""
        if (position := self.find(pattern)) is not None:
            return self._named(pattern) or [position]
        return [n for n, name in enumerate(self.names) if matches(pattern, name)]

    def flag_value(self, position: int) -> str:
        """The column's name or number, as a flag would give it."""
        return str(position + 1) if self.numbered else repr(self.names[position])

    def place(self, row: int, position: int) -> str:
        file, line = divmod(self.lines[row], LINES_PER_FILE)
        source = self.files[file] if self.files else self.source
        return f"{source}, {self.unit} {line}, column {self.flag_value(position)}"

    def error(self, row: int, position: int, problem: str) -> InputError:
        return InputError(f"{self.place(row, position)}: {problem}")

    def row_name(self, row: int) -> str:
        """A row's name in a message. It leaves out the file's name, which may be a patient's."""
        file, line = divmod(self.lines[row], LINES_PER_FILE)
        return f"{self.unit} {line}" + (f" of file {file + 1}" if self.files else "")

    def _named(self, name: str) -> list[int]:
        alike = self._positions.get(name_key(name), [])
        if len(alike) < 2:
            return alike
        return [position for position in alike if self.names[position] == name] or alike

    @cached_property
    def _positions(self) -> dict[str, list[int]]:
        positions: dict[str, list[int]] = {}
        for position, name in enumerate(self.names):
            positions.setdefault(name_key(name), []).append(position)
        return positions


@dataclass(frozen=True, eq=False)
class TextColumn:
    """A whole column as text, each distinct value held once.

    Attributes:
        values: The distinct values, in order of first appearance. An empty cell is "".
        codes: Each row's position in ``values``.
    """

    table: SourceTable
    position: int
    values: list[str]
    codes: Indices

    @classmethod
    def of(cls, table: SourceTable, position: int, cells: pa.ChunkedArray) -> "TextColumn":
        try:
            chunks = cells.dictionary_encode("encode").chunks  # which share one dictionary
            values = as_text(chunks[-1].dictionary).to_pylist()
        except pa.ArrowException:
            advice = "Convert it, or add it to --ignore."
            problem = f"expected text or numbers, not {cells.type}. {advice}"
            raise table.error(0, position, problem) from None
        codes = np.concatenate([chunk.indices.to_numpy() for chunk in chunks], dtype=np.intp)
        trimmed = [value.strip(_PADDING) if value else "" for value in values]
        return cls._merging(table, position, trimmed, codes)

    @classmethod
    def _merging(cls, table: SourceTable, position: int, texts: list[str], codes: Indices) -> Self:
        """The column in which equal texts are one value."""
        if len(set(texts)) == len(texts):
            return cls(table, position, texts, codes)
        places: dict[str, int] = {}
        merged = np.array([places.setdefault(text, len(places)) for text in texts], np.intp)
        return cls(table, position, list(places), merged[codes])

    @property
    def lines(self) -> Indices:
        return self.table.lines

    def where(self, test: Callable[[str], object]) -> Mask:
        """Whether each distinct value passes the test."""
        return np.fromiter(map(bool, map(test, self.values)), bool)

    def cells(self) -> np.ndarray:
        return np.array(self.values, object)[self.codes]

    def error(self, row: int, problem: str) -> InputError:
        return self.table.error(row, self.position, problem)

    def refusal(self, value: str, problem: str) -> InputError:
        """The error for the first row that has this value."""
        return self.error(int(np.argmax(self.codes == self.values.index(value))), problem)

    def as_typed(self) -> "TextColumn":
        """The column with "" for each gap, and without the apostrophes that defuse formulas."""
        return self.respelled(lambda text: "" if is_blank(text) else restore(text))

    def respelled(self, spell: Callable[[str], str]) -> "TextColumn":
        spellings = list(map(spell, self.values))
        if spellings == self.values:
            return self
        return self._merging(self.table, self.position, spellings, self.codes)


def numbered_names(width: int) -> list[str]:
    return [f"column_{n}" for n in range(1, width + 1)]


def header_names(cells: Iterable[object]) -> list[str]:
    """Trimmed names. A column without one is named as pandas would name it."""
    names = (" ".join(map(str, x)) if isinstance(x, tuple) else str(x) for x in cells)
    return [name.strip() or f"Unnamed: {n}" for n, name in enumerate(names)]


def is_blank(text: str) -> bool:
    return text.casefold() in BLANK


def shown(cell: object) -> str:
    """A cell as a message quotes it."""
    text = str(cell)
    return repr(text if len(text) <= 40 else f"{text[:40]}...")


def as_text(cells: pa.Array) -> pa.Array:
    """The cells as text. Whole numbers are spelled without a fraction."""
    if not pa.types.is_floating(cells.type):
        return cells.cast(pa.string())
    numbers = cells.to_numpy(zero_copy_only=False)
    exact_below = 2.0 ** (np.finfo(numbers.dtype).nmant + 1)
    return pa.array([_spelled(number, exact_below) for number in numbers], pa.string())


def _spelled(number: np.floating, exact_below: float) -> str:
    if np.isnan(number):
        return ""
    if abs(number) >= exact_below:  # digits are lost, and the spelling must show it
        return f"{number:.5e}"
    return str(int(number)) if number.is_integer() else str(number)


def matching(text: pa.Array | pa.ChunkedArray, pattern: str) -> Mask:
    return np.asarray(pc.match_substring_regex(text, pattern).fill_null(False), bool)


def is_numeric(kind: pa.DataType) -> bool:
    return bool(pa.types.is_integer(kind) or pa.types.is_floating(kind))


def defuse(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would run."""
    return f"'{text}" if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text


def restore(text: str) -> str:
    """The inverse of ``defuse``."""
    return text[1:] if text.startswith("'") and defuse(text[1:]) == text else text
