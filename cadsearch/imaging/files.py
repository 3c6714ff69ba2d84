"""Reading an image file of any format, and finding the images in a folder.

An image's id is its path in that folder, without the suffix.
"""

import logging
import os
import re
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path, PurePosixPath
from typing import Final, TypeVar

import numpy as np
from joblib import Parallel, delayed
from PIL import Image, ImageFile

from cadsearch.environment import usable_cores
from cadsearch.errors import InputError, listed
from cadsearch.imaging.dicom import DICOM_SUFFIXES, holds_dicom, read_dicom
from cadsearch.imaging.pictures import (
    PHOTO_SUFFIXES,
    RASTER_SUFFIXES,
    NotOnePicture,
    Picture,
    holds_raster,
    read_raster,
    too_large,
)
from cadsearch.progress import bar_maker

log = logging.getLogger(__name__)

_VOLUMES_AND_SLIDES = (".nii", ".nii.gz", ".nrrd", ".mha", ".mhd", ".mgz", ".svs", ".ndpi", ".mrxs")
OVERLAY_SUFFIX: Final = ".overlay.png"
_NEVER_VIEWS = (OVERLAY_SUFFIX, "dicomdir")
_DOCUMENTS = (".txt", ".csv", ".xlsx", ".parquet", ".json", ".md")
_SUFFIXES = DICOM_SUFFIXES + RASTER_SUFFIXES + PHOTO_SUFFIXES
_NUMBER = re.compile(r"\d+")
_MOST_READERS = 8  # each holds one whole image

Given = TypeVar("Given")
Found = TypeVar("Found")


def read_image(path: Path) -> Picture:
    """The picture in an image file.

    Any failure is an ``InputError`` whose text completes "Cannot read the file: ".
    """
    if path.name.lower().endswith(_VOLUMES_AND_SLIDES):
        raise InputError(
            "volumes and slides are not read. A model of your own gets their paths under "
            "'input: paths'"
        )
    try:
        with warnings.catch_warnings(action="ignore"):  # on odd tags, which may quote a patient
            picture = read_dicom(path) if holds_dicom(path) else read_raster(path)
    except NotOnePicture:
        raise
    except Image.DecompressionBombError as error:
        raise too_large() from error
    except Image.UnidentifiedImageError as error:
        raise InputError("it is damaged, or in a format that is not read") from error
    except Exception as error:  # decoders raise all kinds of errors on a damaged file
        raise InputError(" ".join(str(error).split()) or type(error).__name__) from error
    if not np.isfinite(picture.pixels).all():
        raise InputError("some of its pixels are not finite numbers")
    return picture


def in_threads(read: Callable[[Given], Found], items: Iterable[Given]) -> Iterator[Found]:
    """What is read of each item, in their order, by several threads."""
    pool = Parallel(min(usable_cores(), _MOST_READERS), backend="threading", return_as="generator")
    # Many training scripts set this, and Pillow then makes up the rest of a file that is cut short.
    as_set = ImageFile.LOAD_TRUNCATED_IMAGES
    ImageFile.LOAD_TRUNCATED_IMAGES = False
    try:
        with warnings.catch_warnings():  # the readers silence them, and threads could leave them so
            yield from pool(map(delayed(read), items))
    finally:
        ImageFile.LOAD_TRUNCATED_IMAGES = as_set


def with_a_bar(
    title: str, read: Callable[[Given], Found], items: Sequence[Given]
) -> Iterator[Found]:
    with bar_maker.get()(title) as update:
        for done, found in enumerate(in_threads(read, items), start=1):
            update(done, len(items))
            yield found


