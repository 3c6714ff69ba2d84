"""Scoring with a saved model in a fresh process, away from its author's files.

A model that gives its scores there is whole: it needs nothing but itself and installed libraries.
"""

import json
import os
import pickle
import shutil
import sys
import time
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np

import cadsearch
from cadsearch.arrays import Floats
from cadsearch.data.rows import Rows
from cadsearch.errors import InputError, listed
from cadsearch.models.external import hiding
from cadsearch.models.external.processes import ProgramFailed, run, scratch_folder
from cadsearch.models.external.trust import trusting
from cadsearch.models.external.user_errors import OwnCodeError, in_full
from cadsearch.screening.pipeline import Model, load_model

KEEP_IT_WHOLE = (
    "Keep all that a fit learns on the model itself, or in the folder {model}, and list any other "
    "file that it reads under extra_files."
)

_ROUNDING = 1e-3  # of the scores' spread
_CLOCK_TICK = 0.02  # seconds, by which a file's time may lag

_JOB = "job.pickle"
_SCORES = "scores.npy"


class NotWhole(OwnCodeError):
    """The error for a model that needs something outside itself."""

    def __init__(self, fault: str) -> None:
        preface = f"It is not whole: it {fault} in a fresh process, away from your files. "
        super().__init__(preface, KEEP_IT_WHOLE)


def require_whole(
    model: Model, rows: Rows, scores: Floats, *, fit_began: float, away_from: Iterable[Path]
) -> None:
    """Refuse a model unless it gives the rows these scores in a fresh process.

    Args:
        fit_began, away_from: Files written since that time, or in those folders, cannot be read.
    """
    with scratch_folder() as scratch:
        description = model.save(scratch / "model")
        if rows.images is not None:
            rows = replace(rows, images=rows.images.in_memory())
        (scratch / _JOB).write_bytes(pickle.dumps((description, rows)))
        environment = _hiding(scratch, rows, fit_began, away_from)
        (start := scratch / "start").mkdir()
        try:
            run([sys.executable, "-m", __name__, str(scratch)], scratch, start, environment)
        except ProgramFailed as failure:
            cause = f"The process {failure}.\n{failure.output}"
            raise NotWhole("fails") from _cause(scratch, cause)
        if not are_alike(np.load(scratch / _SCORES), scores):
            cause = "It depends on something outside itself, such as a file that its fit wrote."
            raise NotWhole("scores differently") from _cause(scratch, cause)


def are_alike(these: Floats, those: Floats) -> bool:
    finite = those[np.isfinite(those)]
    return np.allclose(these, those, atol=_ROUNDING * np.ptp(finite) if len(finite) else 0)


def _cause(scratch: Path, otherwise: str) -> InputError:
    """Why the model is not whole. That may name files and quote rows, so it is for the terminal."""
    refused = dict.fromkeys((scratch / hiding.REFUSED).read_text("utf-8").splitlines())
    if files := [each for each in refused if not each.endswith(".pyc")]:
        return InputError(f"It reads {listed(files, 3)}, which is not part of the model.")
    return InputError(otherwise)


def _hiding(scratch: Path, rows: Rows, began: float, away_from: Iterable[Path]) -> dict[str, str]:
    """The environment of a process in which Python finds installed libraries, and little else."""
    package = Path(cadsearch.__file__).parent
    path = (Path(each).absolute() for each in sys.path)
    libraries = [x for x in path if "-packages" not in x.name and any(x.glob("*.dist-info"))]
    hidden = [each.resolve() for each in away_from]
    files = [Path(x).absolute() for x in (() if rows.images is None else rows.images.paths) if x]
    # An image may need its neighbours, as in a series, but those must not be the project's files.
    images = {x if _holds_any(x.parent, hidden) else x.parent for x in files}
    settings = {
        "hidden": list(map(str, hidden)),
        "allowed": [str(each.resolve()) for each in (scratch, package, *libraries, *images)],
        "fit_began": began - _CLOCK_TICK,
        "check_began": time.time(),
    }
    shutil.copyfile(hiding.__file__, scratch / "sitecustomize.py")
    (scratch / hiding.REFUSED).touch()
    (scratch / hiding.SETTINGS).write_text(json.dumps(settings), "utf-8")
    if "-packages" not in package.parent.name:
        libraries.append(package.parent)
    return {**os.environ, "PYTHONPATH": os.pathsep.join(map(str, [scratch, *libraries]))}


def _holds_any(folder: Path, others: list[Path]) -> bool:
    return any(each.is_relative_to(folder.resolve()) for each in others)


def _score(scratch: Path) -> None:
    description, rows = pickle.loads((scratch / _JOB).read_bytes())
    try:
        with trusting():  # the process that started this one has fitted it
            model = load_model(scratch / "model", description)
        np.save(scratch / _SCORES, model.score(rows).candidates)
    except Exception as error:
        sys.exit(in_full(error))


if __name__ == "__main__":
    _score(Path(sys.argv[1]))
