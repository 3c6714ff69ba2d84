"""Typed tables: DataFrames and Parquet files."""

import json
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Final

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from cadsearch.data.limits import require_memory, require_roi_size
from cadsearch.data.parsing.table import Batch, Table, header_names, numbered_names
from cadsearch.data.provenance import from_attrs
from cadsearch.errors import InputError

# In a Parquet file's metadata, each as a JSON list.
KEPT_COLUMNS_KEY: Final = b"cadsearch.keep"
VISIT_KEY: Final = b"cadsearch.visit"
CATEGORICAL_KEY: Final = b"cadsearch.categorical"
MISSING_VALUES_KEY: Final = b"cadsearch.missing_values"
ATTRS_KEY: Final = b"PANDAS_ATTRS"  # there too, as pandas writes it

_BATCH_CELLS: Final = 4_000_000


def frame_table(frame: pd.DataFrame, numbered: bool, source: str = "The DataFrame") -> Table:
    index = [name for name in frame.index.names if name is not None and name not in frame.columns]
    if index and not numbered:
        frame = frame.reset_index(index)
    names = numbered_names(frame.shape[1]) if numbered else header_names(frame.columns)
    step = _batch_rows(len(names))
    batches = (
        Batch(
            np.arange(start, min(start + step, len(frame))) + 1,
            partial(_frame_column, frame.iloc[start : start + step]),
        )
        for start in range(0, len(frame), step)
    )
    return Table(
        source,
        names,
        batches,
        "row",
        len(frame),
        numbered,
        index=tuple(header_names(index)),
        nominal=tuple(n for n, kind in zip(names, frame.dtypes, strict=True) if kind == "category"),
        provenance=from_attrs(frame.attrs),
    )


def parquet_table(path: Path, numbered: bool) -> Table:
    try:
        with pq.ParquetFile(path) as file:
            schema, metadata = file.schema_arrow, file.metadata
    except pa.ArrowException as error:
        raise _damaged(path, error) from None
    pixels = [getattr(column.type, "list_size", 1) for column in schema]
    require_roi_size(max(pixels, default=0), str(path))
    require_memory(metadata.num_rows, sum(pixels), str(path))
    index = (schema.pandas_metadata or {}).get("index_columns", [])
    return Table(
        str(path),
        numbered_names(len(schema)) if numbered else header_names(schema.names),
        _parquet_batches(path, _batch_rows(sum(pixels))),
        "row",
        metadata.num_rows,
        numbered,
        index=tuple(name for name in index if isinstance(name, str)),
        kept=_listed(schema, KEPT_COLUMNS_KEY),
        visit_column="".join(_listed(schema, VISIT_KEY)),
        categorical=_listed(schema, CATEGORICAL_KEY),
        nominal=tuple(column.name for column in schema if pa.types.is_dictionary(column.type)),
        missing_values=_listed(schema, MISSING_VALUES_KEY),
        provenance=from_attrs(json.loads((schema.metadata or {}).get(ATTRS_KEY, "{}"))),
    )


def _listed(schema: pa.Schema, key: bytes) -> tuple[str, ...]:
    return tuple(json.loads((schema.metadata or {}).get(key, "[]")))


def _batch_rows(width: int) -> int:
    return max(_BATCH_CELLS // max(width, 1), 64)


def _frame_column(frame: pd.DataFrame, position: int) -> pa.Array:
    column = frame.iloc[:, position]
    if isinstance(column.dtype, pd.SparseDtype):
        column = pd.Series(column.to_numpy())
    if column.dtype == object:
        column = column.map(_plain_cell)
    try:
        cells = pa.array(column, from_pandas=True)
    except (pa.ArrowException, OverflowError):  # numbers and text in one column, say
        cells = pa.array([None if pd.isna(cell) is True else str(cell) for cell in column])
    return cells.combine_chunks() if isinstance(cells, pa.ChunkedArray) else cells


def _plain_cell(cell: object) -> object:
    """Pixels as a flat array; anything else as text, lest pandas turn long ids into floats."""
    if isinstance(cell, list | tuple | np.ndarray):
        return np.ravel(cell)
    return None if pd.isna(cell) is True else str(cell)


def _parquet_batches(path: Path, step: int) -> Iterator[Batch]:
    start = 1
    try:
        with pq.ParquetFile(path, pre_buffer=False) as file:
            for batch in file.iter_batches(step):
                yield Batch(np.arange(start, start + len(batch)), batch.column)
                start += len(batch)
    except pa.ArrowException as error:
        raise _damaged(path, error) from None


def _damaged(path: Path, error: Exception) -> InputError:
    return InputError(f"{path} is not a whole Parquet file. Copy or export it again. ({error})")
