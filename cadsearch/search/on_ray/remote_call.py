"""Work other than trials that needs what only a worker has, such as a GPU."""

from collections.abc import Callable
from typing import TypeVar

import ray

from cadsearch.errors import CadsearchError
from cadsearch.spec.options import ComputeOptions

Result = TypeVar("Result")


def call_on_a_worker(work: Callable[[], Result], compute: ComputeOptions) -> Result:
    sized = ray.remote(num_cpus=compute.cpus_per_trial, num_gpus=compute.gpus_per_trial)
    # The work itself may take any time, so an empty task tests whether a worker can be had.
    probe = sized(lambda: None).remote()
    if not ray.wait([probe], timeout=compute.wait)[0]:
        ray.cancel(probe)
        raise CadsearchError(
            f"No worker came up in {compute.wait:g} s to refit the winner. Add a node or raise "
            "--wait, then run the same command."
        )
    try:
        return ray.get(sized(lambda: work()).remote())
    except ray.exceptions.RayTaskError as error:
        raise error.cause from None
    except ray.exceptions.RayError as error:
        raise CadsearchError(
            f"The worker was lost ({type(error).__name__}). Run this again."
        ) from None
