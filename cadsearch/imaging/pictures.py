"""What every image file is read into, and the reader of PGM, PNG, TIFF, JPEG and the like."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Final

import imagecodecs
import numpy as np
import tifffile
from numpy.typing import NDArray
from PIL import Image, ImageOps, ImageSequence
from PIL.ExifTags import Base as Tag
from PIL.TiffImagePlugin import TiffImageFile

from cadsearch.data.images import Sides
from cadsearch.errors import InputError

MAX_PIXELS: Final = 80_000_000
_LUMA: Final = np.array([299, 587, 114], np.float32)  # ITU-R BT.601

Spacing = tuple[float, float]

RASTER_SUFFIXES: Final = (".pgm", ".png", ".tif", ".tiff", ".jpg", ".jpeg")
PHOTO_SUFFIXES: Final = (".bmp", ".webp")

_RASTER_START: Final = re.compile(
    rb"""\x89PNG | \xff\xd8\xff | II[*+]\0 | MM\0[*+] | BM.{4}\0{4} | RIFF.{4}WEBP | GIF8[79]a
    | P[56] (\s+ (\#[^\n]*\s+)* \d+){3} \s  # PGM and PPM
    | \0\0\0\x0c(jP|JXL) | \xff\x4f\xff\x51  # JPEG 2000 and JPEG XL
    | .{4}ftyp(hei[cx]|mif1|avif)""",
    re.DOTALL | re.VERBOSE,
)
_FORMATS: Final = ("PPM", "PNG", "TIFF", "JPEG", "BMP", "WEBP")
_THUMBNAIL_SIDE: Final = 512
_PNG_DEPTH_AT: Final = 24  # the byte of the file that gives the bits per sample
_UPRIGHT: Final[dict[int, Callable[[NDArray[Any]], NDArray[Any]]]] = {  # by EXIF's orientation
    2: np.fliplr,
    3: partial(np.rot90, k=2),
    4: np.flipud,
    5: lambda pixels: pixels.swapaxes(0, 1),
    6: partial(np.rot90, k=-1),
    7: lambda pixels: np.rot90(pixels, 2).swapaxes(0, 1),
    8: np.rot90,
}


class NotOnePicture(InputError):
    """The error for a file that may be sound, but is a volume or a slide."""


@dataclass(frozen=True, eq=False)
class Picture:
    """An image as a viewer shows it.

    Attributes:
        pixels: Rows by columns, and by red, green and blue if in colour. Black is 0 or darkest.
        white: The value of white, or None where a viewer has to choose one.
        spacing: Millimetres of the patient per pixel, down and across, if the file states them.
    """

    pixels: NDArray[np.float32]
    white: float | None = None
    spacing: Spacing | None = None

    def has_colour(self) -> bool:
        return self.pixels.ndim == 3 and bool(np.ptp(self.pixels, axis=2).any())

    def grey(self) -> NDArray[np.float32]:
        if self.pixels.ndim == 2:
            return self.pixels
        return np.dot(self.pixels, _LUMA) / np.float32(_LUMA.sum())


def check_size(height: int, width: int, frames: int) -> None:
    if frames > 1:
        raise NotOnePicture(f"it has {frames} frames; save each view as a file of its own")
    if height * width > MAX_PIXELS:
        raise too_large()


def too_large() -> InputError:
    return NotOnePicture(f"it has more than {MAX_PIXELS // 10**6} million pixels; scale it down")


def holds_raster(path: Path) -> bool:
    """Whether the file starts as an image of another format does, be that one that is not read."""
    return bool(_RASTER_START.match(start_of(path)))


def start_of(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(256)


def read_raster(path: Path) -> Picture:
    """The picture in a file other than DICOM. Its dots per inch are ignored, as often a default."""
    # Given a path, Pillow maps a plain TIFF into memory, and scrambles it if it is turned.
    with path.open("rb") as file, Image.open(file, formats=_FORMATS) as image:
        frames = _seek_main_frame(image)
        check_size(*image.size, frames)
        is_grey = Image.getmodebase(image.mode) == "L"
        deep = None if is_grey else _deep_colour(image, path)
        if deep is not None:
            if turn := _UPRIGHT.get(image.getexif().get(Tag.Orientation, 1)):
                deep = turn(deep)
            without_alpha = deep[..., :3] if deep.shape[2] > 2 else deep[..., 0]
            return Picture(without_alpha.astype("f4"))
        ImageOps.exif_transpose(image, in_place=True)
        picture = _grey(image) if is_grey else Picture(np.asarray(image.convert("RGB"), "f4"), 255)
        if not (image.has_transparency_data and picture.white):
            return picture
        # No viewer shows what is transparent.
        opacity = np.asarray(image.convert("RGBA").getchannel("A"), "f4") / 255
        return Picture((picture.pixels.T * opacity.T).T, white=255)


def raster_header(path: Path) -> tuple[Sides, bool]:
    """The height and width once it is upright, and whether it is stored in colour."""
    with Image.open(path, formats=_FORMATS) as image:
        _seek_main_frame(image)
        width, height = image.size
        # A PNG's own getexif would decode it. Pillow gives a TIFF's size upright already.
        is_turned = Image.Image.getexif(image).get(Tag.Orientation) in (5, 6, 7, 8)
        if is_turned and not isinstance(image, TiffImageFile):
            width, height = height, width
        return (height, width), Image.getmodebase(image.mode) != "L"


def _seek_main_frame(image: Image.Image) -> int:
    """Go to the largest frame, and count the frames that are not mere previews of it."""
    if not isinstance(image, TiffImageFile):  # a camera's JPEG file holds previews too
        return 1 if image.format == "MPO" else getattr(image, "n_frames", 1)
    sides = []
    is_reduced = []
    for page in ImageSequence.Iterator(image):
        sides.append(max(page.size))
        is_reduced.append(bool(image.tag_v2.get(Tag.NewSubfileType, 0) & 1))
    image.seek(int(np.argmax(sides)))
    is_thumbnail = np.array(sides) <= min(_THUMBNAIL_SIDE, max(sides) / 2)
    return int(np.sum(~(is_thumbnail | is_reduced)))


def _grey(image: Image.Image) -> Picture:
    pixels = np.asarray(image.convert("F"))
    if image.mode in ("1", "L", "LA"):
        return Picture(pixels, white=255)
    # Pillow applies a TIFF's "white is zero" to 8-bit pixels only.
    if isinstance(image, TiffImageFile) and image.tag_v2.get(Tag.PhotometricInterpretation) == 0:
        return Picture(pixels.max() - pixels)
    return Picture(pixels)


def _deep_colour(image: Image.Image, path: Path) -> NDArray[Any] | None:
    """The samples of a 16-bit colour file, of which Pillow would keep only the high byte."""
    if isinstance(image, TiffImageFile) and max(image.tag_v2[Tag.BitsPerSample]) > 8:
        with tifffile.TiffFile(path) as file:
            page = file.pages[image.tell()]
            return np.moveaxis(page.asarray(), page.axes.index("S"), -1)
    if image.format == "PNG":
        content = path.read_bytes()
        if content[_PNG_DEPTH_AT] > 8:
            return imagecodecs.png_decode(content)
    return None
