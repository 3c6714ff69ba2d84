"""DataFrames, and the cells of Arrow's many types in the few forms that are parsed."""

from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from typing import Any, Final

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.api.types import infer_dtype

from cadsearch.data.cohort import from_attrs
from cadsearch.data.parsing.table import SourceColumn, SourceTable, header_names, numbered_names

FRAME: Final = "The DataFrame"
_STATED: Final = "cadsearch.stated"  # in the attrs of a DataFrame that was text


def frame_table(frame: pd.DataFrame, numbered: bool, source: str = FRAME) -> SourceTable:
    width = frame.shape[1]
    frame = frame if numbered else with_named_index(frame)
    names = numbered_names(width) if numbered else header_names(frame.columns.tolist())
    # A Series for each column would take longer than all else that is done for one patient.
    arrays = frame._iter_column_arrays()  # type: ignore[operator]
    columns = list(map(_frame_column, names, arrays))
    for column in columns[: len(names) - width]:
        column.is_index = True
    units, stated = frame.attrs.get(_STATED, ({}, {}))
    for column in columns if units else ():
        column.unit = units.get(column.name, "")
    lines = np.arange(1, len(frame) + 1)
    provenance = from_attrs(frame.attrs)
    return SourceTable(source, columns, lines, "row", numbered, provenance=provenance, **stated)


def with_named_index(frame: pd.DataFrame) -> pd.DataFrame:
    """The frame with the named levels of its index as its first columns."""
    levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
    return frame.reset_index(levels) if levels else frame


def text_frame(table: SourceTable) -> pd.DataFrame:
    """A table of text as a DataFrame, from which ``frame_table`` gives the same table back."""
    cells = [column.cells().fill_null("") for column in table.columns]
    frame: pd.DataFrame = pa.table(cells, table.names).to_pandas()
    units = {column.name: column.unit for column in table.columns if column.unit}
    frame.attrs[_STATED] = units, {"semicolons": table.semicolons, "notes": table.notes}
    return frame


def numbered_levels(names: Iterable[object]) -> dict[str, float]:
    return {str(name): number for number, name in enumerate(names, 1)}


def _frame_column(name: str, values: Any) -> SourceColumn:
    column = SourceColumn(name, partial(_frame_cells, values))
    if isinstance(values, pd.Categorical):
        column.is_nominal = True
        if values.ordered:  # its numbers may stay quantities
            column.order = numbered_levels(values.categories)
        else:
            column.is_categorical = values.categories.dtype.kind in "iuf"
        values = values.categories
    column.is_duration = values.dtype.kind in "mO" and _are_durations(values)
    return column


def _are_durations(values: Any) -> bool:
    if values.dtype == object:
        return infer_dtype(values).startswith("timedelta")
    return bool(values.dtype.kind == "m")


def _frame_cells(values: Any) -> pa.ChunkedArray:
    kind = values.dtype
    if isinstance(kind, pd.SparseDtype):
        return _frame_cells(values.to_numpy())
    if kind.kind == "c":  # as pairs, which are refused by name
        return pa.chunked_array([[{"real": x.real, "imaginary": x.imag} for x in values]])
    if values.dtype != object or _are_durations(values):
        with suppress(pa.ArrowException, OverflowError):  # numbers and text in one category, say
            cells = pa.array(pd.Series(values) if kind.kind in "mM" else values, from_pandas=True)
            if not is_extension(cells.type):
                return unpacked(pa.chunked_array(getattr(cells, "chunks", [cells]), cells.type))
    return as_written(values.tolist())


def is_extension(kind: pa.DataType) -> bool:
    """Whether what is stored stands for something else, as an interval or a period."""
    stored = kind.value_type if isinstance(kind, pa.DictionaryType) else kind
    return isinstance(stored, pa.BaseExtensionType)


def unpacked(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """The cells' own values, however they were packed. A duration is in days, whatever its unit."""
    match cells.type:
        case pa.DictionaryType(value_type=inner):
            return unpacked(cells.cast(inner))
        case pa.RunEndEncodedType():
            return unpacked(pc.run_end_decode(cells))
        case pa.DurationType():
            return pa.chunked_array([cells.to_numpy() / np.timedelta64(1, "D")])
    return cells.cast(pa.string()) if pa.types.is_large_string(cells.type) else cells


def as_written(cells: list[Any]) -> pa.ChunkedArray:
    """Pixels as flat lists, and all else as text, lest long ids be turned into floats."""
    try:
        return pa.chunked_array(pa.array(list(map(_plain_cell, cells))))
    except pa.ArrowException:  # lists among text
        return pa.chunked_array([[None if pd.isna(x) is True else str(x) for x in cells]])


def _plain_cell(cell: Any) -> object:
    if isinstance(cell, list | tuple | np.ndarray):
        return np.ravel(cell)
    if pd.isna(cell) is True:
        return None
    return cell if isinstance(cell, bytes) else str(cell)
