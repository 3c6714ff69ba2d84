"""The breast in a mammogram, the regions in it that may be masses, and their descriptors.

docs/images.md defines the twenty descriptors. None says where a region is, or in which image.
"""

from dataclasses import dataclass
from typing import Any, Final

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy import ndimage
from skimage.feature import graycomatrix, graycoprops
from skimage.filters import threshold_otsu
from skimage.measure import regionprops

from cadsearch.arrays import Mask, Matrix
from cadsearch.errors import InputError

SPACING_MM: Final = 0.4
_NARROWEST_MM: Final = 8.0  # film edges, tape and lettering are narrower than this

PERCENTILE: Final = 95
ROI_SIDE: Final = 80
_MARGIN_MM: Final = 10.0  # a region is the core of a mass; its border lies outside

DESCRIPTOR_NAMES: Final = (
    *("iris_peak", "iris_mean", "iris_surround", "iris_z"),
    *("grey_mean", "grey_sd", "grey_contrast", "grey_rank"),
    *("texture_contrast", "texture_correlation", "texture_energy", "texture_homogeneity"),
    *("contour_gradient", "contour_convergence", "contour_irregularity", "contour_compactness"),
    *("shape_area", "shape_length", "shape_eccentricity", "shape_solidity"),
)
_SURROUND_MM: Final = (4.0, 10.0)
_CONTOUR_MM: Final = 2.0
_GREY_LEVELS: Final = 32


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
    height = max(2, round(pixels.shape[0] * spacing[0] / SPACING_MM))
    width = max(2, round(pixels.shape[1] * spacing[1] / SPACING_MM))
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


def describe(regions: list[Region], breast: Breast, response: Matrix) -> Matrix:
    """One row per region, in the order of ``DESCRIPTOR_NAMES``. Every value is finite."""
    table = np.empty((len(regions), len(DESCRIPTOR_NAMES)), np.float32)
    all_responses = response[breast.mask]
    all_greys = np.sort(breast.grey[breast.mask])
    for row, region in zip(table, regions, strict=True):
        inside = region.silhouette()
        grey = region.window(breast.grey)
        distance = ndimage.distance_transform_edt(~inside, sampling=SPACING_MM)
        surround = (distance > _SURROUND_MM[0]) & (distance <= _SURROUND_MM[1])
        values = {
            **_iris(region.window(response), inside, surround, all_responses),
            **_grey_level(grey, inside, surround, all_greys),
            **_texture(grey, distance <= _SURROUND_MM[0]),
            **_contour(grey, inside, ~inside & (distance <= _CONTOUR_MM)),
            **_shape(inside),
        }
        row[:] = [values[name] for name in DESCRIPTOR_NAMES]
    return table


def _iris(response: Matrix, inside: Mask, surround: Mask, breast: Matrix) -> dict[str, float]:
    peak = response[inside].max()
    return {
        "iris_peak": peak,
        "iris_mean": response[inside].mean(),
        "iris_surround": response[surround].mean(),
        "iris_z": (peak - breast.mean()) / breast.std(),
    }


def _grey_level(grey: Matrix, inside: Mask, surround: Mask, breast: Matrix) -> dict[str, float]:
    mean = grey[inside].mean()
    return {
        "grey_mean": mean,
        "grey_sd": grey[inside].std(),
        "grey_contrast": mean - grey[surround].mean(),
        "grey_rank": float(np.searchsorted(breast, mean)) / len(breast),
    }


def _texture(grey: Matrix, area: Mask) -> dict[str, float]:
    """Co-occurrence of neighbouring pixels, with the levels spread over the area's own range."""
    edges = np.linspace(grey[area].min(), grey[area].max(), _GREY_LEVELS + 1)[1:-1]
    # Pixels outside the area get a level of their own, whose pairs are then cut off.
    levels = np.where(area, np.digitize(grey, edges), _GREY_LEVELS).astype(np.uint8)
    pairs = graycomatrix(levels, [1], np.pi / 4 * np.arange(4), _GREY_LEVELS + 1, symmetric=True)
    pooled = pairs[:-1, :-1].sum(axis=3, keepdims=True)
    return {
        f"texture_{name}": graycoprops(pooled, name).item()
        for name in ("contrast", "correlation", "energy", "homogeneity")
    }


def _contour(grey: Matrix, inside: Mask, band: Mask) -> dict[str, float]:
    centre = np.argwhere(inside).mean(axis=0)
    gradients = np.array(np.gradient(grey, SPACING_MM))[:, band].T
    inwards = centre - np.argwhere(band)
    strength = np.linalg.norm(gradients, axis=1)
    scale = strength * np.linalg.norm(inwards, axis=1)
    cosines = (gradients * inwards).sum(axis=1) / np.where(scale > 0, scale, 1)
    outline = np.argwhere(ndimage.binary_dilation(inside) & ~inside)
    radii = np.linalg.norm(outline - centre, axis=1)
    perimeter = regionprops(inside.view(np.uint8))[0].perimeter_crofton
    return {
        "contour_gradient": strength.mean(),
        "contour_convergence": cosines.mean(),
        "contour_irregularity": radii.std() / radii.mean(),
        "contour_compactness": perimeter**2 / (4 * np.pi * inside.sum()),
    }


def _shape(inside: Mask) -> dict[str, float]:
    (shape,) = regionprops(inside.view(np.uint8))
    return {
        "shape_area": shape.area * SPACING_MM**2,
        "shape_length": shape.axis_major_length * SPACING_MM,
        "shape_eccentricity": shape.eccentricity,
        "shape_solidity": shape.solidity,
    }
