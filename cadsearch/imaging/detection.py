"""Finding the candidate masses in many mammograms, and making a cohort of them."""

import logging
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Final

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from numpy.typing import NDArray
from PIL import Image, ImageDraw
from skimage.segmentation import find_boundaries

from cadsearch.arrays import NEGATIVE, POSITIVE, UNLABELLED, Labels, Matrix
from cadsearch.data.cohort import DETECT, FEATURES, PIXELS, Cohort
from cadsearch.data.roles import IMAGE_ID, LESION_ID, ROI_XYWH, VISIT
from cadsearch.data.visits import Visits
from cadsearch.environment import usable_cores
from cadsearch.errors import CadsearchError, InputError
from cadsearch.imaging.files import OVERLAY_SUFFIX, read_image, warn_of
from cadsearch.imaging.headers import MASK_OR_CROP, TOMOSYNTHESIS
from cadsearch.imaging.iris import iris_filter
from cadsearch.imaging.masks import is_mask
from cadsearch.imaging.pictures import RASTER_SUFFIXES, Spacing
from cadsearch.imaging.regions import (
    DESCRIPTOR_NAMES,
    ROI_SIDE,
    SPACING_MM,
    Breast,
    Region,
    describe,
    find_breast,
    find_regions,
)
from cadsearch.imaging.roster import Patient, PatientImage
from cadsearch.imaging.truth import MIAS_SHAPE, MIAS_SPACING_MM, Finding, Match, match, mias_patient

log = logging.getLogger(__name__)

DETECTOR_VERSION: Final = "2"  # raise it when any image's descriptors or regions change

USUAL_LENGTH_MM: Final = 240.0  # the long side of 18 × 24 cm film
_POSSIBLE_SIDE_MM: Final = (10.0, 600.0)
_LEAST_AIR_OF_A_VIEW: Final = 0.15

# From Okabe and Ito's palette, which colour-blind readers can tell apart.
BREAST_COLOUR: Final = (0, 114, 178)
LESION_COLOUR: Final = (213, 94, 0)
CALCIFICATION_COLOUR: Final = (204, 121, 167)
CANDIDATE_COLOURS: Final = {
    POSITIVE: (0, 158, 115),
    NEGATIVE: (240, 228, 66),
    UNLABELLED: (86, 180, 233),
}
_ENLARGEMENT: Final = 2

_MOST_WORKERS_UNASKED = 16  # each holds a whole image, of some hundred megabytes


@dataclass(frozen=True)
class DetectorSettings:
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


def examine(
    path: Path, entry: PatientImage, settings: DetectorSettings
) -> Examination | str | InputError:
    """Find the candidates in one image file. This is the work that runs in parallel.

    A file that is no view gives the kind of file that it is. One that cannot be searched gives why.
    """
    if kind := entry.kind_by_header(settings.skip_tomosynthesis):
        return kind
    if entry.header.other_kind == TOMOSYNTHESIS:
        return InputError(
            "it is tomosynthesis, which is not searched; to judge its patient on the 2D views "
            "alone, pass --skip-tomosynthesis"
        )
    try:
        pixels, stated = _read_grey(path, entry)
        if is_mask(pixels) or (entry.is_small and _lacks_air(pixels)):
            return MASK_OR_CROP
        known_spacing = _known_spacing(pixels.shape, stated, entry.image, settings.pixel_spacing)
        spacing = known_spacing or (USUAL_LENGTH_MM / max(pixels.shape),) * 2
        _check_scale(pixels.shape, spacing)
        breast = find_breast(pixels, spacing)
    except InputError as error:
        return InputError(str(error))  # without its traceback, which holds the pixels

    response = iris_filter(breast.grey, SPACING_MM)
    regions = find_regions(response, breast.mask, settings.max_candidates)
    centres = np.reshape([breast.to_file(*region.peak) for region in regions], (-1, 2))
    matched = match(centres, entry.findings, pixels.shape)
    if settings.overlays:
        picture = settings.overlays / (entry.image + OVERLAY_SUFFIX)
        _draw_overlay(picture, breast, regions, matched.labels, entry.findings)
    rois = np.array([region.roi(breast.grey) for region in regions], np.uint8)
    return Examination(
        descriptors=describe(regions, breast, response),
        rois=rois.reshape(-1, ROI_SIDE**2),
        boxes=tuple(region.box(breast.zoom) for region in regions),
        match=matched,
        assumed_spacing=known_spacing is None,
    )


def _read_grey(path: Path, entry: PatientImage) -> tuple[Matrix, Spacing | None]:
    picture = read_image(path)
    if entry.header.is_dicom and picture.has_colour():
        raise InputError("it is in colour")
    return picture.grey(), picture.spacing


