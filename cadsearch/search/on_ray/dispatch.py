"""Giving a scheduler's jobs to a cluster's workers."""

import gc
import logging
import math
import time
from collections import Counter, deque
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import count
from typing import Any

import ray
from ray.exceptions import RayError

from cadsearch.errors import CadsearchError
from cadsearch.evaluation.jobs import WorkerContext
from cadsearch.search.executor import Job, Scheduler, Usage
from cadsearch.search.on_ray.images import serve_images
from cadsearch.search.on_ray.nodes import NodeInspector, capacity
from cadsearch.search.on_ray.ray_internals import living_nodes
from cadsearch.search.on_ray.watching import SECONDS_BETWEEN_READINGS, SpoolReader, Watched, salvage
from cadsearch.search.on_ray.workers import (
    BATCH_SECONDS,
    BatchResult,
    SharedContext,
    WorkerIdentity,
    WorkerLoss,
    WorkerPool,
)
from cadsearch.search.spool import Relay
from cadsearch.spec.options import ComputeOptions

log = logging.getLogger(__name__)

ATTEMPTS = 3
_QUIET_SECONDS = 30  # without a worker, before saying so
_SPARE_SECONDS = 30  # for which a worker that is no longer needed is kept, in case it is again


@dataclass
class _WorkerState:
    """A worker that is up. It has had these ``jobs``, which may be none, ``since`` that time."""

    identity: WorkerIdentity
    jobs: list[Job] = field(default_factory=list)
    watched: list[Watched] = field(default_factory=list)
    pending: Any = None  # Ray's reference to their result
    since: float = field(default_factory=time.monotonic)

    @property
    def seconds(self) -> float:
        return time.monotonic() - self.since


