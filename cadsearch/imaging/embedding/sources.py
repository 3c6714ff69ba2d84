"""Each row's image, from the cohort's pixels or a file, as the square that a backbone takes."""

import math
from pathlib import Path
from typing import Final, Protocol

import numpy as np
from PIL import Image

from cadsearch.arrays import Matrix
from cadsearch.data.cohort import PIXELS, Cohort
from cadsearch.data.parsing.roles import IMAGE_ID, ROI
from cadsearch.data.provenance import DETECT, ROI_SHAPE
from cadsearch.errors import InputError
from cadsearch.imaging.detection.descriptors import NAMES
from cadsearch.imaging.reading.files import read_image
from cadsearch.imaging.reading.folder import ImageNames, find_images, some_of
from cadsearch.imaging.reading.picture import Picture
from cadsearch.imaging.reading.raster import PHOTO_SUFFIXES

_SMALL, _LARGE = 112, 224  # both suit patches of 14 and of 16 pixels
_STRETCHED: Final = ", each region stretched"

_STRETCH_PERCENTILES: Final = (1, 99.5)


class Source(Protocol):
    """Images by the position of their row in the cohort.

    Attributes:
        rows: Those that should have an image.
        usual_size: The side to embed at, unless another is asked for.
        preprocessing: What is done to every image first, in words.
    """

    rows: list[int]
    usual_size: int
    preprocessing: str

    def name(self, row: int) -> str: ...

    def version(self, row: int) -> bytes:
        """Bytes that change when the image does."""

    def read(self, row: int) -> Picture:
        """The row's picture. If there is none, an ``InputError`` gives the reason."""


class Regions:
    """The source of images that are held in a cohort's own pixels."""

    def __init__(self, cohort: Cohort) -> None:
        if not cohort.views.get(PIXELS, np.empty(0)).size:
            raise InputError(
                f"{cohort.name} has no {ROI!r} column of pixels. If it names image files, pass "
                "--images FOLDER --image-column NAME."
            )
        self._pixels = cohort.views[PIXELS]
        self._shape = _region_shape(cohort)
        self.rows = [row for row, pixels in enumerate(self._pixels) if np.isfinite(pixels).all()]
        self.usual_size = _SMALL if max(self._shape) <= _SMALL else _LARGE
        # A region of a mammogram spans few of its greys. Version 1 of detect left no record.
        is_detected = DETECT in dict(cohort.provenance) or set(NAMES) <= set(cohort.feature_names)
        self.preprocessing = _STRETCHED if is_detected else ""

    def name(self, row: int) -> str:
        return f"region {row + 1}"

    def version(self, row: int) -> bytes:
        return self._pixels[row].tobytes()

    def read(self, row: int) -> Picture:
        return Picture(self._pixels[row].reshape(self._shape), None if self.preprocessing else 1)


class Files:
    """The source of images that are files in a folder, named by a cohort's rows."""

    usual_size = _LARGE
    preprocessing = ""

    def __init__(self, cohort: Cohort, folder: Path) -> None:
        images = find_images(folder, more_suffixes=PHOTO_SUFFIXES)
        names = ImageNames(images, named_in=cohort.name)
        self._written = cohort.candidates[IMAGE_ID].fillna("").tolist()
        self._lines = cohort.candidates["row"].tolist()
        self._paths = [images.get(names.id_of(name)) if name else None for name in self._written]
        self.rows = list(range(len(self._paths)))
        if not any(self._paths):
            raise InputError(
                f"{cohort.name} lists {some_of(self._written, 3)}, but {folder} holds none of "
                f"them, only {some_of(list(images), 3)}. Check --images and --image-column."
            )

    def name(self, row: int) -> str:
        return str(self._paths[row] or self._written[row] or f"row {self._lines[row] + 1}")

    def version(self, row: int) -> bytes:
        path = self._paths[row]
        if not path or not path.exists():
            return b""
        status = path.stat()
        return repr((path.absolute(), status.st_size, status.st_ctime_ns)).encode()

    def read(self, row: int) -> Picture:
        if path := self._paths[row]:
            return read_image(path)
        raise InputError("it is not in the folder" if self._written[row] else "it names no image")


def _region_shape(cohort: Cohort) -> tuple[int, ...]:
    """The shape of the cohort's regions.

    A table holds a region as a flat list, which is taken for a square unless its shape is recorded.
    """
    values = cohort.views[PIXELS].shape[1]
    if stated := dict(cohort.provenance).get(ROI_SHAPE):
        shapes = [tuple(map(int, stated.split("×")))]
    else:
        shapes = [(math.isqrt(values),) * 2, (*(math.isqrt(values // 3),) * 2, 3)]
    for shape in shapes:
        if math.prod(shape) == values and len(shape) > 1 and shape[2:] in ((), (1,), (3,)):
            return shape
    raise InputError(
        f"The regions of {cohort.name} have {stated or values} values, so they are no flat images "
        "in grey or in RGB. Save them as files, and pass --images."
    )


def as_square(picture: Picture, size: int) -> Matrix:
    """The picture as a square in red, green and blue, from 0 to 1.

    The whole picture is resized, because a crop could lose a lesion.

    One that has no white of its own is stretched over its range.
    """
    pixels = np.atleast_3d(picture.pixels)
    black, white = (
        (0, picture.white) if picture.white else np.percentile(pixels, _STRETCH_PERCENTILES)
    )
    if white == black:  # all but a speck is flat
        black, white = pixels.min(), pixels.max()
    planes = [
        Image.fromarray(plane).resize((size, size), Image.Resampling.BICUBIC)
        for plane in np.moveaxis(pixels, -1, 0)
    ]
    scaled = (np.array(planes) - black) / (white - black or 1)
    return np.broadcast_to(scaled.clip(0, 1), (3, size, size)).astype(np.float32)
