"""Running one configuration through the folds, and refitting it on all of them."""

import os
import re
import socket
import time
from collections.abc import Mapping
from dataclasses import dataclass
from statistics import fmean
from typing import Any

import numpy as np

from cadsearch.errors import CadsearchError
from cadsearch.evaluation.assessment import candidate_figures
from cadsearch.evaluation.brief import Brief
from cadsearch.evaluation.folds import Fold, FoldMaker
from cadsearch.evaluation.records import Trial
from cadsearch.metrics.ranking import auc, osps
from cadsearch.metrics.scores import patient_scores
from cadsearch.models.base import NothingToLearn
from cadsearch.models.ranker import Ranker
from cadsearch.spec.domains import Params
from cadsearch.spec.objective import metric_name, tolerated_misses

_ARRAY_OR_MEASUREMENT = re.compile(r"\[[-+.\d\s\[,]*\d.*|\d*\.\d{3,}(e[-+]?\d+)?", re.DOTALL)


@dataclass(frozen=True, eq=False)
class Ending:
    trial: Trial


class Validator:
    """Cross-validates configurations on one sweep's folds."""

    def __init__(self, brief: Brief) -> None:
        self.brief, self.maker = brief, FoldMaker(brief.data)
        self.objective, self.seed, self.device = brief.objective, brief.seed, brief.device

    def run(self, number: int, params: Params, bars: Mapping[int, float]) -> Ending:
        """Never raises: a model's error is a failed trial.

        Args:
            bars: After this many folds, a mean below this value prunes the trial.
        """
        started = time.time()
        outcome: dict[str, Any]
        try:
            outcome = self._through_folds(params, bars)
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
        return Ending(trial)

    def fit(self, params: Params, fold: Fold) -> Ranker:
        seed = int(np.random.SeedSequence([self.seed, fold.number]).generate_state(1)[0])
        return Ranker.fit(params, self.maker.training_set(fold), seed, self.device)

    def _through_folds(self, params: Params, bars: Mapping[int, float]) -> dict[str, Any]:
        results: list[dict[str, float]] = []
        notes: dict[str, None] = {}
        state = "finished"
        for fold in self.maker.data.folds:
            ranker = self.fit(params, fold)
            notes |= dict.fromkeys(ranker.notes)
            results.append(self._validate(ranker, fold))
            value = fmean(result[metric_name(self.objective)] for result in results)
            if value < bars.get(len(results), -np.inf):
                state = "pruned"
                break
        in_every_fold = [name for name in results[0] if all(name in each for each in results)]
        folds = {name: [result[name] for result in results] for name in in_every_fold}
        return {"state": state, "value": value, "folds": folds, "notes": list(notes)}

    def _validate(self, ranker: Ranker, fold: Fold) -> dict[str, float]:
        data, rows = self.maker.data, self.maker.validation_rows(fold)
        scores = ranker.score_complete_rows(rows)
        if np.isfinite(rows[~np.isfinite(scores)]).all(axis=1).any():
            raise CadsearchError("The model gave a NaN or infinite score to a complete candidate.")
        validates = ~fold.trains[data.patients]
        by_patient = patient_scores(scores, data.patients[validates], len(fold.trains))
        ranking = data.patient_labels[~fold.trains], by_patient[~fold.trains]
        result = {"osps": osps(*ranking), "auc": auc(*ranking)}
        if tolerated := tolerated_misses(self.objective):
            result[metric_name(self.objective)] = osps(*ranking, tolerate=tolerated)
        if candidates := candidate_figures(data.labels[validates], scores):
            result |= {"gmean": candidates.gmean, "candidate_auc": candidates.auc}
        return result


def describe_error(error: BaseException) -> str:
    """Libraries quote their input in errors, and this text goes to MLflow, so numbers are cut."""
    if isinstance(error, CadsearchError | NothingToLearn):
        return str(error)
    return f"{type(error).__name__}: {_ARRAY_OR_MEASUREMENT.sub('...', str(error)[:1000])}"
