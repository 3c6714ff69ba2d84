"""Watching a job: the files that it fills on its worker, and the driver's copy of them.

A job's output, numbers and artifacts are written to its worker's disk as they come. So they outlive
a worker that is killed, and can be read while a fit holds the interpreter.
"""

import json
import shutil
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from enum import Enum, auto
from functools import partial
from pathlib import Path
from typing import NamedTuple

from cadsearch.models.curves import Point, reported_to
from cadsearch.search.diversion import mlflow_diverted, output_diverted


class Kind(Enum):
    """What a file of a spool holds."""

    OUTPUT = auto()
    POINTS = auto()  # a line of JSON for each
    METRIC = auto()  # MLflow's: a line for each point, with its milliseconds, value and step
    ARTIFACT = auto()


class Piece(NamedTuple):
    """The bytes of a file from ``start`` on. ``path`` is the file's, within its spool."""

    kind: Kind
    path: Path
    start: int
    data: bytes


@dataclass(frozen=True)
class Watcher:
    """Where the driver wants what a job leaves besides its result. All of it may quote patients.

    Attributes:
        output: The file to which its output is added.
        artifacts: The folder for the files that it logs to MLflow.
    """

    output: Path
    artifacts: Path
    on_points: Callable[[list[Point]], None]

    def add_output(self, data: bytes) -> None:
        if data:
            with self.output.open("ab") as file:
                file.write(data)


@dataclass(frozen=True)
class Spool:
    """A worker's folder for the files of the one job that it is running."""

    folder: Path

    @property
    def mlflow(self) -> Path:
        """The same for every job, since a library may remember the first that it saw."""
        return self.folder / "mlflow"

    def output(self, job: int) -> Path:
        return self.folder / f"output-{job}"

    @contextmanager
    def filling(self, output: Path) -> Iterator[None]:
        """Take what is reported or logged during the block. What is printed goes to ``output``."""
        add_points = partial(self._add_points, Counter())
        with output_diverted(output), reported_to(add_points), mlflow_diverted(self.mlflow):
            yield

    def news(self, job: int, taken: Mapping[Path, int]) -> list[Piece]:
        """What a running job has added since these sizes. If it is not running, there is none."""
        with suppress(FileNotFoundError):
            if self.output(job).exists():
                pieces = self._read(job, taken, with_artifacts=False)
                if self.output(job).exists():  # or else some may be the next job's
                    return pieces
        return []

    def emptied(self, job: int) -> list[Piece]:
        """All that a job has left, which is then removed."""
        pieces = self._read(job, {}, with_artifacts=True)
        self.output(job).unlink(missing_ok=True)
        self._points.unlink(missing_ok=True)
        for run in filter(Path.is_dir, list(self.mlflow.glob("*/*"))):  # experiments stay
            shutil.rmtree(run, ignore_errors=True)
        return pieces

    @property
    def _points(self) -> Path:
        return self.folder / "points"

    def _add_points(
        self, steps: Counter[str], values: Mapping[str, float], step: int | None
    ) -> None:
        with self._points.open("a") as file:
            for name, value in values.items():
                steps[name] = steps[name] + 1 if step is None else int(step)
                file.write(json.dumps(Point(name, float(value), steps[name], time.time())) + "\n")

    def _read(self, job: int, taken: Mapping[Path, int], *, with_artifacts: bool) -> list[Piece]:
        files = dict.fromkeys(self.mlflow.glob("*/*/metrics/**/*"), Kind.METRIC)
        files |= {self.output(job): Kind.OUTPUT, self._points: Kind.POINTS}
        if with_artifacts:
            for pattern in ("*/*/artifacts/**/*", "*/models/*/artifacts/**/*"):
                files |= dict.fromkeys(self.mlflow.glob(pattern), Kind.ARTIFACT)
        pieces = []
        for file in filter(Path.is_file, files):
            path = file.relative_to(self.folder)
            with file.open("rb") as opened:
                start = opened.seek(taken.get(path, 0))
                pieces.append(Piece(files[file], path, start, opened.read()))
        return pieces


class Relay:
    """The driver's end of one run of a job, which gives its watcher each byte once.

    Attributes:
        taken: How much of each file it has passed on.
    """

    def __init__(self, watcher: Watcher | None) -> None:
        self.taken: dict[Path, int] = {}
        self._watcher = watcher

    def take(self, pieces: Sequence[Piece]) -> None:
        watcher = self._watcher
        if watcher is None:
            return
        points = []
        for kind, path, start, data in pieces:
            before = self.taken.get(path, 0)
            new = data[before - start :]
            if kind is Kind.OUTPUT:
                watcher.add_output(new)
            elif kind is Kind.ARTIFACT:
                file = watcher.artifacts.joinpath(*path.parts[2:])  # from its run's id on
                file.parent.mkdir(parents=True, exist_ok=True)
                file.write_bytes(data)
            else:
                new = new[: new.rfind(b"\n") + 1]  # a line may be half written
                points += [_point(kind, path, line) for line in new.splitlines()]
            self.taken[path] = before + len(new)
        if points:
            watcher.on_points(points)


def _point(kind: Kind, path: Path, line: bytes) -> Point:
    if kind is Kind.POINTS:
        return Point(*json.loads(line))
    milliseconds, value, step, *_ = line.split()
    name = "/".join(path.parts[4:])
    return Point(name, float(value), int(float(step)), int(milliseconds) / 1000)
