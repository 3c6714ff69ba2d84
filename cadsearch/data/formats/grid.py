"""Cells as people lay them out in text and in sheets: titles, a header, units, and comments."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice, zip_longest
from typing import Final

import numpy as np
import pyarrow as pa

from cadsearch.arrays import Indices
from cadsearch.data.column_names import name_key
from cadsearch.data.layout import TableLayout
from cadsearch.data.limits import require_columns
from cadsearch.data.parsing.meaning import UNKNOWN, unit_in
from cadsearch.data.parsing.positions import named_columns
from cadsearch.data.parsing.table import (
    SourceColumn,
    SourceTable,
    header_names,
    is_blank,
    numbered_names,
    restore,
)
from cadsearch.data.roles import PATIENT_ID
from cadsearch.errors import InputError

Row = tuple[int, list[str]]  # a line number and its cells
Block = tuple[Indices, pa.Table]  # the lines of some rows, and their cells

COMMENT_MARKS: Final = ("#", "%")
HEAD_ROWS: Final = 200  # the header must be among so many rows

_DASHES: Final = "-\u2013\u2014"
_DIGITS: Final = "0123456789.,+- "
_BLOCK_CELLS: Final = 400_000
_NUMBER: Final = re.compile(r"'?[+-]?[.,]?\d[\d.,]*([eE][+-]?\d+)?'?")
_RESULT: Final = re.compile(r"[<>≤≥=\s+-]*\d.*|true|false|yes|no|none", re.IGNORECASE)


@dataclass(frozen=True)
class Header:
    """What the top of a table says of the rows below it.

    Attributes:
        first_line: The line from which on there is data.
        first_plain_line: The first such line that does not start as a comment does.
        length: How many cells a row has, with any empty ones at its end.
    """

    names: list[str]
    first_line: int
    first_plain_line: int
    length: int
    numbered: bool = False
    units: dict[int, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def table(
        self,
        source: str,
        rows: Iterable[Row],
        unit: str,
        parsed: Iterable[Block] = (),
        semicolons: bool = False,
    ) -> SourceTable:
        """The table of the data among these rows, and of the blocks that are parsed beside them."""
        whole = _whole_rows(rows, self, f"{source}, {unit}")
        lines, cells = in_columns(source, whole, len(self.names), parsed)
        columns = [
            SourceColumn.holding(name, cells[n], unit=self.units.get(n, ""))
            for n, name in enumerate(self.names)
        ]
        return SourceTable(
            source, columns, lines, unit, self.numbered, semicolons=semicolons, notes=self.notes
        )


def in_columns(
    source: str, rows: Iterator[Row], width: int, parsed: Iterable[Block] = ()
) -> tuple[Indices, list[pa.ChunkedArray]]:
    """The lines and the columns of rows of that width and of blocks, in the order of the lines."""
    blocks: list[Block] = []
    while chunk := list(islice(rows, max(_BLOCK_CELLS // width, 200))):
        cells = pa.array([row for _, row in chunk], pa.list_(pa.string())).flatten()
        columns = [cells.take(np.arange(n, len(cells), width)) for n in range(width)]
        blocks.append(
            (np.array([line for line, _ in chunk]), pa.table(columns, numbered_names(width)))
        )
    blocks += parsed  # only now, since going through the rows is what parses them
    if not any(len(lines) for lines, _ in blocks):
        raise InputError(f"{source} has no rows of data.")
    lines = np.concatenate([lines for lines, _ in blocks])
    table = pa.concat_tables(table for _, table in blocks)
    if (np.diff(lines) < 0).any():
        return np.sort(lines), table.take(np.argsort(lines)).columns
    return lines, table.columns


def find_header(
    source: str,
    rows: Iterable[Row],
    layout: TableLayout,
    expected: Collection[str],
    unit: str,
    are_row_names: Callable[[list[str]], bool] = lambda _: False,
) -> Header:
    """Find the header among the first rows.

    Args:
        expected: Names by which to know it.
        are_row_names: Whether first cells that the header has no name for are R's row names.
    """
    head = list(islice((row for row in rows if _filled(row[1])), HEAD_ROWS))
    if not head:
        raise InputError(f"{source} is empty.")
    require_columns(max(_width(cells) for _, cells in head), source)
    if layout.no_header:
        width, length = _shape_without_header(source, head, unit)
        return Header(numbered_names(width), 1, _first_plain_line(head), length, numbered=True)

    at = _header_position(source, head, expected, unit)
    start, end, names, units = _whole_header([cells for _, cells in head], at, layout)
    below = head[end:]
    names = _without_hash(names)[: _width(names)]
    notes = []
    if _are_longer(below, len(names)) and are_row_names([cells[0] for _, cells in below]):
        names = ["", *names]
        notes.append("The header is one cell short, so each row's first is taken for its name.")
    if start:
        notes.append(f"Lines above the header, which are skipped: {start}.")
    if end > start + 1:
        notes.append(f"The header is read from {unit}s {head[start][0]} to {head[end - 1][0]}.")
    # Every row may end in a separator that the header lacks, or the other way round.
    lengths = [len(cells) for _, cells in below if _width(cells) <= len(names) <= len(cells)]
    length = Counter([len(names), *lengths, *lengths]).most_common(1)[0][0]
    return Header(
        names=header_names(map(restore, names)),
        first_line=head[end - 1][0] + 1,
        first_plain_line=_first_plain_line(below),
        length=length,
        units=units,
        notes=notes,
    )


def _first_plain_line(rows: list[Row]) -> int:
    return next((line for line, cells in rows if not _is_comment(cells)), 0)


def _shape_without_header(source: str, head: list[Row], unit: str) -> tuple[int, int]:
    """How many columns there are, and how many cells a row has with its trailing empty ones."""
    data = [row for row in head if not _is_comment(row[1])] or head[-1:]
    length = Counter(len(cells) for _, cells in data).most_common(1)[0][0]
    width = max(_width(cells) for _, cells in data if len(cells) == length)
    line, first = data[0]
    if width > 1 and not _numbers(first) and (_filled(first) == 1 or len(first) != length):
        raise InputError(
            f"{source}, {unit} {line}: this looks like a title, which cannot be told from a row "
            "where there is no header. Remove it, or start it with #."
        )
    return width, length


def _header_position(source: str, head: list[Row], expected: Collection[str], unit: str) -> int:
    """The first row with the most expected names, or else the first of the fullest."""
    keys = {name_key(name) for name in expected if name.strip(_DIGITS)}

    def likeness(cells: list[str]) -> tuple[int, bool, int]:
        words = (cell for cell in _without_hash(cells) if cell.strip(_DIGITS))
        matches = len(keys.intersection(map(name_key, words)))
        return matches, not _is_comment(cells), 0 if matches else min(_filled(cells), 3)

    at = max(range(len(head)), key=lambda n: likeness(head[n][1]))
    line, header = head[at]
    if not likeness(header)[0] and 2 * _numbers(header) >= _filled(header):
        raise InputError(
            f"{source}, {unit} {line}: expected column names, but found numbers. If the file has "
            "no header, pass --no-header and give --patient-column and --label-column as numbers."
        )
    for above, cells in head[:at]:
        is_full = len(cells) >= _width(header) and 2 * _filled(cells) > _width(header)
        if is_full and _numbers(cells) and not _is_comment(cells):
            raise InputError(
                f"{source}, {unit} {above}: this looks like data, but the header is on {unit} "
                f"{line}. Move the header to the top, or start this {unit} with #."
            )
    return at


def _whole_header(
    rows: list[list[str]], at: int, layout: TableLayout
) -> tuple[int, int, list[str], dict[int, str]]:
    """The first of the header's rows, the row after them, its names, and the units that it states.

    Headings that span several columns may stand above the names, and units or descriptions below.
    """
    start = at
    names = rows[at]
    above = rows[at - 1] if at else []
    if (
        not _are_distinct(names[1 : _width(names)])
        and _filled(above) > 1
        and not _is_comment(above)
    ):
        start = at - 1
        names = _joined(above, names)
    keys = list(map(name_key, _without_hash(names)))
    roles = {
        role: keys.index(key)
        for role, name in named_columns(layout).items()
        if (key := name_key(name or role)) in keys
    }
    units: dict[int, str] = {}
    end = at + 1
    for row in rows[end:]:
        pairs = zip_longest(map(str.strip, row), map(str.strip, names), fillvalue="")
        said = {
            n: text for n, (text, name) in enumerate(pairs) if text.strip(_DASHES) and text != name
        }
        if not _is_subheader(names, row, said, rows[end + 1 :], roles):
            break
        if _are_distinct([names[n] if n < len(names) else "" for n in said]):
            are_units = "unit" in said.get(roles.get(PATIENT_ID, -1), "units").casefold()
            stated = {
                n: unit_in(x) or (x.strip("()[]") if are_units else "") for n, x in said.items()
            }
            units = {n: unit for n, unit in stated.items() if not is_blank(unit)} | units
        else:
            names = _joined(names, row)
        end += 1
    return start, end, names, units


def _is_subheader(
    names: list[str],
    row: list[str],
    said: dict[int, str],
    below: list[list[str]],
    roles: dict[str, int],
) -> bool:
    """Whether a row under the header cannot be a patient's. ``said`` has its cells that are new."""
    if _numbers(row) or (_is_comment(row) and _filled(row) == 1):
        return False
    body = {n: [x[n].strip() for x in below if len(x) > n and x[n].strip()] for n in said}
    if any(text in body[n][1:] and not is_blank(text) for n, text in said.items()):
        return False  # it has a label or a level, as the patients below do
    over_numbers = {
        text
        for n, text in said.items()
        if 2 * _numbers(body[n]) > sum(not is_blank(x) for x in body[n]) and text not in body[n]
        if not (is_blank(text) or _RESULT.fullmatch(text) or UNKNOWN.fullmatch(text.casefold()))
    }
    lacks_roles = said.keys().isdisjoint(roles.values())
    patient = roles.get(PATIENT_ID)
    if patient is None:
        return len(over_numbers) > 1 or bool(roles and lacks_roles and not _are_distinct(names[1:]))
    if patient not in said:
        return lacks_roles or bool(over_numbers)
    # A description has no digit, where all the ids have one.
    has_digit = [bool(re.search(r"\d", x)) for x in (said[patient], *body[patient])]
    return not has_digit[0] and all(has_digit[1:]) and len(over_numbers) > 1


