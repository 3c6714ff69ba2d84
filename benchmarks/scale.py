"""`fpt-adaboost` at ten times kdd size: time, and a worker's own memory."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from threading import Event

import psutil

import cadsearch
from benchmarks.measuring import Comparison
from benchmarks.sweeping import scratch
from cadsearch.data.cohort import Cohort
from cadsearch.data.datasets import CohortShape, simulate

TRIALS = 3
MEGABYTE = 1e6


def run() -> list[Comparison]:
    with scratch() as folder:
        small, small_trials, _, _ = _sweep(folder, 1)
        large, large_trials, worker, matrix = _sweep(folder, 10)
    return [
        Comparison(
            f"Sweep of {TRIALS} trials, 1.02 million × 117",
            "12 times the same at kdd size",
            large,
            12 * small,
            1,
            f"{large / small:.1f} times as long, {large_trials / small_trials:.1f} in trials",
        ),
        Comparison(
            "A worker's own memory at its peak, same sweep",
            "twice the float32 matrix",
            worker / MEGABYTE,
            2 * matrix / MEGABYTE,
            1,
            f"{worker / matrix:.2f} times the matrix",
            "MB",
        ),
    ]


def kdd_times(times: int) -> Cohort:
    return simulate(CohortShape(1712 * times, 118 * times, 102_000 * times, 117))


def _sweep(folder: Path, times: int) -> tuple[float, float, int, int]:
    cohort = kdd_times(times)
    finished = Event()
    with ThreadPoolExecutor() as threads:
        peak = threads.submit(_peak_worker_memory, finished)
        started = time.perf_counter()
        try:
            result = cadsearch.sweep(
                "fpt-adaboost", cohort, trials=TRIALS, workers=1, workspace=folder
            )
        finally:
            finished.set()
    elapsed = time.perf_counter() - started
    return elapsed, result.seconds, peak.result(), cohort.views["features"].nbytes


def _peak_worker_memory(finished: Event) -> int:
    """Resident, less what is shared: libraries, and the one copy of the data in Ray's store."""
    peak = 0
    while not finished.wait(0.05):
        for process in psutil.Process().children(recursive=True):
            with suppress(psutil.Error):
                if process.name().startswith("ray::Worker"):
                    memory = process.memory_info()
                    peak = max(peak, memory.rss - memory.shared)
    return peak
