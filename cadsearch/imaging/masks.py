"""Telling masks and outlined copies from the views that they mark.

A name only says where to look. No file is left out unless its pixels agree.
"""

import re
import zlib
from collections.abc import Mapping
from pathlib import Path, PurePosixPath
from typing import Final

import numpy as np

from cadsearch.arrays import Matrix
from cadsearch.errors import InputError
from cadsearch.imaging.files import read_image, without_suffix
from cadsearch.imaging.headers import Header

PLAIN_FOLDER: Final = re.compile(
    r"(images?|imgs?|scans?|photos?|pictures?|originals?|data|files|dicoms?|dcm|pngs?|jpe?gs?)",
    re.IGNORECASE,
)
MARKED_NAME: Final = re.compile(
    r"[\W_]*((?<![a-z])|(?-i:(?<=[a-z])(?=[A-Z])))"  # a word starts, as in a_mask or aMask
    r"(mask|outline|contour|overlay|annotation|annotated|seg|segmentation|labels|gt|ground.?truth)"
    r"s?(?![a-z])([\W_]*\d$)?",
    re.IGNORECASE,
)

_MOST_LEVELS: Final = 8
_NEAR: Final = 0.04  # of an image's range, by which JPEG moves a pixel
_DRAWINGS: Final = 0.85  # where so many images are flat, they are what is screened
_MOST_BYTES_PER_PIXEL: Final = 1 / 16  # of a mask that is compressed
_HEADER_BYTES: Final = 8192
_SAMPLE_BYTES: Final = 65_536


def find_masks(folder: Path, headers: Mapping[str, Header]) -> set[str]:
    """The masks and outlined copies among some images, each given by its path from the folder."""
    marked = {name for name in headers if MARKED_NAME.search(without_suffix(name))}
    unmarked = [name for name in headers if name not in marked]
    originals = {_without_marks(name): folder / name for name in unmarked}
    masks = {name for name in marked if _marks(folder / name, originals.get(_without_marks(name)))}
    sparse = [name for name in unmarked if _packs_like_a_mask(folder / name, headers[name].side)]
    flat = {name for name in sparse if is_mask(_pixels(folder / name))}
    return masks if len(flat) > _DRAWINGS * len(unmarked) else masks | flat


def is_mask(pixels: Matrix) -> bool:
    """Whether an image has a few flat levels. One that is blank may be a view that failed."""
    is_flat = len(np.unique(pixels[::8, ::8])) <= _MOST_LEVELS  # spares most a full sort
    return is_flat and 1 < len(np.unique(pixels)) <= _MOST_LEVELS


def _marks(path: Path, original: Path | None) -> bool:
    """Whether a file is a mask, even an empty or a blurred one, or ``original`` drawn upon."""
    pixels = _pixels(path)
    if not pixels.size:
        return False
    if is_mask(pixels) or _is_black_and_white(pixels):
        return True
    if not original or (view := _pixels(original)).shape != pixels.shape:
        return False
    is_lit = view >= view.mean()  # any two views agree on the air
    return bool(np.median(np.abs(pixels - view)[is_lit]) <= _NEAR * np.ptp(view))


def _is_black_and_white(pixels: Matrix) -> bool:
    """Whether the image is blank, or has next to no greys but at the edges of what is white."""
    shades = (pixels - pixels.min()) / (np.ptp(pixels) or 1)
    black, grey, white = np.histogram(shades, [0, 0.2, 0.8, 1])[0]
    is_dark_flat = np.mean(shades[shades < 0.2] <= _NEAR) > 0.9
    return bool(is_dark_flat and 3 * grey <= min(black, white))


def _without_marks(name: str) -> tuple[str, ...]:
    """What the paths of a view and of its mask have in common."""
    parts = (MARKED_NAME.sub("", part) for part in PurePosixPath(without_suffix(name)).parts)
    return tuple(part.strip("_- ") for part in parts if part and not PLAIN_FOLDER.fullmatch(part))


def _packs_like_a_mask(path: Path, side: int) -> bool:
    """Whether the file holds little, judged by its middle. That spares decoding every view."""
    if not side:
        return False
    size = path.stat().st_size
    with path.open("rb") as file:
        file.seek(max(size - _SAMPLE_BYTES, 0) // 2)
        sample = file.read(_SAMPLE_BYTES)
    packed = size * len(zlib.compress(sample, 1)) / len(sample)
    return packed < _MOST_BYTES_PER_PIXEL * side**2 + _HEADER_BYTES


def _pixels(path: Path) -> Matrix:
    """The greys, or none if the file cannot be read. It then stays, and is reported as a view."""
    try:
        return read_image(path).grey()
    except InputError:
        return np.empty((0, 0), np.float32)
