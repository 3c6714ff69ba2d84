"""Features that nearly are the label, or an id."""

from collections.abc import Iterator
from typing import Final

import numpy as np
import pandas as pd

from cadsearch.arrays import NEGATIVE, POSITIVE, Floats, Indices, Labels, Mask, Matrix
from cadsearch.caveats import Caveat, caveat
from cadsearch.data.cohort import FEATURES, Cohort

_LEAK_AUC: Final = 0.99  # the best honest feature of the Wisconsin set reaches 0.975
_LEAK_AGREEMENT: Final = 0.95  # for a feature with two values, as a label with some errors is
_LEAK_CORRELATION: Final = 0.99
_FEWEST_PER_CLASS: Final = 5
_FEWEST_FOR_AUC: Final = 20
_FEWEST_FOR_ID: Final = 20
_SAMPLE: Final = 3000
_MOST_NAMED: Final = 5


def audit_features(cohort: Cohort, id_ranks: Indices) -> Iterator[Caveat]:
    """Warnings of such features. ``id_ranks`` has each patient's place among the sorted ids."""
    features, patients = cohort.views[FEATURES], cohort.candidate_patients
    if not features.size:
        return
    like_label = _like_label(cohort, cohort.patient_labels[patients], "the patient's label")
    like_label |= _like_label(cohort, cohort.candidate_labels, "the label")
    like_id = _like_order(features, cohort.candidates["row"].to_numpy(), "the row number")
    like_id |= _like_serial_number(features, patients)
    if len(id_ranks) >= _FEWEST_FOR_ID:
        like_id |= _like_order(features, id_ranks[patients], "the patient id")
    is_categorical = cohort.is_categorical
    like_id = {column: each for column, each in like_id.items() if not is_categorical[column]}
    like_id |= _like_name(cohort)

    for found, what in ((like_label, "the label"), (like_id, "an id")):
        for column in sorted(found)[:_MOST_NAMED]:
            name = cohort.feature_names[column]
            yield caveat(found[column].kind, feature=name, **found[column].evidence)
        if len(found) > _MOST_NAMED:
            yield caveat("more-leaks", what=what, count=len(found) - _MOST_NAMED)
    if not like_label:
        yield from _telling_gaps(cohort)


def _classes(labels: Labels) -> tuple[Indices, Indices] | None:
    """Some of the positive rows and of the negative ones, if there are enough."""
    positives, negatives = (_sample(np.flatnonzero(labels == k)) for k in (POSITIVE, NEGATIVE))
    if min(len(positives), len(negatives)) < _FEWEST_PER_CLASS or len(labels) < 30:
        return None
    return positives, negatives


def _like_label(cohort: Cohort, labels: Labels, label: str) -> dict[int, Caveat]:
    if not (classes := _classes(labels)):
        return {}
    rows, evidence = np.concatenate(classes), {}
    is_sick, patients = labels[rows] == POSITIVE, cohort.candidate_patients[rows]
    for column, is_categorical in enumerate(cohort.is_categorical):
        values = cohort.views[FEATURES][rows, column]
        by_absence = _auc(np.isnan(values[is_sick]), np.isnan(values[~is_sick]))
        if is_categorical:
            values = rates_among_others(values, is_sick, patients)
        sick, healthy = values[is_sick], values[~is_sick]
        by_value = _auc(sick, healthy)
        if by_absence >= _LEAK_AGREEMENT:
            evidence[column] = caveat("label-by-absence", label=label, auc=by_absence)
        elif by_value >= _LEAK_AGREEMENT and (
            sick.mean() > healthy.mean()
            if is_categorical
            else _beyond_honest(sick, healthy, by_value)
        ):
            evidence[column] = caveat("label-by-value", label=label, auc=by_value)
    return evidence


def _telling_gaps(cohort: Cohort) -> Iterator[Caveat]:
    """A warning if the number of missing values in a row predicts the label.

    Sick patients may have had more tests, even if no single column shows it.
    """
    for labels in (cohort.candidate_labels, cohort.patient_labels[cohort.candidate_patients]):
        if classes := _classes(labels):
            sick, healthy = (np.isnan(cohort.views[FEATURES][rows]).sum(axis=1) for rows in classes)
            if (auc := _auc(sick, healthy)) >= _LEAK_AGREEMENT:
                yield caveat("label-by-gaps", auc=auc)
                return


