"""Building a model from a sweep's trials: their fold models, weighted by how often each wins."""

import logging
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean

import numpy as np

from cadsearch.arrays import NEGATIVE, POSITIVE, Floats, Indices, Labels, Mask
from cadsearch.evaluation.blending import (
    Blend,
    ResampledPositives,
    as_averaged,
    blend,
    calibrated,
    disagreement,
    matching,
    scoring_work,
)
from cadsearch.evaluation.cross_validation import patient_figures
from cadsearch.evaluation.epochs import BEST_EPOCH
from cadsearch.evaluation.folds import InnerFold, Search
from cadsearch.evaluation.jobs import FoldResult, search_figure
from cadsearch.evaluation.records import Member, Outlook, Trial, ranked, standing
from cadsearch.metrics.ranking import placements
from cadsearch.models.steps import abilities_of
from cadsearch.screening.pipeline import LOG_ODDS, Ensemble, Model, OuterModels, Pipeline, Scale
from cadsearch.search.pruning import SURVIVORS
from cadsearch.spec.costs import exceeded, summed
from cadsearch.spec.methods import find_method
from cadsearch.spec.space import family
from cadsearch.spec.specification import Specification
from cadsearch.sweeping.fits import Fits

log = logging.getLogger(__name__)

SPARE_TRIALS = 5  # tried in turn when a better one cannot be refitted

_FEWEST_POSITIVES_TO_HALVE = 4
_MOST_CONTENDERS = 32  # of one family; the others all but never win a resample


@dataclass(frozen=True)
class FittedModel:
    """A fitted model. By its ``standing``, the search figure and AUC, it may become champion.

    Attributes:
        outer, outer_members: In a nested sweep, the models that measure it, and their trials.
    """

    model: Model
    standing: tuple[float, float]
    members: tuple[Member, ...] = ()
    calibration: Scale = LOG_ODDS
    outer: OuterModels | None = None
    outer_members: tuple[Member, ...] = ()


@dataclass(frozen=True)
class Choice:
    """An ensemble, with the trials that it was chosen from and their blend."""

    model: Ensemble
    candidates: Sequence[Trial]
    blend: Blend

    @property
    def members(self) -> tuple[Member, ...]:
        found = []
        for position, weight in zip(self.blend.members, self.blend.weights, strict=True):
            trial = self.candidates[position]
            context, learner = family(trial.params)
            found.append(
                Member(trial=trial.number, context=context, learner=learner, weight=weight)
            )
        return tuple(found)


def contenders(trials: Iterable[Trial], spec: Specification) -> list[Trial]:
    """The trials that an ensemble is chosen from, best first.

    Only a family's best can be, where trials are refitted or the objective is not over patients.
    """
    most = 1 if spec.refit or spec.objective == "gmean" else _MOST_CONTENDERS
    seen = Counter[object]()
    chosen = []
    for trial in ranked(trials):
        seen[family(trial.params)] += 1
        if seen[family(trial.params)] <= most:
            chosen.append(trial)
    return chosen


