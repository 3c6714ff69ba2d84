"""How well a model's probabilities hold: their calibration, and their Brier score."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, logit

from cadsearch.arrays import Floats, Indices, Mask
from cadsearch.data.groups import FEWEST_PATIENTS
from cadsearch.evaluation.counting import Counted
from cadsearch.evaluation.figures import Probabilities
from cadsearch.metrics.intervals import Interval, normal_interval
from cadsearch.metrics.ranking import highest_scores
from cadsearch.screening.pipeline import Scale

_SUREST = 1e-15
_RIDGE = 1e-3  # keeps the slope finite where the classes are quite apart


def assess_probabilities(
    counted: Counted, risks: Floats | None, calibration: Scale | None, edges: list[float]
) -> Probabilities | None:
    """The assessment, unless too few patients were scored.

    Args:
        risks: The probabilities that the cohort's entries were given.
        edges: Those of the stored bands of scores. Other bands, set beside those, could single out
            a patient.
    """
    is_scored = np.isfinite(counted.scores)
    scores = counted.scores[is_scored]
    is_sick = counted.is_positive[is_scored]
    if risks is None or not calibration or min(is_sick.sum(), (~is_sick).sum()) < FEWEST_PATIENTS:
        return None
    odds = logit(risks[counted.counts][is_scored].clip(_SUREST, 1 - _SUREST))
    ones = np.ones(len(scores))
    persons = np.arange(len(scores)) if counted.persons is None else counted.persons[is_scored]
    weights = counted.weights[is_scored]
    patients = is_sick, persons, weights
    slope, slope_interval = _first_coefficient(np.c_[odds, ones], 0 * ones, *patients)
    intercept, intercept_interval = _first_coefficient(np.c_[ones], odds, *patients)
    bands = np.searchsorted(edges[1:-1], scores, side="right")
    sums, sizes = (np.bincount(bands, x * weights, len(edges) - 1) for x in (expit(odds), ones))
    prevalence = float(np.average(is_sick, weights=weights))
    return Probabilities(
        slope=slope,
        slope_interval=slope_interval,
        intercept=intercept,
        intercept_interval=intercept_interval,
        brier=round(float(np.average((expit(odds) - is_sick) ** 2, weights=weights)), 5),
        uninformed_brier=round(prevalence * (1 - prevalence), 5),
        risks=expit(calibration.log_odds(np.array(edges))).tolist(),
        predicted=[float(f"{mean:.2g}") for mean in sums / np.maximum(sizes, 1)],
        heaviest=highest_scores(weights, bands, len(sizes)).clip(min=1).round(1).tolist(),
    )


def _first_coefficient(
    columns: Floats, offset: Floats, is_sick: Mask, persons: Indices, weights: Floats
) -> tuple[float, Interval]:
    """That of a logistic regression, with an interval that allows for one person's visits."""

    def loss(point: Floats) -> tuple[float, Floats]:
        odds = offset + columns @ point
        value = np.sum(weights * (np.logaddexp(0, odds) - odds * is_sick))
        gradient = (weights * (expit(odds) - is_sick)) @ columns
        return float(value + _RIDGE * point @ point / 2), gradient + _RIDGE * point

    fitted = minimize(loss, np.zeros(columns.shape[1]), jac=True).x
    risks = expit(offset + columns @ fitted)
    variances = weights * risks * (1 - risks)
    spread = np.linalg.inv((columns.T * variances) @ columns + _RIDGE * np.eye(len(fitted)))
    leverage = columns @ spread[0]
    expected = spread[0, 0] + np.sum((weights - 1) * variances * leverage**2)
    by_person = np.bincount(persons, weights * (is_sick - risks) * leverage)
    error = np.sqrt(max(expected, np.sum(by_person**2)))
    return round(float(fitted[0]), 4), normal_interval(float(fitted[0]), float(error))
