"""What runs on Ray's workers. They compute and return records, and write nowhere."""

import faulthandler
import os
import signal
import socket
import time
from pathlib import Path
from typing import Any

import ray
from ray import tune

from cadsearch.evaluation.cross_validation import Validator, limit_threads
from cadsearch.evaluation.folds import FoldMaker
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
        limit_threads(config["threads"], config["implementations"])
        [data] = config["data"]
        maker = FoldMaker(ray.get(data))
        self._validator = Validator(maker, config["objective"], config["seed"], config["device"])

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
            trial = self._validator.run(assignment.number, assignment.params, assignment.bars)
            faulthandler.cancel_dump_traceback_later()
        return {**report, "trial": trial.model_dump_json()}
