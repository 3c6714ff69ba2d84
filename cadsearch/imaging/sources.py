"""Where the rows' images come from: the cohort's own pixels, or the files that its rows name.

Both sources give, for a row's position, its image's ``name``, a ``version`` that changes when the
image does, and its picture. Where there is none, ``read`` raises an ``InputError`` that says why.
"""

import math
import os
from dataclasses import replace
from functools import cached_property
from pathlib import Path, PureWindowsPath

import numpy as np
import pandas as pd

from cadsearch.arrays import UNLABELLED
from cadsearch.data.cohort import DETECT, PIXELS, ROI_SHAPE, WINDOWS, Cohort
from cadsearch.data.images import STATED_PATIENT, ImageFormat, Shape
from cadsearch.data.roles import IMAGE_ID, ROI
from cadsearch.errors import InputError, listed
from cadsearch.imaging.dicom import has_window
from cadsearch.imaging.files import ImageNames, files_below, find_images, read_image, with_a_bar
from cadsearch.imaging.headers import Header, read_header
from cadsearch.imaging.pictures import Picture
from cadsearch.imaging.regions import DESCRIPTOR_NAMES
from cadsearch.imaging.roster import stated_patients, unless_everybodys


class RegionSource:
    """The source of images that are held in a cohort's own pixels.

    Args:
        stored: A model's format, if it is that model's images that are read.

    Attributes:
        shape: Height and width, and then the channels if there are any.
        rows: Those that have pixels.
        preprocessing: What is done to every image first, in words.
    """

    def __init__(self, cohort: Cohort, stored: ImageFormat | None = None) -> None:
        if not cohort.views.get(PIXELS, np.empty(0)).size:
            raise InputError(
                f"{cohort.name} has no {ROI!r} column of pixels. If it names image files, pass "
                "--images FOLDER --image-column NAME."
            )
        self._pixels = cohort.views[PIXELS]
        self.shape = _region_shape(cohort, stored.shape if stored else None)
        self.rows = [row for row, pixels in enumerate(self._pixels) if np.isfinite(pixels).all()]
        # A region of a mammogram spans few of its greys. Version 1 of detect left no record.
        is_detected = DETECT in dict(cohort.provenance) or set(DESCRIPTOR_NAMES) <= set(
            cohort.feature_names
        )
        self.are_stretched = stored.stretched if stored else is_detected
        self.preprocessing = ", each region stretched" if self.are_stretched else ""

    def name(self, row: int) -> str:
        return f"region {row + 1}"

    def version(self, row: int) -> bytes:
        return self._pixels[row].tobytes()

    def read(self, row: int) -> Picture:
        if not np.isfinite(self._pixels[row]).all():
            raise InputError("it lacks pixels")
        return Picture(self._pixels[row].reshape(self.shape), None if self.are_stretched else 1)


