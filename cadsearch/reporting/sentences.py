"""Results in plain words, the same in the terminal and in the report."""

import math
from collections.abc import Mapping, Sequence
from decimal import ROUND_FLOOR, Context
from itertools import groupby

from cadsearch.evaluation.records import Assessment, Comparison, Contestant, Member, Outcome, Splits
from cadsearch.metrics.intervals import Interval
from cadsearch.metrics.threshold import CLEARS_NOBODY, Threshold
from cadsearch.spec.domains import Value
from cadsearch.spec.objective import objective_title

SIMULATED = "The data are simulated, so these figures say nothing about real patients."
OSPS_EXPLAINED = "OSPS is the share of negative patients who score below every positive one."

_FEWEST_TO_RESAMPLE = 10
_LARGE_GAP = 0.03
_OVER_CANDIDATES = (
    "G-mean, sensitivity and specificity count candidates, at score 0. They do not say how many "
    "patients a threshold would clear or miss."
)


def figure(value: float | None) -> str:
    return "–" if value is None else f"{value:.3f}"


def with_interval(value: float | None, interval: Interval | None) -> str:
    return (
        f"{figure(value)} ({interval[0]:.3f} to {interval[1]:.3f})" if interval else figure(value)
    )


def interval(ends: Interval) -> str:
    return f"95% interval {ends[0]:.3f} to {ends[1]:.3f}"


def parameter(value: Value) -> str:
    return f"{value:.4g}" if isinstance(value, float) else str(value)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def cautions(simulated: bool, warnings: int) -> list[str]:
    pointer = f"Read this result with the {counted(warnings, 'warning')} further down."
    return [SIMULATED] * simulated + [pointer] * bool(warnings)


def holdout_patients(assessment: Assessment, simulated: bool) -> str:
    unscored = f"; {assessment.unscorable:,} unscored, and ranked highest"
    return (
        f"the {assessment.positives + assessment.negatives:,} {'simulated ' * simulated}hold-out "
        f"patients ({assessment.positives:,} positive, {assessment.negatives:,} negative"
        f"{unscored * bool(assessment.unscorable)})"
    )


def plain_result(threshold: Threshold, outcome: Outcome) -> str:
    """For a reader who knows neither OSPS nor order statistics."""
    if threshold.value == CLEARS_NOBODY:
        return "This model clears nobody: every patient would still need to be reviewed."
    finds = "is estimated to find" if threshold.is_estimate else "finds"
    return (
        "Among patients it was not trained on, this model would clear "
        f"{outcome.cleared_negatives:,} of the {outcome.negatives:,} without the disease, so that "
        f"nobody need review them, and miss {outcome.missed:,} of the {outcome.positives:,} with "
        "it. Its threshold was placed on those same patients, so it can miss more elsewhere: among "
        f"new patients like them, it {finds} at least {bound(threshold)} of the sick, with "
        f"{100 * threshold.confidence:g}% confidence.{_among_the_scored(threshold)}"
    )


def ranking(assessment: Assessment, title: str = "Hold-out OSPS") -> str:
    tolerant = [("OSPS@1", assessment.osps_at_1), ("OSPS@2", assessment.osps_at_2)]
    beside = [f"{name} {figure(value)}" for name, value in tolerant if value is not None]
    beside.append(f"AUC {figure(assessment.auc)}")
    text = (
        f"{title} is {figure(assessment.osps)}, with {assessment.positives:,} positive and "
        f"{counted(assessment.negatives, 'negative patient')}. It hangs on the worst-ranked "
        f"positive. Beside it: {', '.join(beside)} ({interval(assessment.auc_interval)})."
    )
    return text + _reservations(assessment)


def headline(threshold: Threshold) -> str:
    return "Out-of-fold OSPS" if threshold.is_estimate else "Hold-out OSPS"


