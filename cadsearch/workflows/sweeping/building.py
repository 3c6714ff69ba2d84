"""Building a model from a sweep's trials: one trial refitted, or an ensemble of several."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from statistics import fmean

import numpy as np

from cadsearch.arrays import POSITIVE, Floats
from cadsearch.errors import CadsearchError
from cadsearch.evaluation.blending import Blend, blend
from cadsearch.evaluation.cross_validation import Trainer, describe_error, patient_figures
from cadsearch.evaluation.records import Member, Trial, ranked, standing
from cadsearch.evaluation.worker_context import WorkerContext
from cadsearch.models.steps import abilities_of
from cadsearch.screening.ensemble import CrossFitted, Ensemble
from cadsearch.screening.pipeline import Pipeline
from cadsearch.screening.screener import Model
from cadsearch.search.executor import Executor
from cadsearch.search.fold_store import FoldStore
from cadsearch.spec.methods import find_method
from cadsearch.spec.objective import metric_name
from cadsearch.spec.space import family

log = logging.getLogger(__name__)

SPARE_TRIALS = 5  # tried in turn when a better one cannot be refitted

_REFIT_IN_FOLDS = 1.6  # a refit has more rows than a fold, and nothing prepared for it


@dataclass(frozen=True)
class FittedModel:
    """A fitted model. By its ``standing``, the search figure and AUC, it may become champion."""

    model: Model
    standing: tuple[float, float]
    members: tuple[Member, ...] = ()


def best_of_each_family(trials: Iterable[Trial]) -> list[Trial]:
    """The best trial of each family, in each outer fold, best first."""
    best: dict[object, Trial] = {}
    for trial in ranked(trials):
        best.setdefault((trial.outer_fold, family(trial.params)), trial)
    return list(best.values())


class Builder:
    """The maker of a sweep's models. Every fit that it needs is a job for the executor."""

    def __init__(self, context: WorkerContext, executor: Executor, store: FoldStore) -> None:
        self._context, self._executor, self._store = context, executor, store
        self._scores: dict[int, list[Floats]] = {}

    def seconds_to_build(self, trials: Sequence[Trial]) -> float:
        """The time that the final fits would take, which is 0 while there is nothing to build."""
        candidates = best_of_each_family(trials)
        if len({trial.outer_fold for trial in candidates}) < len(self._context.data.parts):
            return 0.0
        return _REFIT_IN_FOLDS * sum(each.seconds / len(each.folds["auc"]) for each in candidates)

    def single(self, trial: Trial) -> FittedModel | None:
        [pipeline] = self._refitted([trial])
        return FittedModel(pipeline, standing(trial)) if pipeline else None

    def ensemble(self, candidates: Sequence[Trial], most: int) -> FittedModel | None:
        """A weighted mean of trials. If a refit fails, the others are weighed again without it."""
        candidates, pipelines = list(candidates), dict[int, Pipeline | None]()
        self._load_scores([trial for trial in candidates if trial.number not in self._scores])
        while candidates := [trial for trial in candidates if pipelines.get(trial.number, True)]:
            chosen = self._blend(candidates, most)
            members = [candidates[position] for position in chosen.members]
            new = [trial for trial in members if trial.number not in pipelines]
            pipelines |= zip((trial.number for trial in new), self._refitted(new), strict=True)
            fitted = tuple(filter(None, (pipelines[trial.number] for trial in members)))
            if len(fitted) == len(members):
                shown = tuple(map(_member, members, chosen.weights))
                model = Ensemble(fitted, chosen.scales, chosen.weights)
                return FittedModel(model, self._standing(candidates, chosen), shown)
        return None

    def cross_fitted(self, trials: Sequence[Trial], most: int) -> FittedModel | None:
        """Each outer fold's ensemble of up to ``most``, or else its winner on that same scale."""
        models, standings, members = [], [], list[Member]()
        for outer_fold in range(len(self._context.data.parts)):
            own = [trial for trial in trials if trial.outer_fold == outer_fold]
            choices = (
                [best_of_each_family(own)] if most else [[t] for t in ranked(own)[:SPARE_TRIALS]]
            )
            built = next(filter(None, (self.ensemble(each, most or 1) for each in choices)), None)
            if built is None:
                log.warning(f"No trial of outer fold {outer_fold} gave a model.")
                return None
            assert isinstance(built.model, Ensemble)
            models.append(built.model)
            standings.append(built.standing)
            members += built.members
        value, auc = np.mean(standings, axis=0).round(12).tolist()
        return FittedModel(CrossFitted(tuple(models)), (value, auc), tuple(members))

    def _blend(self, candidates: Sequence[Trial], most: int) -> Blend:
        data = self._context.data
        folds = data.part_of(candidates[0].number).folds
        labels = np.concatenate([data.patient_labels[fold.validates] for fold in folds])
        return blend(
            [np.concatenate(self._scores[trial.number]) for trial in candidates],
            [self._gives_votes(trial) for trial in candidates],
            labels == POSITIVE,
            most,
        )

    def _gives_votes(self, trial: Trial) -> bool:
        """Whether its patients' scores lie within -1 and 1, which soft pooling undoes."""
        learner = find_method("learner", family(trial.params)[1])
        is_vote = abilities_of(learner, self._context.factories).scale == "vote"
        return is_vote and trial.params.get("pooling.name") != "soft"

    def _standing(self, candidates: Sequence[Trial], chosen: Blend) -> tuple[float, float]:
        data, objective = self._context.data, self._context.objective
        if objective == "gmean":  # it is over candidates, whose scores are not kept
            return standing(candidates[min(chosen.members)])
        by_fold = zip(
            data.part_of(candidates[0].number).folds,
            *(self._scores[trial.number] for trial in candidates),
            strict=True,
        )
        figures = [
            patient_figures(data.patient_labels[fold.validates], chosen.scores(scores), objective)
            for fold, *scores in by_fold
        ]
        value, auc = (
            fmean(each[name] for each in figures) for name in (metric_name(objective), "auc")
        )
        return round(value, 12), round(auc, 12)

    def _load_scores(self, trials: Sequence[Trial]) -> None:
        """Get the trials' out-of-fold scores, and fit again any fold that the store has lost."""
        places = range(len(self._context.data.parts[0].folds))
        wanted = [(trial, fold) for trial in trials for fold in places]
        results = {
            (t.number, fold): self._store.load(t.number, t.params, fold) for t, fold in wanted
        }
        lost = [(trial, fold) for trial, fold in wanted if not results[trial.number, fold]]
        work = {
            f"trial {trial.number}, fold {fold}": partial(
                Trainer.run_fold, trial=trial.number, params=trial.params, fold=fold
            )
            for trial, fold in lost
        }
        for (trial, fold), result in zip(
            lost, self._executor.map(self._context, work), strict=True
        ):
            if not result.figures:
                cause = result.error or " ".join(result.notes)
                raise CadsearchError(f"Trial {trial.number} cannot be fitted again: {cause}")
            self._store.save(trial.number, trial.params, fold, result)
            results[trial.number, fold] = result
        for (number, _), stored in results.items():
            assert stored
            self._scores.setdefault(number, []).append(stored.scores)

    def _refitted(self, trials: Sequence[Trial]) -> list[Pipeline | None]:
        work = {f"the refit of trial {t.number}": partial(_refit_or_explain, t) for t in trials}
        results = self._executor.map(self._context, work)
        for trial, result in zip(trials, results, strict=True):
            if isinstance(result, str):
                log.warning(
                    f"Trial {trial.number} is passed over, since its refit failed: {result}"
                )
            for note in () if isinstance(result, str) else result.notes:
                log.warning(f"The refit of trial {trial.number} says: {note}")
        return [None if isinstance(result, str) else result for result in results]


def _member(trial: Trial, weight: float) -> Member:
    context, learner = family(trial.params)
    return Member(
        trial=trial.number,
        context=context,
        learner=learner,
        weight=weight,
        outer_fold=trial.outer_fold,
    )


def _refit_or_explain(trial: Trial, trainer: Trainer) -> Pipeline | str:
    try:
        return trainer.fit(trial.params, trainer.context.data.part_of(trial.number).whole)
    except Exception as error:
        return describe_error(error)
