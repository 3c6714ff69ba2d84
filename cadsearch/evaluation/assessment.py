"""Assessing a threshold on patients: every figure, for all of them and by group, and the verdict.

A hold-out, a calibration, a site, an outside cohort and anyone's own scores all come through here.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.special import bdtr

from cadsearch.arrays import POSITIVE, Mask
from cadsearch.data.cohort import Cohort
from cadsearch.data.column_names import name_key
from cadsearch.data.groups import (
    Edges,
    Grouping,
    edges_for,
    groups_in,
    in_order,
    kept_columns,
    numbers_in,
    patient_values,
)
from cadsearch.evaluation.baselines import against_baseline
from cadsearch.evaluation.counting import Counted
from cadsearch.evaluation.discrimination import rank
from cadsearch.evaluation.figures import (
    Assessment,
    Baseline,
    Clearing,
    Group,
    GuardCounts,
    Outcome,
    Verdict,
)
from cadsearch.evaluation.probabilities import assess_probabilities
from cadsearch.evaluation.verification import Verification
from cadsearch.metrics.aggregates import rounded_down
from cadsearch.metrics.intervals import Estimate, Interval, weighted_interval
from cadsearch.metrics.ranking import Scores, scores_by_class
from cadsearch.metrics.threshold import Threshold, place_threshold, positives_needed
from cadsearch.screening.pipeline import Scale
from cadsearch.screening.stops import Screening
from cadsearch.screening.thresholds import cleared_by, thresholds_set_by

_USUAL_SENSITIVITIES = (0.99, 0.98, 0.95, 0.9, 0.85, 0.8)
_FEWEST_FOR_AN_INTERVAL = 5  # patients in each class; with fewer it says nothing
_CHANCE_OF_A_FALSE_ALARM = 0.025  # over all the groups that nobody asked for


@dataclass(frozen=True, eq=False)
class Assessor:
    """A cohort's scores and a threshold, from which the figures of any of its patients follow.

    Attributes:
        sets_threshold: These patients set it.
        verification: For how many each patient stands. By default the labelled, for themselves.
    """

    cohort: Cohort
    scores: Scores
    threshold: Threshold
    sets_threshold: bool = False
    verification: Verification | None = None
    _values_by_column: dict[str, tuple[pd.Series, Edges]] = field(default_factory=dict, init=False)

    def assess(
        self,
        by: Sequence[str] = (),
        prevalence: float | None = None,
        *,
        calibration: Scale | None = None,
        objective: str = "osps",
        boundary: float = 0.0,
    ) -> Assessment:
        """The assessment, in a form that may be stored.

        Args:
            by, prevalence: As the options of those names.
            calibration: The model's map from scores to log odds, if that is to be assessed.
            objective: A sweep's, whose value the curves then hold.
            boundary: The score above which a candidate is flagged.
        """
        counted = self._all
        outcome = self._outcome(counted)
        guarded = self._guarded(counted.counts)
        ranking = None
        curves = None
        if self.sets_threshold or outcome.has_both_classes:
            ranking, curves = rank(self.cohort, self.scores, counted, guarded, objective, boundary)
        groups = self.groups(by)
        risks = self.scores.probabilities if isinstance(self.scores, Screening) else None
        return Assessment(
            threshold=self.threshold,
            outcome=outcome,
            sets_threshold=self.sets_threshold,
            verdict=self._verdict(self.threshold, outcome),
            is_other_population=self._is_other_population,
            ranking=ranking,
            curves=curves,
            clearing=clearing(outcome, prevalence, self.threshold if self.sets_threshold else None),
            choices=self._choices(counted),
            probabilities=curves
            and assess_probabilities(counted, risks, calibration, curves.edges),
            baselines=self.baselines() if outcome.is_measured else [],
            breakdown=[group for own in groups.values() for group in own],
            withheld_columns=[column for column, own in groups.items() if not own],
            **dict(guarded),
        )

    def groups(self, asked: Sequence[str]) -> dict[str, list[Group]]:
        """The groups of the columns asked for, and of any category in which the promise fails.

        The kept columns and the threshold's own count as asked for. All may be stored.
        """
        cohort = self.cohort
        baselines = {each.name for each in cohort.roles.baselines}
        kept = [name for name in kept_columns(cohort) if name not in baselines]
        named = {name_key(x): x for x in (*asked, self.threshold.column, *kept) if x}
        unasked = [each.name for each in cohort.categories if name_key(each.name) not in named]
        found: dict[str, list[Group]] = {x: [] for x in (*named.values(), *self._failing(unasked))}
        stored: list[Grouping] = []
        # The threshold's own groups are stored with it as they are, so the others give way.
        for column in sorted(found, key=self._is_promised_by, reverse=True):
            if grouping := Grouping.of(self._verified_values(column), beside=stored):
                stored.append(grouping)
                found[column] = self._by(column, grouping)
        return found

    def groups_in_full(self, stored: Assessment, asked: Sequence[str]) -> dict[str, list[Group]]:
        """The groups of an assessment, with none joined or withheld in the columns asked for."""
        withheld: dict[str, list[Group]] = {column: [] for column in stored.withheld_columns}
        found = stored.groups_by_column | withheld
        for column in found:
            if name_key(column) in map(name_key, asked):
                values = self._verified_values(column)
                found[column] = self._by(column, Grouping(values, values))
        return found

    def group(
        self, name: str, members: Mask, column: str = "", own: Threshold | None = None
    ) -> Group:
        """The figures of some of the patients, who may have a threshold of their ``own``."""
        counted = self._all.among(members)
        outcome = self._outcome(counted)
        threshold = own if own and own.rank else self.threshold
        verdict = self._verdict(threshold, outcome)
        smaller_class = min(outcome.positives, outcome.negatives) if outcome.is_measured else 0
        has_interval = smaller_class >= _FEWEST_FOR_AN_INTERVAL
        members = members & self._is_verified
        guarded = self._guarded(members)
        return Group(
            name=name,
            column=column,
            patients=self.cohort.visits.count(members),
            outcome=outcome,
            auc=counted.auc() if smaller_class else None,
            auc_interval=counted.auc_interval() if has_interval else None,
            stopped=guarded.stopped,
            doubtful=guarded.doubtful,
            promised=threshold.bound_for_the_scored if verdict else None,
            promise=verdict,
        )

    def baselines(self) -> list[Baseline]:
        promised = self.threshold.sensitivity_bound
        return [
            against_baseline(
                column, numbers_in(patient_values(self.cohort, column.name)), self._all, promised
            )
            for column in self.cohort.roles.baselines
        ]

    def missed_patients(self) -> list[str]:
        is_sick = self.cohort.is_counted & (self.cohort.patient_labels == POSITIVE)
        return list(self.cohort.patients.index[self._cleared & is_sick])

    @cached_property
    def _cleared(self) -> Mask:
        return cleared_by(self.threshold, self.cohort, self.scores)

    @property
    def _is_other_population(self) -> bool:
        return isinstance(self.scores, Screening) and bool(self.scores.other_population)

    @cached_property
    def _all(self) -> Counted:
        cohort = self.cohort
        labels = cohort.patient_labels
        return Counted.of(labels, self.scores.patients, cohort.schedule, self.verification)

    @cached_property
    def _is_verified(self) -> Mask:
        """The entries of the persons who count in a figure."""
        return self.cohort.visits.ever(self._all.verification.weights > 0)

    def _outcome(self, counted: Counted) -> Outcome:
        if not self.sets_threshold:
            return counted.outcome(self._cleared)
        thresholds = thresholds_set_by(counted.counts, self.threshold, self.cohort)
        return counted.outcome(self._cleared, thresholds)

    def _guarded(self, among: Mask) -> GuardCounts:
        screening = self.scores
        if not isinstance(screening, Screening):
            return GuardCounts()
        return GuardCounts(
            stopped=screening.count_by_cause(among),
            doubtful=int(screening.is_doubtful[among].sum()),
            doubtful_by_feature=screening.by_feature(screening.is_doubtful & among),
            stopped_by_feature=screening.by_feature(screening.is_stopped & among),
        )

    def _verdict(self, threshold: Threshold, outcome: Outcome) -> Verdict | None:
        verdict = verdict_on(threshold, outcome, is_other_population=self._is_other_population)
        return None if self.sets_threshold and verdict is not Verdict.FAILED else verdict

    def _choices(self, counted: Counted) -> dict[float, float]:
        if self.threshold.groups or not self.sets_threshold:
            return {}
        positives, negatives = scores_by_class(counted.is_positive, counted.scores)
        confidence = self.threshold.confidence
        choices = {}
        for sensitivity in _USUAL_SENSITIVITIES:
            if len(positives) >= positives_needed(sensitivity, confidence):
                exact = place_threshold(positives, sensitivity, confidence)
                cleared = rounded_down(exact, positives, negatives).clears(negatives)
                choices[sensitivity] = float(cleared.mean())
        return choices

    def _is_promised_by(self, column: str) -> bool:
        return name_key(column) == name_key(self.threshold.column)

    def _values(self, column: str) -> tuple[pd.Series, Edges]:
        """Each entry's group, and the edges of its bands. They are slow to read, and so kept."""
        if column not in self._values_by_column:
            is_own = self._is_promised_by(column)
            edges = self.threshold.edges if is_own else edges_for(self.cohort, column)
            self._values_by_column[column] = groups_in(self.cohort, column, edges), edges
        return self._values_by_column[column]

    def _verified_values(self, column: str) -> pd.Series:
        """A group is formed of these, since its figures would tell the labels of a few."""
        values, _ = self._values(column)
        return values[self._is_verified]

    def _members(self, column: str, grouping: Grouping) -> dict[str, Mask]:
        """Each group's entries, with those of its values who were not verified."""
        values, edges = self._values(column)
        codes, _ = pd.factorize(values)
        verified = codes[self._is_verified]
        groups, names = pd.factorize(grouping.names)
        return {
            name: np.isin(codes, verified[groups == names.get_loc(name)])
            for name in in_order(list(names), edges)
        }

    def _by(self, column: str, grouping: Grouping) -> list[Group]:
        thresholds = self.threshold.groups if self._is_promised_by(column) else {}
        return [
            self.group(grouping.title(name), members, column, thresholds.get(name))
            for name, members in self._members(column, grouping).items()
        ]

    def _failing(self, columns: Sequence[str]) -> list[str]:
        """The columns with a group in which the promise fails, allowing for how many are tried."""
        outcomes = [
            (column, self._outcome(self._all.among(members)))
            for column in columns
            if (grouping := Grouping.of(self._verified_values(column)))
            for members in self._members(column, grouping).values()
        ]
        tests = sum(outcome.positives > 0 for _, outcome in outcomes)
        return list(dict.fromkeys(name for name, own in outcomes if self._surely_fails(own, tests)))

    def _surely_fails(self, outcome: Outcome, tests: int) -> bool:
        if self._verdict(self.threshold, outcome) is not Verdict.FAILED:
            return False
        totals = outcome.totals
        scored = outcome.positives - outcome.unscored_positives
        # Among the verified, the odds of being found are higher by as much as a miss weighs more.
        ratio = totals.missed / outcome.missed if outcome.missed else 1
        if outcome.positives > outcome.missed:
            ratio /= (totals.positives - totals.missed) / (outcome.positives - outcome.missed)
        bound = self.threshold.bound_for_the_scored
        chance = bdtr(scored - outcome.missed, scored, bound * ratio / (1 + bound * (ratio - 1)))
        return bool(tests * chance < _CHANCE_OF_A_FALSE_ALARM)


