"""The search patients as workers get them: arrays without ids, and who trains in each fold."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from cadsearch.arrays import UNLABELLED, Labels, Mask
from cadsearch.data.cohort import Cohort
from cadsearch.data.splits import patient_folds, stratified_share
from cadsearch.screening.rows import Rows
from cadsearch.spec.specification import Specification


@dataclass(frozen=True, eq=False)
class Fold:
    """Masks over patients. The ``hidden`` ones train without their labels."""

    number: int
    trains: Mask
    validates: Mask
    hidden: Mask


@dataclass(frozen=True, eq=False)
class SearchData:
    """``whole`` is the fold of the final refit, in which every search patient trains."""

    rows: Rows
    labels: Labels
    patient_labels: Labels
    learns_gaps: bool
    folds: tuple[Fold, ...]
    whole: Fold

    @classmethod
    def of(cls, cohort: Cohort, spec: Specification) -> Self:
        ids, labels = cohort.patient_ids, cohort.patient_labels
        trains = [
            dealt != fold
            for repeat in range(spec.repeats)
            for dealt in [patient_folds(cohort, spec.folds, spec.split_seed, repeat)]
            for fold in range(spec.folds)
        ]
        folds = []
        for number, chosen in enumerate([*trains, np.ones(len(ids), bool)]):
            hidden = np.zeros(len(ids), bool)
            if spec.unlabelled_rate:
                eligible = np.where(chosen, labels, UNLABELLED)
                draw = f"hidden {spec.split_seed} {number}"
                hidden = stratified_share(ids, eligible, spec.unlabelled_rate, draw)
            folds.append(Fold(number, chosen, ~chosen, hidden))
        rows, learns_gaps = Rows.of(cohort, spec.view), spec.missing == "learn"
        return cls(rows, cohort.candidate_labels, labels, learns_gaps, tuple(folds[:-1]), folds[-1])

    def training_labels(self, fold: Fold) -> tuple[Labels, Labels]:
        """The label of each training row, and of its patient, as the learner may see them."""
        trains = fold.trains[self.rows.patients]
        patients = self.rows.patients[trains]
        hidden = fold.hidden[patients]
        return (
            np.where(hidden, UNLABELLED, self.labels[trains]).astype(np.int8),
            np.where(hidden, UNLABELLED, self.patient_labels[patients]).astype(np.int8),
        )
