"""How scores rank patients and candidates, whatever the threshold."""

import math
from dataclasses import dataclass
from itertools import islice
from typing import Self

import numpy as np
from scipy.sparse import csr_array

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
    osps_by_misses,
    roc_corners,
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
    weights = np.where(counted.later, 0, counted.verification.weights)
    row_weights = weights[cohort.candidate_patients]
    labels = np.where(row_weights > 0, cohort.candidate_labels, UNLABELLED)
    detections = Detections.of(cohort, scores.candidates, counted)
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
    hits, alarms = _by_class(labels, fail_safe(scores.candidates))
    roc = exact_roc(hits, alarms, _by_class(labels, row_weights)) if ranking.candidates else None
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


def exact_roc(positives: Floats, negatives: Floats, weights: tuple[Floats, Floats]) -> Curve:
    return _as_lists(roc_corners(positives, negatives, weights))


def _by_class(labels: Labels, values: Floats) -> tuple[Floats, Floats]:
    return values[labels == POSITIVE], values[labels == NEGATIVE]


def _as_lists(curve: tuple[Floats, Floats]) -> Curve:
    return curve[0].tolist(), curve[1].tolist()


@dataclass(frozen=True, eq=False)
class Detections:
    """The hits and false alarms from which a FROC curve is drawn.

    A patient is found by a positive candidate only, so one without any is never found.

    Attributes:
        hits, alarms: How many of each a patient adds at each step of the curve, by step and
            patient. So a resample needs no sorting.
        images, is_positive, persons, weights: One entry per patient.
    """

    hits: csr_array
    alarms: csr_array
    images: Indices
    is_positive: Mask
    persons: Indices
    weights: Floats

    @classmethod
    def of(cls, cohort: Cohort, candidate_scores: Floats, counted: Counted) -> Self | None:
        """A cohort's detections, or None unless images and candidates of both classes are known."""
        labels = cohort.candidate_labels
        patients = cohort.candidate_patients
        if "image_id" not in cohort.candidates or POSITIVE not in labels or NEGATIVE not in labels:
            return None
        scores = fail_safe(candidate_scores)
        count = len(cohort.patients)
        best_hit = highest_scores(scores[labels == POSITIVE], patients[labels == POSITIVE], count)
        found = np.flatnonzero(counted.counts & (best_hit > -np.inf))
        cuts = np.unique(best_hit[found])

        def by_step(own: Floats, whose: Indices) -> csr_array:
            passed = np.searchsorted(cuts, own, "left") + np.searchsorted(cuts, own, "right")
            steps = 2 * len(cuts) - passed  # 0 above the highest cut, 1 at it, and so on
            return csr_array((np.ones(len(own)), (steps, whose)), (2 * len(cuts) + 1, count))

        # An unlabelled candidate can raise no false alarm, so its image must not dilute the rest.
        lowest = cohort.candidates.groupby(["patient", "image_id"], dropna=False)["label"].min()
        owners = lowest[lowest != UNLABELLED].index.get_level_values("patient").to_numpy(np.intp)
        return cls(
            by_step(best_hit[found], found),
            by_step(scores[labels == NEGATIVE], patients[labels == NEGATIVE]),
            np.bincount(owners, minlength=count),
            counted.counts & (cohort.patient_labels == POSITIVE),
            cohort.visits.persons,
            counted.verification.weights,
        )

    def curve(self, copies: Indices | int = 1) -> tuple[Floats, Floats]:
        """The FROC curve. ``copies`` says how often each patient counts, in a resample."""
        weights = self.weights * copies
        return (
            np.append(0, np.cumsum(self.alarms @ weights)) / max(weights @ self.images, 1),
            np.append(0, np.cumsum(self.hits @ weights)) / max(weights @ self.is_positive, 1),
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
