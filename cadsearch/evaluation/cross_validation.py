"""Fitting a configuration on one fold, and scoring that fold's own patients."""

import os
import re
import socket
import time
from dataclasses import dataclass, field, replace

import numpy as np

from cadsearch.arrays import Floats, Labels
from cadsearch.errors import CadsearchError
from cadsearch.evaluation.assessment import candidate_figures
from cadsearch.evaluation.folds import Fold, FoldPreparer
from cadsearch.evaluation.records import Fit
from cadsearch.evaluation.worker_context import WorkerContext
from cadsearch.metrics.placements import placements
from cadsearch.metrics.ranking import auc, osps, smooth_partial_auc
from cadsearch.metrics.scores import UNSCORABLE, Scores
from cadsearch.models.base import NothingToLearn
from cadsearch.models.steps import fit_learner, takes_gaps
from cadsearch.screening.pipeline import Pipeline
from cadsearch.screening.preprocessor import Tabulator
from cadsearch.spec.domains import Params
from cadsearch.spec.objective import metric_name, sensitivity_floor, tolerated_misses

_ARRAY_OR_MEASUREMENT = re.compile(r"\[[-+.\d\s\[,]*\d.*|\d*\.\d{3,}(e[-+]?\d+)?", re.DOTALL)


@dataclass(frozen=True, eq=False)
class FoldResult:
    """What one fold of one trial gave.

    Attributes:
        figures: Each metric's value. There are none if the fit failed, or had nothing to learn.
        scores, placements: Those of the fold's own patients. They never go to MLflow.
        model: The packed pipeline, unless the sweep's model will be a refit.
    """

    fit: Fit
    figures: dict[str, float] = field(default_factory=dict)
    scores: Floats = field(default_factory=lambda: np.empty(0))
    placements: Floats = field(default_factory=lambda: np.empty(0))
    notes: tuple[str, ...] = ()
    error: str | None = None
    model: bytes = b""


class Trainer:
    """What a job works with: one sweep's folds, on which it fits and validates configurations."""

    def __init__(self, context: WorkerContext) -> None:
        self.context, self._preparer = context, FoldPreparer(context.data)

    def run_fold(self, trial: int, params: Params, fold: int) -> FoldResult:
        """Fit and validate the trial's fold at that place. A model's error is a result too."""
        started, own = time.time(), self.context.data.part_of(trial).folds[fold]

        def timed() -> Fit:
            host, worker = socket.gethostname(), os.getpid()
            return Fit(host=host, worker=worker, started=started, seconds=time.time() - started)

        try:
            pipeline = self.fit(params, own)
            scores = self.validate(pipeline, own)
            model = pipeline.packed() if self.context.keeps_models else b""
            labels = self.context.data.patient_labels[own.validates]
            result = measured(timed(), labels, scores.patients, self.context.objective)
        except NothingToLearn as reason:
            return FoldResult(timed(), notes=(str(reason),))
        except Exception as error:
            return FoldResult(timed(), error=describe_error(error))
        figures = result.figures | self._candidate_figures(scores, own)
        return replace(result, figures=figures, notes=pipeline.notes, model=model)

    def fit(self, params: Params, fold: Fold) -> Pipeline:
        seed = int(np.random.SeedSequence([self.context.seed, fold.number]).generate_state(1)[0])
        context = self.context
        factory = context.factories.get(str(params["learner.name"]))
        if factory and context.wants_table:
            tabulator, training = self._preparer.as_table(fold)
            learner, notes = fit_learner(params, training, seed, context.device, factory)
            return Pipeline(params, tabulator, learner, notes=notes)
        keep_gaps = context.data.learns_gaps and takes_gaps(params, context.factories)
        training = self._preparer.training_set(fold, keep_gaps=keep_gaps)
        learner, notes = fit_learner(params, training, seed, context.device, factory)
        return Pipeline(params, self._preparer.preprocessor(fold), learner, keep_gaps, notes)

    def validate(self, pipeline: Pipeline, fold: Fold) -> Scores:
        """Score the fold's own patients. The guard does not act in the search."""
        if isinstance(pipeline.preprocessor, Tabulator):
            rows = self.context.data.rows.of_patients(fold.validates)
            encoded, cache = pipeline.preprocessor.for_scoring(rows), None
        else:
            encoded, cache = self._preparer.validation_set(fold, keep_gaps=pipeline.keeps_gaps)
        scores = pipeline.score_encoded(encoded, cache)
        if np.any(scores.candidates[encoded.is_scorable] == UNSCORABLE):
            raise CadsearchError("The model gave a NaN or infinite score to a complete candidate.")
        return Scores(scores.candidates, scores.patients[fold.validates])

    def _candidate_figures(self, scores: Scores, fold: Fold) -> dict[str, float]:
        data = self.context.data
        found = candidate_figures(
            data.labels[fold.validates[data.rows.patients]], scores.candidates
        )
        return {"gmean": found.gmean, "candidate_auc": found.auc} if found else {}


def measured(fit: Fit, labels: Labels, scores: Floats, objective: str) -> FoldResult:
    """A fold's result, from its patients' labels and scores."""
    figures = {"osps": osps(labels, scores), "auc": auc(labels, scores)}
    if tolerated := tolerated_misses(objective):
        figures[metric_name(objective)] = osps(labels, scores, tolerate=tolerated)
    if floor := sensitivity_floor(objective):
        figures[metric_name(objective)] = smooth_partial_auc(labels, scores, floor)
    return FoldResult(fit, figures, scores, placements(labels, scores))


def describe_error(error: BaseException) -> str:
    """An error as text for MLflow. Libraries quote their input in errors, so numbers are cut."""
    if isinstance(error, CadsearchError | NothingToLearn):
        return str(error)
    return f"{type(error).__name__}: {_ARRAY_OR_MEASUREMENT.sub('...', str(error)[:1000])}"
