"""The parts of a sweep's report that say who the patients are, and how each group fared."""

from collections.abc import Sequence

from cadsearch.data.groups import FEWEST_PATIENTS, MOST_GROUPS
from cadsearch.evaluation.characteristics import MOST_FEATURES
from cadsearch.evaluation.records import Breakdown, Characteristic, Summary, SweepFacts
from cadsearch.reporting import group_tables, tables
from cadsearch.reporting.forest import forest_chart
from cadsearch.reporting.page import Block, Listing
from cadsearch.spec.specification import Specification

_SIDES = {"search": "Search", "holdout": "Hold-out", "all": "All patients"}


def by_kept_columns(breakdowns: Sequence[Breakdown], *, with_charts: bool = True) -> list[Block]:
    blocks: list[Block] = []
    for number, each in enumerate(breakdowns, 1):
        if not each.groups:
            blocks.append(
                f"There are no figures by {each.column}. Values that could point to a patient are "
                f"not stored: dates, long text, over {MOST_GROUPS} different ones, or mostly ones "
                f"that under {FEWEST_PATIENTS} patients share. cadsearch scores gives them locally."
            )
            continue
        caption = (
            "These patients set the threshold, which flatters the sensitivity, and others from the "
            "same groups trained the model. For a site that it never saw, use cadsearch validate."
        )
        explained = f"By {each.column}, with 95% intervals. {group_tables.STOPPED_EXPLAINED}"
        title = f"By {each.column}"
        blocks += [
            *group_tables.group_findings(each.groups),
            forest_chart(f"groups-{number}", title, caption, each.groups)
            if with_charts
            else caption,
            Listing(explained, group_tables.group_table(each.column, each.groups)),
        ]
    return blocks


def patients(facts: SweepFacts) -> list[Block]:
    counts = Listing("Patients and events.", tables.splits(facts))
    return [_division(facts.specification), counts, *_cohort_table(facts.characteristics)]


def _division(spec: Specification) -> str:
    if spec.nested:
        rule = f"Each of {spec.nested} outer folds was held out in turn, from a search of its own."
    elif isinstance(spec.holdout, str):
        rule = f"The {spec.holdout} says who is held out."
    elif spec.holdout_latest:
        rule = f"The latest patients by {spec.holdout_latest} were held out before the search: "
        rule += f"as near to {100 * spec.holdout:g}% as whole days allow."
    else:
        rule = f"{100 * spec.holdout:g}% of each class was held out before the search."
    rule += f" The rest were searched in {spec.folds} folds, stratified by patient"
    rule += f" and drawn {spec.repeats} times" * (spec.repeats > 1)
    rule += f" (split seed {spec.split_seed})."
    if spec.unlabelled_rate:
        rule += f" Training did not see the labels of {100 * spec.unlabelled_rate:g}% of them."
    return rule


def _cohort_table(characteristics: Sequence[Characteristic]) -> list[Block]:
    if not characteristics:
        return []
    caption = (
        f"The kept columns and the first {MOST_FEATURES} features at most, as a mean (standard "
        "deviation), or the share of patients with that level or a 1, rounded. A patient with "
        "several rows counts once, with their mean or commonest level. Values that under "
        f"{FEWEST_PATIENTS} patients share are pooled, and columns that could point to a patient "
        "are left out."
    )
    header = ["Characteristic", *(_SIDES[side] for side in characteristics[0].sides)]
    rows = [
        [each.column + f": {each.level}" * bool(each.level), *map(_cell, each.sides.values())]
        for each in characteristics
    ]
    return [Listing(caption, (header, rows))]


def _cell(summary: Summary) -> str:
    spread = "–" if summary.mean is None else f"{summary.mean:g} ({summary.deviation:g})"
    shown = spread if summary.share is None else _per_cent(summary.share)
    return shown + f"; {_per_cent(summary.missing)} missing" * bool(summary.missing)


def _per_cent(share: float) -> str:
    return "<1%" if 0 < share < 0.01 else ">99%" if 0.99 < share < 1 else f"{share:.0%}"
