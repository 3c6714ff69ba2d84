"""What a cluster's nodes offer, and whether they can run this sweep."""

import logging
import math
import socket
from collections.abc import Callable, Sequence
from contextlib import suppress

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from cadsearch.errors import CadsearchError, InputError
from cadsearch.search.on_ray.internals import Node, living_nodes
from cadsearch.spec.options import ComputeOptions
from cadsearch.version import __version__

log = logging.getLogger(__name__)


def capacity(nodes: Sequence[Node], compute: ComputeOptions) -> int:
    """The workers that fit at once. A worker cannot span two nodes, or two GPUs."""
    per_gpu = math.floor(round(1 / compute.gpus_per_trial, 6)) if compute.gpus_per_trial else None
    fitting = 0.0
    for node in nodes:
        by_cpu = node.resources.get("CPU", 0) // compute.cpus_per_trial
        fitting += min(by_cpu, node.resources.get("GPU", 0) * per_gpu) if per_gpu else by_cpu
    return int(fitting)


def require_usable_gpu(compute: ComputeOptions) -> None:
    """Refuse a GPU that torch cannot use. Ray counts any that it finds or is told of."""

    def find_fault() -> str | None:  # nested, so that it runs on a node without cadsearch too
        try:
            import torch
        except ModuleNotFoundError:
            return None  # a space that needs it is refused by name
        try:
            (torch.ones(1, device="cuda") + 1).item()
        except Exception as error:
            cause = str(error).strip().partition("\n")[0]
            return f"{socket.gethostname()} cannot use it: {cause}"
        return None

    needs = {"num_cpus": compute.cpus_per_trial, "num_gpus": compute.gpus_per_trial}
    if not capacity(living_nodes(), compute):  # the request makes an autoscaler start one
        log.warning(
            f"Waiting for a worker with a GPU. Giving up after {compute.wait:g} s (--wait)."
        )
    pending = ray.remote(**needs)(find_fault).remote()  # type: ignore[call-overload]
    try:
        fault = ray.get(pending, timeout=compute.wait)
    except ray.exceptions.RayError:
        ray.cancel(pending)
        raise CadsearchError(
            f"No worker with a GPU came up in {compute.wait:g} s. Add a node or raise "
            "--wait, then run the same command."
        ) from None
    if fault:
        raise InputError(
            f"Ray counts a GPU, but torch on {fault.rstrip('.')}. Install a build of torch that "
            "suits that node's GPU and driver, or leave out --gpus-per-trial."
        )


class Inspector:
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
                self._ask(node)
        awaited = list(self._unanswered)
        for answer in ray.wait(awaited, num_returns=len(awaited), timeout=0)[0]:
            name = self._unanswered.pop(answer)
            with suppress(ray.exceptions.RayError):  # the node has gone
                if fault := ray.get(answer):
                    raise CadsearchError(
                        f"The node {name} {fault} Install the same software on every node, or "
                        "stop that one, then run the same command to resume."
                    )

    def _ask(self, node: Node) -> None:
        there = NodeAffinitySchedulingStrategy(node.id, soft=False)
        answer = self._inspect.options(scheduling_strategy=there).remote()
        self._asked.add(node.id)
        self._unanswered[answer] = node.name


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
