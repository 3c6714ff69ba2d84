"""SSRBM, section 3 of the RBM paper: a classification RBM that also models unlabelled rows."""

import math
from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit
from sklearn.base import TransformerMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from cadsearch.arrays import NEGATIVE, POSITIVE, UNLABELLED, Floats, Indices, Labels, Matrix
from cadsearch.errors import require_extra
from cadsearch.models.semi_supervised.pool_learner import EMPTY_POOL, PoolLearner
from cadsearch.models.training_set import TrainingSet

ROWS_PER_CLASS = 32
POOL_ROWS = 32
DEFAULT_UPDATES = 200
_SUMMARY_ROWS = 1024
_SCORING_BLOCK = 256


class SSRBM(TransformerMixin, PoolLearner):
    """Minimises −log p(y | x) on labelled rows plus β × −log p(x) on unlabelled ones.

    A score is the log odds of the positive class. Training needs torch; scoring does not.

    Args:
        hidden: The number of hidden units.
        learning_rate: Adam's first step size, which falls linearly to zero.
        epochs: Each is one update per 64 training rows. None is 200 updates in all.
        weight_decay: The weight of the penalty ‖W‖² / 2.
        unlabelled_weight: β. At 0 the unlabelled rows play no part.
        pixels: Whether ``fit`` gets pixels in [0, 1]. Features may be on any scale.
    """

    stored = (
        *("classes_", "n_features_in_"),
        *("weights_", "hidden_bias_", "label_weights_", "label_bias_"),
    )

    def __init__(
        self,
        hidden: int = 32,
        learning_rate: float = 0.05,
        epochs: int | None = None,
        weight_decay: float = 1e-4,
        unlabelled_weight: float = 1e-4,
        pixels: bool = False,
        random_state: int | None = 0,
        device: str = "cpu",
    ) -> None:
        self.hidden = hidden
        self.learning_rate = learning_rate
        self.epochs = epochs
        self.weight_decay = weight_decay
        self.unlabelled_weight = unlabelled_weight
        self.pixels = pixels
        self.random_state = random_state
        self.device = device

    def transform(self, X: ArrayLike) -> Floats:
        """The hidden activations p(h = 1 | x), one column per unit."""
        check_is_fitted(self)
        rows = validate_data(self, X, dtype=np.float32, order="C", reset=False)
        hidden_input = self._hidden_input(rows)
        positive = expit(self._log_odds(hidden_input))[:, None]
        if_positive = expit(hidden_input + self.label_weights_)
        return positive * if_positive + (1 - positive) * expit(hidden_input)

    def _score(self, rows: Matrix) -> Floats:
        return self._log_odds(self._hidden_input(rows))

    def _hidden_input(self, rows: Matrix) -> Floats:
        blocks = np.split(rows, range(_SCORING_BLOCK, len(rows), _SCORING_BLOCK))
        products = [block.astype(np.float64) @ self.weights_.T for block in blocks]
        return np.concatenate(products) + self.hidden_bias_

    def _log_odds(self, hidden_input: Floats) -> Floats:
        if_positive = np.logaddexp(0, hidden_input + self.label_weights_)
        return self.label_bias_ + (if_positive - np.logaddexp(0, hidden_input)).sum(1)

    def _learn(self, training: TrainingSet, costs: Floats) -> list[str]:
        require_extra("rbm", "SSRBM")
        from cadsearch.models.rbm.boltzmann import Machine, refuse_divergence
        from cadsearch.models.rbm.boltzmann_classifier import Batch, LabelledMachine
        from cadsearch.models.rbm.tensors import Noise, one_thread

        generator = np.random.default_rng(self.random_state)
        noise = Noise(generator, self.device)
        pool = np.flatnonzero((training.labels == UNLABELLED) & (self.unlabelled_weight > 0))
        centre, unit = _centre_and_unit(training, np.append(np.flatnonzero(costs), pool), generator)
        sampler = _BalancedSampler(training.labels, costs)

        machine = Machine.untrained(noise.tensor(centre), self.hidden, training.are_pixels, noise)
        # With biases of zero, the log odds would start as an odd function of the row, and stay so.
        machine.hidden_bias = noise.normal(self.hidden)
        model = LabelledMachine(machine, noise.normal(self.hidden), noise.tensor(sampler.log_odds))
        labels, shares, units = map(noise.tensor, (sampler.labels, sampler.shares, unit))

        def batches(updates: int) -> Iterator[Batch]:
            for drawn in sampler.draw(updates, generator):
                chosen = np.append(drawn, generator.choice(pool, min(POOL_ROWS, len(pool))))
                visible = noise.tensor(training.rows[chosen]).sub_(machine.centre).div_(units)
                yield Batch(visible[: len(drawn)], labels, shares, visible[len(drawn) :])

        updates = self._updates(len(training.rows))
        rates = np.linspace(self.learning_rate, 0, updates, endpoint=False).tolist()
        with one_thread():
            model.train(batches(updates), rates, self.unlabelled_weight, self.weight_decay, noise)
        refuse_divergence(model.parameters, "learner.learning_rate", self.learning_rate)
        self._keep(*model.for_scoring(), centre, unit)
        return [EMPTY_POOL] if self.unlabelled_weight and not len(pool) else []

    def _updates(self, rows: int) -> int:
        """The number of gradient updates.

        The pool's rows count, so that hiding labels does not also shorten the training.
        """
        if self.epochs is None:
            return DEFAULT_UPDATES
        return math.ceil(self.epochs * rows / (2 * ROWS_PER_CLASS))

    def _keep(
        self, weights: Floats, c: Floats, u: Floats, d: float, centre: Matrix, unit: Matrix
    ) -> None:
        """Fold the centring and scaling into the parameters of a textbook RBM on raw rows."""
        self.weights_ = weights / unit
        self.hidden_bias_ = c - self.weights_ @ centre - u / 2
        self.label_weights_ = u
        self.label_bias_ = d - u.sum() / 2


