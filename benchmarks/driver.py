"""What a sweep costs besides its fits: Ray's start in the demo, and each of many trivial trials."""

import statistics
import time
from collections.abc import Iterator

import cadsearch
from benchmarks.empty_trial import SHAPE
from benchmarks.measuring import Comparison
from benchmarks.sweeping import scratch, time_sweep
from cadsearch.data.datasets import simulate

TRIALS = 10_000
TIMED = 500  # trials, early and late
EARLY = 100
MILLISECONDS_AIMED_AT = 10
SAME_SPEED = 0.95  # two timings of the same work differ by about this much


def run() -> Iterator[Comparison]:
    yield _demo()
    yield from _trivial_trials()


def _demo() -> Comparison:
    with scratch() as folder:
        pairs = [
            (
                time_sweep(folder / f"usual {repeat}", "fpt-adaboost").wall,
                time_sweep(folder / f"here {repeat}", "fpt-adaboost", "--in-process").wall,
            )
            for repeat in range(3)
        ]
    usual, in_process = map(statistics.median, zip(*pairs, strict=True))
    return Comparison("`make demo`", "with `--in-process`", usual, in_process, SAME_SPEED)


def _trivial_trials() -> Iterator[Comparison]:
    ends: list[float] = []
    with scratch() as folder:
        result = cadsearch.sweep(
            "fpt-adaboost",
            simulate(SHAPE),
            set={"learner.rounds": 1},
            folds=2,
            trials=TRIALS,
            workspace=folder,
            on_progress=lambda *_: ends.append(time.perf_counter()),
        )
        afterwards = time.perf_counter() - ends[-1]
        recorded = len(cadsearch.trials(result.sweep, workspace=folder))
    early, late = (1000 * (ends[n + TIMED] - ends[n]) / TIMED for n in (EARLY, TRIALS - TIMED))
    work = "A trivial trial with MLflow, {}"
    last = work.format(f"up to trial {TRIALS:,}")
    first = f"from trial {EARLY}"
    quality = f"{recorded:,} recorded; the model and its pages then took {afterwards:.0f} s"
    yield Comparison(work.format(first), "100 a second", early, MILLISECONDS_AIMED_AT, 1, unit="ms")
    yield Comparison(last, "100 a second", late, MILLISECONDS_AIMED_AT, 1, quality, "ms")
    yield Comparison(last, first, late, early, SAME_SPEED, unit="ms")
