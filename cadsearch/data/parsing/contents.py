"""One pass over a table's batches, keeping only the columns that have a role."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import DTypeLike

from cadsearch.arrays import Indices, Matrix
from cadsearch.data.limits import require_memory
from cadsearch.data.parsing.cells import NumberReader, as_pixels, as_text
from cadsearch.data.parsing.roles import ROI, Roles
from cadsearch.data.parsing.table import Table, TextColumn
from cadsearch.errors import InputError


@dataclass(frozen=True, eq=False)
class Contents:
    """A table's cells, with one entry per row in each array."""

    special: dict[str, TextColumn]
    kept: dict[str, TextColumn]
    numbers: np.ndarray
    pixels: Matrix | None
    notes: tuple[str, ...]


def read_contents(
    table: Table, roles: Roles, precision: DTypeLike = np.float32, advise_ignoring: bool = False
) -> Contents:
    special = {role: position for role, position in roles.special.items() if role != ROI}
    text: dict[int, list[pa.Array]] = {p: [] for p in (*special.values(), *roles.kept.values())}
    reader = NumberReader(table, advise_ignoring)
    lines, numbers, pixels = [], [], []
    rows = overflows = 0
    for batch in table.batches:
        lines.append(batch.lines)
        for position, chunks in text.items():
            chunks.append(as_text(table, batch, position))
        exact = np.empty((len(roles.features), len(batch.lines)))
        for column, position in zip(exact, roles.features.values(), strict=True):
            column[:] = reader.read(batch, position)
        with np.errstate(over="ignore"):
            numbers.append(exact.T.astype(precision, order="C"))
        overflows += int(np.isinf(numbers[-1]).sum() - np.isinf(exact).sum())
        if ROI in roles.special:
            pixels.append(as_pixels(table, batch, roles.special[ROI]))
        rows += len(batch.lines)
        width = len(roles.features) + (pixels[-1].shape[1] if pixels else 0)
        require_memory(max(rows, table.rows), width, table.source, rows_held=rows)
    if not rows:
        raise InputError(f"{table.source} has no rows of data.")
    reader.finish()

    notes = [*table.notes, *roles.notes]
    if overflows:
        notes.append(f"Values beyond ±3.4e38, which count as infinite: {overflows:,}.")
    all_lines = np.concatenate(lines)
    columns = {p: _text_column(table, p, chunks, all_lines) for p, chunks in text.items()}
    return Contents(
        special={role: columns[position] for role, position in special.items()},
        kept={name: columns[position] for name, position in roles.kept.items()},
        numbers=np.concatenate(numbers),
        pixels=_joined(pixels, table.source) if pixels else None,
        notes=tuple(notes),
    )


def _text_column(table: Table, position: int, chunks: list[pa.Array], lines: Indices) -> TextColumn:
    encoded = pa.concat_arrays(chunks).dictionary_encode()
    codes = encoded.indices.to_numpy().astype(np.intp)
    return TextColumn(table, position, encoded.dictionary.to_pylist(), codes, lines)


def _joined(blocks: list[Matrix], source: str) -> Matrix:
    """A block has no columns where none of its rows has pixels."""
    sizes = sorted({block.shape[1] for block in blocks} - {0}) or [0]
    if len(sizes) > 1:
        raise InputError(
            f"{source}, column {ROI!r}: regions of {sizes[0]} and of {sizes[1]} pixels. "
            "Give all regions one size."
        )
    return np.concatenate(
        [b if b.size else np.full((len(b), sizes[0]), np.nan, np.float32) for b in blocks]
    )
