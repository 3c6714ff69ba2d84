"""The flow of a sweep's patients, from the file that was read to the decisions on them."""

from dataclasses import dataclass
from enum import Enum
from typing import Self

from cadsearch.evaluation.designs import design_of
from cadsearch.evaluation.figures import ModelAssessment
from cadsearch.evaluation.records import SweepFacts


class Stage(Enum):
    """A place in the flow, by its title: for patients, for their visits, and for the decisions."""

    READ = "Patients read"
    SEARCH = "Used for the search and the fits"
    UNKNOWN_LABEL = "Not assessed: unknown label"
    COPY = "Not assessed: a copy of another patient"
    CHOSE_PARAMETERS = "Not assessed: chose an earlier sweep's parameters"
    HELD_OUT = "Assessed in the hold-out"
    OUTER_FOLDS = "Assessed, each in their outer fold"

    VISITS = "Visits of the assessed patients"
    UNLABELLED_VISIT = "Not counted: unknown label"
    LATER_POSITIVE_VISIT = "Not counted: positive after an earlier positive visit"
    COUNTED_VISITS = "Visits counted"

    STOPPED = "→ Stopped by the guard, and reviewed"
    REVIEWED = "→ Scored, and reviewed"
    CLEARED = "→ Scored, and cleared"


@dataclass(frozen=True)
class Headcount:
    """A number of patients or visits, by their true class."""

    positive: int = 0
    negative: int = 0
    unknown: int = 0

    @classmethod
    def of(cls, counts: dict[str, int], unit: str = "patients") -> Self:
        """From the counts of a cohort."""
        positive = counts[f"positive_{unit}"]
        negative = counts[f"negative_{unit}"]
        return cls(positive, negative, counts[unit] - positive - negative)

    @property
    def total(self) -> int:
        return self.positive + self.negative + self.unknown

    def __add__(self, other: "Headcount") -> "Headcount":
        return Headcount(
            self.positive + other.positive,
            self.negative + other.negative,
            self.unknown + other.unknown,
        )


Stages = dict[Stage, Headcount]

_EXCLUSIONS = {
    "unknown-labels": Stage.UNKNOWN_LABEL,
    "copies-left-out": Stage.COPY,
    "choosers-left-out": Stage.CHOSE_PARAMETERS,
}


@dataclass(frozen=True)
class Flow:
    """Where everybody went. Each part divides up the last stage of the part before it.

    Attributes:
        patients: Those who were read, and then the stages that they divide into. It lacks ``READ``
            and the exclusions if an earlier release did not count those.
        visits: The same for the visits of the patients who were assessed, if there are visits.
        decisions: On those visits that count, or else on the patients who were assessed.
    """

    patients: Stages
    visits: Stages
    decisions: Stages


def flow_of(facts: SweepFacts, assessment: ModelAssessment) -> Flow:
    return Flow(_patients(facts), _visits(facts, assessment), _decisions(assessment))


def _patients(facts: SweepFacts) -> Stages:
    assessed = Headcount.of(facts.counts["holdout"])
    left_out = _exclusions(facts)
    if design_of(facts.specification).is_cross_fitted:
        stages = {**(left_out or {}), Stage.OUTER_FOLDS: assessed}
    else:
        search = Headcount.of(facts.counts["search"])
        stages = {Stage.SEARCH: search, **(left_out or {}), Stage.HELD_OUT: assessed}
    if left_out is None:
        return stages
    return {Stage.READ: sum(stages.values(), Headcount()), **stages}


def _exclusions(facts: SweepFacts) -> Stages | None:
    """Those who count in no figure, or None if they were not counted by class."""
    stages: Stages = {}
    for each in facts.caveats:
        if each.kind == "earlier-release":
            return None
        stage = _EXCLUSIONS.get(each.kind)
        if stage is None:
            continue
        count = int(each.evidence["count"])
        if stage is Stage.UNKNOWN_LABEL:
            stages[stage] = Headcount(unknown=count)
        elif "positives" in each.evidence:
            positives = int(each.evidence["positives"])
            stages[stage] = Headcount(positives, count - positives)
        else:
            return None
    return stages


def _visits(facts: SweepFacts, assessment: ModelAssessment) -> Stages:
    outcome = assessment.outcome
    if not outcome.visits:
        return {}
    visits = Headcount.of(facts.counts["holdout"], "visits")
    stages = {
        Stage.VISITS: visits,
        Stage.UNLABELLED_VISIT: Headcount(unknown=visits.unknown),
        Stage.LATER_POSITIVE_VISIT: Headcount(positive=outcome.visits.later_positives),
        Stage.COUNTED_VISITS: Headcount(outcome.positives, outcome.negatives),
    }
    return {stage: count for stage, count in stages.items() if count.total}


def _decisions(assessment: ModelAssessment) -> Stages:
    outcome = assessment.outcome
    ranking = assessment.ranking
    stopped = Headcount(
        ranking.unscorable_positives, ranking.unscorable - ranking.unscorable_positives
    )
    cleared = Headcount(outcome.missed, outcome.cleared_negatives)
    reviewed = Headcount(
        outcome.positives - stopped.positive - cleared.positive,
        outcome.negatives - stopped.negative - cleared.negative,
    )
    return {Stage.STOPPED: stopped, Stage.REVIEWED: reviewed, Stage.CLEARED: cleared}
