"""The contract that every learner keeps, whether it is built in or a user's own."""

from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from threadpoolctl import threadpool_limits

from cadsearch.arrays import UNLABELLED, Floats, Matrix
from cadsearch.data.categories import level_code
from cadsearch.errors import CadsearchError, InputError
from cadsearch.models.base import Learner
from cadsearch.models.external.errors import OwnCodeError, in_full
from cadsearch.models.external.factory import LearnerFactory
from cadsearch.models.external.table import Table
from cadsearch.models.external.trust import trusting
from cadsearch.models.steps import build, fit_learner
from cadsearch.models.training_set import TrainingSet
from cadsearch.spec.domains import Params, Value
from cadsearch.spec.space_files import load_space

_ROWS_SCORED_ALONE = 21


class BrokenContract(CadsearchError, AssertionError):
    """The error for a learner that a sweep could not rely on."""


def check_learner(
    learner: Any,
    parameters: Mapping[str, Value] | None = None,
    *,
    X: ArrayLike | pd.DataFrame | None = None,
    y: ArrayLike | None = None,
    tolerance: float = 1e-5,
) -> None:
    """Raise an AssertionError unless the learner's scores are finite, follow from the seed,
    survive saving and loading, and do not depend on the other rows that are scored.

    Args:
        learner: Whatever a space may have as a learner's ``name``.
        X, y: Rows and their labels, 1 or 0, in place of made-up ones. A DataFrame reaches a
            learner of your own as it would under ``input: table``.
        tolerance: For the rounding that differs with the batch, or the number of threads.

    Example:
        >>> check_learner(make_pipeline(StandardScaler(), SVC()), {"svc__C": 10})
    """
    space = load_space({"learner": {**(parameters or {}), "name": learner}})
    params, method = space.defaults()[0], space.steps["learner"][0].method
    factory = LearnerFactory.of(method.name, method.origin) if method.is_own else None
    if (X is None) != (y is None):
        raise InputError("Give both X and y, or neither.")
    training = _made_up() if X is None else _given(X, y, as_table=method.is_own)

    def fit(seed: int, threads: int) -> Learner:
        with threadpool_limits(threads):
            return fit_learner(params, training, seed, factory=factory)[0]

    try:
        fitted, _, again = fit(1, threads=1), fit(2, threads=1), fit(1, threads=2)
        faults = _faults(params, fitted, again, training.rows, tolerance)
    except OwnCodeError as error:
        raise BrokenContract(f"{method.name} failed. {in_full(error)}") from error.__cause__
    if faults:
        raise BrokenContract(f"{method.name} breaks the contract. {' '.join(faults)}")


def _faults(
    params: Params, fitted: Learner, again: Learner, rows: Matrix, tolerance: float
) -> list[str]:
    scores, few = fitted.decision_function(rows), rows[:_ROWS_SCORED_ALONE]
    if not np.isfinite(scores).all():
        return ["Some of its scores are NaN or infinite."]

    def differ(others: Floats, by: float = tolerance) -> bool:
        return not np.allclose(others, scores[: len(others)], rtol=by, atol=by)

    with TemporaryDirectory() as folder, trusting():
        fitted.save(Path(folder))
        loaded = build("learner", params).load(Path(folder))
    batches = (
        np.concatenate([fitted.decision_function(row[np.newaxis]) for row in few]),
        fitted.decision_function(few[::-1])[::-1],
        fitted.decision_function(np.asfortranarray(few)),
    )
    broken = {
        "Two fits with one seed differ: draw on random_state alone.": differ(
            again.decision_function(rows)
        ),
        "It scores differently once saved and loaded.": differ(
            loaded.decision_function(rows), by=0
        ),
        "A row's score depends on the batch that it comes in.": any(map(differ, batches)),
    }
    return [fault for fault, is_broken in broken.items() if is_broken]


def _made_up() -> TrainingSet:
    """Sixty patients of four candidates: a third are sick, and the last twelve unlabelled."""
    patients = np.arange(240) // 4
    labels = ((patients % 3 == 0) & (np.arange(240) % 4 < 2)).astype(np.int8)
    rows = np.random.default_rng(0).normal(size=(240, 10)) + 1.5 * labels[:, None]
    rows = ((rows - rows.mean(axis=0)) / rows.std(axis=0)).astype(np.float32)
    labels[patients >= 48] = UNLABELLED
    return TrainingSet(rows, labels, patients, labels.reshape(-1, 4).max(axis=1).repeat(4))


def _given(X: Any, y: Any, *, as_table: bool) -> TrainingSet:
    labels, table = np.asarray(y, np.int8), None
    if isinstance(X, pd.DataFrame) and as_table:
        text = X.select_dtypes(exclude=["number", "bool"]).astype("string")
        table = Table(
            list(X.columns), {str(name): sorted(set(text[name].dropna())) for name in text}
        )
        X = X.assign(**{str(name): text[name].map(level_code, na_action="ignore") for name in text})
    rows = pd.DataFrame(X).to_numpy(np.float32, na_value=np.nan)
    return TrainingSet(rows, labels, np.arange(len(labels)), labels, table=table)
