"""Scoring the patients who set a sweep's threshold, each by a model that never saw them."""

from dataclasses import replace

import numpy as np

from cadsearch.arrays import POSITIVE, UNLABELLED
from cadsearch.data.cohort import Cohort
from cadsearch.evaluation.assessment import judge
from cadsearch.evaluation.folds import SearchData, outer_folds
from cadsearch.evaluation.records import Verdict
from cadsearch.screening.cross_fitting import CrossFitted, cross_fitted
from cadsearch.screening.guard.guard import Guard
from cadsearch.screening.guard.stops import Screening
from cadsearch.screening.scorer import Scorer
from cadsearch.spec.options import ThresholdOptions
from cadsearch.spec.specification import Specification


def screen_holdout(
    scorer: Scorer, search: Cohort, holdout: Cohort, spec: Specification
) -> Screening:
    """In a nested sweep, ``holdout`` is the search patients whose labels are known.

    Each is scored by their own outer fold's model alone, behind a guard that never saw them.
    """
    if not isinstance(scorer.model, CrossFitted):
        return scorer.screen(holdout)
    candidates, patients = np.empty(len(holdout.candidates)), np.empty(len(holdout.patients))
    reasons, objection = np.empty(len(patients), object), None
    data = SearchData.of(search, spec)
    for model, part in zip(scorer.model.models, data.parts, strict=True):
        own = replace(
            scorer, model=model, guard=Guard.fit(search.select(data.taught(part)), scorer.view)
        )
        chosen = part.whole.validates[search.patient_labels != UNLABELLED]
        screening = own.screen(holdout.select(chosen))
        candidates[chosen[holdout.candidate_patients]] = screening.candidates
        patients[chosen], reasons[chosen] = screening.patients, screening.reasons
        objection = objection or screening.objection
    return Screening(candidates, patients, reasons, objection)


def settle(
    scorer: Scorer,
    holdout: Cohort,
    screening: Screening,
    spec: Specification,
    guarantee: ThresholdOptions,
) -> tuple[Scorer, Verdict]:
    """The verdict, and the scorer that its threshold belongs to."""
    verdict = judge(holdout, screening, guarantee)
    if not isinstance(scorer.model, CrossFitted):
        return scorer, verdict
    is_positive = holdout.patient_labels == POSITIVE
    positives = (
        np.sort(screening.patients[fold & is_positive]) for fold in outer_folds(holdout, spec)
    )
    scorer = replace(scorer, model=replace(scorer.model, positives=tuple(positives)))
    return scorer, verdict.model_copy(update={"threshold": cross_fitted(verdict.threshold)})
