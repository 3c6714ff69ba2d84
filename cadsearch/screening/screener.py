"""The model that is registered: it scores a cohort's patients, and decides on each."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from scipy.special import expit

from cadsearch.arrays import Floats, Mask, rows_with
from cadsearch.data.cohort import (
    EMBEDDING_PREFIX,
    FEATURES,
    IMAGES,
    PATHS,
    PIXELS,
    WEIGHTS,
    Cohort,
    Provenance,
    identifying_view,
)
from cadsearch.data.groups import groups_in
from cadsearch.data.roles import Roles
from cadsearch.data.rows import Rows, Scaler
from cadsearch.errors import InputError
from cadsearch.metrics.ranking import UNSCORABLE, Scores
from cadsearch.metrics.threshold import CLEARS_NOBODY, UNSET, Threshold
from cadsearch.screening.guard import Findings, Guard
from cadsearch.screening.pipeline import Model, Scale
from cadsearch.screening.stops import CLEAR, REVIEW, Cause, Screening
from cadsearch.screening.thresholds import cleared_by, cuts_for
from cadsearch.screening.worst_case import at_their_worst, either_way_up
from cadsearch.spec.methods import HISTORY

_BELOW = "score below the threshold"
_ABOVE = "score at or above the threshold"
_UNCALIBRATED = "another population, so nobody is cleared until cadsearch calibrate is run"
_NO_HISTORY = "the file seems to lack earlier visits, so nobody is cleared"


@dataclass(frozen=True, eq=False)
class Screener:
    """A fitted model with its guard and its threshold, which clears patients or has them reviewed.

    Attributes:
        roles: Those of its training cohort, with the levels that its guard knows.
        scaler: The statistics against which a shift is measured: training's, or a calibration's.
        calibration: From a patient's score to their log odds. An early model has none.
        threshold: It clears nobody until ``with_threshold`` has set it.
        trained_on, threshold_set_on: Each names a whole cohort, whose patients' fingerprints are
            in the private folder.
    """

    view: str
    roles: Roles
    model: Model
    scaler: Scaler
    guard: Guard
    simulated: bool
    provenance: Provenance = ()
    threshold: Threshold = UNSET
    trained_on: str = ""
    threshold_set_on: str = ""
    calibration: Scale | None = None

    def __post_init__(self) -> None:
        guard = self.guard.patient
        levels = {
            name: guard.level_codes[guard.level_columns == self.roles.names.index(name)]
            for name in self.roles.categorical
        }
        object.__setattr__(self, "roles", self.roles.with_levels(levels))

    @classmethod
    def of(cls, model: Model, training: Cohort, view: str, taught: Mask) -> Self:
        """The model behind a guard, which learns from the patients whose labels ``taught`` it."""
        rows = Rows.of(training, view)
        roles = replace(training.roles, images=None if rows.images is None else rows.images.format)
        if view not in (FEATURES, PATHS):
            roles = replace(roles.without_features(), missing_values=())
        taught_on = training if taught.all() else training.select(taught)
        return cls(
            view=view,
            roles=roles,
            model=model,
            scaler=_scaler_of(rows),
            guard=guard_for(model, taught_on, view),
            simulated=training.simulated,
            provenance=training.provenance,
            trained_on=index_key(training, view),
        )

    def for_site(self, site: Cohort) -> Self:
        """The screener once it has learnt what a site's rows are like. The model is unchanged."""
        own = _scaler_of(self.rows_of(site))
        before = self.scaler
        is_known = np.isfinite(own.mean) & np.isfinite(before.mean)
        return replace(
            self,
            roles=self.roles.with_visit(site.visits.column),
            guard=self.guard.widened(site, self.view),
            scaler=Scaler(
                np.where(is_known, own.mean, before.mean),
                np.where(is_known, own.deviation, before.deviation),
            ),
            simulated=self.simulated or site.simulated,
        )

    def with_threshold(self, threshold: Threshold, set_on: Cohort, screening: Screening) -> Self:
        return replace(
            self,
            threshold=threshold,
            roles=self.roles.with_group(threshold.column),
            guard=self.guard.used_to(set_on, self.view, screening.is_unfamiliar),
            threshold_set_on=index_key(set_on, self.view),
        )

    def screen(self, cohort: Cohort, *, sets_threshold: bool = False) -> Screening:
        """Score a cohort. The hold-out and every later use of the model go through here.

        Args:
            sets_threshold: True while the threshold is being set. Skips the checks that compare a
                file with that cohort.
        """
        rows = self.rows_of(cohort)
        as_given = self.model.score(rows)
        is_unusable = np.isinf(rows.values) if self.learns_gaps else ~np.isfinite(rows.values)
        is_unusable &= (as_given.candidates == UNSCORABLE)[:, np.newaxis]
        usual = None if sets_threshold else self.scaler
        found = self.guard.check(rows, self.names, is_unusable, usual)
        worst, scores = self._score_at_worst(rows, as_given, found)

        # No stopped patient keeps a score that could clear them.
        stops = found.stops
        stops.stop_patients(scores.patients == UNSCORABLE, Cause.NO_SCORE)
        by_patient = np.where(stops.patients, UNSCORABLE, scores.patients)
        return Screening(
            candidates=np.where(stops.rows, UNSCORABLE, scores.candidates),
            patients=by_patient,
            causes=stops.causes,
            reasons=stops.reasons,
            doubts=found.doubts,
            features=rows.by_patient(
                found.is_doubtful | (is_unusable & self.guard.patient.is_used)
            ),
            names=self.names,
            rows=worst,
            objection=found.objection,
            other_population=found.other_population,
            lacks_history=found.lacks_history,
            is_doubted=stops.rows | rows_with(found.is_doubtful),
            probabilities=self.probabilities(by_patient),
            codes=self.guard.patient.likely_codes(rows, self.names),
        )

    def _score_at_worst(self, rows: Rows, scores: Scores, found: Findings) -> tuple[Rows, Scores]:
        """The rows and their scores, with each doubtful value and image at its worst."""
        goes_on = ~found.stops.patients[rows.patients]
        to_try = found.to_try & goes_on[:, np.newaxis]
        if to_try.any():
            alternatives = self.guard.patient.alternatives
            rows, scores = at_their_worst(
                self.model,
                rows,
                scores,
                to_try,
                alternatives,
                uses_history=bool(self.guard.history),
            )
        may_be_inverted = found.may_be_inverted & goes_on
        if may_be_inverted.any():
            upright = scores
            scores = either_way_up(self.model.score, rows, upright, may_be_inverted)
            found.doubts[scores.patients > upright.patients] = "an image may be inverted"
        return rows, scores

    @property
    def learns_gaps(self) -> bool:
        return self.model.pipelines()[0].preprocessor.learns_gaps

    def probabilities(self, scores: Floats) -> Floats | None:
        if not self.calibration:
            return None
        return np.where(np.isfinite(scores), expit(self.calibration.log_odds(scores)), np.nan)

    @cached_property
    def names(self) -> tuple[str, ...]:
        """The names of the columns that it learnt from."""
        pixels = range(len(self.scaler.mean) if self.view == PIXELS else 0)
        return self.roles.names or tuple(f"pixel {number}" for number in pixels)

    def rows_of(self, cohort: Cohort) -> Rows:
        if self.view in (IMAGES, PATHS):
            assert cohort.images is not None, "The cohort is read with the model's roles."
            return Rows.of(cohort, self.view)
        values = cohort.views.get(self.view)
        width = len(self.scaler.mean)
        if values is None or values.shape[1] != width:
            found = 0 if values is None else values.shape[1]
            raise InputError(
                f"The model takes {width} {self.view} per candidate, and {cohort.name} has {found}."
            )
        self._refuse_a_wider_embedding(cohort)
        return Rows.of(cohort, self.view)

    def _refuse_a_wider_embedding(self, cohort: Cohort) -> None:
        """The first columns of a wider backbone have the names of the model's own."""
        own = sum(name.startswith(EMBEDDING_PREFIX) for name in self.roles.names)
        if not own or WEIGHTS in dict(cohort.provenance):  # that record decides
            return
        columns = cohort.roles_with_rare_levels.columns
        if own < (given := sum(each.name.startswith(EMBEDDING_PREFIX) for each in columns)):
            raise InputError(
                f"The model's backbone gives {own:,} features, and {cohort.name} has {given:,}, so "
                "they are another's. Run embed again with the model's --backbone."
            )


