"""How scores rank patients and candidates, whatever the threshold."""

import math
from dataclasses import dataclass
from itertools import islice
from typing import Self

import numpy as np

from cadsearch.arrays import NEGATIVE, POSITIVE, UNLABELLED, Floats, Indices, Labels, Mask
from cadsearch.data.cohort import Cohort
from cadsearch.evaluation.counting import Counted
from cadsearch.evaluation.figures import CandidateFigures, Curve, Curves, Froc, GuardCounts, Ranking
from cadsearch.metrics.intervals import percentile_interval, resampled_patients
from cadsearch.metrics.ranking import (
    UNSCORABLE,
    UNWEIGHTED,
    Scores,
    as_ranked,
    auc_of_classes,
    fail_safe,
    highest_scores,
    mean_height,
    operating_curve,
    osps_by_misses,
    scores_by_class,
)

_RESAMPLES = 500


def rank(
    cohort: Cohort,
    scores: Scores,
    counted: Counted,
    guarded: GuardCounts,
    objective: str,
    boundary: float,
) -> tuple[Ranking, Curves]:
    """The figures and the curves of a cohort that has both classes."""
    scores_by_class(counted.is_positive, counted.scores)  # which refuses a single class
    positives = as_ranked(counted.positives)
    negatives = as_ranked(counted.negatives)
    osps = osps_by_misses(positives, negatives, (0, 1, 2), counted.class_weights)
    weights = counted.verification.weights
    row_weights = np.where(counted.later, 0, weights)[cohort.candidate_patients]
    labels = np.where(row_weights > 0, cohort.candidate_labels, UNLABELLED)
    detections = Detections.of(cohort, scores.candidates, counted, weights)
    ranking = Ranking(
        positives=len(positives),
        negatives=len(negatives),
        unscorable=int(np.sum(counted.scores == UNSCORABLE)),
        unscorable_positives=int(np.sum(counted.positives == UNSCORABLE)),
        osps=osps[0],
        osps_at_1=osps.get(1),
        osps_at_2=osps.get(2),
        auc=counted.auc(),
        auc_interval=counted.auc_interval(),
        visits=counted.visits,
        candidates=candidate_figures(labels, scores.candidates, boundary, row_weights),
        froc=detections.summary() if detections else None,
        **dict(guarded),
    )
    roc = _candidate_roc(labels, scores.candidates, row_weights)
    froc = _as_lists(detections.curve()) if detections else None
    return ranking, Curves.of(positives, negatives, roc, froc, objective, counted.class_weights)


def candidate_figures(
    labels: Labels, scores: Floats, boundary: float = 0.0, weights: Floats | None = None
) -> CandidateFigures | None:
    """The metrics over labelled candidates, or None unless both classes are among them."""
    if POSITIVE not in labels or NEGATIVE not in labels:
        return None
    hits, alarms = _by_class(labels, as_ranked(scores))
    own = UNWEIGHTED if weights is None else _by_class(labels, weights)
    sensitivity = float(np.average(hits > boundary, weights=own[0]))
    specificity = float(np.average(alarms <= boundary, weights=own[1]))
    return CandidateFigures(
        positives=len(hits),
        negatives=len(alarms),
        osps=osps_by_misses(hits, alarms, [0], own)[0],
        auc=auc_of_classes(hits, alarms, own),
        gmean=math.sqrt(sensitivity * specificity),
        sensitivity=sensitivity,
        specificity=specificity,
    )


def _candidate_roc(labels: Labels, scores: Floats, weights: Floats) -> Curve | None:
    hits, alarms = _by_class(labels, fail_safe(scores))
    if not (len(hits) and len(alarms)):
        return None
    own = _by_class(labels, weights)
    return _as_lists(operating_curve(hits, alarms, own[0].sum(), own[1].sum(), own))


def _by_class(labels: Labels, values: Floats) -> tuple[Floats, Floats]:
    return values[labels == POSITIVE], values[labels == NEGATIVE]


def _as_lists(curve: tuple[Floats, Floats]) -> Curve:
    return curve[0].tolist(), curve[1].tolist()


@dataclass(frozen=True, eq=False)
class Detections:
    """The hits and false alarms from which a FROC curve is drawn.

    A patient is found by a positive candidate only, so one without any is never found.

    Attributes:
        best_hit, images, is_positive, persons, weights: One entry per patient. No hit is -inf.
        alarms, alarm_patients: One entry per negative candidate.
    """

    best_hit: Floats
    images: Indices
    is_positive: Mask
    persons: Indices
    weights: Floats
    alarms: Floats
    alarm_patients: Indices

    @classmethod
    def of(
        cls, cohort: Cohort, candidate_scores: Floats, counted: Counted, weights: Floats
    ) -> Self | None:
        """A cohort's detections, or None unless images and candidates of both classes are known."""
        labels = cohort.candidate_labels
        patients = cohort.candidate_patients
        if "image_id" not in cohort.candidates or POSITIVE not in labels or NEGATIVE not in labels:
            return None
        scores = fail_safe(candidate_scores)
        count = len(cohort.patients)
        best_hit = highest_scores(scores[labels == POSITIVE], patients[labels == POSITIVE], count)
        # An unlabelled candidate can raise no false alarm, so its image must not dilute the rest.
        lowest = cohort.candidates.groupby(["patient", "image_id"], dropna=False)["label"].min()
        owners = lowest[lowest != UNLABELLED].index.get_level_values("patient").to_numpy(np.intp)
        alarms = np.flatnonzero(labels == NEGATIVE)
        alarms = alarms[np.argsort(scores[alarms])]  # so that no resample has to sort them
        return cls(
            np.where(counted.counts, best_hit, -np.inf),
            np.bincount(owners, minlength=count),
            counted.counts & (cohort.patient_labels == POSITIVE),
            cohort.visits.persons,
            weights,
            scores[alarms],
            patients[alarms],
        )

    def curve(self, copies: Indices | None = None) -> tuple[Floats, Floats]:
        """The FROC curve. ``copies`` says how often each patient counts, in a resample."""
        weights = self.weights if copies is None else self.weights * copies
        is_hit = (self.best_hit > -np.inf) & (weights > 0)
        return operating_curve(
            self.best_hit[is_hit],
            self.alarms,
            targets=max(weights[self.is_positive].sum(), 1),
            opportunities=max(float(weights @ self.images), 1),
            weights=(weights[is_hit], weights[self.alarm_patients]),
        )

    def summary(self) -> Froc:
        resampled = [
            mean_height(*self.curve(copies))
            for copies in islice(resampled_patients(self.is_positive, self.persons), _RESAMPLES)
        ]
        return Froc(
            images=int(self.images[self.weights > 0].sum()),
            sensitivity=mean_height(*self.curve()),
            interval=percentile_interval(np.array(resampled)),
        )
