"""Two workers against one, from the first trial's start to the last one's end."""

from pathlib import Path

import cadsearch
from benchmarks.measuring import Comparison
from benchmarks.sweeping import scratch
from cadsearch.evaluation.records import Trial
from cadsearch.search.on_ray.runtime import ray_runtime
from cadsearch.spec.options import ComputeOptions

RUNS = 5
TRIALS = 14
A_SECOND_OR_SO = {"learner.rounds": 500, "learner.depth": 3}


def run() -> list[Comparison]:
    rows = []
    with scratch() as folder, ray_runtime(ComputeOptions(workers=2)):
        for seed in range(RUNS):
            one, two = (_sweep(folder, workers, seed) for workers in (1, 2))
            same = [trial.folds for trial in one] == [trial.folds for trial in two]
            alone, paired = (sum(trial.seconds for trial in each) for each in (one, two))
            rows.append(
                Comparison(
                    f"Two workers, {TRIALS} trials, run {seed + 1}",
                    "one worker",
                    _span(two),
                    _span(one),
                    1.7,
                    f"{'the same' if same else 'DIFFERENT'} results; "
                    f"{alone / TRIALS:.1f} s a trial alone and {paired / TRIALS:.1f} s side by "
                    f"side, where the workers were {paired / (2 * _span(two)):.0%} busy",
                )
            )
    return rows


def _sweep(folder: Path, workers: int, seed: int) -> list[Trial]:
    name = f"{workers}-{seed}"
    options = {"set": A_SECOND_OR_SO, "trials": TRIALS, "workers": workers, "seed": seed}
    cadsearch.sweep("fpt-adaboost", "demo", name=name, prune=False, workspace=folder, **options)
    return cadsearch.trials(name, workspace=folder)


def _span(trials: list[Trial]) -> float:
    fits = [fit for trial in trials for fit in trial.fits]
    return max(fit.started + fit.seconds for fit in fits) - min(fit.started for fit in fits)