def _reservations(assessment: Assessment) -> str:
    few = f" With under {_FEWEST_TO_RESAMPLE} patients in a class, AUC intervals are too narrow."
    unscored = (
        f" {counted(assessment.unscorable, 'patient')} ({assessment.unscorable_positives} "
        f"positive) went to review unscored{by_cause(assessment.stopped)}."
    )
    return few * _is_small(assessment) + unscored * bool(assessment.unscorable)


def by_cause(stopped: Mapping[str, int]) -> str:
    causes = ", ".join(f"{count:,} {cause}" for cause, count in stopped.items())
    return f": {causes}" if causes else ""


def _is_small(assessment: Assessment) -> bool:
    return min(assessment.positives, assessment.negatives) < _FEWEST_TO_RESAMPLE


def candidate_level(assessment: Assessment, boundary: float = 0.0) -> list[str]:
    lines = []
    if each := assessment.candidates:
        lines.append(
            f"Over candidates ({each.positives:,} positive, {each.negatives:,} negative): OSPS "
            f"{figure(each.osps)}, AUC {figure(each.auc)}, and at score {boundary:g} a G-mean of "
            f"{figure(each.gmean)} (sensitivity {figure(each.sensitivity)}, specificity "
            f"{figure(each.specificity)})."
        )
    if froc := assessment.froc:
        lines.append(
            f"FROC over {counted(froc.images, 'image')}: patient sensitivity averages "
            f"{with_interval(froc.sensitivity, froc.interval)} between 0.2 and 0.3 false positives "
            "per image."
        )
    return lines


def search_figure(
    objective: str, value: float | None, trial: int, ensemble: Sequence[Member] = ()
) -> str:
    text = (
        f"Trial {trial} {'led' if ensemble else 'won'} with a search {objective_title(objective)} "
        f"of {figure(value)}. That figure ranks trials, and is not the model's performance."
    )
    if ensemble and ensemble[0].outer_fold is not None:
        folds = [
            "+".join(str(each.trial) for each in members)
            for _, members in groupby(ensemble, lambda member: member.outer_fold)
        ]
        return f"{text} Each outer fold ran its own search, and chose: {', '.join(folds)}."
    members = ", ".join(f"{each.trial} ({each.family}, {each.weight:.2f})" for each in ensemble)
    return text + f" The model is a weighted mean of trials {members}." * bool(ensemble)


def cut(threshold: Threshold, outcome: Outcome) -> str:
    if threshold.value == CLEARS_NOBODY:
        return "The threshold clears nobody: too few positive patients have a finite score."
    # Someone may apply the printed number, so it is never rounded above the true one.
    value = Context(prec=6, rounding=ROUND_FLOOR).create_decimal(threshold.value)
    precision = (
        f", {interval(outcome.specificity_interval)}" if outcome.specificity_interval else ""
    )
    return (
        f"The threshold, {value:g}, clears {outcome.cleared_negatives:,} of "
        f"{outcome.negatives:,} negatives (specificity {figure(outcome.specificity)}{precision}) "
        f"and misses {outcome.missed} of {outcome.positives:,} positives."
    )


def promise(threshold: Threshold) -> str:
    if threshold.is_estimate:
        return (
            f"With {100 * threshold.confidence:g}% confidence its sensitivity is estimated at "
            f"{bound(threshold)} or more, provided that new patients resemble the "
            f"{counted(threshold.positives, 'positive')} who set it.{_among_the_scored(threshold)} "
            "The threshold is cross-fitted, so that is an estimate and not a proven bound."
        )
    return (
        f"With {100 * threshold.confidence:g}% confidence its sensitivity is at least "
        f"{bound(threshold)}, provided that new patients resemble the "
        f"{counted(threshold.positives, 'positive')} who set it.{_among_the_scored(threshold)} No "
        "sample can promise 100%."
    )


def _among_the_scored(threshold: Threshold) -> str:
    if threshold.scored_bound is None:
        return ""
    return f" Among patients who can be scored, it is at least {per_cent(threshold.scored_bound)}."


