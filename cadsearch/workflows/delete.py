"""Deleting a sweep's trials, model versions and files."""

from cadsearch.evaluation.records import Record
from cadsearch.spec.arguments import Arguments
from cadsearch.spec.options import StoreOptions
from cadsearch.tracking.registry import uri_of
from cadsearch.tracking.removal import Removal
from cadsearch.tracking.store import open_store
from cadsearch.tracking.sweeps import Sweeps
from cadsearch.workflows.publishing import describe_experiment
from cadsearch.workflows.signatures import public


class Deletion(Record):
    """What was removed or, unless ``deleted``, would be. ``spared`` says why a version stays."""

    sweep: str
    deleted: bool
    runs: int
    trials: int
    versions: list[str]
    files: int
    bytes: int
    spared: dict[str, str]


@public(StoreOptions)
def delete(
    sweep: str, *, yes: bool = False, champion: bool = False, options: Arguments
) -> Deletion:
    """Remove a sweep's trials, model versions and files. Its looks at the hold-out stay counted.

    Args:
        yes: Without it, nothing is removed, and the result says what would be.
        champion: Also remove a version that is the champion, or has another alias.
    """
    with open_store(options[StoreOptions]) as store, Sweeps(store).locked(sweep):
        removal = Removal(store)
        found = removal.contents(sweep, champion_too=champion)
        if yes:
            ledgers = [each for each in Sweeps(store).all() if each.facts.name == sweep]
            removal.remove(found)
            for ledger in ledgers:
                describe_experiment(ledger)
    return Deletion(
        sweep=sweep,
        deleted=yes,
        runs=len(found.runs),
        trials=found.trials,
        versions=sorted(map(uri_of, found.versions)),
        files=len(found.files),
        bytes=sum(found.files),
        spared=found.spared,
    )
