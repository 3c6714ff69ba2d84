"""Which items of TRIPOD+AI (Collins and others, BMJ 2024;385:e078378) a report helps to answer."""

from cadsearch.evaluation.records import Dossier
from cadsearch.reporting.page import Block, Listing

Item = tuple[str, str, str]

_CAPTION = (
    "The items of the TRIPOD+AI checklist (BMJ 2024;385:e078378) that this report supplies, in "
    "whole or in part. All others are the authors' to write."
)
_UNCALIBRATED = "Reasons for them. Scores are not probabilities, so calibration is not assessed"


def of_sweep(dossier: Dossier) -> list[Block]:
    is_described = bool(dossier.facts.characteristics)
    has_groups = any(each.groups for each in dossier.verdict.breakdowns)
    is_split = is_described and not dossier.facts.specification.nested
    performance: Item = ("23a", "Performance with intervals", "Subgroups: name them with --keep")
    if has_groups:
        performance = ("23a", "Performance with intervals, also by each kept column", "")
    return _listed(
        ("12a", "How the patients were divided", "Why there are enough of them"),
        ("12c", "The tuning and the internal validation", "Why these kinds of model"),
        ("12e", "The measures and plots", _UNCALIBRATED),
        ("15", "The output, and how its threshold was placed", "Why that sensitivity"),
        *[("20b", "Features and their gaps", "Dates, treatments and follow-up")] * is_described,
        *[("20c", "Development and evaluation patients side by side", "")] * is_split,
        ("21", "Patients and events in the search and the evaluation", ""),
        ("22", "The registered model and its parameters", "How others can get and use it"),
        performance,
    )


def of_validation() -> list[Block]:
    return _listed(
        ("12d", "How performance was compared across sites", "Differences in model parameters"),
        ("21", "Patients and events at each site", "Those of each sweep, from its own report"),
        ("23a", "Performance with intervals", "Subgroups other than sites"),
        ("23b", "Performance at each site", "A summary of its spread, if one is wanted"),
    )


def _listed(*items: Item) -> list[Block]:
    return [Listing(_CAPTION, (["Item", "Supplied here", "Left to add"], [*map(list, items)]))]
