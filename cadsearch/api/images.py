"""Turning images into a cohort: of candidate masses, or of a pretrained backbone's features."""

import logging
import shutil
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from cadsearch.api.destinations import DETECTIONS, EMBEDDINGS, prepare_cohort_file, prepare_folder
from cadsearch.api.signatures import public
from cadsearch.arrays import NEGATIVE, POSITIVE, UNLABELLED
from cadsearch.data.cohort import (
    BACKBONE,
    EMBED,
    EMBEDDING_PREFIX,
    FEATURES,
    PREPROCESSING,
    WEIGHTS,
    Cohort,
)
from cadsearch.data.layout import TableLayout
from cadsearch.data.loading import Data, NoKnownLabel, load_cohort
from cadsearch.data.parsing.positions import NoLabelColumn
from cadsearch.data.people import named_alike
from cadsearch.data.writing import write_cohort
from cadsearch.errors import CadsearchError, InputError, require_extra
from cadsearch.evaluation.results import Detection, Embedding
from cadsearch.imaging.weights import find_weights
from cadsearch.models.devices import has_gpu
from cadsearch.spec.arguments import Arguments

log = logging.getLogger(__name__)

_EMBED_VERSION = "2"
_SIZES = range(16, 1025)
_SMALL = 112  # suits patches of 14 and of 16 pixels


@public()
def detect(
    images: str | Path,
    *,
    out: str | Path,
    truth: str | Path | None = None,
    overlays: str | Path | None = None,
    pixel_spacing: float | None = None,
    max_candidates: int = 50,
    exclude_calcifications: bool = False,
    skip_tomosynthesis: bool = False,
    encoding: str = "utf-8-sig",
    workers: int | None = None,
    on_progress: Callable[[int, int], None] | None = None,
) -> Detection:
    """Find candidate masses in mammograms, and write them as a Parquet cohort.

    An unreadable image does not stop the run: it is logged and listed in the result, and its
    patient can never be cleared.

    Args:
        images: A folder, which is searched with its subfolders, or one image.
        out: The Parquet file to write.
        truth: A table of image, patient and lesion circle, or mini-MIAS's Info.txt.
            Without it the cohort is unlabelled.
        overlays: A folder for pictures of each image's candidates and truth.
        pixel_spacing: Millimetres per pixel, for images that state none.
        max_candidates: The most to keep per image, the strongest first.
        exclude_calcifications: Leave out patients whose only abnormalities are calcifications.
        skip_tomosynthesis: Judge patients on their 2D views, where they would go to review.
        encoding: The truth file's text encoding.
        workers: Images to work on at once. By default one per core, up to 16.
        on_progress: Called with the number of images done and their total.

    Example:
        cadsearch detect images --truth Info.txt --out mias.parquet --overlays overlays
    """
    require_extra("imaging", "detect")
    from cadsearch.imaging.detection import DetectorSettings, assemble, examine_all, lesions_found
    from cadsearch.imaging.files import find_images
    from cadsearch.imaging.roster import by_visit, enrol, warn_of_gaps
    from cadsearch.imaging.truth import read_truth

    images = Path(images).expanduser()
    out = Path(out).expanduser()
    truth = Path(truth).expanduser() if truth else None
    overlays = Path(overlays).expanduser() if overlays else None
    _check_positive(pixel_spacing=pixel_spacing, max_candidates=max_candidates, workers=workers)
    enrolled = enrol(find_images(images), read_truth(truth, encoding) if truth else [])
    patients = [p for p in enrolled if not (exclude_calcifications and p.has_only_calcifications)]
    if not patients:
        raise InputError("--exclude-calcifications leaves no patient.")
    prepare_cohort_file(DETECTIONS, out, inputs=[truth])
    if overlays:
        prepare_folder(overlays)

    settings = DetectorSettings(pixel_spacing, max_candidates, overlays, skip_tomosynthesis)
    outcomes = examine_all(patients, settings, workers, on_progress)
    examined = outcomes.examined
    if not examined:
        raise CadsearchError(f"No image in {images} could be searched, so nothing was written.")
    excluded = len(enrolled) - len(patients)
    patients = [patient.skipping(outcomes.skipped) for patient in patients]
    patients = by_visit([patient for patient in patients if patient.is_somebody])
    warn_of_gaps(patients, has_truth=bool(truth))
    cohort = assemble(out.stem, patients, examined)
    write_cohort(cohort, out)

    lesions = lesions_found(patients, examined)
    return Detection(
        out=out,
        images=len(examined),
        candidates=sum(result.candidates for result in examined.values()),
        visits=len(patients),
        **_patient_counts(cohort),
        excluded_patients=excluded,
        lesions=len(lesions),
        lesions_found=sum(lesions.values()),
        missed_lesions=tuple(name for name, found in lesions.items() if not found),
        assumed_spacing=tuple(name for name, result in examined.items() if result.assumed_spacing),
        unreadable=outcomes.unreadable,
        unreadable_images=len(outcomes.unreadable),
        skipped_images=len(outcomes.skipped),
        skipped=outcomes.skipped,
    )


def _check_positive(**options: float | None) -> None:
    for name, value in options.items():
        if value is not None and not 0 < value < float("inf"):
            raise InputError(f"--{name.replace('_', '-')} must be above 0, but is {value}.")


