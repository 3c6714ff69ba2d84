"""The hold-out and the folds. They depend on patients' ids, labels and dates, and one seed."""

import hashlib
from collections.abc import Sequence

import numpy as np

from cadsearch.arrays import NEGATIVE, POSITIVE, UNLABELLED, Indices, Labels, Mask
from cadsearch.data.cohort import Cohort
from cadsearch.data.groups import patient_values
from cadsearch.data.parsing.dates import read_dates
from cadsearch.data.roles import SPLIT
from cadsearch.errors import InputError

USUAL_FOLDS = 5
ALWAYS_TRAINS = -1  # the fold of a patient whose label is unknown


def held_out_patients(cohort: Cohort, share: float, seed: int, latest: str | None = None) -> Mask:
    """The patients who are held out.

    They are the latest ``share`` by the column ``latest`` if that is given, or else those marked
    ``test`` if there is a split column, or else ``share`` of each class.
    """
    persons = cohort.by_person
    if latest:
        is_held_out = _latest_patients(persons, latest, share)
    elif SPLIT in persons.patients:
        is_held_out = (persons.patients[SPLIT] == "test").to_numpy(bool)
    else:
        draw = f"hold-out {seed}"
        drawn = stratified_share(persons.patient_ids, persons.patient_labels, share, draw)
        is_held_out = drawn[persons.people_numbers]
    return is_held_out[cohort.visits.persons]


def stratified_share(ids: Sequence[str], labels: Labels, share: float, draw: str) -> Mask:
    """A draw of ``share`` of each class. A larger share contains a smaller one."""
    chosen = np.zeros(len(ids), bool)
    for members in _shuffled_classes(ids, labels, draw):
        chosen[members[: int(share * len(members) + 0.5)]] = True
    return chosen


def patient_folds(cohort: Cohort, folds: int, seed: int, repeat: int = 0) -> Indices:
    """The fold that validates each patient. Each class is dealt evenly over the folds."""
    persons = cohort.visits.persons
    cohort = cohort.by_person
    people = cohort.people_numbers
    known = cohort.patient_labels
    # Each person is dealt once, under their first id, and is positive if any of their ids is.
    labels = np.full_like(known, UNLABELLED)
    np.maximum.at(labels, people, known)
    classes = _shuffled_classes(cohort.patient_ids, labels, f"folds {seed} {repeat}")
    fold = np.full(len(labels), ALWAYS_TRAINS)
    fold[np.concatenate(classes)] = np.arange(np.sum(labels != UNLABELLED)) % folds
    return np.where(known == UNLABELLED, ALWAYS_TRAINS, fold[people])[persons]


def validation_patients(cohort: Cohort, seed: int) -> Mask:
    """Those who validate a lone fold: the split column's ``val`` part, or else one fold's worth."""
    is_known = cohort.is_labelled
    people = cohort.people_numbers
    if SPLIT in cohort.patients:
        is_marked = cohort.patients[SPLIT].eq("val").to_numpy(bool)
        if is_marked.any():
            return is_known & ~np.isin(people, people[~is_marked])
    return patient_folds(cohort, USUAL_FOLDS, seed) == 0


def _latest_patients(cohort: Cohort, column: str, share: float) -> Mask:
    """The latest ``share`` of the patients, by the dates in a column.

    One day's patients stay together, so the share is the nearest that whole days allow.
    """
    if SPLIT in cohort.patients:
        raise InputError(
            "Both --holdout-latest and the split column say who is held out. Leave out the flag, "
            "or add --ignore split."
        )
    cells = list(patient_values(cohort, column))
    dates = read_dates(cells, lambda _, why: InputError(f"{cohort.name}, {column!r}: {why}"))
    per_day = dates[cohort.patient_labels != UNLABELLED].value_counts().sort_index(ascending=False)
    if len(per_day) < 2:
        raise InputError(
            f"--holdout-latest needs two dates or more, and {column!r} has {len(per_day)}."
        )
    miss = (per_day.cumsum().iloc[:-1] - share * per_day.sum()).abs()
    return (dates >= miss.idxmin()).to_numpy(bool)


def _shuffled_classes(ids: Sequence[str], labels: Labels, draw: str) -> list[Indices]:
    # Hashes, unlike a library's generator, give the same order in every version.
    digests = (hashlib.sha256(f"{draw}\0{patient}".encode()).digest()[:8] for patient in ids)
    order = np.argsort(np.frombuffer(b"".join(digests), ">u8"), kind="stable")
    return [order[labels[order] == label] for label in (POSITIVE, NEGATIVE)]
