"""Running cadsearch as a user does, and small inputs that make it quick."""

import json
import logging
import os
import socket
import subprocess
import sys
from contextlib import chdir, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from typer.testing import CliRunner

from cadsearch.cli.main import app
from cadsearch.cli.terminal import Messages
from cadsearch.data.datasets import CohortShape, simulate
from cadsearch.data.writing import write_cohort

# For any MLflow that a test starts or imports itself.
NO_TELEMETRY = {"MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_MODEL_CATALOG_URI": ""}
# Tests run side by side. Ray's workers would give way to all else, and idle threads would spin.
SHARING_CORES = {"RAY_worker_niceness": "0", "OMP_WAIT_POLICY": "PASSIVE"}
os.environ.update(NO_TELEMETRY | SHARING_CORES)

# Only a worker can be ended, so with a time limit even a small sweep starts Ray.
ON_RAY = "--trial-timeout=3600"

QUICK_SPACE = """
trials: 14
strategy: {name: fp-tolerance, gamma: {low: 0.01, high: 1.0, log: true}}
learner: {name: adaboost, rounds: {low: 3, high: 30}, depth: [1, 2]}
"""


def small_cohort(seed=0):
    return simulate(
        CohortShape(patients=240, positive_patients=70, candidates=1500, features=8), seed
    )


def write_quick_inputs(folder):
    """``clinic.csv`` and ``quick.yaml``."""
    write_cohort(small_cohort(), folder / "clinic.csv")
    (folder / "quick.yaml").write_text(QUICK_SPACE)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextmanager
def _showing_messages():
    log, handler = logging.getLogger("cadsearch"), Messages()
    level = log.level
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    try:
        yield
    finally:
        log.removeHandler(handler)
        log.setLevel(level)


@dataclass
class Cadsearch:
    """``run`` and ``json`` call the command in this process, which saves seconds of imports.

    ``start`` and ``run_apart`` are for tests whose subject is the process.
    """

    folder: Path
    environment: dict = field(default_factory=dict)

    def start(self, *words, **popen):
        return subprocess.Popen(
            [Path(sys.executable).with_name("cadsearch"), *map(str, words)],
            cwd=self.folder,
            env=os.environ | self.environment,
            text=True,
            **{"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **popen},
        )

    def run(self, *words, status=0):
        with chdir(self.folder), _showing_messages():
            ran = CliRunner(env=self.environment).invoke(
                app, list(map(str, words)), prog_name="cadsearch", catch_exceptions=False
            )
        assert ran.exit_code == status, ran.output
        return subprocess.CompletedProcess(words, status, ran.stdout, ran.stderr)

    def run_apart(self, *words, status=0, timeout=900):
        with self.start(*words) as process:
            try:
                out, err = process.communicate(timeout=timeout)
            finally:
                process.kill()
        assert process.returncode == status, f"{out}\n{err}"
        assert "Traceback" not in err, err
        return subprocess.CompletedProcess(words, status, out, err)

    def json(self, *words):
        return json.loads(self.run(*words, "--json").stdout)
