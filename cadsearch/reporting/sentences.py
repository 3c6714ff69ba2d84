"""Figures, and what a threshold does and promises, in plain words. "" says nothing."""

import math
from collections.abc import Mapping, Sequence
from decimal import ROUND_FLOOR, Context
from itertools import groupby

from cadsearch.errors import listed
from cadsearch.evaluation.designs import DesignReason
from cadsearch.evaluation.figures import DECIMALS, Assessment, Outcome, Ranking, Verdict, Weighted
from cadsearch.evaluation.records import Member, Outlook, Splits
from cadsearch.metrics.intervals import Interval
from cadsearch.metrics.threshold import CLEARS_NOBODY, Threshold
from cadsearch.spec.domains import Value
from cadsearch.spec.objective import objective_title

SIMULATED = "The data are simulated, so these figures say nothing about real patients."
OSPS_EXPLAINED = "OSPS is the share of negative patients who score below every positive one."

_GAIN_WORTH_MORE_TRIALS = 0.01
_CLEAR_LEAD = 0.8  # of the resamples
_LARGE_GAP = 0.03
_VERDICTS = {
    Verdict.HELD: "The promise held.",
    Verdict.HELD_BY_CLEARING_NOBODY: "The promise held, but nobody is cleared.",
    Verdict.FAILED: "The promise failed. Do not use this threshold here.",
    Verdict.UNDECIDED: "The promise cannot be judged on so few positives.",
    Verdict.UNMEASURED: "Its sensitivity cannot be measured here. That takes all the cleared, and "
    "the labels of a random share of them, which predict --audit draws, and of the others.",
    Verdict.OTHER_POPULATION: "The promise was not made for these patients.",
}


def joined(*sentences: str) -> str:
    return " ".join(filter(None, sentences))


def figure(value: float | None) -> str:
    return "–" if value is None else f"{value:z.{DECIMALS}f}"


def with_interval(value: float | None, interval: Interval | None) -> str:
    return f"{figure(value)} ({span(interval)})" if interval else figure(value)


def interval(ends: Interval) -> str:
    return f"95% interval {span(ends)}"


def span(ends: Interval, between: str = " to ") -> str:
    """An interval's ends. A lower end that is below 1 is never rounded up to it."""
    low = min(ends[0], 0.999) if ends[0] < 1 else ends[0]
    return f"{figure(low)}{between}{figure(ends[1])}"


def per_cent(promised: float) -> str:
    """A promised share as a percentage, which is never rounded up."""
    return f"{math.floor(1000 * promised) / 10:g}%"


def bound(threshold: Threshold) -> str:
    return per_cent(threshold.sensitivity_bound)


def threshold_value(threshold: Threshold) -> str:
    """The threshold as text. It is rounded down, since someone may apply the printed number."""
    if threshold.groups:
        return f"one for each {threshold.column}"
    value = Context(prec=6, rounding=ROUND_FLOOR).create_decimal(repr(threshold.value))
    return "clears nobody" if threshold.value == CLEARS_NOBODY else f"{value:g}"


def parameter(value: Value) -> str:
    return f"{value:.4g}" if isinstance(value, float) else str(value)


def condition(values: dict[str, Value]) -> str:
    return ", ".join(
        f"{name.replace('_', ' ')} {parameter(value)}" for name, value in values.items()
    )


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def missed(outcome: Outcome) -> str:
    return f"{outcome.missed:,} of {outcome.positives:,}"


def data_name(name: str, simulated: bool) -> str:
    return f"{name} (simulated)" if simulated else name


def side(is_estimate: bool) -> str:
    """What performance is measured on, as an adjective that starts a title."""
    return "Out-of-fold" if is_estimate else "Hold-out"


def promise_title(is_estimate: bool) -> str:
    return "Estimated sensitivity" if is_estimate else "Promised sensitivity"


def confidence(threshold: Threshold) -> str:
    return f"{100 * threshold.confidence:g}% confidence"


