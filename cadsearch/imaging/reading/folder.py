"""The images in a folder, and the id of each: its path there, without the suffix."""

import logging
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Final

from cadsearch.errors import InputError
from cadsearch.imaging.reading.mammogram import DICOM_SUFFIXES, OTHER_SUFFIXES, holds_dicom

OVERLAY_SUFFIX: Final = ".overlay.png"
_NEVER_IMAGES = (OVERLAY_SUFFIX, "dicomdir", ".txt", ".csv", ".xlsx", ".parquet", ".json", ".md")

logger = logging.getLogger("cadsearch")


def find_images(source: Path) -> dict[str, Path]:
    """Every image in or below ``source``, which may also be one image, in order of id."""
    if not source.exists():
        raise InputError(f"{source} does not exist. Give a folder of mammograms.")
    root, files = (source, _files_below(source)) if source.is_dir() else (source.parent, [source])
    images: dict[str, Path] = {}
    skipped = []
    for path in files:
        name = path.relative_to(root).as_posix()
        if not _is_image(path):
            skipped.append(name)
        elif (twin := images.setdefault(without_suffix(name), path)) != path:
            raise InputError(f"{twin} and {path} would have the same image id. Rename one.")
    if not images:
        raise InputError(f"{source} holds no PGM, PNG, TIFF, JPEG or DICOM image.")
    if skipped:
        logger.warning("Files of no known image format were skipped: %s.", some_of(skipped))
    return dict(sorted(images.items()))


def without_suffix(name: str) -> str:
    """Only an image format's suffix goes: DICOM files are often named like 1.2.840.7."""
    stem, dot, suffix = name.rpartition(".")
    return stem if (dot + suffix).lower() in DICOM_SUFFIXES + OTHER_SUFFIXES else name


def some_of(names: Sequence[str], most: int = 5) -> str:
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


def _files_below(root: Path) -> list[Path]:
    def refuse(error: OSError) -> None:
        raise InputError(f"Cannot list {error.filename}: {error.strerror}.")

    files, visited = [], set()
    for folder, subfolders, names in os.walk(root, onerror=refuse, followlinks=True):
        if (place := Path(folder).resolve()) in visited:
            subfolders.clear()
            continue
        visited.add(place)
        subfolders[:] = sorted(name for name in subfolders if not name.startswith("."))
        files += [
            Path(folder, name)
            for name in sorted(names)
            if not name.startswith(".") and not name.lower().endswith(_NEVER_IMAGES)
        ]
    return files


def _is_image(path: Path) -> bool:
    try:
        return path.suffix.lower() in OTHER_SUFFIXES or holds_dicom(path)
    except OSError:
        return True  # it may be one, so it must be reported as unreadable
