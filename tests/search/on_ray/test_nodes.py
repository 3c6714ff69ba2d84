import json

import pytest

from cadsearch.search.on_ray.internals import Node
from cadsearch.search.on_ray.nodes import can_launch_gpus, capacity
from cadsearch.spec.options import ComputeOptions

NODES = [
    Node("id", "name", resources)
    for resources in ({}, {"CPU": 3.0}, {"CPU": 3.0, "GPU": 1.0}, {"CPU": 16.0, "GPU": 2.0})
]


@pytest.mark.parametrize(
    ("cpus", "gpus", "fitting"),
    [(1, 0, 22), (2, 0, 10), (17, 0, 0), (1, 1, 3), (1, 0.4, 6), (1, 0.1, 19), (4, 0.5, 4)],
)
def test_a_trial_fits_on_one_node_and_one_gpu(cpus, gpus, fitting):
    assert capacity(NODES, ComputeOptions(cpus_per_trial=cpus, gpus_per_trial=gpus)) == fitting


@pytest.mark.parametrize(("gpus", "most", "expected"), [(1, 2, True), (1, 0, False), (0, 2, False)])
def test_gpus_can_be_launched_if_a_group_has_them_and_may_grow(
    monkeypatch, tmp_path, gpus, most, expected
):
    monkeypatch.setenv("HOME", str(tmp_path))
    assert not can_launch_gpus()
    group = {"max_workers": most, "resources": {"CPU": 4, "GPU": gpus}}
    launcher = json.dumps({"available_node_types": {"workers": group}})
    (tmp_path / "ray_bootstrap_config.yaml").write_text(launcher)
    assert can_launch_gpus() == expected
