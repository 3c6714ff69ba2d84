"""The private folder: ``.cadsearch/`` in a workspace, which only its owner can read.

It holds whatever describes single patients, and never goes to MLflow or into an export. Workers
write only decoded images to it. Losing it loses no finished trial and no registered model.
"""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from uuid import uuid4

log = logging.getLogger(__name__)

NO_RUN = "folders"  # in place of a run's id, for a model that is in a folder and in no store

_NAME = ".cadsearch"


def private_folder(workspace: Path) -> Path:
    """The workspace's private folder, which is created if need be."""
    folder = workspace / _NAME
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    folder.chmod(0o700)  # a copy of a workspace may have other permissions
    # git, and Ray when it uploads a working directory, then leave the folder out.
    with suppress(FileExistsError), (folder / ".gitignore").open("x") as rules:
        rules.write("*\n")
    return folder


def run_folder(workspace: Path, run_id: str) -> Path:
    """Where an MLflow run's part of the private folder lies. It may not exist."""
    return workspace / _NAME / "runs" / run_id


def image_folder(workspace: Path) -> Path:
    """Where the decoded images lie, which all sweeps share. It may not exist."""
    return workspace / _NAME / "images"


def private_files(workspace: Path, name: str) -> list[Path]:
    """The files of that name, in whichever run's part. None is found in another user's folder."""
    try:
        parts = sorted((workspace / _NAME / "runs").iterdir())
    except OSError:
        return []
    return [part / name for part in parts if Path(name).name == name and (part / name).is_file()]


@contextmanager
def private_file(file: Path) -> Iterator[Path]:
    """A place to write, which becomes that file of a private folder once it is whole."""
    private_folder(next(folder.parent for folder in file.parents if folder.name == _NAME))
    file.parent.mkdir(parents=True, exist_ok=True)
    draft = file.with_name(f"draft-{uuid4().hex}-{file.name}")
    draft.touch(mode=0o600)
    try:
        yield draft
        draft.replace(file)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def unless_unwritable(consequence: str) -> Iterator[None]:
    """Go on without the private folder. With a team's server, the workspace may be read-only."""
    try:
        yield
    except OSError as error:
        log.warning(
            f"Cannot write in the private folder ({error.strerror}), so {consequence}. To mend "
            "that, name a --workspace that you can write in."
        )