def contexts_of(model: Model) -> set[object]:
    return {pipeline.params.get("context.name", "none") for pipeline in model.pipelines()}


def guard_for(model: Model, training: Cohort, view: str) -> Guard:
    return Guard.fit(training, view, uses_history=HISTORY in contexts_of(model))


def index_key(cohort: Cohort, view: str) -> str:
    """The name under which a cohort's fingerprints are kept."""
    return f"{cohort.fingerprint}-{identifying_view(view)}"


def _scaler_of(rows: Rows) -> Scaler:
    """Means and deviations, less those of columns so rare that they would give a value away."""
    scaler = Scaler.fit(rows.values)
    is_used = rows.used_columns()
    return Scaler(*(np.where(is_used, each, np.nan) for each in (scaler.mean, scaler.deviation)))


def decide(cohort: Cohort, screening: Screening, threshold: Threshold) -> pd.DataFrame:
    """Each patient's score, decision, reason and probability, in the cohort's order."""
    is_clear = cleared_by(threshold, cohort, screening)
    reasons = np.where(is_clear, _BELOW, _ABOVE).astype(object)
    if threshold.groups:
        lacks_one = cuts_for(threshold, cohort, screening) == CLEARS_NOBODY
        reasons[lacks_one] = f"no threshold is set for this {threshold.column}"
    if screening.other_population:
        reasons[is_clear] = _why_nobody_is_cleared(screening)
        is_clear[:] = False
        lead = "; doubtful: "
    else:
        lead = ", with doubtful values at their worst: "
    is_held = np.zeros_like(is_clear)
    if screening.held_back is not None:
        is_held = screening.held_back != ""
        reasons[is_held & is_clear] = (
            "not cleared, since " + screening.held_back[is_held & is_clear]
        )
        is_clear &= ~is_held
    reasons[screening.is_doubtful] += lead + screening.doubts[screening.is_doubtful]
    decisions = {
        **cohort.identifiers(),
        "score": screening.patients,
        "decision": np.where(is_clear, CLEAR, REVIEW),
        "reason": np.where(screening.is_stopped, screening.reasons, reasons),
    }
    if screening.probabilities is not None:
        # A calibration no more holds for another population than a threshold does.
        is_foreign = is_held | bool(screening.other_population)
        decisions["probability"] = np.where(is_foreign, np.nan, screening.probabilities)
    return pd.DataFrame(decisions)


def _why_nobody_is_cleared(screening: Screening) -> str:
    if screening.lacks_history:
        return _NO_HISTORY
    if screening.codes:
        code = screening.codes[0].value
        return f"nobody is cleared, since {code} seems to stand for a gap: see --missing-values"
    return _UNCALIBRATED


def with_thresholds(
    decisions: pd.DataFrame, screener: Screener, cohort: Cohort, screening: Screening
) -> pd.DataFrame:
    """The decisions with each one's ``threshold``, the risk there, and any ``group`` it is for."""
    threshold = screener.threshold
    cuts = cuts_for(threshold, cohort, screening)
    decisions = decisions.assign(threshold=cuts)
    if threshold.groups:
        decisions["group"] = groups_in(cohort, threshold.column, threshold.edges).to_numpy()
    if screener.calibration:
        decisions["threshold_risk"] = screener.probabilities(cuts)
    return decisions


def in_source_order(decisions: pd.DataFrame, cohort: Cohort) -> pd.DataFrame:
    first_rows = np.full(len(decisions), np.inf)
    np.minimum.at(first_rows, cohort.candidate_patients, cohort.candidates["row"].to_numpy(float))
    return decisions.take(np.argsort(first_rows, kind="stable")).reset_index(drop=True)
