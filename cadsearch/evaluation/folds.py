"""The search patients as workers get them: arrays without ids, and who trains in each fold."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from cadsearch.arrays import UNLABELLED, Indices, Labels, Mask, Matrix
from cadsearch.data.cohort import PIXELS, Cohort
from cadsearch.data.splits import patient_folds, stratified_share
from cadsearch.models.memo import Memo
from cadsearch.models.training_set import TrainingSet
from cadsearch.screening.scaling import Scaler
from cadsearch.spec.specification import Specification

_MEGABYTE = 1 << 20


@dataclass(frozen=True, eq=False)
class Fold:
    """Masks over patients. The ``hidden`` ones train without their labels."""

    number: int
    trains: Mask
    hidden: Mask


@dataclass(frozen=True, eq=False)
class SearchData:
    """``whole`` is the fold of the final refit, in which every search patient trains."""

    rows: Matrix
    labels: Labels
    patients: Indices
    patient_labels: Labels
    are_pixels: bool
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
            folds.append(Fold(number, chosen, hidden))
        return cls(
            cohort.views[spec.view],
            cohort.candidate_labels,
            cohort.candidate_patients,
            labels,
            spec.view == PIXELS,
            tuple(folds[:-1]),
            folds[-1],
        )

    def training_labels(self, fold: Fold) -> tuple[Labels, Labels]:
        """The label of each training row, and of its patient, as the learner may see them."""
        trains = fold.trains[self.patients]
        patients = self.patients[trains]
        hidden = fold.hidden[patients]
        return (
            np.where(hidden, UNLABELLED, self.labels[trains]).astype(np.int8),
            np.where(hidden, UNLABELLED, self.patient_labels[patients]).astype(np.int8),
        )


class FoldMaker:
    """Prepares folds for one process, keeping what fits for its next trials."""

    def __init__(self, data: SearchData) -> None:
        self.data = data
        # Scaled rows are large and quick to make again, so they must not crowd out the rest.
        self._scaled = Memo(192 * _MEGABYTE)
        self._derived = Memo(max(384 * _MEGABYTE, data.rows.nbytes))

    def scaler(self, fold: Fold) -> Scaler:
        key = (fold.number, "scaler")
        return self._derived.get(key, lambda: Scaler.fit(self._rows(fold.trains)))

    def training_set(self, fold: Fold) -> TrainingSet:
        data = self.data
        labels, patient_labels = data.training_labels(fold)
        return TrainingSet(
            self._scaled.get(fold.number, lambda: self._scale(fold, fold.trains, impute=True)),
            labels,
            data.patients[fold.trains[data.patients]],
            patient_labels,
            are_pixels=data.are_pixels,
            memo=self._derived.within(fold.number),
        )

    def validation_rows(self, fold: Fold) -> Matrix:
        key = (fold.number, "validation")
        return self._scaled.get(key, lambda: self._scale(fold, ~fold.trains, impute=False))

    def _scale(self, fold: Fold, patients: Mask, *, impute: bool) -> Matrix:
        if self.data.are_pixels:
            rows = self._rows(patients)
            if impute and not np.isfinite(rows.sum()):
                np.copyto(rows, self.scaler(fold).mean, "same_kind", ~np.isfinite(rows))
        else:
            rows = self.scaler(fold).standardise(self._rows(patients), impute=impute)
        rows.flags.writeable = False
        return rows

    def _rows(self, patients: Mask) -> Matrix:
        return self.data.rows[patients[self.data.patients]]
