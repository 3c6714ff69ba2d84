"""Runs for work that has no trials of its own: comparisons, validations and calibrations."""

from dataclasses import dataclass

from mlflow.entities import Run

from cadsearch.evaluation.records import Comparison
from cadsearch.evaluation.validation import Validation
from cadsearch.spec.specification import short_hash
from cadsearch.tracking import tags
from cadsearch.tracking.store import Store, repeatable
from cadsearch.version import FORMAT_VERSION, require_readable

Study = Comparison | Validation

_STUDIES: dict[str, tuple[type[Study], str]] = {
    "comparison": (Comparison, "cadsearch compare"),
    "validation": (Validation, "cadsearch validate"),
}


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
    def save(self, study: Study) -> str:
        """Returns its run's id."""
        kind = type(study).__name__.lower()
        run_id = self.ensure(kind, study.name, study.data)
        self.store.client.log_text(run_id, study.model_dump_json(), f"{kind}.json")
        return run_id

    @repeatable
    def study(self, name: str) -> tuple[Study, str] | None:
        """The comparison or validation of that name, and its run's id."""
        for kind, (record, command) in _STUDIES.items():
            if run := self._find(kind, name):
                require_readable(int(run.data.tags[tags.FORMAT]), f"This {kind}")
                missing = f"The result of {name!r} is missing. Run its {command} command again."
                with self.store.downloaded(run.info.artifact_uri, f"{kind}.json", missing) as file:
                    return record.model_validate_json(file.read_bytes()), run.info.run_id
        return None

    def _find(self, kind: str, name: str) -> Run | None:
        return next(iter(self.store.runs(_identity(kind, name))), None)


def _identity(kind: str, name: str) -> dict[str, str]:
    return {tags.KIND: kind, tags.NAME_HASH: short_hash(name)}
