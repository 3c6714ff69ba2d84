"""A column whose cells are lists of pixels."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cadsearch.arrays import Indices, Matrix
from cadsearch.data.limits import require_memory, require_roi_size
from cadsearch.data.parsing.table import SourceTable, is_numeric


def read_pixels(table: SourceTable, position: int) -> Matrix:
    """One row of pixels in [0, 1] per cell, NaN where the cell is empty."""
    chunks = [chunk for part in table.columns[position].in_files for chunk in part.cells().chunks]
    if not all(_holds_lists(chunk) or chunk.null_count == len(chunk) for chunk in chunks):
        problem = "expected a list of pixels, as Parquet can hold. Or pass --ignore roi."
        raise table.error(0, position, problem)
    sizes = np.concatenate(list(map(_sizes, chunks)))
    rows = np.flatnonzero(sizes)
    size = int(sizes[rows[0]]) if len(rows) else 0
    require_roi_size(size, table.source)
    require_memory(len(sizes), size, table.source)
    for row in rows[sizes[rows] != size]:
        problem = f"{sizes[row]} pixels, but {size} above. Give all regions one size."
        raise table.error(row, position, problem)

    pixels = np.full((len(sizes), size), np.nan, np.float32)
    for values in (chunk.flatten() for chunk in chunks if size and _holds_lists(chunk)):
        white = np.float32({pa.uint8(): 255, pa.uint16(): 65535}.get(values.type, 1))
        block = values.to_numpy(zero_copy_only=False).astype(np.float32).reshape(-1, size) / white
        own, rows = np.split(rows, [len(block)])
        for row in own[(np.isfinite(block) & ((block < 0) | (block > 1))).any(axis=1)]:
            raise table.error(row, position, "pixels must lie in [0, 1], or be uint8 or uint16.")
        pixels[own] = block
    return pixels


def _sizes(cells: pa.Array) -> Indices:
    if not _holds_lists(cells):
        return np.zeros(len(cells), np.intp)
    return np.asarray(pc.list_value_length(cells).fill_null(0))


def _holds_lists(cells: pa.Array) -> bool:
    inner = getattr(cells.type, "value_type", pa.null())
    return pa.types.is_nested(cells.type) and is_numeric(inner)
