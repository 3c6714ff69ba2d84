"""Logistic regression whose penalty is a prior on the log odds."""

import warnings
from dataclasses import dataclass

import numpy as np
from threadpoolctl import threadpool_limits

from cadsearch.arrays import Floats
from cadsearch.models.base import CostLearner
from cadsearch.models.linear.algebra import Linear, compressed
from cadsearch.models.training_set import SYNTHETIC, TrainingSet, thinned

_LINEAR_WITHIN = 2.0  # standard deviations
_MOST_CELLS = 3_000_000
_FEWEST_ROWS = 3_000
_MOST_ITERATIONS = 200


@dataclass(eq=False)
class RegularisedLogistic(CostLearner):
    """Logistic regression with an L2 penalty. A score is the log odds.

    Values far from the mean are compressed, as a logarithm would compress them.

    Args:
        variance: The prior variance of the log odds. A backbone's columns share it among them,
            and so do all the others, so a wide block cannot drown a few ordinary features.
    """

    stored = ("classes_", "n_features_in_", "coef_", "intercept_")
    libraries = ("sklearn.linear_model",)

    variance: float = 10.0
    random_state: int | None = 0

    @property
    def formula(self) -> Linear:
        return Linear(self.coef_, self.intercept_, _LINEAR_WITHIN)

    def _fit(self, training: TrainingSet, costs: Floats) -> list[str]:
        from sklearn.exceptions import ConvergenceWarning
        from sklearn.linear_model import LogisticRegression

        rows = training.rows
        most = max(_MOST_CELLS // rows.shape[1], _FEWEST_ROWS)
        drawn, weights = thinned(costs, most, self.random_state)
        # A patient's rows are not independent, so the weights add up to the number of patients.
        patients = np.setdiff1d(training.persons, SYNTHETIC)
        weights = weights * len(patients) / weights.sum()
        scales = _column_scales(training)
        scaled = compressed(rows[drawn], _LINEAR_WITHIN) * scales
        model = LogisticRegression(C=self.variance, max_iter=_MOST_ITERATIONS)
        with (
            threadpool_limits(1),  # BLAS rounds differently on more threads
            warnings.catch_warnings(action="ignore", category=ConvergenceWarning),
        ):
            model.fit(scaled, training.is_positive[drawn], weights)
        self.coef_ = model.coef_[0] * scales
        self.intercept_ = float(model.intercept_[0])
        if model.n_iter_[0] >= _MOST_ITERATIONS:
            return ["Logistic regression did not converge. A lower variance converges sooner."]
        return []


def _column_scales(training: TrainingSet) -> Floats:
    """One over the root of the size of each column's block: the backbone's, or the others'."""
    width = training.rows.shape[1]
    embedded = np.zeros(width, bool) if training.is_embedding is None else training.is_embedding
    return np.where(embedded, embedded.sum(), width - embedded.sum()) ** -0.5
