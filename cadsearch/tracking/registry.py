"""Registered models: their versions, each registered once, with its files and aliases."""

import json
import re
from collections.abc import Mapping
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from mlflow.entities.model_registry import ModelVersion

from cadsearch.errors import CadsearchError, InputError, suggestion
from cadsearch.evaluation.figures import ModelAssessment
from cadsearch.model_folder import (
    ASSESSMENT_FILE,
    SCREENER_FOLDER,
    SUSPENSION_FILE,
    VERSION_FILE,
    Suspension,
    read_assessment,
)
from cadsearch.models.external.trust import trusting
from cadsearch.screening.pipeline import OuterModels
from cadsearch.screening.screener import Screener
from cadsearch.screening.storage import KnownPatients, load_screener
from cadsearch.spec.names import without_credentials
from cadsearch.tracking import internals, tags
from cadsearch.tracking.ledger import described
from cadsearch.tracking.served import save_pyfunc
from cadsearch.tracking.store import Store, every_page, ignoring, retried

CHAMPION = "champion"
OUTER_SUFFIX = "-outer"

_OUTER_FILE = "outer.json"
_SUSPENDED = "suspended"  # a tag for the UI to show, which nothing reads
_NOT_FOUND = ("RESOURCE_DOES_NOT_EXIST", "INVALID_PARAMETER_VALUE")  # the latter for an alias
_MODEL_URI = re.compile(r"models:/(?P<name>[^/@]+)(@(?P<alias>[\w-]+)|/(?P<number>\d{1,9}|latest))")


def uri_of(version: ModelVersion) -> str:
    return f"models:/{version.name}/{version.version}"


def is_copy(version: ModelVersion) -> bool:
    """Whether the version was made by MLflow's ``copy_model_version``.

    Such a copy has the original's tags, run and files.
    """
    return str(version.source).startswith("models:/")


def save_model(screener: Screener, assessment: ModelAssessment, folder: Path) -> None:
    with internals.trusting_requirements():  # they are read from this very environment
        save_pyfunc(screener, folder)
    (folder / ASSESSMENT_FILE).write_text(assessment.model_dump_json())


@dataclass(frozen=True)
class Registry:
    """The registered models of one store, with their versions, aliases and files."""

    store: Store

    @retried
    def find(self, key: str) -> ModelVersion | None:
        found = self.store.client.search_model_versions(f"tags.`{tags.KEY}` = '{key}'")
        return next((version for version in found if not is_copy(version)), None)

    @retried
    def versions(self) -> list[ModelVersion]:
        """All that cadsearch has registered, oldest first."""
        found = every_page(self.store.client.search_model_versions)
        own = [each for each in found if tags.KEY in each.tags and not is_copy(each)]
        return sorted(own, key=lambda version: version.creation_timestamp)

    @retried
    def register(
        self,
        name: str,
        key: str,
        run_id: str,
        screener: Screener,
        assessment: ModelAssessment,
        labels: Mapping[str, str],
        outer: OuterModels | None = None,
    ) -> ModelVersion:
        """Save a screener and its assessment as a model version.

        ``key`` is its identity, so a repeat adds no second version.
        """
        client = self.store.client
        path = f"models/{key}"
        version = self.find(key)
        if version is None:
            with TemporaryDirectory() as scratch:
                folder = Path(scratch, "model")
                save_model(screener, assessment, folder)
                client.log_artifacts(run_id, str(folder), path)
                if outer:  # beside the model, so that using or exporting it does not fetch them
                    beside = Path(scratch, "outer")
                    (beside / _OUTER_FILE).write_text(json.dumps(outer.save(beside)))
                    client.log_artifacts(run_id, str(beside), path + OUTER_SUFFIX)
            with ignoring("RESOURCE_ALREADY_EXISTS"):
                client.create_registered_model(name)
            source = f"{client.get_run(run_id).info.artifact_uri}/{path}"
            shown = {**labels, **_shown_figures(assessment), "simulated": str(screener.simulated)}
            version = client.create_model_version(name, source, run_id, {**shown, tags.KEY: key})
        client.log_text(run_id, uri_of(version), f"{path}/{VERSION_FILE}")
        return version

    @retried
    def resolve(self, model_uri: str) -> ModelVersion:
        parts = _MODEL_URI.fullmatch(model_uri)
        client = self.store.client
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

    @retried
    def champion(self, name: str) -> ModelVersion | None:
        with ignoring(*_NOT_FOUND):
            return self.store.client.get_model_version_by_alias(name, CHAMPION)
        return None

    @retried
    def promote(self, version: ModelVersion) -> None:
        self.store.client.set_registered_model_alias(version.name, CHAMPION, version.version)

    @retried
    def tag(self, version: ModelVersion, key: str, value: str) -> None:
        self.store.client.set_model_version_tag(version.name, version.version, key, value)

    @retried
    def mark(self, version: ModelVersion, suspension: Suspension | None) -> None:
        """Suspend a version, or lift that. The mark is among its files, where a server finds it."""
        client = self.store.client
        text = suspension.model_dump_json() if suspension else ""
        place = f"models/{version.tags[tags.KEY]}/{SUSPENSION_FILE}"
        client.log_text(str(version.run_id), text, place)
        if suspension:
            self.tag(version, _SUSPENDED, suspension.day)
        elif _SUSPENDED in version.tags:
            client.delete_model_version_tag(version.name, version.version, _SUSPENDED)

    @retried
    def screener(self, version: ModelVersion, *, trust: bool = False) -> Screener:
        with self._downloaded(version, SCREENER_FOLDER) as folder:
            return load_screener(folder, trust=trust)

    @retried
    def outer_models(
        self, version: ModelVersion, screener: Screener, *, trust: bool = False
    ) -> OuterModels | None:
        """The models that set the threshold of that version's screener, if it is nested."""
        if isinstance(screener.model, OuterModels):
            return screener.model
        if not screener.threshold.is_estimate:
            return None
        place = self.location(version) + OUTER_SUFFIX
        with self.store.downloaded(place, "", self._missing(version)) as folder, trusting(trust):
            return OuterModels.load(folder, json.loads((folder / _OUTER_FILE).read_text()))

    @retried
    def known_patients(self, version: ModelVersion) -> KnownPatients:
        with self._downloaded(version, SCREENER_FOLDER) as folder:
            return KnownPatients.of(folder, self.store.workspace)

    @retried
    def assessment(self, version: ModelVersion) -> ModelAssessment:
        with self._downloaded(version, ASSESSMENT_FILE) as file:
            return read_assessment(file)

    @retried
    def files(self, version: ModelVersion, keeper: ExitStack) -> Path:
        """The whole model, in a folder that lasts as long as ``keeper``."""
        folder = keeper.enter_context(self._downloaded(version, ""))
        if not (folder / ASSESSMENT_FILE).is_file():
            raise CadsearchError(self._missing(version))
        return folder

    @retried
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


def _shown_figures(assessment: ModelAssessment) -> dict[str, str]:
    ranking = assessment.ranking
    threshold = assessment.threshold
    figures: dict[str, object] = {
        "holdout_osps": ranking.osps,
        "holdout_auc": ranking.auc,
        "holdout_positives": ranking.positives,
        "holdout_negatives": ranking.negatives,
        "threshold": threshold.value,
        "sensitivity_bound": threshold.sensitivity_bound,
        "confidence": threshold.confidence,
    }
    if threshold.groups:
        figures["threshold"] = f"one for each {threshold.column}"
    if assessment.ensemble:
        figures["ensemble"] = described(assessment.ensemble)
    return {name: str(value) for name, value in figures.items()}
