"""From a sweep's trials to a fitted model: one trial refitted, or an ensemble of several."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from statistics import fmean

import numpy as np

from cadsearch.arrays import POSITIVE, Floats
from cadsearch.evaluation.blending import Blend, blend
from cadsearch.evaluation.brief import Brief
from cadsearch.evaluation.cross_validation import Validator, describe_error, patient_figures
from cadsearch.evaluation.records import Member, Trial, ranked, standing
from cadsearch.models.building import abilities_of
from cadsearch.screening.chain import Chain
from cadsearch.screening.cross_fitting import CrossFitted
from cadsearch.screening.ensemble import Ensemble
from cadsearch.screening.scorer import Model
from cadsearch.search.executor import Executor
from cadsearch.spec.methods import find_method
from cadsearch.spec.objective import metric_name
from cadsearch.spec.space import family

log = logging.getLogger(__name__)

SPARE_TRIALS = 5  # tried in turn when a better one cannot be refitted

_REFIT_IN_FOLDS = 1.6  # a refit has more rows than a fold, and nothing prepared for it


@dataclass(frozen=True)
class Built:
    """``standing`` is its search figure and search AUC, by which it may become the champion."""

    model: Model
    standing: tuple[float, float]
    members: tuple[Member, ...] = ()


def best_of_each_family(trials: Iterable[Trial]) -> list[Trial]:
    """Best first."""
    best: dict[object, Trial] = {}
    for trial in ranked(trials):
        best.setdefault((trial.outer_fold, family(trial.params)), trial)
    return list(best.values())


class Builder:
    """Keeps the out-of-fold scores that an ensemble may need, and recomputes any it lacks."""

    def __init__(self, brief: Brief, executor: Executor) -> None:
        self._brief, self._executor = brief, executor
        self._scores: dict[int, list[Floats]] = {}

    def keep(self, trial: Trial, scores: list[Floats], trials: Sequence[Trial]) -> None:
        self._scores[trial.number] = scores
        wanted = {each.number for each in best_of_each_family(trials)}
        self._scores = {number: kept for number, kept in self._scores.items() if number in wanted}

    def seconds_to_build(self, trials: Sequence[Trial]) -> float:
        """0 while there is nothing to build."""
        candidates = best_of_each_family(trials)
        if len({trial.outer_fold for trial in candidates}) < len(self._brief.data.parts):
            return 0.0
        lacking = [trial for trial in candidates if trial.number not in self._scores]
        return self._seconds_to_refit(candidates) + sum(trial.seconds for trial in lacking)

    def single(self, trial: Trial) -> Built | None:
        [chain] = self._refitted([trial])
        return Built(chain, standing(trial)) if chain else None

    def ensemble(self, candidates: Sequence[Trial], most: int) -> Built | None:
        """A member whose refit fails is left out, and the others are weighed again."""
        candidates, chains = list(candidates), dict[int, Chain | None]()
        self._recompute([trial for trial in candidates if trial.number not in self._scores])
        while candidates := [trial for trial in candidates if chains.get(trial.number, True)]:
            chosen = self._blend(candidates, most)
            members = [candidates[position] for position in chosen.members]
            new = [trial for trial in members if trial.number not in chains]
            chains |= zip((trial.number for trial in new), self._refitted(new), strict=True)
            fitted = tuple(filter(None, (chains[trial.number] for trial in members)))
            if len(fitted) == len(members):
                shown = tuple(map(_member, members, chosen.weights))
                model = Ensemble(fitted, chosen.scales, chosen.weights)
                return Built(model, self._standing(candidates, chosen), shown)
        return None

    def cross_fitted(self, trials: Sequence[Trial], most: int) -> Built | None:
        """Each outer fold's ensemble of up to ``most``, or else its winner on that same scale."""
        models, standings, members = [], [], list[Member]()
        for outer_fold in range(len(self._brief.data.parts)):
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
        return Built(CrossFitted(tuple(models)), (value, auc), tuple(members))

    def _blend(self, candidates: Sequence[Trial], most: int) -> Blend:
        data = self._brief.data
        folds = data.part_of(candidates[0].number).folds
        labels = np.concatenate([data.patient_labels[fold.validates] for fold in folds])
        return blend(
            [np.concatenate(self._scores[trial.number]) for trial in candidates],
            [self._gives_votes(trial) for trial in candidates],
            labels == POSITIVE,
            most,
        )

    def _gives_votes(self, trial: Trial) -> bool:
        """Soft pooling carries a patient's score past a vote's limits."""
        learner = find_method("learner", family(trial.params)[1])
        is_vote = abilities_of(learner, self._brief.recipes).scale == "vote"
        return is_vote and trial.params.get("pooling.name") != "soft"

    def _standing(self, candidates: Sequence[Trial], chosen: Blend) -> tuple[float, float]:
        data, objective = self._brief.data, self._brief.objective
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

    def _recompute(self, trials: Sequence[Trial]) -> None:
        tasks = [partial(_out_of_fold, trial) for trial in trials]
        scores = self._executor.carry_out(
            self._brief, tasks, sum(trial.seconds for trial in trials)
        )
        self._scores |= zip((trial.number for trial in trials), scores, strict=True)

    def _refitted(self, trials: Sequence[Trial]) -> list[Chain | None]:
        tasks = [partial(_refit_or_explain, trial) for trial in trials]
        results = self._executor.carry_out(self._brief, tasks, self._seconds_to_refit(trials))
        for trial, result in zip(trials, results, strict=True):
            if isinstance(result, str):
                log.warning(
                    f"Trial {trial.number} is passed over, since its refit failed: {result}"
                )
            for note in () if isinstance(result, str) else result.ranker.notes:
                log.warning(f"The refit of trial {trial.number} says: {note}")
        return [None if isinstance(result, str) else result for result in results]

    def _seconds_to_refit(self, trials: Sequence[Trial]) -> float:
        return _REFIT_IN_FOLDS * sum(trial.seconds / len(trial.folds["auc"]) for trial in trials)


def _member(trial: Trial, weight: float) -> Member:
    context, learner = family(trial.params)
    return Member(
        trial=trial.number,
        context=context,
        learner=learner,
        weight=weight,
        outer_fold=trial.outer_fold,
    )


def _out_of_fold(trial: Trial, validator: Validator) -> list[Floats]:
    folds = validator.brief.data.part_of(trial.number).folds
    return [validator.validate(validator.fit(trial.params, fold), fold).patients for fold in folds]


def _refit_or_explain(trial: Trial, validator: Validator) -> Chain | str:
    try:
        return validator.fit(trial.params, validator.brief.data.part_of(trial.number).whole)
    except Exception as error:
        return describe_error(error)
