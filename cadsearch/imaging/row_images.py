"""A cohort with an image for each row, from its own pixels or from files."""

import hashlib
import logging
import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from cadsearch.arrays import Matrix
from cadsearch.data.cohort import PIXELS, Cohort, Note, NoteKind
from cadsearch.data.images import THUMBNAIL_SIDE, Bytes, ImageFormat, Images, Shape, scaled_to
from cadsearch.data.limits import require_memory
from cadsearch.data.roles import IMAGE_ID
from cadsearch.errors import CadsearchError, InputError
from cadsearch.imaging.cache import DIGEST, CachedPixels, ImageCache, ScratchPixels, digest_of
from cadsearch.imaging.dicom import holds_dicom
from cadsearch.imaging.files import in_threads, read_image, with_a_bar
from cadsearch.imaging.headers import Header
from cadsearch.imaging.pictures import PHOTO_SUFFIXES, RASTER_SUFFIXES, NotOnePicture, Picture
from cadsearch.imaging.resizing import fitted, padded, resized
from cadsearch.imaging.sources import FileSource, ImageSource, RegionSource, with_stated_patients
from cadsearch.private_folder import private_folder, unless_unwritable

log = logging.getLogger(__name__)

_PREVIEW: Shape = (1, 32, 32)
_THUMBNAIL: Shape = (1, THUMBNAIL_SIDE, THUMBNAIL_SIDE)
_FILES_TRIED_FOR_COLOUR = 50
_MOST_NAMED = 10
_PIECES = 16  # of a file that is no picture, which are hashed to tell it from others
_PIECE_BYTES = 1 << 18


class _Outcome(NamedTuple):
    """What stays in memory of a file that was read.

    Attributes:
        fault: Why it cannot be used, or "".
        digest: Of its pixels, if it is a usable picture.
        is_picture: False for a volume, a slide or the like, which the model reads itself.
    """

    thumbnail: Matrix | float = np.nan
    fault: str = ""
    digest: bytes = b""
    is_picture: bool = True


_OUTCOME = np.dtype(
    [("thumbnail", "f4", THUMBNAIL_SIDE**2), ("fault", "O"), ("digest", DIGEST), ("picture", "?")]
)


def with_regions(cohort: Cohort, wanted: ImageFormat) -> Cohort:
    """The cohort with its ``roi`` as images."""
    regions = RegionSource(cohort, wanted if wanted.shape else None)
    height, width, channels = (*regions.shape, 1)[:3]
    shape = wanted.shape or (channels, height, width)
    wanted = replace(wanted, shape=shape, stretched=regions.are_stretched)
    count = len(cohort.candidates)
    require_memory(count, math.prod(shape), cohort.name)
    pixels = np.zeros((count, *shape), np.float32)
    faults = np.full(count, "", object)
    for row in range(count):
        try:
            pixels[row] = padded(fitted(regions.read(row), wanted), shape)
        except InputError as error:
            faults[row] = str(error)
    origins = np.arange(count)
    if IMAGE_ID in cohort.candidates:
        codes = pd.factorize(cohort.candidates[IMAGE_ID])[0]
        origins = np.where(codes < 0, -1 - origins, codes)
    return _noting_faults(cohort, Images(pixels, wanted, faults, origins=origins), regions)


def with_files(
    cohort: Cohort, folder: Path, wanted: ImageFormat, column: str, workspace: Path | None = None
) -> Cohort:
    """The cohort with the images that its rows name, and their thumbnails as its pixels.

    Args:
        workspace: The one in whose cache the images are kept. Without one they go with the cohort.
    """
    is_new = wanted.shape is None
    files = FileSource(cohort, folder, for_a_model=not is_new)
    if is_new and wanted.as_paths:
        wanted = replace(wanted, shape=_PREVIEW, column=column)
    elif is_new:
        shape = _common_shape(files.headers, wanted.longest_side)
        wanted = replace(wanted, shape=shape, column=column, padded=True, keeps_extremes=True)
    assert wanted.shape
    paths = np.array([str(path or "") for path in files.paths], object)
    pixels: CachedPixels | ScratchPixels
    if cache := _cache_in(workspace, wanted):
        cache.require_room(filter(None, paths))
        outcomes = _read_all(partial(_read_into_cache, cache, files), files)
        pixels = CachedPixels(cache, paths, outcomes["digest"], partial(_decoded_again, wanted))
    else:
        pixels = ScratchPixels.empty(len(paths), wanted.shape)
        outcomes = _read_all(partial(_read_into_scratch, pixels, wanted, files), files)
    images = Images(pixels, wanted, outcomes["fault"], paths, are_pictures=outcomes["picture"])
    if is_new and not (wanted.as_paths or images.are_usable.any()):
        raise InputError(
            f"No image can be used, such as {files.name(0)}: {images.faults[0]}. For volumes, "
            "slides and other formats, use a learner of your own with 'input: paths'."
        )
    cohort = replace(cohort, views={**cohort.views, PIXELS: outcomes["thumbnail"].copy()})
    return _noting_faults(with_stated_patients(cohort, files), images, files)


