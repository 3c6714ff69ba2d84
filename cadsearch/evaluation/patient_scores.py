"""A sweep's patients one by one, each scored by a model that was not fitted on them."""

from dataclasses import replace

import numpy as np
import pandas as pd

from cadsearch.arrays import UNLABELLED
from cadsearch.data.cohort import Cohort
from cadsearch.evaluation.cross_validation import Validator
from cadsearch.evaluation.folds import Fold, outer_folds
from cadsearch.evaluation.holdout import screen_holdout
from cadsearch.screening.ensemble import Ensemble
from cadsearch.screening.guard.guard import Guard
from cadsearch.screening.scorer import Model
from cadsearch.screening.screener import Screener, decide
from cadsearch.spec.specification import Specification


def holdout_decisions(screener: Screener, side: Cohort, spec: Specification) -> pd.DataFrame:
    """The very scores that set the threshold: those of the side's labelled patients."""
    holdout = side.select(side.patient_labels != UNLABELLED)
    screening = screen_holdout(screener.scorer, side, holdout, spec)
    folds = np.argmax(outer_folds(holdout, spec), axis=0) if spec.nested else None
    decisions = decide(holdout, screening, screener.threshold.for_holdout())
    return decisions.assign(fold=folds, label=holdout.patient_labels)


def fold_decisions(
    screener: Screener, search: Cohort, fold: Fold, validator: Validator
) -> pd.DataFrame:
    """Of the fold's own patients, by the model and its guard as fitted again on the others."""
    scorer = screener.scorer
    chains = [validator.fit(chain.ranker.params, fold) for chain in scorer.model.chains()]
    model: Model = chains[0]
    if isinstance(scorer.model, Ensemble):
        model = replace(scorer.model, members=tuple(chains))
    guard = Guard.fit(search.select(fold.trains), scorer.view) if scorer.guard else None
    own = search.select(fold.validates)
    screening = replace(scorer, model=model, guard=guard).screen(own)
    decisions = decide(own, screening, screener.threshold)
    return decisions.assign(fold=fold.number, label=own.patient_labels)
