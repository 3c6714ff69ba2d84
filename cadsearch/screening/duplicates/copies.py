"""Patients who were entered more than once, under different ids."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from cadsearch.arrays import Indices, Mask
from cadsearch.data.cohort import fingerprint_rows
from cadsearch.screening.duplicates.chance import Fingerprints, is_telling, log_chances
from cadsearch.screening.duplicates.fingerprints import (
    ROUNDINGS,
    PatientExtremes,
    exact_fingerprints,
)
from cadsearch.screening.rows import Rows

_FEWEST_REPEATS = 10
_MOST_GAIN_BY_SHUFFLING = 1.5


def originals(rows: Rows, is_positive: Mask) -> Indices:
    """For each patient, the first of whom they are a copy, exact or rounded, or else themselves."""
    exact = exact_fingerprints(rows, fingerprint_rows(rows.values))
    is_rare = rows.owners(is_telling(log_chances(rows.values, rows.is_categorical), rows.count))
    # Honest negatives often share one row that means nothing found, so alone they show nothing.
    for chosen in (is_positive, ~is_positive):
        if not _repeat_too_often(rows.of_patients(chosen), exact[chosen]):
            break
        is_rare |= chosen & (exact != 0)
    rare = np.flatnonzero(is_rare)
    pairs = np.hstack([[rare, rare[_first_alike(exact[rare])]], *_rounded_pairs(rows)])
    links = coo_array((np.ones(pairs.shape[1], bool), tuple(pairs)), shape=(rows.count,) * 2)
    return _first_alike(connected_components(links, directed=False)[1])


def _first_alike(keys: np.ndarray) -> Indices:
    _, first, inverse = np.unique(keys, return_index=True, return_inverse=True)
    return first[inverse]


def _rounded_pairs(rows: Rows) -> list[Indices]:
    extremes, pairs = PatientExtremes.of(rows), []
    for rounding in range(len(ROUNDINGS)):
        columns = extremes.best_columns(rounding)
        telling = np.flatnonzero(extremes.are_telling(rounding, columns, is_verified=True))
        if not len(telling):
            continue
        values = extremes.in_errors(rounding)
        for cells in extremes.fingerprints(rounding, columns)[telling].T:
            found = np.array([telling, telling[_first_alike(cells)]])
            found = found[:, found[0] != found[1]]
            # Here the values are at hand, so every column can be checked.
            agree = np.isclose(values[found[0]], values[found[1]], rtol=0, atol=2, equal_nan=True)
            pairs.append(extremes.patients[found[:, agree.all(axis=1)]])
    return pairs


def _repeat_too_often(rows: Rows, exact: Fingerprints) -> bool:
    """Whether patients are identical more often than chance explains.

    This test is for coarse features, where no single repeat proves anything.

    Strangers who agree on all else agree on the finest column by chance, so shuffling it leaves
    about as many distinct patients. It sets copies apart.
    """
    distinct = len(np.unique(exact[exact != 0]))
    if np.sum(exact != 0) - distinct < _FEWEST_REPEATS:
        return False
    finest = np.argmin([np.sum(np.unique(c, return_counts=True)[1] ** 2) for c in rows.values.T])
    values = rows.values.copy()
    has_value = pd.notna(values[:, finest])
    values[has_value, finest] = np.random.default_rng(0).permutation(values[has_value, finest])
    shuffled = exact_fingerprints(replace(rows, values=values), fingerprint_rows(values))
    apart = len(np.unique(shuffled[shuffled != 0]))
    return apart >= max(_MOST_GAIN_BY_SHUFFLING * distinct, distinct + _FEWEST_REPEATS / 2)
