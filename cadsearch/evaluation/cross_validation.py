"""Running one configuration through the folds, and refitting it on all of them."""

import math
import os
import re
import socket
import time
from collections.abc import Mapping
from dataclasses import dataclass
from statistics import fmean
from typing import Any

import numpy as np

from cadsearch.arrays import Floats, Labels
from cadsearch.errors import CadsearchError
from cadsearch.evaluation.assessment import candidate_figures
from cadsearch.evaluation.brief import Brief
from cadsearch.evaluation.fold_maker import FoldMaker
from cadsearch.evaluation.folds import Fold
from cadsearch.evaluation.records import Trial
from cadsearch.metrics.ranking import auc, osps, smooth_partial_auc
from cadsearch.metrics.scores import UNSCORABLE, Scores
from cadsearch.models.base import NothingToLearn
from cadsearch.models.building import takes_gaps
from cadsearch.models.ranker import Ranker
from cadsearch.screening.chain import Chain
from cadsearch.screening.tabulator import Tabulator
from cadsearch.spec.domains import Params
from cadsearch.spec.objective import metric_name, sensitivity_floor, tolerated_misses

_ARRAY_OR_MEASUREMENT = re.compile(r"\[[-+.\d\s\[,]*\d.*|\d*\.\d{3,}(e[-+]?\d+)?", re.DOTALL)


@dataclass(frozen=True, eq=False)
class Ending:
    """How a trial ended.

    Attributes:
        trial: None if it was given up for want of time. It will run when the sweep is resumed.
        scores: Of each fold's patients, if the brief wants them. They never go to the ledger.
    """

    trial: Trial | None
    scores: list[Floats] | None = None

    @property
    def seconds(self) -> float:
        return self.trial.seconds if self.trial else 0.0


class _OutOfTime(Exception):
    pass


class Validator:
    """Cross-validates configurations on one sweep's folds."""

    def __init__(self, brief: Brief) -> None:
        self.brief, self._maker = brief, FoldMaker(brief.data)

    def run(
        self, number: int, params: Params, bars: Mapping[int, float], seconds: float = math.inf
    ) -> Ending:
        """Never raises: a model's error is a failed trial.

        Args:
            bars: After this many folds, a mean below this value prunes the trial.
            seconds: It is given up as soon as its folds show that it would take longer.
        """
        started, scores = time.time(), list[Floats]()
        outcome: dict[str, Any]
        try:
            outcome = self._through_folds(number, params, bars, seconds, scores)
        except _OutOfTime:
            return Ending(None)
        except NothingToLearn as reason:
            outcome = {"state": "finished", "value": 0.0, "notes": [str(reason)]}
        except Exception as error:
            outcome = {"state": "failed", "error": describe_error(error)}
        trial = Trial(
            number=number,
            params=dict(params),
            host=socket.gethostname(),
            worker=os.getpid(),
            started=started,
            seconds=time.time() - started,
            **outcome,
        )
        return Ending(trial, scores if self.brief.wants_scores else None)

    def fit(self, params: Params, fold: Fold) -> Chain:
        seed = int(np.random.SeedSequence([self.brief.seed, fold.number]).generate_state(1)[0])
        brief = self.brief
        recipe = brief.recipes.get(str(params["learner.name"]))
        if recipe and brief.wants_table:
            tabulator, training = self._maker.as_table(fold)
            return Chain(tabulator, Ranker.fit(params, training, seed, brief.device, recipe))
        keep_gaps = brief.data.learns_gaps and takes_gaps(params, brief.recipes)
        training = self._maker.training_set(fold, keep_gaps=keep_gaps)
        ranker = Ranker.fit(params, training, seed, brief.device, recipe)
        return Chain(self._maker.preprocessor(fold), ranker, keep_gaps)

    def validate(self, chain: Chain, fold: Fold) -> Scores:
        """Of the fold's own patients. The guard does not act in the search."""
        if isinstance(chain.preprocessor, Tabulator):
            rows = self.brief.data.rows.of_patients(fold.validates)
            encoded, memo = chain.preprocessor.for_scoring(rows), None
        else:
            encoded, memo = self._maker.validation_set(fold, keep_gaps=chain.keeps_gaps)
        scores = chain.ranker.score_patients(encoded, memo)
        if np.any(scores.candidates[encoded.is_scorable] == UNSCORABLE):
            raise CadsearchError("The model gave a NaN or infinite score to a complete candidate.")
        return Scores(scores.candidates, scores.patients[fold.validates])

    def _through_folds(
        self,
        number: int,
        params: Params,
        bars: Mapping[int, float],
        seconds: float,
        scores: list[Floats],
    ) -> dict[str, Any]:
        results: list[dict[str, float]] = []
        notes: dict[str, None] = {}
        state, started, folds = "finished", time.monotonic(), self.brief.data.part_of(number).folds
        for fold in folds:
            if results and (time.monotonic() - started) / len(results) * len(folds) > seconds:
                raise _OutOfTime
            chain = self.fit(params, fold)
            notes |= dict.fromkeys(chain.ranker.notes)
            validated = self.validate(chain, fold)
            scores.append(validated.patients)
            results.append(self._figures(validated, fold))
            value = fmean(result[metric_name(self.brief.objective)] for result in results)
            if value < bars.get(len(results), -np.inf):
                state = "pruned"
                break
        in_every_fold = [name for name in results[0] if all(name in each for each in results)]
        by_name = {name: [result[name] for result in results] for name in in_every_fold}
        return {"state": state, "value": value, "folds": by_name, "notes": list(notes)}

    def _figures(self, scores: Scores, fold: Fold) -> dict[str, float]:
        data = self.brief.data
        figures = patient_figures(
            data.patient_labels[fold.validates], scores.patients, self.brief.objective
        )
        labels = data.labels[fold.validates[data.rows.patients]]
        if candidates := candidate_figures(labels, scores.candidates):
            figures |= {"gmean": candidates.gmean, "candidate_auc": candidates.auc}
        return figures


def patient_figures(labels: Labels, scores: Floats, objective: str) -> dict[str, float]:
    figures = {"osps": osps(labels, scores), "auc": auc(labels, scores)}
    if tolerated := tolerated_misses(objective):
        figures[metric_name(objective)] = osps(labels, scores, tolerate=tolerated)
    if floor := sensitivity_floor(objective):
        figures[metric_name(objective)] = smooth_partial_auc(labels, scores, floor)
    return figures


def describe_error(error: BaseException) -> str:
    """Libraries quote their input in errors, and this text goes to MLflow, so numbers are cut."""
    if isinstance(error, CadsearchError | NothingToLearn):
        return str(error)
    return f"{type(error).__name__}: {_ARRAY_OR_MEASUREMENT.sub('...', str(error)[:1000])}"
