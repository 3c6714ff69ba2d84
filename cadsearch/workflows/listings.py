"""cadsearch sweeps, trials and promote: looking into a store, and moving an alias in it."""

from datetime import UTC, datetime
from typing import Any

from cadsearch.evaluation.records import Trial, ranked
from cadsearch.spec.arguments import Arguments
from cadsearch.spec.options import StoreOptions
from cadsearch.tracking.ledger import Ledger
from cadsearch.tracking.registry import Registry, uri_of
from cadsearch.tracking.store import open_store
from cadsearch.tracking.sweeps import Sweeps
from cadsearch.workflows.results import SweepListing, count_trials


def sweeps(**options: Any) -> list[SweepListing]:
    """The sweeps in a store, oldest first. Takes ``workspace`` or ``tracking_uri``."""
    with open_store(Arguments(options, StoreOptions)[StoreOptions]) as store:
        return [_listing(ledger) for ledger in Sweeps(store).all()]


def trials(sweep: str, **options: Any) -> list[Trial]:
    """A sweep's trials, by number. Takes ``workspace`` or ``tracking_uri``."""
    with open_store(Arguments(options, StoreOptions)[StoreOptions]) as store:
        return Sweeps(store).named(sweep).trials()


def promote(model_uri: str, **options: Any) -> str:
    """Give a version the alias ``champion``. Returns the version's URI."""
    with open_store(Arguments(options, StoreOptions)[StoreOptions]) as store:
        registry = Registry(store)
        version = registry.resolve(model_uri)
        registry.promote(version)
        return uri_of(version)


def _listing(ledger: Ledger) -> SweepListing:
    ended, facts = ledger.trials(), ledger.facts
    return SweepListing(
        name=facts.name,
        space=facts.space,
        data=facts.data,
        simulated=facts.simulated,
        status=ledger.status.casefold(),
        started=datetime.fromtimestamp(ledger.started, UTC).isoformat(timespec="seconds"),
        objective=facts.specification.objective,
        trials=count_trials(ended),
        value=next((trial.value for trial in ranked(ended)), None),
        model_uri=ledger.model_uri,
    )
