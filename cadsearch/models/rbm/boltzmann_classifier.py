"""The classification RBM of Larochelle and Bengio (2008) in torch, and its two gradients.

The label y, 0 or 1, is one more visible unit. It adds −(y − ½) h·u − d y to a Machine's energy.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import softplus

from cadsearch.arrays import Floats
from cadsearch.models.rbm.boltzmann import Machine, draw_hidden, mean_hidden
from cadsearch.models.rbm.tensors import Noise, product


@dataclass(frozen=True)
class Batch:
    """Labelled rows with their shares of the loss, and rows from the unlabelled pool."""

    visible: Tensor
    labels: Tensor
    shares: Tensor
    pool: Tensor


class LabelledMachine:
    """An RBM that has the label as one more visible unit.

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
