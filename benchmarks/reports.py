"""The CPU time of reporting on ten times the trials, and of assessing ten times the patients."""

import gc
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd

import cadsearch
from benchmarks.measuring import Comparison
from benchmarks.sweeping import scratch
from cadsearch.data.datasets import CohortShape, simulate
from cadsearch.evaluation.assessment import Assessor
from cadsearch.evaluation.monitoring import Decisions, Periods
from cadsearch.metrics.ranking import Scores
from cadsearch.metrics.threshold import place_threshold

TRIALS = 2000
PATIENTS = 1_000_000
MOST_GROWTH = 12
SHAPE = CohortShape(patients=60, positive_patients=20, candidates=120, features=4)


def run(trials: int = TRIALS, patients: int = PATIENTS) -> Iterator[Comparison]:
    with scratch() as folder:
        _of_trials(folder / "first", 2)  # pays for the imports
        few, many = (_of_trials(folder / str(count), count) for count in (trials // 10, trials))
    yield from _rows(f"{trials:,} trials", few, many)
    yield from _rows(f"{patients:,} patients", _of_patients(patients // 10), _of_patients(patients))


def _rows(size: str, small: dict[str, float], large: dict[str, float]) -> Iterator[Comparison]:
    peer = f"{MOST_GROWTH} times that of a tenth of them"
    for work, seconds in large.items():
        growth = f"{seconds / small[work]:.1f} times as long"
        yield Comparison(
            f"{work}, {size}, CPU time", peer, seconds, MOST_GROWTH * small[work], 1, growth
        )


def _cpu_seconds(work: Callable[[], object]) -> float:
    gc.collect()  # or else the work pays for the garbage of that before it
    started = time.process_time()
    work()
    return time.process_time() - started


def _of_trials(workspace: Path, trials: int) -> dict[str, float]:
    workspace.mkdir()
    ends = []
    name = cadsearch.sweep(
        "svm",
        simulate(SHAPE),
        trials=trials,
        folds=2,
        sampler="random",
        in_process=True,
        workspace=workspace,
        on_progress=lambda *_: ends.append(time.process_time()),
    ).sweep
    page = workspace / "report.html"
    return {
        "A sweep after its last trial": time.process_time() - ends[-1],
        "`report`": _cpu_seconds(lambda: cadsearch.report(name, out=page, workspace=workspace)),
        "`trials`": _cpu_seconds(lambda: cadsearch.trials(name, workspace=workspace).to_frame()),
        "`sweeps`": _cpu_seconds(lambda: cadsearch.sweeps(workspace=workspace)),
    }


def _of_patients(patients: int) -> dict[str, float]:
    """What ``evaluate --by age --over day`` does with the scores of two years' patients."""
    random = np.random.default_rng(0)
    table = {
        "patient_id": np.arange(patients),
        "label": (random.random(patients) < 0.1).astype(int),
        "age": random.normal(60, 12, patients).round(),
        "ward": random.choice(list("ABCDEFGH"), patients),
        "site": random.choice(["north", "south", "west"], patients),
    }
    cohort = cadsearch.load(pd.DataFrame(table), keep="site")
    values = random.normal(1.5 * cohort.patient_labels)
    scores = Scores(values[cohort.candidate_patients], values)
    threshold = place_threshold(random.normal(1.5, size=300), 0.95, 0.95)
    days = pd.Series(pd.to_datetime(random.integers(730, size=patients), unit="D"))
    started = time.process_time()
    outcome = Assessor(cohort, scores, threshold).assess(["age"]).outcome
    assessed = time.process_time()
    decisions = Decisions.of(cohort, scores, threshold, outcome)
    periods = Periods.of(days, decisions.cleared, cohort.visits)
    decisions.monitoring(periods, decisions.verification(periods))
    return {
        "The assessment, by three columns": assessed - started,
        "The test over 24 months": time.process_time() - assessed,
    }
