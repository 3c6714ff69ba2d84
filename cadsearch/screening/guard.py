"""The guard as a model holds it: the rules for one patient, and those for a whole file."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from cadsearch.arrays import POSITIVE, ArrayRecord, Mask, rows_with
from cadsearch.data.cohort import Cohort
from cadsearch.data.rows import Rows, Scaler
from cadsearch.screening.file_guard import FileGuard, first_and_latest, lacking
from cadsearch.screening.history_guard import HistoryGuard
from cadsearch.screening.image_guard import EmbeddingGuard, ImageGuard
from cadsearch.screening.patient_guard import PatientGuard
from cadsearch.screening.signs import Signs
from cadsearch.screening.stops import Cause, Stops, are_unfamiliar

PATIENT_FILE = "patient_guard.npz"
FILE_GUARD_FILE = "file_guard.npz"

# By the field that holds it. Each is stored as FIELD_guard.npz, if the model has it.
_OPTIONAL_GUARDS: dict[str, type[ArrayRecord]] = {
    "embedding": EmbeddingGuard,
    "image": ImageGuard,
    "history": HistoryGuard,
}

_FEATURES_PER_DOUBT = 5
_MOST_DOUBTS = 10
_MOST_NAMED = 3
_MOST_MOVE = 0.5  # of a file's embeddings, in standard deviations
_MOVE_BY_CHANCE = 1.5  # of one patient's


@dataclass(frozen=True, eq=False)
class Findings:
    """What the guard has found, before any doubtful value is scored at its worst.

    Attributes:
        is_doubtful, to_try: For each value, whether it is doubtful, and whether others are to be
            tried in its place.
        may_be_inverted: For each row, whether its image could be either way up.
        doubts, objection, other_population, lacks_history: As in a ``Screening``.
    """

    stops: Stops
    is_doubtful: Mask
    to_try: Mask
    may_be_inverted: Mask
    doubts: np.ndarray
    objection: str | None
    other_population: str | None = None
    lacks_history: bool = False


@dataclass(frozen=True, eq=False)
class Guard:
    """The applicability guard, which finds the input that a model has no grounds to judge."""

    patient: PatientGuard
    file: FileGuard
    embedding: EmbeddingGuard | None = None
    image: ImageGuard | None = None
    history: HistoryGuard | None = None

    @classmethod
    def fit(cls, training: Cohort, view: str, *, uses_history: bool = False) -> Self:
        rows = Rows.of(training, view)
        is_sick = _sick_rows(training)
        return cls(
            PatientGuard.fit(rows, is_sick),
            FileGuard.fit(rows, is_sick),
            EmbeddingGuard.fit(rows.by_person),
            ImageGuard.fit(rows.by_person, is_sick),
            HistoryGuard.fit(training.visits) if uses_history else None,
        )

    def widened(self, site: Cohort, view: str) -> Self:
        """The guard for another site, whose ranges, levels and gaps it has also learnt."""
        rows = Rows.of(site, view)
        is_sick = _sick_rows(site)
        return replace(
            self,
            patient=self.patient.widened(rows, is_sick),
            file=self.file.for_site(rows, is_sick),
            image=self.image and self.image.for_site(rows.by_person, is_sick),
            history=self.history and self.history.widened(site.visits),
        )

    def used_to(self, cohort: Cohort, view: str, is_unfamiliar: Mask) -> Self:
        """The guard once this cohort has set the threshold. Later files are held against it."""
        lacking = FileGuard.lacking_in(Rows.of(cohort, view), _sick_rows(cohort))
        is_unfamiliar = cohort.visits.by_person(is_unfamiliar)
        file = replace(
            self.file,
            shares_lacking=np.fmax(self.file.shares_lacking, lacking),
            share_unfamiliar=round((is_unfamiliar.sum() + 1) / (len(is_unfamiliar) + 2), 3),
        )
        return replace(self, file=file)

    def check(
        self, rows: Rows, names: Sequence[str], is_unusable: Mask, usual: Scaler | None
    ) -> Findings:
        """Stop the patients who cannot be judged, find the doubtful values, and judge the file.

        Only a file's first visits bear on a score, so that no later one can change it.

        Args:
            is_unusable: For each value, whether it is missing where the model cannot do without it.
            usual: The model's statistics, or None while its threshold is being set. That skips the
                checks that compare a file with the threshold's cohort.
        """
        stops = Stops(rows)
        no_row = Cause.EMPTY_RECORD if self.file.usual_rows == 1 else Cause.NO_CANDIDATE
        stops.stop_patients(rows.per_patient() == 0, no_row)
        if rows.images is not None:
            stops.stop_rows(~rows.images.are_usable, Cause.IMAGE, rows.images.faults)
        may_be_inverted = np.zeros_like(stops.rows)
        other_images = None
        if self.image:
            may_be_inverted, other_images = self.image.check(rows, stops)
        stops.stop_rows(rows_with(is_unusable) | rows.are_empty, Cause.MISSING)

        is_own = self.patient.doubtful_values(rows)
        is_often_lacking = self.file.often_lacking(_first_visits(rows)) & (usual is not None)
        is_doubtful, doubts = self._stop_the_too_doubtful(
            rows, names, stops, is_own, is_often_lacking
        )
        if objection := self.objection_to(rows, names):
            stops.stop_rows(np.ones_like(stops.rows), Cause.WRONG_FILE, objection)
        if self.history:
            stops.stop_patients(self.history.follow_a_hole(rows.visits), Cause.NO_HISTORY)
            _carry_forward(rows, stops, doubts)
        found = Findings(stops, is_doubtful, is_doubtful, may_be_inverted, doubts, objection)
        if usual is None or objection:
            return found

        is_unfamiliar = are_unfamiliar(stops.causes, doubts)
        at_first_visits = self.file.other_population(is_unfamiliar[rows.visits.earlier == 0])
        no_history = self.history and self.history.missing_from(rows.visits)
        other_population = (
            no_history
            or at_first_visits
            or _other_embeddings(rows, usual)
            or other_images
            or self._on_later_visits(rows, names, is_unfamiliar)
            or self.file.signs_of_units(rows, names).of_most_patients()
        )
        # Another population clears nobody. Its own gaps stay, to show what the threshold would do.
        to_try = is_own if at_first_visits else is_doubtful
        return replace(
            found, to_try=to_try, other_population=other_population, lacks_history=bool(no_history)
        )

    def _stop_the_too_doubtful(
        self, rows: Rows, names: Sequence[str], stops: Stops, is_own: Mask, is_often_lacking: Mask
    ) -> tuple[Mask, np.ndarray]:
        """Stop those who cannot be scored at their worst.

        Returns the doubtful values, and each patient's in words. Besides their own, those are their
        gaps in what the file lacks unusually often.
        """
        file_gaps = (lacking(rows) & is_often_lacking & self.patient.is_used)[rows.patients]
        is_doubtful = is_own | file_gaps
        causes, words = self._described(rows, names, is_doubtful)
        # What a whole site does not measure is no sign that one patient's rows are wrong.
        is_stopped = _have_too_many(rows, is_own, self.patient.is_used & ~is_often_lacking)
        is_stopped |= rows.owners(rows_with(is_doubtful & ~self.patient.has_alternatives(rows)))
        to_blame = rows_with(is_doubtful) & is_stopped[rows.patients]
        stops.stop_rows(to_blame, causes[rows.patients], words[rows.patients])
        self.patient.stop_whole_rows(rows, is_doubtful, stops)
        if self.embedding:
            foreign = "an embedding is unlike those of the model's backbone"
            stops.stop_rows(self.embedding.are_foreign(rows), Cause.OUT_OF_RANGE, foreign)
        return is_doubtful, words

    def objection_to(self, rows: Rows, names: Sequence[str]) -> str | None:
        """Why a file is wrong as a whole, if it is."""
        return self.file.objection(_first_visits(rows), names, self.patient)

    def _on_later_visits(self, rows: Rows, names: Sequence[str], is_unfamiliar: Mask) -> str | None:
        """Why the threshold does not hold for a file, if only its later visits show that."""
        _, is_latest = first_and_latest(rows)
        if not is_latest.any():
            return None
        latest = rows.of_patients(is_latest)
        if objection := self.file.objection(latest, names, self.patient):
            return f"at the latest visits, {objection}"
        is_lacking = self.file.often_lacking(latest) & self.patient.is_used
        if is_lacking.any():
            name = names[int(np.argmax(is_lacking))]
            return f"the latest visits lack {name} far more often than usual"
        return self.file.other_population(rows.visits.by_person(is_unfamiliar))

    def signs(self, rows: Rows, names: Sequence[str], is_unfamiliar: Mask) -> Signs:
        """What each person shows of all that a file is judged by. The columns' gaps come first."""
        file = self.file
        doubted = rows.visits.by_person(is_unfamiliar)
        words = "have doubtful values"
        parts = [
            file.gap_signs(rows, names, self.patient.is_used),
            Signs.single(words, doubted, file.share_unfamiliar, file.allowed_unfamiliar),
            file.signs_of_units(rows, names),
            file.sign_of_lost_rows(rows),
        ]
        if self.image:
            parts.append(self.image.signs(rows.by_person))
        if self.history:
            parts.append(self.history.sign(rows.visits))
        return Signs.joined(parts)

    def save(self, folder: Path) -> None:
        for name in ("patient", "file", *_OPTIONAL_GUARDS):
            if guard := getattr(self, name):
                guard.save(folder / f"{name}_guard.npz")

    @classmethod
    def load(cls, folder: Path) -> Self:
        patient = PatientGuard.load(folder / PATIENT_FILE)
        return cls(patient, FileGuard.load(folder / FILE_GUARD_FILE), **optional_guards(folder))

    def _described(
        self, rows: Rows, names: Sequence[str], is_doubtful: Mask
    ) -> tuple[np.ndarray, np.ndarray]:
        """For each patient: the first doubt's cause, and the doubts in words."""
        causes = np.full(rows.count, "", object)
        words = np.full(rows.count, "", object)
        counts = np.zeros(rows.count, int)
        for column in np.flatnonzero(is_doubtful.any(axis=0)).tolist():
            found = np.flatnonzero(is_doubtful[:, column])
            patients, firsts = np.unique(rows.patients[found], return_index=True)
            is_named = counts[patients] < _MOST_NAMED
            described = self.patient.describe(rows, found[firsts][is_named], column)
            for patient, (cause, fault) in zip(patients[is_named], described, strict=True):
                text = f"{names[column]} is {fault}"
                causes[patient] = causes[patient] or cause
                words[patient] = f"{words[patient]}; {text}" if words[patient] else text
            counts[patients] += 1
        for patient in np.flatnonzero(counts > _MOST_NAMED):
            words[patient] += f" (and {counts[patient] - _MOST_NAMED} more)"
        return causes, words


