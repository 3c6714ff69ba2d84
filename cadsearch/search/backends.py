"""The executor that the options ask for. Ray is started only once it would save time."""

import logging
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import TYPE_CHECKING, Self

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
_SECONDS_TO_WARM_UP = 2.0  # the first fits also load their kernels, so they say little of the rest
_MOST_VALUES_HERE = 2_000_000  # so that no fit takes the driver's memory, or keeps Ray waiting long


@contextmanager
def open_executor(compute: ComputeOptions) -> Iterator[Executor]:
    """An executor that lasts for the block."""
    # Ray may start while a store is open, and each puts back the environment that it found.
    with environment({}):
        if compute.in_process:
            if compute.gpus_per_trial and (fault := gpu_fault()):
                raise InputError(
                    f"Each trial asks for a GPU, but {fault}. Leave out --gpus-per-trial."
                )
            yield InProcess()
        else:
            with OnRay(compute) as executor:
                yield executor


class OnRay(Executor):
    """Workers on Ray Tune, which stay up from one run to the next.

    Starting them takes longer than a small sweep. So the driver itself runs the jobs that need no
    worker's protection, until their pace shows that workers would make up for their start.
    """

    def __init__(self, compute: ComputeOptions) -> None:
        self._compute = compute
        self._resources = ExitStack()
        self._dispatcher: Dispatcher | None = None
        self._workers = compute.workers or usable_cores() // compute.cpus_per_trial
        self._here = InProcess()
        self._usage_here = Usage()
        self._contexts: set[int] = set()  # their ids, since each holds a sweep's rows

    def __enter__(self) -> Self:
        compute = self._compute
        if compute.gpus_per_trial or compute.cpus_per_trial > usable_cores():
            self._started()  # so that hardware that is not there is refused with nothing written
        return self

    def __exit__(self, *_: object) -> None:
        self._resources.close()

    def run(self, context: WorkerContext, scheduler: Scheduler) -> Usage:
        usage = Usage()
        if not (self._dispatcher or self._needs_workers(context)):
            self._contexts.add(id(context))
            usage = self._here.run(context, scheduler, partial(self._would_pay, scheduler))
            self._usage_here += usage
            if scheduler.is_done:
                return usage
            self._here = InProcess()  # which frees the prepared folds
        return usage + self._started().run(context, scheduler)

    def _needs_workers(self, context: WorkerContext) -> bool:
        """Whether a job may crash, be large or have to be ended, or there is a Ray to use."""
        ray = sys.modules.get("ray")
        rows = context.data.rows
        is_large = rows.images is not None or rows.values.size > _MOST_VALUES_HERE
        has_ray = self._compute.address or (ray and ray.is_initialized())
        return bool(context.factories or self._compute.trial_timeout or is_large or has_ray)

    def _would_pay(self, scheduler: Scheduler, usage: Usage) -> bool:
        """Whether workers would make up for their start, if as many sweeps follow as have run."""
        so_far = self._usage_here + usage
        seconds = max(so_far.busy - _SECONDS_TO_WARM_UP, 0) / (so_far.jobs or 1)
        workers = min(self._workers, scheduler.most_at_once)
        saved = seconds - seconds / workers - _SECONDS_TO_SEND_A_JOB
        return saved * scheduler.jobs_left * len(self._contexts) > _SECONDS_TO_START_RAY

    def _started(self) -> "Dispatcher":
        from cadsearch.search.on_ray.dispatch import Dispatcher, require_usable_gpu
        from cadsearch.search.on_ray.runtime import ray_runtime
        from cadsearch.search.on_ray.workers import worker_pool

        if self._dispatcher is None:
            if sys.platform == "win32":
                raise CadsearchError(UNSUPPORTED)
            if sys.platform != "linux":
                log.warning(f"{UNSUPPORTED} If Ray fails here, add --in-process.")
            with ExitStack() as stack:
                can_grow = stack.enter_context(ray_runtime(self._compute))
                if self._compute.gpus_per_trial:
                    require_usable_gpu(self._compute)
                pool = stack.enter_context(worker_pool(self._compute))
                self._dispatcher = Dispatcher(pool, self._compute, can_grow=can_grow)
                self._resources.push(stack.pop_all())
        return self._dispatcher
