"""Whether `detect` and `embed` take any longer for each image when there are ten times as many."""

import logging
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from pydicom import Dataset, uid
from transformers import AutoModel, ResNetConfig

import cadsearch
from benchmarks.measuring import Comparison, seconds
from benchmarks.sweeping import scratch

VIEWS = 4
ONE_DAMAGED_IN = 25
MOST_GROWTH = 12


def run() -> list[Comparison]:
    logging.disable(logging.WARNING)  # each damaged file is named
    try:
        with scratch() as folder:
            # A tiny network, so that its steady cost hides nothing that grows.
            tiny = ResNetConfig(embedding_size=4, hidden_sizes=[64], depths=[1])
            AutoModel.from_config(tiny).save_pretrained(folder / "backbone")
            detect = partial(cadsearch.detect, out=folder / "candidates.parquet", workers=1)
            options = {"backbone": folder / "backbone", "size": 32, "positive": "sick"}
            embed = partial(cadsearch.embed, out=folder / "embeddings.parquet", **options)
            return [_growth("detect", detect, 100, folder), _growth("embed", embed, 400, folder)]
    finally:
        logging.disable(logging.NOTSET)


def _growth(name: str, command: Callable[[Path], object], count: int, folder: Path) -> Comparison:
    warm_up, few, many = (_mammograms(folder / f"{name}-{n}", n) for n in (8, count, 10 * count))
    command(warm_up)
    small = seconds(partial(command, few))
    large = seconds(partial(command, many))
    return Comparison(
        f"`{name}` on {10 * count:,} DICOM files, some of them damaged",
        f"{MOST_GROWTH} times the same on {count:,}",
        large,
        MOST_GROWTH * small,
        1,
        f"{large / small:.1f} times as long",
    )


def _mammograms(folder: Path, count: int) -> Path:
    """Small, noisy breasts, as ``CLASS/PATIENT/FILE``."""
    generator = np.random.default_rng(count)
    down, across = np.ogrid[-48:48, 0:64]
    breast = np.hypot(down / 44, across / 52) < 1
    for number in range(count):
        patient = number // VIEWS
        file = folder / ("well" if patient % 3 else "sick") / f"P{patient}" / f"{number}.dcm"
        file.parent.mkdir(parents=True, exist_ok=True)
        if number % ONE_DAMAGED_IN == 1:
            file.touch()
            continue
        dicom = Dataset()
        dicom.SOPClassUID = uid.DigitalMammographyXRayImageStorageForPresentation
        dicom.PatientID = f"P{patient}"
        dicom.PixelSpacing = [0.4, 0.4]
        pixels = breast * generator.integers(1000, 2000, breast.shape)
        dicom.set_pixel_data(pixels.astype(np.uint16), "MONOCHROME2", 16)
        dicom.save_as(file, enforce_file_format=True)
    return folder
