"""One small sweep that tests disturb, and what MLflow itself says was recorded."""

import json
import os
import shutil
import sys
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import pytest

from cadsearch.data.writing import write_cohort
from cadsearch.tracking.store import sqlite_uri
from tests.faults.processes import Job
from tests.running import small_cohort

REPOSITORY = Path(__file__).parents[2]
BIN = Path(sys.executable).parent
MODEL = "clinic-ridge"
TRIALS = 16
_NOT_THE_TRIALS_OWN = ("seconds", "rank", "weight_in_model")

# With a short overlap, the last trials depend on the results of the earlier ones.
SWEEP = ("sweep", "ridge.yaml", "--data=clinic.csv", "--name=ridge", "--overlap=2", "--workers=1")
SWEEP += ("--no-prune",)  # so that a stalled trial has the same folds whatever came before
IN_PROCESS = "--in-process"  # for faults of the store, in which Ray has no part
SPACE = f"""
trials: {TRIALS}
learner:
  name: tests.faults.learner.Obedient
  alpha: {{low: 1.0, high: 100000.0, log: true}}
"""


@dataclass
class Clinic:
    """A folder to work in. ``expected`` holds the trials of an undisturbed sweep."""

    folder: Path
    orders: Path
    expected: list
    environment: dict = field(default_factory=dict)
    prefix: tuple = ()
    jobs: list = field(default_factory=list)

    def __enter__(self):
        self.folder.mkdir(parents=True, exist_ok=True)
        self.orders.mkdir(exist_ok=True)
        write_cohort(small_cohort(), self.folder / "clinic.csv")
        (self.folder / "ridge.yaml").write_text(SPACE)
        return self

    def __exit__(self, *_):
        for job in self.jobs:
            job.kill_all()

    def launch(self, *command):
        settings = {
            "PATH": f"{BIN}:{os.environ['PATH']}",
            "PYTHONPATH": str(REPOSITORY),
            "ORDERS": str(self.orders),
            "CADSEARCH_TRUST": "1",
        }
        environment = os.environ | settings | self.environment
        self.jobs.append(Job([*self.prefix, *command], cwd=self.folder, env=environment))
        return self.jobs[-1]

    def start(self, *words):
        return self.launch("cadsearch", *words)

    def sweep(self, *flags):
        return self.start(*SWEEP, "--json", *flags)

    def sweep_signalled(self, signal, after, *flags, call=1):
        launcher = (sys.executable, "-m", "tests.faults.launcher", signal.name, after, call)
        return self.launch(*launcher, *SWEEP, *flags)

    def order(self, verb, trial):
        """Tells the learner to ``stall`` or ``die`` in that trial, while the file exists."""
        order = self.orders / f"{verb} {self.expected[trial]['params']['learner.alpha']}"
        order.touch()
        return order

    @contextmanager
    def stalled_at(self, trial, *flags, store=None):
        """Yields the sweep's job and its worker's process id, in the middle of that trial.

        Any ``store`` that is given has the trials before it by then.
        """
        for stale in self.orders.glob("stalled *"):
            stale.unlink()
        order, job = self.order("stall", trial), self.sweep(*flags)
        [report] = job.runs_until(lambda: list(self.orders.glob("stalled *")))
        if store:
            job.runs_until(lambda: store.trials() == self.expected[:trial])
        yield job, int(report.name.split()[1])
        order.unlink()

    @property
    def store(self):
        return Recorded(sqlite_uri(self.folder / "mlflow.db"))

    def completes(self, job, store=None, version=1):
        """The job ends well, and the store holds what an undisturbed sweep leaves."""
        result, store = json.loads(job.ends().out), store or self.store
        assert store.trials() == self.expected
        assert store.sweep().info.status == "FINISHED"
        assert store.running() == []
        assert store.versions() == [version]
        assert store.champion() == version
        assert result["model_uri"] == f"models:/{MODEL}/{version}"
        assert result["holdout_scorings"] == 1
        return result


class Recorded:
    """Reads a store with MLflow's client alone."""

    def __init__(self, uri):
        from mlflow import MlflowClient

        self.client = MlflowClient(uri, uri)

    def runs(self, having=""):
        experiments = [each.experiment_id for each in self.client.search_experiments()]
        return self.client.search_runs(experiments, having, max_results=5000)

    def sweep(self, name="ridge"):
        [run] = self.runs(f"run_name = '{name}'")
        return run

    def trial_runs(self, name="ridge"):
        runs = self.runs(f"tags.mlflow.parentRunId = '{self.sweep(name).info.run_id}'")
        return sorted(runs, key=lambda run: int(run.info.run_name.removeprefix("trial ")))

    def trials(self, name="ridge"):
        return [
            {
                "name": run.info.run_name,
                "status": run.info.status,
                "params": run.data.params,
                "metrics": {
                    k: v for k, v in run.data.metrics.items() if k not in _NOT_THE_TRIALS_OWN
                },
            }
            for run in self.trial_runs(name)
        ]

    def running(self):
        return [run.info.run_name for run in self.runs("status = 'RUNNING'")]

    def versions(self, model=MODEL):
        found = self.client.search_model_versions(f"name = '{model}'")
        return sorted(int(version.version) for version in found)

    def champion(self, model=MODEL):
        return int(self.client.get_model_version_by_alias(model, "champion").version)


@pytest.fixture(scope="session")
def undisturbed(tmp_path_factory):
    """A workspace whose sweep ran to its end in peace, without Ray. Tests take copies."""
    base = tmp_path_factory.getbasetemp()
    workspace = Clinic(base / "undisturbed", base / "no orders", [])
    if not workspace.folder.exists():  # each conftest that imports this fixture sets it up anew
        with workspace:
            workspace.sweep(IN_PROCESS).ends()
    workspace.expected = workspace.store.trials()
    assert [trial["status"] for trial in workspace.expected] == ["FINISHED"] * TRIALS
    assert len({trial["metrics"]["cv_auc"] for trial in workspace.expected}) > 1
    return workspace


@pytest.fixture
def clinic(tmp_path, undisturbed):
    """The inputs, and no store."""
    with Clinic(tmp_path / "clinic", tmp_path / "orders", undisturbed.expected) as clinic:
        yield clinic


@pytest.fixture
def swept(clinic, undisturbed):
    """A copy of the undisturbed workspace."""
    shutil.copytree(undisturbed.folder, clinic.folder, dirs_exist_ok=True)
    return clinic
