from pathlib import Path
from signal import SIGINT, SIGTERM

import pytest

from tests.faults.clinic import IN_PROCESS

pytestmark = pytest.mark.slow

# Generous, for a busy machine. The stalled trial would never end.
SECONDS_TO_STOP = 45


def assert_interrupted(job, within=SECONDS_TO_STOP):
    job.ends(130, within)
    assert "run the same command again to resume" in job.err
    assert "Error" not in job.err


def test_a_sweep_interrupted_at_every_stage_ends_as_if_undisturbed(clinic):
    job = clinic.sweep()
    job.runs_until(lambda: "numpy" in Path(f"/proc/{job.process.pid}/maps").read_text())
    job.press_ctrl_c()
    assert_interrupted(job)

    while_ray_starts = clinic.sweep_signalled(SIGTERM, "ray:_raylet.CoreWorker")
    assert_interrupted(while_ray_starts, within=900)
    assert clinic.store.running() == []

    ways_to_stop = {
        3: lambda job: job.press_ctrl_c(),
        9: lambda job: job.signal_all(SIGTERM),  # as batch schedulers and systemd do
    }
    for trial, stop in ways_to_stop.items():
        with clinic.stalled_at(trial) as (job, _):
            stop(job)
            assert_interrupted(job)
        assert clinic.store.trials() == clinic.expected[:trial]
        assert clinic.store.sweep().info.status == "KILLED"

    order = clinic.order("stall", 12)
    in_mid_write = clinic.sweep_signalled(
        SIGINT, "cadsearch.tracking.internals:Batch.create_run", call=3
    )
    assert_interrupted(in_mid_write, within=900)
    assert clinic.store.trials() == clinic.expected[:12]
    order.unlink()

    with clinic.stalled_at(14, IN_PROCESS) as (job, worker):
        assert worker == job.process.pid
        job.press_ctrl_c()
        assert_interrupted(job)
    assert clinic.store.trials() == clinic.expected[:14]
    assert clinic.store.sweep().info.status == "KILLED"

    clinic.completes(clinic.sweep(IN_PROCESS))
