"""The search patients as workers get them: arrays without ids, and who trains in each fold."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from cadsearch.arrays import UNLABELLED, Labels, Mask
from cadsearch.data.cohort import Cohort
from cadsearch.data.splits import patient_folds, stratified_share
from cadsearch.screening.rows import Rows
from cadsearch.spec.specification import Specification

_OUTER_DRAW = -1  # in place of a repeat's number, so that it is no inner fold's draw


@dataclass(frozen=True, eq=False)
class Fold:
    """Masks over patients. The ``hidden`` ones train without their labels."""

    number: int
    trains: Mask
    validates: Mask
    hidden: Mask


@dataclass(frozen=True, eq=False)
class Part:
    """One search. All of its patients train in ``whole``, the fold of the final refit."""

    folds: tuple[Fold, ...]
    whole: Fold


@dataclass(frozen=True, eq=False)
class SearchData:
    """A nested sweep has a part for each outer fold, and any other has one."""

    rows: Rows
    labels: Labels
    patient_labels: Labels
    learns_gaps: bool
    parts: tuple[Part, ...]

    @classmethod
    def of(cls, cohort: Cohort, spec: Specification) -> Self:
        left_out = outer_folds(cohort, spec) or [np.zeros(len(cohort.patients), bool)]
        parts = tuple(_part(cohort, ~outer, spec, place) for place, outer in enumerate(left_out))
        rows, learns_gaps = Rows.of(cohort, spec.view), spec.missing == "learn"
        return cls(rows, cohort.candidate_labels, cohort.patient_labels, learns_gaps, parts)

    @property
    def folds(self) -> tuple[Fold, ...]:
        return tuple(fold for part in self.parts for fold in part.folds)

    @property
    def whole(self) -> Fold:
        return self.parts[0].whole

    def taught(self, part: Part | None = None) -> Mask:
        """The patients whose labels that part's refit sees, or any part's."""
        folds = [each.whole for each in ([part] if part else self.parts)]
        seen = np.any([fold.trains & ~fold.hidden for fold in folds], axis=0)
        return seen & (self.patient_labels != UNLABELLED)

    def part_of(self, trial: int) -> Part:
        """The parts take turns."""
        return self.parts[trial % len(self.parts)]

    def training_labels(self, fold: Fold) -> tuple[Labels, Labels]:
        """The label of each training row, and of its patient, as the learner may see them."""
        trains = fold.trains[self.rows.patients]
        patients = self.rows.patients[trains]
        hidden = fold.hidden[patients]
        return (
            np.where(hidden, UNLABELLED, self.labels[trains]).astype(np.int8),
            np.where(hidden, UNLABELLED, self.patient_labels[patients]).astype(np.int8),
        )


def outer_folds(cohort: Cohort, spec: Specification) -> list[Mask]:
    """The patients whom each of a nested sweep's searches never sees."""
    if not spec.nested:
        return []
    dealt = patient_folds(cohort, spec.nested, spec.split_seed, _OUTER_DRAW)
    return [dealt == fold for fold in range(spec.nested)]


def _part(cohort: Cohort, searches: Mask, spec: Specification, place: int) -> Part:
    ids, labels = cohort.patient_ids, np.where(searches, cohort.patient_labels, UNLABELLED)
    own = replace(cohort, patients=cohort.patients.assign(label=labels))
    validated = [
        dealt == fold
        for repeat in range(spec.repeats)
        for dealt in [patient_folds(own, spec.folds, spec.split_seed, repeat)]
        for fold in range(spec.folds)
    ]
    folds = []
    for number, validates in enumerate([*validated, ~searches], place * (len(validated) + 1)):
        trains, hidden = searches & ~validates, np.zeros(len(ids), bool)
        if spec.unlabelled_rate:
            eligible = np.where(trains, labels, UNLABELLED)
            draw = f"hidden {spec.split_seed} {number}"
            hidden = stratified_share(ids, eligible, spec.unlabelled_rate, draw)
        folds.append(Fold(number, trains, validates, hidden))
    return Part(tuple(folds[:-1]), folds[-1])
