"""Which scores count in a figure, for how much, and what a threshold does to them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from cadsearch.arrays import NEGATIVE, POSITIVE, Floats, Indices, Labels, Mask
from cadsearch.data.visits import Visits
from cadsearch.evaluation.figures import Outcome, VisitCounts, Weighted
from cadsearch.evaluation.verification import Verification
from cadsearch.metrics.intervals import Interval, auc_interval, share_interval, weighted_interval
from cadsearch.metrics.ranking import UNSCORABLE, as_ranked, auc_of_classes


@dataclass(frozen=True, eq=False)
class Counted:
    """The scores that count: every healthy visit's, and that of each person's first sick one.

    Attributes:
        counts, later: Which of the cohort's entries these are, and which its other sick visits.
        labels, verification: Those of all the cohort's entries.
    """

    is_positive: Mask
    scores: Floats
    counts: Mask
    later: Mask
    schedule: Visits | None
    labels: Labels
    verification: Verification

    @classmethod
    def of(
        cls,
        labels: Labels,
        scores: Floats,
        schedule: Visits | None,
        verification: Verification | None = None,
    ) -> Self:
        """The scores of the verified, who by default are all the labelled, with a weight of 1."""
        verification = verification or Verification.of_the_labelled(labels)
        visits = schedule or Visits.one_each(len(labels))
        is_verified = verification.weights > 0
        counts = visits.counted(labels) & is_verified
        later = is_verified & ~counts
        is_positive = labels[counts] == POSITIVE
        return cls(is_positive, scores[counts], counts, later, schedule, labels, verification)

    def among(self, chosen: Mask) -> Self:
        """The same for some of the cohort's entries, each of whom stands for as many as before."""
        kept = chosen[self.counts]
        return replace(
            self,
            is_positive=self.is_positive[kept],
            scores=self.scores[kept],
            counts=self.counts & chosen,
            later=self.later & chosen,
            verification=self.verification.among(chosen),
        )

    @property
    def persons(self) -> Indices | None:
        """Whose each score is, if there are visits."""
        return self._persons(self.counts)

    @cached_property
    def weights(self) -> Floats:
        return self.verification.weights[self.counts]

    @property
    def positives(self) -> Floats:
        return self.scores[self.is_positive]

    @property
    def negatives(self) -> Floats:
        return self.scores[~self.is_positive]

    @property
    def class_weights(self) -> tuple[Floats, Floats]:
        """The weights of the positives, and of the negatives."""
        return self.weights[self.is_positive], self.weights[~self.is_positive]

    @property
    def visits(self) -> VisitCounts | None:
        if not self.schedule:
            return None
        return VisitCounts(
            patients=self.schedule.count(self.counts | self.later),
            visits=int(np.sum(self.counts | self.later)),
            later_positives=int(self.later.sum()),
        )

    def auc(self) -> float:
        return auc_of_classes(
            as_ranked(self.positives), as_ranked(self.negatives), self.class_weights
        )

    def auc_interval(self) -> Interval:
        persons = self.persons
        is_positive = self.is_positive
        by_class = None if persons is None else (persons[is_positive], persons[~is_positive])
        return auc_interval(self.positives, self.negatives, by_class, self.class_weights)

    def outcome(self, cleared: Mask, thresholds: int = 0) -> Outcome:
        """The outcome of clearing these of the cohort's entries, who set so many ``thresholds``."""
        is_clear = cleared[self.counts]
        is_positive = self.is_positive
        is_measured = self.verification.can_measure(cleared)
        sensitivity = specificity = None
        if is_measured:
            sensitivity = self._sensitivity(is_clear, is_positive, thresholds)
            specificity = self._share(
                cleared, self.verification.contributions(self.labels == NEGATIVE)
            )
        saved = self._share(cleared, self.verification.is_included.astype(float))
        return Outcome(
            positives=len(self.positives),
            negatives=len(self.negatives),
            missed=int(is_clear[is_positive].sum()),
            cleared_negatives=int(is_clear[~is_positive].sum()),
            sensitivity=sensitivity[0] if sensitivity else None,
            sensitivity_interval=sensitivity[1] if sensitivity else None,
            specificity=specificity[0] if specificity else None,
            specificity_interval=specificity[1] if specificity else None,
            workload_saved=saved[0] if saved else None,
            workload_saved_interval=saved[1] if saved else None,
            unscored_positives=int(np.sum(self.positives == UNSCORABLE)),
            visits=self.visits,
            later_missed=int(cleared[self.later].sum()),
            is_measured=is_measured,
            weighted=self._weighted(cleared),
        )

    def _weighted(self, cleared: Mask) -> Weighted | None:
        included = self.verification.is_included
        verified = self.verification.weights > 0
        if (self.verification.weights[included] == 1).all():
            return None
        is_clear = cleared[self.counts]
        is_positive = self.is_positive
        positives, negatives = self.class_weights
        heaviest = self.weights.max(initial=1)
        return Weighted(
            cleared=int(np.sum(included & cleared)),
            verified_cleared=int(np.sum(verified & cleared)),
            reviewed=int(np.sum(included & ~cleared)),
            verified_reviewed=int(np.sum(verified & ~cleared)),
            positives=positives.sum(),
            negatives=negatives.sum(),
            missed=self.weights[is_clear & is_positive].sum(),
            cleared_negatives=self.weights[is_clear & ~is_positive].sum(),
            prevalence_interval=weighted_interval(positives, negatives, (heaviest, heaviest)),
            among_the_scored=self._sensitivity(is_clear, is_positive & (self.scores != UNSCORABLE)),
        )

    def _sensitivity(
        self, is_clear: Mask, is_sick: Mask, thresholds: int = 0
    ) -> tuple[float, Interval] | None:
        if not is_sick.any():
            return None
        weights = self.weights
        found = weights[is_sick & ~is_clear]
        missed = weights[is_sick & is_clear]
        heaviest = weights[~is_clear].max(initial=1), weights[is_clear].max(initial=1)
        share = float(found.sum() / (found.sum() + missed.sum()))
        return share, weighted_interval(found, missed, heaviest, thresholds)

    def _share(self, cleared: Mask, parts: Floats) -> tuple[float, Interval] | None:
        """The share cleared of a total, in which each entry has its part."""
        own = parts != 0
        if not own.any():
            return None
        share = float(np.clip(np.average(cleared[own], weights=parts[own]), 0, 1))
        return share, share_interval(cleared[own], self._persons(own), parts[own])

    def _persons(self, chosen: Mask) -> Indices | None:
        return self.schedule.persons[chosen] if self.schedule else None
