"""FROC: sick patients found, against false positives per image."""

from dataclasses import dataclass
from itertools import islice
from typing import Self

import numpy as np

from cadsearch.arrays import NEGATIVE, POSITIVE, UNLABELLED, Floats, Indices, Mask
from cadsearch.data.cohort import Cohort
from cadsearch.evaluation.records import Froc
from cadsearch.metrics.curves import mean_height, operating_curve
from cadsearch.metrics.intervals import percentile_interval, resampled_patients
from cadsearch.metrics.scores import fail_safe, highest_scores

_RESAMPLES = 500


@dataclass(frozen=True, eq=False)
class Detections:
    """A patient is found by a positive candidate only, so one without any is never found.

    Attributes:
        best_hit, images, is_positive: One entry per patient. No hit is -inf.
        alarms, alarm_patients: One entry per negative candidate.
    """

    best_hit: Floats
    images: Indices
    is_positive: Mask
    alarms: Floats
    alarm_patients: Indices

    @classmethod
    def of(cls, cohort: Cohort, candidate_scores: Floats) -> Self | None:
        """None unless images, and candidates of both classes, are known."""
        labels, patients = cohort.candidate_labels, cohort.candidate_patients
        if "image_id" not in cohort.candidates or POSITIVE not in labels or NEGATIVE not in labels:
            return None
        scores, count = fail_safe(candidate_scores), len(cohort.patients)
        best_hit = highest_scores(scores[labels == POSITIVE], patients[labels == POSITIVE], count)
        # An unlabelled candidate can raise no false alarm, so its image must not dilute the rest.
        lowest = cohort.candidates.groupby(["patient", "image_id"], dropna=False)["label"].min()
        owners = lowest[lowest != UNLABELLED].index.get_level_values("patient").to_numpy(np.intp)
        return cls(
            best_hit,
            np.bincount(owners, minlength=count),
            cohort.patient_labels == POSITIVE,
            scores[labels == NEGATIVE],
            patients[labels == NEGATIVE],
        )

    def curve(self, copies: Indices | None = None) -> tuple[Floats, Floats]:
        """``copies`` says how often each patient counts, in a resample."""
        copies = np.ones_like(self.images) if copies is None else copies
        hits = np.repeat(self.best_hit, copies)
        return operating_curve(
            hits[hits > -np.inf],
            np.repeat(self.alarms, copies[self.alarm_patients]),
            targets=int(copies[self.is_positive].sum()),
            opportunities=max(int(copies @ self.images), 1),
        )

    def summary(self) -> Froc:
        resampled = [
            mean_height(*self.curve(np.bincount(np.concatenate(drawn), minlength=len(self.images))))
            for drawn in islice(resampled_patients(self.is_positive), _RESAMPLES)
        ]
        return Froc(
            images=int(self.images.sum()),
            sensitivity=mean_height(*self.curve()),
            interval=percentile_interval(np.array(resampled)),
        )
