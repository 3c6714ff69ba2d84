"""The classification RBM, whose label is one more visible unit, and its training."""

import math
import pickle
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, softplus

from cadsearch.arrays import NEGATIVE, POSITIVE, Floats, Indices, Labels, Matrix
from cadsearch.models.rbm.machines import (
    Machine,
    Noise,
    draw_hidden,
    mean_hidden,
    one_thread,
    product,
)
from cadsearch.models.training_set import TrainingSet

ROWS_PER_CLASS = 32
POOL_ROWS = 32
_SUMMARY_ROWS = 1024
_BATCHES_IN_THE_LOSS = 4


@dataclass(frozen=True)
class Batch:
    """Labelled rows with their shares of the loss, and rows from the unlabelled pool."""

    visible: Tensor
    labels: Tensor
    shares: Tensor
    pool: Tensor


class LabelledMachine:
    """The classification RBM of Larochelle and Bengio (2008).

    The label y, 0 or 1, is one more visible unit. It adds −(y − ½) h·u − d y to the energy.
    Its parameters are views of one vector, and every gradient is laid out like that vector.
    """

    def __init__(self, machine: Machine, label_weights: Tensor, label_bias: Tensor) -> None:
        parts = [machine.weights, machine.visible_bias, machine.hidden_bias]
        parts += [label_weights, label_bias]
        self.parameters = _joined(*parts)
        weights, b, c, self.label_weights, self.label_bias = self.parameters.split(
            [part.numel() for part in parts]
        )
        step_sizes = torch.ones_like(self.parameters)
        # Adam moves all of a unit's weights at once, so its input would jump with their number.
        step_sizes[: len(weights)] = len(machine.centre) ** -0.5
        self.adam = _Adam(self.parameters, step_sizes)
        self.machine = Machine(
            weights.view_as(machine.weights), b, c, machine.centre, machine.bernoulli
        )

    def log_odds(self, hidden_input: Tensor) -> Tensor:
        """The log odds, log p(y = 1 | x) − log p(y = 0 | x).

        The hidden units are summed out exactly.
        """
        half = self.label_weights / 2
        evidence = softplus(hidden_input + half) - softplus(hidden_input - half) - half
        return self.label_bias + evidence.sum(1)

    def for_scoring(self) -> tuple[Floats, Floats, Floats, float]:
        """W, c, u and d on the host: all that p(y | x) depends on."""
        parts = self.machine.weights, self.machine.hidden_bias, self.label_weights
        weights, c, u = (part.cpu().double().numpy() for part in parts)
        return weights, c, u, self.label_bias.item()

    def discriminative_gradient(self, visible: Tensor, labels: Tensor, shares: Tensor) -> Tensor:
        """The exact gradient of −Σ share × log p(y | x)."""
        hidden_input = self.machine.hidden_input(visible)
        if_positive = mean_hidden(hidden_input + self.label_weights / 2)
        if_negative = mean_hidden(hidden_input - self.label_weights / 2)
        errors = shares * (self.log_odds(hidden_input).sigmoid() - labels)
        by_input = errors[:, None] * (if_positive - if_negative)
        return _joined(
            product(by_input.T, visible),
            torch.zeros_like(self.machine.visible_bias),
            by_input.sum(0),
            errors @ (if_positive + if_negative) / 2,
            errors.sum(),
        )

    def generative_gradient(self, visible: Tensor, noise: Noise, gibbs_steps: int = 1) -> Tensor:
        """The gradient of the mean of −log p(x).

        It is estimated by contrastive divergence, with y drawn from p(y | x).
        """
        machine = self.machine
        hidden_input = machine.hidden_input(visible)
        labels = noise.bernoulli(self.log_odds(hidden_input).sigmoid())
        hidden_input.addr_(labels - 0.5, self.label_weights)
        from_data = self._statistics(visible, labels, hidden_input)
        for _ in range(gibbs_steps):
            hidden = draw_hidden(hidden_input, noise)
            visible = machine.draw_visible(machine.expected_rows(hidden), noise)
            labels = noise.bernoulli((self.label_bias + hidden @ self.label_weights).sigmoid())
            hidden_input = machine.hidden_input(visible).addr_(labels - 0.5, self.label_weights)
        return self._statistics(visible, labels, hidden_input).sub_(from_data).div_(len(visible))

    def _statistics(self, visible: Tensor, labels: Tensor, hidden_input: Tensor) -> Tensor:
        """−∂E/∂θ, averaged over p(h | x, y) and summed over the rows."""
        hidden = mean_hidden(hidden_input)
        return _joined(
            product(hidden.T, visible),
            visible.sum(0),
            hidden.sum(0),
            (labels - 0.5) @ hidden,
            labels.sum(),
        )

    def train(
        self,
        batches: Iterable[Batch],
        rates: Iterable[float],
        unlabelled_weight: float,
        weight_decay: float,
        noise: Noise,
    ) -> None:
        """Descend the discriminative loss plus ``unlabelled_weight`` × the generative one."""
        weight_count = self.machine.weights.numel()
        for batch, rate in zip(batches, rates, strict=True):
            gradient = self.discriminative_gradient(batch.visible, batch.labels, batch.shares)
            if len(batch.pool):
                gradient.add_(self.generative_gradient(batch.pool, noise), alpha=unlabelled_weight)
            gradient[:weight_count].add_(self.parameters[:weight_count], alpha=weight_decay)
            self.adam.step(gradient, rate)


