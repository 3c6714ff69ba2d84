"""From the best trials to registered models: refit, score the hold-out once, set the threshold."""

import logging
from dataclasses import dataclass
from functools import partial

from cadsearch.data.cohort import FEATURES
from cadsearch.errors import CadsearchError, NoUsableTrial
from cadsearch.evaluation.assessment import judge
from cadsearch.evaluation.cross_validation import Validator, describe_error
from cadsearch.evaluation.folds import FoldMaker
from cadsearch.evaluation.records import Trial, Verdict, ranked
from cadsearch.models.base import NothingToLearn
from cadsearch.models.ranker import Ranker
from cadsearch.screening.screener import Scorer, Screener, identifying_rows
from cadsearch.search.executor import Executor
from cadsearch.spec.domains import Params
from cadsearch.spec.options import RegistryOptions, ThresholdOptions
from cadsearch.spec.specification import short_hash
from cadsearch.tracking.champion import entry_tags
from cadsearch.tracking.ledger import Ledger
from cadsearch.tracking.registry import ModelVersion, Registry
from cadsearch.workflows.sweeping.plan import Plan

log = logging.getLogger(__name__)

_SPARE_TRIALS = 5  # tried in turn when a better one cannot be refitted


@dataclass(frozen=True)
class Winner:
    trial: Trial
    version: ModelVersion
    verdict: Verdict


def register_winners(
    plan: Plan, trials: list[Trial], ledger: Ledger, executor: Executor
) -> list[Winner]:
    """Best first. A version that exists already is neither refitted nor scored again."""
    registry, top = Registry(ledger.store), plan.arguments[RegistryOptions].top
    guarantee = plan.arguments[ThresholdOptions]
    winners: list[Winner] = []
    for trial in ranked(trials)[: top + _SPARE_TRIALS]:
        key = short_hash([plan.model_name, ledger.run_id, trial.number, guarantee.model_dump()])
        if version := registry.find(key):
            winners.append(Winner(trial, version, registry.verdict(version)))
        elif scorer := _refit(plan, trial, executor):
            winners.append(_register(plan, trial, scorer, key, ledger))
        if len(winners) == top:
            break
    if not winners:
        causes = (trial.error or "".join(trial.notes[:1]) for trial in trials)
        cause = next(filter(None, causes), "See the warnings above.")
        raise NoUsableTrial(
            f"None of the {len(trials)} trials of {plan.facts.name} gave a model. {cause} To try "
            "again, change the space, raise --trials, or choose another --name."
        )
    return winners


def _fit_or_explain(params: Params, validator: Validator) -> Ranker | str:
    try:
        return validator.fit(params, validator.brief.data.whole)
    except (NothingToLearn, CadsearchError, ArithmeticError, ValueError) as error:
        return describe_error(error)


def _refit(plan: Plan, trial: Trial, executor: Executor) -> Scorer | None:
    cohort, spec = plan.sides.search, plan.spec
    maker, whole = FoldMaker(plan.brief.data), plan.brief.data.whole
    [ranker] = executor.carry_out(plan.brief, [partial(_fit_or_explain, trial.params)], 0)
    if isinstance(ranker, str):
        log.warning(f"Trial {trial.number} is passed over, since its refit failed: {ranker}")
        return None
    for note in ranker.notes:
        log.warning(f"The refit of trial {trial.number} says: {note}")
    features = cohort.feature_names if spec.view == FEATURES else ()
    known_rows = identifying_rows(cohort, spec.view)
    return Scorer(spec.view, features, maker.scaler(whole), ranker, known_rows, cohort.simulated)


def _register(plan: Plan, trial: Trial, scorer: Scorer, key: str, ledger: Ledger) -> Winner:
    holdout, guarantee = plan.sides.holdout, plan.arguments[ThresholdOptions]
    ledger.count_scoring(trial)
    verdict = judge(holdout, scorer.candidate_scores(holdout), guarantee)
    screener = Screener(scorer, verdict.threshold, identifying_rows(holdout, scorer.view))
    labels = {"sweep": plan.facts.name, "trial": str(trial.number)}
    labels |= entry_tags(plan.spec, guarantee, trial)
    version = Registry(ledger.store).register(
        plan.model_name, key, ledger.trial_runs[trial.number], screener, verdict, labels
    )
    return Winner(trial, version, verdict)
