"""A model in use: what it decided, for whom that was verified, and the test of its promise."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from cadsearch.arrays import NEGATIVE, POSITIVE, Floats, Indices, Labels, Mask
from cadsearch.data.cohort import Cohort
from cadsearch.data.groups import FEWEST_PATIENTS
from cadsearch.data.visits import Visits
from cadsearch.errors import InputError
from cadsearch.evaluation.audit import (
    BEYOND_CHANCE,
    are_all_audited,
    are_cut_at_the_threshold,
    draws,
)
from cadsearch.evaluation.counting import Counted
from cadsearch.evaluation.figures import Monitoring, Outcome, Period
from cadsearch.evaluation.verification import Verification
from cadsearch.metrics.betting import ENOUGH_EVIDENCE, evidence_against
from cadsearch.metrics.ranking import UNSCORABLE, Scores
from cadsearch.metrics.threshold import CLEARS_NOBODY, Threshold
from cadsearch.screening.thresholds import cleared_by, cuts_for

_ENOUGH_PATIENTS = 100  # for a period of their own, whatever their decisions
_MOST_STEPS = 5000  # each takes a pass over all the patients


@dataclass(frozen=True, eq=False)
class Periods:
    """The periods' names, the earliest first, and each entry's place among them."""

    names: list[str]
    of_entry: Indices

    @classmethod
    def one(cls, entries: int) -> Self:
        return cls([""], np.zeros(entries, np.intp))

    @classmethod
    def of(cls, dates: pd.Series, cleared: Mask, visits: Visits) -> Self:
        """Calendar months, or else the numbers as they are. One with few patients joins the next.

        A share verified means little among a few, and their figures would be a few patients' own.
        """
        is_dated = dates.dtype.kind == "M"
        steps, values = pd.factorize(dates.dt.to_period("M") if is_dated else dates, sort=True)
        if len(values) > _MOST_STEPS:
            raise InputError(
                f"The column of --over has {len(values):,} different values, and the most is "
                f"{_MOST_STEPS:,}. Give dates, or count the time in months, weeks or days."
            )
        titles = [str(each) if is_dated else f"{each:.12g}" for each in values]
        starts = [0]
        for step in range(len(values)):
            if _are_enough((steps >= starts[-1]) & (steps <= step), cleared, visits):
                starts.append(step + 1)
        starts = starts[:-1] or [0]  # too few at the end join the period before
        names = [
            titles[start] if start == end - 1 else f"{titles[start]} to {titles[end - 1]}"
            for start, end in zip(starts, [*starts[1:], len(values)], strict=True)
        ]
        return cls(names, np.searchsorted(starts, steps, "right") - 1)

    def __iter__(self) -> Iterator[Mask]:
        return (self.of_entry == number for number in range(len(self.names)))


def _are_enough(chosen: Mask, cleared: Mask, visits: Visits) -> bool:
    fewer = min(visits.count(chosen & cleared), visits.count(chosen & ~cleared))
    return fewer >= FEWEST_PATIENTS or visits.count(chosen) >= _ENOUGH_PATIENTS


@dataclass(frozen=True, eq=False)
class Decisions:
    """A threshold's decisions on a cohort's entries, some of whose labels may be unknown.

    Attributes:
        cuts, drawn: Each entry's own threshold, and its draw for an audit.
        usually_cleared: The share cleared among the entries that set the threshold.
    """

    labels: Labels
    scores: Floats
    cleared: Mask
    cuts: Floats
    drawn: Floats
    visits: Visits
    threshold: Threshold
    usually_cleared: float

    @classmethod
    def of(cls, cohort: Cohort, scores: Scores, threshold: Threshold, usual: Outcome) -> Self:
        return cls(
            labels=cohort.patient_labels,
            scores=scores.patients,
            cleared=cleared_by(threshold, cohort, scores),
            cuts=cuts_for(threshold, cohort, scores),
            drawn=draws(cohort.patient_ids),
            visits=cohort.visits,
            threshold=threshold,
            usually_cleared=usual.workload_saved or 0,
        )

    def cleared_were_removed(self, among: Mask) -> bool:
        """Whether the cleared were taken out of these entries, or all but those of an audit.

        With visits that may be every cleared visit, or the patients who were never flagged.
        """
        visits = self.visits
        margins = np.where(self.cuts > CLEARS_NOBODY, self.scores - self.cuts, np.inf)
        never_flagged = ~visits.ever(~self.cleared)
        if any(are_all_audited(self.drawn[among & each]) for each in (self.cleared, never_flagged)):
            return True
        if are_cut_at_the_threshold(margins[among], self.usually_cleared):
            return True
        # The highest scores of long stays thin out steeply in any case, so these take more proof.
        highest = visits.by_person(margins)[visits.by_person(among)]
        return are_cut_at_the_threshold(highest, self.usually_cleared, BEYOND_CHANCE)

    def unverified_were_called_healthy(self) -> bool:
        """Whether, among the cleared, only the audited are ever sick though others have labels."""
        sick, healthy = (
            self.drawn[self.cleared & (self.labels == x)] for x in (POSITIVE, NEGATIVE)
        )
        return len(healthy) > len(sick) and are_all_audited(sick) and not are_all_audited(healthy)

    def verification(self, periods: Periods) -> Verification:
        """Who is verified. Periods that cannot be measured are left out, unless none can be."""
        found = Verification.by_decision(
            self.labels, self.cleared, self.visits, periods.of_entry, self.drawn
        )
        is_unmeasurable = found.is_unmeasurable | self.unverified_were_called_healthy()
        for period in periods:
            verified = self.visits.count(period & found.is_verified)
            is_few = len(periods.names) > 1 and verified < FEWEST_PATIENTS
            is_unmeasurable[period] |= is_few or self.cleared_were_removed(period)
        found = replace(found, is_unmeasurable=is_unmeasurable)
        return found if is_unmeasurable.all() else found.among(~is_unmeasurable)

    def evidence(self, periods: Periods, verification: Verification) -> Floats:
        """The evidence against the promise after each period, from the positives who were scored.

        Where groups have thresholds, half of the test is on each by itself, so that a fall in one
        is not lost among the rest.
        """
        counted = self._counted(verification.among(~verification.is_unmeasurable))
        is_tested = counted.is_positive & (counted.scores != UNSCORABLE)
        sick = np.flatnonzero(counted.counts)[is_tested]
        weights = counted.weights[is_tested]
        is_missed = self.cleared[sick]

        def against(promised: float, members: Mask | bool) -> Floats:
            own = (members & period[sick] for period in periods)
            outcomes = ((weights[each & ~is_missed], weights[each & is_missed]) for each in own)
            return evidence_against(promised, outcomes)

        overall = against(self.threshold.bound_for_the_scored, True)
        groups = sorted(self.threshold.groups.values(), key=lambda x: -x.bound_for_the_scored)
        # Groups that share a threshold are tested as one, at the least of their bounds.
        bounds = {x.value: x.bound_for_the_scored for x in groups if not x.clears_nobody}
        by_group = [against(bound, self.cuts[sick] == cut) for cut, bound in bounds.items()]
        return (overall + np.mean(by_group, axis=0)) / 2 if by_group else overall

    def monitoring(self, periods: Periods, verification: Verification) -> Monitoring:
        """Each period's figures, those of all up to it, and the test."""
        evidence = self.evidence(periods, verification)
        counted = self._counted(verification)
        found = [
            Period(
                name=name,
                patients=self.visits.count(periods.of_entry == number),
                outcome=self._outcome(counted.among(periods.of_entry == number)),
                so_far=self._outcome(counted.among(periods.of_entry <= number)),
                evidence=evidence[number],
            )
            for number, name in enumerate(periods.names)
        ]
        failed_in = next((each.name for each in found if each.evidence >= ENOUGH_EVIDENCE), None)
        return Monitoring(periods=found, evidence=evidence.max(), failed_in=failed_in)

    def _counted(self, verification: Verification) -> Counted:
        schedule = self.visits if self.visits.column else None
        return Counted.of(self.labels, self.scores, schedule, verification)

    def _outcome(self, counted: Counted) -> Outcome | None:
        outcome = counted.outcome(self.cleared)
        return outcome if outcome.is_measured and counted.verification.is_included.any() else None
