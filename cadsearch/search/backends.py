"""The executor that the options ask for. Ray is started only once it would save time."""

import logging
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING

from cadsearch.environment import UNSUPPORTED, environment, usable_cores
from cadsearch.errors import CadsearchError, InputError
from cadsearch.evaluation.jobs import WorkerContext
from cadsearch.models.devices import gpu_fault
from cadsearch.search.executor import Executor, InProcess, Scheduler, Usage
from cadsearch.spec.options import ComputeOptions

if TYPE_CHECKING:
    from cadsearch.search.on_ray.dispatch import Dispatcher

log = logging.getLogger(__name__)

_SECONDS_TO_START_RAY = 6.0
_SECONDS_TO_SEND_A_JOB = 0.005
_SECONDS_TO_WARM_UP = 1.5  # the first fits also load their kernels and prepare their folds
_MOST_VALUES_HERE = 2_000_000  # so that no fit takes the driver's memory, or keeps Ray waiting long


@contextmanager
def open_executor(compute: ComputeOptions) -> Iterator[Executor]:
    """An executor that lasts for the block."""
    # Ray may start while a store is open, and each puts back the environment that it found.
    with environment({}), ExitStack() as resources:
        if compute.in_process:
            if compute.gpus_per_trial and (fault := gpu_fault()):
                raise InputError(
                    f"Each trial asks for a GPU, but {fault}. Leave out --gpus-per-trial."
                )
            yield InProcess()
        else:
            yield OnRay(compute, resources)


class OnRay(Executor):
    """Workers on Ray Tune, which stay up from one run to the next.

    Starting them takes longer than a small sweep. So the driver itself runs the jobs that need no
    worker's protection, until their pace shows that workers would make up for their start.

    Args:
        resources: What ends Ray and its workers.
    """

    def __init__(self, compute: ComputeOptions, resources: ExitStack) -> None:
        self._compute = compute
        self._resources = resources
        self._dispatcher: Dispatcher | None = None
        self._here = InProcess()
        self._contexts: set[int] = set()  # their ids, since each holds a sweep's rows
        self._workers = compute.workers or usable_cores() // compute.cpus_per_trial
        if compute.gpus_per_trial or compute.cpus_per_trial > usable_cores():
            self._started()  # so that hardware that is not there is refused with nothing written

    def run(self, context: WorkerContext, scheduler: Scheduler) -> Usage:
        here = Usage()
        if not (self._dispatcher or self._needs_workers(context)):
            self._contexts.add(id(context))
            here = self._here.run(context, scheduler, until=lambda: self._would_pay(scheduler))
            if scheduler.is_done:
                return here
            self._here = InProcess()  # which frees the prepared folds
        there = self._started().run(context, scheduler)
        return Usage(here.available + there.available, here.busy + there.busy)

    def _needs_workers(self, context: WorkerContext) -> bool:
        """Whether a job may crash, be large or have to be ended, or there is a Ray to use."""
        ray = sys.modules.get("ray")
        rows = context.data.rows
        is_large = rows.images is not None or rows.values.size > _MOST_VALUES_HERE
        has_ray = self._compute.address or (ray and ray.is_initialized())
        return bool(context.factories or self._compute.trial_timeout or is_large or has_ray)

    def _would_pay(self, scheduler: Scheduler) -> bool:
        """Whether workers would make up for their start, if as many sweeps follow as have run."""
        warm = max(self._here.cpu_seconds - _SECONDS_TO_WARM_UP, 0)
        seconds = warm / (self._here.timed_jobs or 1)
        workers = min(self._workers, scheduler.most_at_once)
        saved = seconds - seconds / workers - _SECONDS_TO_SEND_A_JOB
        return saved * scheduler.jobs_left * len(self._contexts) > _SECONDS_TO_START_RAY

    def _started(self) -> "Dispatcher":
        from cadsearch.search.on_ray.dispatch import Dispatcher
        from cadsearch.search.on_ray.nodes import require_usable_gpu
        from cadsearch.search.on_ray.runtime import ray_runtime
        from cadsearch.search.on_ray.workers import worker_pool

        if self._dispatcher is None:
            if sys.platform == "win32":
                raise CadsearchError(UNSUPPORTED)
            if sys.platform != "linux":
                log.warning(f"{UNSUPPORTED} If Ray fails here, add --in-process.")
            can_grow = self._resources.enter_context(ray_runtime(self._compute))
            if self._compute.gpus_per_trial:
                require_usable_gpu(self._compute)
            pool = self._resources.enter_context(worker_pool(self._compute))
            self._dispatcher = Dispatcher(pool, self._compute, can_grow=can_grow)
        return self._dispatcher
