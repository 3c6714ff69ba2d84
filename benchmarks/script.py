"""What a script's fit costs beyond running its command by hand."""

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
from cadsearch.models.external.learner import OwnLearner
from cadsearch.models.training_set import TableSchema, TrainingSet
from cadsearch.spec.space_files import load_space

EXAMPLES = Path(__file__).parents[1] / "examples"
ROWS = (1_000, 20_000)
FEATURES = 30
REPEATS = 9
MOST_OVERHEAD = 0.2  # seconds


def run() -> list[Comparison]:
    return [_compared(rows) for rows in ROWS]


def _compared(rows: int) -> Comparison:
    """Ours writes the rows, copies the code, runs it, looks for kept rows and saves the model."""
    labels = np.arange(rows, dtype=np.int8) % 2
    values = np.random.default_rng(0).normal(labels[:, None], size=(rows, FEATURES))
    table = TableSchema([f"x{number}" for number in range(FEATURES)], {})
    training = TrainingSet(values.astype(np.float32), labels, np.arange(rows), labels, table=table)
    [learner] = load_space(EXAMPLES / "own_script.yaml").own_learners
    factory = LearnerFactory.of(learner.method.name, learner.method.origin)
    folders = count()
    with scratch() as folder, redirect_stderr(StringIO()):
        frame = pd.DataFrame(training.rows, columns=list(table.names))
        frame.assign(label=labels, weight=1, group=frame.index).to_csv(
            folder / "t.csv", index=False
        )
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