def verdict_on(threshold: Threshold, outcome: Outcome, *, is_other_population: bool) -> Verdict:
    """The verdict on a promise, by the whole interval of the sensitivity among the scored."""
    if not outcome.is_measured:
        return Verdict.UNMEASURED
    _, (low, high) = outcome.among_the_scored or (None, (0.0, 1.0))
    if high < threshold.bound_for_the_scored:
        return Verdict.FAILED
    if is_other_population:  # whom the model in use would not clear, whatever these figures say
        return Verdict.OTHER_POPULATION
    if low < threshold.bound_for_the_scored:
        return Verdict.UNDECIDED
    if outcome.missed or outcome.cleared_negatives:
        return Verdict.HELD
    return Verdict.HELD_BY_CLEARING_NOBODY


def clearing(
    outcome: Outcome, prevalence: float | None = None, set_here: Threshold | None = None
) -> Clearing | None:
    """The figures at ``prevalence``, by default these patients' own. They need both classes.

    Args:
        set_here: The threshold, if these patients set it. It lies just under the k-th lowest of n
            positives, so it misses k - 1 of them, but k / (n + 1) of new ones, in each group.
    """
    if outcome.specificity is None or not (
        outcome.sensitivity_interval and outcome.specificity_interval
    ):
        return None
    totals = outcome.totals
    found = totals.positives - totals.missed
    ends = outcome.sensitivity_interval
    thresholds = set_here.cuts if set_here else 0
    if thresholds:  # which the outcomes of earlier formats did not allow for
        ends = weighted_interval(
            np.ones(int(found)), np.ones(outcome.missed), thresholds=thresholds
        )
    sensitivity = Estimate(found / (totals.positives + thresholds), *ends)
    misses = sensitivity.complement()
    specificity = Estimate(outcome.specificity, *outcome.specificity_interval)
    sick = prevalence or totals.positives / (totals.positives + totals.negatives)
    if_cleared = misses.over(specificity)
    if_reviewed = sensitivity.over(specificity.complement())
    figures = {}
    if specificity.value:
        figures["npv"] = _risk_after(if_cleared, sick).complement()
    if not math.isnan(if_reviewed.value):
        # The NPV's error is that of its few misses. The PPV's is mostly that of the prevalence.
        unsure = None if prevalence else outcome.prevalence_interval
        figures["ppv"] = _risk_after(if_reviewed, sick, unsure)
    for sign, ratio in (("negative", if_cleared), ("positive", if_reviewed)):
        if math.isfinite(ratio.value):
            figures[f"{sign}_likelihood_ratio"] = ratio
    return Clearing.model_validate(
        {
            "prevalence": sick,
            "cleared": 1000 * ((1 - sick) * specificity.value + sick * misses.value),
            "missed": 1000 * sick * misses.value,
            "most_missed": 1000 * sick * misses.high,
            "sets_threshold": bool(set_here),
            **{name: each.value for name, each in figures.items()},
            **{f"{name}_interval": each.interval for name, each in figures.items()},
        }
    )


def _risk_after(ratio: Estimate, prevalence: float, ends: Interval | None = None) -> Estimate:
    """The risk after a likelihood ratio. ``ends`` are those of the prevalence, if it is unsure."""
    low, high = ends or (prevalence, prevalence)
    odds_of_health = Estimate(1 / prevalence - 1, 1 / high - 1, 1 / low - 1)
    return Estimate(*(1 - 1 / (1 + odds) for odds in ratio.over(odds_of_health)))
