"""The search patients as workers get them: who trains in each fold, and its prepared rows."""

from collections import defaultdict
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from typing import Self

import numpy as np

from cadsearch.arrays import UNLABELLED, Labels, Mask
from cadsearch.data.cohort import Cohort
from cadsearch.data.rows import Rows
from cadsearch.data.splits import patient_folds, stratified_share, validation_patients
from cadsearch.evaluation.designs import design_of
from cadsearch.models.training_set import Cache, TrainingSet
from cadsearch.screening.preprocessor import Encoded, Preprocessor, Tabulator
from cadsearch.spec.specification import Specification

_MEGABYTE = 1 << 20


@dataclass(frozen=True, eq=False)
class Fold:
    """The patients who train and who validate in one fit, as masks.

    Attributes:
        hidden: Those who train without their labels.
        halves: If it leaves out two outer folds, each of those, which is also measured by itself.
    """

    number: int
    trains: Mask
    validates: Mask
    hidden: Mask
    halves: tuple[Mask, ...] = ()


@dataclass(frozen=True, eq=False)
class InnerFold:
    """One fold of a search: the place of its fit among a trial's, and the half that it may see."""

    place: int
    validates: Mask
    half: int | None = None


@dataclass(frozen=True, eq=False)
class Search:
    """The folds by which one model is chosen. All of their patients train in ``whole``."""

    folds: tuple[InnerFold, ...]
    whole: Fold


@dataclass(frozen=True, eq=False)
class SearchData:
    """The search patients' rows and labels, and the fits that each trial makes on them.

    Attributes:
        fits: First the folds of the sweep's own search. In a nested sweep, a fit for each pair of
            those folds follows. It is an inner fold of either one's search, so they share it.
        search: The one that gives the registered model.
        outer: In a nested sweep, the search that leaves out each fold.
    """

    rows: Rows
    labels: Labels
    patient_labels: Labels
    learns_gaps: bool
    fits: tuple[Fold, ...]
    search: Search
    outer: tuple[Search, ...]

    @classmethod
    def of(cls, cohort: Cohort, spec: Specification) -> Self:
        validating = _validating(cohort, spec)
        nobody = np.zeros(len(cohort.patients), bool)
        *folds, whole = (_fold(cohort, spec, *each) for each in enumerate([*validating, nobody]))
        search = Search(tuple(InnerFold(x.number, x.validates) for x in folds), whole)
        pairs = list(combinations(range(len(folds)), 2)) if spec.nested else []
        inner: dict[int, list[InnerFold]] = defaultdict(list)
        for place, pair in enumerate(pairs, start=len(folds)):
            first, second = (validating[each] for each in pair)
            shared = _fold(cohort, spec, place + 1, first | second)
            folds.append(replace(shared, halves=(first, second)))
            inner[pair[1]].append(InnerFold(place, first, half=0))
            inner[pair[0]].append(InnerFold(place, second, half=1))
        outer = tuple(Search(tuple(inner[each]), folds[each]) for each in sorted(inner))
        rows = Rows.of(cohort, spec.view)
        learns_gaps = spec.missing == "learn"
        labels = cohort.candidate_labels, cohort.patient_labels
        return cls(rows, *labels, learns_gaps, tuple(folds), search, outer)

    @property
    def folds(self) -> tuple[Fold, ...]:
        """Those of the sweep's own search."""
        return self.fits[: len(self.search.folds)]

    @property
    def whole(self) -> Fold:
        return self.search.whole

    def taught(self, search: Search | None = None) -> Mask:
        """The patients whose labels a search's model has seen: by default, the registered one."""
        whole = (search or self.search).whole
        return whole.trains & ~whole.hidden & self.rows.visits.are_labelled(self.patient_labels)

    def judged(self, fold: Fold | InnerFold) -> Mask:
        """The fold's own patients who count in its figures."""
        return fold.validates & self._is_counted

    @cached_property
    def _is_counted(self) -> Mask:
        return self.rows.visits.counted(self.patient_labels)

    def training_labels(self, fold: Fold) -> tuple[Labels, Labels]:
        """The label of each training row, and of its patient, as the learner may see them."""
        trains = fold.trains[self.rows.patients]
        patients = self.rows.patients[trains]
        hidden = fold.hidden[patients]
        return (
            np.where(hidden, UNLABELLED, self.labels[trains]).astype(np.int8),
            np.where(hidden, UNLABELLED, self.patient_labels[patients]).astype(np.int8),
        )


