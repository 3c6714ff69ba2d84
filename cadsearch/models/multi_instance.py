"""Diverse Density (Maron and Lozano-Pérez, 1998) and EM-DD (Zhang and Goldman, 2001).

Both learn a concept: a point, and a scale for each feature. A row at the distance
d = Σ scale² (x - point)² is positive with probability exp(-d). They need only patients' labels.
"""

import math
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np
from numba import njit
from numpy.typing import ArrayLike
from scipy.optimize import minimize
from threadpoolctl import threadpool_limits

from cadsearch.arrays import POSITIVE, UNLABELLED, Floats, Indices, Mask, Matrix
from cadsearch.models.base import Learner, as_rows
from cadsearch.models.linear.algebra import VECTORISED
from cadsearch.models.training_set import TrainingSet, require_both_classes

NEAREST = 1e-12  # added to distances, so that a negative on the point has a finite loss
MOST_ITERATIONS = 200

Loss = Callable[[Floats], tuple[float, Floats]]
"""From the rows' distances to a negative log-likelihood, and its slope in each distance."""
_FAR = 20.0  # beyond this distance 1 - exp(-d) has lost half its digits

MOST_ROUNDS = 50
_SETTLED = 0.01


@dataclass(frozen=True)
class Bags:
    """Rows grouped by patient. Patient p has the rows from ``bounds[p]`` to ``bounds[p + 1]``."""

    rows: Matrix
    bounds: Indices
    is_positive: Mask

    @classmethod
    def of(cls, training: TrainingSet) -> Self:
        known = np.flatnonzero(training.patient_labels != UNLABELLED)
        order = known[np.argsort(training.patients[known], kind="stable")]
        _, firsts = np.unique(training.patients[order], return_index=True)
        is_positive = training.patient_labels[order[firsts]] == POSITIVE
        return cls(training.rows[order], np.append(firsts, len(order)), is_positive)


@dataclass(frozen=True)
class ConceptFit:
    """A concept (the point stacked on the scales) and its negative log-likelihood."""

    concept: Floats
    loss: float
    converged: bool


@dataclass(eq=False)
class ConceptLearner(Learner):
    """A learner that keeps the concept of greatest training likelihood among several starts.

    A score is log 2 - d, which is 0 where the probability is one half.

    Args:
        starts: How many positive candidates to start from. Without candidate labels, they are
            candidates of positive patients.
        initial_scale: Every feature's scale at the start.
        random_state: Seeds the choice of starts.
    """

    stored = ("n_features_in_", "concept_")

    starts: int = 10
    initial_scale: float = 0.1
    random_state: int = 0

    @abstractmethod
    def _fit_from(self, bags: Bags, concept: Floats) -> ConceptFit:
        """Maximise the likelihood, starting at this concept."""

    def learn(self, training: TrainingSet) -> Self:
        require_both_classes(training.patient_labels)
        bags = Bags.of(training)
        self.n_features_in_ = training.rows.shape[1]
        scales = np.full(self.n_features_in_, float(self.initial_scale))
        with threadpool_limits(1):  # BLAS rounds differently on more threads
            fits = [self._fit_from(bags, np.stack([row, scales])) for row in self._starts(training)]
        best = min(fits, key=lambda fit: fit.loss)
        self.concept_ = _rounded(best.concept)
        self.converged_ = best.converged
        return self

    def decision_function(self, X: ArrayLike) -> Floats:
        return math.log(2) - distances(as_rows(X, self.n_features_in_), self.concept_)

    def notes(self) -> list[str]:
        if getattr(self, "converged_", True):
            return []
        return ["The best start did not converge: its likelihood was still rising."]

    def _starts(self, training: TrainingSet) -> Matrix:
        eligible = training.is_positive
        if not eligible.any():
            eligible = training.patient_labels == POSITIVE
        shuffled = np.random.default_rng(self.random_state).permutation(np.flatnonzero(eligible))
        return training.rows[shuffled[: self.starts]]


def _rounded(concept: Floats) -> Floats:
    """The concept with its point rounded, the more coarsely the less a feature matters.

    It starts at a patient's row, and stays there in the features that do not matter.
    """
    point, scales = concept
    steps = np.clip(0.02 / np.maximum(np.abs(scales), 1e-9), 0.02, 1e3)
    return np.stack([np.round(point / steps) * steps, scales])


def minimise(loss: Loss, rows: Matrix, concept: Floats) -> ConceptFit:
    """Descend from this concept by L-BFGS."""
    result = minimize(
        loss_and_gradient,
        concept.ravel(),
        args=(loss, rows),
        jac=True,
        method="L-BFGS-B",
        options={"maxiter": MOST_ITERATIONS, "ftol": 1e-5},
    )
    return ConceptFit(result.x.reshape(2, -1), result.fun, result.nit < MOST_ITERATIONS)


