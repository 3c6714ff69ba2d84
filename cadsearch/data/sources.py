"""Which reader opens which source."""

from collections.abc import Collection
from pathlib import Path

import pandas as pd

from cadsearch.data.delimited import delimited_table
from cadsearch.data.frames import frame_table, parquet_table
from cadsearch.data.layout import TableLayout
from cadsearch.data.lines import is_gzipped
from cadsearch.data.table import Table


def open_table(
    source: Path | pd.DataFrame, layout: TableLayout, expected: Collection[str]
) -> tuple[Table, TableLayout]:
    """The table, and the layout with whatever the format itself settles."""
    if isinstance(source, pd.DataFrame):
        return frame_table(source, layout.no_header), layout
    if source.suffix.lower() in (".parquet", ".pq"):
        return parquet_table(source, layout.no_header), layout
    return delimited_table(source, layout.encoding, None if layout.no_header else expected), layout


def name_of(source: Path | pd.DataFrame) -> str:
    if isinstance(source, pd.DataFrame):
        return "dataframe"
    if source.is_dir():
        return source.resolve().name
    return (source.with_suffix("") if is_gzipped(source) else source).stem
