"""What a sweep does to the process and the machine that it runs on."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from tests.running import SHARING_CORES, write_quick_inputs

pytestmark = pytest.mark.slow

NOTEBOOK = """
import os, signal
import mlflow, ray
import cadsearch

STORE = "sqlite:///study/mlflow.db"
mlflow.set_tracking_uri("sqlite:///my-own.db")

def state():
    handlers = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)]
    uris = mlflow.get_tracking_uri(), mlflow.get_registry_uri()
    return dict(os.environ), os.getcwd(), handlers, uris, mlflow.active_run(), ray.is_initialized()

def sweep(seed):
    before = state()
    on_ray = {"trial_timeout": 3600, "tracking_uri": STORE}  # only a worker can be ended
    result = cadsearch.sweep("quick.yaml", "clinic.csv", trials=2, seed=seed, **on_ray)
    assert state() == before, set(state()[0].items()) ^ set(before[0].items())
    assert result.trials.finished == 2
    return result

sweep(0)
result = sweep(1)
assert result.tracking_uri.endswith("study/mlflow.db") and not os.path.exists("my-own.db")

from cadsearch.search.on_ray.runtime import ray_runtime
from cadsearch.spec.options import ComputeOptions

with ray_runtime(ComputeOptions(workers=1)):  # the caller's own Ray, kept on loopback
    sweep(2)
    assert ray.get(ray.remote(lambda: "its CPU is free again").remote(), timeout=120)
"""

WATCHER = """
import json, subprocess, sys, time
import psutil

sweep = subprocess.Popen([sys.executable, "-m", "cadsearch", "sweep", "quick.yaml", "--data",
                          "clinic.csv", "--trials", "4", "--trial-timeout", "3600"],
                         stdout=subprocess.DEVNULL)
addresses = set()
while sweep.poll() is None:
    ends = [end for each in psutil.net_connections() for end in (each.laddr, each.raddr)]
    addresses |= {end.ip for end in ends if end}
    time.sleep(0.05)
packets = psutil.net_io_counters(pernic=True)["lan"].packets_sent
print(json.dumps([sweep.returncode, sorted(addresses), packets]))
"""

# A network of its own, whose default route leads into a cable with nothing at the other end.
DEAD_END_NETWORK = """
ip link set lo up
ip link add lan type veth peer name void
ip link set lan addrgenmode none && ip link set void addrgenmode none
ip address add 10.9.8.7/24 dev lan && ip link set lan up && ip link set void up
ip route add default via 10.9.8.1
exec "$@"
"""


def test_python_sweeps_twice_and_in_the_callers_ray_leaving_all_as_it_was(tmp_path):
    write_quick_inputs(tmp_path)
    ran = subprocess.run(
        [sys.executable, "-c", NOTEBOOK], cwd=tmp_path, capture_output=True, text=True, timeout=900
    )
    assert (ran.returncode, ran.stdout) == (0, ""), ran.stderr


@pytest.mark.skipif(os.geteuid() or not shutil.which("ip"), reason="needs root and iproute2")
def test_a_default_sweep_stays_on_loopback_and_out_of_the_home_folder(tmp_path):
    write_quick_inputs(tmp_path)
    (home := tmp_path / "home").mkdir()
    isolated = ["unshare", "--net", "bash", "-ec", DEAD_END_NETWORK, "--"]
    printed = subprocess.check_output(
        [*isolated, sys.executable, "-c", WATCHER],
        cwd=tmp_path,
        env={"PATH": os.environ["PATH"], "HOME": str(home), **SHARING_CORES},
        timeout=900,
    )
    status, addresses, packets = json.loads(printed)
    assert (status, packets) == (0, 0)
    assert "127.0.0.1" in addresses
    assert set(addresses) <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}
    assert not any(home.iterdir())
