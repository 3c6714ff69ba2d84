"""Excel workbooks."""

import warnings
import zipfile
import zlib
from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

from cadsearch.data.formats.grid import HEAD_ROWS, Row, grid_table
from cadsearch.data.limits import require_modest_archive
from cadsearch.data.names import name_key
from cadsearch.data.parsing.table import Table
from cadsearch.errors import InputError


def workbook_table(path: Path, expected: Collection[str] | None) -> Table:
    """The one visible sheet that holds a table, known by the ``expected`` names if need be."""
    with _opened(path) as book:
        visible = (sheet for sheet in book.worksheets if sheet.sheet_state == "visible")
        heads = {sheet.title: list(islice(_rows(sheet), HEAD_ROWS)) for sheet in visible}
    filled = [title for title, head in heads.items() if head]
    if not filled:
        raise InputError(f"{path} is empty.")
    keys = {name_key(name) for name in expected or ()}
    tables = [title for title in filled if _has_header(heads[title], keys)] or filled
    if len(tables) > 1:
        raise InputError(
            f"{path} has data on several sheets: {', '.join(map(repr, tables))}. "
            "Put all rows on one sheet, and hide or delete the others."
        )
    width = max(len(cells) for _, cells in heads[tables[0]])
    table = grid_table(str(path), _padded_rows(path, tables[0], width), expected, unit="row")
    if len(filled) > 1:
        table.notes.append(f"Only the sheet {tables[0]!r} is read, of {len(filled)}.")
    return table


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    import openpyxl  # slow to import, and needed only here

    try:
        require_modest_archive(path)
        with warnings.catch_warnings(action="ignore"):  # about styles, which are not read
            book = openpyxl.load_workbook(path, read_only=True, data_only=True)
        with closing(book):
            yield book
    except InputError:
        raise
    except (zipfile.BadZipFile, zlib.error, KeyError, ValueError, SyntaxError) as error:
        raise InputError(
            f"{path} is not a whole .xlsx workbook. Save it again, without a password. ({error})"
        ) from None


def _has_header(head: list[Row], keys: set[str]) -> bool:
    matches = (keys.intersection(map(name_key, cells)) for _, cells in head)
    return any(len(names) > 1 for names in matches)


def _padded_rows(path: Path, title: str, width: int) -> Iterator[Row]:
    with _opened(path) as book:
        for number, cells in _rows(book[title]):
            yield number, cells + [""] * (width - len(cells))


def _rows(sheet: Any) -> Iterator[Row]:
    sheet.reset_dimensions()  # a wrong stated size would hide rows
    for number, values in enumerate(sheet.iter_rows(values_only=True), start=1):
        cells = [_text(value) for value in values]
        while cells and not cells[-1].strip():
            cells.pop()
        if cells:
            yield number, cells


def _text(value: object) -> str:
    if isinstance(value, int | float) and abs(value) >= 1e15:
        return f"{value:.14e}"  # all the digits that Excel keeps, so a rounded id shows as one
    return "" if value is None else str(value)
