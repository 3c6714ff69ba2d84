"""A sweep's model fitted again in each search fold, from what the store holds."""

import logging
from functools import partial

import pandas as pd

from cadsearch.data.cohort import Cohort
from cadsearch.errors import InputError
from cadsearch.evaluation.brief import Brief
from cadsearch.evaluation.folds import SearchData
from cadsearch.evaluation.patient_scores import fold_decisions
from cadsearch.models.external.learner import OwnLearner
from cadsearch.models.external.recipe import Recipe
from cadsearch.models.external.trust import is_trusted
from cadsearch.screening.screener import Screener
from cadsearch.search.in_process import InProcess
from cadsearch.spec.specification import Specification

log = logging.getLogger(__name__)


def out_of_fold(screener: Screener, search: Cohort, spec: Specification) -> pd.DataFrame | None:
    """In the first draw of the folds. None, after a warning, if the model cannot be made again."""
    learners = (chain.ranker.learner for chain in screener.scorer.model.chains())
    try:
        own = [_recipe(each, spec) for each in learners if isinstance(each, OwnLearner)]
    except InputError as error:
        log.warning(f"The search patients get no scores. {error}")
        return None
    brief = Brief(
        SearchData.of(search, spec),
        spec.objective,
        spec.seed,
        recipes={recipe.name: recipe for recipe in own},
        wants_table=spec.input == "table",
    )
    folds = brief.data.folds[: spec.folds]
    tasks = [partial(fold_decisions, screener, search, fold) for fold in folds]
    return pd.concat(InProcess().carry_out(brief, tasks, seconds=0))


def _recipe(learner: OwnLearner, spec: Specification) -> Recipe:
    name = learner.recipe.name
    if not is_trusted():
        raise InputError(f"Fitting {name} again would run code that the store names. Add --trust.")
    if learner.stored_files:
        return Recipe(name, learner.stored_files).examined(learner.parameters or {})
    lost = InputError(f"{name} was given in Python, or its code has changed or cannot be imported.")
    try:
        recipe = Recipe.of(name)
    except InputError:
        raise lost from None
    if recipe.digest != spec.code.get(name):
        raise lost
    return recipe.examined(learner.parameters or {})