def classes(ranking: Ranking) -> str:
    if not (visits := ranking.visits):
        negatives = counted(ranking.negatives, "negative patient")
        return f"{ranking.positives:,} positive and {negatives}"
    return (
        f"{counted(ranking.positives, 'positive patient')}, each at their first sick visit, and "
        f"{counted(ranking.negatives, 'negative visit')}, among {visits.visits:,} visits of "
        f"{counted(visits.patients, 'patient')}"
    )


def held_out_patients(ranking: Ranking, *, is_estimate: bool, simulated: bool) -> str:
    whom = "patients, each scored out of fold" if is_estimate else "hold-out patients"
    if simulated:
        whom = f"simulated {whom}"
    negative = "negative visits" if ranking.visits else "negative"
    counts = f"{ranking.positives:,} positive, {ranking.negatives:,} {negative}"
    if ranking.unscorable:
        counts += f"; {ranking.unscorable:,} unscored, and ranked highest"
    return f"the {ranking.patient_count:,} {whom} ({counts})"


def plain_result(threshold: Threshold, outcome: Outcome) -> str:
    """The result for a reader who knows neither OSPS nor order statistics."""
    if threshold.clears_nobody:
        return "This model clears nobody: every patient would still need to be reviewed."
    tried = "Among patients it was not trained on, this model"
    finds = "finds"
    if threshold.is_estimate:
        tried = "With each patient scored by a model that never saw them, this method"
        finds = "is estimated to find"
    healthy = "without the disease"
    sick = "with it"
    if outcome.visits:
        healthy = f"visits {healthy}"
        sick = f"patients {sick}, at their first sick visit"
    return joined(
        f"{tried} would clear {outcome.cleared_negatives:,} of the {outcome.negatives:,} "
        f"{healthy}, so that nobody need review them, and miss {outcome.missed:,} of the "
        f"{outcome.positives:,} {sick}. Its threshold was placed on those same patients, so it can "
        f"miss more elsewhere: among new patients like them, it {finds} at least "
        f"{bound(threshold)} of the sick, with {confidence(threshold)}.",
        _provisos(threshold),
    )


def cut(threshold: Threshold, outcome: Outcome) -> str:
    """What the threshold does to some patients."""
    if threshold.clears_nobody:
        return "The threshold clears nobody: too few positive patients have a finite score."
    subject = f"The threshold, {threshold_value(threshold)},"
    if outcome.weighted:
        return f"{subject} {_cut_among_the_verified(outcome, outcome.weighted)}"
    if not outcome.is_measured:
        return ""
    specificity = figure(outcome.specificity)
    if outcome.specificity_interval:
        specificity += f", {interval(outcome.specificity_interval)}"
    negatives = "negative visits" if outcome.visits else "negatives"
    text = (
        f"{subject} clears {outcome.cleared_negatives:,} of {outcome.negatives:,} {negatives} "
        f"(specificity {specificity}) and misses {missed(outcome)} positives."
    )
    if outcome.visits and outcome.visits.later_positives:
        later = counted(outcome.visits.later_positives, "later sick visit")
        text += (
            f" It also clears {outcome.later_missed:,} of their {later}, of which it promises "
            "nothing."
        )
    return text


def _cut_among_the_verified(outcome: Outcome, own: Weighted) -> str:
    unit = "visits" if outcome.visits else "patients"
    text = (
        f"clears {own.cleared:,} {unit}. Of those, {own.verified_cleared:,} were verified, as were "
        f"{own.verified_reviewed:,} of the other {own.reviewed:,}."
    )
    if not outcome.is_measured:
        return text
    return (
        f"{text} Each stands for those with the same decision, in every figure. It missed "
        f"{outcome.missed:,} of the {counted(outcome.positives, 'verified positive')}, so about "
        f"{own.missed:,.0f} of {own.positives:,.0f} in all. Its specificity is "
        f"{with_interval(outcome.specificity, outcome.specificity_interval)}."
    )


