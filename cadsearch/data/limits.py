"""Limits far above real use, so that hostile or mistaken input is refused before it does harm."""

import zipfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import Final

from cadsearch.errors import InputError

MAX_COLUMNS: Final = 20_000
MAX_LINE_LENGTH: Final = 32_000_000  # a relational ARFF file holds a whole patient on one line
MAX_ROI_PIXELS: Final = 512 * 512
MAX_EXPANSION: Final = 200
HARMLESS_BYTES: Final = 16_000_000  # so little may expand by any factor
_TRIFLING_BYTES: Final = 1_000_000  # asking whether they are free takes longer than filling them

_OWN_CGROUPS: Final = Path("/proc/self/cgroup")
_CGROUPS: Final = Path("/sys/fs/cgroup")
# The files of a cgroup's limit and usage, and the prefix of the counts that take in those below it.
_VERSION_1: Final = ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_")
_VERSION_2: Final = ("memory.max", "memory.current", "")
_CACHED_FILES: Final = ("active_file", "inactive_file")


def require_columns(count: int, source: str) -> None:
    if count > MAX_COLUMNS:
        raise InputError(
            f"{source} has {count:,} columns, and the limit is {MAX_COLUMNS:,}. "
            "Give each candidate a row of its own, or select fewer features."
        )


def require_roi_size(pixels: int, source: str) -> None:
    if pixels > MAX_ROI_PIXELS:
        raise InputError(
            f"{source} has regions of {pixels:,} pixels, and the limit is {MAX_ROI_PIXELS:,}. "
            "Crop them or scale them down."
        )


def require_modest_expansion(packed: int, unpacked: int, source: str) -> None:
    if unpacked > max(HARMLESS_BYTES, MAX_EXPANSION * packed):
        raise InputError(
            f"{source} unpacks to over {MAX_EXPANSION} times its size, which is the limit. "
            "If you trust the file, save it without compression."
        )


def require_modest_archive(path: Path) -> None:
    with zipfile.ZipFile(path) as archive:
        unpacked = sum(member.file_size for member in archive.infolist())
    require_modest_expansion(path.stat().st_size, unpacked, str(path))


def require_memory(rows: int, columns: int, source: str, rows_held: int = 0) -> None:
    """Refuse a cohort that cannot be held twice, as sorting it needs."""
    row_bytes = 4 * columns + 64
    require_bytes(2 * rows * row_bytes, source, held=rows_held * row_bytes)


def require_bytes(needed: int, source: str, held: int = 0) -> None:
    if needed > _TRIFLING_BYTES and needed > (free := free_memory() + held):
        raise InputError(
            f"{source} needs about {needed / 1e9:,.1f} GB of memory, and {free / 1e9:,.1f} GB is "
            "free. Raise the job's memory limit, use a larger machine, or give fewer rows or "
            "columns."
        )


def free_memory() -> int:
    """The bytes that this process may still take, within the machine's, its own and its cgroups'.

    ``ulimit`` sets the second kind of limit. Slurm and containers set the third.
    """
    import psutil  # needed only for large tables

    free = [psutil.virtual_memory().available, *_left_to_cgroups()]
    process = psutil.Process()
    used = process.memory_info()
    for kind, taken in ((psutil.RLIMIT_AS, used.vms), (psutil.RLIMIT_DATA, used.data)):
        if (limit := process.rlimit(kind)[0]) != psutil.RLIM_INFINITY:
            free.append(limit - taken)
    return max(min(free), 0)


def _left_to_cgroups() -> Iterator[int]:
    """What the process's cgroup has left, and each above it. Cached files would give way."""
    for folder, (limit_file, usage_file, prefix) in _cgroups():
        with suppress(OSError, ValueError):  # it is out of sight, or its limit is "max"
            limit = int((folder / limit_file).read_text())
            usage = int((folder / usage_file).read_text())
            stat = dict(map(str.split, (folder / "memory.stat").read_text().splitlines()))
            cached = sum(int(stat.get(prefix + name, 0)) for name in _CACHED_FILES)
            yield limit - usage + cached


def _cgroups() -> Iterator[tuple[Path, tuple[str, str, str]]]:
    """The folders of those cgroups, each with its version's names.

    Slurm limits a job above the cgroup of its task. A container sees its own at the top.
    """
    lines = _OWN_CGROUPS.read_text().splitlines() if _OWN_CGROUPS.exists() else []
    for line in lines:
        _, controllers, path = line.split(":", 2)
        if not controllers or "memory" in controllers.split(","):
            own = PurePosixPath(path.lstrip("/"))
            for group in (own, *own.parents):
                yield _CGROUPS / controllers / group, _VERSION_1 if controllers else _VERSION_2
