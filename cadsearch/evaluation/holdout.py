"""Scoring a sweep's patients, each by a model that never saw them."""

from dataclasses import replace

import numpy as np
import pandas as pd

from cadsearch.arrays import POSITIVE, UNLABELLED
from cadsearch.data.cohort import Cohort
from cadsearch.evaluation.assessment import judge
from cadsearch.evaluation.cross_validation import Trainer
from cadsearch.evaluation.folds import Fold, SearchData, outer_folds
from cadsearch.evaluation.records import Verdict
from cadsearch.screening.ensemble import CrossFitted, Ensemble, cross_fitted
from cadsearch.screening.guard.guard import Guard
from cadsearch.screening.guard.stops import Screening
from cadsearch.screening.screener import Model, Screener, decide
from cadsearch.spec.options import ThresholdOptions
from cadsearch.spec.specification import Specification


def screen_holdout(
    screener: Screener, search: Cohort, holdout: Cohort, spec: Specification
) -> Screening:
    """Score the hold-out patients.

    In a nested sweep, ``holdout`` is the search patients whose labels are known.

    Each is scored by their own outer fold's model alone, behind a guard that never saw them.
    """
    if not isinstance(screener.model, CrossFitted):
        return screener.screen(holdout)
    candidates, patients = np.empty(len(holdout.candidates)), np.empty(len(holdout.patients))
    reasons, objection = np.empty(len(patients), object), None
    data = SearchData.of(search, spec)
    for model, part in zip(screener.model.models, data.parts, strict=True):
        own = replace(
            screener, model=model, guard=Guard.fit(search.select(data.taught(part)), screener.view)
        )
        chosen = part.whole.validates[search.patient_labels != UNLABELLED]
        screening = own.screen(holdout.select(chosen))
        candidates[chosen[holdout.candidate_patients]] = screening.candidates
        patients[chosen], reasons[chosen] = screening.patients, screening.reasons
        objection = objection or screening.objection
    return Screening(candidates, patients, reasons, objection)


def settle(
    screener: Screener,
    holdout: Cohort,
    screening: Screening,
    spec: Specification,
    guarantee: ThresholdOptions,
) -> tuple[Screener, Verdict]:
    """The screener that the hold-out's threshold belongs to, and the verdict that holds it."""
    verdict = judge(holdout, screening, guarantee)
    if not isinstance(screener.model, CrossFitted):
        return screener, verdict
    is_positive = holdout.patient_labels == POSITIVE
    positives = (
        np.sort(screening.patients[fold & is_positive]) for fold in outer_folds(holdout, spec)
    )
    screener = replace(screener, model=replace(screener.model, positives=tuple(positives)))
    return screener, verdict.model_copy(update={"threshold": cross_fitted(verdict.threshold)})


def holdout_decisions(screener: Screener, side: Cohort, spec: Specification) -> pd.DataFrame:
    """The decisions on the side's labelled patients, with the scores that set the threshold."""
    holdout = side.select(side.patient_labels != UNLABELLED)
    screening = screen_holdout(screener, side, holdout, spec)
    folds = np.argmax(outer_folds(holdout, spec), axis=0) if spec.nested else None
    decisions = decide(holdout, screening, screener.threshold.for_holdout())
    return decisions.assign(fold=folds, label=holdout.patient_labels)


def fold_decisions(
    screener: Screener, search: Cohort, fold: Fold, trainer: Trainer
) -> pd.DataFrame:
    """The decisions on a fold's own patients, by the model and guard refitted on the others."""
    pipelines = [trainer.fit(pipeline.params, fold) for pipeline in screener.model.pipelines()]
    model: Model = pipelines[0]
    if isinstance(screener.model, Ensemble):
        model = replace(screener.model, members=tuple(pipelines))
    guard = Guard.fit(search.select(fold.trains), screener.view) if screener.guard else None
    own = search.select(fold.validates)
    screening = replace(screener, model=model, guard=guard).screen(own)
    decisions = decide(own, screening, screener.threshold)
    return decisions.assign(fold=fold.number, label=own.patient_labels)