def _are_distinct(names: list[str]) -> bool:
    return all(map(str.strip, names)) and len(set(map(name_key, names))) == len(names)


def _joined(upper: list[str], lower: list[str]) -> list[str]:
    """Each column's lower name, or else its upper one. Names that are shared take their heading."""
    names = []
    heading = ""
    counts = Counter(map(name_key, lower))
    for over, name in zip_longest(map(str.strip, upper), map(str.strip, lower), fillvalue=""):
        heading = over or heading
        is_shared = counts[name_key(name)] > 1
        names.append(f"{heading} {name}".strip() if name and is_shared else name or over)
    return names


def _are_longer(rows: list[Row], width: int) -> bool:
    """Whether each row has one cell more than the header, and starts unlike all others."""
    is_longer = all(len(cells) == width + 1 for _, cells in rows)
    is_distinct = len({cells[0] for _, cells in rows}) == len(rows)
    return is_longer and is_distinct and any(cells[-1].strip() for _, cells in rows)


def _whole_rows(rows: Iterable[Row], header: Header, where: str) -> Iterator[Row]:
    """The rows of data among these, each with one cell for each of the header's names."""
    width = len(header.names)
    comments = []
    marked_data = 0
    for line, cells in rows:
        if line < header.first_line or not any(map(str.strip, cells)):
            continue
        fits = len(cells) in (width, header.length) and not _filled(cells[width:])
        if _is_comment(cells):
            if not fits or _filled(cells) == 1:
                comments.append(line)
                continue
            marked_data += 1
        if not fits:
            advice = (
                "The row may be cut short: complete it, with empty cells for missing values."
                if len(cells) < width
                else "Remove stray separators, also from numbers, and quote text that holds one."
            )
            if line == header.first_plain_line and len(cells) == width + 1:
                advice += " If rows start with R's row names, start the header with a separator."
            raise InputError(
                f"{where} {line}: expected {width} cells, but found {len(cells)}. {advice}"
            )
        yield line, cells[:width]
    if marked_data and comments:
        raise InputError(
            f"{where} {comments[0]}: this may be a comment or an incomplete row, since whole rows "
            "start with # or % too. Remove the comments, and complete the rows."
        )
    if marked_data:
        header.notes.append(f"Lines that start with # or % but are read as data: {marked_data:,}.")
    if among_rows := sum(line > header.first_plain_line for line in comments):
        header.notes.append(f"Comment lines among the rows, which are skipped: {among_rows:,}.")


def _is_comment(cells: list[str]) -> bool:
    return cells[0].lstrip().startswith(COMMENT_MARKS)


def _without_hash(header: list[str]) -> list[str]:
    """The header without the ``#`` that NumPy's savetxt puts before it."""
    return [header[0].removeprefix("#"), *header[1:]]


def _width(cells: list[str]) -> int:
    return next(n for n in range(len(cells), 0, -1) if cells[n - 1].strip())


def _filled(cells: list[str]) -> int:
    return sum(map(bool, map(str.strip, cells)))


def _numbers(cells: list[str]) -> int:
    return sum(1 for cell in cells if _NUMBER.fullmatch(cell.strip()))
