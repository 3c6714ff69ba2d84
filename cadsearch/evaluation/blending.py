"""Choosing an ensemble's members, scales and weights from out-of-fold scores."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from cadsearch.arrays import Floats, Indices, Mask
from cadsearch.evaluation.jobs import FIGURE_DIGITS
from cadsearch.metrics.ranking import subset_weights
from cadsearch.models.patient_steps import SummaryContext
from cadsearch.screening.pipeline import LOG_ODDS, Pipeline, Scale
from cadsearch.spec.objective import sensitivity_floor, tolerated_misses
from cadsearch.spec.specification import Specification

_MOST_DISAGREEMENT = 0.9  # beyond it, a ratio of what is left would be noise
_RESAMPLES = 400

_LEAST_SLOPE = 0.01  # per standard deviation, so that a member at chance is not reversed
_SLOPE_PENALTY = 0.1  # keeps the slope finite where the classes are quite apart
_PULL_TO_EQUAL = 3.0  # in patients' worth of loss; small cohorts cannot tell weights apart
_PULL_TO_SLOPE = 10.0  # a prior deviation of about 0.3, for a slope at another site
_LEAST_WEIGHT = 0.03
_MOST_WORK = 4.0  # a member's share of the scoring, as a multiple of its weight
_NEGLIGIBLE_LOSS = 0.002  # as a share of the log loss


@dataclass(frozen=True, eq=False)
class ResampledPositives:
    """The search's positives under several trials, resampled to tell how often each trial wins.

    Attributes:
        placements: By trial, draw of the folds, and positive.
        is_raced: For each positive, whether their fold helped to decide which trials went on.
    """

    placements: Floats
    is_raced: Mask
    spec: Specification

    def wins(self, trials: Indices) -> Floats:
        """For each of these trials, the share of the resamples of the positives that it wins."""
        count = self.placements.shape[2]
        drawn = np.random.default_rng(0).multinomial(count, np.full(count, 1 / count), _RESAMPLES)
        figures = self._figures(trials, drawn)
        is_best = figures == figures.max(axis=0)
        return np.asarray(np.mean(is_best / is_best.sum(axis=0), axis=1))

    def gain(self, earlier: Indices) -> float:
        """How much better the best of all the trials is than the best of the ``earlier`` ones.

        Half of the positives choose each, and the other half judge, over many such halvings.
        The raced positives have chosen already, so they are the last to be drawn as judges.
        """
        trials = np.arange(len(self.placements))
        count = self.placements.shape[2]
        lots = np.random.default_rng(0).random((_RESAMPLES, count)) + self.is_raced
        chooses = (lots.argsort().argsort() >= count // 2).astype(np.intp)
        choosing = self._figures(trials, chooses)
        judging = self._figures(trials, 1 - chooses)
        best = choosing.argmax(axis=0)
        best_earlier = earlier[choosing[earlier].argmax(axis=0)]
        halvings = np.arange(_RESAMPLES)
        return float(np.mean(judging[best, halvings] - judging[best_earlier, halvings]))

    def _figures(self, trials: Indices, copies: Indices) -> Floats:
        """Each trial's objective in each resample. ``copies`` says how often a positive counts."""
        reached = np.append(0, np.cumsum(self._weights(int(copies[0].sum()))))
        figures = np.zeros((len(trials), len(copies)))
        for figure, draws in zip(figures, self.placements[trials], strict=True):
            for placed in draws:
                order = np.argsort(placed, kind="stable")
                weights = np.diff(reached[np.cumsum(copies[:, order], axis=1)], prepend=0)
                figure += np.sum(weights * placed[order], axis=1) / len(draws)
        return figures.round(FIGURE_DIGITS)

    def _weights(self, count: int) -> Floats:
        """What each of so many placements weighs in the objective, lowest first."""
        objective = self.spec.objective
        if objective.startswith("osps"):
            size = min(round(self.placements.shape[2] / self.spec.folds), count)
            return subset_weights(count, size, min(tolerated_misses(objective), size - 1))
        floor = sensitivity_floor(objective) or 0
        lowest = np.clip((1 - floor) * count - np.arange(count), 0, 1)
        return np.asarray(lowest / lowest.sum())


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

    def calibrated(self, candidates: Sequence[Floats], is_positive: Mask) -> "Blend":
        """The same ranking, with scores that are log odds at these patients' prevalence."""
        last = calibrated(LOG_ODDS, self.scores(candidates), is_positive)
        return replace(self, scales=tuple(_chained(each, last) for each in self.scales))


