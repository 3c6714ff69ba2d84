"""A user's own model, as a learner."""

from collections.abc import Mapping
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from cadsearch.arrays import Floats
from cadsearch.errors import InputError
from cadsearch.models.base import Learner
from cadsearch.models.external.errors import user_errors
from cadsearch.models.external.estimators import (
    construct,
    scores_of,
    seeded_globally,
    weight_argument,
)
from cadsearch.models.external.factory import LearnerFactory
from cadsearch.models.external.origins import Files
from cadsearch.models.external.pickling import keeps_rows
from cadsearch.models.external.storage import Stored
from cadsearch.models.strategies.labelling import require_both_classes
from cadsearch.models.training_set import TrainingSet


class OwnLearner(Learner):
    """A learner that fits what a ``LearnerFactory`` makes.

    The rows' costs are its sample weights, if it takes any.

    Args:
        needs_weights: Whether the strategy would do nothing without them.
    """

    def __init__(
        self,
        factory: LearnerFactory,
        parameters: Mapping[str, Any] | None = None,
        needs_weights: bool = False,
        random_state: int = 0,
        device: str = "cpu",
    ) -> None:
        self.factory = factory
        self.parameters = parameters
        self.needs_weights = needs_weights
        self.random_state = random_state
        self.device = device

    def learn(self, training: TrainingSet) -> Self:
        known, name, seed = training.labelled(), self.factory.name, self.random_state
        require_both_classes(known.labels)
        self.table_ = known.table
        self._stored: Stored | None = None
        with self._user_errors():
            maker = self.factory.maker()  # may import torch, which is then seeded
        with self._user_errors(), seeded_globally(seed):
            self.estimator_ = construct(name, maker, self.parameters or {}, seed, self.device)
            weights = weight_argument(self.estimator_)
            if self.needs_weights and not weights:
                raise InputError(f"{name} cannot be given costs: its fit has no sample_weight.")
            # It gets copies, because a sweep's arrays are shared and a model may write to its own.
            costs = (
                {weights: None if known.costs is None else known.costs.copy()} if weights else {}
            )
            self.estimator_.fit(self._given(known.rows), known.labels.astype(int), **costs)
        with self._user_errors("It cannot be saved. "):
            self.keeps_rows_ = keeps_rows(self.estimator_, known.rows)
        return self

    def decision_function(self, X: ArrayLike) -> Floats:
        rows = self._given(X)
        with self._user_errors():
            return scores_of(self.estimator_, rows)

    @property
    def keeps_rows(self) -> bool:
        return self.keeps_rows_

    def save(self, folder: Path) -> None:
        with self._user_errors("It cannot be saved. "):
            fitted = self.estimator_, self.factory, self.table_, self.keeps_rows_
            stored = self._stored or Stored.of(*fitted)
        stored.write(folder)

    def load(self, folder: Path) -> Self:
        """Load the model without the factory, so nothing is imported by the learner's name."""
        if (stored := Stored.read(folder)) is None:
            raise InputError("The stored model is not a classifier. Run its sweep again.")
        self.estimator_, self._stored = stored.estimator(), stored
        self.table_, self.keeps_rows_ = stored.manifest.table, stored.manifest.keeps_rows
        return self

    @property
    def stored_files(self) -> Files | None:
        """The copy of the user's code that it was loaded with, if it came from a file."""
        return self._stored.files if self._stored else None

    def _given(self, rows: ArrayLike) -> Any:
        # In float32, BLAS visibly rounds each batch differently.
        return self.table_.frame(rows) if self.table_ else np.array(rows, np.float64)

    def _user_errors(self, preface: str = "") -> AbstractContextManager[None]:
        columns = self.table_.levels.values() if self.table_ else ()
        return user_errors([level for levels in columns for level in levels], preface)
