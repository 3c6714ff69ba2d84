"""A picture at the size and on the scale at which a model takes it."""

from dataclasses import replace
from typing import Final

import numpy as np
from PIL import Image

from cadsearch.arrays import Matrix
from cadsearch.data.images import ImageFormat, Shape
from cadsearch.errors import InputError
from cadsearch.imaging.pictures import Picture

_STRETCH_PERCENTILES: Final = (1, 99.5)
_ROOM_FOR_EXTREMES: Final = 0.1  # of the greys, at either end


def resized(picture: Picture, shape: Shape, *, keeps_extremes: bool = False) -> Matrix:
    """The picture in that shape, from 0 to 1.

    The whole picture is resized, because a crop could lose a lesion. One that has no white of its
    own is stretched between two percentiles, and clipped there unless it ``keeps_extremes``.
    """
    channels, height, width = shape
    pixels = np.atleast_3d(picture.pixels)
    if channels == 1 < pixels.shape[2]:
        pixels = np.atleast_3d(picture.grey())
    black, white = (0, picture.white) if picture.white else _usual_range(pixels)
    planes = [
        Image.fromarray(plane).resize((width, height), Image.Resampling.BICUBIC)
        for plane in np.moveaxis(pixels, -1, 0)
    ]
    scaled = (np.array(planes) - black) / (white - black or 1)
    if keeps_extremes and not picture.white:
        scaled = _with_extremes_compressed(scaled)
    return np.broadcast_to(scaled.clip(0, 1), shape).astype(np.float32)


def fitted(picture: Picture, wanted: ImageFormat) -> Matrix:
    """The picture, as large as fits the format. A blank one is refused."""
    assert wanted.shape
    if not np.ptp(picture.pixels, axis=(0, 1)).any():
        raise InputError("it is blank")
    channels, height, width = wanted.shape
    if wanted.stretched:
        picture = replace(picture, white=None)
    if wanted.padded:
        own_height, own_width = picture.pixels.shape[:2]
        scale = min(height / own_height, width / own_width)
        height, width = (max(round(scale * side), 1) for side in (own_height, own_width))
    return resized(picture, (channels, height, width), keeps_extremes=wanted.keeps_extremes)


def padded(image: Matrix, shape: Shape) -> Matrix:
    """The image in the middle of that shape, on the usual colour of its border.

    On plain black, an inverted image would look less so to the guard.
    """
    border = np.c_[image[:, 0], image[:, -1], image[:, :, 0], image[:, :, -1]]
    whole = np.full(shape, np.median(border, axis=1).reshape(-1, 1, 1), np.float32)
    _, height, width = image.shape
    top = (shape[1] - height) // 2
    left = (shape[2] - width) // 2
    whole[:, top : top + height, left : left + width] = image
    return whole


def _usual_range(pixels: Matrix) -> tuple[float, float]:
    low, high = np.percentile(pixels, _STRETCH_PERCENTILES)
    if low == high:  # all but a speck is flat
        return pixels.min(), pixels.max()
    return low, high


def _with_extremes_compressed(scaled: Matrix) -> Matrix:
    """The values from 0 to 1 drawn together, and those beyond them bent into the room that leaves.

    A small lesion is often the brightest thing in an image, and clipping would erase it. Scaling by
    the maximum instead would let one hot pixel darken all the rest.
    """
    room = _ROOM_FOR_EXTREMES
    usual = scaled.clip(0, 1)
    excess = scaled - usual
    return room + (1 - 2 * room) * usual + room * excess / (room + np.abs(excess))