def _like_name(cohort: Cohort) -> dict[int, Caveat]:
    """Categories with a level for nearly every patient, which only --categorical lets in."""
    patients = len(cohort.patients)
    return {
        cohort.feature_names.index(category.name): caveat("id-by-level", levels=levels)
        for category in cohort.categories
        if 2 * (levels := len(category.levels)) > patients >= _FEWEST_FOR_ID
    }


def _auc(sick: np.ndarray, healthy: np.ndarray) -> float:
    """The AUC in whichever direction is better. NaN ranks above every value."""
    healthy = np.sort(healthy)
    below = np.searchsorted(healthy, sick, "left") + np.searchsorted(healthy, sick, "right")
    auc = float(below.mean()) / (2 * len(healthy))
    return max(auc, 1 - auc)


def _beyond_honest(sick: np.ndarray, healthy: np.ndarray, auc: float) -> bool:
    if len(np.unique(np.concatenate([sick, healthy]))) == 2:
        return True
    if min(len(sick), len(healthy)) >= _FEWEST_FOR_AUC:
        return auc >= _LEAK_AUC
    # A few honest values can all rank first by luck, but not stand apart by more than their range.
    with np.errstate(invalid="ignore"):
        gap = max(sick.min() - healthy.max(), healthy.min() - sick.max())
        return bool(gap > max(np.ptp(sick), np.ptp(healthy)))


def _like_order(features: Matrix, order: Indices, name: str) -> dict[int, Caveat]:
    """Whole numbers that rise or fall with ``order``. A table may be sorted by a measurement."""
    rows = _sample(np.arange(len(features)))
    if len(rows) < _FEWEST_FOR_ID:
        return {}
    values, evidence = features[rows], {}
    for column in np.flatnonzero(_are_whole(values)):
        if len(np.unique(values[:, column])) >= 0.9 * len(np.unique(order[rows])):
            correlation = np.corrcoef(_ranks(values[:, column]), _ranks(order[rows]))[0, 1]
            if abs(correlation) >= _LEAK_CORRELATION:
                evidence[int(column)] = caveat(
                    "id-by-order", order=name, correlation=float(correlation)
                )
    return evidence


def _like_serial_number(features: Matrix, patients: Indices) -> dict[int, Caveat]:
    """Whole numbers that are the same on all of a patient's rows, and no other patient's."""
    _, first, owner = np.unique(patients, return_index=True, return_inverse=True)
    if len(first) < _FEWEST_FOR_ID or len(patients) < 2 * len(first):
        return {}
    values, evidence = features[first], {}
    for column in np.flatnonzero(_are_whole(values)):
        distinct = len(np.unique(values[:, column]))
        if distinct >= 0.98 * len(first) and (features[:, column] == values[owner, column]).all():
            evidence[int(column)] = caveat("id-by-value", distinct=distinct, patients=len(first))
    return evidence


def _are_whole(values: Matrix) -> np.ndarray:
    return (values == np.round(values)).all(axis=0)


def _ranks(values: np.ndarray) -> Floats:
    return np.asarray(pd.Series(values).rank(), np.float64)


def _sample(rows: Indices) -> Indices:
    if len(rows) <= _SAMPLE:
        return rows
    return np.sort(np.random.default_rng(0).choice(rows, _SAMPLE, replace=False))


def rates_among_others(codes: np.ndarray, sick: Mask, patients: Indices) -> Floats:
    """For each row, how strongly its level (or gap) goes with sickness in other patients.

    The patients are split in two halves, and each half is judged by the other.

    Judged on its own rows, any column with many levels would seem to predict the label.
    """
    distinct, level = np.unique(codes, return_inverse=True)
    # Dealing out each class in turn keeps both in both halves, whatever the ids' order.
    half = np.empty(len(codes), np.intp)
    for members in (sick, ~sick):
        half[members] = np.unique(patients[members], return_inverse=True)[1] % 2
    rates = np.empty(len(codes))
    for judged in (half == 0, half == 1):
        ill, well = (
            np.bincount(level[rows], minlength=len(distinct)) / max(rows.sum(), 1)
            for rows in (~judged & sick, ~judged & ~sick)
        )
        rates[judged] = ((ill + 1e-9) / (ill + well + 2e-9))[level[judged]]
    return rates
