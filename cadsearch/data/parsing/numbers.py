"""A column's cells as numbers, however they are written."""

import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Final

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cadsearch.arrays import Floats, Mask
from cadsearch.data.cohort import measured
from cadsearch.data.parsing.meaning import require_unit, unit_of
from cadsearch.data.parsing.table import BLANK, SourceTable, TextColumn, is_numeric, matching, shown
from cadsearch.data.parsing.values import LIMIT_SIGN, number_in
from cadsearch.data.roles import SHARES, Column
from cadsearch.errors import InputError

SEPARATOR_ADVICE: Final = "Save the numbers with decimal points and no thousands separators."

_MAYBE_THOUSANDS: Final = r"^\D*[1-9]\d{0,2}[.,]\d{3}[^\d%]*$"
_MAYBE_TICKS: Final = "|".join(f"^{n},([{n + 1}-9]|1\\d)$" for n in range(1, 9))  # boxes, as 1,3
_TICKS_ADVICE: Final = "If the comma parts ticked boxes, name the column in --categorical."
_COMMON_GAPS: Final = ["", "NA", "N/A", "NULL", "?", "."]
_FAR_LARGER: Final = 20
_TRIAL_ROWS: Final = 100
_PERCENT_SIGN: Final = re.compile(r"(?<=\d)\s?%$")


@dataclass(eq=False, slots=True)
class Numbers:
    """A column's numbers.

    Attributes:
        values: NaN for a gap and for a word. A percentage is as it is shown.
        marks: Those of the point and the comma that its cells may hold.
        text: The cells, if some are more than bare numbers and gaps.
        is_plain: The cells that are gaps, bare numbers or percentages.
        is_limit, is_percent, is_word: The cells such as ``<0.01``, which are read as the limit,
            those that end in %, and those that are no numbers.
    """

    values: Floats
    marks: str
    text: TextColumn | None = None
    is_plain: Mask | np.bool = np.True_
    is_limit: Mask | np.bool = np.False_
    is_percent: Mask | np.bool = np.False_
    is_word: Mask | np.bool = np.False_


def read_numbers(
    table: SourceTable,
    position: int,
    cells: pa.ChunkedArray,
    gap_codes: Collection[str],
    words: Mapping[str, float],
) -> Numbers:
    """The numbers in a column. ``words`` has the number for each word that stands for one."""
    if not (numbers := _cast(cells, gap_codes)):
        text = TextColumn.of(table, position, cells)
        values, *forms = zip(*(_parsed(x, gap_codes, words) for x in text.values), strict=True)
        masks = np.array([*forms, [value is None for value in values]]).take(text.codes, axis=1)
        marks = ".," if pa.types.is_string(cells.type) else ""
        numbers = Numbers(np.array(values, float)[text.codes], marks, text, *masks)
    if gap_codes:
        with np.errstate(over="ignore"):  # in single precision, which a file may have had too
            codes = np.array(list(map(number_in, gap_codes)), np.float32)
            is_gap = np.isin(numbers.values.astype(np.float32), codes)
        numbers.values = np.where(is_gap, np.nan, numbers.values)
    return numbers


def _cast(cells: pa.ChunkedArray, gap_codes: Collection[str]) -> Numbers | None:
    """The cells cast to numbers, which is quick but takes only bare numbers and gaps."""
    if is_numeric(cells.type):
        return Numbers(np.asarray(cells.to_numpy(), np.float64), "")

    def tidied(text: pa.ChunkedArray) -> pa.ChunkedArray:
        text = pc.ascii_lower(pc.ascii_trim_whitespace(text))
        return pc.replace_substring(_without(text, [*BLANK, *gap_codes]), ",", ".")

    attempts = ((lambda x: x, "."), (lambda x: _without(x, _COMMON_GAPS), "."), (tidied, ".,"))
    for prepared, marks in attempts if pa.types.is_string(cells.type) else ():
        with suppress(pa.ArrowInvalid):
            if len(cells) > _TRIAL_ROWS:  # a cast is slow to fail
                prepared(cells[:_TRIAL_ROWS]).cast(pa.float64())
            return Numbers(prepared(cells).cast(pa.float64()).to_numpy(), marks)
    return None


def _without(cells: pa.ChunkedArray, gaps: list[str]) -> pa.ChunkedArray:
    return pc.if_else(pc.is_in(cells, pa.array(gaps)), pa.scalar(None, pa.string()), cells)


def _parsed(
    cell: str, gap_codes: Collection[str], words: Mapping[str, float]
) -> tuple[float | None, bool, bool, bool]:
    """A cell's number if it has one, and whether it is plain, a limit and a percentage."""
    cell = cell.casefold().strip("'").replace("−", "-")
    if cell in BLANK or cell in gap_codes or cell in ("-nan", "+nan"):
        return np.nan, True, False, False
    bare = _PERCENT_SIGN.sub("", cell)
    if (number := number_in(bare)) is not None:
        return number, True, False, bare != cell
    limit = number_in(LIMIT_SIGN.sub("", bare))
    return words.get(bare, limit), False, limit is not None, bare != cell


