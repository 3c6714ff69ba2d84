"""The interfaces of a strategy, an oversampler and a learner, and the learners' base classes.

A strategy or an oversampler has ``prepare(training)``, which returns a new ``TrainingSet``.
Constructors only store their arguments. A sweep adds ``random_state`` and ``device`` for the
methods that declare them among their ``Abilities``.
"""

import random
import sys
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Protocol, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from cadsearch.arrays import (
    NEGATIVE,
    POSITIVE,
    Floats,
    Indices,
    Matrix,
    load_arrays,
    save_arrays,
    unboxed,
)
from cadsearch.data.images import Images
from cadsearch.errors import InputError
from cadsearch.models.training_set import TrainingSet, require_both_classes

State = Mapping[str, NDArray[Any]]

ARRAYS_FILE = "learner.npz"
USUAL_EPOCHS = 10


class Unchanged:
    """A step that leaves the training set as it is, so that a search can leave the step out."""

    def prepare(self, training: TrainingSet) -> TrainingSet:
        return training


class StandIns(NamedTuple):
    """Values to try in place of each feature's own. A variant of a row has one of them in it.

    Attributes:
        values: Whole rows, by visit and by choice. Choice k has each feature's k-th stand-in.
        visits: Each row's place in ``values``.
        features: The feature that each column is derived from.
        bounds: Feature f's variants have the numbers from ``bounds[f]`` to ``bounds[f + 1]``.
    """

    values: Matrix
    visits: Indices
    features: Indices
    bounds: Indices

    @property
    def variants(self) -> tuple[Indices, Indices]:
        """Each variant's feature, and its choice."""
        changed = np.repeat(np.arange(len(self.bounds) - 1), np.diff(self.bounds))
        return changed, np.arange(len(changed)) - self.bounds[changed]


class Formula(Protocol):
    """A fitted learner's arithmetic, which tells what a feature changes without scoring again."""

    def scores(self, rows: Matrix) -> Floats: ...

    def scores_with(self, rows: Matrix, stand_ins: StandIns) -> Floats:
        """For each row, the scores of its variants, and last its own."""

    def scores_of_versions(self, rows: Matrix, columns: Indices, versions: Matrix) -> Floats:
        """For each version, the rows' scores with its values in these columns."""

    def steps(self) -> float:
        """The work of scoring a row, in steps down a tree."""


class Learner(ABC):
    """A model that ranks candidates.

    A higher score is more suspicious, and 0 is its own decision boundary.
    """

    stored: ClassVar[tuple[str, ...]]
    """The fitted attributes that scoring needs. Their names are part of the model format."""

    libraries: ClassVar[tuple[str, ...]] = ()
    """The slow imports that it puts off until a fit, so that a stored model loads without them."""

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

    def finish(self) -> None:  # noqa: B027
        """Let go of whatever only training needs."""

    def move_to(self, device: str) -> None:  # noqa: B027
        """Score on that device from now on, if it can use one. A finished learner is on the CPU."""

    def scores(self, rows: Matrix, images: Images | None, groups: Indices | None = None) -> Floats:
        """The scores of some candidates, from whichever of their rows and images it learnt from.

        Args:
            groups: Each row's patient, as ``anonymous_groups`` numbers them. All of a patient's
                scorable rows come in one call. With None, each row is another patient.
        """
        return self.decision_function(rows)

    def notes(self) -> list[str]:
        """What a trial should record about the fit, such as that it did not converge."""
        return []

    @property
    def formula(self) -> Formula | None:
        """That of a linear model or of trees."""
        return None

    @property
    def keeps_rows(self) -> bool:
        """Whether the fitted learner holds some of its training rows, as an SVC does."""
        return False

    def state(self) -> State:
        return {name: np.asarray(getattr(self, name)) for name in self.stored}

    def restore(self, state: State) -> Self:
        for name in self.stored:
            setattr(self, name, unboxed(state[name]))
        return self

    def save(self, folder: Path) -> None:
        save_arrays(folder / ARRAYS_FILE, self.state())

    def load(self, folder: Path) -> Self:
        return self.restore(load_arrays(folder / ARRAYS_FILE))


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


class CostLearner(Learner):
    """A learner that takes a cost per row. A subclass has ``_fit``, and a formula or ``_score``."""

    uses_pool: ClassVar[bool] = False
    classes_: NDArray[Any]
    n_features_in_: int

    @abstractmethod
    def _fit(self, training: TrainingSet, costs: Floats) -> list[str]:
        """Set the ``stored`` attributes, and return the fit's notes."""

    def _score(self, rows: Matrix) -> Floats:
        formula = self.formula
        assert formula is not None
        return formula.scores(rows)

    def learn(self, training: TrainingSet) -> Self:
        if not self.uses_pool:
            training = training.labelled()
        self.notes_ = self._fit(training, self._set_up(training))
        return self

    def scores(
        self, rows: ArrayLike, images: Images | None, groups: Indices | None = None
    ) -> Floats:
        return self._score(as_rows(rows, self.n_features_in_))

    def decision_function(self, X: ArrayLike) -> Floats:
        return self.scores(X, None)

    def notes(self) -> list[str]:
        return list(getattr(self, "notes_", ()))

    def _set_up(self, training: TrainingSet) -> Floats:
        """Check a sweep's training set, record its classes and width, and return its costs."""
        costs = np.where(training.in_pool, 0.0, 1.0 if training.costs is None else training.costs)
        require_both_classes(training.labels[costs > 0])
        self.classes_ = np.array([NEGATIVE, POSITIVE], np.int8)
        self.n_features_in_ = training.rows.shape[1]
        return costs


def as_rows(given: ArrayLike, width: int) -> Matrix:
    """Rows as the compiled code takes them, which checks no bounds."""
    rows = np.ascontiguousarray(given, np.float32)
    if rows.shape[1:] != (width,):
        raise InputError(f"The learner takes rows of {width} values, got the shape {rows.shape}.")
    return rows


def epoch_seed(seed: int | None, epoch: int) -> int:
    """An epoch's own seed, so that a restored learner draws what it would have drawn anyway."""
    return int(np.random.SeedSequence([seed or 0, epoch]).generate_state(1)[0])


@contextmanager
def seeded_globally(seed: int) -> Iterator[None]:
    """Seed Python's, NumPy's and torch's shared generators, for a model that draws on them."""
    with ExitStack() as stack:
        stack.callback(random.setstate, random.getstate())
        stack.callback(np.random.set_state, np.random.get_state())  # noqa: NPY002
        random.seed(seed)
        np.random.seed(seed)  # noqa: NPY002
        if torch := sys.modules.get("torch"):
            stack.callback(torch.set_rng_state, torch.get_rng_state())
            torch.manual_seed(seed)
        yield
