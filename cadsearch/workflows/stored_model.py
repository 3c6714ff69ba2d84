"""What predict, evaluate and calibrate share: a stored model meets other patients."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from cadsearch.arrays import Mask
from cadsearch.data.cohort import Cohort
from cadsearch.errors import InputError
from cadsearch.evaluation.records import Origin
from cadsearch.screening.doubts import differences_of_origin, doubts, reservations
from cadsearch.screening.guard.stops import Screening
from cadsearch.screening.screener import Screener
from cadsearch.screening.storage import load_screener
from cadsearch.spec.arguments import Arguments
from cadsearch.spec.options import StoreOptions, TrustOptions
from cadsearch.tracking.lineage import origin_of
from cadsearch.tracking.registry import ModelVersion, Registry, uri_of
from cadsearch.tracking.served import SCREENER_FOLDER
from cadsearch.tracking.store import open_store
from cadsearch.workflows.model_folder import origin_in

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class StoredModel:
    """A model's files, from the registry or from an exported folder.

    ``registered`` is None for a folder, whose path is then its ``uri``.
    """

    uri: str
    name: str
    files: Path
    registered: tuple[Registry, ModelVersion] | None = None

    def screener(self, arguments: Arguments) -> Screener:
        return load_screener(self.files / SCREENER_FOLDER, trust=arguments[TrustOptions].trust)

    def origin(self) -> Origin:
        if not self.registered:
            return origin_in(self.files)
        registry, version = self.registered
        return origin_of(registry.store, version)


@contextmanager
def opened(model_uri: str | Path, arguments: Arguments) -> Iterator[StoredModel]:
    if not str(model_uri).startswith("models:"):
        folder = _model_folder(model_uri)
        yield StoredModel(str(folder), folder.resolve().name, folder)
        return
    with open_store(arguments[StoreOptions]) as store, ExitStack() as keeper:
        registry = Registry(store)
        version = registry.resolve(str(model_uri))
        files = registry.files(version, keeper)
        yield StoredModel(uri_of(version), version.name, files, (registry, version))


def fetch(model_uri: str | Path, arguments: Arguments) -> tuple[str, Screener]:
    with opened(model_uri, arguments) as model:
        return model.uri, model.screener(arguments)


def _model_folder(given: str | Path) -> Path:
    folder = Path(given).expanduser()
    if not (folder / SCREENER_FOLDER / "screener.json").is_file():
        raise InputError(
            "A model URI is models:/NAME@champion, models:/NAME/VERSION, or a folder that "
            f"cadsearch export wrote; got {str(given)!r}."
        )
    return folder


def without_known(cohort: Cohort, known: Mask, warnings: list[str]) -> Cohort:
    if known.all():
        raise InputError(f"The model knows all {len(known)} of these patients. Give it new ones.")
    warnings.append(f"{known.sum()} patients whom the model knows are left out.")
    return cohort.select(~known)


def cautions(screener: Screener, cohort: Cohort, screening: Screening) -> list[str]:
    origin = differences_of_origin(screener, cohort)
    return [*cohort.notes, *reservations(screener), *origin, *doubts(screener, cohort, screening)]


def warn(warnings: list[str]) -> list[str]:
    for warning in warnings:
        log.warning(warning)
    return warnings
