"""One pass over a table's batches, keeping only the columns that have a role."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import DTypeLike

from cadsearch.arrays import Indices, Matrix
from cadsearch.data.limits import require_memory
from cadsearch.data.parsing.cells import as_pixels, as_text
from cadsearch.data.parsing.features import FeatureReader, Features
from cadsearch.data.parsing.gaps import GapCodes
from cadsearch.data.parsing.roles import PATIENT_ID, ROI, Roles
from cadsearch.data.parsing.table import Table, TextColumn
from cadsearch.errors import InputError


@dataclass(frozen=True, eq=False)
class Contents:
    """A table's cells, with one entry per row in each array."""

    lines: Indices
    special: dict[str, TextColumn]
    kept: dict[str, TextColumn]
    features: Features
    pixels: Matrix | None
    gaps: GapCodes
    notes: tuple[str, ...]

    @property
    def numbers(self) -> np.ndarray:
        return self.features.values


def read_contents(table: Table, roles: Roles, precision: DTypeLike = np.float32) -> Contents:
    used = (*roles.special.values(), *roles.kept.values(), *roles.features.values())
    table.require_distinct(used, roles.ignored)
    special = {role: position for role, position in roles.special.items() if role != ROI}
    text: dict[int, list[pa.Array]] = {p: [] for p in (*special.values(), *roles.kept.values())}
    reader = FeatureReader(table, roles, precision)
    lines, pixels = [], []
    rows = 0
    for batch in table.batches:
        lines.append(batch.lines)
        for position, chunks in text.items():
            chunks.append(as_text(table, batch, position).dictionary_encode())
        reader.read(batch)
        if ROI in roles.special:
            pixels.append(as_pixels(table, batch, roles.special[ROI]))
        rows += len(batch.lines)
        width = len(roles.features) + (pixels[-1].shape[1] if pixels else 0)
        require_memory(max(rows, table.rows), width, table.source, rows_held=rows)
    if not rows:
        raise InputError(f"{table.source} has no rows of data.")

    all_lines = np.concatenate(lines)
    columns = {p: TextColumn.of(table, p, chunks, all_lines) for p, chunks in text.items()}
    patients = columns[special[PATIENT_ID]].codes if PATIENT_ID in special else np.arange(rows)
    features = reader.finish(all_lines, patients)
    return Contents(
        lines=all_lines,
        special={role: columns[position] for role, position in special.items()},
        kept={name: columns[position] for name, position in roles.kept.items()},
        features=features,
        pixels=_joined(pixels, table.source) if pixels else None,
        gaps=roles.gaps,
        notes=(*table.notes, *roles.notes, *features.notes),
    )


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
