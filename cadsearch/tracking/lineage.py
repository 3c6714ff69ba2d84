"""Tracing a model version back to the sweep that fitted it."""

from contextlib import suppress

from mlflow.entities.model_registry import ModelVersion

from cadsearch.caveats import Caveat
from cadsearch.errors import InputError
from cadsearch.evaluation.records import Origin, Training
from cadsearch.tracking import tags
from cadsearch.tracking.holdout_uses import HoldoutUses
from cadsearch.tracking.ledger import Ledger
from cadsearch.tracking.outages import with_retries
from cadsearch.tracking.registry import Registry, uri_of
from cadsearch.tracking.store import Store, ignoring


def origin_of(store: Store, version: ModelVersion) -> Origin:
    return Origin(
        name=version.name,
        model_uri=uri_of(version),
        training=with_retries(store.uri, lambda: _training(store, version)),
        calibrated_on=version.tags.get("calibrated_on"),
    )


def caveats_of(store: Store, version: ModelVersion) -> list[Caveat]:
    """The warnings of the sweep that fitted a version, if its record is still there."""
    ledger = with_retries(store.uri, lambda: _sweep_of(store, version))
    return ledger.facts.caveats if ledger else []


def _sweep_of(store: Store, version: ModelVersion) -> Ledger | None:
    if uri := version.tags.get("calibrated_from"):
        with suppress(InputError):
            source = Registry(store).resolve(uri)
            # A deleted model's name and numbers can be used again.
            if source.creation_timestamp < version.creation_timestamp:
                return _sweep_of(store, source)
        return None
    return sweep_above(store, version.run_id)


def _training(store: Store, version: ModelVersion) -> Training | None:
    if not (ledger := _sweep_of(store, version)):
        return None
    facts = ledger.facts
    return Training(
        sweep=facts.name,
        space=facts.space,
        data=facts.data,
        counts=facts.counts["search"],
        caveats=facts.caveats,
        holdout_scorings=HoldoutUses(ledger).scorings(),
        splits=HoldoutUses(ledger).splits(),
    )


def sweep_above(store: Store, run_id: str | None) -> Ledger | None:
    with ignoring("RESOURCE_DOES_NOT_EXIST"):
        while run_id:
            run = store.client.get_run(run_id)
            if run.data.tags.get(tags.KIND) == "sweep":
                return Ledger(store, run)
            run_id = run.data.tags.get(tags.PARENT)
    return None