def _common_shape(headers: Mapping[Path, Header], longest_side: int) -> Shape:
    """The least shape that holds each of the files, once their longer sides are equal.

    Greys are often saved as colours, so some of the files that may have colour are looked into.
    """
    all_sides = {header.sides for header in headers.values() if all(header.sides)}
    in_colour = [path for path, header in headers.items() if header.is_colour]
    if not all_sides:  # reading them will tell why
        return _PREVIEW
    largest = max(map(max, all_sides))
    longer = min(longest_side, largest)
    if longer < largest:
        log.info(f"Images of {largest:,} pixels are scaled down to an image_size of {longer:,}.")
    height, width = np.max([scaled_to(sides, longer) for sides in all_sides], axis=0).tolist()
    tried = sorted(in_colour)[:: 1 + len(in_colour) // _FILES_TRIED_FOR_COLOUR]
    return 3 if sum(in_threads(_has_colour, tried)) else 1, height, width


def _has_colour(path: Path) -> bool:
    try:
        return read_image(path).has_colour()
    except InputError:
        return False


def _cache_in(workspace: Path | None, wanted: ImageFormat) -> ImageCache | None:
    if workspace:
        with unless_unwritable("the decoded images are not kept"):
            private_folder(workspace)
            return ImageCache(workspace.absolute(), wanted)
    return None


def _read_all(read: Callable[[int], _Outcome], files: FileSource) -> np.ndarray:
    return np.fromiter(with_a_bar("Images", read, files.rows), _OUTCOME)


def _read_into_cache(cache: ImageCache, files: FileSource, row: int) -> _Outcome:
    version = digest_of(files.version(row))  # before the file is read, in case it then changes
    entry = cache.read(files.name(row))
    if entry is not None and entry["version"] == version:
        return _Outcome(entry["thumbnail"].copy(), digest=entry["digest"])
    outcome, pixels = _read_file(files, row, cache.format)
    if pixels is not None:
        cache.write(files.name(row), pixels, outcome.thumbnail, version)
    return outcome


def _read_into_scratch(
    scratch: ScratchPixels, wanted: ImageFormat, files: FileSource, row: int
) -> _Outcome:
    outcome, pixels = _read_file(files, row, wanted)
    if pixels is not None:
        scratch.write(row, pixels)
    return outcome


def _read_file(files: FileSource, row: int, wanted: ImageFormat) -> tuple[_Outcome, Bytes | None]:
    """What came of reading the row's file, and its pixels if it is a usable picture."""
    path = files.paths[row]
    if wanted.as_paths and path and not _is_named_as_a_picture(path):
        return _without_a_picture(path), None
    try:
        image = fitted(files.read(row), wanted)
    except InputError as error:
        if wanted.as_paths and path and isinstance(error, NotOnePicture):
            return _without_a_picture(path), None
        return _Outcome(fault=str(error)), None
    pixels = _in_bytes(image, wanted)
    return _Outcome(_thumbnail(image), digest=digest_of(pixels)), pixels


def _decoded_again(wanted: ImageFormat, path: str) -> Bytes:
    try:
        return _in_bytes(fitted(read_image(Path(path)), wanted), wanted)
    except InputError:  # its text may hold the path, and a trial's error goes to MLflow
        raise CadsearchError("An image file went missing while the sweep ran.") from None


def _thumbnail(image: Matrix) -> Matrix:
    return resized(Picture(image.mean(axis=0), 1), _THUMBNAIL).ravel()


def _in_bytes(image: Matrix, wanted: ImageFormat) -> Bytes:
    assert wanted.shape
    return np.rint(255 * padded(image, wanted.shape)).astype(np.uint8, order="C")


def _is_named_as_a_picture(path: Path) -> bool:
    with suppress(OSError):  # a folder of slices, or a file that cannot be hashed either
        return path.suffix.lower() in RASTER_SUFFIXES + PHOTO_SUFFIXES or holds_dicom(path)
    return False


def _without_a_picture(path: Path) -> _Outcome:
    """The outcome for a file or a folder whose thumbnail is a hash of pieces across it."""
    digest = hashlib.shake_256()
    size = 0
    try:
        parts = sorted(filter(Path.is_file, path.rglob("*"))) if path.is_dir() else [path]
        for part in parts[:: 1 + len(parts) // _PIECES]:
            length = part.stat().st_size
            size += length
            with part.open("rb") as file:
                for start in range(0, length, max(length // _PIECES, _PIECE_BYTES)):
                    file.seek(start)
                    digest.update(file.read(_PIECE_BYTES))
    except OSError as error:
        return _Outcome(fault=str(error.strerror).lower(), is_picture=False)
    if not size:
        return _Outcome(fault="it is empty", is_picture=False)
    noise = np.frombuffer(digest.digest(math.prod(_PREVIEW)), np.uint8).reshape(_PREVIEW)
    return _Outcome(_thumbnail((noise / 255).astype(np.float32)), is_picture=False)


def _noting_faults(cohort: Cohort, images: Images, source: ImageSource) -> Cohort:
    """The cohort with its images. The log names the unusable ones, and a note counts them."""
    faulty = np.flatnonzero(~images.are_usable).tolist()
    for row in faulty[:_MOST_NAMED]:
        log.warning(f"Cannot use {source.name(row)}: {images.faults[row]}")
    if faulty:
        note = f"Images that are unreadable or blank, whose patients go to review: {len(faulty):,}."
        cohort = replace(cohort, notes=(*cohort.notes, Note(NoteKind.IMAGES, note)))
    return replace(cohort, images=images)