class Builder:
    """The maker of one search's models: by default, of the sweep's own search."""

    def __init__(
        self,
        fits: Fits,
        spec: Specification,
        search: Search | None = None,
        *,
        keeps_costly_members: bool = False,
    ) -> None:
        self._fits = fits
        self._keeps_costly_members = keeps_costly_members
        self._data = fits.context.data
        self._search = search or self._data.search
        self._spec = spec.model_copy(update={"folds": len(self._search.folds) // spec.repeats})

    def single(self, trial: Trial) -> FittedModel | None:
        if not self._spec.refit:
            choice = self._choose([trial], 1)
            return FittedModel(choice.model, standing(trial)) if choice else None
        [pipeline] = self._fits.refits([trial], self._search.whole)
        if pipeline is None:
            return None
        [scores] = self._out_of_fold_scores([trial])
        scale = calibrated(Scale(self._gives_votes(trial)), scores, self._is_positive)
        return FittedModel(pipeline, standing(trial), (), scale)

    def ensemble(self, trials: Sequence[Trial], most: int) -> FittedModel | None:
        choice = self._choose(trials, most)
        return FittedModel(choice.model, self._standing(choice), choice.members) if choice else None

    def nested(self, trials: Sequence[Trial], most: int) -> FittedModel | None:
        """The model of all the patients, with one that is made likewise without each outer fold."""
        registered = self._best(trials, most)
        if registered is None:
            return None
        folds = [Builder(self._fits, self._spec, search) for search in self._data.outer]
        choices = []
        members = []
        for number, fold in enumerate(folds):
            choice = fold._best(fold._as_measured(trials), most)
            if choice is None:
                log.warning(f"No trial gave a model without outer fold {number}.")
                return None
            choices.append(choice)
            members += [Member.extending(each, outer_fold=number) for each in choice.members]
        scales = _matching_scales(
            self._negatives(registered),
            list(map(Builder._negatives, folds, choices)),
            list(map(Builder._disagreement, folds, choices)),
        )
        return FittedModel(
            registered.model,
            self._standing(registered),
            registered.members,
            outer=OuterModels(tuple(choice.model for choice in choices), scales),
            outer_members=tuple(members),
        )

    def outlook(self, trials: Sequence[Trial]) -> Outlook | None:
        """What the later half of the trials added."""
        candidates = contenders(trials, self._spec)
        if self._spec.refit or self._spec.objective == "gmean" or len(trials) < 2 or not candidates:
            return None
        positives = self._positives(candidates)
        if positives.placements.shape[2] < _FEWEST_POSITIVES_TO_HALVE:
            return None
        later = sorted(trial.number for trial in trials)[len(trials) // 2 :]
        if sum(x.state == "failed" and x.number in later for x in trials) > len(later) / 2:
            return None  # they say nothing of what more trials would add
        earlier = np.flatnonzero([trial.number < later[0] for trial in candidates])
        return Outlook(
            trials=len(trials),
            later_trials=len(later),
            gain=round(positives.gain(earlier), 4) if len(earlier) else None,
            leaders_wins=round(positives.wins(np.arange(len(candidates)))[0], 2),
        )

    def _best(self, trials: Sequence[Trial], most: int) -> Choice | None:
        """The ensemble of the trials, or of the best one that gives a model if ``most`` is 1."""
        choices = [trials] if most > 1 else [[trial] for trial in ranked(trials)[:SPARE_TRIALS]]
        return next(filter(None, (self._choose(each, most) for each in choices)), None)

    def _as_measured(self, trials: Sequence[Trial]) -> list[Trial]:
        """The trials that finished, with their figures in this search's folds alone."""
        trials = sorted(ranked(trials), key=lambda trial: trial.number)
        found = []
        for trial, results in zip(trials, self._results(trials), strict=True):
            names = results[0].figures.keys() & {"auc", BEST_EPOCH}
            folds = {name: [each.figures[name] for each in results] for name in names}
            found.append(
                Trial.extending(trial, value=search_figure(results, self._spec), folds=folds)
            )
        return found

    def _negatives(self, choice: Choice) -> Floats:
        """Its scores of the search's negative patients, each out of fold."""
        return choice.blend.scores(self._out_of_fold_scores(choice.candidates))[~self._is_positive]

    def _disagreement(self, choice: Choice) -> float:
        """That of its fold models, on the negatives of the outer fold that none has seen."""
        healthy = self._search.whole.validates & (self._data.patient_labels == NEGATIVE)
        by_trial = self._fits.results(choice.candidates, self._search.folds)
        by_fold_model = []
        for fold, results in zip(self._search.folds, zip(*by_trial, strict=True), strict=True):
            scores = choice.blend.scores([each.scores for each in results])
            by_fold_model.append(scores[healthy[self._data.judged(self._data.fits[fold.place])]])
        return disagreement(np.array(by_fold_model))

    def _choose(self, trials: Sequence[Trial], most: int) -> Choice | None:
        """A weighted mean of trials. If a refit fails, the others are weighed again without it."""
        candidates = contenders(trials, self._spec)
        while candidates:
            chosen = self._blend(candidates, most)
            members = [candidates[position] for position in chosen.members]
            if exceeded(summed(each.costs for each in members), self._spec.limits):
                most = len(members) - 1  # each trial alone is within the limits
                continue
            pipelines = self._pipelines(members)
            if all(pipelines):
                model = Ensemble.of(pipelines, chosen.scales, chosen.weights)
                return Choice(model, candidates, chosen)
            failed = [trial for trial, own in zip(members, pipelines, strict=True) if not own]
            candidates = [each for each in candidates if each not in failed]
        return None

    def _labels(self, fold: InnerFold) -> Labels:
        return self._data.patient_labels[self._data.judged(fold)]

    def _positives(self, candidates: Sequence[Trial]) -> ResampledPositives:
        is_positive = self._data.patient_labels == POSITIVE
        owners = [np.flatnonzero(is_positive & self._data.judged(x)) for x in self._search.folds]
        by_patient = np.argsort(np.concatenate(owners).reshape(self._spec.repeats, -1), axis=1)
        placed = np.array(
            [np.concatenate([x.placements for x in own]) for own in self._results(candidates)]
        ).reshape(len(candidates), *by_patient.shape)
        raced_folds = owners[: len(SURVIVORS)] if self._spec.prune else []
        is_raced = by_patient[0] < sum(map(len, raced_folds))
        placed = np.take_along_axis(placed, by_patient[np.newaxis], axis=2)
        return ResampledPositives(placed, is_raced, self._spec)

    def _blend(self, candidates: Sequence[Trial], most: int) -> Blend:
        scores = self._out_of_fold_scores(candidates)
        positives = self._positives(candidates)
        families = np.unique([str(family(t.params)) for t in candidates], return_inverse=True)[1]
        wins = np.empty(len(candidates))
        for each in np.unique(families):
            own = np.flatnonzero(families == each)
            wins[own] = positives.wins(own)
        are_votes = [self._gives_votes(trial) for trial in candidates]

        def work(members: Indices) -> Floats:
            if self._keeps_costly_members:
                return np.zeros(len(members))
            rows_each = self._data.rows.per_patient()[self._search.whole.trains].mean()
            return scoring_work(self._pipelines([candidates[n] for n in members]), rows_each)

        chosen = blend(scores, are_votes, self._is_positive, most, families, wins, work)
        return chosen.calibrated(scores, self._is_positive)

    def _out_of_fold_scores(self, trials: Sequence[Trial]) -> list[Floats]:
        return [np.concatenate([each.scores for each in own]) for own in self._results(trials)]

    @cached_property
    def _is_positive(self) -> Mask:
        """Which of a trial's out-of-fold scores are those of positives."""
        return np.concatenate([self._labels(fold) for fold in self._search.folds]) == POSITIVE

    def _gives_votes(self, trial: Trial) -> bool:
        """Whether its patients' scores lie within -1 and 1, which soft pooling undoes."""
        learner = find_method("learner", family(trial.params)[1])
        is_vote = abilities_of(learner, self._fits.context.factories).scale == "vote"
        return is_vote and trial.params.get("pooling.name") != "soft"

    def _standing(self, choice: Choice) -> tuple[float, float]:
        # G-mean is over candidates, whose scores are not kept.
        if len(choice.members) == 1 or self._spec.objective == "gmean":
            return standing(choice.candidates[min(choice.blend.members)])
        results = []
        by_fold = zip(*self._results(choice.candidates), strict=True)
        for fold, own in zip(self._search.folds, by_fold, strict=True):
            scores: Floats = choice.blend.scores([each.scores for each in own])
            labels = self._labels(fold)
            figures = patient_figures(labels, scores, self._spec.objective)
            results.append(FoldResult(own[0].fit, figures, scores, placements(labels, scores)))
        auc = fmean(each.figures["auc"] for each in results)
        return round(search_figure(results, self._spec), 12), round(auc, 12)

    def _results(self, trials: Sequence[Trial]) -> list[list[FoldResult]]:
        folds = self._search.folds
        return [list(map(self._own_half, own, folds)) for own in self._fits.results(trials, folds)]

    def _own_half(self, result: FoldResult, fold: InnerFold) -> FoldResult:
        """A fit's result without the outer fold that this search must not see."""
        if fold.half is None:
            return result
        prefix = f"{fold.half}/"
        figures = {
            name.removeprefix(prefix): value
            for name, value in result.figures.items()
            if name.startswith(prefix) or name == BEST_EPOCH
        }
        scores = result.scores[fold.validates[self._data.judged(self._data.fits[fold.place])]]
        return FoldResult(result.fit, figures, scores, placements(self._labels(fold), scores))

    def _pipelines(self, trials: Sequence[Trial]) -> list[list[Pipeline]]:
        """Each trial's fold models, or its refit. A failed refit gives none."""
        if self._spec.refit:
            return [[x] if x else [] for x in self._fits.refits(trials, self._search.whole)]
        return self._fits.pipelines(trials, self._search.folds)


def _matching_scales(
    registered: Floats, by_fold: Sequence[Floats], disagreements: Sequence[float]
) -> tuple[Scale, ...]:
    """For each outer fold, the map of its negatives' scores to the registered model's spread.

    No patient is new to all the registered model's fold models, so their disagreement is inferred.
    Of the variance that is due to the training patients, a mean of k fold models loses 1 / k, and
    an outer fold has one fewer.
    """
    wanted = as_averaged(registered, fmean(disagreements) * (len(by_fold) - 1) / len(by_fold))
    return tuple(matching(own, wanted) for own in map(as_averaged, by_fold, disagreements))
