"""Registering a sweep's best models.

Each is built, scores the hold-out once, and has its threshold set.
"""

import logging
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

from cadsearch.errors import CadsearchError, NoUsableTrial
from cadsearch.evaluation.assessment import Assessor
from cadsearch.evaluation.equation import equation_of
from cadsearch.evaluation.figures import ModelAssessment, Relation
from cadsearch.evaluation.identity import description_of, identity
from cadsearch.evaluation.records import Trial, ranked
from cadsearch.private_folder import run_folder, unless_unwritable
from cadsearch.screening.influence import leans_on
from cadsearch.screening.pipeline import OuterModels
from cadsearch.screening.screener import Screener
from cadsearch.screening.stops import Cause
from cadsearch.screening.storage import remember
from cadsearch.screening.thresholds import set_threshold
from cadsearch.spec.options import (
    ComputeOptions,
    EvidenceOptions,
    RegistryOptions,
    SearchOptions,
    ThresholdOptions,
)
from cadsearch.sweeping.building import SPARE_TRIALS, Builder, FittedModel, contenders
from cadsearch.sweeping.own_learners import require_whole_model
from cadsearch.sweeping.plan import Plan, require_stored_rows_accepted
from cadsearch.sweeping.remote import screen_on_workers
from cadsearch.tracking import tags
from cadsearch.tracking.champion import Standing
from cadsearch.tracking.ledger import Ledger
from cadsearch.tracking.lineage import HoldoutUses
from cadsearch.tracking.registry import ModelVersion, Registry

log = logging.getLogger(__name__)


class Measured(NamedTuple):
    """A model with its threshold and, in a nested sweep, the models that set that."""

    screener: Screener
    outer: OuterModels | None


@dataclass(frozen=True)
class Winner:
    """A sweep's registered model, with its assessment.

    ``trial`` is the best of those that the model was made from. Its run holds the version.
    ``measured`` is None if an earlier run registered it.
    """

    trial: Trial
    version: ModelVersion
    assessment: ModelAssessment
    measured: Measured | None = None

    @property
    def trials(self) -> list[int]:
        members = self.assessment.ensemble + self.assessment.outer_ensembles
        return [each.trial for each in members] or [self.trial.number]


@dataclass(frozen=True)
class _Entry:
    """A model that could be registered. ``trials`` is its trial, or all its contenders."""

    trials: int | list[int]
    trial: Trial
    build: Callable[[], FittedModel | None]


def register_winners(
    plan: Plan, trials: list[Trial], ledger: Ledger, builder: Builder
) -> list[Winner]:
    """Register the sweep's best models, and return them best first.

    A version that exists already is neither built nor scored again.
    """
    registry = Registry(ledger.store)
    top = plan.arguments[RegistryOptions].top
    winners: list[Winner] = []
    for entry in _entries(plan, trials, builder, top):
        model = [plan.model_name, ledger.run_id, entry.trials, description_of(plan.sides.search)]
        key = identity(model, plan.sides.holdout, plan.arguments)
        if version := registry.find(key):
            winners.append(Winner(entry.trial, version, registry.assessment(version)))
        elif built := entry.build():
            _require_fit_to_store(plan, built, trials)
            winners.append(_register(plan, entry, built, key, ledger, trials))
        if len(winners) == top:
            break
    if not winners:
        causes = (trial.error or "".join(trial.notes[:1]) for trial in trials)
        cause = next(filter(None, causes), "See the warnings above.")
        raise NoUsableTrial(
            f"None of the {len(trials)} trials of {plan.facts.name} gave a model. {cause} To try "
            "again, change the space, raise --trials, or choose another --name."
        )
    for winner in winners:
        with unless_unwritable("calibrate and evaluate will not know this model's patients"):
            folder = run_folder(ledger.store.workspace, str(winner.version.run_id))
            for side in (plan.sides.search, plan.sides.holdout):
                remember(folder, side, plan.spec.view)
    return winners


def rebuilt(plan: Plan, trials: list[Trial], builder: Builder) -> Measured:
    """The best model, fitted again. Its seed makes it the one that was registered."""
    for entry in _entries(plan, trials, builder, top=1):
        if built := entry.build():
            screener, _ = _assessed(plan, built)
            return Measured(screener, built.outer)
    raise NoUsableTrial(f"The model of {plan.facts.name} cannot be fitted again.")


