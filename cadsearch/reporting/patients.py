"""The part of a sweep's report that says who its patients were, and where they went."""

import math
from collections.abc import Iterator, Sequence

import pandas as pd

from cadsearch.arrays import NEGATIVE, POSITIVE
from cadsearch.data.groups import FEWEST_PATIENTS
from cadsearch.evaluation.characteristics import MOST_FEATURES
from cadsearch.evaluation.designs import HeldOutShare, OuterFolds, design_of
from cadsearch.evaluation.flow import Headcount, Stage, Stages, flow_of
from cadsearch.evaluation.records import Statistics, SweepFacts
from cadsearch.evaluation.results import SweepResult
from cadsearch.reporting.blocks import Block, Listing
from cadsearch.reporting.sentences import figure
from cadsearch.screening.stops import CLEAR
from cadsearch.spec.specification import Specification

_COLUMNS = {
    "search": "Search",
    "holdout": "Hold-out",
    "all": "All patients",
    "positive": "Positive",
    "negative": "Negative",
}


def blocks(sweep: SweepResult) -> Iterator[Block]:
    facts = sweep.facts
    has_visits = "visits" in facts.counts["search"]
    text = f"{_design(facts.specification)} {_folds(sweep)}"
    if has_visits:
        text += (
            " Each visit is one decision, and all of a patient's visits are on one side of every "
            "split. A patient is counted as positive if any visit is, and gives the figures their "
            "first such visit. Every negative visit counts, and intervals allow for one patient's "
            "being alike."
        )
    yield text
    yield from _flow(sweep)
    if facts.has_candidates or has_visits:
        yield splits(facts, "Patients and events.")
    if facts.characteristics:
        yield characteristics(facts)


def _design(spec: Specification) -> str:
    design = design_of(spec)
    if isinstance(design, OuterFolds):
        return (
            f"Each of {design.count} outer folds was held out in turn, and scored by a model that "
            "was chosen and fitted without it."
        )
    if not isinstance(design, HeldOutShare):
        return f"The {design.title} says who is held out."
    if design.latest:
        return (
            f"The latest patients by {design.latest} were held out before the search: as near to "
            f"{100 * design.share:g}% as whole days allow."
        )
    return f"{100 * design.share:g}% of each class was held out before the search."


def _folds(sweep: SweepResult) -> str:
    spec = sweep.facts.specification
    if sweep.nested and not sweep.has_outer_searches:
        text = (
            "That model was chosen in the other folds, and the registered one in the same way in "
            "all of them. The folds are stratified by patient"
        )
    elif spec.folds == 1:
        text = "Each trial trained once on the rest, less a validation share of the patients"
    else:
        text = f"The rest were searched in {spec.folds} folds, stratified by patient"
    if spec.repeats > 1:
        text += f" and drawn {spec.repeats} times"
    text += f" (split seed {spec.split_seed})."
    if spec.unlabelled_rate:
        text += f" Training did not see the labels of {100 * spec.unlabelled_rate:g}% of them."
    return text


def _flow(sweep: SweepResult) -> list[Listing]:
    flow = flow_of(sweep.facts, sweep.assessment)
    caption = "The flow of patients, by true class."
    if Stage.READ not in flow.patients:
        caption += " An earlier release made this sweep. Only its warnings say who was left out."
    elif sweep.nested and flow.patients[Stage.READ] != flow.patients[Stage.OUTER_FOLDS]:
        caption += " Those who are not assessed stayed in the search's data."
    if not flow.visits:
        caption += " The arrows divide those who were assessed."
        return [_stages(flow.patients | flow.decisions, caption)]
    of_visits = (
        "The flow of visits, by the true class of each. A patient who was ever positive counts "
        "once as a positive, and at each of their negative visits. The arrows divide the visits "
        "that were counted."
    )
    return [
        _stages(flow.patients, caption),
        _stages(flow.visits | flow.decisions, of_visits),
    ]


def _stages(stages: Stages, caption: str) -> Listing:
    classes = ["total", "positive", "negative"]
    if any(count.unknown for count in stages.values()):
        classes.append("unknown")
    rows = [
        [stage.value, *(f"{getattr(count, name):,}" for name in classes)]
        for stage, count in stages.items()
    ]
    return Listing(["Stage", "All", *map(str.capitalize, classes[1:])], rows, caption)


