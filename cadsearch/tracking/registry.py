"""Registered models: each version once, with its verdict beside it."""

import re
from collections.abc import Mapping
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from mlflow.entities.model_registry import ModelVersion

from cadsearch.errors import CadsearchError, InputError, suggestion
from cadsearch.evaluation.records import Verdict
from cadsearch.screening.recognition.acquaintance import Acquaintance
from cadsearch.screening.screener import Screener
from cadsearch.screening.storage import load_acquaintance, load_screener
from cadsearch.spec.names import without_credentials
from cadsearch.tracking import internals, tags
from cadsearch.tracking.ledger import described
from cadsearch.tracking.served import SCREENER_FOLDER, save_pyfunc
from cadsearch.tracking.store import Store, every_page, ignoring, repeatable

CHAMPION = "champion"
VERDICT_FILE = "verdict.json"

_NOT_FOUND = ("RESOURCE_DOES_NOT_EXIST", "INVALID_PARAMETER_VALUE")  # the latter for an alias
_MODEL_URI = re.compile(r"models:/(?P<name>[^/@]+)(@(?P<alias>[\w-]+)|/(?P<number>\d{1,9}|latest))")


def uri_of(version: ModelVersion) -> str:
    return f"models:/{version.name}/{version.version}"


def is_copy(version: ModelVersion) -> bool:
    """MLflow's ``copy_model_version`` gives it the original's tags, run and files."""
    return str(version.source).startswith("models:/")


def save_model(screener: Screener, verdict: Verdict, folder: Path) -> None:
    with internals.trusting_requirements():  # they are read from this very environment
        save_pyfunc(screener, folder)
    (folder / VERDICT_FILE).write_text(verdict.model_dump_json())


@dataclass(frozen=True)
class Registry:
    store: Store

    @repeatable
    def find(self, key: str) -> ModelVersion | None:
        found = self.store.client.search_model_versions(f"tags.`{tags.KEY}` = '{key}'")
        return next((version for version in found if not is_copy(version)), None)

    @repeatable
    def register(
        self,
        name: str,
        key: str,
        run_id: str,
        screener: Screener,
        verdict: Verdict,
        labels: Mapping[str, str],
    ) -> ModelVersion:
        """``key`` is a hash of what makes this version itself, so a repeat adds no second one."""
        if existing := self.find(key):
            return existing
        client, path = self.store.client, f"models/{key}"
        with TemporaryDirectory() as scratch:
            save_model(screener, verdict, folder := Path(scratch, "model"))
            client.log_artifacts(run_id, str(folder), path)
        with ignoring("RESOURCE_ALREADY_EXISTS"):
            client.create_registered_model(name)
        source = f"{client.get_run(run_id).info.artifact_uri}/{path}"
        shown = {**labels, **_shown_figures(verdict), "simulated": str(screener.scorer.simulated)}
        return client.create_model_version(name, source, run_id, {**shown, tags.KEY: key})

    @repeatable
    def resolve(self, model_uri: str) -> ModelVersion:
        parts, client = _MODEL_URI.fullmatch(model_uri), self.store.client
        if not parts:
            raise InputError(
                f"A model URI is models:/NAME@champion or models:/NAME/VERSION; got {model_uri!r}."
            )
        name = parts["name"]
        with ignoring(*_NOT_FOUND):
            if parts["alias"]:
                return client.get_model_version_by_alias(name, parts["alias"])
            if parts["number"] != "latest":
                return client.get_model_version(name, parts["number"])
            if latest := client.get_registered_model(name).latest_versions:
                return max(latest, key=lambda version: int(version.version))
        names = [model.name for model in every_page(client.search_registered_models)]
        advice = suggestion(name, names) if names else "It holds no model yet."
        advice = "The model has no such version or alias." if name in names else advice
        raise InputError(f"There is no {model_uri} in {self.store.shown_uri}. {advice}")

    @repeatable
    def champion(self, name: str) -> ModelVersion | None:
        with ignoring(*_NOT_FOUND):
            return self.store.client.get_model_version_by_alias(name, CHAMPION)
        return None

    @repeatable
    def promote(self, version: ModelVersion) -> None:
        self.store.client.set_registered_model_alias(version.name, CHAMPION, version.version)

    @repeatable
    def tag(self, version: ModelVersion, key: str, value: str) -> None:
        self.store.client.set_model_version_tag(version.name, version.version, key, value)

    @repeatable
    def screener(self, version: ModelVersion, *, trust: bool = False) -> Screener:
        with self._downloaded(version, SCREENER_FOLDER) as folder:
            return load_screener(folder, trust=trust)

    @repeatable
    def acquaintance(self, version: ModelVersion) -> Acquaintance:
        with self._downloaded(version, SCREENER_FOLDER) as folder:
            return load_acquaintance(folder)

    @repeatable
    def verdict(self, version: ModelVersion) -> Verdict:
        with self._downloaded(version, VERDICT_FILE) as stored:
            return Verdict.model_validate_json(stored.read_bytes())

    @repeatable
    def files(self, version: ModelVersion, keeper: ExitStack) -> Path:
        """The whole model, in a folder that lasts as long as ``keeper``."""
        folder = keeper.enter_context(self._downloaded(version, ""))
        if not (folder / VERDICT_FILE).is_file():
            raise CadsearchError(self._missing(version))
        return folder

    @repeatable
    def location(self, version: ModelVersion) -> str:
        if not is_copy(version):
            return str(version.source)
        return self.store.client.get_model_version_download_uri(version.name, version.version)

    def _downloaded(self, version: ModelVersion, path: str) -> AbstractContextManager[Path]:
        if tags.KEY not in version.tags:
            raise InputError(f"{uri_of(version)} was not registered by cadsearch.")
        return self.store.downloaded(self.location(version), path, self._missing(version))

    def _missing(self, version: ModelVersion) -> str:
        source = self.location(version)
        return (
            f"The files of {uri_of(version)} are missing from {without_credentials(source)}. "
            "Put them back, or delete that version in MLflow and run its sweep again."
        )


def _shown_figures(verdict: Verdict) -> dict[str, str]:
    assessment, threshold = verdict.assessment, verdict.threshold
    figures = {
        "holdout_osps": assessment.osps,
        "holdout_auc": assessment.auc,
        "holdout_positives": assessment.positives,
        "holdout_negatives": assessment.negatives,
        "threshold": threshold.value,
        tags.BOUND: threshold.sensitivity_bound,
        "confidence": threshold.confidence,
    }
    members = {"ensemble": described(verdict.ensemble)} if verdict.ensemble else {}
    return {name: str(value) for name, value in figures.items()} | members
