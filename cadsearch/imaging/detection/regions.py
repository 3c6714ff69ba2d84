"""The adaptive threshold, the regions above it, and the square of pixels around each."""

from dataclasses import dataclass
from typing import Any, Final

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy import ndimage

from cadsearch.arrays import Mask, Matrix
from cadsearch.imaging.detection.breast import SPACING_MM

PERCENTILE: Final = 95
ROI_SIDE: Final = 80
_MARGIN_MM: Final = 10.0  # a region is the core of a mass; its border lies outside


@dataclass(frozen=True, eq=False)
class Region:
    """Connected pixels above the threshold. ``peak`` is the one with the highest response."""

    rows: NDArray[np.intp]
    columns: NDArray[np.intp]
    peak: tuple[int, int]

    @property
    def reach(self) -> int:
        """Half the side of the square around the peak that holds the region and its margin."""
        offsets = np.abs([self.rows - self.peak[0], self.columns - self.peak[1]])
        return int(offsets.max()) + round(_MARGIN_MM / SPACING_MM)

    def box(self, zoom: tuple[float, float]) -> tuple[int, ...]:
        """That square's left, top, width and height in the file's pixels. It may overhang."""
        top, left = np.multiply(np.subtract(self.peak, self.reach), zoom)
        height, width = np.multiply(2 * self.reach + 1, zoom)
        return tuple(map(round, (left, top, width, height)))

    def window(self, image: NDArray[Any]) -> NDArray[Any]:
        """That square of ``image``, whose edge is repeated where the square leaves it."""
        steps = np.arange(-self.reach, self.reach + 1)
        rows = np.clip(self.peak[0] + steps, 0, image.shape[0] - 1)
        columns = np.clip(self.peak[1] + steps, 0, image.shape[1] - 1)
        return image[np.ix_(rows, columns)]

    def silhouette(self) -> Mask:
        """The region's own pixels in that square."""
        reach = self.reach
        inside = np.zeros((2 * reach + 1, 2 * reach + 1), bool)
        inside[self.rows - self.peak[0] + reach, self.columns - self.peak[1] + reach] = True
        return inside

    def roi(self, grey: Matrix) -> NDArray[np.uint8]:
        image = Image.fromarray(self.window(grey))
        resized = np.asarray(image.resize((ROI_SIDE, ROI_SIDE), Image.Resampling.BILINEAR))
        return np.rint(255 * resized.clip(0, 1)).astype(np.uint8)


def find_regions(response: Matrix, breast: Mask, most: int) -> list[Region]:
    """Up to ``most`` regions above the breast's 95th percentile, highest peak first."""
    if not breast.any():
        return []
    above = breast & (response > np.percentile(response[breast], PERCENTILE))
    numbered, _ = ndimage.label(above, structure=np.ones((3, 3)))
    regions = []
    for rows, columns in ndimage.value_indices(numbered, ignore_value=0).values():
        top = response[rows, columns].argmax()
        regions.append(Region(rows, columns, (int(rows[top]), int(columns[top]))))
    return sorted(regions, key=lambda region: -response[region.peak])[:most]