def optional_guards(folder: Path) -> dict[str, Any]:
    """The guards that only some models have, as far as this folder holds them."""
    files = {name: folder / f"{name}_guard.npz" for name in _OPTIONAL_GUARDS}
    return {
        name: _OPTIONAL_GUARDS[name].load(file) for name, file in files.items() if file.exists()
    }


def _first_visits(rows: Rows) -> Rows:
    return rows.of_patients(first_and_latest(rows)[0])


def _other_embeddings(rows: Rows, usual: Scaler) -> str | None:
    """Why the threshold does not hold here, if most of the embedding's means have moved."""
    varies = rows.is_embedding & (usual.deviation > 0)
    if not (varies.any() and len(rows.values)):
        return None
    moves = np.abs(Scaler.fit(rows.values).mean - usual.mean)[varies]
    typical = float(np.median(moves / usual.deviation[varies]))
    persons = np.count_nonzero(rows.by_person.per_patient())
    if typical <= _MOST_MOVE + _MOVE_BY_CHANCE / np.sqrt(persons):
        return None
    return "the embeddings have moved as a whole, as those of another backbone would"


def _carry_forward(rows: Rows, stops: Stops, words: np.ndarray) -> None:
    """Extend each visit's stop and doubts to the later ones, whose history it is part of."""
    visits = rows.visits
    hole = visits.last_chosen(stops.causes == Cause.NO_HISTORY)
    stops.stop_patients(hole >= 0, Cause.NO_HISTORY)
    is_wrong = stops.patients & (rows.per_patient() > 0)  # an exam without a candidate is not
    stops.stop_patients(visits.last_chosen(is_wrong) >= 0, Cause.BAD_HISTORY)
    doubted = visits.last_chosen(words != "")
    inherits = (doubted >= 0) & (words == "")
    words[inherits] = "at an earlier visit, " + words[doubted[inherits]]


def _have_too_many(rows: Rows, is_doubtful: Mask, counted: Mask) -> Mask:
    """The patients with very many doubtful features, or with over a fifth of the counted ones."""
    features = rows.by_patient(is_doubtful)
    too_many = features.sum(axis=1) > _MOST_DOUBTS
    # A rescaled row shows in its numbers alone, however many categories there are.
    for columns in (counted, counted & ~rows.is_categorical):
        most = max(columns.sum() // _FEATURES_PER_DOUBT, 1)
        too_many |= features[:, columns].sum(axis=1) > most
    return np.asarray(too_many)


def _sick_rows(cohort: Cohort) -> Mask:
    is_sick = cohort.candidate_labels == POSITIVE
    return (
        is_sick if is_sick.any() else cohort.patient_labels[cohort.candidate_patients] == POSITIVE
    )
