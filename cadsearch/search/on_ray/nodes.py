"""What a cluster's nodes offer, and whether they can run a sweep's jobs."""

import logging
import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import ray
from ray.exceptions import RayError, RayTaskError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from cadsearch.errors import CadsearchError, InputError
from cadsearch.models.devices import gpu_fault
from cadsearch.search.on_ray.ray_internals import Node, living_nodes
from cadsearch.spec.options import ComputeOptions
from cadsearch.version import __version__

log = logging.getLogger(__name__)


def on_node(node: str, task: Any) -> Any:
    return task.options(scheduling_strategy=NodeAffinitySchedulingStrategy(node, soft=False))


def capacity(nodes: Sequence[Node], compute: ComputeOptions) -> int:
    """The workers that fit at once. A worker cannot span two nodes, nor a share two GPUs."""
    wanted = compute.gpus_per_trial
    fitting = 0.0
    for node in nodes:
        workers = node.resources.get("CPU", 0) // compute.cpus_per_trial
        gpus = node.resources.get("GPU", 0)
        if wanted >= 1:
            workers = min(workers, gpus // wanted)
        elif wanted:
            workers = min(workers, gpus * math.floor(round(1 / wanted, 6)))
        fitting += workers
    return int(fitting)


def require_usable_gpu(compute: ComputeOptions) -> None:
    """Refuse a GPU that torch cannot use. Ray counts any that it finds or is told of."""
    needs = {"num_cpus": compute.cpus_per_trial, "num_gpus": compute.gpus_per_trial}
    if not capacity(living_nodes(), compute):  # the request makes an autoscaler start one
        log.warning(
            f"Waiting for a worker with a GPU. Giving up after {compute.wait:g} s (--wait)."
        )
    pending = ray.remote(**needs)(gpu_fault).remote()  # type: ignore[call-overload]
    try:
        fault = ray.get(pending, timeout=compute.wait)
    except RayTaskError as error:
        cause = f"The node with a GPU cannot run cadsearch {__version__}: {error.cause}"
        raise CadsearchError(cause) from None
    except RayError:
        ray.cancel(pending)
        raise CadsearchError(
            f"No worker with a GPU came up in {compute.wait:g} s. Add a node or raise "
            "--wait, then run the same command."
        ) from None
    if fault:
        raise InputError(
            f"Ray counts a GPU, but {fault}. Install a build of torch that "
            "suits that node's GPU and driver, or leave out --gpus-per-trial."
        )


class NodeInspector:
    """A check of what each node has installed, made as it joins.

    Otherwise a node that cannot import a worker would stay idle, unnoticed, beside the others.
    """

    def __init__(self, imports: Sequence[str]) -> None:
        self._inspect = ray.remote(num_cpus=0, max_retries=0)(_inspection(__version__, imports))
        self._asked: set[str] = set()
        self._unanswered: dict[ray.ObjectRef, str] = {}

    def check(self, nodes: Sequence[Node]) -> None:
        """Raises if a node has been found unfit. Never waits for an answer."""
        for node in nodes:
            if node.resources.get("CPU") and node.id not in self._asked:
                self._asked.add(node.id)
                self._unanswered[on_node(node.id, self._inspect).remote()] = node.name
        awaited = list(self._unanswered)
        for answer in ray.wait(awaited, num_returns=len(awaited), timeout=0)[0]:
            name = self._unanswered.pop(answer)
            with suppress(RayError):  # the node has gone
                if fault := ray.get(answer):
                    raise CadsearchError(
                        f"The node {name} {fault} Install the same software on every node, or "
                        "stop that one, then run the same command to resume."
                    )


def _inspection(version: str, imports: Sequence[str]) -> Callable[[], str | None]:
    """The check as a nested function, whose code Ray sends, so that it runs without cadsearch."""

    def find_fault() -> str | None:
        from pkgutil import resolve_name

        try:
            theirs = resolve_name("cadsearch:__version__")
        except (ImportError, AttributeError):
            return f"has no cadsearch, and this one has {version}."
        if theirs != version:
            return f"has cadsearch {theirs}, and this one has {version}."
        for path in imports:
            try:
                resolve_name(path)
            except Exception as error:
                return f"cannot import {path}, which the space needs ({error})."
        return None

    return find_fault
