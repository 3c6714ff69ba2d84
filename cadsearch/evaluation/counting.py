"""Which scores count in a figure, and what a threshold does to them."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from cadsearch.arrays import POSITIVE, UNLABELLED, Floats, Indices, Labels, Mask
from cadsearch.data.visits import Visits
from cadsearch.evaluation.records import Outcome, VisitCounts
from cadsearch.metrics.intervals import Interval, auc_interval, share_interval
from cadsearch.metrics.scores import UNSCORABLE
from cadsearch.metrics.threshold import Threshold


@dataclass(frozen=True, eq=False)
class Counted:
    """The scores that count: every healthy visit's, and that of each person's first sick one.

    Attributes:
        persons: Whose each is, if there are visits.
        later_scores, later_persons: Those of the other sick visits.
    """

    is_positive: Mask
    scores: Floats
    persons: Indices | None
    later_scores: Floats
    later_persons: Indices

    @classmethod
    def of(
        cls, labels: Labels, scores: Floats, schedule: Visits | None, among: Mask | bool = True
    ) -> Self:
        visits = schedule or Visits.one_each(len(labels))
        counts = visits.counted(labels) & among
        later = (labels != UNLABELLED) & among & ~counts
        persons = visits.persons[counts] if schedule else None
        is_positive = labels[counts] == POSITIVE
        return cls(is_positive, scores[counts], persons, scores[later], visits.persons[later])

    @property
    def positives(self) -> Floats:
        return self.scores[self.is_positive]

    @property
    def negatives(self) -> Floats:
        return self.scores[~self.is_positive]

    @property
    def visits(self) -> VisitCounts | None:
        if self.persons is None:
            return None
        return VisitCounts(
            patients=len(np.union1d(self.persons, self.later_persons)),
            visits=len(self.scores) + len(self.later_scores),
            later_positives=len(self.later_scores),
        )

    def auc_interval(self) -> Interval:
        persons, is_positive = self.persons, self.is_positive
        by_class = None if persons is None else (persons[is_positive], persons[~is_positive])
        return auc_interval(self.positives, self.negatives, by_class)

    def outcome_at(self, threshold: Threshold) -> Outcome:
        is_clear, is_later_clear = (threshold.clears(x) for x in (self.scores, self.later_scores))
        is_positive, persons = self.is_positive, self.persons
        sensitivity = _share(~is_clear[is_positive], None)
        specificity = _share(
            is_clear[~is_positive], None if persons is None else persons[~is_positive]
        )
        saved = _share(
            np.r_[is_clear, is_later_clear],
            None if persons is None else np.r_[persons, self.later_persons],
        )
        return Outcome(
            positives=len(self.positives),
            negatives=len(self.negatives),
            missed=int(is_clear[is_positive].sum()),
            cleared_negatives=int(is_clear[~is_positive].sum()),
            sensitivity=sensitivity[0],
            sensitivity_interval=sensitivity[1],
            specificity=specificity[0],
            specificity_interval=specificity[1],
            workload_saved=saved[0],
            workload_saved_interval=saved[1],
            unscored_positives=int(np.sum(self.positives == UNSCORABLE)),
            visits=self.visits,
            later_missed=int(is_later_clear.sum()),
        )


def _share(is_counted: Mask, persons: Indices | None) -> tuple[float | None, Interval | None]:
    if not len(is_counted):
        return None, None
    return float(is_counted.mean()), share_interval(is_counted, persons)
