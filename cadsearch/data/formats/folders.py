"""Several tables with the same columns, such as one for each hospital, read as one."""

import glob
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Final

import pyarrow as pa

from cadsearch.data.formats.lines import without_gz
from cadsearch.data.formats.statistical import STATISTICAL_SUFFIXES
from cadsearch.data.parsing.table import LINES_PER_FILE, Batch, Table
from cadsearch.errors import InputError, listed

_TABLES: Final = frozenset({".arff", ".csv", ".parquet", ".pq", ".psv", ".tsv", ".xlsm", ".xlsx"})
_ADVICE: Final = "Make the files alike, or choose among them with a pattern, as in 'folder/a*.csv'."


def is_pattern(source: Path) -> bool:
    return any(mark in str(source) for mark in "*?") and not source.exists()


def files_of(source: Path) -> list[Path]:
    """The files that a folder or a pattern stands for, or else the one file."""
    if source.is_dir():
        found = [path for path in source.iterdir() if _suffix(path) in _TABLES]
        # Beside other tables, such a file is the source from which they were exported.
        found = found or [x for x in source.iterdir() if _suffix(x) in STATISTICAL_SUFFIXES]
    elif is_pattern(source):
        found = list(map(Path, glob.glob(str(source).replace("[", "[[]"))))  # noqa: PTH207
    else:
        return [source]
    # Hidden files, and the lock that Excel keeps beside an open workbook.
    return sorted(
        path for path in found if path.is_file() and not path.name.startswith((".", "~$"))
    )


def is_read_from(file: Path, source: str | Path) -> bool:
    """Whether writing the file would overwrite the source, or a part of it."""
    parts = files_of(Path(source).expanduser())
    return file.expanduser().resolve() in {part.resolve() for part in parts}


def stacked_table(
    source: Path, first: Table, paths: list[Path], opened: Callable[[Path], Table]
) -> Table:
    """One table with the rows of all the files.

    ``first`` is the table in the first path. The others are opened as their turn comes.
    """
    if len(formats := sorted(set(map(_suffix, paths)))) > 1:  # likely copies of one another
        raise InputError(f"{source} has tables in several formats: {listed(formats)}. {_ADVICE}")
    notes = [f"Files that are read as one table: {len(paths):,}."] if len(paths) > 1 else []

    def batches() -> Iterator[Batch]:
        for number, path in enumerate(paths):
            table = opened(path) if number else first
            positions = _positions_in(table, first)
            for batch in table.batches:
                yield Batch(batch.lines + number * LINES_PER_FILE, partial(_at, batch, positions))
            notes.extend(f"In file {number + 1}: {note}" for note in table.notes)

    files = tuple(map(str, paths))
    return replace(first, source=str(source), batches=batches(), files=files, notes=notes)


def _positions_in(table: Table, first: Table) -> list[int]:
    """The position in ``table`` of each column of ``first``."""
    for one, other in ((first, table), (table, first)):
        if lacking := [repr(name) for name in one.names if other.find(name) is None]:
            raise InputError(f"{other.source} lacks {listed(lacking)} of {one.source}. {_ADVICE}")
    for facet, what in (
        ("semicolons", "separators"),
        ("provenance", "makers of their features"),
        ("categorical", "categorical columns"),
        ("durations", "columns of durations"),
        ("kept", "kept columns"),
        ("visit_column", "columns of visits"),
        ("missing_values", "codes for missing values"),
    ):
        if getattr(table, facet) != getattr(first, facet):
            raise InputError(f"{first.source} and {table.source} have different {what}. {_ADVICE}")
    return [position for name in first.names if (position := table.find(name)) is not None]


def _at(batch: Batch, positions: list[int], position: int) -> pa.Array:
    return batch.column(positions[position])


def _suffix(path: Path) -> str:
    return without_gz(path).suffix.lower()
