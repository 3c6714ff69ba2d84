"""What a workspace notes of a model, so that a suspension reaches the model's other copies."""

import hashlib
import os
from contextlib import suppress
from pathlib import Path

from cadsearch.data.writing import replacing
from cadsearch.model_folder import SUSPENSION_FILE, Suspension, model_key
from cadsearch.private_folder import (
    NO_RUN,
    private_file,
    private_files,
    run_folder,
    unless_unwritable,
)


class SuspensionNotes:
    """One model's suspension and the places of its exports, in a workspace's private folder."""

    def __init__(self, workspace: Path, model_files: Path) -> None:
        key = model_key(model_files)
        self._workspace = workspace
        self._suspension = run_folder(workspace, NO_RUN) / f"{key}-{SUSPENSION_FILE}"
        self._exports = run_folder(workspace, NO_RUN) / f"{key}-exports"

    def suspension(self) -> Suspension | None:
        notes = private_files(self._workspace, self._suspension.name)
        return next(map(Suspension.read, notes), None)

    def add_suspension(self, suspension: Suspension) -> None:
        consequence = "the suspension is not noted there"
        with unless_unwritable(consequence), private_file(self._suspension) as draft:
            draft.write_text(suspension.model_dump_json(), encoding="utf-8")

    def remove_suspension(self) -> None:
        for note in private_files(self._workspace, self._suspension.name):
            note.unlink()

    def add_export(self, folder: Path) -> None:
        path = folder.resolve()
        if self._workspace.is_relative_to(path):  # the note would lie inside the export
            return
        if path.is_relative_to(self._workspace):  # a workspace may be moved or copied
            path = path.relative_to(self._workspace)
        # By the export's own key, which scrubbing may have changed.
        note = self._exports / f"{hashlib.sha256(bytes(path)).hexdigest()}.{model_key(folder)}"
        with unless_unwritable("a suspension would miss this export"), private_file(note) as draft:
            draft.write_bytes(bytes(path))

    def exports_under(self, suspension: Suspension | None) -> list[Path]:
        """The folders that still hold an export of the model, and have that suspension."""
        folders = {}
        with suppress(OSError):  # nothing was exported, or the folder is another user's
            for note in sorted(self._exports.iterdir()):
                folders[note] = self._workspace / os.fsdecode(note.read_bytes())
        return [
            folder
            for note, folder in folders.items()
            if note.suffix == f".{model_key(folder)}"
            and Suspension.read(folder / SUSPENSION_FILE) == suspension
        ]


def mark_folder(folder: Path, suspension: Suspension | None) -> None:
    """Write the suspension into a model's folder, or take the one that is there out."""
    if suspension:
        with replacing(folder / SUSPENSION_FILE) as draft:
            draft.write_text(suspension.model_dump_json(), encoding="utf-8")
    else:
        (folder / SUSPENSION_FILE).unlink()
