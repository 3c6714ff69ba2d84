import shutil
import signal

import pytest

from tests.faults.clinic import IN_PROCESS

pytestmark = pytest.mark.slow


def notices_after(job, fault, go_on):
    warnings = job.err.count("Retrying")
    fault()
    go_on()
    job.runs_until(lambda: job.err.count("Retrying") > warnings)


def test_a_sweep_resumes_after_a_long_outage_and_rides_out_short_ones(server, postgres, clinic):
    server.start()
    server.add_user("first")
    flags = ("--tracking-uri", server.uri_of("first"))

    clinic.environment = {"CADSEARCH_STORE_PATIENCE": "3"}
    with clinic.stalled_at(3, *flags, IN_PROCESS, store=server.store) as (job, _):
        server.kill()
    assert "still does not answer after 3 s" in job.ends(1, within=200).err
    assert "still does not answer after 5 s" in clinic.sweep(*flags).ends(1).err
    # It went on fitting while it retried, and how far it got depends on the machine.
    shutil.rmtree(clinic.folder / ".cadsearch" / "runs")

    server.start()
    clinic.environment = {"MLFLOW_HTTP_REQUEST_TIMEOUT": "10"}
    later, last = clinic.order("stall", 9), clinic.order("stall", 12)
    with clinic.stalled_at(6, *flags, store=server.store) as (job, _):
        server.kill()
    warning = f"Warning: MLflow at {server.url} does not answer. Retrying for 90 s."
    job.runs_until(lambda: warning in job.err)
    server.start()
    job.runs_until(lambda: server.store.trials() == clinic.expected[:9])

    notices_after(job, postgres.stop, later.unlink)
    postgres.start()
    job.runs_until(lambda: job.err.count("is back") == job.err.count("Retrying"))
    job.runs_until(lambda: server.store.trials() == clinic.expected[:12])

    notices_after(job, lambda: server.job.signal_all(signal.SIGSTOP), last.unlink)
    server.job.signal_all(signal.SIGCONT)  # it now obeys the request that has timed out

    clinic.completes(job, server.store)
    assert not any("firstsecret" in job.out + job.err for job in clinic.jobs)


def test_a_request_that_was_obeyed_late_leaves_no_second_run(swept):
    store = swept.store
    run = store.trial_runs()[4]
    store.client.create_run(run.info.experiment_id, run.info.start_time - 1, run.data.tags)
    assert store.running() == ["trial 4"]

    swept.completes(swept.sweep(IN_PROCESS))

    assert store.trial_runs()[4].info.run_id == run.info.run_id