def loss_and_gradient(flat_concept: Floats, loss: Loss, rows: Matrix) -> tuple[float, Floats]:
    concept = flat_concept.reshape(2, -1)
    value, slopes = loss(distances(rows, concept) + NEAREST)
    return value, _through_distances(rows, concept, slopes).ravel()


def log_miss(distance: Floats) -> Floats:
    """The log-probability that a row is negative, log(1 - exp(-d))."""
    return np.log(-np.expm1(-distance))


@njit(cache=True, nogil=True, fastmath=VECTORISED)
def distances(rows: Matrix, concept: Floats) -> Floats:
    point = concept[0]
    weights = concept[1] ** 2
    sums = np.empty(len(rows))
    for row in range(len(rows)):
        total = 0.0
        for feature in range(len(point)):
            total += weights[feature] * (rows[row, feature] - point[feature]) ** 2
        sums[row] = total
    return sums


@njit(cache=True, nogil=True, fastmath=VECTORISED)
def _through_distances(rows: Matrix, concept: Floats, slopes: Floats) -> Floats:
    """The gradient in the concept, by the chain rule from the slopes in the distances."""
    point = concept[0]
    scales = concept[1]
    offsets = np.zeros(len(point))
    squares = np.zeros(len(point))
    for row, slope in enumerate(slopes):
        for feature in range(len(point)):
            offset = rows[row, feature] - point[feature]
            offsets[feature] += slope * offset
            squares[feature] += slope * offset * offset
    return np.stack((-2 * scales**2 * offsets, 2 * scales * squares))


class DiverseDensity(ConceptLearner):
    """A concept learner with the noisy-or likelihood.

    A patient is positive unless every one of their candidates is negative.
    """

    def _fit_from(self, bags: Bags, concept: Floats) -> ConceptFit:
        return minimise(partial(noisy_or_loss, bags), bags.rows, concept)


def noisy_or_loss(bags: Bags, distances: Floats) -> tuple[float, Floats]:
    """The negative log-likelihood of the patients' labels, and its slope in each distance."""
    firsts = bags.bounds[:-1]
    sizes = np.diff(bags.bounds)
    # Far from the point, a positive patient's probability is Σ exp(-d), which would underflow.
    # Moving all their rows closer by the same amount only takes that amount off the loss.
    nearest = np.minimum.reduceat(distances, firsts)
    shifts = np.where(bags.is_positive, np.maximum(nearest - _FAR, 0), 0)
    distances = np.minimum(distances - np.repeat(shifts, sizes), 10 * _FAR)

    odds = 1 / np.expm1(distances)
    hazards = np.add.reduceat(np.log1p(odds), firsts)  # -log P(the patient is negative)
    losses = hazards.copy()
    slopes = -np.ones(len(hazards))
    sick = bags.is_positive
    losses[sick] = shifts[sick] - log_miss(hazards[sick])
    slopes[sick] = np.exp(-hazards[sick]) / -np.expm1(-hazards[sick])
    return losses.sum(), np.repeat(slopes, sizes) * odds


class EMDD(ConceptLearner):
    """A concept learner that fits one candidate for each patient.

    It alternates between picking each patient's nearest candidate and fitting those alone.
    """

    def _fit_from(self, bags: Bags, concept: Floats) -> ConceptFit:
        loss = partial(single_instance_loss, bags.is_positive)
        nearest = nearest_rows(bags, concept)
        best = np.inf
        for _round in range(MOST_ROUNDS):
            proposal = minimise(loss, nearest, concept).concept
            # A negative patient's nearest candidate may now be another, so the loss can rise.
            nearest = nearest_rows(bags, proposal)
            value, _ = loss(distances(nearest, proposal) + NEAREST)
            settled = value >= (1 - _SETTLED) * best
            if value < best:
                concept = proposal
                best = value
            if settled:
                return ConceptFit(concept, best, converged=True)
        return ConceptFit(concept, best, converged=False)


def nearest_rows(bags: Bags, concept: Floats) -> Matrix:
    """Each patient's row nearest to the concept."""
    firsts = bags.bounds[:-1]
    away = distances(bags.rows, concept)
    least = np.repeat(np.minimum.reduceat(away, firsts), np.diff(bags.bounds))
    ties = np.flatnonzero(away == least)
    return bags.rows[ties[np.searchsorted(ties, firsts)]]


def single_instance_loss(is_positive: Mask, away: Floats) -> tuple[float, Floats]:
    """The negative log-likelihood of one row per patient, and its slope in each distance."""
    misses = log_miss(away)
    losses = np.where(is_positive, away, -misses)
    return losses.sum(), np.where(is_positive, 1, -np.exp(-away - misses))
