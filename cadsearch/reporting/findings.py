"""What a comparison shows, and what it does not, in words."""

from collections.abc import Sequence

from cadsearch.evaluation.records import Comparison, MethodResult
from cadsearch.reporting import sentences
from cadsearch.reporting.baselines import of_baselines
from cadsearch.spec.objective import objective_title

Rivals = Sequence[MethodResult]  # the methods under one condition

_OVER_CANDIDATES = (
    "G-mean, sensitivity and specificity count candidates, at score 0. They do not say how many "
    "patients a threshold would clear or miss."
)


def findings(comparison: Comparison) -> list[str]:
    judged = "Out of fold there are" if comparison.is_nested else "The hold-out has"
    holdouts = [each.holdout for each in comparison.methods if each.holdout]
    size = [
        f"{judged} {sentences.classes(holdout)}."
        " Search figures rank methods, and are not their performance."
        for holdout in holdouts[:1]
    ]
    reservations = [
        f"{_with(each)}:{said}"
        for each in comparison.methods
        if each.holdout and (said := sentences.reservations(each.holdout))
    ]
    baselines = [
        f"{_with(each)}: {said}"
        for each in comparison.methods
        for said in of_baselines(each.baselines)
    ]
    absent = [
        f"{each.method} has no result: {each.reason}" for each in comparison.methods if each.reason
    ]
    return [
        *[sentences.SIMULATED] * comparison.simulated,
        *(_contest(group, comparison) for group in comparison.by_condition()),
        *size,
        *reservations,
        *baselines,
        *[_OVER_CANDIDATES] * (comparison.objective == "gmean"),
        *dict.fromkeys(absent),
        sentences.scorings(
            comparison.holdout_scorings, comparison.splits, is_nested=comparison.is_nested
        ),
    ]


def _with(result: MethodResult) -> str:
    return f"With {', '.join(filter(None, [result.method, sentences.condition(result.condition)]))}"


def winner_of(rivals: Rivals) -> MethodResult | None:
    return next((each for each in rivals if each.is_winner), None)


def place(result: MethodResult, rivals: Rivals) -> str:
    """What a table says beside a method's name, if anything."""
    if result in _tied(rivals):
        return "tie"
    if not result.is_winner or _is_alone(rivals):
        return ""
    return "winner" if _is_confirmed(result, rivals) else "unconfirmed lead"


def _is_alone(rivals: Rivals) -> bool:
    return sum(bool(each.holdout) for each in rivals) == 1


def _tied(rivals: Rivals) -> list[MethodResult]:
    """The methods that share the best search figure, if several do."""
    values = [round(each.search_value or 0.0, 12) if each.holdout else -1.0 for each in rivals]
    best = [each for each, value in zip(rivals, values, strict=True) if value == max(0, *values)]
    return sorted(best, key=lambda each: each.method) if best[1:] else []


def _is_confirmed(winner: MethodResult, rivals: Rivals) -> bool:
    gaps = [each.auc_gap for each in rivals if each.auc_gap]
    is_small = winner.holdout is None or sentences.is_small(winner.holdout)
    return not gaps or (not is_small and all(low > 0 for low, _ in gaps))


def _contest(rivals: Rivals, comparison: Comparison) -> str:
    where = f"At {sentences.condition(rivals[0].condition)}: " if rivals[0].condition else ""
    if not (winner := winner_of(rivals)):
        return f"{where}No method gave a model."
    measure = f"search {objective_title(comparison.objective)}"
    if tied := _tied(rivals):
        names = [each.method for each in tied]
        verdict = f"{', '.join(names[:-1])} and {names[-1]} tie on {measure}."
    elif _is_alone(rivals):
        verdict = f"Only {winner.method} gave a model, so there is nothing to compare it with."
    elif _is_confirmed(winner, rivals):
        verdict = f"{winner.method} wins by {measure}."
    else:
        judge = "The out-of-fold scores" if comparison.is_nested else "The hold-out"
        verdict = f"{judge} cannot confirm the lead that {winner.method} has in {measure}."
    return where + " ".join([verdict, *_paired(winner, rivals), *_no_better_than_chance(rivals)])


def _paired(winner: MethodResult, rivals: Rivals) -> list[str]:
    gaps = {each.method: each.auc_gap for each in rivals if each.auc_gap}
    if gaps and winner.holdout and sentences.is_small(winner.holdout):
        return ["The patients are too few to tell the methods apart."]
    relations = {
        "is behind": [method for method, gap in gaps.items() if gap[1] < 0],
        "cannot be told from": [method for method, gap in gaps.items() if gap[0] <= 0 <= gap[1]],
        "is ahead of": [method for method, gap in gaps.items() if gap[0] > 0],
    }
    said = [f"{words} {', '.join(names)}" for words, names in relations.items() if names]
    return [f"By paired patient AUC, {winner.method} {'; it '.join(said)}."] if said else []


def _no_better_than_chance(rivals: Rivals) -> list[str]:
    names = [each.method for each in rivals if each.holdout and sentences.chance(each.holdout)]
    return [f"No better than chance, as far as AUC can tell: {', '.join(names)}."] * bool(names)