class _Adam:
    """Kingma and Ba's algorithm. torch.optim imports torch's compiler, which outlasts a fit."""

    def __init__(self, parameters: Tensor, step_sizes: Tensor) -> None:
        self.parameters = parameters
        self.step_sizes = step_sizes
        self.mean = torch.zeros_like(parameters)
        self.square = torch.zeros_like(parameters)
        self.steps = 0

    def step(self, gradient: Tensor, rate: float) -> None:
        self.steps += 1
        self.mean.lerp_(gradient, 0.1)
        self.square.lerp_(gradient.square_(), 0.001)
        rate *= math.sqrt(1 - 0.999**self.steps) / (1 - 0.9**self.steps)
        gain = torch.add(self.square, 1e-16, out=gradient).rsqrt_().mul_(self.step_sizes)
        self.parameters.addcmul_(self.mean, gain, value=-rate)


def _joined(*parts: Tensor) -> Tensor:
    return torch.cat([part.reshape(-1) for part in parts])


class SSRBMTraining:
    """An SSRBM's training, which can stop after any update and go on from there.

    Args:
        pool: The rows that it models without their labels.

    Attributes:
        centre, unit: The machine sees a row as ``(row - centre) / unit``.
    """

    def __init__(
        self,
        training: TrainingSet,
        costs: Floats,
        pool: Indices,
        hidden: int,
        updates: int,
        noise: Noise,
    ) -> None:
        self._rows = training.rows
        self._pool = pool
        self._noise = noise
        self.updates = updates
        used = np.append(np.flatnonzero(costs), pool)
        self.centre, self.unit = _centre_and_unit(training, used, noise.generator)
        sampler = _BalancedSampler(training.labels, costs)
        machine = Machine.untrained(noise.tensor(self.centre), hidden, training.are_pixels, noise)
        # With biases of zero, the log odds would start as an odd function of the row, and stay so.
        machine.hidden_bias = noise.normal(hidden)
        self.model = LabelledMachine(machine, noise.normal(hidden), noise.tensor(sampler.log_odds))
        self._labels = noise.tensor(sampler.labels)
        self._shares = noise.tensor(sampler.shares)
        self._units = noise.tensor(self.unit)
        self._drawn = sampler.draw(updates, noise.generator)

    def run(self, until: int, rate: float, unlabelled_weight: float, weight_decay: float) -> None:
        """Train up to update ``until``. The rate falls to zero over the whole training."""
        due = slice(self.model.adam.steps, until)
        rates = np.linspace(rate, 0, self.updates, endpoint=False)[due].tolist()
        batches = map(self._batch, self._drawn[due])
        with one_thread():
            self.model.train(batches, rates, unlabelled_weight, weight_decay, self._noise)

    def loss(self) -> float:
        """−log p(y | x), by cost, on the same few batches each time."""
        drawn = self._drawn[:_BATCHES_IN_THE_LOSS]
        model = self.model
        log_odds = model.log_odds(model.machine.hidden_input(self._visible(drawn.ravel())))
        losses = binary_cross_entropy_with_logits(
            log_odds.view(drawn.shape), self._labels.expand(drawn.shape), reduction="none"
        )
        return float(losses.mean(0) @ self._shares)

    def checkpoint(self) -> bytes:
        arrays = [each.cpu().numpy() for each in self._trained_tensors()]
        return pickle.dumps((arrays, self.model.adam.steps, self._noise.generator))

    def restore(self, checkpoint: bytes) -> None:
        arrays, self.model.adam.steps, self._noise.generator = pickle.loads(checkpoint)
        for tensor, array in zip(self._trained_tensors(), arrays, strict=True):
            tensor.copy_(self._noise.tensor(array))

    def _trained_tensors(self) -> tuple[Tensor, ...]:
        return self.model.parameters, self.model.adam.mean, self.model.adam.square

    def _batch(self, drawn: Indices) -> Batch:
        from_pool = self._noise.generator.choice(self._pool, min(POOL_ROWS, len(self._pool)))
        visible = self._visible(np.append(drawn, from_pool))
        return Batch(visible[: len(drawn)], self._labels, self._shares, visible[len(drawn) :])

    def _visible(self, chosen: Indices) -> Tensor:
        rows = self._noise.tensor(self._rows[chosen])
        return rows.sub_(self.model.machine.centre).div_(self._units)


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
    centre = rows.mean(0, np.float64)
    spread = rows.std(0, np.float64)
    return centre.astype(np.float32), np.where(spread > 0, spread, 1).astype(np.float32)
