"""Made-up scans: bright tissue that fades to dark, in which the sick have a spot."""

import numpy as np
import pandas as pd
from PIL import Image

HEIGHT, WIDTH = 24, 32


def scans(count, seed=0):
    """The images as uint8, and their labels. Every third is sick."""
    generator, labels = np.random.default_rng(seed), (np.arange(count) % 3 == 0).astype(int)
    tissue = np.linspace(0.45, 0.05, HEIGHT)[:, None] * generator.uniform(0.8, 1.2, (count, 1, 1))
    images = tissue * generator.uniform(0.7, 1.3, (count, HEIGHT, WIDTH))
    for image in np.flatnonzero(labels):
        top, left = generator.integers(6, 14), generator.integers(6, 20)
        images[image, top : top + 6, left : left + 6] += 0.55
    order = generator.permutation(count)
    return np.uint8(255 * images.clip(0, 1))[order], labels[order]


def write_scans(folder, count=120, seed=0, name="scans"):
    """``NAME.csv``, which names a file in the folder ``NAME`` for each patient."""
    (folder / name).mkdir()
    images, labels = scans(count, seed)
    ids = [f"{name}-person-{number}" for number in range(count)]
    for patient, image in zip(ids, images, strict=True):
        Image.fromarray(image).save(folder / name / f"{patient}.png")
    table = pd.DataFrame({"patient_id": ids, "label": labels, "file": [f"{x}.png" for x in ids]})
    table.to_csv(folder / f"{name}.csv", index=False)
    return table


def write_medmnist(path, **counts):
    parts = {part: scans(count, seed) for seed, (part, count) in enumerate(counts.items())}
    kinds = enumerate(("images", "labels"))
    np.savez(path, **{f"{part}_{kind}": parts[part][n] for n, kind in kinds for part in parts})
