"""A user's own model, as a learner."""

import logging
import pickle
import re
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from cadsearch.arrays import Floats, Indices, Matrix
from cadsearch.data.images import Images, scoring_batch
from cadsearch.errors import InputError
from cadsearch.models import curves
from cadsearch.models.base import EpochLearner, epoch_seed, seeded_globally
from cadsearch.models.external.estimators import (
    construct,
    epochs_of,
    figures_of_epoch,
    figures_of_fit,
    keyword_for,
    scorer_of,
    scores_of,
    takes,
    trains_by_epochs,
)
from cadsearch.models.external.factory import LearnerFactory
from cadsearch.models.external.kept_rows import files_keep_rows, object_keeps_rows
from cadsearch.models.external.script import Script
from cadsearch.models.external.stored_estimator import StoredEstimator
from cadsearch.models.external.time_limit import interrupted_after, seconds_to_score
from cadsearch.models.external.user_code import drop_optimiser_state, move_tensors, to_pickle
from cadsearch.models.external.user_errors import OwnCodeError, user_errors
from cadsearch.models.training_set import TrainingSet, require_both_classes
from cadsearch.spec.own_code import SOURCE_SUFFIXES

log = logging.getLogger(__name__)

_FILES_TRIED_ALONE = 5
_DROPS_WEIGHTS = r".* does not (appear to )?(accept|support) sample.weight"  # as scikit-learn warns


