"""`cadsearch sweep fpt-adaboost`, start to exit in a new workspace, against the usual script."""

import math
import statistics
import time
from collections.abc import Iterator

import cadsearch
from benchmarks.measuring import Comparison
from benchmarks.sweeping import run_usual_script, scratch, time_sweep
from cadsearch.data.datasets import CohortShape, simulate
from cadsearch.data.writing import write_cohort

TARGETS = {16: 30, 40: 150}  # by trials; the space's own budget is 40
SHAPE = CohortShape(patients=600, positive_patients=80, candidates=10_000, features=117)


def run(alone: bool = False) -> Iterator[Comparison]:
    for budget, target in TARGETS.items():
        yield _compare(budget, target, alone)


def _compare(budget: int, target: int, alone: bool) -> Comparison:
    with scratch() as folder:
        write_cohort(simulate(SHAPE), data := folder / "cohort.parquet")
        words = ["fpt-adaboost", f"--data={data}", f"--trials={budget}", "--workers=2"]
        words += ["--no-prune", "--set=refit=true"]  # the same work as the usual script does
        ours = statistics.median(
            time_sweep(folder / str(repeat), *words, "--name=timed").wall for repeat in range(3)
        )
        trials = cadsearch.trials("timed", workspace=folder / "0")
        quality = f"mean search OSPS {statistics.mean(trial.value or 0 for trial in trials):.3f}"
        points = [
            {path: value for path, value in trial.params.items() if not path.endswith(".name")}
            for trial in trials
        ]
        theirs, started = math.nan, time.perf_counter()
        if not alone:
            peer = run_usual_script(folder, data=str(data), trials=budget, points=points, workers=2)
            theirs = time.perf_counter() - started
            quality += f" against {statistics.mean(peer['osps']):.3f}"
    work = f"Whole sweep, {budget} trials, 10,000 × 117, two workers"
    return Comparison(work, "the usual script", ours, theirs, target, quality)
