"""The private folder: ``.cadsearch/`` in a workspace, which only its owner can read.

It holds whatever describes single patients, and never goes to MLflow or into an export. Only the
driver writes to it. Losing it loses no finished trial and no registered model.
"""

from contextlib import suppress
from pathlib import Path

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


def sweep_folder(workspace: Path, run_id: str) -> Path:
    """Where one sweep's part of the private folder lies. It may not exist."""
    return workspace / _NAME / "sweeps" / run_id
