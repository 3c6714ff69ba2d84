"""Starting and joining Ray, and counting what its nodes offer."""

import os
import socket
import subprocess
import sys

import pytest

import cadsearch
from cadsearch import InputError
from cadsearch.search.on_ray.nodes import capacity
from cadsearch.search.on_ray.ray_internals import Node
from cadsearch.spec.options import ComputeOptions

PROGRAM = """
import os, ray
from cadsearch.search.on_ray.runtime import ray_runtime
from cadsearch.spec.options import ComputeOptions

os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
with ray_runtime(ComputeOptions()):
    print(ray.cluster_resources()["CPU"])
"""

WATCHER = """
import logging, sys
from cadsearch.search.on_ray.runtime import watching_head

logging.basicConfig(format="%(message)s", level=logging.INFO)
with watching_head(sys.argv[1], patience=2):
    sys.stdin.read()
"""

NODES = [
    Node("id", "name", resources)
    for resources in ({}, {"CPU": 3.0}, {"CPU": 3.0, "GPU": 1.0}, {"CPU": 16.0, "GPU": 2.0})
]


@pytest.mark.slow
@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="there is only one core")
def test_the_workers_follow_the_cpu_affinity():
    ran = subprocess.run([sys.executable, "-c", PROGRAM], capture_output=True, text=True)
    assert ran.stdout == "1.0\n", ran.stderr


@pytest.mark.parametrize(
    "address", ["head", ":6379", "head:", "head:70000", "ray://head:10001", "http://head:8265"]
)
def test_a_malformed_address_is_refused_at_once(address, tmp_path):
    with pytest.raises(InputError, match="auto or HOST:PORT"):
        cadsearch.sweep("svm", "wdbc", address=address, workspace=tmp_path)


def test_a_short_absence_is_forgiven_and_a_long_one_ends_the_process():
    """A listening socket stands in for the head, which is all that the watch looks at."""
    with socket.socket() as head:
        head.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{head.getsockname()[1]}"
        pipes = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE}
        with subprocess.Popen(
            [sys.executable, "-c", WATCHER, address], text=True, **pipes
        ) as watch:
            assert "Giving up after 2 s" in watch.stderr.readline()
            head.listen()
            assert "is back" in watch.stderr.readline()
            head.close()
            assert watch.wait(timeout=120) == 1
            assert f"head at {address} did not answer for 2 s" in watch.stderr.read()


@pytest.mark.parametrize(
    ("cpus", "gpus", "fitting"),
    [
        (1, 0, 22),
        (2, 0, 10),
        (17, 0, 0),
        (1, 1, 3),
        (1, 0.4, 6),
        (1, 0.1, 19),
        (4, 0.5, 4),
        (1, 2, 1),
    ],
)
def test_a_trial_fits_on_one_node_and_a_share_on_one_gpu(cpus, gpus, fitting):
    assert capacity(NODES, ComputeOptions(cpus_per_trial=cpus, gpus_per_trial=gpus)) == fitting
