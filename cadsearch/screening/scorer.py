"""From a cohort to each patient's score, or to the reason that they have none."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from cadsearch.arrays import Mask
from cadsearch.data.cohort import FEATURES, PIXELS, Cohort, Provenance
from cadsearch.data.columns import Columns
from cadsearch.errors import InputError
from cadsearch.metrics.scores import UNSCORABLE
from cadsearch.screening.chain import Chain
from cadsearch.screening.cross_fitting import CrossFitted
from cadsearch.screening.ensemble import Ensemble
from cadsearch.screening.guard.guard import Guard
from cadsearch.screening.guard.stops import Cause, Screening, Stops
from cadsearch.screening.recognition.memory import Memory
from cadsearch.screening.rows import Rows
from cadsearch.screening.scaling import Scaler

Model = Chain | Ensemble | CrossFitted


@dataclass(frozen=True, eq=False)
class Scorer:
    """A fitted model, with what it needs to read a cohort and to know its own limits.

    Attributes:
        scaler: The training rows' statistics, against which a shift is measured.
        guard: None in a model of format 1.
        training_rows: Fingerprints that recognise the training patients without their ids.
    """

    view: str
    columns: Columns
    model: Model
    scaler: Scaler
    guard: Guard | None
    training_rows: Memory
    simulated: bool
    provenance: Provenance = ()

    @classmethod
    def of(cls, model: Model, training: Cohort, view: str, taught: Mask) -> Self:
        """Only patients whose labels ``taught`` the model give it grounds to judge their like."""
        rows = Rows.of(training, view)
        scaler, is_used = Scaler.fit(rows.values), rows.used_columns()
        return cls(
            view=view,
            columns=Columns.of(training) if view == FEATURES else Columns(()),
            model=model,
            scaler=Scaler(
                *(np.where(is_used, each, np.nan) for each in (scaler.mean, scaler.deviation))
            ),
            guard=Guard.fit(training if taught.all() else training.select(taught), view),
            training_rows=Memory.of(rows),
            simulated=training.simulated,
            provenance=training.provenance,
        )

    def screen(self, cohort: Cohort) -> Screening:
        """The hold-out, and every later use of the model, is scored here and nowhere else."""
        rows = self.rows_of(cohort)
        stops, scores = Stops(rows), self.model.score(rows)
        stops.stop_patients(rows.per_patient() == 0, Cause.NO_CANDIDATE)
        is_unscored = scores.candidates == UNSCORABLE
        learns_gaps = self.model.chains()[0].preprocessor.learns_gaps  # then the guard names one
        is_unusable = np.isinf(rows.values) if learns_gaps else ~np.isfinite(rows.values)
        stops.stop_rows(is_unscored & is_unusable.any(axis=1), Cause.MISSING)
        objection = self.guard.check(rows, self.names, stops) if self.guard else None
        stops.stop_patients(scores.patients == UNSCORABLE, Cause.NO_SCORE)
        return Screening(
            np.where(stops.rows, UNSCORABLE, scores.candidates),
            np.where(stops.patients, UNSCORABLE, scores.patients),
            stops.reasons,
            objection,
        )

    @property
    def names(self) -> tuple[str, ...]:
        """Of the columns that it learnt from."""
        pixels = range(len(self.scaler.mean) if self.view == PIXELS else 0)
        return self.columns.names or tuple(f"pixel {number}" for number in pixels)

    def rows_of(self, cohort: Cohort) -> Rows:
        values, width = cohort.views.get(self.view), len(self.scaler.mean)
        if values is None or values.shape[1] != width:
            found = 0 if values is None else values.shape[1]
            raise InputError(
                f"The model takes {width} {self.view} per candidate, and {cohort.name} has {found}."
            )
        return Rows.of(cohort, self.view)
