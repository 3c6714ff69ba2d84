"""Jobs, and the executors that run them. No result depends on which executor it is."""

import threading
import time
import warnings
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

import numpy as np

from cadsearch.errors import CadsearchError
from cadsearch.evaluation.jobs import WorkerContext
from cadsearch.models.devices import gpu_fault
from cadsearch.search.echo import watched_here
from cadsearch.search.spool import Watcher

if TYPE_CHECKING:
    from cadsearch.evaluation.cross_validation import Trainer

Result = TypeVar("Result")

# A process has one stdout and one state of each library, whichever thread runs a sweep.
_one_at_a_time = threading.RLock()


@dataclass(frozen=True, eq=False)
class Job:
    """One piece of work for one worker, such as one fold of one trial.

    Attributes:
        title: What a message calls it, such as ``trial 3``.
        time_limit: The seconds after which its worker is ended.
        watcher: Without one, what it prints and logs is not kept.
    """

    title: str
    work: Callable[["Trainer"], Any]
    time_limit: float | None = None
    watcher: Watcher | None = None


class Scheduler(Protocol):
    """A source of jobs, which lives on the driver and knows nothing of where they run."""

    @property
    def is_done(self) -> bool:
        """Whether it has no more jobs to give, and needs no more results."""

    @property
    def most_at_once(self) -> int:
        """The most workers that it could still keep busy."""

    @property
    def jobs_left(self) -> float:
        """About how many more results it needs."""

    def next_jobs(self, seconds: float) -> list[Job]:
        """One job, or several that should take no more than ``seconds`` together.

        The list is empty if nothing can start until another job has ended.
        """

    def on_result(self, job: Job, result: Any) -> None: ...

    def on_failure(self, job: Job, error: str, seconds: float) -> None:
        """Take note of a job that will give no result, because it ends its worker."""


@dataclass
class Usage:
    """The seconds for which workers were up, and those for which they ran jobs."""

    available: float = 0.0
    busy: float = 0.0

    @property
    def utilisation(self) -> float:
        return min(self.busy / self.available, 1.0) if self.available else 0.0


class Executor(ABC):
    """Somewhere to run jobs."""

    @abstractmethod
    def run(self, context: WorkerContext, scheduler: Scheduler) -> Usage:
        """Run the scheduler's jobs until it is done."""

    def map(
        self,
        context: WorkerContext,
        work: Mapping[str, Callable[["Trainer"], Result]],
        time_limit: float | None = None,
    ) -> list[Result]:
        """Run pieces of work that are keyed by title, and return their results in order."""
        jobs = [Job(title, each, time_limit) for title, each in work.items()]
        queue = _JobQueue(jobs)
        if jobs:
            self.run(context, queue)
        return [queue.results[job] for job in jobs]


class InProcess(Executor):
    """The executor that runs jobs one after another in the calling process, without Ray.

    Attributes:
        cpu_seconds, timed_jobs: The time that its jobs have taken, and how many they are. Those
            that had to compile a kernel are left out.
    """

    def __init__(self) -> None:
        self.cpu_seconds = 0.0
        self.timed_jobs = 0
        self._trainer: Trainer | None = None

    def run(
        self,
        context: WorkerContext,
        scheduler: Scheduler,
        until: Callable[[], bool] = lambda: False,
    ) -> Usage:
        """Run the scheduler's jobs until it is done, or ``until`` says to leave the rest."""
        from cadsearch.evaluation.cross_validation import Trainer  # loads scikit-learn

        if self._trainer is None or self._trainer.context is not context:
            self._trainer = Trainer(context)
        usage = Usage()
        # As on a worker, where the caller's way with threads and warnings changes no result.
        with (
            context.limited_threads(),
            warnings.catch_warnings(action="ignore"),
            np.errstate(all="ignore"),
        ):
            began = time.monotonic()
            while not (scheduler.is_done or until()):
                for job in scheduler.next_jobs(seconds=0):
                    started = time.monotonic()
                    result = self._run_one(job, self._trainer)
                    usage.busy += time.monotonic() - started
                    scheduler.on_result(job, result)
                    _require_working_gpu(self._trainer)
            usage.available = time.monotonic() - began
        return usage

    def _run_one(self, job: Job, trainer: "Trainer") -> Any:
        from numba.core.event import install_recorder

        started = time.thread_time()
        # The built-in learners print and report nothing.
        watching = watched_here(job.watcher) if trainer.context.factories else nullcontext()
        with _one_at_a_time, watching, install_recorder("numba:compile") as compilations:
            result = job.work(trainer)
        if not compilations.buffer:
            self.cpu_seconds += time.thread_time() - started
            self.timed_jobs += 1
        return result


def _require_working_gpu(trainer: "Trainer") -> None:
    """Stop before a GPU that has broken fails the trials that follow."""
    if trainer.has_met_a_gpu_error and trainer.context.device == "cuda" and (fault := gpu_fault()):
        raise CadsearchError(
            f"A fit's error has broken the GPU for this process: {fault}. Run the same command in "
            "a new process to resume. Without --in-process, such a worker is replaced."
        )


class _JobQueue:
    """The scheduler of jobs that do not depend on one another."""

    def __init__(self, jobs: list[Job]) -> None:
        self.results: dict[Job, Any] = {}
        self._waiting = deque(jobs)
        self._count = len(jobs)

    @property
    def is_done(self) -> bool:
        return not self.jobs_left

    @property
    def jobs_left(self) -> int:
        return self._count - len(self.results)

    most_at_once = jobs_left

    def next_jobs(self, seconds: float) -> list[Job]:
        return [self._waiting.popleft()] if self._waiting else []

    def on_result(self, job: Job, result: Any) -> None:
        self.results[job] = result

    def on_failure(self, job: Job, error: str, seconds: float) -> None:
        raise CadsearchError(f"There is no result from {job.title}. {error}")