@public(TableLayout)
def embed(
    source: Data,
    *,
    out: str | Path,
    images: str | Path | None = None,
    image_column: str | int | None = None,
    backbone: str | Path = "facebook/dinov2-small",
    size: int | None = None,
    on_progress: Callable[[int, int], None] | None = None,
    options: Arguments,
) -> Embedding:
    """Describe each row's image by a frozen, pretrained backbone, and write a Parquet cohort.

    The same call resumes an interrupted one. An unreadable image does not stop the run: it is
    logged and listed in the result, and its patient can never be cleared.

    Args:
        source: A cohort with ``roi``, a MedMNIST file, a table that names image files, or a folder
            with a folder of images for each class.
        out: The Parquet file to write. It keeps the source's features.
        images: The folder of those files.
        image_column: The table's column of their names.
        backbone: A Hugging Face model, as ``NAME`` or ``NAME@REVISION``, or its folder.
        size: The side to which images are resized. By default the backbone's own, or 112 for
            small regions.
        on_progress: Called with the number of images done and their total.

    Example:
        cadsearch embed scans.csv --images scans --image-column file --out cohort.parquet
    """
    require_extra("embed", "embed")
    from cadsearch.imaging.class_folders import FILE_COLUMN, is_image_folder, load_folder
    from cadsearch.imaging.sources import (
        FileSource,
        ImageSource,
        RegionSource,
        with_stated_patients,
    )

    load: Callable[..., Cohort] = load_cohort
    if is_image_folder(source):
        load = load_folder
        images = source
        image_column = FILE_COLUMN
    if (images is None) != (image_column is None):
        raise InputError("--images and --image-column go together. Give both, or neither.")
    if size is not None and size not in _SIZES:
        raise InputError(f"--size must be from {_SIZES[0]} to {_SIZES[-1]}, but is {size}.")
    out = Path(out).expanduser()
    prepare_cohort_file(EMBEDDINGS, out, inputs=[source, options[TableLayout].labels])
    column = None if image_column is None else str(image_column)
    cohort = _loaded(partial(load, source, options[TableLayout], image_column=column))
    pictures: ImageSource = (
        FileSource(cohort, Path(images).expanduser()) if images else RegionSource(cohort)
    )
    if isinstance(pictures, FileSource):
        _require_one_id_each(with_stated_patients(cohort, pictures))
    weights = find_weights(backbone)

    from cadsearch.imaging.backbone import Backbone  # slow, so after the checks
    from cadsearch.imaging.embedding import Embedder

    is_small = isinstance(pictures, RegionSource) and max(pictures.shape) <= _SMALL
    device = "cuda" if has_gpu() else "cpu"
    network = Backbone(weights, size, enough=_SMALL if is_small else None).to(device)
    if network.size != network.pixels.size:
        log.warning(
            f"{weights.name} is made for {network.pixels.size} pixels, and runs at {network.size}"
            + ("." if size else ", since these regions are small. --size changes that.")
        )
    made_by = (
        (BACKBONE, weights.name),
        (WEIGHTS, weights.digest()),
        (PREPROCESSING, network.preprocessing + pictures.preprocessing),
        (EMBED, _EMBED_VERSION),
    )
    kept = out.with_name(f".{out.name}.batches")
    embedder = Embedder(pictures, network, made_by, kept)
    cohort = embedder.embed(cohort, on_progress or (lambda done, total: None))
    embedded = int(np.isfinite(cohort.views[FEATURES][:, -1]).sum())
    if embedded:
        write_cohort(cohort, out)
    shutil.rmtree(kept)
    if not embedded:
        raise CadsearchError("No image could be read, so nothing was written.")

    return Embedding(
        out=out,
        images=embedded,
        resumed=embedder.resumed,
        **_patient_counts(cohort),
        features=len(cohort.feature_names),
        embedding_features=network.width,
        device=device,
        provenance=dict(cohort.provenance),
        unreadable=embedder.unreadable,
        unreadable_images=len(embedder.unreadable),
    )


def _loaded(load: Callable[..., Cohort]) -> Cohort:
    """Read the source. Labels may be absent, as for ``predict``, but must not be unreadable."""
    try:
        cohort = load(need_labels=True)
    except (NoLabelColumn, NoKnownLabel) as error:
        cohort = load(need_labels=False)
        log.warning("The cohort will have no labels, so only predict can use it. %s", error)
    if any(name.startswith(EMBEDDING_PREFIX) for name in cohort.feature_names):
        raise InputError(
            f"{cohort.name} has embeddings already. Drop them with --ignore '{EMBEDDING_PREFIX}*'."
        )
    for note in cohort.notes:
        log.warning(str(note))
    return cohort


def _require_one_id_each(cohort: Cohort) -> None:
    """Refuse one person under several ids, since the embeddings' file holds no header."""
    later, earlier = cohort.by_person.patients.index.to_numpy()[named_alike(cohort)]
    if len(later):
        raise InputError(
            f"{len(set(later)):,} patients of {cohort.name} are others again by their DICOM "
            f"headers, as {later[0]!r} is {earlier[0]!r}. A sweep of the embeddings would take "
            "them for two people, so give each person one id in the table, and name that column "
            "with --patient-column."
        )


def _patient_counts(cohort: Cohort) -> dict[str, int]:
    labels = cohort.visits.by_person(cohort.patient_labels).tolist()
    return {
        "patients": len(labels),
        "positive_patients": labels.count(POSITIVE),
        "negative_patients": labels.count(NEGATIVE),
        "unlabelled_patients": labels.count(UNLABELLED),
    }
