"""Restricted Boltzmann machines in torch: their Gibbs sampler, gradients and training.

Units are centred, which changes the parameters but not the distributions that they can express,
and lets gradient descent take far larger steps on pixels (Montavon and Müller, 2012). A visible
vector v is a row minus ``centre``, and a hidden unit is −½ or ½. The energy is

    E(v, h) = −h·(W v + c) − b·v,   plus ‖v‖² / 2 for Gaussian visible units.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from typing import Self

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from cadsearch.errors import CadsearchError

_WORTH_ONEDNN = 2**22  # multiplications; below this its set-up outweighs its speed

# On scaled rows, a unit with such a weight is saturated many times over.
LARGEST_WEIGHT = 100.0


class Noise:
    """Random draws made on the host, so that every device gets the same ones."""

    def __init__(self, generator: np.random.Generator, device: str = "cpu") -> None:
        self.generator = generator
        self.device = device

    def tensor(self, values: ArrayLike) -> Tensor:
        return torch.as_tensor(values, dtype=torch.float32, device=self.device)

    def normal(self, *shape: int) -> Tensor:
        return self.tensor(self.generator.standard_normal(shape, np.float32))

    def bernoulli(self, probabilities: Tensor) -> Tensor:
        """Zeros and ones, from 16 random bits each: whole floats cost more than the matrix work."""
        count = probabilities.numel()
        bits = self.generator.bit_generator.random_raw(math.ceil(count / 4)).view(np.int16)
        draws = torch.from_numpy(bits[:count]).to(self.device).to(probabilities.dtype)
        return draws.view_as(probabilities).add_(2**15 + 0.5).div_(2**16).lt_(probabilities)


def product(left: Tensor, right: Tensor) -> Tensor:
    """The product ``left @ right``.

    On AMD processors, torch's oneDNN is twice as fast as its default, MKL.
    """
    is_large = len(left) * right.numel() >= _WORTH_ONEDNN
    if is_large and left.is_cpu and has_onednn_product():
        return _onednn_product(left, right)
    return left @ right


@cache
def has_onednn_product() -> bool:
    """Whether torch's oneDNN product works.

    It is a private operator, which a release of torch may drop or change.
    """
    left = torch.arange(6.0).view(2, 3)
    right = torch.arange(12.0).view(3, 4)
    try:
        return torch.equal(_onednn_product(left, right), left @ right)
    except (AttributeError, RuntimeError, TypeError):
        return False


def _onednn_product(left: Tensor, right: Tensor) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise(left, right.T, None, "none", [], "")


@contextmanager
def one_thread() -> Iterator[None]:
    """Run torch on one thread.

    More threads round differently, and one flipped draw changes all that follows it.
    """
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


@dataclass(eq=False)
class Machine:
    """An RBM of Bernoulli hidden units, and Bernoulli or unit-variance Gaussian visible units."""

    weights: Tensor  # W: a row per hidden unit
    visible_bias: Tensor  # b
    hidden_bias: Tensor  # c
    centre: Tensor
    bernoulli: bool

    @classmethod
    def untrained(cls, centre: Tensor, hidden: int, bernoulli: bool, noise: Noise) -> Self:
        """A machine whose visible units are nearly independent, with ``centre`` as their mean."""
        return cls(
            weights=noise.normal(hidden, len(centre)) * 0.1 / math.sqrt(len(centre)),
            visible_bias=centre.logit(eps=1e-3) if bernoulli else torch.zeros_like(centre),
            hidden_bias=centre.new_zeros(hidden),
            centre=centre,
            bernoulli=bernoulli,
        )

    def hidden_input(self, visible: Tensor) -> Tensor:
        return product(visible, self.weights.T).add_(self.hidden_bias)

    def expected_rows(self, hidden: Tensor) -> Tensor:
        """The mean of the rows, which are not centred, given the hidden units."""
        total = product(hidden, self.weights).add_(self.visible_bias)
        return total.sigmoid_() if self.bernoulli else total.add_(self.centre)

    def draw_visible(self, expected_rows: Tensor, noise: Noise) -> Tensor:
        if self.bernoulli:
            return noise.bernoulli(expected_rows).sub_(self.centre)
        return noise.normal(*expected_rows.shape).add_(expected_rows).sub_(self.centre)

    def gibbs(self, rows: Tensor, noise: Noise) -> Iterator[tuple[Tensor, Tensor]]:
        """One chain per row, for ever: each step's visible units, and the mean rows behind them."""
        visible = rows - self.centre
        while True:
            expected = self.expected_rows(draw_hidden(self.hidden_input(visible), noise))
            visible = self.draw_visible(expected, noise)
            yield visible, expected

    def train(
        self, rows: Tensor, updates: int, batch: int, learning_rate: float, noise: Noise
    ) -> None:
        """Raise log p(rows) by persistent contrastive divergence, at a rate that falls to zero.

        Chains that restart at the data would leave the model wrong far from it, which is where a
        long burn-in leads.
        """
        everything = rows - self.centre
        batch = min(batch, len(rows))
        chain_input = self.hidden_input(everything[:batch])
        for update in range(updates):
            data = everything
            if batch < len(rows):
                chosen = noise.generator.choice(len(rows), batch, replace=False)
                data = data.index_select(0, torch.as_tensor(chosen, device=data.device))
            model = self.draw_visible(self.expected_rows(draw_hidden(chain_input, noise)), noise)
            chain_input = self.hidden_input(model)
            step = learning_rate * (1 - update / updates) / batch
            self._contrast(data, model, mean_hidden(chain_input), step)
        refuse_divergence(self.weights, "oversampler.learning_rate", learning_rate)

    def _contrast(self, data: Tensor, model: Tensor, model_hidden: Tensor, step: float) -> None:
        data_hidden = mean_hidden(self.hidden_input(data))
        self.weights.add_(product(data_hidden.T, data), alpha=step)
        self.weights.sub_(product(model_hidden.T, model), alpha=step)
        self.hidden_bias.add_((data_hidden - model_hidden).sum(0), alpha=step)
        self.visible_bias.add_(data.sum(0) - model.sum(0), alpha=step)


def mean_hidden(hidden_input: Tensor) -> Tensor:
    return hidden_input.sigmoid().sub_(0.5)


def draw_hidden(hidden_input: Tensor, noise: Noise) -> Tensor:
    return noise.bernoulli(hidden_input.sigmoid()).sub_(0.5)


def refuse_divergence(weights: Tensor, rate_name: str, rate: float) -> None:
    if not weights.abs().max() <= LARGEST_WEIGHT:  # NaN fails this too
        raise CadsearchError(
            f"The RBM diverged: its weights grew past {LARGEST_WEIGHT:g}. "
            f"Lower {rate_name} from {rate:g}, to a tenth of that or less."
        )