class Dispatcher:
    """The driver's side of a pool: it sizes the pool, and answers each report with more jobs.

    Args:
        can_grow: Whether more nodes may join.
    """

    def __init__(self, pool: WorkerPool, compute: ComputeOptions, *, can_grow: bool) -> None:
        self._pool = pool
        self._compute = compute
        self._can_grow = can_grow
        self._workers: dict[str, _WorkerState] = {}
        self._context: WorkerContext | None = None
        self._returned: deque[Job] = deque()
        self._deaths: Counter[Job] = Counter()
        self._failed_starts = 0
        self._numbers = count()
        self._reader = SpoolReader()

    def run(self, context: WorkerContext, scheduler: Scheduler) -> Usage:
        """Run the scheduler's jobs until it is done, and no worker still has one."""
        if context is not self._context:
            self._context = context
            serve_images()
            self._pool.context = SharedContext(ray.put(context))
            self._inspector = NodeInspector(context.imports)
        self._scheduler = scheduler
        self._usage = Usage()
        self._last_tick = time.monotonic()
        self._last_worker_seen = self._last_tick
        self._resized = -math.inf
        self._has_warned = False
        with _old_objects_frozen():
            while not scheduler.is_done or any(each.jobs for each in self._workers.values()):
                self._resize()
                event = self._pool.next_event(timeout=0.5)
                self._tick()
                if context.factories:  # the built-in learners print and report nothing
                    self._reader.poll(self._long_running())
                match event:
                    case name, WorkerLoss(cause):
                        self._on_loss(name, cause)
                    case name, WorkerIdentity() as identity:
                        self._workers[name] = _WorkerState(identity)
                        self._failed_starts = 0
                        self._give_jobs(name)
                    case name, None if self._workers[name].jobs:
                        self._on_batch(name)
                    case name, None:
                        self._give_jobs(name)
        self._returned.clear()
        return self._usage

    def _on_batch(self, name: str) -> None:
        worker = self._workers[name]
        try:
            batch: BatchResult = ray.get(worker.pending)
        except RayError as error:  # its node has gone since it reported
            self._pool.answer(keep=False)
            self._on_loss(name, str(error))
            return
        self._workers[name] = _WorkerState(worker.identity)
        for each, pieces in zip(worker.watched, batch.spooled, strict=False):
            each.relay.take(pieces)
        if batch.error:
            self._pool.answer(keep=True)
            raise batch.error
        self._usage.busy += batch.seconds
        self._returned.extend(worker.jobs[len(batch.results) :])
        for job, result in zip(worker.jobs, batch.results, strict=False):
            self._scheduler.on_result(job, result)
        if batch.needs_replacing:
            title = worker.jobs[0].title.capitalize()
            log.warning(f"{title} failed on a GPU. Its worker is replaced.")
            del self._workers[name]
            self._pool.answer(keep=False)
        else:
            self._give_jobs(name)

    def _give_jobs(self, name: str) -> None:
        worker = self._workers[name]
        if self._returned:
            jobs = [self._returned.popleft()]
        else:
            jobs = self._scheduler.next_jobs(BATCH_SECONDS)
        if jobs:
            self._send(worker, jobs)
        elif len(self._workers) > self._pool.size and worker.seconds > _SPARE_SECONDS:
            del self._workers[name]
        self._pool.answer(keep=name in self._workers)

    def _send(self, worker: _WorkerState, jobs: list[Job]) -> None:
        own = worker.identity
        numbered = {next(self._numbers): job for job in jobs}
        worker.jobs = jobs
        worker.watched = [
            Watched(own.node, own.spool, number, Relay(job.watcher))
            for number, job in numbered.items()
        ]
        worker.since = time.monotonic()
        sent = {number: replace(job, watcher=None) for number, job in numbered.items()}
        worker.pending = own.actor.work.remote(self._pool.context, sent)

    def _long_running(self) -> Iterator[Watched]:
        """The jobs that are worth reading before they end."""
        for worker in self._workers.values():
            if worker.seconds > SECONDS_BETWEEN_READINGS:
                yield from worker.watched

    def _on_loss(self, name: str, cause: str) -> None:
        if worker := self._workers.pop(name, None):
            seconds = worker.seconds
            salvage(worker.watched)
            if len(worker.jobs) == 1:
                self._retry_or_fail(worker.jobs[0], seconds)
            elif worker.jobs:  # any of them may be to blame, so each runs again alone
                self._retry(worker.jobs)
            return
        self._failed_starts += 1
        if self._failed_starts >= ATTEMPTS * self._pool.size:
            raise CadsearchError(
                f"Workers keep failing to start. Every node needs the same cadsearch, with "
                f"the extras that the space uses. The last said: {cause}"
            )

    def _retry_or_fail(self, job: Job, seconds: float) -> None:
        self._deaths[job] += 1
        if job.time_limit and seconds >= job.time_limit:
            self._scheduler.on_failure(job, "It ran out of time.", seconds)
        elif self._deaths[job] >= ATTEMPTS:
            error = f"Its worker died {ATTEMPTS} times. It may need more memory than there is."
            self._scheduler.on_failure(job, error, seconds)
        else:
            self._retry([job])

    def _retry(self, jobs: list[Job]) -> None:
        log.warning(f"The worker of {jobs[0].title} died. What it was fitting will run again.")
        if jobs[0].watcher:
            jobs[0].watcher.add_output(b"\nIts worker died, so it runs again.\n")
        self._returned.extend(jobs)

    def _resize(self) -> None:
        if time.monotonic() - self._resized < 1:
            return
        self._resized = time.monotonic()
        nodes = living_nodes()
        fitting = capacity(nodes, self._compute)
        if self._can_grow:
            self._inspector.check(nodes)
            fitting *= 2  # an autoscaler adds nodes only for requests that do not fit yet
        wanted = min(self._compute.workers or fitting, self._scheduler.most_at_once)
        self._pool.size = max(wanted, 1)

    def _tick(self) -> None:
        now = time.monotonic()
        self._usage.available += (now - self._last_tick) * len(self._workers)
        self._last_tick = now
        if self._workers:
            self._last_worker_seen = now
            self._has_warned = False
        else:
            self._check_wait(now - self._last_worker_seen)

    def _check_wait(self, waited: float) -> None:
        compute = self._compute
        needs = f"{compute.cpus_per_trial} free CPU"
        if compute.gpus_per_trial:
            needs += f" and {compute.gpus_per_trial:g} GPU"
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


@contextmanager
def _old_objects_frozen() -> Iterator[None]:
    """Keep the garbage collector, which recording trials sets off, from walking every library."""
    gc.freeze()
    try:
        yield
    finally:
        gc.unfreeze()
