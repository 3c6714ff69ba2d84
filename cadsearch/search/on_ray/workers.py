"""Ray's workers, which write only to their spools, and the pool in which Ray Tune keeps them up.

``Tuner.fit`` returns only when its trials have ended, so it runs in a thread. Each report is passed
to the driver's own thread, and Tune waits for the answer. So the same workers can run a search and
then its final fits, and errors and Ctrl-C reach the driver as they would without Tune.
"""

import faulthandler
import os
import shutil
import signal
import socket
import tempfile
import threading
import time
import uuid
import warnings
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any, ClassVar

import ray
from ray import tune
from ray.tune.experiment import Trial as TuneTrial
from ray.tune.schedulers import FIFOScheduler, TrialScheduler
from ray.tune.search import Searcher

from cadsearch.environment import environment, mlflow_settings, silenced
from cadsearch.errors import CadsearchError
from cadsearch.evaluation.cross_validation import Trainer, describe_error
from cadsearch.search.executor import Job
from cadsearch.search.spool import Piece, Spool
from cadsearch.spec.options import ComputeOptions
from cadsearch.version import __version__

BATCH_SECONDS = 0.1  # jobs that are shorter travel together, and a kill loses no more than this

_SHORTEST_WAIT = 0.01
_LONGEST_WAIT = 0.5

_SETTINGS = {
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",  # the ledger is the only log
    "TUNE_DISABLE_STRICT_METRIC_CHECKING": "1",
    "TUNE_FORCE_TRIAL_CLEANUP_S": "1",  # an unfinished job is not worth waiting for
    "TUNE_GLOBAL_CHECKPOINT_S": "1000000000",  # sweeps resume from the ledger
    "TUNE_MAX_PENDING_TRIALS_PG": "100000",  # the pool does the limiting
    "TUNE_STATE_REFRESH_PERIOD": "1000000000",  # asking a head that is stopping aborts the process
    "RAY_AIR_NEW_OUTPUT": "0",  # the new output prints even when told to be silent
    "RAY_CHDIR_TO_TRIAL_DIR": "0",
}


@dataclass(frozen=True)
class SharedContext:
    """A worker context in Ray's object store, where the workers on a node share one copy."""

    reference: ray.ObjectRef


@dataclass(frozen=True)
class WorkerIdentity:
    """The handle by which a worker is given jobs, the id of its node, and its spool there."""

    actor: Any
    node: str
    spool: Spool


@dataclass
class BatchResult:
    """What came of a batch of jobs.

    Attributes:
        results: Those of the first of the jobs, in order. Any others were left undone.
        spooled: What each of those left in the spool.
        error: What a job raised.
        needs_replacing: Whether the worker's GPU may no longer work in its process.
    """

    results: list[Any] = field(default_factory=list)
    spooled: list[list[Piece]] = field(default_factory=list)
    seconds: float = 0.0
    error: CadsearchError | None = None
    needs_replacing: bool = False


