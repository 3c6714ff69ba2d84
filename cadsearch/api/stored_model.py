"""A stored model, from the registry or from a folder."""

import logging
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Self

from cadsearch.api.exports import copy_model, origin_in
from cadsearch.api.suspensions import SuspensionNotes, mark_folder
from cadsearch.caveats import Caveat
from cadsearch.data.audit import STORED_ROWS
from cadsearch.errors import CadsearchError, InputError
from cadsearch.evaluation.figures import ModelAssessment
from cadsearch.evaluation.records import Origin
from cadsearch.folders import read_whole
from cadsearch.model_folder import (
    ASSESSMENT_FILE,
    SCREENER_FOLDER,
    SUSPENSION_FILE,
    Suspension,
    read_assessment,
    version_in,
)
from cadsearch.models.devices import has_gpu
from cadsearch.private_folder import NO_RUN, run_folder
from cadsearch.reporting.summaries import model_alarms
from cadsearch.screening.screener import Screener
from cadsearch.screening.storage import KnownPatients, load_screener
from cadsearch.spec.arguments import Arguments
from cadsearch.spec.options import StoreOptions, TrustOptions
from cadsearch.workspace import workspace_of

if TYPE_CHECKING:  # MLflow takes a second to load, and a folder needs none of it
    from cadsearch.tracking.registry import ModelVersion, Registry

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class StoredModel:
    """A copy of a model's files, which nobody else changes while it is in use.

    Attributes:
        uri: Its version's URI, or its folder's path.
        version: What its decisions call it: its version's URI, even in an exported folder.
        place: Its folder, or else the copy.
        own_suspension: The one among its own files, which a server reads too.
        registered: None for a folder.
    """

    uri: str
    version: str
    name: str
    files: Path
    place: Path
    workspace: Path
    own_suspension: Suspension | None
    registered: "tuple[Registry, ModelVersion] | None" = None

    def screener(self, arguments: Arguments) -> Screener:
        screener = load_screener(self.files / SCREENER_FOLDER, trust=arguments[TrustOptions].trust)
        if has_gpu():
            for pipeline in screener.model.pipelines():
                pipeline.learner.move_to("cuda")
        return screener

    def known_patients(self) -> KnownPatients:
        return KnownPatients.of(self.files / SCREENER_FOLDER, self.workspace)

    @cached_property
    def assessment(self) -> ModelAssessment:
        return read_assessment(self.files / ASSESSMENT_FILE)

    @cached_property
    def caveats(self) -> list[Caveat]:
        """The warnings of the sweep that trained it, as far as they bear on its figures."""
        if self.registered:
            from cadsearch.tracking.lineage import caveats_of

            registry, version = self.registered
            caveats = caveats_of(registry.store, version)
        else:
            training = origin_in(self.files).training
            caveats = training.caveats if training else []
        return [each for each in caveats if each.kind != STORED_ROWS]

    @property
    def suspension(self) -> Suspension | None:
        """Why it clears nobody, by its own files or else by this workspace's note."""
        return self.own_suspension or self._notes.suspension()

    def alarms(self) -> list[str]:
        alarms = [str(self.suspension)] if self.suspension else []
        if self.suspension and not self.own_suspension:
            alarms.append(
                f"Only this workspace knows of the suspension. Elsewhere, and in a server, "
                f"{self.uri} still clears patients, so take it out of use there."
            )
        return [*alarms, *model_alarms(self.caveats, self.assessment)]

    def suspended(self, suspension: Suspension) -> Self:
        """Suspend it, unless it is already. A failure to write must not hide the test's result.

        A version's exports are suspended with it. A note in the workspace stops any that cannot
        be marked, and a model that is read-only.
        """
        if self.own_suspension:
            return self
        model = self
        try:
            model = self._marked(suspension)
        except (CadsearchError, OSError) as error:
            log.warning(f"The suspension could not be written to {self.uri}: {error}")
        if self.registered or not model.own_suspension:
            self._notes.add_suspension(suspension)
        for folder in self._exports_under(None):
            try:
                mark_folder(folder, suspension)
                log.warning(f"Its export {folder} is suspended too.")
            except (CadsearchError, OSError) as error:
                log.warning(f"Take its export {folder} out of use. It cannot be marked: {error}")
        return model

    def lifted(self) -> Self:
        if self.suspension:
            for folder in self._exports_under(self.suspension):
                mark_folder(folder, None)
        model = self._marked(None) if self.own_suspension else self
        self._notes.remove_suspension()
        return model

    def _marked(self, suspension: Suspension | None) -> Self:
        if self.registered:
            registry, version = self.registered
            registry.mark(version, suspension)
        else:
            mark_folder(self.place, suspension)
        return replace(self, own_suspension=suspension)

    def note_export(self, folder: Path) -> None:
        """Remember where a version's export went, so that a suspension reaches it."""
        if self.registered:
            self._notes.add_export(folder)

    def _exports_under(self, suspension: Suspension | None) -> list[Path]:
        return self._notes.exports_under(suspension) if self.registered else []

    @cached_property
    def _notes(self) -> SuspensionNotes:
        return SuspensionNotes(self.workspace, self.files)

    @contextmanager
    def scrubbed(self) -> Iterator[Self]:
        """A copy without the patients' scores and hashes that an earlier release left in it."""
        from cadsearch.legacy.scrubbing import holds_patients, scrub_model

        with TemporaryDirectory() as scratch:
            files = Path(scratch)
            copy_model(self.files, files)
            (files / SUSPENSION_FILE).unlink(missing_ok=True)  # a lifted one is left empty
            if holds_patients(files):
                scrub_model(files, run_folder(self.workspace, NO_RUN))
            yield replace(self, files=files)

    def origin(self) -> Origin:
        if not self.registered:
            return origin_in(self.files)
        from cadsearch.tracking.lineage import origin_of

        registry, version = self.registered
        return origin_of(registry.store, version)


