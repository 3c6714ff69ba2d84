"""One image's way from file to candidates: the work that runs in parallel."""

from dataclasses import dataclass
from pathlib import Path
from typing import Final

import numpy as np
from numpy.typing import NDArray

from cadsearch.arrays import Matrix
from cadsearch.errors import InputError
from cadsearch.imaging.detection import mias
from cadsearch.imaging.detection.breast import SPACING_MM, find_breast
from cadsearch.imaging.detection.descriptors import describe
from cadsearch.imaging.detection.iris import iris_filter
from cadsearch.imaging.detection.matching import Match, match
from cadsearch.imaging.detection.overlay import draw_overlay
from cadsearch.imaging.detection.regions import ROI_SIDE, find_regions
from cadsearch.imaging.detection.roster import Entry
from cadsearch.imaging.reading.folder import OVERLAY_SUFFIX
from cadsearch.imaging.reading.mammogram import Mammogram, read_mammogram

USUAL_LENGTH_MM: Final = 240.0  # the long side of 18 × 24 cm film
_POSSIBLE_SIDE_MM: Final = (10.0, 600.0)


@dataclass(frozen=True)
class Settings:
    pixel_spacing: float | None
    max_candidates: int
    overlays: Path | None


@dataclass(frozen=True, eq=False)
class Examination:
    """An image's candidates, strongest first."""

    descriptors: Matrix
    rois: NDArray[np.uint8]
    boxes: tuple[tuple[int, ...], ...]
    match: Match
    assumed_spacing: bool

    @property
    def candidates(self) -> int:
        return len(self.descriptors)


@dataclass(frozen=True)
class Unreadable:
    reason: str


def examine(path: Path, entry: Entry, settings: Settings) -> Examination | Unreadable:
    try:
        mammogram = read_mammogram(path)
        known_spacing = _known_spacing(mammogram, entry.image, settings.pixel_spacing)
        spacing = known_spacing or (USUAL_LENGTH_MM / max(mammogram.pixels.shape),) * 2
        _check_scale(mammogram, spacing)
        breast = find_breast(mammogram.pixels, spacing)
    except InputError as error:
        return Unreadable(str(error))

    response = iris_filter(breast.grey, SPACING_MM)
    regions = find_regions(response, breast.mask, settings.max_candidates)
    centres = np.reshape([breast.to_file(*region.peak) for region in regions], (-1, 2))
    matched = match(centres, entry.findings, mammogram.pixels.shape)
    if settings.overlays:
        picture = settings.overlays / (entry.image + OVERLAY_SUFFIX)
        draw_overlay(picture, breast, regions, matched.labels, entry.findings)
    rois = np.array([region.roi(breast.grey) for region in regions], np.uint8)
    return Examination(
        descriptors=describe(regions, breast, response),
        rois=rois.reshape(-1, ROI_SIDE**2),
        boxes=tuple(region.box(breast.zoom) for region in regions),
        match=matched,
        assumed_spacing=known_spacing is None,
    )


def _known_spacing(
    mammogram: Mammogram, image: str, given: float | None
) -> tuple[float, float] | None:
    if mammogram.spacing and (not given or _is_possible(mammogram, mammogram.spacing)):
        return mammogram.spacing
    if given:
        return given, given
    if mias.patient_of(image) and mammogram.pixels.shape == mias.SHAPE:
        return mias.SPACING_MM, mias.SPACING_MM
    return None


def _is_possible(mammogram: Mammogram, spacing: tuple[float, float]) -> bool:
    sides = np.multiply(mammogram.pixels.shape, spacing)
    return bool(_POSSIBLE_SIDE_MM[0] <= sides.min() and sides.max() <= _POSSIBLE_SIDE_MM[1])


def _check_scale(mammogram: Mammogram, spacing: tuple[float, float]) -> None:
    if not _is_possible(mammogram, spacing):
        height, width = np.multiply(mammogram.pixels.shape, spacing)
        raise InputError(
            f"at {spacing[0]:.3g} mm per pixel it would measure {width:.0f} × {height:.0f} mm; "
            "give the true spacing with --pixel-spacing"
        )
