"""One-way fingerprints by which patients are known again, without an id or a row."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from cadsearch.arrays import Floats, Indices, Mask, rows_with
from cadsearch.data.cohort import PIXELS, Cohort, fingerprint_rows
from cadsearch.data.names import name_key
from cadsearch.screening.array_record import ArrayRecord
from cadsearch.screening.duplicates.chance import (
    Fingerprints,
    beyond_chance,
    is_shared,
    is_telling,
    log_chances,
)
from cadsearch.screening.duplicates.fingerprints import (
    ROUNDINGS,
    PatientExtremes,
    exact_fingerprints,
)
from cadsearch.screening.rows import Rows

_MOST_PATIENTS_SHARING_A_ROW = 3  # a commoner row, such as all zeros, identifies nobody
_HABITUAL_SHARING = 0.1  # of the patients. Past it, as with bags drawn from one pool, no row does
_COARSE = 0.05


@dataclass(frozen=True, eq=False)
class FingerprintIndex(ArrayRecord):
    """The fingerprints of a set of patients, by which they can be recognised later.

    They are sorted, so they show neither an order nor which belong together.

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
        extremes, columns = PatientExtremes.of(rows.of_patients(counts)), []
        for rounding in range(len(ROUNDINGS)):
            columns.append(extremes.best_columns(rounding))
            cells = extremes.fingerprints(rounding, columns[-1])
            keys.append(cells.ravel())
            sharing.append(rows_with(is_shared(cells.ravel()).reshape(cells.shape)))
            if not sharing[-1].any():
                telling.append(cells[extremes.are_telling(rounding, columns[-1])].ravel())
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


NOBODY = FingerprintIndex.of_format_1(np.empty(0, np.uint64))


def recognised(rows: Rows, *indexes: FingerprintIndex) -> Mask:
    """The patients who match as no stranger would.

    All who match count, if more do than chance explains, or if most patients are known already.
    """
    known, by_row = np.zeros(rows.count, bool), fingerprint_rows(rows.values)
    for index in indexes:
        known |= rows.owners(_is_among(by_row, index.rows))
        likenesses = zip(index.chances, _likenesses(rows, by_row, index), strict=False)
        for chance, (patients, keys) in likenesses:
            matching = patients[_is_among(keys, index.patients).any(axis=1) & ~known[patients]]
            unknown = int(np.sum(~known[patients]))
            if 2 * known.sum() > rows.count or beyond_chance(len(matching), unknown, chance):
                known[matching] = True
            known[patients[_is_among(keys, index.telling).any(axis=1)]] = True
    return known


def _likenesses(
    rows: Rows, by_row: Fingerprints, index: FingerprintIndex
) -> Iterator[tuple[Indices, Fingerprints]]:
    """Patients, and a row of fingerprints for each: exact, then ever more rounded."""
    yield np.arange(rows.count), exact_fingerprints(rows, by_row)[:, None]
    extremes = PatientExtremes.of(rows)
    for rounding, columns in enumerate(index.columns):
        yield extremes.patients, extremes.fingerprints(rounding, columns)


def _is_among(keys: Fingerprints, known: Fingerprints) -> Mask:
    return pd.Series(keys.ravel()).isin(known).to_numpy().reshape(keys.shape)


def _identifying(by_row: Fingerprints, patients: Indices, count: int) -> Fingerprints:
    owners = pd.DataFrame({"row": by_row, "patient": patients}).drop_duplicates()
    sharing = owners.groupby("row")["patient"].transform("size")
    is_rare = sharing <= _MOST_PATIENTS_SHARING_A_ROW
    if owners["patient"][is_rare & (sharing > 1)].nunique() > _HABITUAL_SHARING * count:
        return by_row[:0]
    return np.unique(owners["row"][is_rare].to_numpy(np.uint64))


@dataclass(frozen=True, eq=False)
class KnownPatients:
    """The fingerprint indexes of the patients who trained a model or set its threshold.

    ``names`` is empty for a model that reads pixels, and ``width`` counts either kind.
    """

    view: str
    names: tuple[str, ...]
    width: int
    training_rows: FingerprintIndex
    threshold_rows: FingerprintIndex

    def rows_of(self, cohort: Cohort) -> Rows | None:
        """The cohort's rows in the model's own columns, or None if it lacks any of them."""
        if self.view not in cohort.views:
            return None
        rows = Rows.of(cohort, self.view)
        if self.view == PIXELS:
            return rows if rows.values.shape[1] == self.width else None
        places = {name_key(name): place for place, name in enumerate(cohort.feature_names)}
        if not all(name_key(name) in places for name in self.names):
            return None
        own = [places[name_key(name)] for name in self.names]
        return replace(
            rows,
            values=rows.values[:, own],
            is_categorical=rows.is_categorical[own],
            is_embedding=rows.is_embedding[own],
        )
