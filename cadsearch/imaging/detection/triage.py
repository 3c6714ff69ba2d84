"""Telling a patient's views from what is filed with them. In doubt, a file is a view."""

from typing import Final

import numpy as np

from cadsearch.arrays import Matrix
from cadsearch.imaging.detection.roster import Entry, Patient
from cadsearch.imaging.reading.header import TOMOSYNTHESIS

_MOST_LEVELS_OF_A_MASK: Final = 8
_LEAST_AIR_OF_A_VIEW: Final = 0.15


def kind_by_header(entry: Entry, patient: Patient, skip_tomosynthesis: bool) -> str:
    """What the file is skipped as, or "". Tomosynthesis may show what the views do not."""
    if entry.header.other_kind == TOMOSYNTHESIS and not skip_tomosynthesis:
        return ""
    is_capture = entry.header.is_colour_dicom and not entry.header.is_mammogram
    if is_capture and any(other.header.is_mammogram for other in patient.entries):
        return entry.header.other_kind or "a colour capture"
    return entry.header.other_kind


def is_small(entry: Entry, patient: Patient) -> bool:
    """Whether an image is under half as long as the patient's largest.

    An image that is declared to be a mammogram is never small.
    """
    sides = [other.header.side for other in patient.entries if not other.header.other_kind]
    return not entry.header.is_mammogram and 2 * entry.header.side < max(sides, default=0)


def is_mask_or_crop(pixels: Matrix, small: bool) -> bool:
    """Whether an image is a mask or a crop.

    A mask has a few flat levels. A crop is small, and lacks the air around a breast.
    """
    is_flat = len(np.unique(pixels[::8, ::8])) <= _MOST_LEVELS_OF_A_MASK  # spares most a full sort
    if is_flat and 1 < len(np.unique(pixels)) <= _MOST_LEVELS_OF_A_MASK:
        return True
    return small and _air(pixels) < _LEAST_AIR_OF_A_VIEW


def _air(pixels: Matrix) -> float:
    """The share of the image that is dark, and about as dark as its darkest part."""
    darkest, brightest = np.percentile(pixels, [1, 99])
    return float(np.mean(pixels <= min(darkest + 0.05 * (brightest - darkest), brightest / 2)))
