"""Parquet files, and what cadsearch records in their metadata."""

import json
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Final

import numpy as np
import pandas.core.arrays.arrow.extension_types  # noqa: F401  or a period reads as a number
import pyarrow as pa
import pyarrow.parquet as pq

from cadsearch.data.cohort import Cohort, as_attrs, from_attrs
from cadsearch.data.formats.frames import as_written, is_extension, numbered_levels, unpacked
from cadsearch.data.groups import kept_columns
from cadsearch.data.limits import require_memory, require_roi_size
from cadsearch.data.parsing.table import (
    SourceColumn,
    SourceTable,
    header_names,
    is_numeric,
    numbered_names,
)
from cadsearch.errors import InputError

# The keys of the metadata, whose values are JSON.
_KEPT_COLUMNS: Final = b"cadsearch.keep"
_VISIT: Final = b"cadsearch.visit"
_CATEGORICAL: Final = b"cadsearch.categorical"
_MISSING_VALUES: Final = b"cadsearch.missing_values"
_ATTRS: Final = b"PANDAS_ATTRS"

_CHUNK_CELLS: Final = 4_000_000
_SMALL_BYTES: Final = 4_000_000


def parquet_table(path: Path, numbered: bool) -> SourceTable:
    try:
        # A folder may hold more small files than can be open at once.
        source = pa.py_buffer(path.read_bytes()) if path.stat().st_size < _SMALL_BYTES else path
        file = pq.ParquetFile(source, pre_buffer=False)
    except pa.ArrowException as error:
        raise _damaged(path, error) from None
    schema = file.schema_arrow
    pixels = [getattr(column.type, "list_size", 1) for column in schema]
    require_roi_size(max(pixels, default=0), str(path))
    require_memory(file.metadata.num_rows, sum(pixels), str(path))
    names = numbered_names(len(schema)) if numbered else header_names(schema.names)
    of_pandas = schema.pandas_metadata or {}
    unordered = {  # Parquet itself forgets that numbers were a category
        each["field_name"]
        for each in of_pandas.get("columns", ())
        if each["pandas_type"] == "categorical" and not (each["metadata"] or {}).get("ordered")
    }
    indexes = of_pandas.get("index_columns", ())
    kept = set(_listed(schema, _KEPT_COLUMNS))
    categorical = set(_listed(schema, _CATEGORICAL))
    columns = []
    for name, field, size in zip(names, schema, pixels, strict=True):
        stored = partial(_stored, path, file, field, max(_CHUNK_CELLS // max(size, 64), 1))
        is_ordered = getattr(field.type, "ordered", False)
        column = SourceColumn(
            name,
            partial(_cells, stored),
            unit=(field.metadata or {}).get(b"unit", b"").decode(errors="replace"),
            order=numbered_levels(stored().to_pandas().cat.categories) if is_ordered else {},
            is_duration=pa.types.is_duration(field.type),
            is_nominal=pa.types.is_dictionary(field.type),
            is_categorical=name in categorical or (name in unordered and is_numeric(field.type)),
            is_index=field.name in indexes,
            is_kept=name in kept,
        )
        columns.append(column)
    return SourceTable(
        str(path),
        columns,
        np.arange(1, file.metadata.num_rows + 1),
        "row",
        numbered,
        visit_column="".join(_listed(schema, _VISIT)),
        missing_values=_listed(schema, _MISSING_VALUES),
        provenance=from_attrs(json.loads((schema.metadata or {}).get(_ATTRS, "{}"))),
    )


def _listed(schema: pa.Schema, key: bytes) -> tuple[str, ...]:
    return tuple(json.loads((schema.metadata or {}).get(key, "[]")))


def _cells(stored: Callable[[], pa.ChunkedArray]) -> pa.ChunkedArray:
    cells = stored()
    return as_written(cells.to_pandas().tolist()) if is_extension(cells.type) else unpacked(cells)


def _stored(path: Path, file: pq.ParquetFile, field: pa.Field, step: int) -> pa.ChunkedArray:
    try:
        batches = file.iter_batches(step, columns=[field.name], use_threads=False)
        return pa.chunked_array([batch[field.name] for batch in batches], field.type)
    except (pa.ArrowException, KeyError) as error:
        raise _damaged(path, error) from None


def _damaged(path: Path, error: Exception) -> InputError:
    return InputError(f"{path} is not a whole Parquet file. Copy or export it again. ({error})")


def write_parquet(cohort: Cohort, row_groups: Iterator[pa.Table], path: Path) -> None:
    """Write a cohort's rows, with what it takes to read them back without flags."""
    metadata = {
        _KEPT_COLUMNS: kept_columns(cohort),
        _VISIT: [cohort.schedule.column] if cohort.schedule else [],
        _CATEGORICAL: [category.name for category in cohort.categories],
        _MISSING_VALUES: cohort.missing_values,
        _ATTRS: as_attrs(cohort.provenance),
    }
    first = next(row_groups)
    schema = first.schema.with_metadata({key: json.dumps(metadata[key]) for key in metadata})
    with pq.ParquetWriter(path, schema, compression="zstd") as writer:
        for group in chain([first], row_groups):
            writer.write_table(group)


def is_cohort(path: Path) -> bool:
    """Whether ``write_parquet`` wrote the file."""
    return _KEPT_COLUMNS in (pq.read_schema(path).metadata or {})
