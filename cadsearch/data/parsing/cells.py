"""Cells as numbers, text or pixels, whatever type the format gave them."""

import re
from typing import Final

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cadsearch.arrays import Floats, Matrix
from cadsearch.data.limits import require_roi_size
from cadsearch.data.parsing.table import Batch, Table
from cadsearch.errors import InputError

_BLANK: Final = ("", "?", "na", "n/a", "#n/a", "<na>", "nan", "null")
_NO_NUMBER: Final = (*_BLANK, "none")  # as a label, "none" may well mean no finding
_PADDING: Final = " \t\r\n\u00a0\u200b\ufeff"
_NUMBER: Final = r"^[+-]?((\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?|inf|infinity|nan)$"
_MAYBE_THOUSANDS: Final = r"^[+-]?[1-9]\d{0,2}[.,]\d{3}$"
_GROUPED: Final = re.compile(r"[+-]?\d{1,3}([.,'\u2019\s]\d{3})+([.,]\d+)?")
_SEPARATOR_ADVICE: Final = "Save the numbers with decimal points and no thousands separators."


def is_blank(text: str) -> bool:
    return text.casefold() in _BLANK


def shown(cell: object) -> str:
    """A cell as a message quotes it."""
    text = str(cell)
    return repr(text if len(text) <= 40 else f"{text[:40]}...")


def as_text(table: Table, batch: Batch, position: int) -> pa.Array:
    """Trimmed text, "" where empty. Whole numbers are spelled without a fraction."""
    cells = _decoded(batch.column(position))
    if pa.types.is_floating(cells.type):
        exact_below = 2.0 ** (np.finfo(cells.type.to_pandas_dtype()).nmant + 1)
        numbers = cells.to_numpy(zero_copy_only=False)
        cells = pa.array([_spelled(number, exact_below) for number in numbers], pa.string())
    try:
        return pc.utf8_trim(cells.cast(pa.string()), _PADDING).fill_null("")
    except pa.ArrowException:
        place = table.place(batch.lines[0], position)
        raise InputError(f"{place}: expected text or numbers, not {cells.type}.") from None


def _spelled(number: np.floating, exact_below: float) -> str:
    if np.isnan(number):
        return ""
    if abs(number) >= exact_below:  # digits are lost, and the spelling must show it
        return f"{number:.5e}"
    return str(int(number)) if number.is_integer() else str(number)


def _decoded(cells: pa.Array) -> pa.Array:
    return cells.dictionary_decode() if pa.types.is_dictionary(cells.type) else cells


class NumberReader:
    """Reads a table's numeric cells, and sees that they agree on one decimal mark."""

    def __init__(self, table: Table, advise_ignoring: bool) -> None:
        self._table = table
        self._advise_ignoring = advise_ignoring
        self._first_with: dict[str, str] = {}
        self._surely_decimal: set[str] = set()

    def read(self, batch: Batch, position: int) -> Floats:
        """NaN where a value is missing."""
        cells = _decoded(batch.column(position))
        kind = cells.type
        if not (pa.types.is_integer(kind) or pa.types.is_floating(kind)):
            cells = self._parsed(batch, position, cells)
        return cells.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)

    def finish(self) -> None:
        """Refuse a table in which a comma or a point might separate thousands."""
        if len(self._first_with) == 2:
            raise InputError(
                f"{self._first_with[',']} has a comma, but {self._first_with['.']} has a point. "
                f"One of them may separate thousands. {_SEPARATOR_ADVICE}"
            )
        for mark, cell in self._first_with.items():
            if mark not in self._surely_decimal and (mark == "," or self._table.semicolons):
                raise InputError(
                    f"{cell} is ambiguous: {mark!r} may mark decimals or separate thousands. Save "
                    "the table with commas between cells, decimal points and no other separators."
                )

    def _parsed(self, batch: Batch, position: int, cells: pa.Array) -> pa.Array:
        if pa.types.is_string(cells.type):
            try:
                numbers = cells.cast(pa.float64())
            except pa.ArrowInvalid:
                pass  # not plain numbers throughout, so take the slower way below
            else:
                self._notice(".", cells, batch, position)
                return numbers
        original = as_text(self._table, batch, position)
        text = pc.replace_substring(pc.utf8_trim(pc.utf8_lower(original), "'"), "−", "-")
        for words, number in ((_NO_NUMBER, "nan"), (("true",), "1"), (("false",), "0")):
            text = pc.if_else(pc.is_in(text, pa.array(words)), number, text)
        is_number = pc.match_substring_regex(text, _NUMBER)
        if (row := pc.index(is_number, False).as_py()) >= 0:
            raise self._not_a_number(original[row].as_py(), batch.lines[row], position)
        for mark in ".,":
            self._notice(mark, text, batch, position)
        return pc.replace_substring(text, ",", ".").cast(pa.float64())

    def _notice(self, mark: str, text: pa.Array, batch: Batch, position: int) -> None:
        if mark in self._surely_decimal:
            return
        has_mark = pc.match_substring(text, mark)
        if (row := pc.index(has_mark, True).as_py()) < 0:
            return
        place = self._table.place(batch.lines[row], position)
        self._first_with.setdefault(mark, f"{place}: {shown(text[row].as_py())}")
        if not pc.all(pc.match_substring_regex(text.filter(has_mark), _MAYBE_THOUSANDS)).as_py():
            self._surely_decimal.add(mark)

    def _not_a_number(self, cell: str, line: int, position: int) -> InputError:
        advice = "Correct it, or leave it empty if it is missing."
        if _GROUPED.fullmatch(cell):
            advice = _SEPARATOR_ADVICE
        if self._advise_ignoring:
            column = self._table.flag_value(position)
            advice += f" If the column is no feature, pass --ignore {column} or --keep {column}."
        place = self._table.place(line, position)
        return InputError(f"{place}: {shown(cell)} is not a number. {advice}")


def as_pixels(table: Table, batch: Batch, position: int) -> Matrix:
    """One row of pixels in [0, 1] per cell, NaN where the cell is empty."""

    def error(row: int, problem: str) -> InputError:
        return InputError(f"{table.place(batch.lines[row], position)}: {problem}")

    cells = batch.column(position)
    if cells.null_count == len(cells):
        return np.empty((len(cells), 0), np.float32)
    if not _holds_lists(cells):
        raise error(0, "expected a list of pixels, as Parquet can hold. Or pass --ignore roi.")
    sizes = pc.list_value_length(cells).fill_null(0).to_numpy()
    filled = sizes > 0
    size = int(sizes[np.argmax(filled)])
    require_roi_size(size, table.source)
    if (unlike := filled & (sizes != size)).any():
        row = int(np.argmax(unlike))
        raise error(row, f"{sizes[row]} pixels, but {size} above. Give all regions one size.")

    values = cells.flatten()
    white = {pa.uint8(): 255, pa.uint16(): 65535}.get(values.type, 1)
    pixels = np.full((len(cells), size), np.nan, np.float32)
    flat = values.cast(pa.float32(), safe=False).to_numpy(zero_copy_only=False)
    pixels[filled] = flat.reshape(filled.sum(), size) / np.float32(white)
    if (outside := (np.isfinite(pixels) & ((pixels < 0) | (pixels > 1))).any(axis=1)).any():
        raise error(int(np.argmax(outside)), "pixels must lie in [0, 1], or be uint8 or uint16.")
    return pixels


def _holds_lists(cells: pa.Array) -> bool:
    item = getattr(cells.type, "value_type", pa.null())
    is_numeric = pa.types.is_integer(item) or pa.types.is_floating(item)
    return is_numeric and pa.types.is_nested(cells.type)
