"""What a model keeps to know its patients again: one-way fingerprints, and never an id or a row."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from cadsearch.arrays import Floats, Indices, Mask, rows_with
from cadsearch.data.cohort import fingerprint_rows
from cadsearch.screening.array_record import ArrayRecord
from cadsearch.screening.recognition.chance import (
    Fingerprints,
    beyond_chance,
    is_shared,
    is_telling,
    log_chances,
)
from cadsearch.screening.recognition.portraits import ROUNDINGS, Portraits, exact_fingerprints
from cadsearch.screening.rows import Rows

_MOST_PATIENTS_SHARING_A_ROW = 3  # a commoner row, such as all zeros, identifies nobody
_HABITUAL_SHARING = 0.1  # of the patients. Past it, as with bags drawn from one pool, no row does
_COARSE = 0.05


@dataclass(frozen=True, eq=False)
class Memory(ArrayRecord):
    """Fingerprints are sorted, so they show neither an order nor which belong together.

    Attributes:
        rows: Of the rows that no stranger would have.
        patients: Of whole patients, exactly and under each of the ``ROUNDINGS``.
        telling: Those of ``patients`` that no stranger would have.
        chances: That a stranger has one of ``patients``: exactly, then under each rounding.
            Empty in a model of format 1, which knows rows only.
        columns: For each rounding, the measurements that it looks at.
    """

    rows: Fingerprints
    patients: Fingerprints
    telling: Fingerprints
    chances: Floats
    columns: Indices

    @classmethod
    def of(cls, rows: Rows) -> Self:
        by_row = fingerprint_rows(rows.values)
        log_chance = log_chances(rows.values, rows.is_categorical)
        exact = exact_fingerprints(rows, by_row)
        is_rare = rows.owners(is_telling(log_chance, rows.count))
        # A patient who was entered twice must not pass for a coincidence.
        counts = (exact != 0) & ~(is_rare & pd.Series(exact).duplicated().to_numpy())
        keys, telling, sharing = [exact[counts]], [exact[is_rare]], [is_shared(exact[counts])]
        portraits, columns = Portraits.of(rows.of_patients(counts)), []
        for rounding in range(len(ROUNDINGS)):
            columns.append(portraits.best_columns(rounding))
            cells = portraits.fingerprints(rounding, columns[-1])
            keys.append(cells.ravel())
            sharing.append(rows_with(is_shared(cells.ravel()).reshape(cells.shape)))
            if not sharing[-1].any():
                telling.append(cells[portraits.are_telling(rounding, columns[-1])].ravel())
        own = is_telling(log_chance, len(by_row)) & counts[rows.patients]
        return cls(
            rows=_identifying(by_row[own], rows.patients[own], rows.count),
            patients=np.unique(np.concatenate(keys)),
            telling=np.unique(np.concatenate(telling)),
            # A stranger matches one of them as often as they match one another (Good and Turing).
            chances=np.array([(each.sum() + 1) / (len(each) + 1) for each in sharing]),
            columns=np.array(columns, np.intp),
        )

    @classmethod
    def of_format_1(cls, rows: Fingerprints) -> Self:
        return cls(rows, rows[:0], rows[:0], np.empty(0), np.empty(0, np.intp))

    @property
    def is_coarse(self) -> bool:
        """Whether strangers often have just the same rows."""
        return bool(len(self.chances) and self.chances[0] > _COARSE)


def recognised(rows: Rows, *memories: Memory) -> Mask:
    """The patients who match as no stranger would.

    All who match count, if more do than chance explains, or if most patients are known already.
    """
    known, by_row = np.zeros(rows.count, bool), fingerprint_rows(rows.values)
    for memory in memories:
        known |= rows.owners(_is_among(by_row, memory.rows))
        likenesses = zip(memory.chances, _likenesses(rows, by_row, memory), strict=False)
        for chance, (patients, keys) in likenesses:
            matching = patients[_is_among(keys, memory.patients).any(axis=1) & ~known[patients]]
            unknown = int(np.sum(~known[patients]))
            if 2 * known.sum() > rows.count or beyond_chance(len(matching), unknown, chance):
                known[matching] = True
            known[patients[_is_among(keys, memory.telling).any(axis=1)]] = True
    return known


def _likenesses(
    rows: Rows, by_row: Fingerprints, memory: Memory
) -> Iterator[tuple[Indices, Fingerprints]]:
    """Patients, and a row of fingerprints for each: exact, then ever more rounded."""
    yield np.arange(rows.count), exact_fingerprints(rows, by_row)[:, None]
    portraits = Portraits.of(rows)
    for rounding, columns in enumerate(memory.columns):
        yield portraits.patients, portraits.fingerprints(rounding, columns)


def _is_among(keys: Fingerprints, known: Fingerprints) -> Mask:
    return pd.Series(keys.ravel()).isin(known).to_numpy().reshape(keys.shape)


def _identifying(by_row: Fingerprints, patients: Indices, count: int) -> Fingerprints:
    owners = pd.DataFrame({"row": by_row, "patient": patients}).drop_duplicates()
    sharing = owners.groupby("row")["patient"].transform("size")
    is_rare = sharing <= _MOST_PATIENTS_SHARING_A_ROW
    if owners["patient"][is_rare & (sharing > 1)].nunique() > _HABITUAL_SHARING * count:
        return by_row[:0]
    return np.unique(owners["row"][is_rare].to_numpy(np.uint64))