def unscored_positives(threshold: Threshold) -> list[str]:
    """A warning, if the promise rests largely on positives whom the model never scored."""
    scored = threshold.scored_bound
    if scored is None or threshold.sensitivity_bound - scored < _LARGE_GAP:
        return []
    return [
        f"The promise of {bound(threshold)} rests on positives who went to review unscored. On a "
        f"file whose patients can all be scored, this threshold promises only {per_cent(scored)}."
    ]


def promise_kept(threshold: Threshold, outcome: Outcome) -> str:
    verb = "estimated" if threshold.is_estimate else "promised"
    text = f"It {verb} a sensitivity of at least {bound(threshold)}"
    if outcome.sensitivity is None or outcome.sensitivity_interval is None:
        return f"{text}. With no positive patient, this cohort cannot test that."
    if outcome.sensitivity_interval[1] < threshold.sensitivity_bound:
        return f"{text}, and this cohort breaks that promise. Do not use this threshold here."
    if outcome.sensitivity < threshold.sensitivity_bound:
        return f"{text}. This cohort falls short of that, though chance could explain the gap."
    return f"{text}, and this cohort is consistent with that."


def bound(threshold: Threshold) -> str:
    return per_cent(threshold.sensitivity_bound)


def per_cent(promised: float) -> str:
    """A promise is never rounded up."""
    return f"{math.floor(1000 * promised) / 10:g}%"


def scorings(count: int, splits: Splits) -> str:
    text = f"This hold-out has scored {counted(count, 'model')}."
    others = (
        f" It is one of {splits.tried:,} splits tried on this cohort, which have scored "
        f"{counted(splits.scorings, 'model')} in all, and it shares patients with "
        f"{counted(splits.overlapping, 'other hold-out')}."
    )
    warning = " Choosing among them by their hold-out figures voids the sensitivity bound."
    return text + others * (splits.tried > 1) + warning * (count > 1 or splits.tried > 1)


def condition(values: dict[str, Value]) -> str:
    return ", ".join(
        f"{name.replace('_', ' ')} {parameter(value)}" for name, value in values.items()
    )


def findings(comparison: Comparison) -> list[str]:
    holdouts = [each.holdout for each in comparison.methods if each.holdout]
    size = [
        f"The hold-out has {holdout.positives:,} positive and {holdout.negatives:,} negative "
        f"patients.{_reservations(holdout)} Search figures rank methods, and are not their "
        "performance."
        for holdout in holdouts[:1]
    ]
    absent = [
        f"{each.method} has no result: {each.reason}" for each in comparison.methods if each.reason
    ]
    return [
        *[SIMULATED] * comparison.simulated,
        *size,
        *[_OVER_CANDIDATES] * (comparison.objective == "gmean"),
        *(_contest(group, comparison.objective) for group in comparison.by_condition()),
        *dict.fromkeys(absent),
        scorings(comparison.holdout_scorings, comparison.splits),
    ]


def _contest(contestants: list[Contestant], objective: str) -> str:
    """Who won under one condition, and what paired AUC differences on the hold-out add."""
    winner = next((each for each in contestants if each.is_winner), None)
    place = f"At {condition(contestants[0].condition)}: " if contestants[0].condition else ""
    if winner is None:
        return f"{place}No method gave a model."
    gaps = {each.method: each.auc_gap for each in contestants if each.auc_gap}
    findings = {
        "the hold-out cannot tell it from": [m for m, gap in gaps.items() if gap[0] <= 0 <= gap[1]],
        "it is ahead of": [method for method, gap in gaps.items() if gap[0] > 0],
        "it is behind": [method for method, gap in gaps.items() if gap[1] < 0],
    }
    said = "; ".join(f"{words} {', '.join(names)}" for words, names in findings.items() if names)
    text = f"{place}{winner.method} wins by search {objective_title(objective)}."
    if said and winner.holdout and _is_small(winner.holdout):
        return f"{text} The hold-out is too small to tell the methods apart."
    return f"{text} By paired patient AUC, {said}." if said else text
