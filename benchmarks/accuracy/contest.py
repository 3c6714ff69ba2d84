"""Runs one contestant on one split, on one core, and keeps its patients' scores."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd

from benchmarks.accuracy.cohorts import patient_labels
from benchmarks.accuracy.environment import ROOT, autogluon_python

SECONDS = 30
THREAD_LIMITS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS")


@dataclass(frozen=True)
class Contestant:
    """``entrant`` names a module of ``entrants``, whose ``score`` is given ``options``."""

    entrant: str
    options: dict[str, Any] = field(default_factory=dict)
    python: Callable[[], Path] = lambda: Path(sys.executable)


CONTESTANTS = {
    "screen": Contestant("sweep", {"space": "screen"}),
    "papers": Contestant("sweep", {"space": "auto", "missing": "learn"}),
    "lightgbm": Contestant("lightgbm"),
    "autogluon": Contestant("autogluon", python=autogluon_python),
}


PEERS, SUMMARY = ("lightgbm", "autogluon"), "-summary"


def contestant_named(name: str) -> Contestant:
    """One of CONTESTANTS, ``screen:OBJECTIVE``, or a peer on one row for each patient."""
    if name.endswith(SUMMARY):
        return replace(CONTESTANTS[name.removesuffix(SUMMARY)], options={"summary": True})
    base, _, objective = name.partition(":")
    if base == "screen" and objective:
        return Contestant("sweep", {"space": "screen", "objective": objective})
    return CONTESTANTS[name]


def compete(
    contestant: Contestant, frame: pd.DataFrame, roles: dict[str, str], log: Path
) -> dict[str, Any]:
    """The test patients' labels and scores, and the seconds of the contestant's whole process."""
    options = json.dumps({"seconds": SECONDS, "roles": roles, **contestant.options})
    module = f"{__package__}.entrants"
    command = [contestant.python(), "-m", module, contestant.entrant, options]
    environment = os.environ | dict.fromkeys(THREAD_LIMITS, "1") | {"PYTHONPATH": str(ROOT)}
    environment.pop("MLFLOW_TRACKING_URI", None)
    with TemporaryDirectory() as folder, log.open("w") as output:
        frame.to_parquet(Path(folder, "cohort.parquet"))
        wall, cpu = time.perf_counter(), _cpu_seconds_of_children()
        subprocess.run(
            command,
            cwd=folder,
            env=environment,
            stdout=output,
            stderr=output,
            preexec_fn=_keep_to_one_core,
            check=True,
        )
        wall, cpu = time.perf_counter() - wall, _cpu_seconds_of_children() - cpu
        scores = pd.read_csv(
            Path(folder, "scores.csv"), dtype={"patient_id": str}, float_precision="round_trip"
        )
    labels = patient_labels(frame[frame["split"] == "test"])
    in_order = scores.set_index("patient_id").loc[labels.index, "score"]
    return {"labels": labels.tolist(), "scores": in_order.tolist(), "wall": wall, "cpu": cpu}


def _cpu_seconds_of_children() -> float:
    times = os.times()
    return times.children_user + times.children_system


def _keep_to_one_core() -> None:
    if hasattr(os, "sched_setaffinity"):  # elsewhere, the thread limits alone do it
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
