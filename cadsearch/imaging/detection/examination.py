"""Finding the candidates in one image file, which is the work that runs in parallel."""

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
from cadsearch.imaging.detection.overlay import draw_overlay
from cadsearch.imaging.detection.regions import ROI_SIDE, find_regions
from cadsearch.imaging.detection.roster import Entry, Patient
from cadsearch.imaging.detection.triage import is_mask_or_crop, is_small, kind_by_header
from cadsearch.imaging.detection.truth import Match, match
from cadsearch.imaging.reading.files import read_image
from cadsearch.imaging.reading.folder import OVERLAY_SUFFIX
from cadsearch.imaging.reading.header import MASK_OR_CROP, TOMOSYNTHESIS
from cadsearch.imaging.reading.picture import Spacing

USUAL_LENGTH_MM: Final = 240.0  # the long side of 18 × 24 cm film
_POSSIBLE_SIDE_MM: Final = (10.0, 600.0)


@dataclass(frozen=True)
class Settings:
    """The detection options that apply to every image."""

    pixel_spacing: float | None
    max_candidates: int
    overlays: Path | None
    skip_tomosynthesis: bool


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
    """The outcome for a file that could not be examined, with the reason."""

    reason: str


@dataclass(frozen=True)
class Skipped:
    """The outcome for a file that is not a view to search, with the kind of file that it is."""

    kind: str


def examine(
    path: Path, entry: Entry, patient: Patient, settings: Settings
) -> Examination | Skipped | Unreadable:
    if kind := kind_by_header(entry, patient, settings.skip_tomosynthesis):
        return Skipped(kind)
    if entry.header.other_kind == TOMOSYNTHESIS:
        return Unreadable(
            "it is tomosynthesis, which is not searched; to judge its patient on the 2D views "
            "alone, pass --skip-tomosynthesis"
        )
    try:
        pixels, stated = _read_grey(path, entry)
        if is_mask_or_crop(pixels, is_small(entry, patient)):
            return Skipped(MASK_OR_CROP)
        known_spacing = _known_spacing(pixels.shape, stated, entry.image, settings.pixel_spacing)
        spacing = known_spacing or (USUAL_LENGTH_MM / max(pixels.shape),) * 2
        _check_scale(pixels.shape, spacing)
        breast = find_breast(pixels, spacing)
    except InputError as error:
        return Unreadable(str(error))

    response = iris_filter(breast.grey, SPACING_MM)
    regions = find_regions(response, breast.mask, settings.max_candidates)
    centres = np.reshape([breast.to_file(*region.peak) for region in regions], (-1, 2))
    matched = match(centres, entry.findings, pixels.shape)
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


def _read_grey(path: Path, entry: Entry) -> tuple[Matrix, Spacing | None]:
    picture = read_image(path)
    if entry.header.is_colour_dicom and np.ptp(picture.pixels, axis=2).any():
        raise InputError("it is in colour")
    return picture.grey(), picture.spacing


def _known_spacing(
    shape: tuple[int, ...], stated: Spacing | None, image: str, given: float | None
) -> Spacing | None:
    if stated and (not given or _is_possible(shape, stated)):
        return stated
    if given:
        return given, given
    if mias.patient_of(image) and shape == mias.SHAPE:
        return mias.SPACING_MM, mias.SPACING_MM
    return None


def _is_possible(shape: tuple[int, ...], spacing: Spacing) -> bool:
    sides = np.multiply(shape, spacing)
    return bool(_POSSIBLE_SIDE_MM[0] <= sides.min() and sides.max() <= _POSSIBLE_SIDE_MM[1])


def _check_scale(shape: tuple[int, ...], spacing: Spacing) -> None:
    if not _is_possible(shape, spacing):
        height, width = np.multiply(shape, spacing)
        raise InputError(
            f"at {spacing[0]:.3g} mm per pixel it would measure {width:.0f} × {height:.0f} mm; "
            "give the true spacing with --pixel-spacing"
        )