def _lacks_air(pixels: Matrix) -> bool:
    """Whether little of the image is dark, and about as dark as its darkest part, as in a crop."""
    darkest, brightest = np.percentile(pixels, [1, 99])
    is_air = pixels <= min(darkest + 0.05 * (brightest - darkest), brightest / 2)
    return bool(is_air.mean() < _LEAST_AIR_OF_A_VIEW)


def _known_spacing(
    shape: tuple[int, ...], stated: Spacing | None, image: str, given: float | None
) -> Spacing | None:
    if stated and (not given or _is_possible(shape, stated)):
        return stated
    if given:
        return given, given
    if mias_patient(image) and shape == MIAS_SHAPE:
        return MIAS_SPACING_MM, MIAS_SPACING_MM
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


def _draw_overlay(
    path: Path, breast: Breast, regions: list[Region], labels: Labels, findings: Sequence[Finding]
) -> None:
    """Save a picture of the image with its breast mask, its candidates and its truth."""
    areas = np.zeros(breast.mask.shape, np.int32)
    for number, region in enumerate(regions, start=1):
        areas[region.rows, region.columns] = number
    block = np.ones((_ENLARGEMENT, _ENLARGEMENT), np.int32)
    areas = np.kron(areas, block)
    outlines = np.where(find_boundaries(areas, mode="inner"), areas, 0)
    colours = np.array([BREAST_COLOUR, *(CANDIDATE_COLOURS[label] for label in labels)], np.uint8)

    height, width = breast.grey.shape
    grey = Image.fromarray(255 * breast.grey).resize((_ENLARGEMENT * width, _ENLARGEMENT * height))
    canvas = np.array(grey.convert("RGB"))
    drawn = (outlines > 0) | find_boundaries(np.kron(breast.mask, block), mode="inner")
    canvas[drawn] = colours[outlines[drawn]]

    picture = Image.fromarray(canvas)
    pen = ImageDraw.Draw(picture)
    for region, label in zip(regions, labels, strict=True):
        pen.circle(
            [_ENLARGEMENT * at for at in region.peak[::-1]], 2, fill=CANDIDATE_COLOURS[label]
        )
    file_height = round(height * breast.zoom[0])
    scale = _ENLARGEMENT / np.array(breast.zoom[::-1])
    for finding in findings:
        if circle := finding.circle:
            centre = scale * circle.centre(file_height)
            radii = scale * circle.radius
            colour = LESION_COLOUR if finding.is_target else CALCIFICATION_COLOUR
            pen.ellipse([*(centre - radii), *(centre + radii)], outline=colour, width=2)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        picture.save(path, compress_level=3)
    except OSError as error:
        raise CadsearchError(f"Cannot write {path}: {error.strerror}.") from error


@dataclass(frozen=True)
class Examinations:
    """What became of each file: ``examined`` and ``skipped`` by id, ``unreadable`` by path."""

    examined: dict[str, Examination]
    skipped: dict[str, str]
    unreadable: dict[str, str]


def examine_all(
    patients: Sequence[Patient],
    settings: DetectorSettings,
    workers: int | None,
    on_progress: Callable[[int, int], None] | None,
) -> Examinations:
    """Examine these patients' files in worker processes, and warn of any that are in doubt."""
    files = [entry for patient in patients for entry in patient.entries if entry.path]
    workers = min(workers or min(usable_cores(), _MOST_WORKERS_UNASKED), len(files))
    report = on_progress or (lambda done, total: None)
    report(0, len(files))
    results = Parallel(workers, return_as="generator")(
        delayed(examine)(entry.path, entry, settings) for entry in files
    )
    outcomes = Examinations({}, {}, {})
    for done, (entry, result) in enumerate(zip(files, results, strict=True), start=1):
        if isinstance(result, InputError):
            outcomes.unreadable[str(entry.path)] = str(result)
            log.warning("Cannot read %s: %s", entry.path, result)
        elif isinstance(result, str):
            outcomes.skipped[entry.image] = result
        else:
            outcomes.examined[entry.image] = result
        report(done, len(files))
    _name_the_skipped(outcomes.skipped)
    _warn_of_doubts(outcomes.examined)
    return outcomes


def _name_the_skipped(skipped: Mapping[str, str]) -> None:
    by_kind = defaultdict(list)
    for image, kind in skipped.items():
        by_kind[kind].append(image)
    for kind, images in by_kind.items():
        warn_of(f"Skipped, as {kind}", images)


