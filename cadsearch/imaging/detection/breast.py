"""A mammogram at the detector's own scale, with the breast told apart from the background."""

from dataclasses import dataclass
from typing import Any, Final

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy import ndimage
from skimage.filters import threshold_otsu

from cadsearch.arrays import Mask, Matrix
from cadsearch.errors import InputError

SPACING_MM: Final = 0.4
_NARROWEST_MM: Final = 8.0  # film edges, tape and lettering are narrower than this


@dataclass(frozen=True, eq=False)
class Breast:
    """An image at ``SPACING_MM`` per pixel.

    Attributes:
        grey: 0 for the background, 1 for the brightest tissue.
        mask: The breast, with the pectoral muscle. Empty for a blank image.
        zoom: The file's pixels per pixel of ``grey``, down and across.
    """

    grey: Matrix
    mask: Mask
    zoom: tuple[float, float]

    def to_file(self, row: float, column: float) -> tuple[float, float]:
        """The x and y in the file's pixels of a place in ``grey``."""
        return (column + 0.5) * self.zoom[1] - 0.5, (row + 0.5) * self.zoom[0] - 0.5


def find_breast(pixels: NDArray[Any], spacing: tuple[float, float]) -> Breast:
    """Resample and rescale, so that nothing later depends on resolution or bit depth."""
    height, width = (
        max(2, round(size * mm / SPACING_MM))
        for size, mm in zip(pixels.shape, spacing, strict=True)
    )
    image = Image.fromarray(pixels.astype(np.float32, copy=False))
    grey = np.asarray(image.resize((width, height), Image.Resampling.HAMMING))
    zoom = (pixels.shape[0] / height, pixels.shape[1] / width)

    smooth = ndimage.gaussian_filter(grey, 1 / SPACING_MM)
    background = float(np.percentile(smooth, 2))
    # Otsu's threshold falls inside the fatty tissue; the skin is much nearer to the background.
    bright = smooth > background + (threshold_otsu(smooth) - background) / 4
    saturated = smooth > background + 0.95 * (smooth.max() - background)
    mask = _largest_body(bright, saturated)
    _refuse_a_negative(mask & saturated)
    brightest = float(np.percentile(grey[mask], 99.9)) if mask.any() else background
    if brightest <= background:
        return Breast(np.zeros_like(grey), np.zeros_like(mask), zoom)
    return Breast((grey - background) / (brightest - background), mask, zoom)


def _refuse_a_negative(white: Mask) -> None:
    """Refuse an image whose background is white.

    In a negative, the body found is the air around the breast, and masses are dark.
    """
    if np.concatenate([white[0], white[-1], white[:, 0], white[:, -1]]).mean() > 1 / 3:
        raise InputError("its background is white; invert it, so that dense tissue is bright")


def _largest_body(bright: Mask, saturated: Mask) -> Mask:
    """The largest connected bright area, with its holes filled.

    Saturated pixels add nothing to its size, because a scan's white margin can be larger than a
    breast.
    """
    width = round(_NARROWEST_MM / SPACING_MM) | 1
    opened = ndimage.maximum_filter(ndimage.minimum_filter(bright, width), width)
    bodies, count = ndimage.label(opened)
    if not count:
        return opened
    sizes = np.bincount(bodies[~saturated], minlength=count + 1)[1:]
    return ndimage.binary_fill_holes(bodies == 1 + sizes.argmax())