def _validating(cohort: Cohort, spec: Specification) -> list[Mask]:
    """The patients who validate each fold, in each draw of the folds."""
    if spec.nested:
        return [part.held_out for part in design_of(spec).parts(cohort)]
    if spec.folds == 1:
        return [validation_patients(cohort.by_person, spec.split_seed)[cohort.visits.persons]]
    draws = [patient_folds(cohort, spec.folds, spec.split_seed, n) for n in range(spec.repeats)]
    return [dealt == fold for dealt in draws for fold in range(spec.folds)]


def _fold(cohort: Cohort, spec: Specification, number: int, validates: Mask) -> Fold:
    hidden = np.zeros_like(validates)
    if spec.unlabelled_rate:
        persons = cohort.by_person
        eligible = np.where(validates[cohort.visits.firsts], UNLABELLED, persons.patient_labels)
        draw = f"hidden {spec.split_seed} {number}"
        hidden = stratified_share(persons.patient_ids, eligible, spec.unlabelled_rate, draw)
        hidden = hidden[cohort.visits.persons]
    return Fold(number, ~validates, validates, hidden)


class FoldPreparer:
    """The maker of each fold's preprocessed rows, which it caches.

    Given the data, a fold's rows depend on the fold and on ``keep_gaps``, so both key the caches.
    """

    def __init__(self, data: SearchData) -> None:
        self.data = data
        # Encoded rows are large and quick to make again, so they must not crowd out the rest.
        self._encoded = Cache(192 * _MEGABYTE)
        self._derived = Cache(max(384 * _MEGABYTE, data.rows.values.nbytes))

    def preprocessor(self, fold: Fold) -> Preprocessor:
        def fit() -> Preprocessor:
            rows = self.data.rows.of_patients(fold.trains)
            return Preprocessor.fit(rows, learns_gaps=self.data.learns_gaps)

        return self._derived.get((fold, "preprocessor"), fit)

    def training_set(self, fold: Fold, *, keep_gaps: bool = False) -> TrainingSet:
        rows = self.data.rows
        preprocessor = self.preprocessor(fold)
        keep_gaps = keep_gaps and len(preprocessor.gapped) > 0  # or both kinds of rows are equal
        key = (fold, "training", keep_gaps)
        (labels, patient_labels) = self.data.training_labels(fold)
        encoded = self._encoded.get(
            key,
            lambda: preprocessor.for_training(
                rows.of_patients(fold.trains).values, keep_gaps=keep_gaps
            ),
        )
        return TrainingSet(
            encoded,
            labels,
            rows.patients[fold.trains[rows.patients]],
            patient_labels,
            are_pixels=rows.are_pixels,
            is_embedding=rows.is_embedding[preprocessor.sources],
            cache=self._derived.within(key),
            schedule=rows.schedule,
            gap_columns=len(preprocessor.gapped),
        )

    def as_table(self, fold: Fold) -> tuple[Tabulator, TrainingSet]:
        """The fold's values and images as they are, less the rows whose image cannot be used."""
        rows = self.data.rows.of_patients(fold.trains)
        tabulator = Tabulator.fit(rows, learns_gaps=self.data.learns_gaps)
        values = tabulator.for_training(rows.values)
        table = tabulator.table(rows)
        labels, patient_labels = self.data.training_labels(fold)
        training = TrainingSet(
            values,
            labels,
            rows.patients,
            patient_labels,
            table=table,
            images=rows.images,
            schedule=rows.schedule,
        )
        if rows.images is not None:
            training = training.select(rows.images.are_usable)
        return tabulator, training

    def validation_set(self, fold: Fold, *, keep_gaps: bool = False) -> tuple[Encoded, Cache]:
        """The fold's encoded validation rows, and the cache for what is derived from them."""
        rows = self.data.rows
        key = (fold, "validation", keep_gaps)
        encoded = self._encoded.get(
            key,
            lambda: self.preprocessor(fold).for_scoring(
                rows.of_patients(fold.validates), keep_gaps=keep_gaps
            ),
        )
        return encoded, self._derived.within(key)