class OwnLearner(EpochLearner):
    """A learner that fits what a ``LearnerFactory`` makes.

    The rows' costs are its sample weights, if it takes any. One without ``fit_epoch`` is fitted as
    it begins, and has no epochs.

    Args:
        needs_weights: Whether the strategy would do nothing without them.
    """

    _stored: StoredEstimator | None = None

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

    def begin(self, training: TrainingSet, checkpoint: bytes = b"") -> int:
        known = training.labelled()
        factory = self.factory
        parameters = self.parameters or {}
        seed = self.random_state
        require_both_classes(known.labels)
        self._training = known
        self.table_ = known.table
        self._stored = None
        with self._running(known.images):
            maker = factory.maker()  # may import torch, which is then seeded
        with self._running(known.images), seeded_globally(seed):
            if checkpoint:
                self.estimator_ = pickle.loads(checkpoint)
            else:
                self.estimator_ = construct(factory.name, maker, parameters, seed, self.device)
            if self.needs_weights and not keyword_for(self.estimator_, "sample_weight"):
                raise InputError(
                    f"{factory.name} cannot be given costs: its fit has no sample_weight."
                )
            if trains_by_epochs(self.estimator_):
                return epochs_of(self.estimator_, parameters)
            if figures := figures_of_fit(self._call(self.estimator_.fit)):
                curves.report(figures)
        return 0

    def learn_epoch(self, epoch: int) -> dict[str, float]:
        seed = epoch_seed(self.random_state, epoch)
        with self._running(self._training.images), seeded_globally(seed):
            return figures_of_epoch(self._call(self.estimator_.fit_epoch))

    def checkpoint(self) -> bytes:
        with self._running(self._training.images, "It cannot be saved. "):
            return to_pickle(self.estimator_)

    def finish(self) -> None:
        with self._running(self._training.images, "It cannot be saved. "):
            drop_optimiser_state(self.estimator_)
            if self.device != "cpu":
                self.move_to("cpu")
            self.keeps_rows_ = self._keeps_rows_of(self._training)
        del self._training

    def move_to(self, device: str) -> None:
        if isinstance(self.estimator_, Script):
            self.estimator_.scores_on_cpu = device == "cpu"
            return
        with self._running(None):
            move_tensors(self.estimator_, device)

    def decision_function(self, X: ArrayLike) -> Floats:
        return self.scores(np.asarray(X), None)

    def scores(self, rows: Matrix, images: Images | None, groups: Indices | None = None) -> Floats:
        groups = np.arange(len(rows)) if groups is None else groups
        if images is None:
            return self._scores(self._given(rows, None), groups, None)
        # Rows are scored in parts. A learner that takes groups gets each of those whole.
        units = groups if takes(scorer_of(self.estimator_), "groups") else np.arange(len(rows))
        if images.format.as_paths:
            return self._scores_of_files(self._given(rows, images), groups, units, images)
        scores = np.empty(len(rows))
        for batch in _batches(units, scoring_batch(images.sides)):
            scores[batch] = self._scores(images[batch], groups[batch], images)
        return scores

    @property
    def keeps_rows(self) -> bool:
        return self.keeps_rows_

    def save(self, folder: Path) -> None:
        with self._running(None, "It cannot be saved. "):
            fitted = self.estimator_, self.factory, self.table_, self.keeps_rows_
            stored = self._stored or StoredEstimator.of(*fitted)
        stored.write(folder)

    def load(self, folder: Path) -> Self:
        """Load the model without the factory, so nothing is imported by the learner's name."""
        stored = StoredEstimator.read(folder)
        if stored is None:
            raise InputError("The stored model is not a classifier. Run its sweep again.")
        self.estimator_ = stored.estimator()
        self._stored = stored
        self.factory = replace(stored.factory(), name=self.factory.name)
        self.table_ = stored.manifest.table
        self.keeps_rows_ = stored.manifest.keeps_rows
        return self

    def __getstate__(self) -> dict[str, Any]:
        """Its attributes. A project's classes can be pickled only while that is imported."""
        state = dict(vars(self))
        if "estimator_" in state:
            with self.factory.imported():
                state["estimator_"] = to_pickle(self.estimator_)
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        if "estimator_" in state:
            with self.factory.imported():
                self.estimator_ = pickle.loads(state["estimator_"])

    def _keeps_rows_of(self, training: TrainingSet) -> bool:
        files = self.factory.project.files if self.factory.project else {}
        extra = {name: each for name, each in files.items() if not name.endswith(SOURCE_SUFFIXES)}
        if isinstance(self.estimator_, Script):
            return files_keep_rows({**extra, "{model}": self.estimator_.model}, training)
        return files_keep_rows(extra, training) or object_keeps_rows(self.estimator_, training)

    def _call(self, fit: Callable[..., Any]) -> Any:
        """Call a method that fits. It gets copies, since a model may write to its input."""
        known = self._training
        given: dict[str, Any] = {}
        if keyword := keyword_for(self.estimator_, "sample_weight"):
            given[keyword] = None if known.costs is None else known.costs.copy()
        if keyword := keyword_for(self.estimator_, "groups"):
            given[keyword] = known.groups
        with warnings.catch_warnings():
            if self.needs_weights:
                warnings.filterwarnings("error", _DROPS_WEIGHTS)
            try:
                return fit(self._given(known.rows, known.images), known.labels.astype(int), **given)
            except Warning as warning:
                if not re.match(_DROPS_WEIGHTS, str(warning)):
                    raise
                raise self._costs_are_dropped() from None

    def fit_briefly(self, training: TrainingSet) -> None:
        """Fit, for no more than one epoch."""
        if self.begin(training):
            self.learn_epoch(0)

    def require_use_of_costs(self, training: TrainingSet) -> None:
        """Refuse a model whose fit is the same under two very different sets of costs.

        The labels are random, since on easy ones a model may rightly not change. Some rows are
        only scored, since a model that learns rows by heart does so at any cost.
        """
        known = training.labelled()
        generator = np.random.default_rng(0)
        fitted_on = known.select(np.arange(len(known.labels)) % 5 > 0)
        count = len(fitted_on.labels)
        labels = generator.permutation(count) % 2
        fitted_on = replace(fitted_on, labels=labels.astype(np.int8))
        scores = []
        for costs in generator.exponential(size=(2, count)) ** 2:
            self.fit_briefly(replace(fitted_on, costs=costs / costs.mean()))
            scores.append(self.scores(known.rows, known.images, known.groups))
        if np.array_equal(scores[0], scores[1]) and np.ptp(scores[0]):
            raise self._costs_are_dropped()

    def _costs_are_dropped(self) -> InputError:
        if self.factory.commands:
            return InputError(
                "Its fit does not change with the column 'weight', so the strategy's costs would "
                "do nothing. Use that column, or the strategy sil, suspicion or none."
            )
        return InputError(
            f"{self.factory.name} takes sample_weight, but its fit does not change with the "
            "weights, so the strategy's costs would do nothing. Hand them on to the classifier: a "
            "wrapper goes inside a Pipeline, and not around it."
        )

    def _scores(self, given: Any, groups: Indices, images: Images | None) -> Floats:
        limit = interrupted_after(seconds_to_score(len(given)))
        # A script ends its own program, in whichever thread.
        with self._running(images), nullcontext() if self.factory.commands else limit:
            return scores_of(self.estimator_, given, groups)

    def _scores_of_files(
        self, table: pd.DataFrame, groups: Indices, units: Indices, images: Images
    ) -> Floats:
        """The scores, with NaN for each unit of files that the model fails on.

        Those are found by halving, since each try may start a process. A model that is still being
        searched is to blame itself if it also fails on each of a few alone.
        """
        scores = np.full(len(table), np.nan)

        def score(chosen: Indices) -> None:
            own = np.isin(units, chosen)
            scores[own] = self._scores(table[own].reset_index(drop=True), groups[own], images)

        def score_by_halves(chosen: Indices) -> None:
            for half in np.array_split(chosen, 2) if len(chosen) > 1 else ():
                try:
                    score(half)
                except OwnCodeError:
                    score_by_halves(half)

        everyone = np.unique(units)
        try:
            score(everyone)
        except OwnCodeError as error:
            for few in np.array_split(everyone, min(len(everyone), _FILES_TRIED_ALONE)):
                with suppress(OwnCodeError):
                    score(few[:1])
            if not np.isnan(scores).all():
                score_by_halves(everyone)
            elif not self._stored:
                raise
            if self._stored:
                log.warning(f"Files that the model fails on go to review. {error}")
        return scores

    def _given(self, rows: ArrayLike, images: Images | None) -> Any:
        """The input as the user's model takes it: images, an array or a DataFrame."""
        if images is not None and not images.format.as_paths:
            return images
        if not self.table_:
            return np.array(rows, np.float64)  # in float32, BLAS rounds each batch differently
        frame = self.table_.frame(rows)
        if images is None:
            return frame
        return frame.assign(**{str(images.format.column): images.paths})

    @contextmanager
    def _running(self, images: Images | None, preface: str = "") -> Iterator[None]:
        """The block in which the user's code runs, and whose errors then quote no patient."""

        def private_words() -> Iterator[str]:
            if self.table_:
                for levels in self.table_.levels.values():
                    yield from levels
            if images is not None:
                for path in map(Path, filter(None, images.paths)):
                    yield from path.parts[1:]
                    yield path.name.partition(".")[0] or path.name

        with user_errors(private_words(), preface), self.factory.imported():
            yield


def _batches(units: Indices, most: int) -> list[Indices]:
    """The rows of each batch, which is as full as it can be without splitting a unit."""
    order = np.argsort(units, kind="stable")
    cuts = [0]
    start = 0
    for size in np.unique(units, return_counts=True)[1]:
        if start > cuts[-1] and start + size - cuts[-1] > most:
            cuts.append(start)
        start += size
    return np.split(order, cuts[1:])
