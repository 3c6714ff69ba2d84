"""What a stored model's user is told about the new patients whom it meets."""

import logging

from cadsearch.arrays import Mask
from cadsearch.data.cohort import Cohort
from cadsearch.errors import InputError
from cadsearch.screening.doubts import differences_of_origin, doubts, notes_on, reservations
from cadsearch.screening.screener import Screener
from cadsearch.screening.stops import Screening

log = logging.getLogger(__name__)


def unchecked(whom: str) -> str:
    """The warning for a model whose patients' fingerprints are not at hand."""
    return (
        f"Could not check for {whom}, who would flatter these figures: their fingerprints are in "
        "the private folder of the workspace that made the model, and not in this one. Make sure "
        "yourself that none is among these patients, or name that --workspace."
    )


def without_known(cohort: Cohort, known: Mask, warnings: list[str]) -> Cohort:
    count = cohort.visits.count(known)
    if known.all():
        raise InputError(f"The model knows all {count} of these patients. Give it new ones.")
    warnings.append(f"{count} patients whom the model knows are left out.")
    return cohort.select(~known)


def cautions(screener: Screener, cohort: Cohort, screening: Screening) -> list[str]:
    origin = differences_of_origin(screener, cohort)
    return [
        *notes_on(screener, cohort),
        *reservations(screener),
        *origin,
        *doubts(screener, cohort, screening),
    ]


def warn(warnings: list[str]) -> list[str]:
    for warning in warnings:
        log.warning(warning)
    return warnings