class SupervisedRBM(SSRBM):
    """The paper's supervised baseline: SSRBM without the unlabelled term."""

    def __init__(
        self,
        hidden: int = 32,
        learning_rate: float = 0.05,
        epochs: int | None = None,
        weight_decay: float = 1e-4,
        pixels: bool = False,
        random_state: int | None = 0,
        device: str = "cpu",
    ) -> None:
        super().__init__(hidden, learning_rate, epochs, weight_decay, 0, pixels, random_state)
        self.device = device


class _BalancedSampler:
    """A sampler of half-positive batches, with shares that undo this, so the loss is unbiased.

    Where one row in a hundred is positive, most uniform batches would teach nothing.
    """

    def __init__(self, labels: Labels, costs: Floats) -> None:
        self._members = [np.flatnonzero(labels == label) for label in (NEGATIVE, POSITIVE)]
        self._costs = [costs[members] for members in self._members]
        totals = np.array([part.sum() for part in self._costs])
        self.labels = np.repeat([NEGATIVE, POSITIVE], ROWS_PER_CLASS)
        self.shares = totals[self.labels] / totals.sum() / ROWS_PER_CLASS
        self.log_odds = math.log(totals[POSITIVE] / totals[NEGATIVE])

    def draw(self, batches: int, generator: np.random.Generator) -> Indices:
        halves = [
            generator.choice(members, (batches, ROWS_PER_CLASS), p=costs / costs.sum())
            for members, costs in zip(self._members, self._costs, strict=True)
        ]
        return np.hstack(halves)


def _centre_and_unit(
    training: TrainingSet, used: Indices, generator: np.random.Generator
) -> tuple[Matrix, Matrix]:
    """Each column's mean, and its standard deviation, or 1 for pixels and constant columns."""
    if training.are_pixels:  # a sample is enough, since any centre gives the same family of models
        centre = training.rows[generator.permutation(used)[:_SUMMARY_ROWS]].mean(0)
        return centre, np.ones_like(centre)
    rows = training.rows[used]
    centre, spread = rows.mean(0, np.float64), rows.std(0, np.float64)
    return centre.astype(np.float32), np.where(spread > 0, spread, 1).astype(np.float32)
