"""What runs on Ray's workers. They compute and return records, and write nowhere."""

import faulthandler
import os
import signal
import socket
import time
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import ray
from ray import tune

from cadsearch.evaluation.cross_validation import Validator
from cadsearch.evaluation.threads import limited_threads
from cadsearch.version import __version__

_SECONDS_PER_WAIT = 0.1


class Worker(tune.Trainable):
    """Reused from trial to trial, so that imports and prepared folds are paid for once.

    ``version`` in the config, and ``version`` and ``host`` in a result, keep their meaning in
    every release: they are how a node with another release is recognised.
    """

    def setup(self, config: dict[str, Any]) -> None:
        if config["version"] != __version__:
            return
        # Undoes the tether, so that a learner can end processes of its own.
        signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGTERM})
        [shared] = config["brief"]
        brief = ray.get(shared)
        self._for_life = ExitStack()
        self._for_life.enter_context(limited_threads(brief.threads, brief.imports))
        self._validator = Validator(brief)

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        return True

    def step(self) -> dict[str, Any]:
        report = {"version": __version__, "host": socket.gethostname()}
        assignment, limit = self.config["assignment"], self.config["trial_timeout"]
        if assignment is None:
            time.sleep(_SECONDS_PER_WAIT)
            return report
        with Path(os.devnull).open("w") as nowhere:
            # This watchdog needs no interpreter lock, so it also ends a fit stuck in native code.
            if limit:
                faulthandler.dump_traceback_later(limit, file=nowhere, exit=True)
            ending = assignment(self._validator)
            faulthandler.cancel_dump_traceback_later()
        return {**report, "ending": ending}
