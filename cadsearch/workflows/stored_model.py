"""What predict, evaluate and calibrate share: a registered model meets other patients."""

import logging

from cadsearch.arrays import Mask
from cadsearch.data.cohort import Cohort
from cadsearch.errors import InputError
from cadsearch.screening.doubts import differences_of_origin, doubts, reservations
from cadsearch.screening.guard.stops import Screening
from cadsearch.screening.scorer import Scorer
from cadsearch.screening.screener import Screener
from cadsearch.spec.arguments import Arguments
from cadsearch.spec.options import StoreOptions
from cadsearch.tracking.registry import Registry, uri_of
from cadsearch.tracking.store import open_store

log = logging.getLogger(__name__)


def fetch(model_uri: str, arguments: Arguments) -> tuple[str, Screener]:
    with open_store(arguments[StoreOptions]) as store:
        registry = Registry(store)
        version = registry.resolve(model_uri)
        return uri_of(version), registry.screener(version)


def without_known(cohort: Cohort, known: Mask, warnings: list[str]) -> Cohort:
    if known.all():
        raise InputError(f"The model knows all {len(known)} of these patients. Give it new ones.")
    warnings.append(f"{known.sum()} patients whom the model knows are left out.")
    return cohort.select(~known)


def cautions(scorer: Scorer, cohort: Cohort, screening: Screening) -> list[str]:
    origin = differences_of_origin(scorer, cohort)
    return [*cohort.notes, *reservations(scorer), *origin, *doubts(scorer, cohort, screening)]


def warn(warnings: list[str]) -> list[str]:
    for warning in warnings:
        log.warning(warning)
    return warnings
