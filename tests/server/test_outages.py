import signal
import time

import pytest

pytestmark = pytest.mark.slow


def test_a_sweep_rides_out_short_outages_and_resumes_after_a_long_one(server, postgres, clinic):
    server.start()
    server.add_user("first")
    flags = ("--tracking-uri", server.uri_of("first"))
    later, last = clinic.order("stall", 6), clinic.order("stall", 9)

    with clinic.stalled_at(3, *flags) as (job, _):
        server.kill()
    job.runs_until(lambda: f"Warning: MLflow at {server.url} does not answer" in job.err)
    time.sleep(30)
    server.start()
    job.runs_until(lambda: server.store.trials() == clinic.expected[:6])

    postgres.stop()
    later.unlink()
    job.runs_until(lambda: job.err.count("Retrying") == 2)
    postgres.start()
    job.runs_until(lambda: job.err.count("is back") == 2)
    job.runs_until(lambda: server.store.trials() == clinic.expected[:9])

    server.kill()
    last.unlink()
    assert "still does not answer after 90 s" in job.ends(1, within=200).err
    assert "still does not answer after 5 s" in clinic.sweep(*flags).ends(1).err

    server.start()
    with clinic.stalled_at(12, *flags) as (job, _):
        server.job.signal_all(signal.SIGSTOP)
    job.runs_until(lambda: "Retrying" in job.err)
    server.job.signal_all(signal.SIGCONT)  # it now obeys the request that has timed out

    clinic.completes(job, server.store)
    assert not any("firstsecret" in job.out + job.err for job in clinic.jobs)


def test_a_request_that_was_obeyed_late_leaves_no_second_run(swept):
    store = swept.store
    run = store.trial_runs()[4]
    store.client.create_run(run.info.experiment_id, run.info.start_time - 1, run.data.tags)
    assert store.running() == ["trial 4"]

    swept.completes(swept.sweep())

    assert store.trial_runs()[4].info.run_id == run.info.run_id
