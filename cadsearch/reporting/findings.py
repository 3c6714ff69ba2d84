"""What a comparison shows, and what it does not, in words and tables."""

from collections.abc import Sequence

from cadsearch.evaluation.figures import Ranking, Relation
from cadsearch.evaluation.results import Comparison, MethodResult
from cadsearch.reporting import evidence, sentences
from cadsearch.reporting.blocks import Listing
from cadsearch.reporting.sentences import figure, parameter, with_interval
from cadsearch.spec.objective import objective_title

Rivals = Sequence[MethodResult]  # the methods under one condition

_FEWEST_TO_RESAMPLE = 10
_OVER_CANDIDATES = (
    "G-mean, sensitivity and specificity count candidates, at score 0. They do not say how many "
    "patients a threshold would clear or miss."
)
_RELATIONS = {
    Relation.BELOW: "is behind",
    Relation.ACROSS: "cannot be told from",
    Relation.ABOVE: "is ahead of",
}


def findings(comparison: Comparison) -> list[str]:
    said = [sentences.SIMULATED] if comparison.simulated else []
    said += [_contest(rivals, comparison) for rivals in comparison.by_condition()]
    if holdout := next((each.holdout for each in comparison.methods if each.holdout), None):
        judged = "Out of fold there are" if comparison.is_estimate else "The hold-out has"
        said.append(
            f"{judged} {sentences.classes(holdout)}. Search figures rank methods, and are not "
            "their performance."
        )
    for each in comparison.methods:
        remarks = [evidence.guarded(each.holdout)] if each.holdout else []
        remarks += map(evidence.baseline, each.baselines)
        said += [f"With {name_of(each)}: {remark}" for remark in remarks if remark]
    if comparison.objective == "gmean":
        said.append(_OVER_CANDIDATES)
    absent = [f"{x.method} has no result: {x.reason}" for x in comparison.methods if x.reason]
    uses = sentences.scorings(
        comparison.holdout_scorings, comparison.splits, is_estimate=comparison.is_estimate
    )
    return [*said, *dict.fromkeys(absent), uses]


def name_of(result: MethodResult) -> str:
    return ", ".join(filter(None, [result.method, sentences.condition(result.condition)]))


def _winner_of(rivals: Rivals) -> MethodResult | None:
    return next((each for each in rivals if each.is_winner), None)


def _is_alone(rivals: Rivals) -> bool:
    return sum(bool(each.holdout) for each in rivals) == 1


def _tied(rivals: Rivals) -> list[MethodResult]:
    """The methods that share the best search figure, if several do."""
    values = [round(each.search_value or 0.0, 12) if each.holdout else -1.0 for each in rivals]
    best = [each for each, value in zip(rivals, values, strict=True) if value == max(0, *values)]
    return sorted(best, key=lambda each: each.method) if best[1:] else []


def _is_small(holdout: Ranking | None) -> bool:
    return holdout is None or min(holdout.positives, holdout.negatives) < _FEWEST_TO_RESAMPLE


def _relations(rivals: Rivals) -> dict[str, Relation]:
    """Where the winner's AUC lies beside each other method's."""
    return {each.method: Relation.of(each.auc_gap) for each in rivals if each.auc_gap}


def _is_confirmed(winner: MethodResult, rivals: Rivals) -> bool:
    return not _is_small(winner.holdout) and set(_relations(rivals).values()) == {Relation.ABOVE}


def _contest(rivals: Rivals, comparison: Comparison) -> str:
    where = f"At {sentences.condition(rivals[0].condition)}: " if rivals[0].condition else ""
    if not (winner := _winner_of(rivals)):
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
        judge = "The out-of-fold scores" if comparison.is_estimate else "The hold-out"
        verdict = f"{judge} cannot confirm the lead that {winner.method} has in {measure}."
    text = sentences.joined(verdict, _paired(winner, rivals))
    poor = [x.method for x in rivals if x.holdout and x.holdout.against_chance != Relation.ABOVE]
    if poor:
        text += f" No better than chance, as far as AUC can tell: {', '.join(poor)}."
    return where + text