def find_images(source: Path, *, may_be_none: bool = False) -> dict[str, Path]:
    """Every image in or below ``source``, which may also be one image, in order of id."""
    if not source.exists():
        raise InputError(f"{source} does not exist. Give a folder of images.")
    root = source if source.is_dir() else source.parent
    names, skipped = list_images(source)
    images: dict[str, Path] = {}
    for name in names:
        twin = images.setdefault(without_suffix(name), root / name)
        if twin != root / name:
            raise InputError(f"{twin} and {root / name} would have the same image id. Rename one.")
    if not (images or may_be_none):
        raise InputError(f"{source} holds no PGM, PNG, TIFF, JPEG or DICOM image.")
    if images:
        warn_of("Files of no known image format were skipped", skipped)
    return dict(sorted(images.items()))


def list_images(source: Path) -> tuple[list[str], list[str]]:
    """The images and the unknown files in or below ``source``, by their paths from its folder.

    A file that is numbered like an image, as IM0002 is like IM0001, is taken for a damaged one.
    """
    root = source if source.is_dir() else source.parent
    files = sorted(files_below(source)) if source.is_dir() else [source]
    forms = {path: _NUMBER.sub("0", path.name) for path in files}
    of_images = {forms[path] for path in files if is_image(path)}
    images = []
    unknown = []
    for path in files:
        if forms[path] in of_images:
            images.append(path.relative_to(root).as_posix())
        elif not path.name.lower().endswith(_DOCUMENTS):
            unknown.append(path.relative_to(root).as_posix())
    return images, unknown


class ImageNames:
    """A look-up of images by the names that a table gives them.

    A table names an image by its id, or by any unambiguous ending of its path.
    """

    def __init__(self, images: Mapping[str, Path], named_in: str) -> None:
        self._images = images
        self._named_in = named_in
        self._endings = defaultdict(list)
        for image, path in images.items():
            parts = PurePosixPath(without_suffix(path.absolute().as_posix()).casefold()).parts
            for start in range(len(parts)):
                self._endings[parts[start:]].append(image)

    def id_of(self, written: str) -> str:
        """The id of the image of that name, or the id that it would have if there is none."""
        name = without_suffix(written.replace("\\", "/").removeprefix("./"))
        ending = PurePosixPath(name.casefold()).parts
        matches = [name] if name in self._images else self._endings.get(ending, [name])
        if len(matches) > 1:
            raise InputError(
                f"In {self._named_in}, {written!r} could be any of {listed(matches, 5)}. "
                "Give its path from the image folder."
            )
        return matches[0]


def without_suffix(name: str) -> str:
    """The name without an image format's suffix.

    Any other suffix stays, because DICOM files are often named like 1.2.840.7.
    """
    stem, dot, suffix = name.rpartition(".")
    return stem if (dot + suffix).lower() in _SUFFIXES else name


def warn_of(what: str, names: Sequence[str]) -> None:
    """If there are any names, log a warning that gives the first few."""
    if names:
        log.warning("%s: %s.", what, listed(names, 5))


def files_below(root: Path) -> Iterator[Path]:
    """The files in a folder and below it, but for hidden ones, overlays and DICOM's index."""

    def refuse(error: OSError) -> None:
        raise InputError(f"Cannot list {error.filename}: {error.strerror}.")

    visited = set()
    for folder, subfolders, names in os.walk(root, onerror=refuse, followlinks=True):
        place = Path(folder).resolve()
        if place in visited:
            subfolders.clear()
            continue
        visited.add(place)
        subfolders[:] = sorted(name for name in subfolders if not name.startswith("."))
        for name in names:
            if not name.startswith(".") and not name.lower().endswith(_NEVER_VIEWS):
                yield Path(folder, name)


def is_image(path: Path) -> bool:
    """Whether a file starts as an image does, or is named as one and so may be a damaged one.

    That takes in formats which are not read. Such a view must be reported, and not passed over.
    """
    if path.suffix.lower() in _SUFFIXES:
        return True
    if path.exists() and not path.is_file():  # opening a pipe would wait for ever
        return False
    try:
        return holds_raster(path) or holds_dicom(path)
    except OSError:
        return True
