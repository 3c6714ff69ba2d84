"""OSRBM, Algorithm 1 of the RBM paper: new minority rows from an RBM's Gibbs sampler."""

import math
import warnings
from dataclasses import dataclass
from itertools import islice
from typing import Any, ClassVar

import numpy as np
from imblearn.base import BaseSampler
from numpy.typing import ArrayLike, NDArray
from sklearn.utils import Tags
from sklearn.utils.validation import validate_data

from cadsearch.arrays import Matrix
from cadsearch.errors import InputError, require_extra
from cadsearch.models.classifiers import check_limits, check_pixels
from cadsearch.models.oversampling.smote import Segments, synthetic_count
from cadsearch.models.training_set import TrainingSet, require_both_classes

BATCH = 64


@dataclass(eq=False, repr=False)
class OSRBM(BaseSampler):
    """An oversampler, and an imbalanced-learn sampler that enlarges the smaller of two classes.

    Args:
        ratio: Synthetic rows for each minority row; 2 is the paper's 200%.
        burn_in: The Gibbs steps to discard at the start of each chain.
        lag: After those, one step in every ``lag`` is kept.
        hidden: The number of hidden units.
        learning_rate, updates: The first step size, and the number of steps, of the training.
        neighbours: For the SMOTE points at which the chains start.
        noise: A Gaussian visible unit's standard deviation, as a share of the minority's own.
        pixels: Whether ``fit_resample`` gets pixels in [0, 1]. Features may be on any scale.
    """

    _sampling_type = "bypass"  # ``ratio`` stands in for imbalanced-learn's sampling strategy
    sampling_strategy = "auto"
    _parameter_constraints: ClassVar[dict[str, Any]] = {}

    ratio: float = 2.0
    burn_in: int = 20
    lag: int = 5
    hidden: int = 32
    learning_rate: float = 0.1
    updates: int = 200
    neighbours: int = 5
    noise: float = 0.6
    pixels: bool = False
    random_state: int | None = 0
    device: str = "cpu"

    def prepare(self, training: TrainingSet) -> TrainingSet:
        require_both_classes(training.labels)
        minority = training.rows[training.is_positive]
        synthetic, notes = self._synthesise(minority, training.are_pixels)
        return training.with_notes(*notes).with_synthetic_positives(synthetic)

    def _fit_resample(self, X: NDArray, y: NDArray) -> tuple[NDArray, NDArray]:
        classes, counts = np.unique(y, return_counts=True)
        if len(classes) != 2:
            raise InputError(
                f"OSRBM needs two classes, and y has {len(classes)}. Leave out unlabelled rows."
            )
        if self.pixels:
            check_pixels(X)
        smaller = classes[0] if counts[0] < counts[1] else classes[1]
        synthetic, notes = self._synthesise(X[y == smaller], self.pixels)
        for note in notes:
            warnings.warn(note, stacklevel=2)
        labels = np.concatenate([y, np.full(len(synthetic), smaller, y.dtype)])
        return np.concatenate([X, synthetic], dtype=X.dtype), labels

    def _synthesise(self, minority: NDArray, are_pixels: bool) -> tuple[NDArray, list[str]]:
        check_limits(self)
        count = synthetic_count(self.ratio, len(minority))
        if not count:
            return minority[:0], []
        if are_pixels:
            return self._sample(minority.astype(np.float32), count, bernoulli=True)
        mean = minority.mean(0, np.float64)
        unit = self.noise * minority.std(0, np.float64)
        scaled = (minority - mean) / np.where(unit > 0, unit, 1)
        synthetic, notes = self._sample(scaled.astype(np.float32), count, bernoulli=False)
        return (mean + unit * synthetic).astype(minority.dtype), notes

    def _sample(self, minority: Matrix, count: int, bernoulli: bool) -> tuple[Matrix, list[str]]:
        require_extra("rbm", "OSRBM")
        from cadsearch.models.rbm.machines import Machine, Noise, one_thread

        generator = np.random.default_rng(self.random_state)
        noise = Noise(generator, self.device)
        segments = Segments(minority, self.neighbours)
        steps = kept_steps(self.burn_in, self.lag, math.ceil(count / len(minority)))
        with one_thread():
            rows = noise.tensor(minority)
            machine = Machine.untrained(rows.mean(0), self.hidden, bernoulli, noise)
            machine.train(rows, self.updates, BATCH, self.learning_rate, noise)
            starts = segments.points(generator.permutation(len(minority)), generator)
            chains = machine.gibbs(noise.tensor(starts), noise)
            kept = [
                # Drawn pixels are black or white, which would mark every synthetic row as such.
                (expected if bernoulli else visible + machine.centre).cpu().numpy()
                for visible, expected in islice(chains, steps.start - 1, steps[-1], steps.step)
            ]
        return np.concatenate(kept)[:count], segments.notes

    def _check_X_y(
        self, X: ArrayLike, y: ArrayLike, accept_sparse: None = None
    ) -> tuple[NDArray, NDArray, bool]:
        rows, labels = validate_data(self, X, y, dtype=(np.float64, np.float32))
        return rows, labels, False  # False: the labels were not one-hot

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = False
        return tags


def kept_steps(burn_in: int, lag: int, count: int) -> range:
    """The first ``count`` steps t, counted from 1, with t > burn_in and t mod lag = 0."""
    first = (burn_in // lag + 1) * lag
    return range(first, first + count * lag, lag)
