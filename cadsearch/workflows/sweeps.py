"""Listing a store's sweeps, and a sweep's trials."""

from datetime import UTC, datetime

from cadsearch.evaluation.records import Trial, ranked
from cadsearch.spec.arguments import Arguments
from cadsearch.spec.options import StoreOptions
from cadsearch.tracking.ledger import Ledger
from cadsearch.tracking.store import open_store
from cadsearch.tracking.sweeps import Sweeps
from cadsearch.workflows.results import SweepListing, count_trials
from cadsearch.workflows.signatures import public


@public(StoreOptions)
def sweeps(*, options: Arguments) -> list[SweepListing]:
    """The sweeps in a store, oldest first."""
    with open_store(options[StoreOptions]) as store:
        return [_listing(ledger) for ledger in Sweeps(store).all()]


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


@public(StoreOptions)
def trials(sweep: str, *, options: Arguments) -> list[Trial]:
    """A sweep's trials, by number."""
    with open_store(options[StoreOptions]) as store:
        return Sweeps(store).named(sweep).trials()
