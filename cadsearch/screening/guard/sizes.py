"""How large a row's values are as a whole, which shows zeroed and rescaled rows.

Each of such a row's values may be ordinary, as where features are centred on zero.
"""

from typing import Final

import numpy as np

from cadsearch.arrays import Floats, Matrix
from cadsearch.screening.scaling import blocks_of

_FEWEST_VALUES: Final = 3  # with fewer, a row's size says no more than each value does


def units_of(values: Matrix, counts: np.ndarray) -> Floats:
    """Each column's mean root magnitude. Columns that do not count, or are mostly 0, get 0."""
    roots = present = filled = np.zeros(values.shape[1])
    for block in blocks_of(values):
        known = np.isfinite(block)
        roots = roots + np.sqrt(np.abs(block)).sum(axis=0, where=known, dtype=np.float64)
        present, filled = present + known.sum(axis=0), filled + np.sum(known & (block != 0), axis=0)
    return np.where(counts & (2 * filled > present), roots / np.maximum(present, 1), 0.0)


def row_sizes(values: Matrix, units: Floats) -> Floats:
    """About 1 for a usual row, and ten times as much for ten times the values. May be NaN."""
    columns, sizes = np.flatnonzero(units), []
    for block in blocks_of(values):
        roots = np.sqrt(np.abs(block[:, columns])) / units[columns]
        count = np.isfinite(roots).sum(axis=1)
        mean = roots.sum(axis=1, where=np.isfinite(roots)) / np.maximum(count, 1)
        sizes.append(np.where(count >= _FEWEST_VALUES, mean**2, np.nan))
    return np.concatenate(sizes)
