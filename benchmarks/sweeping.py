"""What the benchmarks of whole sweeps share."""

import json
import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from cadsearch.tracking import SETTINGS


@contextmanager
def scratch() -> Iterator[Path]:
    with TemporaryDirectory(prefix="bench-") as folder:
        yield Path(folder)


def run_usual_script(folder: Path, **job: object) -> dict:
    (folder / "job.json").write_text(json.dumps(job))
    subprocess.run(
        [sys.executable, "-m", "benchmarks.usual_script", folder / "job.json"],
        env=os.environ | SETTINGS,
        check=True,
        capture_output=True,
    )
    return json.loads((folder / "result.json").read_text())
