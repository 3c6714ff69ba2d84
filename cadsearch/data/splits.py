"""The hold-out and the folds. They depend on patients' ids, their labels and one seed alone."""

import hashlib
from collections.abc import Iterator, Sequence

import numpy as np

from cadsearch.arrays import NEGATIVE, POSITIVE, UNLABELLED, Indices, Labels, Mask
from cadsearch.data.cohort import Cohort

ALWAYS_TRAINS = -1  # the fold of a patient whose label is unknown


def held_out_patients(cohort: Cohort, share: float, seed: int) -> Mask:
    """The patients marked ``test`` where there is a split column, else ``share`` of each class."""
    if "split" in cohort.patients:
        return (cohort.patients["split"] == "test").to_numpy(bool)
    return stratified_share(cohort.patient_ids, cohort.patient_labels, share, f"hold-out {seed}")


def stratified_share(ids: Sequence[str], labels: Labels, share: float, draw: str) -> Mask:
    """``share`` of the positives and of the negatives. A larger share contains a smaller one."""
    chosen = np.zeros(len(ids), bool)
    for members in _shuffled_classes(ids, labels, draw):
        chosen[members[: int(share * len(members) + 0.5)]] = True
    return chosen


def patient_folds(cohort: Cohort, folds: int, seed: int, repeat: int = 0) -> Indices:
    """The fold that validates each patient. Each class is dealt evenly over the folds."""
    labels = cohort.patient_labels
    classes = _shuffled_classes(cohort.patient_ids, labels, f"folds {seed} {repeat}")
    fold = np.full(len(labels), ALWAYS_TRAINS)
    fold[np.concatenate(list(classes))] = np.arange(np.sum(labels != UNLABELLED)) % folds
    return fold


def _shuffled_classes(ids: Sequence[str], labels: Labels, draw: str) -> Iterator[Indices]:
    # Hashes, unlike a library's generator, give the same order in every version.
    keys = [hashlib.sha256(f"{draw}\0{patient}".encode()).digest() for patient in ids]
    for label in (POSITIVE, NEGATIVE):
        members = np.flatnonzero(labels == label).tolist()
        yield np.array(sorted(members, key=keys.__getitem__), np.intp)
