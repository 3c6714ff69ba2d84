"""What a worker's jobs are given, and what they give back."""

import math
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pkgutil import resolve_name
from statistics import fmean
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from cadsearch.arrays import Floats
from cadsearch.evaluation.folds import SearchData
from cadsearch.evaluation.records import Fit
from cadsearch.imaging.weights import Weights
from cadsearch.metrics.ranking import subset_osps
from cadsearch.spec.costs import Cost
from cadsearch.spec.objective import metric_name, tolerated_misses
from cadsearch.spec.space import Input
from cadsearch.spec.specification import Specification

if TYPE_CHECKING:  # it loads scikit-learn, which bad input must not have to wait for
    from cadsearch.models.external.factory import LearnerFactory

FIGURE_DIGITS = 12  # so that the order of a sum cannot break a tie

_FEWEST_EPOCHS_FOR_RUNGS = 4
_SHORTEST_JOB = 2.0  # seconds
_LONGEST_JOB = 25.0  # a kill loses one job
_TRAINING_PER_PAUSE = 20  # times what the pause costs
_CHECKPOINT_BYTES_PER_SECOND = 100e6


@dataclass(frozen=True, eq=False)
class WorkerContext:
    """All that a worker needs to run one sweep's jobs.

    Attributes:
        imports: The paths of the classes that they use.
        factories: The user's own learners, by name, with their code.
        backbones: The pretrained weights that the space names.
        input: What its learners take.
        keeps_models: Whether a fold's model goes back to the driver with its scores.
        costs: Those to measure of each fold's model.
    """

    data: SearchData
    objective: str
    seed: int = 0
    imports: tuple[str, ...] = ()
    threads: int = 1
    device: str = "cpu"
    factories: Mapping[str, "LearnerFactory"] = field(default_factory=dict)
    backbones: Mapping[str, Weights] = field(default_factory=dict)
    input: Input = "numbers"
    keeps_models: bool = False
    costs: tuple[Cost, ...] = ()

    @contextmanager
    def limited_threads(self) -> Iterator[None]:
        """Hold the numerical libraries to a job's share of the cores."""
        for path in self.imports:  # a limit reaches only the libraries that are loaded already
            for library in getattr(resolve_name(path), "libraries", ()):
                resolve_name(library)
        if self.factories and self.keeps_models:
            resolve_name("skops.io")  # takes seconds, which would count against a trial's timeout
        with ExitStack() as stack:
            if torch := sys.modules.get("torch"):  # it keeps a count of its own, which fits change
                stack.callback(torch.set_num_threads, torch.get_num_threads())
            stack.enter_context(threadpool_limits(self.threads))
            yield


class Epoch(NamedTuple):
    """One point of a learning curve.

    Attributes:
        ended: When, as ``time.time`` gives it.
        reported: The learner's own figures, such as its loss.
        figures: Those of the fold's own patients.
    """

    ended: float
    reported: Mapping[str, float]
    figures: Mapping[str, float]


LearningCurve = Sequence[Epoch]


def rung_epochs(shares: Sequence[float], epochs: int) -> list[int]:
    """The number of epochs at each of these shares of a training, unless it is very short."""
    if epochs < _FEWEST_EPOCHS_FOR_RUNGS:
        return []
    return [math.ceil(share * epochs) for share in shares]


class JobTimer:
    """The timer by which a job hands back a checkpoint: often, unless that is costly."""

    def __init__(self, started: float, checkpoint_bytes: int) -> None:
        self._latest = time.time()
        pause = self._latest - started + checkpoint_bytes / _CHECKPOINT_BYTES_PER_SECOND
        seconds = min(max(_TRAINING_PER_PAUSE * pause, _SHORTEST_JOB), _LONGEST_JOB)
        self._deadline = self._latest + seconds

    def has_time_for_another_epoch(self) -> bool:
        """Asked once after each epoch, which the next is taken to be as long as."""
        before = self._latest
        self._latest = time.time()
        epoch_seconds = self._latest - before
        return self._latest + epoch_seconds <= self._deadline


@dataclass(frozen=True, eq=False)
class FoldResult:
    """What one fold of one trial gave.

    Attributes:
        figures: Each metric's value. There are none if the fit failed, or had nothing to learn.
        scores, placements: Those of the fold's own patients. They never go to MLflow.
        model: The packed pipeline, unless the sweep's model will be a refit.
        halves: If each half of the fold's patients chose an epoch, the result of each choice.
        curve: The epochs that have been trained, out of at most ``epochs``.
        checkpoint: What training goes on from, if it has paused. It then has no figures yet.
        traceback: That of its error. It may quote patients.
    """

    fit: Fit
    figures: dict[str, float] = field(default_factory=dict)
    scores: Floats = field(default_factory=lambda: np.empty(0))
    placements: Floats = field(default_factory=lambda: np.empty(0))
    notes: tuple[str, ...] = ()
    error: str | None = None
    model: bytes = b""
    halves: tuple["FoldResult", ...] = ()
    curve: LearningCurve = ()
    epochs: int = 0
    checkpoint: bytes = b""
    traceback: str = ""

    @property
    def is_paused(self) -> bool:
        return len(self.curve) < self.epochs and not (self.figures or self.error)


def search_figure(results: Sequence[FoldResult], spec: Specification) -> float:
    """A trial's objective over these folds, which are its first.

    OSPS is averaged over every subset of their positives that is as large as a fold. That estimates
    what the mean of the folds does, with less noise. Other objectives are that mean.
    """
    if spec.refit or not spec.objective.startswith("osps"):
        return fmean(result.figures[metric_name(spec.objective)] for result in results)
    figures = []
    weights = []
    for first in range(0, len(results), spec.folds):  # a subset must not hold one patient twice
        draw = results[first : first + spec.folds]
        placed = np.concatenate([result.placements for result in draw])
        size = round(len(placed) / len(draw))
        figures.append(subset_osps(placed, size, tolerated_misses(spec.objective)))
        weights.append(len(draw))
    return round(fmean(figures, weights), FIGURE_DIGITS)
