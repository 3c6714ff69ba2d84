"""The items of the TRIPOD+AI checklist that a report supplies, and what it leaves of each."""

from collections.abc import Iterable, Iterator

from cadsearch.evaluation.results import SweepResult, Validation
from cadsearch.reporting.blocks import Listing

Item = tuple[str, str, str]

_OF_A_VALIDATION = (
    ("12d", "How performance was compared across sites", "Differences in model parameters"),
    ("21", "Patients and events at each site", "Those of each sweep, from its own report"),
    ("23a", "Performance with intervals", "Subgroups other than sites"),
    ("23b", "Performance at each site", "A summary of its spread, if one is wanted"),
)


def of_validation(validation: Validation) -> Listing:
    return _table(_OF_A_VALIDATION if validation.sites else ())


def of_sweep(sweep: SweepResult) -> Listing:
    return _table(_items(sweep))


def _table(items: Iterable[Item]) -> Listing:
    caption = (
        "The items of the TRIPOD+AI checklist (BMJ 2024;385:e078378) that this report supplies, in "
        "whole or in part. All others are the authors' to write."
    )
    return Listing(["Item", "Supplied here", "Left to add"], list(items), caption)


def _items(sweep: SweepResult) -> Iterator[Item]:
    yield "12a", "How the patients were divided", "Why there are enough of them"
    yield "12c", "The tuning and the internal validation", "Why these kinds of model"
    lacking = "" if sweep.probabilities else ". Calibration is not assessed"
    yield "12e", "The measures and plots", f"Reasons for them{lacking}"
    yield "15", "The output, and how its threshold was placed", "Why that sensitivity"
    yield "20a", "The flow of patients, by outcome", "Those who never reached the file"
    if characteristics := sweep.facts.characteristics:
        yield "20b", "Features and their gaps", "Dates, treatments and follow-up"
        if len(characteristics[0].sides) > 1:
            yield "20c", "Development and evaluation patients side by side", ""
    yield "21", "Patients and events in the search and the evaluation", ""
    if equation := sweep.assessment.equation:
        left = "The terms on which others may use it"
        if not equation.is_complete:
            left += ", and the exported model for patients with rare values"
        yield "22", "The model's equation", left
    else:
        left = "All of it. Share the folder that cadsearch export writes, and say on what terms"
        yield "22", "Nothing: no equation is given for this model", left
    if sweep.breakdown:
        yield "23a", "Performance with intervals, also by group", ""
    else:
        yield "23a", "Performance with intervals", "Subgroups: name them with --by"
