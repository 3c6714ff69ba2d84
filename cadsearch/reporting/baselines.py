"""A model beside an existing score or a reader's call, in words."""

from collections.abc import Sequence

from cadsearch.data.groups import FEWEST_PATIENTS
from cadsearch.evaluation.records import Baseline
from cadsearch.metrics.intervals import Interval
from cadsearch.reporting.sentences import counted, figure, with_interval


def of_baselines(baselines: Sequence[Baseline]) -> list[str]:
    return [*map(_of_baseline, baselines)]


def _of_baseline(each: Baseline) -> str:
    whom = f"the {counted(each.positives, 'positive')} and {counted(each.negatives, 'negative')}"
    if not (each.auc_difference_interval and each.specificity_difference_interval):
        return (
            f"The model cannot be compared with {each.column} on {whom} who have both. That takes "
            f"{FEWEST_PATIENTS} of each."
        )
    reversal = f" {each.column} is lower for the sick, and is read so." * each.is_reversed
    return (
        f"On {whom} who have both, the model's AUC {_relation(each.auc_difference_interval)} that "
        f"of {each.column}: {figure(each.model_auc)} against {figure(each.auc)}, a difference of "
        f"{with_interval(each.auc_difference, each.auc_difference_interval)}. At a sensitivity of "
        f"{figure(each.sensitivity)} its specificity "
        f"{_relation(each.specificity_difference_interval)} it: {figure(each.model_specificity)} "
        f"against {figure(each.specificity)}, a difference of "
        f"{with_interval(each.specificity_difference, each.specificity_difference_interval)}."
        f"{reversal}"
    )


def _relation(difference: Interval) -> str:
    low, high = difference
    return "is above" if low > 0 else "is below" if high < 0 else "cannot be told from"