def blend(
    candidates: Sequence[Floats],
    are_votes: Sequence[bool],
    is_positive: Mask,
    most: int,
    families: Indices,
    wins: Floats,
    work: Callable[[Indices], Floats] = np.zeros_like,
) -> Blend:
    """Choose up to ``most`` members, and fit their scales and weights. Candidates are best first.

    The trials of one family share its weight by their ``wins``. The families' own weights minimise
    log loss, with balanced classes and a pull to equality. Unlike learners err differently, so
    even one that seldom wins is worth having.

    A member whose share of the ``work`` of scoring is far above its weight is dropped, unless the
    others would then predict worse.
    """
    scored = np.isfinite(candidates).all(axis=0)
    if is_positive[scored].all() or not is_positive[scored].any():
        return Blend((0,), (Scale(are_votes[0]),), (1.0,))
    loss = _LogLoss(is_positive[scored])
    values = np.array(candidates)[:, scored]
    scales = [_standardising(Scale(x), row) for x, row in zip(are_votes, values, strict=True)]
    standard = _rescaled(scales, values)

    def of(members: Indices) -> Blend:
        platt, weights = _fitted_members(standard[members], families[members], wins[members], loss)
        order = np.argsort(-weights, kind="stable")
        return Blend(
            tuple(members[order].tolist()),
            tuple(_chained(scales[members[n]], platt[n]) for n in order),
            tuple(weights[order].tolist()),
        )

    def loss_of(chosen: Blend) -> float:
        scores = chosen.scores(list(values))
        return loss.of(_fitted_scale(scores, loss).log_odds(scores))

    def spare(chosen: Blend) -> int | None:
        if len(chosen.members) > most or chosen.weights[-1] < _LEAST_WEIGHT:
            return chosen.members[-1]
        for member in _costly(chosen, work(np.array(chosen.members))):
            others = of(np.setdiff1d(chosen.members, member))
            if loss_of(others) <= (1 + _NEGLIGIBLE_LOSS) * loss_of(chosen):
                return member
        return None

    chosen = of(np.flatnonzero(wins))
    while (member := spare(chosen)) is not None:
        chosen = of(np.setdiff1d(chosen.members, member))
    return chosen


def scoring_work(trials: Sequence[Sequence[Pipeline]], rows_each: float) -> Floats:
    """For each trial, the steps that its pipelines take for a patient of so many rows.

    They are counted and not timed, so that no machine chooses another model. They are all 0 if a
    learner has no formula to count them by.
    """
    work = np.zeros(len(trials))
    for number, pipelines in enumerate(trials):
        for pipeline in pipelines:
            formula = pipeline.learner.formula
            if formula is None:
                return np.zeros(len(trials))
            is_summary = isinstance(pipeline.context, SummaryContext)
            work[number] += formula.steps() * (1 if is_summary else rows_each)
    return work


def _costly(chosen: Blend, work: Floats) -> list[int]:
    """The members that take too much of the work for their weights, worst first."""
    multiples = work / (work.sum() or 1) / chosen.weights
    worst_first = np.argsort(-multiples, kind="stable")
    return [chosen.members[n] for n in worst_first if multiples[n] > _MOST_WORK]


def calibrated(scale: Scale, scores: Floats, is_positive: Mask, *, is_close: bool = False) -> Scale:
    """The scale that turns these scores into their patients' log odds (Platt scaling).

    Args:
        is_close: The scale was calibrated elsewhere, so few patients change its slope little.
    """
    scored = np.isfinite(scores)
    scores = scores[scored]
    is_positive = is_positive[scored]
    if is_positive.all() or not is_positive.any():
        return scale
    first = scale if is_close else _standardising(scale, scores)
    pull = _PULL_TO_SLOPE if is_close else _SLOPE_PENALTY
    loss = _LogLoss(is_positive, is_balanced=False)
    return _chained(first, _fitted_scale(first.log_odds(scores), loss, pull))