def promise(threshold: Threshold) -> str:
    claim = f"at least {bound(threshold)}"
    limit = "No sample can promise 100%."
    if threshold.is_estimate:
        claim = f"estimated at {bound(threshold)} or more"
        limit = "The threshold is cross-fitted, so that is an estimate and not a proven bound."
    return joined(
        f"With {confidence(threshold)} its sensitivity is {claim}, provided that new patients "
        f"resemble the {counted(threshold.positives, 'positive')} who set it.",
        _provisos(threshold),
        limit,
    )


def _provisos(threshold: Threshold) -> str:
    """What else must be said of a promise: of those who can be scored, and of its groups."""
    said = []
    if threshold.scored_bound:
        scored = per_cent(threshold.scored_bound)
        said.append(f"Among patients who can be scored, it is at least {scored}.")
    if threshold.groups and math.isclose(threshold.joint_confidence, threshold.confidence):
        said.append(f"That holds for every {threshold.column} at once.")
    elif threshold.groups:
        said.append(
            f"That holds for each {threshold.column} by itself, and for all at once with only "
            f"{per_cent(threshold.joint_confidence)} confidence."
        )
    if idle := [name for name, each in threshold.groups.items() if each.clears_nobody]:
        said.append(f"Nobody is cleared in {listed(idle, 10)}, where the positives are too few.")
    return joined(*said)


def verdict(assessment: Assessment) -> str:
    """The promise, and what became of it."""
    threshold = assessment.threshold
    outcome = assessment.outcome
    if assessment.verdict is None:
        return promise(threshold)
    verb = "estimated" if threshold.is_estimate else "promised"
    text = f"It {verb} a sensitivity of at least {bound(threshold)}"
    if threshold.scored_bound:
        text += f", or {per_cent(threshold.scored_bound)} among those who can be scored"
    if outcome.among_the_scored:
        scored = counted(outcome.positives - outcome.unscored_positives, "positive")
        if outcome.weighted:
            scored = "positives"
        text += (
            f", and found {with_interval(*outcome.among_the_scored)} of the {scored} whom it scored"
        )
    return f"{text}. {_VERDICTS[assessment.verdict]}"


def unscored_positives(threshold: Threshold) -> list[str]:
    """A warning, if the promise rests largely on positives whom the model never scored."""
    scored = threshold.scored_bound
    if scored is None or threshold.sensitivity_bound - scored < _LARGE_GAP:
        return []
    return [
        f"The promise of {bound(threshold)} rests on positives who went to review unscored. On a "
        f"file whose patients can all be scored, this threshold promises only {per_cent(scored)}."
    ]


def choices(specificities: Mapping[float, float]) -> str:
    """The specificity that each ``--sensitivity`` would give, if any can be promised."""
    each = ", ".join(f"{figure(value)} at {asked:g}" for asked, value in specificities.items())
    return f"With another --sensitivity, the specificity here would be {each}." if each else ""


def clearing(assessment: Assessment) -> str:
    found = assessment.clearing
    if not (found and found.npv and found.npv_interval):
        return ""
    whom = "patients like these"
    if visits := assessment.outcome.visits:
        whom = "visits like these"
        if visits.later_positives:
            whom += ", later sick visits aside"
    # Neither is rounded up to 1, which would say that nobody is missed.
    npv, low = (math.floor(10_000 * each) / 10_000 for each in (found.npv, found.npv_interval[0]))
    cleared = _about(found.cleared)
    if found.most_missed > found.cleared:  # which counts only the misses that are expected
        cleared = f"{_about(found.cleared - found.missed)} healthy ones"
    text = (
        f"Of 1,000 {whom}, {_about(1000 * found.prevalence)} of them sick, about "
        f"{cleared} are cleared and {_about(found.missed)} sick ones are missed "
        f"(perhaps as many as {_about(found.most_missed)}). The negative predictive value is "
        f"{npv:.4f} (95% interval {low:.4f} to {found.npv_interval[1]:.4f})."
    )
    others = {
        "ppv": "positive predictive value",
        "positive_likelihood_ratio": "positive likelihood ratio",
        "negative_likelihood_ratio": "negative likelihood ratio",
    }
    for name, title in others.items():
        if ends := getattr(found, f"{name}_interval"):
            text += f" The {title} is {with_interval(getattr(found, name), ends)}."
    if found.sets_threshold:
        text += (
            " These patients set the threshold, so these figures allow for the misses to be "
            "expected among new ones."
        )
    return text


