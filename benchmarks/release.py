"""Start-up, one more trial and a large sweep, against an earlier cadsearch in a folder."""

import statistics
from collections.abc import Iterator
from pathlib import Path

from benchmarks.empty_trial import SHAPE
from benchmarks.measuring import Comparison
from benchmarks.scale import TRIALS, kdd_times
from benchmarks.sweeping import Seconds, scratch, time_sweep
from cadsearch.data.datasets import simulate
from cadsearch.data.writing import write_cohort

FEW, MORE = 20, 600


def run(release: Path) -> Iterator[Comparison]:
    with scratch() as folder:
        small = ("fpt-svm", "--data=wdbc", "--trials=14")
        pairs = [
            (
                time_sweep(folder / f"ours {repeat}", *small),
                time_sweep(folder / f"theirs {repeat}", *small, source=release),
            )
            for repeat in range(3)
        ]
        ours, theirs = (
            Seconds(*map(statistics.median, zip(*side, strict=True)))
            for side in zip(*pairs, strict=True)
        )
        yield _row("14 trials of `fpt-svm` on `wdbc`", ours, theirs, 1, "s")

        write_cohort(simulate(SHAPE), data := folder / "cohort.parquet")
        ours = _milliseconds_more(folder / "ours", data)
        theirs = _milliseconds_more(folder / "theirs", data, source=release)
        yield _row(f"One more empty trial with MLflow, over {MORE}", ours, theirs, 1, "ms")

        write_cohort(kdd_times(10), data := folder / "large.parquet")
        large = ("fpt-adaboost", f"--data={data}", f"--trials={TRIALS}", "--workers=1")
        ours = time_sweep(folder / "ours large", *large)
        theirs = time_sweep(folder / "theirs large", *large, source=release)
        yield _row(f"Sweep of {TRIALS} trials, 1.02 million × 117", ours, theirs, 2, "s")


def _milliseconds_more(folder: Path, data: Path, **source: Path) -> Seconds:
    folder.mkdir()
    words = ("fpt-adaboost", f"--data={data}", "--set=learner.rounds=1", "--folds=2", "--workers=2")
    short, long = (
        time_sweep(folder / str(trials), *words, f"--trials={trials}", **source)
        for trials in (FEW, FEW + MORE)
    )
    return Seconds(*(1000 * (b - a) / MORE for a, b in zip(short, long, strict=True)))


def _row(work: str, ours: Seconds, theirs: Seconds, target: float, unit: str) -> Comparison:
    cpu = f"CPU time {ours.cpu:.3g} {unit} against {theirs.cpu:.3g} {unit}"
    return Comparison(work, "the release", ours.wall, theirs.wall, target, cpu, unit)
