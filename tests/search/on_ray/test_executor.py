"""The executor, on one embedded Ray that is told of four GPUs and has none."""

import os
import re
import shutil
import signal
import time
from functools import partial

import numpy as np
import pytest
import ray
from ray._private.internal_api import memory_summary

import cadsearch
from cadsearch import CadsearchError, InputError
from cadsearch.data.datasets import CohortShape, simulate
from cadsearch.evaluation.folds import SearchData
from cadsearch.evaluation.jobs import WorkerContext
from cadsearch.search.backends import open_executor
from cadsearch.search.executor import InProcess
from cadsearch.search.on_ray import nodes, ray_internals, runtime
from cadsearch.spec.options import ComputeOptions
from tests.records import specification
from tests.tables import ward

pytestmark = pytest.mark.slow

COMPUTE = ComputeOptions(workers=1)


@pytest.fixture(scope="module", autouse=True)
def _ray():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CUDA_VISIBLE_DEVICES", "96,97,98,99")  # no such devices, on any machine
        patch.setattr(runtime, "_init", partial(runtime._init, num_gpus=4))
        with runtime.ray_runtime(COMPUTE):
            yield


def test_the_nodes_are_those_that_ray_lists():
    [listed], [node] = ray.nodes(), ray_internals.living_nodes()
    assert (node.id, node.resources) == (listed["NodeID"], listed["Resources"])
    assert node.name == f"{listed['NodeManagerHostname']} ({listed['NodeManagerAddress']})"


@pytest.mark.parametrize("in_process", [False, True])
def test_a_gpu_that_torch_cannot_use_is_refused_with_nothing_written(tmp_path, in_process):
    pytest.importorskip("torch")
    with pytest.raises(InputError, match=r"a GPU, but torch on \S+ cannot use it: \w"):
        cadsearch.sweep(
            "osrbm-svm", "wdbc", gpus_per_trial=1, in_process=in_process, workspace=tmp_path
        )
    assert not any(tmp_path.iterdir())


def test_a_broken_worker_is_replaced_and_one_with_gpus_scores_the_holdout(tmp_path, monkeypatch):
    log = str(tmp_path / "log")

    class Sticky:
        """With one rate it breaks its process for good, as a device-side assertion does."""

        def __init__(self, rate=1):
            self.rate = rate

        def fit(self, X, y):
            if self.rate == 2:
                os.environ["IS_BROKEN"] = "1"
            if "IS_BROKEN" in os.environ:
                raise RuntimeError("an illegal memory access was encountered")
            self.weights = X[y == 1].mean(0) - X[y == 0].mean(0)

        def decision_function(self, X):
            with open(log, "a") as file:  # noqa: PTH123
                print(len(X), os.getpid(), os.environ["CUDA_VISIBLE_DEVICES"], file=file)
            return X @ self.weights

    monkeypatch.setattr(nodes, "require_usable_gpu", lambda _: None)
    space = {"strategy": "none", "learner": {"name": Sticky, "rate": [1, 2, 3, 4]}}
    space["enqueue"] = [{"learner.rate": rate} for rate in (1, 2, 3, 4)]
    options = {"trials": 4, "folds": 2, "prune": False, "workspace": tmp_path}
    result = cadsearch.sweep(space, "wdbc", gpus_per_trial=4, workers=1, **options)

    trials = cadsearch.trials(result.sweep, workspace=tmp_path)
    assert [each.state for each in trials] == ["finished", "failed", "finished", "finished"]
    assert trials[1].worker != trials[2].worker == trials[3].worker
    held_out = str(result.facts.counts["holdout"]["candidates"])
    scorings = [line.split() for line in (tmp_path / "log").read_text().splitlines()]
    process, devices = next((pid, own) for rows, pid, own in scorings if rows == held_out)
    assert int(process) == trials[3].worker
    assert sorted(devices.split(",")) == ["96", "97", "98", "99"]
    assert result.holdout.auc > 0.9


def test_a_refit_takes_more_rows_than_a_function_may_hold():
    cohort = simulate(
        CohortShape(patients=60, positive_patients=20, candidates=56_000, features=500)
    )
    assert cohort.views["features"].nbytes > 100 * 2**20
    context = WorkerContext(SearchData.of(cohort, specification(folds=2)), "osps")
    stump = {"learner.name": "adaboost", "learner.rounds": 1, "learner.depth": 1}
    costs = {"strategy.name": "fp-tolerance", "strategy.gamma": 0.5}
    refit = {"refit": lambda trainer: trainer.fit(costs | stump, trainer.context.data.whole)}

    with open_executor(COMPUTE) as executor:
        [there] = executor.map(context, refit)

    [here] = InProcess().map(context, refit)
    rows = cohort.views["features"][::50]
    scores = there.learner.decision_function(rows)
    assert np.ptp(scores) > 0
    assert np.array_equal(scores, here.learner.decision_function(rows))


def test_a_nested_ensemble_resumed_on_workers_is_the_one_made_in_process(tmp_path):
    def sweep(place, trials, **compute):
        options = {"nested": True, "folds": 2, "sensitivity": 0.9, "workspace": tmp_path / place}
        result = cadsearch.sweep("screen", ward(300), trials=trials, **options, **compute)
        return result, cadsearch.trials(result.sweep, workspace=tmp_path / place)

    here, trials_here = sweep("here", 3, in_process=True)
    sweep("there", 2, in_process=True)
    shutil.rmtree(tmp_path / "there" / ".cadsearch")
    there, trials_there = sweep("there", 3, workers=1)

    assert os.getpid() not in {each.worker for each in trials_there[2:]}
    assert [(t.number, t.params, t.folds) for t in trials_there] == [
        (t.number, t.params, t.folds) for t in trials_here
    ]
    for part in ("ensemble", "threshold", "holdout", "outcome"):
        assert getattr(there, part) == getattr(here, part)


def test_workers_outlast_a_run_and_an_error_and_a_job_that_kills_them_is_named():
    def context():
        return WorkerContext(
            SearchData.of(simulate(CohortShape(40, 12, 160, 4)), specification()), "auc"
        )

    def refuse(_):
        raise InputError("No.")

    with open_executor(COMPUTE) as executor:
        [first] = executor.map(context(), {"pid": lambda _: os.getpid()})
        with pytest.raises(InputError, match="No"):
            executor.map(context(), {"refusal": refuse})
        assert executor.map(context(), {"pid": lambda _: os.getpid()}) == [first] != [os.getpid()]
        with pytest.raises(CadsearchError, match=r"from the refit\. Its worker died 3 times"):
            executor.map(context(), {"the refit": lambda _: os.kill(os.getpid(), signal.SIGKILL)})


def test_a_worker_that_lives_on_leaves_no_result_in_the_object_store():
    def stored():
        summary = memory_summary(ray.get_runtime_context().gcs_address, stats_only=True)
        return int(re.search(r"Plasma memory usage (\d+) MiB", summary)[1])

    data = SearchData.of(simulate(CohortShape(40, 12, 160, 4)), specification())
    checkpoints = {str(number): lambda _: bytes(20 * 2**20) for number in range(10)}
    before = stored()
    with open_executor(COMPUTE) as executor:
        executor.map(WorkerContext(data, "auc"), checkpoints)
        deadline = time.monotonic() + 60
        while stored() > before + 50 and time.monotonic() < deadline:  # Ray frees them in batches
            time.sleep(0.2)
        assert stored() <= before + 50
