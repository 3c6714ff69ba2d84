"""Excel workbooks."""

import re
import warnings
import zipfile
import zlib
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from itertools import chain, islice
from pathlib import Path
from typing import Any

from cadsearch.data.column_names import name_key
from cadsearch.data.formats.grid import HEAD_ROWS, Row, find_header
from cadsearch.data.layout import TableLayout
from cadsearch.data.limits import require_modest_archive
from cadsearch.data.parsing.table import SourceTable
from cadsearch.errors import InputError


@dataclass(frozen=True)
class _Formatting:
    """What a sheet holds besides its values.

    Attributes:
        merged: The merged ranges, by their first row.
        hidden: How many rows and columns are.
        unsaved: The row and the column, from 1, of each formula that has no saved value.
    """

    merged: dict[int, list[Any]] = field(default_factory=lambda: defaultdict(list))
    hidden: Counter[str] = field(default_factory=Counter)
    unsaved: list[tuple[int, int]] = field(default_factory=list)


def workbook_table(path: Path, layout: TableLayout, expected: Collection[str]) -> SourceTable:
    """The one visible sheet that holds a table, known by the ``expected`` names if need be."""
    with _opened(path) as book:
        visible = (sheet for sheet in book.worksheets if sheet.sheet_state == "visible")
        heads = {sheet.title: list(islice(_rows(sheet), HEAD_ROWS)) for sheet in visible}
    filled = [title for title, head in heads.items() if head]
    if not filled:
        raise InputError(f"{path} is empty.")
    keys = {name_key(name) for name in expected}
    tables = [title for title in filled if _has_header(heads[title], keys)] or filled
    if len(tables) > 1:
        raise InputError(
            f"{path} has data on several sheets: {', '.join(map(repr, tables))}. "
            "Put all rows on one sheet, and hide or delete the others."
        )
    width = max(len(cells) for _, cells in heads[tables[0]])
    with _opened(path) as book:
        formatting = _formatting(book[tables[0]])
        rows = _padded(_rows(book[tables[0]]), width, formatting.merged)
        head = list(islice(rows, HEAD_ROWS))
        header = find_header(str(path), head, layout, expected, "row")
        table = header.table(str(path), chain(head, rows), "row")
    unsaved = Counter(column for row, column in formatting.unsaved if row >= header.first_line)
    for number, column in enumerate(table.columns, 1):
        column.unsaved = unsaved[number]
    table.notes.extend(
        f"Hidden {kind}, which are read like the others: {count:,}. Delete any that are not wanted."
        for kind, count in formatting.hidden.items()
    )
    if len(filled) > 1:
        table.notes.append(f"Only the sheet {tables[0]!r} is read, of {len(filled)}.")
    return table


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    import openpyxl  # slow to import, and needed only here

    try:
        require_modest_archive(path)
        with warnings.catch_warnings(action="ignore"):  # about styles that it does not know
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


def _formatting(sheet: Any) -> _Formatting:
    """Read from the sheet's XML, since openpyxl gives these only if it holds the whole sheet."""
    from openpyxl.utils import coordinate_to_tuple
    from openpyxl.worksheet.cell_range import CellRange
    from openpyxl.xml.functions import iterparse

    # A program that cannot calculate saves 0 for each formula, and asks Excel to do it.
    is_uncalculated = b'fullCalcOnLoad="1"' in sheet.parent._archive.read("xl/workbook.xml")
    found = _Formatting()
    results = {}
    with sheet._get_source() as source:
        for _, element in iterparse(source):
            tag = element.tag.rpartition("}")[2]
            is_hidden = element.get("hidden") in ("1", "true")
            if tag == "mergeCell":
                span = CellRange(element.get("ref"))
                found.merged[span.min_row].append(span)
            elif is_hidden and tag == "col":
                found.hidden["columns"] += int(element.get("max")) - int(element.get("min")) + 1
            elif tag == "c" and element.find("{*}f") is not None and element.get("t") != "str":
                results[element.get("r", "A1")] = element.findtext("{*}v") or ""
            elif tag == "row":
                if is_hidden and len(element):
                    found.hidden["rows"] += 1
                element.clear()
    unsaved = ("", "0") if is_uncalculated and set(results.values()) == {"0"} else ("",)
    found.unsaved.extend(coordinate_to_tuple(at) for at in results if results[at] in unsaved)
    return found


def _padded(rows: Iterator[Row], width: int, merged: dict[int, list[Any]]) -> Iterator[Row]:
    """Rows of that width or more, in which merged cells hold their value throughout."""
    spread: list[tuple[Any, str]] = []
    for number, cells in rows:
        is_title = sum(map(bool, cells)) == 1
        cells.extend([""] * (width - len(cells)))
        spread = [(span, value) for span, value in spread if number <= span.max_row] + [
            (span, cells[span.min_col - 1])
            for span in merged.get(number, ())
            if span.min_col <= len(cells) and not (is_title and span.max_col > span.min_col)
        ]
        for span, value in spread:
            own = slice(span.min_col - 1, span.max_col)
            cells[own] = [value] * len(cells[own])
        yield number, cells


def _rows(sheet: Any) -> Iterator[Row]:
    sheet.reset_dimensions()  # a wrong stated size would hide rows
    for number, row in enumerate(sheet.iter_rows(), start=1):
        cells = list(map(_text, row))
        while cells and not cells[-1].strip():
            cells.pop()
        if cells:
            yield number, cells


def _text(cell: Any) -> str:
    """A cell's value, with a percentage as it is shown, but to all its digits."""
    value = cell.value
    if type(value) not in (int, float):
        return "" if value is None else str(value)
    if abs(value) >= 1e15:
        return f"{value:.14e}"  # all the digits that Excel keeps, so a rounded id shows as one
    if "%" in cell.number_format and "%" in re.sub(r'"[^"]*"|[\\_*].', "", cell.number_format):
        return f"{100 * value:.15g}%"  # a quoted or escaped sign scales nothing
    return str(value)
