import json
import os
import sys
from signal import SIGKILL

import pytest

from tests.faults.clinic import IN_PROCESS, SWEEP

pytestmark = pytest.mark.slow

CLIENT = "mlflow:MlflowClient"
CREATION = "mlflow.store.tracking.sqlalchemy_store:SqlAlchemyStore._create_default_experiment"


def test_a_sweep_killed_at_every_stage_ends_as_if_undisturbed(clinic):
    def kill(after, call=1):
        clinic.sweep_signalled(SIGKILL, after, IN_PROCESS, call=call).ends(-SIGKILL)

    kill(CREATION)
    assert not (clinic.folder / "mlflow.db").exists()

    kill("cadsearch.tracking.internals:Batch.set_terminated")
    assert (clinic.store.running(), clinic.store.trials()) == (["ridge"], [])
    assert not list(clinic.folder.glob(".cadsearch/**/mlflow.db*"))

    with clinic.stalled_at(7, IN_PROCESS, store=clinic.store) as (job, worker):
        assert worker == job.process.pid
        job.process.kill()
        job.ends(-SIGKILL)
    assert clinic.store.trials() == clinic.expected[:7]

    with clinic.stalled_at(12, store=clinic.store) as (job, _):
        job.process.kill()
        job.ends(-SIGKILL)
    assert clinic.store.trials() == clinic.expected[:12]

    kill(f"{CLIENT}.log_artifacts")
    assert clinic.store.versions() == []
    kill(f"{CLIENT}.create_model_version")
    assert clinic.store.versions() == [1]
    kill(f"{CLIENT}.set_registered_model_alias")

    clinic.completes(clinic.sweep(IN_PROCESS))


def test_a_kill_loses_no_trial_that_was_waiting_to_be_written(clinic):
    hanging = "import time, cadsearch.tracking.ledger as x; from cadsearch.cli.main import main; "
    hanging += "x.Ledger.record = lambda *_: time.sleep(9999); main()"
    order = clinic.order("stall", 9)
    job = clinic.launch(sys.executable, "-c", hanging, *SWEEP, IN_PROCESS)
    job.runs_until(lambda: list(clinic.orders.glob("stalled *")))
    job.process.kill()
    job.ends(-SIGKILL)
    assert clinic.store.trials() == []

    order.unlink()
    for trial in range(9):
        clinic.order("die", trial)  # so none of them may be fitted again
    clinic.completes(clinic.sweep(IN_PROCESS))


def test_a_dead_workers_trial_runs_again_and_a_second_start_is_refused(clinic):
    with clinic.stalled_at(11) as (job, worker):
        second = clinic.sweep().ends(1)
        assert "'ridge' is already running on this machine" in second.err
        assert clinic.store.running() == ["ridge"]
        os.kill(worker, SIGKILL)

    clinic.completes(job)
    assert "The worker of trial 11 died" in job.err


def test_trials_that_kill_their_worker_or_never_end_fail_alone(clinic):
    clinic.order("die", 1)
    clinic.order("stall", 3)
    flags = ("--trials=6", "--trial-timeout=15", "--workers=2")

    result = json.loads(clinic.sweep(*flags).ends().out)

    assert result["trials"] == {"finished": 4, "pruned": 0, "failed": 2}
    runs, trials = clinic.store.trial_runs(), clinic.store.trials()
    assert [runs[number].info.status for number in (1, 3)] == ["FAILED", "FAILED"]
    assert "Its worker died 3 times" in runs[1].data.tags["notes"]
    assert "outlived the --trial-timeout of 15 s" in runs[3].data.tags["notes"]
    assert [trials[n] for n in (0, 2, 4, 5)] == [clinic.expected[n] for n in (0, 2, 4, 5)]
    assert (clinic.store.running(), clinic.store.champion()) == ([], 1)
