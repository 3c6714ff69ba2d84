"""Runs for work that has no trials of its own: comparisons and calibrations."""

from dataclasses import dataclass

from mlflow.entities import Run

from cadsearch.evaluation.records import Comparison
from cadsearch.spec.specification import short_hash
from cadsearch.tracking import tags
from cadsearch.tracking.store import Store, repeatable
from cadsearch.version import FORMAT_VERSION, require_readable

_COMPARISON_FILE = "comparison.json"


@dataclass(frozen=True)
class SideRuns:
    store: Store

    @repeatable
    def ensure(self, kind: str, name: str, data_name: str) -> str:
        """The id of the run of that kind and name, which is created if need be."""
        run = self._find(kind, name) or self.store.client.create_run(
            self.store.experiment_for(data_name),
            tags={**_identity(kind, name), tags.FORMAT: str(FORMAT_VERSION)},
            run_name=name,
        )
        self.store.client.set_terminated(run.info.run_id)
        return run.info.run_id

    @repeatable
    def save_comparison(self, comparison: Comparison) -> None:
        run_id = self.ensure("comparison", comparison.name, comparison.data)
        self.store.client.log_text(run_id, comparison.model_dump_json(), _COMPARISON_FILE)

    @repeatable
    def comparison(self, name: str) -> tuple[Comparison, str] | None:
        """The comparison of that name, and its run's id."""
        run = self._find("comparison", name)
        if run is None:
            return None
        require_readable(int(run.data.tags[tags.FORMAT]), "This comparison")
        missing = f"The result of {name!r} is missing. Run its cadsearch compare command again."
        with self.store.downloaded(run.info.artifact_uri, _COMPARISON_FILE, missing) as stored:
            return Comparison.model_validate_json(stored.read_bytes()), run.info.run_id

    def _find(self, kind: str, name: str) -> Run | None:
        return next(iter(self.store.runs(_identity(kind, name))), None)


def _identity(kind: str, name: str) -> dict[str, str]:
    return {tags.KIND: kind, tags.NAME_HASH: short_hash(name)}