def _about(count: float) -> str:
    return f"{count:,.0f}" if count >= 10 else f"{count:.2g}"


def members(ensemble: Sequence[Member]) -> str:
    if len(ensemble) < 2:
        return ""
    if ensemble[0].outer_fold is not None:
        folds = [
            "+".join(str(each.trial) for each in own)
            for _, own in groupby(ensemble, lambda member: member.outer_fold)
        ]
        return f"Each outer fold ran its own search, and chose: {', '.join(folds)}."
    if len({each.family for each in ensemble}) == 1:
        weights = [f"{each.trial} ({each.weight:.2f})" for each in ensemble]
    else:
        weights = [f"{each.trial} ({each.family}, {each.weight:.2f})" for each in ensemble]
    return f"The model is a weighted mean of trials {', '.join(weights)}."


def outlook(found: Outlook | None, objective: str) -> str:
    """Whether more trials would help, and whether the leading ones can be told apart."""
    if found is None:
        return ""
    said = []
    if found.gain is not None:
        finding = "may help"
        gain = f"{found.gain:.3f}"
        if found.gain < _GAIN_WORTH_MORE_TRIALS:
            finding = "are unlikely to help"
            gain = f"under {_GAIN_WORTH_MORE_TRIALS}"
        said.append(
            f"More trials {finding}: the last {counted(found.later_trials, 'trial')} added {gain} "
            f"of {objective_title(objective)}, on search positives who took no part in choosing "
            "the best."
        )
    if found.leaders_wins < _CLEAR_LEAD:
        said.append(
            "The leading trials cannot be told apart: the first wins "
            f"{found.leaders_wins:.0%} of the resamples of the positives."
        )
    return joined(*said)


def design(reason: DesignReason, *, is_nested: bool) -> str:
    """Which design ran and why, unless it is a hold-out that the user or the protocol chose."""
    if is_nested:
        return (
            "The sweep is nested, so that every positive counts. That makes its promise an "
            "estimate. --holdout gives a proven bound, from fewer positives."
        )
    why = {
        DesignReason.MANY_POSITIVES: "With so many positives, --nested would gain little.",
        DesignReason.EPOCHS: "With --nested every positive would count, but no trial would stop "
        "early, and each would train three times as many models or more.",
        DesignReason.NEEDS_HOLDOUT: "--start-from and --top need one. Without them every positive "
        "would count.",
    }
    if reason not in why:
        return ""
    return f"The sweep has a hold-out, which gives a proven bound. {why[reason]}"


def scorings(count: int, splits: Splits, *, is_estimate: bool = False) -> str:
    """How often the held-out patients have been used."""
    judge = "This set of outer folds" if is_estimate else "This hold-out"
    text = f"{judge} has scored {counted(count, 'model')}."
    if splits.tried > 1:
        text += (
            f" It is one of {splits.tried:,} splits tried on this cohort, which have scored "
            f"{counted(splits.scorings, 'model')} in all, and it shares patients with "
            f"{counted(splits.overlapping, 'other hold-out')}."
        )
    if count > 1 or splits.tried > 1:
        text += (
            f" Choosing among them by their {side(is_estimate).lower()} figures voids the "
            f"sensitivity {'estimate' if is_estimate else 'bound'}."
        )
    return text
