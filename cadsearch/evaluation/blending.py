"""Choosing an ensemble's members, scales and weights from out-of-fold scores."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from cadsearch.arrays import Floats, Mask
from cadsearch.screening.ensemble import Scale

_LEAST_SLOPE = (
    0.01  # per standard deviation: a member that is no better than chance is not reversed
)
_SLOPE_PENALTY = 0.1  # keeps the slope finite where the classes are quite apart
_PULL_TO_EQUAL = 30.0  # in patients' worth of loss; small cohorts cannot tell weights apart
_LEAST_WEIGHT = 0.02


@dataclass(frozen=True)
class Blend:
    """The members chosen for an ensemble, with their scales and weights.

    ``members`` are positions among the candidates, heaviest first.
    """

    members: tuple[int, ...]
    scales: tuple[Scale, ...]
    weights: tuple[float, ...]

    def scores(self, candidates: Sequence[Floats]) -> Floats:
        parts = zip(self.members, self.scales, self.weights, strict=True)
        return np.sum(
            [weight * scale.log_odds(candidates[n]) for n, scale, weight in parts], axis=0
        )


def blend(
    candidates: Sequence[Floats], are_votes: Sequence[bool], is_positive: Mask, most: int
) -> Blend:
    """Choose up to ``most`` members, and fit their scales and weights.

    The fit minimises log loss, with balanced classes. OSPS depends on one patient, and would be
    overfitted.
    """
    scored = np.isfinite(candidates).all(axis=0)
    if is_positive[scored].all() or not is_positive[scored].any():
        return Blend((0,), (Scale(are_votes[0]),), (1.0,))
    loss = _Loss(is_positive[scored])
    pairs = zip(candidates, are_votes, strict=True)
    scales = [_fitted_scale(Scale(is_vote), scores[scored], loss) for scores, is_vote in pairs]
    log_odds = np.array([each.log_odds(candidates[n][scored]) for n, each in enumerate(scales)])
    members = np.arange(len(candidates))
    while True:
        weights = _fitted_weights(log_odds[members], loss)
        if len(members) <= most and weights.min() >= _LEAST_WEIGHT:
            break
        members = np.delete(members, len(members) - 1 - np.argmin(weights[::-1]))
    order = np.argsort(-weights, kind="stable")
    chosen = tuple(members[order].tolist())
    return Blend(chosen, tuple(scales[n] for n in chosen), tuple(weights[order].tolist()))


class _Loss:
    """Log loss with balanced classes.

    Each class weighs as much as the smaller one has patients, which limits what is known.
    """

    def __init__(self, is_positive: Mask) -> None:
        sizes = np.bincount(is_positive)
        self._signs = np.where(is_positive, 1.0, -1.0)
        self._costs = sizes.min() / sizes[is_positive.astype(int)]

    def minimised(self, columns: Floats, centre: Floats, pull: float, least: float) -> Floats:
        """The columns' coefficients, pulled towards ``centre``, and then the intercept."""

        def value_and_gradient(point: Floats) -> tuple[float, Floats]:
            coefficients, away = point[:-1], point[:-1] - centre
            margins = self._signs * (np.einsum("i,ij", coefficients, columns) + point[-1])
            slopes = -self._costs * self._signs * expit(-margins)
            value = np.sum(self._costs * np.logaddexp(0, -margins)) + pull * np.sum(away**2) / 2
            return value, np.append(np.einsum("ij,j", columns, slopes) + pull * away, slopes.sum())

        bounds = [*[(least, None)] * len(centre), (None, None)]
        return minimize(value_and_gradient, np.append(centre, 0), jac=True, bounds=bounds).x


def _fitted_scale(scale: Scale, scores: Floats, loss: _Loss) -> Scale:
    """Fit the slope and the intercept by Platt scaling."""
    values = scale.log_odds(scores)
    mean, spread = values.mean(), values.std() or 1.0
    standardised = (values[np.newaxis] - mean) / spread
    slope, intercept = loss.minimised(standardised, np.ones(1), _SLOPE_PENALTY, _LEAST_SLOPE)
    return replace(
        scale, slope=float(slope / spread), intercept=float(intercept - slope * mean / spread)
    )


def _fitted_weights(log_odds: Floats, loss: _Loss) -> Floats:
    equal = np.full(len(log_odds), 1 / len(log_odds))
    weights = loss.minimised(log_odds, equal, _PULL_TO_EQUAL, 1e-9)[:-1]
    return weights / weights.sum()
