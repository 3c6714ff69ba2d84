"""Ids or an order of rows that predict the label, and features that stand for either."""

import re
from collections.abc import Iterator
from typing import Final

import numpy as np
import pandas as pd

from cadsearch.arrays import POSITIVE, UNLABELLED, Floats, Indices, Labels, Matrix
from cadsearch.caveats import Caveat, caveat
from cadsearch.data.audit_features import sample_of
from cadsearch.data.cohort import FEATURES, Cohort
from cadsearch.data.rows import Rows

_LEAK_CORRELATION: Final = 0.99
_FEWEST_FOR_ID: Final = 20
_RANGES: Final = 10
_DRAWS: Final = 20_000  # a pattern counts only if none of so many shuffles matches it
_LEAST_SHARE: Final = 0.25  # and only if it moves this share of the positives between ranges


def audit_ids(cohort: Cohort) -> Iterator[Caveat]:
    """Warnings of ids or an order that predict the label, and of features that nearly are ids."""
    features = cohort.views[FEATURES]
    patients = cohort.candidate_patients
    labels = cohort.patient_labels
    by_id = _in_order_of_ids(cohort.patient_ids)
    row_numbers = cohort.candidates["row"].to_numpy()
    yield from _telling_order(labels[by_id], labels[pd.unique(patients[np.argsort(row_numbers)])])
    if not features.size:
        return
    found = _like_order(features, row_numbers, "the row number")
    found |= _like_serial_number(Rows.of(cohort, FEATURES))
    if len(labels) >= _FEWEST_FOR_ID:
        found |= _like_order(features, np.argsort(by_id)[patients], "the patient id")
    found = {column: each for column, each in found.items() if not cohort.is_categorical[column]}
    for column, sign in sorted((found | _like_name(cohort)).items()):
        named = caveat(sign.kind, feature=cohort.feature_names[column], **sign.evidence)
        # An id flatters nothing unless the positives gather in some of its ranges.
        in_order = pd.unique(patients[np.argsort(features[:, column], kind="stable")])
        yield named.with_severity("void") if _clustering(labels[in_order]) else named


def _telling_order(by_id: Labels, by_row: Labels) -> Iterator[Caveat]:
    ids = _clustering(by_id)
    rows = _clustering(by_row)
    if ids:
        subject = "Patient ids and row order predict" if rows else "Patient ids predict"
        yield caveat("telling-order", subject=subject, **ids)
    elif rows:
        yield caveat("telling-order", subject="Row order predicts", **rows)


def _in_order_of_ids(ids: list[str]) -> Indices:
    """The ids' places, in the order in which people sort them: 9 before 10."""
    number = re.compile(r"\d+")
    keys = [number.sub(lambda digits: digits[0].zfill(24), patient) for patient in ids]
    return pd.Index(keys).argsort(kind="stable")


def _clustering(labels: Labels) -> dict[str, int] | None:
    """Evidence that the positives gather in some ranges of a sequence, if they do."""
    sick = labels[labels != UNLABELLED] == POSITIVE
    positives = int(sick.sum())
    if not 0 < positives < len(sick):
        return None
    for count in (_RANGES, 2):  # two ranges show a plain sorting in a cohort too small for ten
        ranges = np.array_split(sick, min(count, len(sick)))
        sizes = np.array([len(patients) for patients in ranges])
        found = np.array([patients.sum() for patients in ranges])
        share = np.abs(found / positives - (sizes - found) / (len(sick) - positives)).sum() / 2
        if share >= _LEAST_SHARE and _beyond_chance(found, sizes):
            most = np.argmax(found / sizes)
            least = np.argmin(found / sizes)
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


def _like_name(cohort: Cohort) -> dict[int, Caveat]:
    """Categories with a level for nearly every patient, which only --categorical lets in."""
    return {
        cohort.feature_names.index(each.name): caveat("id-by-level", levels=len(each.levels))
        for each in cohort.categories
        if 2 * len(each.levels) > len(cohort.patients) >= _FEWEST_FOR_ID
    }


def _like_order(features: Matrix, order: Indices, name: str) -> dict[int, Caveat]:
    """Whole numbers that rise or fall with ``order``. A table may be sorted by a measurement."""
    rows = sample_of(np.arange(len(features)))
    if len(rows) < _FEWEST_FOR_ID:
        return {}
    values = features[rows]
    evidence = {}
    for column in np.flatnonzero(_are_whole(values)):
        if len(np.unique(values[:, column])) >= 0.9 * len(np.unique(order[rows])):
            correlation = pd.Series(values[:, column]).rank().corr(pd.Series(order[rows]).rank())
            if abs(correlation) >= _LEAK_CORRELATION:
                evidence[int(column)] = caveat(
                    "id-by-order", order=name, correlation=float(correlation)
                )
    return evidence


def _like_serial_number(rows: Rows) -> dict[int, Caveat]:
    """Whole numbers that are the same on all of a patient's rows, and no other patient's."""
    count = len(rows.starts)
    if count < _FEWEST_FOR_ID or len(rows.values) < 2 * count:
        return {}
    values = rows.values[rows.starts]
    repeats = np.diff(rows.starts, append=len(rows.values))
    evidence = {}
    for column in np.flatnonzero(_are_whole(values)):
        own = values[:, column]
        distinct = len(pd.unique(own))
        if distinct >= 0.98 * count and (rows.values[:, column] == own.repeat(repeats)).all():
            evidence[int(column)] = caveat("id-by-value", distinct=distinct, patients=count)
    return evidence


def _are_whole(values: Matrix) -> np.ndarray:
    return (values == np.round(values)).all(axis=0)