class FileSource:
    """The source of images that are files, named by a cohort's rows.

    A name is a path from the folder. Unless most names are, it may also be as much of the end of
    one as tells it apart. Otherwise a missing image could be taken from, say, a folder of masks.

    Args:
        for_a_model: A name that is unclear, or names that are all unknown, then raise no error.
            Their patients go to review, and the error would name other patients' files.
    """

    def __init__(self, cohort: Cohort, folder: Path, *, for_a_model: bool = False) -> None:
        self._folder = folder.absolute()
        self._cohort = cohort.name
        self._written = cohort.candidates[IMAGE_ID].fillna("").tolist()
        self._lines = cohort.candidates["row"].tolist()
        self.rows = list(range(len(self._written)))
        self.paths = [self._folder / name if name else None for name in self._written]
        lost = [row for row, path in enumerate(self.paths) if path and not _exists(path)]
        by_ending = 2 * len(lost) > sum(map(bool, self._written))
        for row in lost:
            self.paths[row] = None
            try:
                self.paths[row] = self._listed_as(self._written[row], by_ending=by_ending)
            except InputError:
                if not for_a_model:
                    raise
        if not (any(self.paths) or for_a_model):
            held = listed(list(self._listed[0]), 3) or "other files"
            raise InputError(
                f"{cohort.name} lists {listed(self._written, 3)}, but {folder} holds none of "
                f"them, only {held}. Check --images and --image-column."
            )

    @property
    def preprocessing(self) -> str:
        return WINDOWS if any(has_window(path) for path in self.paths if path) else ""

    @cached_property
    def headers(self) -> dict[Path, Header]:
        paths = list(filter(None, self.paths))
        return dict(zip(paths, with_a_bar("Image headers", _header_of, paths), strict=True))

    def name(self, row: int) -> str:
        return str(self.paths[row] or self._written[row] or f"row {self._lines[row] + 1}")

    def version(self, row: int) -> bytes:
        path = self.paths[row]
        if not path or not path.exists():
            return b""
        status = path.stat()
        changed = status.st_mtime_ns, status.st_ctime_ns  # some disks keep only one of the two
        return repr((path.resolve(), status.st_size, changed)).encode()

    def read(self, row: int) -> Picture:
        if path := self.paths[row]:
            return read_image(path)
        raise InputError("it is not in the folder" if self._written[row] else "it names no image")

    def _listed_as(self, name: str, *, by_ending: bool) -> Path | None:
        """The image whose path the name gives with another suffix or case, or by its end."""
        images, names = self._listed
        image = names.id_of(name)
        depth = len(PureWindowsPath(name).parts)
        return images.get(image) if by_ending or image.count("/") + 1 <= depth else None

    @cached_property
    def _listed(self) -> tuple[dict[str, Path], ImageNames]:
        images = find_images(self._folder, may_be_none=True)
        return images, ImageNames(images, named_in=self._cohort)


ImageSource = RegionSource | FileSource


def with_stated_patients(cohort: Cohort, files: FileSource) -> Cohort:
    """The cohort with the patient whom each row's file names, whatever its own ids say.

    Without labels there is no figure to flatter, so no header is read.
    """
    if (cohort.patient_labels == UNLABELLED).all():
        return cohort
    by_file = stated_patients({path.as_posix(): each for path, each in files.headers.items()})
    stated = pd.Series([by_file[path.as_posix()] if path else "" for path in files.paths])
    stated = unless_everybodys(stated, pd.Series(cohort.visits.persons[cohort.candidate_patients]))
    if not stated.any():
        return cohort
    column = {STATED_PATIENT: stated.mask(stated == "").to_numpy()}
    return replace(cohort, candidates=cohort.candidates.assign(**column))


def _header_of(path: Path) -> Header:
    """That of a file, or of the first in a folder of slices."""
    return read_header(min(files_below(path), default=path) if path.is_dir() else path)


def _exists(path: Path) -> bool:
    return os.path.exists(path)  # noqa: PTH110, since Path.exists raises on a name that is too long


def _region_shape(cohort: Cohort, expected: Shape | None) -> tuple[int, ...]:
    """The shape of the cohort's regions.

    A table holds a region as a flat list, which is taken for a square unless its shape is recorded
    or is the ``expected`` one.
    """
    values = cohort.views[PIXELS].shape[1]
    shapes: list[tuple[int, ...]]
    if stated := dict(cohort.provenance).get(ROI_SHAPE):
        shapes = [tuple(map(int, stated.split("×")))]
    else:
        shapes = [(*expected[1:], expected[0])] if expected else []
        grey_side = math.isqrt(values)
        colour_side = math.isqrt(values // 3)
        shapes += [(grey_side, grey_side), (colour_side, colour_side, 3)]
    for shape in shapes:
        if math.prod(shape) == values and len(shape) > 1 and shape[2:] in ((), (1,), (3,)):
            return shape
    raise InputError(
        f"The regions of {cohort.name} have {stated or values} values, so they are no flat images "
        "in grey or in RGB. Save them as files, and pass --images."
    )
