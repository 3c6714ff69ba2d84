"""What fine-tuning learns: python -m benchmarks.network_accuracy NAME... [--release FOLDER].

digit-bags, breast-bags: bags of eight, of which a positive one has one image of the other class.
every-digit-bags: the seed is also the positive digit, so ten seeds try them all.
large-bags: the same with 64 digits, of which a batch takes eight.
digit-labels, breast-labels: the bags of eight with each image's own label, which is their ceiling.
whole-bags: bags of four breast images, all of one class.
lesion, lesion-at-224: generated images 1,024 pixels long. The sick have a spot 4 pixels wide.
breastmnist, mias: whole sweeps on the collections in the folder CADSEARCH_TEST_DATA.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import fmean

import numpy as np
from scipy.ndimage import gaussian_filter
from sklearn.datasets import load_digits

from benchmarks.sweeping import scratch

HERE = Path(__file__).parents[1]
TEST_BAGS = 2000
LONG, WIDE, SPOT = 1024, 256, 4

Task = dict[str, np.ndarray]
Part = tuple[np.ndarray, np.ndarray]  # images, and whether each is positive


def data(name: str) -> Path:
    return Path(os.environ["CADSEARCH_TEST_DATA"], name).resolve()


def breasts() -> tuple[Part, Part]:
    """BreastMNIST's training images, and all of its others."""
    file = np.load(data("breastmnist/BreastMNIST.npz"))
    others = [np.r_[file[f"val_{x}"], file[f"test_{x}"]] for x in ("images", "labels")]
    parts = (file["train_images"], file["train_labels"]), others
    training, test = ((images, labels.ravel() == 0) for images, labels in parts)
    return training, test


def digits(positive: int = 9) -> tuple[Part, Part]:
    """The two halves of scikit-learn's handwritten digits."""
    found = load_digits()
    images = np.uint8(found.images * 255 / 16)
    is_positive = found.target == positive
    half = len(images) // 2
    return (images[:half], is_positive[:half]), (images[half:], is_positive[half:])


def bags(
    parts: Callable[[], tuple[Part, Part]],
    seed: int,
    *,
    count: int = 150,
    each: int = 8,
    positives: int = 1,
    own_labels: bool = False,
) -> Task:
    generator = np.random.default_rng(seed)

    def drawn(is_positive: np.ndarray, count: int) -> np.ndarray:
        places = generator.choice(np.flatnonzero(~is_positive), (count, each))
        sick = places[::2, :positives]
        sick[:] = generator.choice(np.flatnonzero(is_positive), sick.shape)
        return places

    (images, is_positive), (test_images, is_positive_in_test) = parts()
    places = drawn(is_positive, count)
    test_bags = drawn(is_positive_in_test, TEST_BAGS)
    labels = is_positive[places]
    return {
        "images": images[places],
        "labels": labels if own_labels else np.repeat(labels.any(1, keepdims=True), each, 1),
        "size": np.array(64),
        "epochs": np.array(4),
        "test_images": test_images,
        "test_bags": test_bags,
        "test_labels": is_positive_in_test[test_bags].any(axis=1),
    }


def lesions(seed: int, *, count: int = 96, tested: int = 60, size: int = LONG) -> Task:
    """Cloudy, noisy tissue. A spot is brighter than its surroundings, but not than all tissue."""
    generator = np.random.default_rng(seed)
    labels = np.arange(count + tested) % 2
    images = np.empty((len(labels), LONG, WIDE), np.uint8)
    for image, is_sick in zip(images, labels, strict=True):
        clouds = gaussian_filter(generator.normal(size=image.shape), 12)
        tissue = 0.4 + 0.1 * clouds / clouds.std() + generator.normal(0, 0.02, image.shape)
        top, left = generator.integers(0, np.subtract(image.shape, SPOT))
        tissue[top : top + SPOT, left : left + SPOT] += 0.3 * is_sick
        image[:] = 255 * tissue.clip(0, 1)
    return {
        "images": images[:count, np.newaxis],
        "labels": labels[:count, np.newaxis],
        "size": np.array(size),
        "epochs": np.array(6),
        "test_images": images[count:],
        "test_bags": np.arange(tested)[:, np.newaxis],
        "test_labels": labels[count:],
    }


TASKS: dict[str, Callable[[int], Task]] = {
    "digit-bags": partial(bags, digits),
    "every-digit-bags": lambda seed: bags(partial(digits, seed % 10), seed),
    "breast-bags": partial(bags, breasts),
    "large-bags": partial(bags, digits, count=40, each=64),
    "digit-labels": partial(bags, digits, own_labels=True),
    "breast-labels": partial(bags, breasts, own_labels=True),
    "whole-bags": partial(bags, breasts, each=4, positives=4),
    "lesion": lesions,
    "lesion-at-224": partial(lesions, size=224),
}


def run_python(source: Path, folder: Path, *words: object) -> str:
    environment = os.environ | {"PYTHONPATH": str(source)}
    command = [sys.executable, *map(str, words)]
    return subprocess.check_output(command, cwd=folder, env=environment, text=True)


def fitted(name: str, source: Path, seed: int) -> tuple[float, float]:
    """The test patients' AUC, and the CPU seconds of the training."""
    with scratch() as folder:
        np.savez(folder / "task.npz", **TASKS[name](seed))
        script = HERE / "benchmarks/network_fit.py"
        auc, seconds = run_python(source, folder, script, "task.npz", seed).split()
    return float(auc), float(seconds)


def swept(name: str, source: Path, seed: int) -> tuple[float, float]:
    """The held-out patients' AUC, and the wall seconds of the sweep."""
    with scratch() as folder:
        cadsearch = partial(run_python, source, folder, "-m", "cadsearch")
        if name == "mias":
            truth = ("--truth", data("mias/Info.txt"), "--exclude-calcifications")
            cadsearch("detect", data("mias/images"), *truth, "--out=mias.parquet")
            words = ["--data=mias.parquet", "--nested", "--trials=1", "--set=learner.epochs=2"]
        else:
            words = [f"--data={data('breastmnist/BreastMNIST.npz')}", "--positive=0"]
        started = time.perf_counter()
        result = json.loads(cadsearch("sweep", "finetune", *words, f"--seed={seed}", "--json"))
    return result["holdout"]["auc"], time.perf_counter() - started


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("names", nargs="+", choices=[*TASKS, "breastmnist", "mias"])
    parser.add_argument("--release", type=Path, metavar="FOLDER", help="also run the code in it")
    parser.add_argument("--seeds", type=int, default=3)
    given = parser.parse_args()
    sources = {"cadsearch": HERE}
    if given.release:
        sources["the release"] = given.release.resolve()
    print("| Task | Code | Mean AUC | By seed | Seconds |\n|---|---|---|---|---|")
    for name in given.names:
        measure = fitted if name in TASKS else swept
        for title, source in sources.items():
            runs = [measure(name, source, seed) for seed in range(given.seeds)]
            aucs, seconds = zip(*runs, strict=True)
            by_seed = ", ".join(f"{auc:.3f}" for auc in aucs)
            row = f"| {name} | {title} | {fmean(aucs):.3f} | {by_seed} | {fmean(seconds):.0f} |"
            print(row, flush=True)


if __name__ == "__main__":
    main()
