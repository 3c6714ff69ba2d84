"""Drivers on several hosts, and one sweep on the team's server."""

import json
import os
import signal
import time
from dataclasses import replace

import pytest

from tests.faults.clinic import IN_PROCESS, MODEL, TRIALS
from tests.faults.processes import wait_until

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(os.geteuid() != 0, reason="making namespaces needs root"),
]


@pytest.fixture
def hosts(server, clinic, tmp_path):
    """Each has its own name, processes, home and workspace."""

    def host(name):
        (home := tmp_path / f"home of {name}").mkdir()
        own = ("unshare", "--pid", "--uts", "--fork", "--mount-proc", "sh", "-c")
        return replace(
            clinic,
            folder=tmp_path / name,
            environment=server.login("first") | {"HOME": str(home), "TMPDIR": str(home)},
            prefix=(*own, f'hostname {name}; "$@"', "--"),
        ).__enter__()

    server.start()
    server.add_user("first")
    return host("north"), host("south")


def listed(host):
    [sweep] = json.loads(host.start("sweeps", "--json").ends().out)
    return sweep


def test_one_driver_runs_at_a_time_and_another_host_takes_over_from_a_silent_one(server, hosts):
    north, south = hosts
    with north.stalled_at(5, IN_PROCESS, store=server.store) as (first, _):
        assert "is already running on north" in south.sweep(IN_PROCESS).ends(1).err
        assert "is already running on north" in south.start("delete", "ridge", "--yes").ends(1).err
        sweep = listed(south)
        assert (sweep["status"], sweep["host"], sweep["budget"]) == ("running", "north", TRIALS)
        assert sweep["seconds_left"] is not None
        first.signal_all(signal.SIGSTOP)
    second = south.sweep(IN_PROCESS)
    assert listed(south)["status"] == "dead"
    south.completes(second, server.store)
    assert "Resuming ridge at 5 of" in second.err

    first.signal_all(signal.SIGCONT)
    assert "another has taken 'ridge' over" in first.ends(1).err
    south.completes(second, server.store)


def test_of_two_that_start_together_one_is_refused_and_a_third_command_stops_the_other(
    server, hosts
):
    north, south = hosts
    order = north.order("stall", 6)
    jobs = [host.sweep(IN_PROCESS) for host in hosts]
    [refused] = wait_until(lambda: [job for job in jobs if job.process.poll() is not None])
    assert "is already running on" in refused.ends(1).err
    [driver] = set(jobs) - {refused}
    driver.runs_until(lambda: list(north.orders.glob("stalled *")))

    stop = south.start("stop", "ridge")
    stop.runs_until(lambda: "Asked its driver" in stop.err)
    time.sleep(7)  # two heartbeats
    order.unlink()

    assert f"of {TRIALS} trials, and its model is models:/{MODEL}/1" in stop.ends().out
    assert "cadsearch stop ended the search at" in driver.ends().err
    assert listed(north)["status"] == "finished"
    assert "is not running" in south.start("stop", "ridge").ends(2).err
    [run] = server.store.runs("tags.`cadsearch.kind` = 'sweep'")
    done = server.store.runs(
        f"tags.mlflow.parentRunId = '{run.info.run_id}' and status = 'FINISHED'"
    )
    assert 6 <= len({each.info.run_name for each in done}) == len(done) < TRIALS