def disagreement(by_fold_model: Floats) -> float:
    """The share of the variance of fold models' scores, one row each, that their mean loses."""
    scores = by_fold_model[:, np.isfinite(by_fold_model).all(axis=0)]
    if not (scores.size and scores.var()):
        return 0.0
    return min(float(scores.var(axis=0).mean() / scores.var()), _MOST_DISAGREEMENT)


def as_averaged(scores: Floats, disagreement: float) -> Floats:
    """Single fold models' scores, with the smaller spread that their mean has on new patients."""
    finite = scores[np.isfinite(scores)]
    centre = finite.mean() if len(finite) else 0.0
    return centre + np.sqrt(1 - disagreement) * (scores - centre)


def matching(negatives: Floats, target: Floats) -> Scale:
    """The scale that takes one model's scores to another's, by how each scores the healthy."""
    own, wanted = (each[np.isfinite(each)] for each in (negatives, target))
    if not (len(own) and len(wanted) and own.std()):
        return LOG_ODDS
    slope = float(wanted.std() / own.std())
    return Scale(False, slope, float(wanted.mean() - slope * own.mean()))


class _LogLoss:
    """Log loss, by default with balanced classes.

    Each class then weighs as much as the smaller one has patients, which limits what is known.
    """

    def __init__(self, is_positive: Mask, is_balanced: bool = True) -> None:
        sizes = np.bincount(is_positive)
        self._signs = np.where(is_positive, 1.0, -1.0)
        self._costs = sizes.min() / sizes[is_positive.astype(int)] if is_balanced else 1.0

    def of(self, log_odds: Floats) -> float:
        return float(np.sum(self._costs * np.logaddexp(0, -self._signs * log_odds)))

    def minimised(self, columns: Floats, centre: Floats, pull: float, least: float) -> Floats:
        """The columns' coefficients, pulled towards ``centre``, and then the intercept."""

        def value_and_gradient(point: Floats) -> tuple[float, Floats]:
            coefficients = point[:-1]
            away = coefficients - centre
            log_odds = np.einsum("i,ij", coefficients, columns) + point[-1]
            slopes = -self._costs * self._signs * expit(-self._signs * log_odds)
            value = self.of(log_odds) + pull * np.sum(away**2) / 2
            return value, np.append(np.einsum("ij,j", columns, slopes) + pull * away, slopes.sum())

        bounds = [(least, None)] * len(centre) + [(None, None)]
        return minimize(value_and_gradient, np.append(centre, 0), jac=True, bounds=bounds).x


def _fitted_members(
    standard: Floats, families: Indices, wins: Floats, loss: _LogLoss
) -> tuple[list[Scale], Floats]:
    """For each member, its family's Platt scale and its own weight."""
    names, family_of = np.unique(families, return_inverse=True)
    shares = wins / np.bincount(family_of, wins)[family_of]
    means = np.zeros((len(names), standard.shape[1]))
    np.add.at(means, family_of, shares[:, np.newaxis] * standard)
    platt = [_fitted_scale(mean, loss) for mean in means]
    weights = _fitted_weights(_rescaled(platt, means), loss)
    return [platt[family] for family in family_of], shares * weights[family_of]


def _rescaled(scales: Sequence[Scale], rows: Floats) -> Floats:
    return np.array([scale.log_odds(row) for scale, row in zip(scales, rows, strict=True)])


def _standardising(scale: Scale, scores: Floats) -> Scale:
    """The scale that gives these scores a mean of 0 and a deviation of 1."""
    values = scale.log_odds(scores)
    spread = float(values.std()) or 1.0
    return replace(scale, slope=1 / spread, intercept=-float(values.mean()) / spread)


def _fitted_scale(standardised: Floats, loss: _LogLoss, pull: float = _SLOPE_PENALTY) -> Scale:
    """The slope and the intercept that Platt scaling gives."""
    fitted = loss.minimised(standardised[np.newaxis], np.ones(1), pull, _LEAST_SLOPE)
    return Scale(False, *fitted.tolist())


def _chained(first: Scale, then: Scale) -> Scale:
    intercept = then.slope * first.intercept + then.intercept
    return replace(first, slope=then.slope * first.slope, intercept=intercept)


def _fitted_weights(log_odds: Floats, loss: _LogLoss) -> Floats:
    equal = np.full(len(log_odds), 1 / len(log_odds))
    weights = loss.minimised(log_odds, equal, _PULL_TO_EQUAL, 1e-9)[:-1]
    return weights / weights.sum()