def splits(facts: SweepFacts, caption: str) -> Listing:
    search = facts.counts["search"]
    units: list[str] = [unit for unit in ("patients", "visits") if unit in search]
    if facts.has_candidates:
        units.append("candidates")
    is_one_side = design_of(facts.specification).is_cross_fitted  # both are the same patients
    rows = []
    for unit in units:
        sides = [Headcount.of(facts.counts[side], unit) for side in ("search", "holdout")]
        shown = sides[:1] if is_one_side else [*sides, sum(sides, Headcount())]
        titles = {"total": unit, "positive": f"positive {unit}", "negative": f"negative {unit}"}
        if any(each.unknown for each in sides):
            titles["unknown"] = f"unlabelled {unit}"
        for name, title in titles.items():
            rows.append([title.capitalize(), *(f"{getattr(each, name):,}" for each in shown)])
    header = ["All"] if is_one_side else ["Search", "Hold-out", "Both"]
    return Listing(["Count", *header], rows, caption)


def characteristics(facts: SweepFacts) -> Listing:
    found = facts.characteristics
    caption = (
        f"The kept columns and the first {MOST_FEATURES} features at most, as a mean (standard "
        "deviation), or the share of patients with that level or a 1, rounded. A patient with "
        "several rows counts once, with their mean or commonest level. Values that under "
        f"{FEWEST_PATIENTS} patients share are pooled, and columns that could point to a patient "
        "are left out."
    )
    sides = list(found[0].sides)
    outcomes = list(dict.fromkeys(outcome for each in found for outcome in each.outcomes))
    rows = [
        [
            f"{each.column}: {each.level}" if each.level else each.column,
            *map(_statistics, each.sides.values()),
            *(_statistics(each.outcomes.get(outcome, Statistics())) for outcome in outcomes),
        ]
        for each in found
    ]
    if outcomes:
        rows.insert(0, ["Patients", *_column_sizes(facts, sides)])
        caption += (
            " The last two columns divide the same patients, all of known label, by outcome. "
            "They omit any figure, or share of gaps, that would tell the outcome of a few."
        )
    return Listing(["Characteristic", *(_COLUMNS[key] for key in sides + outcomes)], rows, caption)


def _column_sizes(facts: SweepFacts, sides: Sequence[str]) -> list[str]:
    counts = [Headcount.of(facts.counts["holdout" if key == "all" else key]) for key in sides]
    everyone = sum(counts, Headcount())
    sizes = [each.positive + each.negative for each in counts]
    return [f"{size:,}" for size in (*sizes, everyone.positive, everyone.negative)]


def _statistics(found: Statistics) -> str:
    if found.share is not None:
        shown = _per_cent(found.share)
    else:
        shown = "–" if found.mean is None else f"{found.mean:g} ({found.deviation:g})"
    return f"{shown}\n{_per_cent(found.missing)} missing" if found.missing else shown


def _per_cent(share: float) -> str:
    if 0 < share < 0.01:
        return "<1%"
    return ">99%" if 0.99 < share < 1 else f"{share:.0%}"


def hardest(holdout: pd.DataFrame, count: int) -> Listing:
    holdout = holdout[holdout["counts"]]
    negatives = holdout["score"][holdout["label"] == NEGATIVE]
    lowest = holdout[holdout["label"] == POSITIVE].sort_values("score", kind="stable")[:count]
    rows = [
        [
            patient,
            f"{score:.6g}" if math.isfinite(score) else "unscored",
            figure((negatives < score).mean()),
            "clear (missed)" if decision == CLEAR else "review",
        ]
        for patient, score, decision in lowest[["patient_id", "score", "decision"]].to_numpy()
    ]
    caption = (
        "The lowest-scoring positive patients that were assessed. The first one sets OSPS. "
        "Dropping or relabelling patients because of this list voids this report's figures."
    )
    return Listing(["Patient", "Score", "Share of negatives below", "Decision"], rows, caption)
