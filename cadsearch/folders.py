"""Replacing a folder whole, and reading one that may be replaced meanwhile."""

import ctypes
import errno
import os
import shutil
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TypeVar

from cadsearch.errors import InputError

Result = TypeVar("Result")

DRAFT_PREFIX = ".draft-"

_AT_FDCWD = -100
_RENAME_EXCHANGE = 2


def drafts_folder(target: Path) -> TemporaryDirectory[str]:
    """A temporary folder beside the target. Any that its killed writers left there are removed.

    Each is named for its host and its process, by which a live writer's is told from theirs.
    """
    host_and_target = os.fsencode(f"{os.uname().nodename}/{target.name}")
    prefix = f"{DRAFT_PREFIX}{zlib.crc32(host_and_target):08x}-"
    for earlier in target.parent.glob(f"{prefix}*"):
        process = earlier.name.removeprefix(prefix).partition("-")[0]
        if not Path("/proc", process).exists():
            shutil.rmtree(earlier, ignore_errors=True)
    return TemporaryDirectory(prefix=f"{prefix}{os.getpid()}-", dir=target.parent)


@contextmanager
def replacing_folder(folder: Path, manifest: str) -> Iterator[Path]:
    """An empty draft, which takes the folder's place in one step once it is complete.

    ``manifest`` names the file by which the folder will be known as one that may be replaced.
    """
    folder = folder.resolve()
    folder.parent.mkdir(parents=True, exist_ok=True)
    must_stay = folder.is_mount() or Path.cwd().is_relative_to(folder)
    is_empty = folder.is_dir() and not any(folder.iterdir())
    was_interrupted = any(folder.glob(f"{DRAFT_PREFIX}*"))
    if is_empty or (must_stay and was_interrupted):
        with _filling(folder, manifest) as draft:
            yield draft
        return
    if must_stay:
        raise InputError(
            f"{folder} would be replaced whole, which the current folder or a mount point cannot "
            "be. Run this from outside it, or name a folder within it."
        )
    with drafts_folder(folder) as scratch:
        draft = Path(scratch, "new")
        draft.mkdir()
        yield draft
        if folder.exists():
            shutil.copymode(folder, draft)
            _exchange(draft, folder)
        else:
            draft.rename(folder)


@contextmanager
def _filling(folder: Path, manifest: str) -> Iterator[Path]:
    """A draft of the contents of a folder that is empty, or whose filling was interrupted.

    The manifest comes in first and the subfolders last, so that what a kill leaves can be replaced
    and does not pass for whole.
    """

    def in_order(place: Path) -> list[Path]:
        return sorted(place.iterdir(), key=lambda entry: (entry.is_dir(), entry.name != manifest))

    leftovers = in_order(folder)
    with TemporaryDirectory(prefix=DRAFT_PREFIX, dir=folder) as scratch:
        draft = Path(scratch, "new")
        draft.mkdir()
        yield draft
        for entry in reversed(leftovers):
            entry.rename(Path(scratch, f"old-{entry.name}"))
        for entry in in_order(draft):
            entry.rename(folder / entry.name)


def _exchange(draft: Path, folder: Path) -> None:
    renameat2 = ctypes.CDLL(None, use_errno=True).renameat2
    if renameat2(_AT_FDCWD, bytes(draft), _AT_FDCWD, bytes(folder), _RENAME_EXCHANGE) == 0:
        return
    code = ctypes.get_errno()
    if code not in (errno.EINVAL, errno.ENOSYS):
        raise OSError(code, os.strerror(code), str(folder))
    # NFS cannot exchange. There the folder is absent for a moment, but is still never a mixture.
    folder.rename(draft.with_name("old"))
    draft.rename(folder)


def read_whole(folder: Path, read: Callable[[], Result]) -> Result:
    """What ``read`` makes of the folder. It is called again if that was replaced meanwhile."""
    while True:
        held = os.open(folder, os.O_RDONLY)  # so that no later folder gets its inode
        try:
            result = read()
            if os.path.samestat(os.fstat(held), folder.stat()):
                return result
        except Exception:
            if os.path.samestat(os.fstat(held), folder.stat()):
                raise
        finally:
            os.close(held)
