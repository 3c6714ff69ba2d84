"""Work other than trials, on Ray's workers."""

import socket
from collections.abc import Callable, Sequence
from typing import Any

import ray

from cadsearch.errors import CadsearchError, InputError
from cadsearch.evaluation.brief import Brief
from cadsearch.search.executor import Result, Task
from cadsearch.search.in_process import InProcess
from cadsearch.spec.options import ComputeOptions


def require_usable_gpu(compute: ComputeOptions) -> None:
    """Ray counts the GPUs that it finds or is told of, whether or not torch can use them."""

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

    if fault := _on_a_worker(find_fault, compute, "to try its GPU"):
        raise InputError(
            f"Ray counts a GPU, but torch on {fault.rstrip('.')}. Install a build of torch that "
            "suits that node's GPU and driver, or leave out --gpus-per-trial."
        )


def run_tasks(brief: Brief, tasks: Sequence[Task[Result]], compute: ComputeOptions) -> list[Result]:
    # The work itself may take any time, so an empty task tests whether a worker can be had.
    _on_a_worker(lambda: None, compute, "to fit the model")
    # The rows travel through the object store, since Ray limits a function's size.
    shared, carry_out = ray.put(brief), _sized(_carry_out, compute)
    return _results([carry_out.remote(shared, task) for task in tasks])


def _on_a_worker(quick: Callable[[], Result], compute: ComputeOptions, purpose: str) -> Result:
    pending = _sized(quick, compute).remote()
    if not ray.wait([pending], timeout=compute.wait)[0]:
        ray.cancel(pending)
        raise CadsearchError(
            f"No worker came up in {compute.wait:g} s {purpose}. Add a node or raise "
            "--wait, then run the same command."
        )
    return _results([pending])[0]


def _sized(function: Callable[..., object], compute: ComputeOptions) -> Any:
    return ray.remote(num_cpus=compute.cpus_per_trial, num_gpus=compute.gpus_per_trial)(function)


def _results(pending: list[ray.ObjectRef]) -> list[Any]:
    try:
        return ray.get(pending)
    except ray.exceptions.RayTaskError as error:
        raise error.cause from None
    except ray.exceptions.RayError as error:
        raise CadsearchError(
            f"The worker was lost ({type(error).__name__}). Run this again."
        ) from None


def _carry_out(brief: Brief, task: Task[Result]) -> Result:
    return InProcess().carry_out(brief, [task], 0)[0]
