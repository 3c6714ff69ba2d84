"""cadsearch trials"""

from cadsearch.evaluation.records import Trial
from cadsearch.spec.arguments import Arguments
from cadsearch.spec.options import StoreOptions
from cadsearch.tracking.store import open_store
from cadsearch.tracking.sweeps import Sweeps
from cadsearch.workflows.signatures import public


@public(StoreOptions)
def trials(sweep: str, *, options: Arguments) -> list[Trial]:
    """A sweep's trials, by number."""
    with open_store(options[StoreOptions]) as store:
        return Sweeps(store).named(sweep).trials()
