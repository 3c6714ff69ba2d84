"""The sweeps in a store: finding them by name, and starting new ones."""

import json
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from filelock import Timeout
from mlflow.entities import Param, Run

from cadsearch.errors import CadsearchError, InputError, suggestion
from cadsearch.evaluation.records import SweepFacts
from cadsearch.spec.specification import differences, short_hash
from cadsearch.tracking import tags
from cadsearch.tracking.ledger import Ledger, as_params
from cadsearch.tracking.store import Store, repeatable
from cadsearch.tracking.views import save_leaderboard_view
from cadsearch.version import FORMAT_VERSION

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Sweeps:
    store: Store

    @repeatable
    def all(self) -> list[Ledger]:
        """Oldest first."""
        return [Ledger(self.store, run) for run in self.store.runs({tags.KIND: "sweep"})]

    @repeatable
    def named(self, name: str) -> Ledger:
        if runs := self._runs_named(name):
            return Ledger(self.store, runs[0])
        if self._runs_named(name, deleted_too=True):
            raise InputError(f"The sweep {name!r} was deleted in MLflow. Restore it there first.")
        names = [ledger.facts.name for ledger in self.all()]
        advice = suggestion(name, names) if names else "It holds no sweep yet."
        raise InputError(f"There is no sweep {name!r} in {self.store.shown_uri}. {advice}")

    @repeatable
    def carried_over(self, facts: SweepFacts) -> SweepFacts:
        """A sweep from before code counted keeps its name and hash, for the first code met."""
        spec = facts.specification
        before = spec.model_copy(update={"code": {}})
        name, code = facts.name.replace(spec.hash, before.hash), short_hash(spec.code)
        for run in self._runs_named(name)[:1] if spec.code else ():
            is_same = (
                Ledger(self.store, run).facts.specification.model_dump() == before.model_dump()
            )
            if is_same and run.data.tags.get(tags.CODE, code) == code:
                self.store.client.set_tag(run.info.run_id, tags.CODE, code)
                return facts.model_copy(update={"name": name, "specification": before})
        return facts

    @contextmanager
    def writing(self, facts: SweepFacts) -> Iterator[Ledger]:
        """The sweep's ledger, new or resumed, for this process alone."""
        with self.locked(facts.name):
            yield self._open(facts)

    @contextmanager
    def locked(self, name: str) -> Iterator[None]:
        lock = self.store.lock(f"sweep {name}")
        try:
            lock.acquire(timeout=0)
        except Timeout:
            raise CadsearchError(
                f"The sweep {name!r} is already running on this machine. Wait for it, or "
                "stop it and run this command again."
            ) from None
        try:
            yield
        finally:
            lock.release()

    @repeatable
    def _open(self, facts: SweepFacts) -> Ledger:
        runs = self._runs_named(facts.name)
        run = runs[0] if runs else self._create(facts)
        ledger = Ledger(self.store, run)
        before, now = (each.specification.model_dump() for each in (ledger.facts, facts))
        if changes := differences(before, now):
            raise InputError(
                f"The sweep {facts.name!r} was started differently: {'; '.join(changes)}. "
                "Undo the change to resume it, or choose another --name."
            )
        if not run.data.params:
            save_leaderboard_view(ledger)
            self.store.client.log_batch(ledger.run_id, params=_shown_params(ledger.facts))
        return ledger

    def _create(self, facts: SweepFacts) -> Run:
        experiment = self.store.experiment_for(facts.data)
        if self._runs_named(facts.name, deleted_too=True):
            log.warning(f"The sweep {facts.name!r} was deleted in MLflow, so it starts afresh.")
        return self.store.client.create_run(
            experiment,
            run_name=facts.name,
            tags={
                tags.KIND: "sweep",
                tags.FORMAT: str(FORMAT_VERSION),
                tags.NAME_HASH: short_hash(facts.name),
                "simulated": json.dumps(facts.simulated),
                **tags.spread(tags.FACTS, facts.model_dump_json()),
            },
        )

    def _runs_named(self, name: str, *, deleted_too: bool = False) -> list[Run]:
        identity = {tags.KIND: "sweep", tags.NAME_HASH: short_hash(name)}
        return self.store.runs(identity, deleted_too=deleted_too)


def _shown_params(facts: SweepFacts) -> list[Param]:
    counts = {
        f"{side}.{name}": count
        for side, side_counts in facts.counts.items()
        for name, count in side_counts.items()
    }
    versions = {f"version.{library}": version for library, version in facts.versions.items()}
    return as_params({**facts.specification.model_dump(), **counts, **versions})