class Worker(tune.Trainable):
    """A Tune trial that runs the driver's jobs, one batch before each step.

    It lasts from job to job, so imports and prepared folds are paid for once.
    """

    def setup(self, config: dict[str, Any]) -> None:
        if config["version"] != __version__:
            raise CadsearchError(f"{socket.gethostname()} has cadsearch {__version__}.")
        # An embedded Ray's processes block it, and a learner may need it for its own children.
        signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGTERM})
        # Among Ray's own files, which an embedded Ray removes even after a kill.
        parent = ray.get_runtime_context().get_temp_dir()
        self._spool = Spool(Path(tempfile.mkdtemp(prefix="spool-", dir=parent)))
        # Once, since adding a variable can crash a native thread of Ray's that is reading them.
        os.environ.update(mlflow_settings(self._spool.mlflow))
        self._has_worked = False
        self._shared: SharedContext | None = None
        self._thread_limit = ExitStack()
        self._load(config["context"])
        self._idle_since = time.monotonic()

    def work(self, context: SharedContext, jobs: Mapping[int, Job]) -> BatchResult:
        """Run some numbered jobs. The driver asks before it lets Tune go on, so the step follows.

        Models and checkpoints are no part of a step's result, since Tune keeps every one of those
        in the object store for as long as the worker lives.
        """
        try:
            self._load(context)
            return self._run(jobs)
        except CadsearchError as error:
            return BatchResult(error=error)
        except Exception as error:
            cause = f"On {socket.gethostname()}: {describe_error(error)}"
            return BatchResult(error=CadsearchError(cause))
        finally:
            self._has_worked = True
            self._idle_since = time.monotonic()

    def step(self) -> dict[str, Any]:
        """Report that it is free. Only its first report says who it is."""
        if not self.iteration:
            own = ray.get_runtime_context()
            return {"identity": WorkerIdentity(own.current_actor, own.get_node_id(), self._spool)}
        if not self._has_worked:
            # Asking less and less often keeps many idle workers from swamping the driver.
            idle = time.monotonic() - self._idle_since
            time.sleep(min(_SHORTEST_WAIT + idle / 4, _LONGEST_WAIT))
        self._has_worked = False
        return {"identity": None}

    def cleanup(self) -> None:
        shutil.rmtree(self._spool.folder, ignore_errors=True)

    def _load(self, shared: SharedContext) -> None:
        if shared != self._shared:
            self._trainer = Trainer(ray.get(shared.reference))
            self._thread_limit.close()
            self._thread_limit.enter_context(self._trainer.context.limited_threads())
            self._shared = shared

    def _run(self, jobs: Mapping[int, Job]) -> BatchResult:
        batch = BatchResult()
        started = time.monotonic()
        for number, job in jobs.items():
            try:
                batch.results.append(self._run_one(number, job))
            finally:
                batch.spooled.append(self._spool.emptied(number))
            batch.seconds = time.monotonic() - started
            batch.needs_replacing = self._trainer.has_met_a_gpu_error
            if batch.seconds > BATCH_SECONDS or batch.needs_replacing:
                break
        return batch

    def _run_one(self, number: int, job: Job) -> Any:
        with self._spool.filling(self._spool.output(number)):
            # This watchdog needs no interpreter lock, so it also ends a fit in native code. It
            # first prints where each thread had got to.
            if job.time_limit:
                faulthandler.dump_traceback_later(job.time_limit, exit=True)
            try:
                return job.work(self._trainer)
            finally:
                faulthandler.cancel_dump_traceback_later()


@dataclass(frozen=True)
class WorkerLoss:
    """The end of a worker that was not asked to stop, or that failed to start."""

    cause: str


# The id of a worker's Tune trial, and that the worker has come, has been lost, or is free again.
Event = tuple[str, WorkerIdentity | WorkerLoss | None]


class WorkerPool:
    """The workers of one Tune experiment, as the driver sees them.

    Attributes:
        size: How many workers there should be, counting those that have yet to start.
        context: What a new worker loads before it first reports.
        events, answers: From Tune's thread to the driver's, and back.
    """

    def __init__(self) -> None:
        self.size = 0
        self.context: SharedContext | None = None
        self.is_closed = False
        self.members: set[str] = set()
        self.events: SimpleQueue[Event | BaseException] = SimpleQueue()
        self.answers: SimpleQueue[bool] = SimpleQueue()

    def next_event(self, timeout: float) -> Event | None:
        """What a worker did next, if anything. Each report must be answered."""
        try:
            event = self.events.get(timeout=timeout)
        except Empty:
            return None
        if isinstance(event, BaseException):
            raise CadsearchError(f"Ray Tune stopped: {event}. Run the same command.") from event
        return event

    def answer(self, *, keep: bool) -> None:
        """Let the worker that has just reported take another step, or stop it."""
        self.answers.put(keep)

    def close(self) -> None:
        self.is_closed = True
        self.answer(keep=False)


