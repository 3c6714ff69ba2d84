"""Finding a sweep, comparison or validation by name, and gathering what the store has on it."""

import logging

from cadsearch.errors import InputError
from cadsearch.evaluation.records import Comparison, Verdict
from cadsearch.tracking.ledger import Ledger
from cadsearch.tracking.registry import Registry
from cadsearch.tracking.side_runs import SideRuns, Study
from cadsearch.tracking.store import Store
from cadsearch.tracking.sweeps import Sweeps

log = logging.getLogger(__name__)


def find(store: Store, name: str) -> Ledger | tuple[Study, str]:
    """A sweep, or else a study with its run's id."""
    study = SideRuns(store).study(name)
    try:
        ledger = Sweeps(store).named(name)
    except InputError as error:
        if study:
            return study
        raise InputError(f"{error} No comparison or validation has that name either.") from None
    if study:
        log.warning(
            f"This is the sweep {name!r}. For the {kind_of(study[0])} of that name, run its "
            "command again with another --name, which repeats no trial."
        )
    return ledger


def kind_of(study: Study) -> str:
    return type(study).__name__.lower()


def sweeps_of(store: Store, study: Study) -> list[Ledger]:
    """Those that the store still has."""
    parts = study.methods if isinstance(study, Comparison) else study.sites
    names = {each.sweep for each in parts}
    return [ledger for ledger in Sweeps(store).all() if ledger.facts.name in names]


def verdicts_of(store: Store, comparison: Comparison) -> dict[str, Verdict]:
    """By model URI."""
    registry, verdicts = Registry(store), {}
    for each in comparison.methods:
        if each.model_uri:
            verdicts[each.model_uri] = registry.verdict(version := registry.resolve(each.model_uri))
            if version.tags.get("sweep") != each.sweep:
                raise InputError(f"{each.model_uri} has been replaced. Run the comparison again.")
    return verdicts
