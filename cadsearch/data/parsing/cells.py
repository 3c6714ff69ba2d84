"""Cells as text or pixels, whatever type the format gave them."""

import re
from string import ascii_lowercase
from typing import Final

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cadsearch.arrays import Matrix
from cadsearch.data.limits import require_roi_size
from cadsearch.data.parsing.table import Batch, Table
from cadsearch.errors import InputError

_DOTS: Final = (".", "._", *(f".{letter}" for letter in ascii_lowercase))  # SAS, Stata and SPSS
BLANK: Final = frozenset(("", "?", "na", "n/a", "#n/a", "<na>", "nan", "null", *_DOTS))
_PADDING: Final = " \t\r\n\u00a0\u200b\ufeff"

_FORMULA = re.compile(r"['\s]*[=+\-@]")
_NUMBER = re.compile(r"[+-]?(\d+(\.\d*)?|\.\d+)([eE][+-]?\d+)?")


def is_blank(text: str) -> bool:
    return text.casefold() in BLANK


def shown(cell: object) -> str:
    """A cell as a message quotes it."""
    text = str(cell)
    return repr(text if len(text) <= 40 else f"{text[:40]}...")


def as_text(table: Table, batch: Batch, position: int) -> pa.Array:
    """Trimmed text, "" where empty. Whole numbers are spelled without a fraction."""
    cells = decoded(batch.column(position))
    if pa.types.is_floating(cells.type):
        exact_below = 2.0 ** (np.finfo(cells.type.to_pandas_dtype()).nmant + 1)
        numbers, which = np.unique(cells.to_numpy(zero_copy_only=False), return_inverse=True)
        cells = pa.array([_spelled(n, exact_below) for n in numbers], pa.string()).take(which)
    try:
        return pc.utf8_trim(cells.cast(pa.string()), _PADDING).fill_null("")
    except pa.ArrowException:
        place = table.place(batch.lines[0], position)
        raise InputError(
            f"{place}: expected text or numbers, not {cells.type}. Convert it, or add it to "
            "--ignore."
        ) from None


def _spelled(number: np.floating, exact_below: float) -> str:
    if np.isnan(number):
        return ""
    if abs(number) >= exact_below:  # digits are lost, and the spelling must show it
        return f"{number:.5e}"
    return str(int(number)) if number.is_integer() else str(number)


def decoded(cells: pa.Array) -> pa.Array:
    """The cells' own values, however they were packed. A duration is in days, whatever its unit."""
    if pa.types.is_dictionary(cells.type):
        return decoded(cells.dictionary_decode())
    if pa.types.is_run_end_encoded(cells.type):
        return decoded(pc.run_end_decode(cells))
    if pa.types.is_duration(cells.type):
        return pa.array(cells.to_numpy(zero_copy_only=False) / np.timedelta64(1, "D"))
    return cells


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


def defuse(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would run."""
    return f"'{text}" if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text


def restore(text: str) -> str:
    """The inverse of ``defuse``."""
    return text[1:] if text.startswith("'") and defuse(text[1:]) == text else text
