"""Logistic regression: the base learner of self-training and co-training."""

import warnings

from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

from cadsearch.arrays import Floats, Labels, Matrix

MOST_ITERATIONS = 200
UNCONVERGED = "Logistic regression stopped before it converged. A lower C converges sooner."


def new_logistic(C: float) -> LogisticRegression:
    """Each refit starts from the last, since a round changes few of the labels."""
    return LogisticRegression(C=C, max_iter=MOST_ITERATIONS, warm_start=True)


def refit(model: LogisticRegression, rows: Matrix, labels: Labels, costs: Floats) -> None:
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        model.fit(rows, labels, sample_weight=costs)


def convergence_notes(*models: LogisticRegression) -> list[str]:
    return [UNCONVERGED] if any(model.n_iter_[0] >= MOST_ITERATIONS for model in models) else []
