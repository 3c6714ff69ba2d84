"""What the benchmarks of whole sweeps share."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from cadsearch.tracking import SETTINGS


@contextmanager
def scratch() -> Iterator[Path]:
    with TemporaryDirectory(prefix="bench-") as folder:
        yield Path(folder)


class Seconds(NamedTuple):
    wall: float
    cpu: float


def time_sweep(workspace: Path, *words: str, source: Path = Path(__file__).parents[1]) -> Seconds:
    """The command of the cadsearch in ``source``, from start to exit, in a new workspace."""
    workspace.mkdir()
    started, before = time.perf_counter(), os.times()
    subprocess.run(
        [sys.executable, "-m", "cadsearch", "sweep", *words],
        cwd=workspace,
        env=os.environ | {"PYTHONPATH": str(source)},
        check=True,
        capture_output=True,
    )
    after = os.times()
    cpu = after.children_user + after.children_system
    return Seconds(
        time.perf_counter() - started, cpu - before.children_user - before.children_system
    )


def run_usual_script(folder: Path, **job: object) -> dict:
    (folder / "job.json").write_text(json.dumps(job))
    subprocess.run(
        [sys.executable, "-m", "benchmarks.usual_script", folder / "job.json"],
        env=os.environ | SETTINGS,
        check=True,
        capture_output=True,
    )
    return json.loads((folder / "result.json").read_text())
