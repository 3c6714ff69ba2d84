"""The choice of a reader for each kind of source."""

import re
from collections.abc import Collection
from functools import partial
from pathlib import Path
from typing import Final

import pandas as pd

from cadsearch.data.cohort import Columns
from cadsearch.data.formats.arff import arff_table
from cadsearch.data.formats.delimited import delimited_table
from cadsearch.data.formats.folders import files_of, is_pattern, stacked_table
from cadsearch.data.formats.frames import frame_table, parquet_table
from cadsearch.data.formats.kdd_cup import is_kdd_cup_folder, kdd_cup_table
from cadsearch.data.formats.lines import without_gz
from cadsearch.data.formats.medmnist import medmnist_table
from cadsearch.data.formats.statistical import STATISTICAL_SUFFIXES, statistical_table
from cadsearch.data.formats.workbook import workbook_table
from cadsearch.data.layout import TableLayout
from cadsearch.data.parsing.roles import NoLabelColumn
from cadsearch.data.parsing.table import Table
from cadsearch.errors import InputError

# Any other suffix is taken for a text table: .csv, .tsv, .txt, .data, .dat and so on.
_UNREAD: Final = re.compile(
    r"\.(7z|bz2|tar|xz|zip|zst|dcm|pgm|png|tiff?|feather|h5|jsonl?|mat|np[yz]|ods|parquet|pkl"
    r"|rds|sas7bcat|sav|dta|xpt|sas7bdat|por|xlsx?)"
)


def open_table(
    source: Path | pd.DataFrame,
    layout: TableLayout,
    expected: Collection[str],
    need_labels: bool,
    columns: Columns | None = None,
) -> tuple[Table, TableLayout]:
    """The table, and the layout with whatever the format itself settles.

    ``expected`` holds names by which to tell a header from the lines above it.
    """
    if isinstance(source, pd.DataFrame):
        return frame_table(source, layout.no_header), layout
    if is_kdd_cup_folder(source):
        return kdd_cup_table(source, layout.encoding), layout
    opened = partial(
        _open_file, layout=layout, expected=expected, need_labels=need_labels, columns=columns
    )
    if (paths := files_of(source)) == [source]:
        return opened(source)
    if not paths:
        raise InputError(
            f"There is no table in {source}. Name a table, a folder of CSV, Parquet, .xlsx or ARFF "
            "tables, a pattern such as 'folder/*.txt', or a KDD Cup 2008 folder. For a folder of "
            "mammograms, run cadsearch detect first. For images in a folder for each class, sweep "
            "finetune or run cadsearch embed."
        )
    first, settled = opened(paths[0])
    return stacked_table(source, first, paths, lambda path: opened(path)[0]), settled


def _open_file(
    source: Path,
    layout: TableLayout,
    expected: Collection[str],
    need_labels: bool,
    columns: Columns | None,
) -> tuple[Table, TableLayout]:
    header = None if layout.no_header else expected
    match source.suffix.lower():
        case ".parquet" | ".pq":
            return parquet_table(source, layout.no_header), layout
        case ".xlsx" | ".xlsm":
            return workbook_table(source, header), layout
        case suffix if suffix in STATISTICAL_SUFFIXES:
            return statistical_table(source, layout, columns), layout
        case ".npz":
            return _medmnist(source, layout, need_labels), layout
    suffix = without_gz(source).suffix.lower()
    if suffix == ".arff":
        return arff_table(source, layout)
    if _UNREAD.fullmatch(suffix):
        raise InputError(
            f"{source} is in a format that is not read. Unpack it, or save it as CSV, Parquet or "
            ".xlsx. For mammograms, run cadsearch detect first."
        )
    return delimited_table(source, layout.encoding, header), layout


def name_of(source: Path | pd.DataFrame) -> str:
    if isinstance(source, pd.DataFrame):
        return "dataframe"
    while is_pattern(source):
        source = source.parent
    return source.resolve().name if source.is_dir() else without_gz(source).stem


def _medmnist(path: Path, layout: TableLayout, need_labels: bool) -> Table:
    labelled = bool(layout.positive or layout.negative)
    table = medmnist_table(path, labelled)
    if need_labels and not labelled:
        raise NoLabelColumn(
            f"{path} does not say which class is sick, so name it with --positive. "
            "In BreastMNIST 0 is malignant: pass --positive 0."
        )
    return table