def with_percentages(
    table: SourceTable,
    position: int,
    values: Floats,
    is_percent: Mask | np.bool,
    unit: str = "",
    wanted: Column | None = None,
) -> tuple[Floats, str]:
    """The values with percentages on the scale of a model's numbers, or else of the others.

    Returns their unit too. With no other number beside them, 68% is 0.68, as a spreadsheet has it.
    """
    if unit == SHARES:
        values = 100 * values
        is_percent = np.isfinite(values)
    if not np.count_nonzero(is_percent):
        return values, unit
    plain = values[~is_percent & (np.nan_to_num(values) != 0)]
    if not len(plain) and (wanted or unit != "%"):
        unit = SHARES
    whole = (wanted or measured(Column.feature(""), plain, unit)).hundred_percent
    if whole is None:
        row = int(np.argmax(is_percent))
        others = "the model's numbers" if wanted else "the column's other numbers"
        raise table.error(
            row,
            position,
            f"the percent format makes {values[row]:g}% either {values[row]:g} or "
            f"{values[row] / 100:g}, and {others} do not show which. Save the column as plain "
            "numbers, on the scale of those.",
        )
    return np.where(is_percent, values / (100 / whole), values), unit


def on_scale(
    table: SourceTable, position: int, numbers: Numbers, wanted: Column | None, *, is_literal: bool
) -> tuple[Floats, str]:
    """The numbers on a model's scale and in its unit, or else on their own, and that unit."""
    values = numbers.values
    unit = unit_of(table, position)
    if not (unit or numbers.text or (wanted and wanted.unit)):
        return values, unit
    is_percent = numbers.is_percent
    scale = wanted
    if wanted and is_literal and not wanted.hundred_percent:
        scale = replace(wanted, unit=SHARES)  # as a workbook stores them
    elif wanted and wanted.unit == SHARES:  # a bare 68 is no share
        is_percent = np.full(len(values), is_percent | (unit in ("%", SHARES)))
        is_large = np.abs(values) > max(10 ** (wanted.magnitude + 0.5), 1)
        for row in np.flatnonzero(is_large & ~is_percent).tolist():
            problem = (
                f"the model learnt percentages as shares of 1, so {values[row]:g} would be "
                f"{100 * values[row]:g}%. Write them with %, or as shares."
            )
            raise table.error(row, position, problem)
    values, unit = with_percentages(table, position, values, is_percent, unit, scale)
    if wanted and not is_literal:
        require_unit(table, position, unit, wanted)
    return values, wanted.unit if wanted else unit


@dataclass(frozen=True, eq=False)
class NumberText:
    """A column of numbers as text, to find out whether its points and commas mark decimals.

    Attributes:
        marks: Those that its cells may hold.
        usual_size: That of its numbers in a model's training, or else 0.
    """

    position: int
    cells: pa.ChunkedArray
    marks: str
    values: np.ndarray
    usual_size: float

    def has_decimals(self, mark: str, unclear: str) -> bool:
        """Whether some cell has the mark, and it can be nothing but a decimal one."""
        marked = (chunk.filter(_having(mark, chunk)) for chunk in self.cells.chunks)
        return any(not matching(cells, unclear).all() for cells in marked)

    def may_have_thousands(self) -> bool:
        """Whether numbers without a point are far larger than those with, as 996 is than 1.275."""
        has_point = _having(".", self.cells)
        sizes = np.abs(np.nan_to_num(self.values), dtype=float)
        largest = sizes[~has_point].max(initial=self.usual_size)
        return bool(has_point.any() and largest > _FAR_LARGER * np.median(sizes[has_point]))


def _having(mark: str, cells: pa.Array | pa.ChunkedArray) -> Mask:
    return matching(cells, rf"\d[{mark}]|[{mark}]\d")


def require_one_decimal_mark(
    table: SourceTable, columns: Collection[NumberText], *, is_open: bool, is_literal: bool
) -> None:
    """Refuse a table in which a comma or a point might separate thousands."""

    def first_with(mark: str, among: Collection[NumberText]) -> str:
        for column in (column for column in among if mark in column.marks):
            for row in np.flatnonzero(_having(mark, column.cells))[:1].tolist():
                return f"{table.place(row, column.position)}: {shown(column.cells[row].as_py())}"
        return ""

    comma = first_with(",", columns)
    if comma and (point := first_with(".", columns)):
        raise InputError(
            f"{comma} has a comma, but {point} has a point. "
            f"One of them may separate thousands. {SEPARATOR_ADVICE} {_TICKS_ADVICE}"
        )
    mark = "," if comma else "."
    unclear = f"{_MAYBE_THOUSANDS}|{_MAYBE_TICKS}" if is_open else _MAYBE_THOUSANDS
    if any(column.has_decimals(mark, unclear) for column in columns):
        return
    if not (comma or table.semicolons):
        columns = [column for column in columns if not is_literal and column.may_have_thousands()]
    if cell := first_with(mark, columns):
        message = (
            f"{cell} is ambiguous: {mark!r} may mark decimals or separate thousands. Save the "
            "table with commas between cells, decimal points and no other separators."
        )
        advice = "If it is a decimal, give it a fourth place, as in 1.2750."
        raise InputError(f"{message} {_TICKS_ADVICE if comma else advice}")
