"""The executor that runs trials on Ray. Ray is imported and started only once it is needed."""

import os
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Self

from cadsearch.evaluation.brief import Brief
from cadsearch.search.executor import Result, Task, Usage
from cadsearch.search.in_process import InProcess
from cadsearch.search.schedule import Schedule
from cadsearch.spec.options import ComputeOptions

_WORTH_NEW_WORKERS = 15  # seconds of work; a worker takes several to start and import


class OnRay:
    def __init__(self, compute: ComputeOptions) -> None:
        self._compute, self._resources, self._driver = compute, ExitStack(), InProcess()
        self._can_grow: bool | None = None

    def __enter__(self) -> Self:
        compute = self._compute
        if compute.gpus_per_trial or compute.cpus_per_trial > (os.cpu_count() or 1):
            self._start()  # so that hardware that is not there is refused with nothing written
        return self

    def __exit__(self, *_: object) -> None:
        self._resources.close()

    def search(self, brief: Brief, schedule: Schedule) -> Usage:
        can_grow = self._start()
        from cadsearch.search.on_ray.trials import run_trials

        return run_trials(brief, schedule, self._compute, can_grow=can_grow)

    def carry_out(
        self, brief: Brief, tasks: Sequence[Task[Result]], seconds: float
    ) -> list[Result]:
        is_worth_sharing = len(tasks) > 1 and seconds > _WORTH_NEW_WORKERS
        if not (tasks and (self._compute.gpus_per_trial or is_worth_sharing)):
            return self._driver.carry_out(brief, tasks, seconds)
        self._start()
        from cadsearch.search.on_ray.tasks import run_tasks

        return run_tasks(brief, tasks, self._compute)

    def _start(self) -> bool:
        from cadsearch.search.on_ray.runtime import ray_runtime
        from cadsearch.search.on_ray.tasks import require_usable_gpu

        if self._can_grow is None:
            with ExitStack() as stack:
                self._can_grow = stack.enter_context(ray_runtime(self._compute))
                if self._compute.gpus_per_trial:
                    require_usable_gpu(self._compute)
                self._resources.push(stack.pop_all())
        return self._can_grow
