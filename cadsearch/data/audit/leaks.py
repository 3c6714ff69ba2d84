"""Signs that a cohort would flatter a model. Warnings never hold an id or a measurement."""

import re
from collections.abc import Iterator
from typing import Final

import numpy as np
import pandas as pd

from cadsearch.arrays import POSITIVE, UNLABELLED, Floats, Indices, Mask
from cadsearch.caveats import Caveat, caveat
from cadsearch.data.audit.codes import audit_codes
from cadsearch.data.audit.features import audit_features
from cadsearch.data.cohort import Cohort

_RANGES: Final = 10
_DRAWS: Final = 20_000  # a pattern counts only if none of so many shuffles matches it
_LEAST_SHARE: Final = 0.25  # and only if it moves this share of the positives between ranges


def audit(cohort: Cohort, held_out: Mask | None = None) -> list[Caveat]:
    """Warnings of leaks, each with evidence and a remedy. ``held_out`` marks the test patients."""
    if held_out is None and "split" in cohort.patients:
        held_out = (cohort.patients["split"] == "test").to_numpy(bool)
    return [
        *_telling_order(cohort),
        *audit_features(cohort, _id_ranks(cohort.patient_ids)),
        *audit_codes(cohort),
        *_shared_rows(cohort, held_out),
    ]


def _telling_order(cohort: Cohort) -> Iterator[Caveat]:
    labelled = cohort.patient_labels != UNLABELLED
    sick = cohort.patient_labels == POSITIVE
    by_id = np.argsort(_id_ranks(cohort.patient_ids))
    by_row = np.argsort(cohort.candidates["row"].to_numpy())
    by_row = pd.unique(cohort.candidate_patients[by_row])
    ids = _clustering(sick[by_id[labelled[by_id]]])
    rows = _clustering(sick[by_row[labelled[by_row]]])
    if evidence := ids or rows:
        by_id_too = "Patient ids and row order predict" if rows else "Patient ids predict"
        yield caveat(
            "telling-order", subject=by_id_too if ids else "Row order predicts", **evidence
        )


def _id_ranks(ids: list[str]) -> Indices:
    """Each id's place when sorted as people sort them: 9 before 10."""
    keys = [re.sub(r"\d+", lambda digits: digits[0].zfill(24), patient) for patient in ids]
    return np.argsort(sorted(range(len(keys)), key=keys.__getitem__))


def _clustering(sick: Mask) -> dict[str, int] | None:
    """Evidence that the positives gather in some ranges of a sequence, if they do."""
    positives = int(sick.sum())
    if not 0 < positives < len(sick):
        return None
    for count in (_RANGES, 2):  # two ranges show a plain sorting in a cohort too small for ten
        ranges = np.array_split(sick, min(count, len(sick)))
        sizes = np.array([len(patients) for patients in ranges])
        found = np.array([patients.sum() for patients in ranges])
        share = np.abs(found / positives - (sizes - found) / (len(sick) - positives)).sum() / 2
        if share >= _LEAST_SHARE and _beyond_chance(found, sizes):
            most, least = np.argmax(found / sizes), np.argmin(found / sizes)
            return {
                "size": int(sizes[most]),
                "most": int(found[most]),
                "other_size": int(sizes[least]),
                "fewest": int(found[least]),
            }
    return None


def _beyond_chance(found: Indices, sizes: Indices) -> bool:
    """Whether the positives are spread over the ranges more unevenly than chance allows.

    Pearson's statistic is compared with its exact distribution, because the positives are too few
    for the χ² approximation.
    """
    expected = sizes * found.sum() / sizes.sum()

    def unevenness(counts: np.ndarray) -> Floats:
        return np.sum((counts - expected) ** 2 / expected, axis=-1)

    shuffles = np.random.default_rng(0).multivariate_hypergeometric(sizes, found.sum(), _DRAWS)
    return bool(unevenness(found) > unevenness(shuffles).max() + 1e-9)


def _shared_rows(cohort: Cohort, held_out: Mask | None) -> Iterator[Caveat]:
    rows = pd.DataFrame({"row": cohort.row_fingerprints, "patient": cohort.candidate_patients})
    has_values = np.zeros(len(rows), bool)
    for view in cohort.views.values():
        has_values |= ~np.isnan(view).all(axis=1)
    rows = rows[has_values]
    if held_out is not None:
        tested = held_out[rows["patient"]]
        copies = rows[tested & rows["row"].isin(rows["row"][~tested])]
        if len(copies):
            yield caveat(
                "rows-in-holdout",
                rows=len(copies),
                all_rows=int(tested.sum()),
                patients=copies["patient"].nunique(),
                all_patients=int(held_out.sum()),
            )
            return
    pairs = rows.drop_duplicates()
    if sharing := pairs["patient"][pairs["row"].duplicated(keep=False)].nunique():
        yield caveat("rows-across-folds", patients=sharing, all_patients=len(cohort.patients))