@contextmanager
def worker_pool(compute: ComputeOptions) -> Iterator[WorkerPool]:
    """A pool with no workers yet. Its workers end with the block."""
    key = uuid.uuid4().hex
    pool = WorkerPool()
    _Hook.pools[key] = pool

    def fit(storage: str) -> None:
        try:
            _tuner(key, storage, compute).fit()
        except BaseException as error:
            pool.events.put(error)
        finally:
            del _Hook.pools[key]

    with (
        tempfile.TemporaryDirectory(prefix="cadsearch-", ignore_cleanup_errors=True) as storage,
        environment(_SETTINGS),
        silenced("ray", "ray.tune", "ray.train", "ray.air", "ray.data"),
        warnings.catch_warnings(action="ignore"),
    ):
        thread = threading.Thread(target=fit, args=(storage,), name="tune", daemon=True)
        thread.start()
        try:
            yield pool
        finally:
            pool.close()
            thread.join()


class _Hook:
    """A part of Tune that serves a pool. Tune pickles these, so each holds only the pool's key."""

    pools: ClassVar[dict[str, WorkerPool]] = {}

    def __init__(self, key: str) -> None:
        super().__init__()
        self._key = key

    @property
    def pool(self) -> WorkerPool:
        return self.pools[self._key]


class _PoolSearcher(_Hook, Searcher):
    """The searcher, which asks for a worker whenever the pool is short of one."""

    def suggest(self, trial_id: str) -> dict[str, Any] | None:
        pool = self.pool
        while not (pool.members or pool.size or pool.is_closed):
            time.sleep(0.01)  # with no trial at all, Tune would ask again only after a second
        if pool.is_closed:
            return Searcher.FINISHED  # type: ignore[return-value]
        if len(pool.members) >= pool.size:
            return None
        pool.members.add(trial_id)
        return {"version": __version__, "context": pool.context}

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        self.pool.members.discard(trial_id)

    def get_state(self) -> dict[str, Any]:
        return {}

    def save(self, checkpoint_path: str) -> None:
        """Save nothing, since the ledger and the private folder hold it all."""


class _PoolScheduler(_Hook, FIFOScheduler):
    """The trial scheduler, which leaves each decision to the driver."""

    def on_trial_result(self, tune_controller: Any, trial: TuneTrial, result: Any) -> str:
        self.pool.events.put((trial.trial_id, result["identity"]))
        is_kept = not self.pool.is_closed and self.pool.answers.get()
        return TrialScheduler.CONTINUE if is_kept else TrialScheduler.STOP


class _PoolCallback(_Hook, tune.Callback):
    """The callback, which tells the driver of a worker that is lost."""

    def on_trial_error(self, iteration: int, trials: Any, trial: TuneTrial, **info: Any) -> None:
        lines = str(trial.get_error()).strip().splitlines()
        self.pool.events.put((trial.trial_id, WorkerLoss(lines[-1] if lines else "")))


class _PoolStopper(_Hook, tune.Stopper):
    """The stopper, which ends the experiment when the pool is closed."""

    def __call__(self, trial_id: str, result: dict[str, Any]) -> bool:
        return False

    def stop_all(self) -> bool:
        return self.pool.is_closed


def _tuner(key: str, storage: str, compute: ComputeOptions) -> tune.Tuner:
    return tune.Tuner(
        tune.with_resources(Worker, {"cpu": compute.cpus_per_trial, "gpu": compute.gpus_per_trial}),
        tune_config=tune.TuneConfig(
            search_alg=_PoolSearcher(key),
            scheduler=_PoolScheduler(key),
            num_samples=-1,
            trial_dirname_creator=lambda trial: trial.trial_id,
        ),
        run_config=tune.RunConfig(
            name=key,
            storage_path=storage,
            stop=_PoolStopper(key),
            callbacks=[_PoolCallback(key)],
            checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
            verbose=0,
        ),
    )
