import os
import subprocess
import sys

import pytest

PROGRAM = """
import os, ray
from cadsearch.search.on_ray.runtime import ray_runtime
from cadsearch.spec.options import ComputeOptions

os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
with ray_runtime(ComputeOptions()):
    print(ray.cluster_resources()["CPU"])
"""


@pytest.mark.slow
@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="there is only one core")
def test_the_workers_follow_the_cpu_affinity():
    ran = subprocess.run([sys.executable, "-c", PROGRAM], capture_output=True, text=True)
    assert ran.stdout == "1.0\n", ran.stderr
