"""Whether a sweep's memory grows with its images' original size: 10,000 files of two sizes."""

import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from benchmarks.measuring import Comparison
from benchmarks.sweeping import scratch

IMAGES, LARGE, SMALL = 10_000, 1024, 256
SPACE = "{folds: 1, input: images, learner: {name: benchmarks.image_memory.Template, epochs: 2}}"


class Template:
    """The difference between the classes' mean images. It reads every image in each epoch."""

    def fit_epoch(self, X, y):
        signs = np.where(y, 1 / y.sum(), -1 / (1 - y).sum())
        batches = np.array_split(np.arange(len(y)), max(len(y) // 32, 1))
        self.weights = sum(np.tensordot(signs[batch], X[batch], 1) for batch in batches)

    def decision_function(self, X):
        return np.tensordot(X, self.weights, 3)


def run() -> list[Comparison]:
    (large, large_seconds), (small, small_seconds) = map(_peak_megabytes, (LARGE, SMALL))
    work = f"Peak memory of a sweep on {IMAGES:,} images of {LARGE:,} × {LARGE:,}"
    quality = f"{large_seconds:.0f} s and {small_seconds:.0f} s"
    return [Comparison(work, f"The same at {SMALL} × {SMALL}", large, small, 0.9, quality, "MB")]


def _peak_megabytes(side: int) -> tuple[float, float]:
    with scratch() as folder:
        _write_cohort(folder, side)
        (folder / "space.yaml").write_text(SPACE)
        words = "sweep space.yaml --data scans.csv --images . --image-column file --in-process"
        started = time.perf_counter()
        sweep = subprocess.Popen(
            [sys.executable, "-m", "cadsearch", *words.split(), "--trials=1"],
            cwd=folder,
            env=os.environ | {"PYTHONPATH": str(Path(__file__).parents[1])},
            stdout=subprocess.DEVNULL,
        )
        _, status, usage = os.wait4(sweep.pid, 0)
    assert status == 0
    return usage.ru_maxrss * 1024 / 1e6, time.perf_counter() - started


def _write_cohort(folder: Path, side: int) -> None:
    generator = np.random.default_rng(0)
    labels = generator.integers(2, size=IMAGES)
    files = [f"{number}.jpg" for number in range(IMAGES)]
    for file, label in zip(files, labels, strict=True):
        coarse = 200 * generator.random((32, 32)) ** 2
        coarse[14:18, 14:18] += 20 * label
        image = Image.fromarray(coarse.astype(np.uint8))
        image.resize((side, side), Image.Resampling.NEAREST).save(folder / file)
    table = pd.DataFrame({"patient_id": range(IMAGES), "label": labels, "file": files})
    table.to_csv(folder / "scans.csv", index=False)
