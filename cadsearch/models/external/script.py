"""A user's two commands, as an estimator."""

import io
import os
import re
import shutil
import subprocess
import sys
import zipfile
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_info

from cadsearch.arrays import Floats, Indices
from cadsearch.data.column_names import name_key, names_a_person
from cadsearch.environment import MLFLOW_RUN_VARIABLES, USERS_HOME, mlflow_settings
from cadsearch.errors import InputError
from cadsearch.models import curves
from cadsearch.models.external.processes import run, scratch_folder
from cadsearch.models.external.project import Project
from cadsearch.models.external.script_tables import read_scores, write_table
from cadsearch.models.external.time_limit import overdue, seconds_to_score
from cadsearch.spec.own_code import COMMAND, Commands, filled

_THREAD_LIMITS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
_NUMBER = r"[-+]?(?:\d{1,15}(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d\d?)?"
_NAMED_NUMBER = re.compile(rf"(?<!\S)([A-Za-z]\w{{0,39}}(?:/\w{{1,39}})?)=({_NUMBER})[,;]?(?!\S)")
_OF_ONE_CASE = re.compile(r"(?i:(^|_)(u?id|accession|case|study|dob|age)$)|[a-z]I[Dd]$|\d{3}")
_NO_DATE = (1980, 1, 1, 0, 0, 0)


@dataclass
class Script:
    """An estimator that runs one program to fit, and another to score.

    Each run has a fresh copy of the project and of the model, so no run can change another.

    Attributes:
        fields: The parameters, with ``seed`` and ``device``.
        model: An archive of what the fit left in the model's folder.
        scores_on_cpu: If not, it scores on the device that it was fitted on.
    """

    commands: Commands
    project: Project
    fields: Mapping[str, Any]
    model: bytes = field(default=b"", repr=False)
    scores_on_cpu: bool = False

    def fit(self, X: Any, y: Indices, groups: Indices, sample_weight: Floats | None = None) -> None:
        weights = np.ones(len(y)) if sample_weight is None else sample_weight
        with scratch_folder() as scratch:
            train = scratch / "train.csv"
            model = scratch / "model"
            model.mkdir()
            columns = write_table(train, X, label=y, weight=weights, group=groups)
            on_line = partial(_show_and_report, set(map(name_key, columns)))
            fields = {"train": train, "model": model}
            self._run(self.commands.fit, fields, scratch, os.environ, on_line=on_line)
            self.model = _archive(model)

    def decision_function(self, X: Any, groups: Indices) -> Floats:
        """The script's scores. What it prints or logs may quote patients, and is not kept."""
        with scratch_folder() as scratch:
            rows = scratch / "rows.csv"
            scores = scratch / "scores.csv"
            model = scratch / "model"
            with zipfile.ZipFile(io.BytesIO(self.model)) as archive:
                archive.extractall(model)
            write_table(rows, X, group=groups)
            fields: dict[str, Any] = {"rows": rows, "scores": scores, "model": model}
            if self.scores_on_cpu:
                fields["device"] = "cpu"
            variables = {x: os.environ[x] for x in os.environ if x not in MLFLOW_RUN_VARIABLES}
            variables |= mlflow_settings(scratch / "mlflow")
            seconds = seconds_to_score(len(X))
            try:
                self._run(self.commands.score, fields, scratch, variables, time_limit=seconds)
            except subprocess.TimeoutExpired:
                raise overdue(seconds) from None
            return read_scores(scores, len(X))

    def _run(
        self,
        words: tuple[str, ...],
        fields: Mapping[str, Any],
        scratch: Path,
        variables: Mapping[str, str],
        **options: Any,
    ) -> None:
        code = scratch / "code"
        start = self.project.lay_out(code)
        environment = _environment(variables, [code / x for x in self.project.layout.imports])
        program, *arguments = filled(words, {**self.fields, **fields})
        place = str(start / program) if "/" in program else program
        if not shutil.which(place, path=environment["PATH"]):
            raise InputError(
                f"There is no program {program} to run. Install it, or give its full path."
            )
        run([program, *arguments], scratch, start, environment, **options)


def _environment(variables: Mapping[str, str], imports: list[Path]) -> dict[str, str]:
    """The variables, with this process's Python, its share of the cores, and the code's copy."""
    environment = dict(variables, PYTHONUNBUFFERED="1")
    environment.setdefault("PYTHONHASHSEED", "0")
    if home := environment.get(USERS_HOME):
        environment["HOME"] = home
    if threads := [pool["num_threads"] for pool in threadpool_info()]:
        environment |= dict.fromkeys(_THREAD_LIMITS, str(min(threads)))
    for name, first in (("PATH", [Path(sys.executable).parent]), ("PYTHONPATH", imports)):
        folders = [*map(str, first), environment.get(name)]
        environment[name] = os.pathsep.join(filter(None, folders))
    return environment


def _show_and_report(columns: Collection[str], line: str) -> None:
    """Pass on a line of a fit's output, and report its ``name=number`` words.

    Reports go to MLflow, and the script's author may not know that. So a word is left out if its
    name is a column's or an id's, since it may describe one patient.
    """
    print(line, end="", file=sys.stderr, flush=True)
    if line.endswith("\r"):  # a progress bar
        return
    numbers = {name: float(number) for name, number in _NAMED_NUMBER.findall(line)}
    step = numbers.pop("step", numbers.pop("epoch", None))
    figures = {
        name: number
        for name, number in numbers.items()
        if not (name_key(name) in columns or names_a_person(name) or _OF_ONE_CASE.search(name))
    }
    if figures:
        curves.report(figures, None if step is None else int(step))


def _archive(folder: Path) -> bytes:
    """The folder's files as one archive. A link gives the contents that it leads to."""
    walk = os.walk(folder, followlinks=True)
    files = sorted(Path(parent, name) for parent, _, names in walk for name in names)
    if not files:
        raise InputError(f"{COMMAND} left nothing in the folder {{model}}. Save the model there.")
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for file in filter(Path.is_file, files):
            entry = zipfile.ZipInfo(file.relative_to(folder).as_posix(), _NO_DATE)
            archive.writestr(entry, file.read_bytes())
    return packed.getvalue()
