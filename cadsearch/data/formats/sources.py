"""The choice of a reader for each kind of source, and several files read as one table."""

import glob
import re
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Final

import numpy as np
import pandas as pd

from cadsearch.data.formats import public_sets
from cadsearch.data.formats.frames import frame_table
from cadsearch.data.formats.statistical import STATISTICAL_SUFFIXES, statistical_table
from cadsearch.data.formats.text import delimited_table, suffix_of, without_gz
from cadsearch.data.formats.workbook import workbook_table
from cadsearch.data.layout import TableLayout
from cadsearch.data.parsing.table import LINES_PER_FILE, SourceColumn, SourceTable
from cadsearch.errors import InputError, listed

# Any other suffix is taken for a text table: .csv, .tsv, .txt, .data, .dat and so on.
_UNREAD: Final = re.compile(
    r"\.(7z|bz2|tar|xz|zip|zst|dcm|pgm|png|tiff?|feather|h5|jsonl?|mat|np[yz]|ods|parquet|pkl"
    r"|rds|sas7bcat|sav|dta|xpt|sas7bdat|por|xlsx?)"
)

_TABLES: Final = frozenset({".arff", ".csv", ".parquet", ".pq", ".psv", ".tsv", ".xlsm", ".xlsx"})
# What tables that are read as one must share, or else each of their columns.
_FACETS: Final = {
    "semicolons": "separators",
    "provenance": "makers of their features",
    "visit_column": "columns of visits",
    "missing_values": "codes for missing values",
    "is_duration": "columns of durations",
    "is_kept": "kept columns",
}
_ADVICE: Final = "Make the files alike, or choose among them with a pattern, as in 'folder/a*.csv'."


def open_table(
    source: Path | pd.DataFrame, layout: TableLayout, expected: Collection[str], need_labels: bool
) -> tuple[SourceTable, TableLayout]:
    """The table, and the layout with whatever the format itself settles.

    ``expected`` holds names by which to tell a header from the lines above it.
    """
    if isinstance(source, pd.DataFrame):
        return frame_table(source, layout.no_header), layout
    if public_sets.is_kdd_cup_folder(source):
        return public_sets.kdd_cup_table(source, layout.encoding), layout
    opened = partial(_open_file, layout=layout, expected=expected, need_labels=need_labels)
    paths = files_of(source)
    if paths == [source]:
        return opened(source)
    if not paths:
        raise InputError(
            f"There is no table in {source}. Name a table, a folder of CSV, Parquet, .xlsx or ARFF "
            "tables, a pattern such as 'folder/*.txt', or a KDD Cup 2008 folder. For a folder of "
            "mammograms, run cadsearch detect first. For images in a folder for each class, sweep "
            "finetune or run cadsearch embed."
        )
    if len(formats := sorted(set(map(suffix_of, paths)))) > 1:  # likely copies of one another
        raise InputError(f"{source} has tables in several formats: {listed(formats)}. {_ADVICE}")
    tables, settled = zip(*map(opened, paths), strict=True)
    return _stacked(source, tables), settled[0]


def _open_file(
    source: Path, layout: TableLayout, expected: Collection[str], need_labels: bool
) -> tuple[SourceTable, TableLayout]:
    expected = () if layout.no_header else expected
    match source.suffix.lower():
        case ".parquet" | ".pq":
            from cadsearch.data.formats.parquet import parquet_table  # slow to import

            return parquet_table(source, layout.no_header), layout
        case ".xlsx" | ".xlsm":
            return workbook_table(source, layout, expected), layout
        case suffix if suffix in STATISTICAL_SUFFIXES:
            return statistical_table(source, layout), layout
        case ".npz":
            return public_sets.medmnist_table(source, layout, need_labels), layout
    suffix = suffix_of(source)
    if suffix == ".arff":
        return public_sets.arff_table(source, layout)
    if _UNREAD.fullmatch(suffix):
        raise InputError(
            f"{source} is in a format that is not read. Unpack it, or save it as CSV, Parquet or "
            ".xlsx. For mammograms, run cadsearch detect first."
        )
    return delimited_table(source, layout, expected), layout


def name_of(source: Path | pd.DataFrame) -> str:
    if isinstance(source, pd.DataFrame):
        return "dataframe"
    while _is_pattern(source):
        source = source.parent
    return source.resolve().name if source.is_dir() else without_gz(source).stem


def _is_pattern(source: Path) -> bool:
    return any(mark in str(source) for mark in "*?") and not source.exists()


def files_of(source: Path) -> list[Path]:
    """The files that a folder or a pattern stands for, or else the one file."""
    if source.is_dir():
        found = [path for path in source.iterdir() if suffix_of(path) in _TABLES]
        # Beside other tables, such a file is the source from which they were exported.
        found = found or [x for x in source.iterdir() if suffix_of(x) in STATISTICAL_SUFFIXES]
    elif _is_pattern(source):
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


def _stacked(source: Path, tables: Sequence[SourceTable]) -> SourceTable:
    """One table with the rows of all the files."""
    first = tables[0]
    notes = [f"Files that are read as one table: {len(tables):,}."] if len(tables) > 1 else []
    notes += [f"In file {n}: {note}" for n, table in enumerate(tables, 1) for note in table.notes]
    by_column = zip(*(_columns_like(first, table) for table in tables), strict=True)
    return replace(
        first,
        source=str(source),
        columns=[replace(parts[0], parts=parts) for parts in by_column],
        lines=np.concatenate([table.lines + n * LINES_PER_FILE for n, table in enumerate(tables)]),
        files=tuple(table.source for table in tables),
        notes=notes,
    )


def _columns_like(first: SourceTable, table: SourceTable) -> list[SourceColumn]:
    """The table's columns in the order of the first's, unless the two differ in kind."""
    for one, other in ((first, table), (table, first)):
        if lacking := [repr(name) for name in one.names if other.find(name) is None]:
            raise InputError(f"{other.source} lacks {listed(lacking)} of {one.source}. {_ADVICE}")
    columns = [table.columns[n] for name in first.names if (n := table.find(name)) is not None]
    for facet, what in _FACETS.items():
        pairs = (
            [(first, table)] if hasattr(table, facet) else zip(first.columns, columns, strict=True)
        )
        if any(getattr(one, facet) != getattr(other, facet) for one, other in pairs):
            raise InputError(f"{first.source} and {table.source} have different {what}. {_ADVICE}")
    return columns
