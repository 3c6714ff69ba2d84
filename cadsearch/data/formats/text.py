"""Delimited text as people save it, parsed by Arrow one stretch of lines at a time."""

import csv
import gzip
import io
import re
import zlib
from collections import Counter
from collections.abc import Collection, Iterator
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Final

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv

from cadsearch.arrays import Mask
from cadsearch.data.column_names import name_key
from cadsearch.data.formats.grid import COMMENT_MARKS, HEAD_ROWS, Block, Header, Row, find_header
from cadsearch.data.layout import TableLayout
from cadsearch.data.limits import MAX_LINE_LENGTH, require_memory, require_modest_expansion
from cadsearch.data.parsing.table import SourceTable, matching, numbered_names
from cadsearch.errors import InputError

Text = tuple[int, str]  # one or more whole lines, after the number of the first

_SPACES: Final = " "
_DELIMITERS: Final = "\t;|," + _SPACES  # a comma or a space beside any other is part of a cell
_QUOTED: Final = re.compile(r'"(?:[^"]++|"")*+"')
_STRETCH: Final = 1 << 21  # characters, which the processor's cache holds while Arrow splits them
_FEWEST_ROWS: Final = 500  # in a stretch of a wide table, since Arrow prepares each column anew
_LEADING_CELLS: Final = 50


def without_gz(path: Path) -> Path:
    return path.with_suffix("") if path.suffix.lower() == ".gz" else path


def suffix_of(path: Path) -> str:
    return without_gz(path).suffix.lower()


def read_lines(path: Path, encoding: str) -> Iterator[Text]:
    """Each line, with its number from 1."""
    for first, text in _stretches(path, encoding):
        yield from enumerate(io.StringIO(text), first)


