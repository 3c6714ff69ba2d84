"""Which jobs the driver runs itself, and when it starts Ray."""

import os
from contextlib import ExitStack
from dataclasses import replace
from itertools import count
from types import SimpleNamespace

import numba
import pytest

import cadsearch
from cadsearch.data.datasets import CohortShape, simulate
from cadsearch.evaluation.folds import SearchData
from cadsearch.evaluation.jobs import WorkerContext
from cadsearch.search import backends
from cadsearch.search.executor import InProcess
from cadsearch.spec.options import ComputeOptions
from tests.records import specification
from tests.running import write_quick_inputs


def context_of(rows, features):
    cohort = simulate(CohortShape(40, 12, rows, features))
    return WorkerContext(SearchData.of(cohort, specification()), "auc")


def test_a_job_that_may_crash_outgrow_the_driver_or_have_to_be_ended_gets_a_worker():
    def needs_workers(context, **options):
        return backends.OnRay(ComputeOptions(**options), ExitStack())._needs_workers(context)

    small = context_of(160, 4)
    assert not needs_workers(small, workers=8)
    assert needs_workers(small, trial_timeout=60)
    assert needs_workers(small, address="auto")
    assert needs_workers(replace(small, factories={"mine": None}))
    assert needs_workers(context_of(21_000, 100))


@pytest.mark.parametrize(
    ("seconds", "done", "left", "workers", "sweeps", "pays"),
    [
        (1.5, 1, 199, 64, 1, False),  # the first fit loads kernels
        (20, 1, 199, 2, 1, True),
        (20, 1, 199, 1, 1, False),
        (0.03, 100, 100, 2, 1, False),
        (0.03, 200, 5000, 2, 1, True),
        (0.003, 2000, 50_000, 64, 1, False),  # sending it would take longer
        (0.1, 100, 100, 2, 1, False),
        (0.1, 100, 100, 2, 3, True),
        (20, 100, 1, 64, 3, False),
    ],
)
def test_ray_starts_when_it_would_save_time(seconds, done, left, workers, sweeps, pays):
    executor = backends.OnRay(ComputeOptions(workers=workers), ExitStack())
    executor._contexts.update(range(sweeps))
    scheduler = SimpleNamespace(jobs_left=left, most_at_once=min(left, 45))
    executor._here.cpu_seconds = seconds * done
    executor._here.timed_jobs = done
    assert executor._would_pay(scheduler) == pays


def test_a_job_that_compiles_a_kernel_does_not_count_towards_the_pace():
    kernel = numba.njit(lambda x: x + 1)
    executor = InProcess()
    assert executor.map(context_of(160, 4), dict.fromkeys("abc", lambda _: kernel(1))) == [2] * 3
    assert executor.timed_jobs == 2


@pytest.mark.slow
def test_a_sweep_that_moves_to_workers_in_mid_trial_is_the_one_made_in_process(
    tmp_path, monkeypatch
):
    def sweep(place, **compute):
        inputs = tmp_path / "quick.yaml", tmp_path / "clinic.csv"
        result = cadsearch.sweep(*inputs, overlap=2, workspace=tmp_path / place, **compute)
        return result, cadsearch.trials(result.sweep, workspace=tmp_path / place)

    write_quick_inputs(tmp_path)
    jobs = count()
    monkeypatch.setattr(backends.OnRay, "_would_pay", lambda *_: next(jobs) == 7)
    here, trials_here = sweep("here", in_process=True)
    moved, trials = sweep("moved", workers=1)

    assert [fit.worker == os.getpid() for fit in trials[1].fits] == [True] * 2 + [False] * 3
    assert [(t.state, t.params, t.folds) for t in trials] == [
        (t.state, t.params, t.folds) for t in trials_here
    ]
    assert (moved.ensemble, moved.holdout) == (here.ensemble, here.holdout)
