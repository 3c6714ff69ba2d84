"""What runs on Ray's workers. They compute and report, and write nowhere."""

import faulthandler
import os
import signal
import socket
import time
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import ray
from ray import tune

from cadsearch.errors import CadsearchError
from cadsearch.evaluation.cross_validation import Trainer, describe_error
from cadsearch.search.executor import Job
from cadsearch.version import __version__

BATCH_SECONDS = 0.1  # jobs that are shorter travel together, and a kill loses no more than this

_SHORTEST_WAIT, _LONGEST_WAIT = 0.01, 0.5


@dataclass(frozen=True)
class SharedContext:
    """A worker context in Ray's object store, where the workers on a node share one copy."""

    reference: ray.ObjectRef


@dataclass
class Report:
    """What a worker says after each step. It then waits to be given jobs.

    Attributes:
        results: Those of the first of its jobs, in order. It has left any others undone.
        error: What a job raised.
        actor: The handle by which it is given jobs, in its first report only.
    """

    results: list[Any] = field(default_factory=list)
    seconds: float = 0.0
    error: CadsearchError | None = None
    actor: Any = None


class Worker(tune.Trainable):
    """A Tune trial that runs the driver's jobs, one batch in each step.

    It lasts from job to job, so imports and prepared folds are paid for once.
    """

    def setup(self, config: dict[str, Any]) -> None:
        if config["version"] != __version__:
            raise CadsearchError(f"{socket.gethostname()} has cadsearch {__version__}.")
        # An embedded Ray's processes block it, and a learner may need it for its own children.
        signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGTERM})
        self._jobs: Sequence[Job] = ()
        self._shared: SharedContext | None = None
        self._thread_limit = ExitStack()
        self._load(config["context"])
        self._idle_since = time.monotonic()

    def assign(self, context: SharedContext, jobs: Sequence[Job]) -> None:
        """Set the next step's work. The driver calls this before it lets Tune go on."""
        self._next_context, self._jobs = context, jobs

    def step(self) -> dict[str, Any]:
        if not self.iteration:
            return {"report": Report(actor=ray.get_runtime_context().current_actor)}
        if not self._jobs:
            # Asking less and less often keeps many idle workers from swamping the driver.
            idle = time.monotonic() - self._idle_since
            time.sleep(min(_SHORTEST_WAIT + idle / 4, _LONGEST_WAIT))
            return {"report": Report()}
        jobs, self._jobs = self._jobs, ()
        try:
            self._load(self._next_context)
            report = self._run(jobs)
        except CadsearchError as error:
            report = Report(error=error)
        except Exception as error:
            cause = f"On {socket.gethostname()}: {describe_error(error)}"
            report = Report(error=CadsearchError(cause))
        self._idle_since = time.monotonic()
        return {"report": report}

    def _load(self, shared: SharedContext) -> None:
        if shared != self._shared:
            self._trainer = Trainer(ray.get(shared.reference))
            self._thread_limit.close()
            self._thread_limit.enter_context(self._trainer.context.limited_threads())
            self._shared = shared

    def _run(self, jobs: Sequence[Job]) -> Report:
        report, started = Report(), time.monotonic()
        with Path(os.devnull).open("w") as nowhere:
            for job in jobs:
                # This watchdog needs no interpreter lock, so it also ends a fit in native code.
                if job.time_limit:
                    faulthandler.dump_traceback_later(job.time_limit, file=nowhere, exit=True)
                report.results.append(job.work(self._trainer))
                faulthandler.cancel_dump_traceback_later()
                report.seconds = time.monotonic() - started
                if report.seconds > BATCH_SECONDS:
                    break
        return report
