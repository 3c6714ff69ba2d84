"""Work other than trials, on Ray's workers."""

from collections.abc import Sequence
from typing import Any

import ray

from cadsearch.errors import CadsearchError
from cadsearch.evaluation.brief import Brief
from cadsearch.search.executor import Result, Task
from cadsearch.search.in_process import InProcess
from cadsearch.spec.options import ComputeOptions


def run_tasks(brief: Brief, tasks: Sequence[Task[Result]], compute: ComputeOptions) -> list[Result]:
    sized = ray.remote(num_cpus=compute.cpus_per_trial, num_gpus=compute.gpus_per_trial)
    # The work itself may take any time, so an empty task tests whether a worker can be had.
    probe = sized(lambda: None).remote()
    if not ray.wait([probe], timeout=compute.wait)[0]:
        ray.cancel(probe)
        raise CadsearchError(
            f"No worker came up in {compute.wait:g} s to fit the model. Add a node or raise "
            "--wait, then run the same command."
        )
    # The rows travel through the object store, since Ray limits a function's size.
    shared = ray.put(brief)
    carry_out: Any = sized(_carry_out)
    try:
        return ray.get([carry_out.remote(shared, task) for task in tasks])
    except ray.exceptions.RayTaskError as error:
        raise error.cause from None
    except ray.exceptions.RayError as error:
        raise CadsearchError(
            f"The worker was lost ({type(error).__name__}). Run this again."
        ) from None


def _carry_out(brief: Brief, task: Task[Result]) -> Result:
    return InProcess().carry_out(brief, [task], 0)[0]
