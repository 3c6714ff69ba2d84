"""Giving trials to workers, and deciding what a lost worker means. Knows nothing of Ray.

A worker always holds one job: a trial, or else a wait. A new worker starts on a wait, so no trial
is stuck behind a process that is still starting or a node that never comes, and a worker that the
lag holds up keeps its process and its prepared folds.
"""

import logging
import time
from collections import Counter, deque
from collections.abc import Callable
from dataclasses import dataclass

from cadsearch.errors import CadsearchError
from cadsearch.evaluation.cross_validation import Ending
from cadsearch.evaluation.records import Trial
from cadsearch.search.executor import Usage
from cadsearch.search.proposals import Assignment
from cadsearch.search.schedule import Schedule
from cadsearch.spec.options import ComputeOptions

log = logging.getLogger(__name__)

ATTEMPTS = 3
_QUIET_SECONDS = 30  # without a worker, before saying so


@dataclass
class Job:
    """``assignment`` is None for a wait."""

    assignment: Assignment | None
    has_worker: bool
    since: float


class Dispatcher:
    """Jobs are known by the id of the Tune trial that carries them."""

    def __init__(
        self, schedule: Schedule, compute: ComputeOptions, workers_wanted: Callable[[], int]
    ) -> None:
        self.usage = Usage()
        self._schedule, self._compute, self._workers_wanted = schedule, compute, workers_wanted
        self._jobs: dict[str, Job] = {}
        self._free_workers = 0
        self._retries: deque[Assignment] = deque()
        self._deaths: Counter[int] = Counter()
        self._failed_starts = 0
        self._last_tick = self._last_worker_seen = time.monotonic()
        self._has_warned = False

    @property
    def is_done(self) -> bool:
        is_running = any(job.assignment for job in self._jobs.values())
        return not (is_running or self._retries or self._schedule.has_more)

    def next_job(self, job_id: str) -> Job | None:
        if self._free_workers:
            self._free_workers -= 1
            job = Job(self._take_work(), has_worker=True, since=time.monotonic())
        elif len(self._jobs) < self._workers_wanted():
            job = Job(None, has_worker=False, since=time.monotonic())
        else:
            return None
        self._jobs[job_id] = job
        return job

    def on_waiting(self, job_id: str) -> bool:
        """A waiting worker has reported. Returns whether its wait is over."""
        self._jobs[job_id].has_worker = True
        self._failed_starts = 0
        if self._retries or self._schedule.is_ready:
            self._release(job_id)
        return job_id not in self._jobs

    def on_result(self, job_id: str, ending: Ending) -> None:
        self._release(job_id)
        self.usage.busy += ending.seconds
        self._schedule.end(ending)

    def on_worker_lost(self, job_id: str, cause: str) -> None:
        job = self._jobs.pop(job_id)
        if job.assignment:
            self._retry_or_fail(job.assignment, time.monotonic() - job.since)
        elif not job.has_worker:
            self._failed_starts += 1
            if self._failed_starts >= ATTEMPTS * self._workers_wanted():
                raise CadsearchError(
                    f"Workers keep failing to start. Every node needs the same cadsearch, with "
                    f"the extras that the space uses. The last said: {cause}"
                )

    def tick(self) -> None:
        now = time.monotonic()
        elapsed, self._last_tick = now - self._last_tick, now
        up = [job for job in self._jobs.values() if job.has_worker]
        workers = len(up) + self._free_workers
        self.usage.available += elapsed * workers
        self.usage.most_workers = max(self.usage.most_workers, workers)
        if self._schedule.has_more and not self._schedule.is_ready:
            self.usage.held_by_lag += elapsed * sum(job.assignment is None for job in up)
        if workers:
            self._last_worker_seen, self._has_warned = now, False
        else:
            self._mind_the_wait(now - self._last_worker_seen)

    def _take_work(self) -> Assignment | None:
        return self._retries.popleft() if self._retries else self._schedule.take()

    def _release(self, job_id: str) -> None:
        del self._jobs[job_id]
        self._free_workers += 1

    def _retry_or_fail(self, assignment: Assignment, seconds: float) -> None:
        number, limit = assignment.number, self._compute.trial_timeout
        self._deaths[number] += 1
        if limit and seconds >= limit:
            error = f"It outlived the --trial-timeout of {limit:g} s."
        elif self._deaths[number] >= ATTEMPTS:
            error = f"Its worker died {ATTEMPTS} times. It may need more memory than there is."
        else:
            log.warning(f"The worker of trial {number} died. The trial will run again.")
            self._retries.append(assignment)
            return
        params, started = dict(assignment.params), time.time() - seconds
        failed = Trial(
            number=number,
            state="failed",
            params=params,
            error=error,
            started=started,
            seconds=seconds,
        )
        self._schedule.end(Ending(failed))

    def _mind_the_wait(self, waited: float) -> None:
        compute = self._compute
        needs = f"{compute.cpus_per_trial} free CPU"
        needs += f" and {compute.gpus_per_trial:g} GPU" if compute.gpus_per_trial else ""
        if waited > compute.wait:
            raise CadsearchError(
                f"No worker with {needs} came up in {compute.wait:g} s. Add a node or raise "
                "--wait, then run the same command to resume."
            )
        if waited > min(_QUIET_SECONDS, compute.wait / 2) and not self._has_warned:
            self._has_warned = True
            log.warning(
                f"Waiting for a worker with {needs}. Giving up after {compute.wait:g} s (--wait)."
            )
