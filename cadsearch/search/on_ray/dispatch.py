"""Giving a scheduler's jobs to a cluster's workers, and checking that its nodes can run them."""

import gc
import logging
import math
import time
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from itertools import count
from typing import Any

import ray
from ray.exceptions import RayError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from cadsearch.errors import CadsearchError, InputError
from cadsearch.evaluation.jobs import WorkerContext
from cadsearch.models.devices import gpu_fault
from cadsearch.search.executor import Job, Scheduler, Usage
from cadsearch.search.on_ray.images import serve_images
from cadsearch.search.on_ray.ray_internals import Node, living_nodes
from cadsearch.search.on_ray.watching import SECONDS_BETWEEN_READINGS, SpoolReader, Watched, salvage
from cadsearch.search.on_ray.workers import (
    BATCH_SECONDS,
    BatchResult,
    SharedContext,
    WorkerIdentity,
    WorkerLoss,
    WorkerPool,
    WorkerReport,
)
from cadsearch.search.spool import Relay
from cadsearch.spec.options import ComputeOptions
from cadsearch.version import __version__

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
                    case name, WorkerReport() as report:
                        self._on_report(name, report)
                    case name, WorkerLoss(cause):
                        self._on_loss(name, cause)
        self._returned.clear()
        return self._usage

    def _on_report(self, name: str, report: WorkerReport) -> None:
        if report.identity:
            self._workers[name] = _WorkerState(report.identity)
            self._failed_starts = 0
        worker = self._workers[name]
        if jobs := worker.jobs:
            try:
                batch: BatchResult = ray.get(worker.pending)
            except RayError as error:  # its node has gone since it reported
                self._pool.answer(keep=False)
                self._on_loss(name, str(error))
                return
            for each, pieces in zip(worker.watched, batch.spooled, strict=False):
                each.relay.take(pieces)
            worker.jobs = []
            worker.watched = []
            worker.pending = None
            worker.since = time.monotonic()
            if batch.error:
                self._pool.answer(keep=True)
                raise batch.error
            self._usage += Usage(busy=batch.seconds, jobs=len(batch.results))
            self._returned.extend(jobs[len(batch.results) :])
            for job, result in zip(jobs, batch.results, strict=False):
                self._scheduler.on_result(job, result)
            if batch.needs_replacing:
                log.warning(
                    f"{jobs[0].title.capitalize()} failed on a GPU. Its worker is replaced."
                )
                del self._workers[name]
                self._pool.answer(keep=False)
                return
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


def capacity(nodes: Sequence[Node], compute: ComputeOptions) -> int:
    """The workers that fit at once. A worker cannot span two nodes, nor a share two GPUs."""
    wanted = compute.gpus_per_trial
    fitting = 0.0
    for node in nodes:
        workers = node.resources.get("CPU", 0) // compute.cpus_per_trial
        gpus = node.resources.get("GPU", 0)
        if wanted >= 1:
            workers = min(workers, gpus // wanted)
        elif wanted:
            workers = min(workers, gpus * math.floor(round(1 / wanted, 6)))
        fitting += workers
    return int(fitting)


def require_usable_gpu(compute: ComputeOptions) -> None:
    """Refuse a GPU that torch cannot use. Ray counts any that it finds or is told of."""
    needs = {"num_cpus": compute.cpus_per_trial, "num_gpus": compute.gpus_per_trial}
    if not capacity(living_nodes(), compute):  # the request makes an autoscaler start one
        log.warning(
            f"Waiting for a worker with a GPU. Giving up after {compute.wait:g} s (--wait)."
        )
    pending = ray.remote(**needs)(gpu_fault).remote()  # type: ignore[call-overload]
    try:
        fault = ray.get(pending, timeout=compute.wait)
    except ray.exceptions.RayTaskError as error:
        cause = f"The node with a GPU cannot run cadsearch {__version__}: {error.cause}"
        raise CadsearchError(cause) from None
    except ray.exceptions.RayError:
        ray.cancel(pending)
        raise CadsearchError(
            f"No worker with a GPU came up in {compute.wait:g} s. Add a node or raise "
            "--wait, then run the same command."
        ) from None
    if fault:
        raise InputError(
            f"Ray counts a GPU, but {fault}. Install a build of torch that "
            "suits that node's GPU and driver, or leave out --gpus-per-trial."
        )


class NodeInspector:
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
