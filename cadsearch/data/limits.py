"""Limits far above real use, so that hostile or mistaken input is refused before it does harm."""

import zipfile
from pathlib import Path
from typing import Final

import psutil

from cadsearch.errors import InputError

MAX_COLUMNS: Final = 20_000
MAX_LINE_LENGTH: Final = 32_000_000  # a relational ARFF file holds a whole patient on one line
MAX_ROI_PIXELS: Final = 512 * 512
MAX_EXPANSION: Final = 200
HARMLESS_BYTES: Final = 16_000_000  # so little may expand by any factor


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
    needed = 2 * rows * row_bytes
    free = psutil.virtual_memory().available + rows_held * row_bytes
    if needed > free:
        raise InputError(
            f"{source} needs about {needed / 1e9:,.1f} GB of memory, and {free / 1e9:,.1f} GB is "
            "free. Use a larger machine, or fewer rows or columns."
        )