@contextmanager
def opened(model_uri: str | Path, arguments: Arguments) -> Iterator[StoredModel]:
    find = _in_registry if str(model_uri).startswith("models:") else _in_folder
    with ExitStack() as stack:
        yield find(str(model_uri), arguments[StoreOptions], stack)


def _in_registry(model_uri: str, options: StoreOptions, stack: ExitStack) -> StoredModel:
    from cadsearch.tracking.registry import Registry, uri_of
    from cadsearch.tracking.store import open_store

    registry = Registry(stack.enter_context(open_store(options)))
    version = registry.resolve(model_uri)
    files = registry.files(version, stack)
    return StoredModel(
        uri=uri_of(version),
        version=uri_of(version),
        name=version.name,
        files=files,
        place=files,
        workspace=registry.store.workspace,
        own_suspension=Suspension.read(files / SUSPENSION_FILE),
        registered=(registry, version),
    )


def _in_folder(given: str, options: StoreOptions, stack: ExitStack) -> StoredModel:
    folder = Path(given).expanduser()
    description = folder / SCREENER_FOLDER / "screener.json"
    if not (folder.is_dir() and read_whole(folder, description.is_file)):
        raise InputError(
            "A model URI is models:/NAME@champion, models:/NAME/VERSION, or a folder that "
            f"cadsearch export wrote; got {given!r}."
        )
    files = Path(stack.enter_context(TemporaryDirectory()), folder.resolve().name)
    read_whole(folder, lambda: _copy_afresh(folder, files))
    return StoredModel(
        uri=str(folder),
        version=version_in(files),
        name=files.name,
        files=files,
        place=folder,
        workspace=workspace_of(options),
        own_suspension=Suspension.read(folder / SUSPENSION_FILE),
    )


def _copy_afresh(folder: Path, copy: Path) -> None:
    shutil.rmtree(copy, ignore_errors=True)
    copy_model(folder, copy)