def _paired(winner: MethodResult, rivals: Rivals) -> str:
    relations = _relations(rivals)
    if not relations:
        return ""
    if _is_small(winner.holdout):
        return "The patients are too few to tell the methods apart."
    said = []
    for relation, words in _RELATIONS.items():
        if names := [method for method, own in relations.items() if own is relation]:
            said.append(f"{words} {', '.join(names)}")
    return f"By paired patient AUC, {winner.method} {'; it '.join(said)}."


def methods(comparison: Comparison) -> Listing:
    """Each method's figures under each condition. A method without a result keeps its row."""
    search = f"Search {objective_title(comparison.objective)}"
    side = sentences.side(comparison.is_estimate)
    header = ["Method", *_varied(comparison), search, f"{side} OSPS", "OSPS@1", "AUC (95%)"]
    caption = (
        f"{search} ranks the methods; the others are {side.lower()} figures. "
        f"{sentences.OSPS_EXPLAINED} It has no interval, and OSPS@1 lets one positive go."
    )
    over_candidates: list[str] = []
    if comparison.objective == "gmean":
        over_candidates = ["auc", "gmean", "sensitivity", "specificity"]
        header += ["Candidate AUC", "G-mean", "Sensitivity", "Specificity"]
        caption += " G-mean, sensitivity and specificity are over candidates, at score 0."
    header.append("Seconds")
    rows = []
    for each in comparison.methods:
        rivals = [other for other in comparison.methods if other.condition == each.condition]
        row = [_with_its_place(each, rivals), *map(parameter, each.condition.values())]
        if holdout := each.holdout:
            row += map(figure, [each.search_value, holdout.osps, holdout.osps_at_1])
            row.append(with_interval(holdout.auc, holdout.auc_interval))
            row += [figure(getattr(holdout.candidates, name, None)) for name in over_candidates]
            row.append(f"{each.seconds:.0f}")
        rows.append(row + ["–"] * (len(header) - len(row)))
    return Listing(header, rows, caption)


def _with_its_place(result: MethodResult, rivals: Rivals) -> str:
    if result in _tied(rivals):
        return f"{result.method} (tie)"
    if not result.is_winner or _is_alone(rivals):
        return result.method
    return f"{result.method} ({'winner' if _is_confirmed(result, rivals) else 'unconfirmed lead'})"


def paired_differences(comparison: Comparison) -> Listing:
    rows = [
        [
            winner.method,
            each.method,
            *map(parameter, each.condition.values()),
            with_interval(winner.holdout.auc - each.holdout.auc, each.auc_gap),
        ]
        for rivals in comparison.by_condition()
        if (winner := _winner_of(rivals)) and winner.holdout
        for each in rivals
        if each.holdout and each.auc_gap
    ]
    caption = (
        "One method's patient AUC less each other's, on the same resamples of patients. The "
        "intervals are widened to hold for all of its differences together. One that includes 0 "
        "shows no difference."
    )
    return Listing(["Method", "Less", *_varied(comparison), "AUC difference (95%)"], rows, caption)


def thresholds(comparison: Comparison) -> Listing:
    rows = [
        [
            each.method,
            *map(parameter, each.condition.values()),
            sentences.threshold_value(each.threshold),
            with_interval(each.outcome.specificity, each.outcome.specificity_interval),
            sentences.missed(each.outcome),
            f"at least {sentences.bound(each.threshold)}",
        ]
        for each in comparison.methods
        if each.threshold and each.outcome
    ]
    caption = "What each model's threshold does to the patients who set it."
    if first := next((each.threshold for each in comparison.methods if each.threshold), None):
        caption += (
            f" The last column is for new patients like them, with {sentences.confidence(first)}."
        )
    if comparison.is_estimate:
        caption += " The thresholds are cross-fitted, so it is an estimate and not a proven bound."
    header = ["Method", *_varied(comparison), "Threshold", "Specificity (95%)", "Missed"]
    return Listing([*header, sentences.promise_title(comparison.is_estimate)], rows, caption)


def _varied(comparison: Comparison) -> list[str]:
    return [name.replace("_", " ").capitalize() for name in comparison.methods[0].condition]