def _entries(plan: Plan, trials: list[Trial], builder: Builder, top: int) -> Iterator[_Entry]:
    most = plan.most_members
    leaders = contenders(trials, plan.spec)
    if leaders and plan.sides.design.is_cross_fitted:
        numbers = [trial.number for trial in ranked(trials)]
        yield _Entry(numbers, leaders[0], partial(builder.nested, trials, most))
        return
    if leaders and most > 1:
        build = partial(builder.ensemble, trials, most)
        yield _Entry([trial.number for trial in leaders], leaders[0], build)
    for trial in ranked(trials)[: top + SPARE_TRIALS]:
        yield _Entry(trial.number, trial, partial(builder.single, trial))


def _require_fit_to_store(plan: Plan, built: FittedModel, trials: list[Trial]) -> None:
    """Check a user's learner again, since before the search it saw few rows and few parameters."""
    models = [built.model, *(built.outer.models if built.outer else ())]
    for pipeline in (each for model in models for each in model.pipelines()):
        if pipeline.learner.keeps_rows:
            name = str(pipeline.params["learner.name"])
            require_stored_rows_accepted(name, plan.arguments[SearchOptions])
    if any(each.kind == "stored-code" for each in plan.facts.caveats):
        began = min(trial.started for trial in ranked(trials))
        timeout = plan.arguments[ComputeOptions].trial_timeout
        require_whole_model(built.model, plan.context, plan.executor, began, timeout)


def _register(
    plan: Plan, entry: _Entry, built: FittedModel, key: str, ledger: Ledger, trials: list[Trial]
) -> Winner:
    trial = entry.trial
    HoldoutUses(ledger).add(trial, entry.trials, plan.minhash)
    screener, assessment = _assessed(plan, built)
    standing = Standing(
        terms=plan.spec.comparable_terms,
        figures=built.standing,
        source=plan.facts.name,
        trials=1 + max(each.number for each in trials),
        guarantee=assessment.guarantee,
        bound=assessment.threshold.sensitivity_bound,
        patients=plan.sides.holdout.fingerprint,
        assessed=identity(None, plan.sides.holdout, plan.arguments),
    )
    labels = {tags.SWEEP: plan.facts.name, "trial": str(trial.number), **standing.as_tags}
    version = Registry(ledger.store).register(
        plan.model_name,
        key,
        ledger.trial_runs[trial.number],
        screener,
        assessment,
        labels,
        built.outer,
    )
    return Winner(trial, version, assessment, Measured(screener, built.outer))


def _assessed(plan: Plan, built: FittedModel) -> tuple[Screener, ModelAssessment]:
    """The model with its threshold set on the hold-out, and its figures there."""
    sides = plan.sides
    guarantee = plan.arguments[ThresholdOptions]
    evidence = plan.arguments[EvidenceOptions]
    screener = Screener.of(built.model, sides.search, plan.spec.view, plan.context.data.taught())
    screener = replace(screener, calibration=built.calibration)
    screening = screen_on_workers(plan, screener, built.outer)
    if screening.is_stopped.all() and Cause.NO_SCORE in screening.causes:
        raise CadsearchError("The model is not registered, since it scored no held-out patient.")
    if screening.objection:
        log.warning(f"Held-out patients were stopped as a whole: {screening.objection}.")
    threshold = set_threshold(sides.holdout, screening, guarantee)
    threshold = replace(threshold, is_estimate=sides.design.is_cross_fitted)
    figures = Assessor(sides.holdout, screening, threshold, sets_threshold=True).assess(
        evidence.by,
        evidence.prevalence,
        calibration=built.calibration,
        objective=plan.spec.objective,
    )
    assessment = ModelAssessment.extending(
        figures,
        guarantee=guarantee,
        ensemble=list(built.members),
        outer_ensembles=list(built.outer_members),
        leans_on=leans_on(screener, screener.rows_of(sides.holdout), screening),
        equation=equation_of(screener, sides.search.select(plan.context.data.taught())),
        left_out=sides.left_out,
    )
    if assessment.ranking.against_chance is Relation.BELOW:
        log.warning("The hold-out is ranked worse than chance. Are its labels inverted?")
    return screener.with_threshold(threshold, sides.holdout, screening), assessment
