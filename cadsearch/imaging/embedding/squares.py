"""Any picture as the square that a backbone takes."""

from typing import Final

import numpy as np
from PIL import Image

from cadsearch.arrays import Matrix
from cadsearch.imaging.reading.picture import Picture

_STRETCH_PERCENTILES: Final = (1, 99.5)


def as_square(picture: Picture, size: int) -> Matrix:
    """Red, green and blue from 0 to 1. The whole picture is resized: a crop could lose a lesion.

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
