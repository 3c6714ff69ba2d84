"""The model that is registered: it scores a cohort's patients, and decides on each."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from cadsearch.arrays import Mask
from cadsearch.data.cohort import FEATURES, PIXELS, Cohort, Columns, Provenance
from cadsearch.errors import InputError
from cadsearch.metrics.scores import UNSCORABLE
from cadsearch.metrics.threshold import UNSET, Threshold
from cadsearch.screening.duplicates.index import NOBODY, FingerprintIndex
from cadsearch.screening.ensemble import CrossFitted, Ensemble
from cadsearch.screening.guard.guard import Guard
from cadsearch.screening.guard.stops import Cause, Screening, Stops
from cadsearch.screening.pipeline import Pipeline
from cadsearch.screening.rows import Rows, Scaler

Model = Pipeline | Ensemble | CrossFitted

CLEAR, REVIEW = "clear", "review"

_BELOW, _ABOVE = "score below the threshold", "score at or above the threshold"


@dataclass(frozen=True, eq=False)
class Screener:
    """A fitted model with its guard and its threshold, which clears patients or has them reviewed.

    Attributes:
        scaler: The training rows' statistics, against which a shift is measured.
        guard: None in a model of format 1.
        training_rows, threshold_rows: Fingerprints of the patients who trained the model, and of
            those who set the threshold.
        threshold: It clears nobody until ``with_threshold`` has set it.
    """

    view: str
    columns: Columns
    model: Model
    scaler: Scaler
    guard: Guard | None
    training_rows: FingerprintIndex
    simulated: bool
    provenance: Provenance = ()
    threshold: Threshold = UNSET
    threshold_rows: FingerprintIndex = NOBODY

    @classmethod
    def of(cls, model: Model, training: Cohort, view: str, taught: Mask) -> Self:
        """The model behind a guard, which learns from the patients whose labels ``taught`` it."""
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
            training_rows=FingerprintIndex.of(rows),
            simulated=training.simulated,
            provenance=training.provenance,
        )

    def with_threshold(self, threshold: Threshold, set_on: Cohort) -> Self:
        return replace(
            self, threshold=threshold, threshold_rows=FingerprintIndex.of(self.rows_of(set_on))
        )

    def screen(self, cohort: Cohort) -> Screening:
        """Score a cohort. The hold-out and every later use of the model go through here."""
        rows = self.rows_of(cohort)
        stops, scores = Stops(rows), self.model.score(rows)
        stops.stop_patients(rows.per_patient() == 0, Cause.NO_CANDIDATE)
        is_unscored = scores.candidates == UNSCORABLE
        learns_gaps = self.model.pipelines()[0].preprocessor.learns_gaps  # then the guard names one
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
        """The names of the columns that it learnt from."""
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


def decide(cohort: Cohort, screening: Screening, threshold: Threshold) -> pd.DataFrame:
    """A row for each patient, in the cohort's order. The decision follows from the reason."""
    by_score = np.where(threshold.clears(screening.patients), _BELOW, _ABOVE)
    reasons = np.where(screening.reasons == "", by_score, screening.reasons).astype(str)
    return pd.DataFrame(
        {
            "patient_id": cohort.patient_ids,
            "score": screening.patients,
            "decision": np.where(reasons == _BELOW, CLEAR, REVIEW),
            "reason": reasons,
        }
    )


def in_source_order(decisions: pd.DataFrame, cohort: Cohort) -> pd.DataFrame:
    first_rows = cohort.candidates.groupby("patient")["row"].min().reindex(range(len(decisions)))
    order = np.argsort(first_rows.to_numpy(float), kind="stable")
    return decisions.iloc[order].reset_index(drop=True)
