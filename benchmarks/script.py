"""What a script's fit costs beyond running its command by hand."""

import math
import subprocess
import sys
from contextlib import redirect_stderr
from io import StringIO
from itertools import count
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.measuring import Comparison, median_seconds
from benchmarks.sweeping import scratch
from cadsearch.models.external.factory import LearnerFactory
from cadsearch.models.external.kept_rows import files_keep_rows
from cadsearch.models.external.learner import OwnLearner
from cadsearch.models.training_set import TableSchema, TrainingSet
from cadsearch.spec.space_files import load_space

EXAMPLES = Path(__file__).parents[1] / "examples"
ROWS = (1_000, 20_000)
FEATURES = 30
TABLE = TableSchema([f"x{number}" for number in range(FEATURES)], {})
MEGABYTES = 40  # about a ResNet-18
REPEATS = 9
MOST_OVERHEAD = 0.2  # seconds


def run() -> list[Comparison]:
    return [*map(_compared, ROWS), _search_for_kept_rows()]


def _training_set(rows: int) -> TrainingSet:
    labels = np.arange(rows, dtype=np.int8) % 2
    values = np.random.default_rng(0).normal(labels[:, None], size=(rows, FEATURES))
    return TrainingSet(values.astype(np.float32), labels, np.arange(rows), labels, table=TABLE)


def _search_for_kept_rows() -> Comparison:
    training = _training_set(ROWS[0])
    weights = np.random.default_rng(1).standard_normal(MEGABYTES * 250_000, np.float32)
    files = {"weights.bin": weights.tobytes()}
    seconds = median_seconds(lambda: files_keep_rows(files, training), REPEATS)
    work = f"The search for kept rows in a model of {MEGABYTES} MB"
    return Comparison(
        work, "none", seconds, math.nan, 0, f"{seconds / MEGABYTES:.3f} s for each MB"
    )


def _compared(rows: int) -> Comparison:
    """Ours writes the rows, copies the code, runs it, looks for kept rows and saves the model."""
    training = _training_set(rows)
    [learner] = load_space(EXAMPLES / "own_script.yaml").own_learners
    factory = LearnerFactory.of(learner.method.name, learner.method.origin)
    folders = count()
    with scratch() as folder, redirect_stderr(StringIO()):
        frame = pd.DataFrame(training.rows, columns=list(TABLE.names))
        frame = frame.assign(label=training.labels, weight=1, group=frame.index)
        frame.to_csv(folder / "t.csv", index=False)
        words = [EXAMPLES / "own_script.py", "--train", folder / "t.csv", "--model", folder]

        def ours() -> None:
            (model := folder / str(next(folders))).mkdir()
            OwnLearner(factory, {"lr": 0.1, "decay": 0.01}).learn(training).save(model)

        def by_hand() -> None:
            subprocess.run([sys.executable, *words], capture_output=True, check=True)

        through_cadsearch = median_seconds(ours, REPEATS)
        alone = median_seconds(by_hand, REPEATS)
    return Comparison(
        f"A script's fit on {rows:,} rows of {FEATURES} features",
        "its command, by hand",
        through_cadsearch,
        alone,
        alone / (alone + MOST_OVERHEAD),
        f"{through_cadsearch - alone:.2f} s more",
    )
