"""The guard as a model holds it: the rules for one patient, and those for a whole file."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from cadsearch.arrays import POSITIVE
from cadsearch.data.cohort import Cohort
from cadsearch.screening.guard.file_guard import FileGuard
from cadsearch.screening.guard.patient_guard import PatientGuard
from cadsearch.screening.guard.stops import Cause, Stops
from cadsearch.screening.rows import Rows

_PATIENT_FILE, _FILE_FILE = "patient_guard.npz", "file_guard.npz"


@dataclass(frozen=True, eq=False)
class Guard:
    """The checks that keep a model from clearing patients on input unlike its training data."""

    patient: PatientGuard
    file: FileGuard

    @classmethod
    def fit(cls, training: Cohort, view: str) -> Self:
        rows, is_sick_row = Rows.of(training, view), training.candidate_labels == POSITIVE
        if not is_sick_row.any():
            is_sick_row = training.patient_labels[rows.patients] == POSITIVE
        return cls(PatientGuard.fit(rows), FileGuard.fit(rows, is_sick_row))

    def check(self, rows: Rows, names: Sequence[str], stops: Stops) -> str | None:
        """Stop the patients who fail a check, and return why the whole file is wrong, if it is."""
        self.patient.check(rows, names, stops)
        if objection := self.file.objection(rows, names, self.patient):
            stops.stop_rows(np.ones_like(stops.rows), Cause.WRONG_FILE, lambda _: str(objection))
        return objection

    def save(self, folder: Path) -> None:
        self.patient.save(folder / _PATIENT_FILE)
        self.file.save(folder / _FILE_FILE)

    @classmethod
    def load(cls, folder: Path) -> Self:
        return cls(PatientGuard.load(folder / _PATIENT_FILE), FileGuard.load(folder / _FILE_FILE))
