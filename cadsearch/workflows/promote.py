"""Making a model version the champion."""

import logging

from cadsearch.reporting.sentences import scorings
from cadsearch.spec.arguments import Arguments
from cadsearch.spec.options import StoreOptions
from cadsearch.tracking.lineage import origin_of
from cadsearch.tracking.registry import Registry, uri_of
from cadsearch.tracking.store import open_store
from cadsearch.workflows.signatures import public

log = logging.getLogger(__name__)


@public(StoreOptions)
def promote(model_uri: str, *, options: Arguments) -> str:
    """Give a version the alias ``champion``. Returns the version's URI.

    Logs how many models and splits it could have been chosen from.
    """
    with open_store(options[StoreOptions]) as store:
        registry = Registry(store)
        version = registry.resolve(model_uri)
        registry.promote(version)
        origin = origin_of(store, version)
        if (training := origin.training) and not origin.calibrated_on:
            level = logging.WARNING if training.splits.scorings > 1 else logging.INFO
            log.log(level, scorings(training.holdout_scorings, training.splits))
        return uri_of(version)
