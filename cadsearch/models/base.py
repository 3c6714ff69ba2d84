"""What a pipeline asks of a strategy, an oversampler and a learner.

Constructors only store their arguments. A sweep adds ``random_state`` and ``device`` for the
methods that declare them among their ``Abilities``.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar, Protocol, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin

from cadsearch.arrays import Floats, Matrix
from cadsearch.data.images import Images
from cadsearch.models.training_set import TrainingSet

State = Mapping[str, NDArray[Any]]

ARRAYS_FILE = "learner.npz"
USUAL_EPOCHS = 10


class NothingToLearn(Exception):
    """The error for parameters that leave only one class.

    The trial scores 0, so that the sampler moves on.
    """


class Preparation(Protocol):
    """A strategy, which sets labels and costs, or an oversampler, which adds rows."""

    def prepare(self, training: TrainingSet) -> TrainingSet: ...


class Unchanged:
    """A step that leaves the training set as it is, so that a search can leave the step out."""

    def prepare(self, training: TrainingSet) -> TrainingSet:
        return training


class Learner(BaseEstimator, ABC):
    """A model that ranks candidates.

    A higher score is more suspicious, and 0 is its own decision boundary.
    """

    stored: ClassVar[tuple[str, ...]]
    """The fitted attributes that scoring needs. Their names are part of the model format."""

    @abstractmethod
    def learn(self, training: TrainingSet) -> Self:
        """Fit inside a sweep."""

    @abstractmethod
    def decision_function(self, X: ArrayLike) -> Floats:
        """One score per row, whichever rows come with it."""

    def begin(self, training: TrainingSet, checkpoint: bytes = b"") -> int:
        """Begin the fit, and return its number of epochs. With none, only ``finish`` is left."""
        self.learn(training)
        return 0

    def finish(self) -> None:
        """Let go of whatever only training needs."""

    def scores(self, rows: Matrix, images: Images | None) -> Floats:
        """The scores of some candidates, from whichever of their rows and images it learnt from."""
        return self.decision_function(rows)

    def notes(self) -> list[str]:
        """What a trial should record about the fit, such as that it did not converge."""
        return []

    @property
    def keeps_rows(self) -> bool:
        """Whether the fitted learner holds some of its training rows, as an SVC does."""
        return False

    def state(self) -> State:
        return {name: np.asarray(getattr(self, name)) for name in self.stored}

    def restore(self, state: State) -> Self:
        for name in self.stored:
            setattr(self, name, state[name] if state[name].ndim else state[name].item())
        return self

    def save(self, folder: Path) -> None:
        state: dict[str, Any] = dict(self.state())
        np.savez_compressed(folder / ARRAYS_FILE, allow_pickle=False, **state)

    def load(self, folder: Path) -> Self:
        with np.load(folder / ARRAYS_FILE, allow_pickle=False) as state:
            return self.restore(dict(state))


class EpochLearner(Learner):
    """A learner that trains by epochs. Between any two it can score, and be saved and restored."""

    @abstractmethod
    def begin(self, training: TrainingSet, checkpoint: bytes = b"") -> int:
        """Set up the training, anew or as it stood at a checkpoint, and return its epochs."""

    @abstractmethod
    def learn_epoch(self, epoch: int) -> Mapping[str, float]:
        """Train for one epoch, counted from 0, and return its figures, such as the loss."""

    @abstractmethod
    def checkpoint(self) -> bytes:
        """All that the training has changed. It may describe patients, so it is never stored."""

    def learn(self, training: TrainingSet) -> Self:
        for epoch in range(self.begin(training)):
            self.learn_epoch(epoch)
        self.finish()
        return self


def epoch_seed(seed: int | None, epoch: int) -> int:
    """An epoch's own seed, so that a restored learner draws what it would have drawn anyway."""
    return int(np.random.SeedSequence([seed or 0, epoch]).generate_state(1)[0])


class RowLearner(ClassifierMixin, Learner):
    """A binary scikit-learn classifier that takes a cost per row."""

    classes_: NDArray[Any]

    @abstractmethod
    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self: ...

    def learn(self, training: TrainingSet) -> Self:
        known = training.labelled()
        return self.fit(known.rows, known.labels, sample_weight=known.costs)

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        is_positive = self.decision_function(X) > 0
        return self.classes_[is_positive.astype(int)]