def _warn_of_doubts(examined: Mapping[str, Examination]) -> None:
    warn_of(
        f"These images state no pixel spacing, so their long side was taken as "
        f"{USUAL_LENGTH_MM:.0f} mm (--pixel-spacing gives the true one)",
        [image for image, result in examined.items() if result.assumed_spacing],
    )
    warn_of(
        "These images gave no candidate, so their patients cannot be cleared",
        [image for image, result in examined.items() if not result.candidates],
    )
    warn_of(
        "A circle in the truth file lies outside each of these images (is it in their pixels?)",
        [image for image, result in examined.items() if result.match.has_stray_circle],
    )


def assemble(name: str, patients: Sequence[Patient], examined: Mapping[str, Examination]) -> Cohort:
    """The cohort of these patients, with a row for each candidate.

    An image that gave no candidate, for any reason, leaves a row of empty features, so that missing
    data never looks like health. A model sends a patient with such a row to review.
    """
    rows: list[tuple[int, int, str | None, str | None, str | None]] = []
    sources = []
    in_doubt = _possible_owners_of_lost_images(patients, examined)
    for position, patient in enumerate(patients):
        for entry in patient.views:
            result = examined.get(entry.image)
            if result and result.candidates:
                sources.append((len(rows), result))
                found = zip(result.match.labels, result.match.lesions, result.boxes, strict=True)
                for label, lesion, box in found:
                    lesion_id = _lesion_name(entry, lesion) if lesion >= 0 else None
                    rows.append((position, label, entry.image, lesion_id, ",".join(map(str, box))))
            else:
                rows.append((position, UNLABELLED, entry.image, None, None))
        if patient.id in in_doubt or patient.has_an_unseen_breast:
            rows.append((position, UNLABELLED, None, None, None))

    features = np.full((len(rows), len(DESCRIPTOR_NAMES)), np.nan, np.float32)
    pixels = np.full((len(rows), ROI_SIDE**2), np.nan, np.float32)
    for start, result in sources:
        block = slice(start, start + result.candidates)
        features[block] = result.descriptors
        pixels[block] = result.rois / np.float32(255)
    candidates = pd.DataFrame(rows, columns=["patient", "label", IMAGE_ID, LESION_ID, ROI_XYWH])
    return Cohort(
        name=name,
        patients=pd.DataFrame(
            {"label": np.array([patient.label for patient in patients], np.int8)},
            index=[patient.id for patient in patients],
        ),
        candidates=candidates.astype({"label": np.int8}).assign(row=range(len(rows))),
        views={FEATURES: features, PIXELS: pixels},
        feature_names=DESCRIPTOR_NAMES,
        provenance=((DETECT, DETECTOR_VERSION),),
        schedule=_schedule(patients) if patients[0].visit else None,
    )


def _schedule(patients: Sequence[Patient]) -> Visits:
    names = np.array([patient.visit for patient in patients], object)
    persons = pd.factorize(np.array([patient.id for patient in patients], object))[0]
    return Visits(persons, VISIT, names, np.unique(names, return_inverse=True)[1].astype(float))


def _lesion_name(entry: PatientImage, position: int) -> str:
    return f"{entry.image}#{position + 1}"


def lesions_found(
    patients: Sequence[Patient], examined: Mapping[str, Examination]
) -> dict[str, bool]:
    """Every target lesion of these patients. One on an image that was not examined is missed."""
    is_found = {}
    for entry in (entry for patient in patients for entry in patient.entries):
        result = examined.get(entry.image)
        found = result.match.found if result else frozenset()
        for position, finding in enumerate(entry.findings):
            if finding.is_target:
                is_found[_lesion_name(entry, position)] = position in found
    return is_found


def _possible_owners_of_lost_images(
    patients: Sequence[Patient], examined: Mapping[str, Examination]
) -> set[str]:
    """The patients who may own a DICOM file that is too damaged to name its patient.

    Such a file may belong to anyone whose files are nearest to it in the folder tree.
    """
    filed_below = defaultdict(set)
    lost = []
    for patient in patients:
        for entry in patient.entries:
            if entry.path and patient.is_named:
                for folder in entry.path.parents:
                    filed_below[folder].add(patient.id)
            elif entry.path and not entry.skipped_as and entry.image not in examined:
                lost.append(entry.path)
    folders = set()
    for path in (path for path in lost if path.suffix.lower() not in RASTER_SUFFIXES):
        if nearest := next((folder for folder in path.parents if folder in filed_below), None):
            folders.add(nearest)
            log.warning(
                f"{path} does not name its patient, so none of the {len(filed_below[nearest])} "
                "filed beside it can be cleared. Replace it, or list it in a truth file."
            )
    return {patient for folder in folders for patient in filed_below[folder]}
