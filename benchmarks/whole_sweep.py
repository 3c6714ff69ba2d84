"""`cadsearch sweep fpt-adaboost`, start to exit in a new workspace, against the usual script."""

import statistics
import subprocess
import sys
import time
from functools import partial

import cadsearch
from benchmarks.measuring import Comparison, seconds
from benchmarks.sweeping import run_usual_script, scratch
from cadsearch.data.datasets.simulator import CohortShape, simulate
from cadsearch.data.writing import write_cohort

TRIALS = 40  # the space's own budget
SHAPE = CohortShape(patients=600, positive_patients=80, candidates=10_000, features=117)


def run() -> list[Comparison]:
    with scratch() as folder:
        write_cohort(simulate(SHAPE), data := folder / "cohort.parquet")
        command = [sys.executable, "-m", "cadsearch", "sweep", "fpt-adaboost", f"--data={data}"]
        command += [f"--trials={TRIALS}", "--workers=2", "--name=timed"]
        sweep = partial(subprocess.run, check=True, capture_output=True)
        ours = statistics.median(
            seconds(partial(sweep, [*command, f"--workspace={folder / str(repeat)}"]))
            for repeat in range(3)
        )
        trials = cadsearch.trials("timed", workspace=folder / "0")
        points = [
            {path: value for path, value in trial.params.items() if not path.endswith(".name")}
            for trial in trials
        ]
        started = time.perf_counter()
        peer = run_usual_script(folder, data=str(data), trials=TRIALS, points=points, workers=2)
        theirs = time.perf_counter() - started
    our_osps = statistics.mean(trial.value or 0 for trial in trials)
    return [
        Comparison(
            f"Whole sweep, {TRIALS} trials, 10,000 × 117, two workers",
            "the usual script",
            ours,
            theirs,
            30,
            f"mean search OSPS {our_osps:.3f} against {statistics.mean(peer['osps']):.3f}",
        )
    ]
