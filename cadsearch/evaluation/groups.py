"""A threshold's figures for each site, or for any other group of patients."""

import numpy as np
import pandas as pd

from cadsearch.arrays import Mask
from cadsearch.data.cohort import Cohort
from cadsearch.data.groups import groups_in, kept_columns, storable
from cadsearch.evaluation.counting import Counted
from cadsearch.evaluation.records import Breakdown, Group, Outcome, Promise
from cadsearch.metrics.ranking import auc
from cadsearch.metrics.threshold import Threshold
from cadsearch.screening.guard.stops import Screening, count_by_cause

FEWEST_FOR_AN_INTERVAL = 5  # patients in each class; with fewer it says nothing


def figures_by(
    groups: pd.Series, cohort: Cohort, screening: Screening, threshold: Threshold
) -> list[Group]:
    """The figures of each group. ``groups`` has each patient's."""
    names = groups.to_numpy(object)
    return [
        _group(name, names == name, cohort, screening, threshold) for name in sorted(set(names))
    ]


def figures_of(name: str, cohort: Cohort, screening: Screening, threshold: Threshold) -> Group:
    return _group(name, np.ones(len(cohort.patients), bool), cohort, screening, threshold)


def breakdowns(holdout: Cohort, screening: Screening, threshold: Threshold) -> list[Breakdown]:
    """The hold-out's figures by each kept column, in a form that is safe to store.

    They judge no promise, since the patients who set a threshold cannot test it.
    """
    found = []
    for column in kept_columns(holdout):
        values = storable(groups_in(holdout, column))
        groups = [] if values is None else figures_by(values, holdout, screening, threshold)
        untested = [each.model_copy(update={"promised": None, "promise": None}) for each in groups]
        found.append(Breakdown(column=column, groups=untested))
    return found


def promise_at(threshold: Threshold, outcome: Outcome) -> Promise:
    """Whether the promise held for the patients who were scored, by their whole interval."""
    _, (low, high) = outcome.among_the_scored or (None, (0.0, 1.0))
    if low >= threshold.bound_for_the_scored:
        return "held"
    return "failed" if high < threshold.bound_for_the_scored else "cannot be judged"


def _group(
    name: str, members: Mask, cohort: Cohort, screening: Screening, threshold: Threshold
) -> Group:
    counted = Counted.of(cohort.patient_labels, screening.patients, cohort.schedule, members)
    outcome = counted.outcome_at(threshold)
    smaller_class, interval = min(outcome.positives, outcome.negatives), None
    if smaller_class >= FEWEST_FOR_AN_INTERVAL:
        interval = counted.auc_interval()
    return Group(
        name=name,
        patients=cohort.visits.count(members),
        outcome=outcome,
        auc=auc(counted.is_positive, counted.scores) if smaller_class else None,
        auc_interval=interval,
        stopped=count_by_cause(screening.reasons[members]),
        promised=threshold.sensitivity_bound,
        promise=promise_at(threshold, outcome),
        doubtful=int(screening.is_doubtful[members].sum()),
    )
