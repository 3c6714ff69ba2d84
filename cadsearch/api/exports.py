"""A model as a folder that needs no store: MLflow's files, a card and an example request."""

import json
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from cadsearch.errors import InputError
from cadsearch.evaluation.figures import ModelAssessment
from cadsearch.evaluation.records import Origin
from cadsearch.folders import DRAFT_PREFIX, replacing_folder
from cadsearch.legacy import records as legacy
from cadsearch.model_folder import (
    ASSESSMENT_FILE,
    MANIFEST_FILE,
    SCREENER_FOLDER,
    SUSPENSION_FILE,
    VERSION_FILE,
    model_key,
    read_assessment,
)
from cadsearch.reporting.card import EXAMPLE_FILE, card
from cadsearch.screening.screener import Screener
from cadsearch.screening.storage import ModelSummary
from cadsearch.spec.arguments import Call

CARD_FILE = "card.html"


def origin_in(folder: Path) -> Origin:
    """The origin that a model's folder records, or else only the folder's name.

    MLflow can download a model too, and then no card comes with it.
    """
    if not (folder / MANIFEST_FILE).is_file():
        return Origin(name=folder.resolve().name)
    return Origin(**legacy.origin(json.loads((folder / MANIFEST_FILE).read_text())["origin"]))


def predict_command(folder: Path) -> str:
    """The command that uses the folder's model on a file like the one that its sweep read."""
    origin = origin_in(folder)
    summary = ModelSummary.read(folder / SCREENER_FOLDER)
    options: dict[str, Any] = {"data": "NEW_PATIENTS.csv"}
    if origin.training and not origin.calibrated_on:
        options |= origin.training.reading
    if summary.roles.images and summary.roles.images.column:
        options["images"] = "IMAGES"
    if summary.contents.code:
        options["trust"] = True
    return Call(function="predict", subjects=[str(folder)], options=options).command


def claim_folder(target: str | Path, command: str, source: Path, key: str | None = None) -> Path:
    """The path, if it is new, empty, or holds only what the same command wrote there.

    A suspended model may be replaced only by another, as the new one's ``key`` shows.
    """
    folder = Path(target).expanduser()
    if folder.resolve().is_relative_to(source.resolve()):
        raise InputError(f"{command} would write into its input, {source}. Name another folder.")
    if folder.is_file():
        raise InputError(f"{folder} is a file. Name a new or empty folder.")
    replaced = _written_by(command, folder)
    if key and key != model_key(folder):
        replaced.add(SUSPENSION_FILE)
    if others := sorted(set(_files_in(folder)) - replaced):
        raise InputError(
            f"{folder} holds {others[0]}, which {command} did not write, so it is left as it is. "
            "Name a new or empty folder."
        )
    return folder


def write_folder(model: Path, origin: Origin, version: str, folder: Path, command: str) -> None:
    """Replace a claimed folder, whole or not at all, with a model, its card and an example."""
    from cadsearch.tracking.served import renew_signature  # loads MLflow

    try:
        with replacing_folder(folder, MANIFEST_FILE) as draft:
            copy_model(model, draft)
            renew_signature(draft)
            (draft / VERSION_FILE).write_text(version, encoding="utf-8")
            _describe(draft, origin, command)
    except (PermissionError, NotADirectoryError, FileExistsError) as error:
        raise InputError(
            f"Cannot write in {Path(error.filename).parent}: {error.strerror}."
        ) from None


def copy_model(model: Path, folder: Path) -> None:
    """Copy a model's own files. Patients' tables that were put beside an export must not travel."""
    own = _written_by(None, model)
    for name in (name for name in _files_in(model) if name in own or not own):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(model / name, folder / name)


def write_calibrated(
    screener: Screener,
    assessment: ModelAssessment,
    origin: Origin,
    key: str,
    out: str | Path | None,
    source: Path,
) -> Path:
    """Write a calibrated model to ``out``, or else to a folder of its name, and return that.

    Two sites' files may share a name, and so the default folder. Their thresholds must not.
    """
    from cadsearch.tracking.registry import save_model  # loads MLflow

    usual = Path(origin.name)
    if _written_by("calibrate", usual) and origin_in(usual).fingerprint != origin.fingerprint:
        usual = Path(f"{usual}-{origin.fingerprint:.6}")
    folder = claim_folder(out or usual, "calibrate", source)
    with TemporaryDirectory() as scratch:
        model = Path(scratch, "model")
        save_model(screener, assessment, model)
        write_folder(model, origin, f"{origin.name}/{key}", folder, "calibrate")
    return folder


def _describe(folder: Path, origin: Origin, command: str) -> None:
    summary = ModelSummary.read(folder / SCREENER_FOLDER)
    page = card(origin, summary, read_assessment(folder / ASSESSMENT_FILE))
    (folder / CARD_FILE).write_text(page.html(), encoding="utf-8")
    request = {"dataframe_records": [summary.invented_row()]}
    (folder / EXAMPLE_FILE).write_text(json.dumps(request, indent=2))
    files = sorted({*_files_in(folder), MANIFEST_FILE})
    manifest = {"written_by": command, "origin": origin.to_dict(), "files": files}
    (folder / MANIFEST_FILE).write_text(json.dumps(manifest, indent=2))


def _written_by(command: str | None, folder: Path) -> set[str]:
    try:
        manifest = json.loads((folder / MANIFEST_FILE).read_text())
        return set(manifest["files"]) if command in (None, manifest["written_by"]) else set()
    except (OSError, ValueError, LookupError, TypeError):
        return set()


def _files_in(folder: Path) -> list[str]:
    found = (each for each in folder.rglob("*") if each.is_symlink() or not each.is_dir())
    names = (each.relative_to(folder) for each in found)
    return [name.as_posix() for name in names if not name.parts[0].startswith(DRAFT_PREFIX)]