def _stretches(path: Path, encoding: str) -> Iterator[Text]:
    """The file's text in stretches that end with a line."""
    gzipped = without_gz(path) != path
    try:
        with (
            path.open("rb") as file,
            io.TextIOWrapper(gzip.GzipFile(fileobj=file) if gzipped else file, encoding) as stream,
        ):
            line = 1
            characters = 0
            size = _STRETCH
            while text := stream.read(size) + stream.readline(MAX_LINE_LENGTH):
                text = text if text.endswith("\n") else text + "\n"
                count = text.count("\n")
                if len(text) - text.rfind("\n", 0, -1) > MAX_LINE_LENGTH:
                    raise InputError(
                        f"{path}, line {line + count - 1}: longer than the limit of "
                        f"{MAX_LINE_LENGTH:,} characters. Check that the file is a table with one "
                        "row per line."
                    )
                if gzipped:
                    characters += len(text)
                    require_modest_expansion(file.tell(), characters, str(path))
                yield line, text.lstrip("\ufeff")
                line += count
                size = min(max(_STRETCH, _FEWEST_ROWS * len(text) // count), MAX_LINE_LENGTH)
    except UnicodeError:
        raise InputError(
            f"{path} is not text in the encoding {encoding}. Save it as UTF-8, or name its "
            "encoding, as in --encoding cp1252 or --encoding utf-16."
        ) from None
    except LookupError:
        raise InputError(f"--encoding {encoding!r} is unknown. Try utf-8 or cp1252.") from None
    except (EOFError, gzip.BadGzipFile, zlib.error):
        raise InputError(f"{path} is not a whole gzip file. Copy or export it again.") from None


def delimited_table(path: Path, layout: TableLayout, expected: Collection[str] = ()) -> SourceTable:
    """The table in a delimited text file, whose header is known by the ``expected`` names."""
    stretches = _stretches(path, layout.encoding)
    return _table(str(path), stretches, path.stat().st_size, layout, expected)


def table_in_text(
    source: str, text: str, layout: TableLayout, expected: Collection[str]
) -> SourceTable:
    """The same for text that is in no file."""
    text = re.sub(r"\r\n?", "\n", text.lstrip("\ufeff")) + "\n"
    return _table(source, iter([(1, text)]), len(text), layout, expected)


def _table(
    source: str,
    stretches: Iterator[Text],
    size: int,
    layout: TableLayout,
    expected: Collection[str],
) -> SourceTable:
    first = next((each for each in stretches if not each[1].isspace()), (1, ""))
    head = list(islice(filter(str.strip, io.StringIO(first[1])), HEAD_ROWS))
    sample = [text for text in head if not text.lstrip().startswith(COMMENT_MARKS)]
    sample = (sample or head)[len(sample) // 2 :]  # below any title
    delimiter = _delimiter_of_header(head, expected) or _sniffed_delimiter(sample)
    stretches = _with_closed_quotes(chain([first], stretches), delimiter, source)
    first = next(stretches)
    rows = ((line, _cells(record, delimiter)) for line, record in _records(*first, delimiter))
    are_row_names = partial(_are_row_names, sample, delimiter)
    header = find_header(source, rows, layout, expected, "line", are_row_names)

    blocks: list[Block] = []
    row_size = sum(map(len, sample)) // len(sample)

    def odd_rows() -> Iterator[Row]:
        for number, (line, text) in enumerate(chain([first], stretches)):
            if not number % 32:  # the text is held beside the numbers that are made from it
                count = max(line, size // row_size)
                require_memory(count, len(header.names) + row_size // 8, source, rows_held=line)
            block, others = _parsed(line, text, delimiter, header)
            blocks.append(block)
            yield from others

    return header.table(source, odd_rows(), "line", blocks, semicolons=delimiter == ";")


def _parsed(first: int, text: str, delimiter: str, header: Header) -> tuple[Block, list[Row]]:
    """A stretch's plain rows of data, and its others, which may be titles, comments or broken."""
    ragged = {}

    def set_aside(row: arrow_csv.InvalidRow) -> str:
        ragged[row.number - 1] = _cells(row.text, delimiter)
        return "skip"

    data = text.encode()
    names = numbered_names(header.length)
    table = arrow_csv.read_csv(
        pa.py_buffer(data),
        arrow_csv.ReadOptions(use_threads=False, block_size=len(data) + 1, column_names=names),
        arrow_csv.ParseOptions(
            delimiter=delimiter,
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=set_aside,
        ),
        arrow_csv.ConvertOptions(
            check_utf8=False,
            column_types=dict.fromkeys(names, pa.string()),
            null_values=[""],  # which a cast to numbers passes over
            strings_can_be_null=True,
        ),
    )
    lines = np.arange(first, first + len(table) + len(ragged))
    if '"' in text and len(lines) != text.count("\n"):  # some cell runs on over a line's end
        lines = np.array([line for line, _ in _records(first, text, delimiter)])
    others = [(lines[n], cells) for n, cells in ragged.items()]
    lines = np.delete(lines, list(ragged))
    is_odd = (lines < header.first_line) | _irregular_rows(text, table, len(header.names))
    if is_odd.any():
        cells = zip(*table.filter(is_odd).to_pydict().values(), strict=True)
        others += zip(lines[is_odd], ([x or "" for x in row] for row in cells), strict=True)
        table = table.filter(~is_odd)
    return (lines[~is_odd], table.select(range(len(header.names)))), sorted(others)


def _irregular_rows(text: str, table: pa.Table, width: int) -> Mask:
    """The rows that are empty, that start as a comment does, or that go on beyond the header."""
    is_odd = np.ones(len(table), bool)
    for cells in table.itercolumns():
        is_odd &= ~_are_filled(cells)
        if not is_odd.any():
            break
    for beyond in range(width, table.num_columns):
        is_odd |= _are_filled(table[beyond])
    if any(mark in text for mark in COMMENT_MARKS):
        is_odd |= matching(table[0], r"^\s*[#%]")
    return is_odd


def _are_filled(cells: pa.ChunkedArray) -> Mask:
    return np.asarray(pc.binary_length(pc.ascii_ltrim_whitespace(cells)).to_numpy() > 0)


def _with_closed_quotes(stretches: Iterator[Text], delimiter: str, source: str) -> Iterator[Text]:
    """The stretches without padding, and joined where a quoted cell runs on into the next.

    Arrow forgives a quote that is never closed, and would take later patients for part of a cell.
    """
    inner = f"[^{delimiter}\n]"
    cell = _QUOTED.pattern
    sound = re.compile(rf'(?:[^"]++|(?<={inner})"|{cell}(?!{inner}))*+')
    for line, text in stretches:
        if delimiter != _SPACES and _has_plain_quotes(text, delimiter):
            yield line, text
            continue
        text = _unpadded(text, delimiter)
        end = 0
        while (end := sound.match(text, end).end()) < len(text):  # type: ignore[union-attr]
            may_run_on = not _QUOTED.match(text, end) and len(text) < MAX_LINE_LENGTH
            if may_run_on and (more := next(stretches, None)):
                text = _unpadded(text + more[1], delimiter)
            elif text.startswith(COMMENT_MARKS, text.rfind("\n", 0, end) + 1):
                text = text[:end] + text[end + 1 :]
            else:
                line += text.count("\n", 0, end)
                raise InputError(
                    f"{source}, line {line}: a quoted cell does not end where it should. Close the "
                    "quote, and double any quote inside it."
                )
        yield line, text


def _has_plain_quotes(text: str, delimiter: str) -> bool:
    """Whether every quote opens a cell, closes one or is doubled. It is quicker than a pattern."""
    if '"' not in text:
        return True
    data = np.frombuffer(text.encode(), np.uint8)  # it ends a line, so a first quote follows one
    quotes = np.flatnonzero(data == ord('"'))
    beside = data[quotes[::2] - 1].tobytes() + data[quotes[1::2] + 1].tobytes()
    return not (len(quotes) % 2 or beside.translate(None, f'{delimiter}\n"'.encode()))


def _unpadded(text: str, delimiter: str) -> str:
    """The text without the spaces that align its columns or stand around its quotes."""
    if delimiter == _SPACES:
        lines = (" ".join(line.split()) for line in text.split("\n"))
        return "\n".join("#" + line[2:] if line.startswith("# ") else line for line in lines)
    edge = f"{delimiter}\n"
    if re.search(rf'"(?:(?<=[{edge} ] ")|(?<=^ ")| +[{edge}])', text):
        return re.sub(rf"(?<![^{edge}]) *({_QUOTED.pattern}) *(?![^{edge}])", r"\1", text)
    return text


def _records(line: int, text: str, delimiter: str) -> Iterator[Text]:
    """Each row's text, for the rows whose line or number of cells Arrow does not give."""
    for found in re.finditer(rf'((?:[^"\n]++|(?<![^{delimiter}\n]){_QUOTED.pattern}|")*+)\n', text):
        yield line, found[1]
        line += found[0].count("\n")


def _cells(record: str, delimiter: str) -> list[str]:
    if '"' not in record:
        return record.split(delimiter)
    cells = re.findall(rf"({_QUOTED.pattern}|[^{delimiter}]*)[{delimiter}]", record + delimiter)
    return [cell[1:-1].replace('""', '"') if cell.startswith('"') else cell for cell in cells]


def _are_row_names(sample: list[str], delimiter: str, firsts: list[str]) -> bool:
    """Whether the rows start as R's do: with a name in quotes, or with their number.

    Otherwise it could be the last column that lacks a name, and all would be read as the next.
    """
    if all(re.match('"[^"]*"' + re.escape(delimiter), text) for text in sample):
        return True
    # A comma too many could also be a decimal one, or part a surname from a first name.
    text = "".join(sample)
    is_plain = re.search(r"\d\.\d", text) and ", " not in text
    are_numbered = all(first == str(number) for number, first in enumerate(firsts, 1))
    return are_numbered and (delimiter != "," or bool(is_plain))


def _delimiter_of_header(head: list[str], expected: Collection[str]) -> str | None:
    """The delimiter that brings out expected names. Rows can mislead: every id may hold a bar."""
    keys = {name_key(name) for name in expected if not name.removeprefix("-").isdecimal()}
    for text in head if keys else ():
        for delimiter in _DELIMITERS.strip(_SPACES):
            cells = text.replace('"', "").split(delimiter, _LEADING_CELLS)[:_LEADING_CELLS]
            if len(keys.intersection(map(name_key, cells))) > 1:
                return None if text.startswith(COMMENT_MARKS) else delimiter
    return None


def _sniffed_delimiter(sample: list[str]) -> str:
    """The delimiter that most lines suggest. Each line votes, so one odd line cannot mislead."""
    sniffer = csv.Sniffer()
    sniffer.preferred = list(_DELIMITERS)
    votes: Counter[str] = Counter()
    for text in reversed(sample[-25:]):
        # Quoted text says nothing about the delimiter, and an apostrophe is no quote.
        unquoted = "x".join(text.strip(" \n")[:2000].split('"')[::2]).replace("'", "")
        try:
            votes[sniffer.sniff(unquoted, _DELIMITERS).delimiter] += 1
        except csv.Error:
            votes[","] += 1  # a single column
    return max(votes, key=votes.__getitem__, default=",")
