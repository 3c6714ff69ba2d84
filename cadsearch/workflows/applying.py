"""cadsearch predict, evaluate and calibrate: a registered model meets other patients."""

import logging
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from cadsearch.arrays import NEGATIVE, POSITIVE, Floats, Mask
from cadsearch.data.cohort import Cohort
from cadsearch.data.columns import Columns
from cadsearch.data.layout import TableLayout
from cadsearch.data.loading import load_cohort
from cadsearch.data.names import name_key
from cadsearch.errors import InputError
from cadsearch.evaluation.assessment import assess, judge, outcome_at, scores_of_patients
from cadsearch.evaluation.records import Outcome
from cadsearch.evaluation.shift import shift_warning
from cadsearch.screening.screener import Scorer, Screener, identifying_rows
from cadsearch.spec.arguments import Arguments
from cadsearch.spec.names import checked_model_name, model_name_from
from cadsearch.spec.options import StoreOptions, ThresholdOptions
from cadsearch.spec.specification import short_hash
from cadsearch.tracking.champion import challenge
from cadsearch.tracking.registry import Registry, uri_of
from cadsearch.tracking.side_runs import SideRuns
from cadsearch.tracking.store import open_store
from cadsearch.workflows.results import Calibration, Evaluation
from cadsearch.workflows.sweeping.partition import Data, with_known_labels

log = logging.getLogger(__name__)


def predict(model_uri: str, data: Data, **options: Any) -> pd.DataFrame:
    """``patient_id``, ``score``, ``decision`` and ``reason`` for each patient. Needs no labels."""
    arguments = Arguments(options, StoreOptions, TableLayout)
    _, screener = _fetch(model_uri, arguments)
    features = screener.scorer.feature_names
    cohort = load_cohort(data, arguments[TableLayout], columns=Columns(features), need_labels=False)
    decisions = screener.decide(cohort)
    _warn(_doubts(screener.scorer, cohort))
    return decisions


def evaluate(
    model_uri: str, data: Data, *, by: str | None = None, skip_known: bool = False, **options: Any
) -> Evaluation:
    """Validate a model on an outside cohort, at its stored threshold.

    Args:
        by: A column, such as the site, for whose values the figures are also given apart.
        skip_known: Leave out the patients who trained the model or set its threshold.
    """
    arguments = Arguments(options, StoreOptions, TableLayout)
    uri, screener = _fetch(model_uri, arguments)
    scorer, layout = screener.scorer, arguments[TableLayout]
    layout = layout.model_copy(update={"keep": (by,)}) if by else layout
    cohort, warnings = with_known_labels(
        load_cohort(data, layout, columns=Columns(scorer.feature_names))
    )
    known = scorer.recognises(cohort, np.r_[scorer.training_rows, screener.threshold_rows])
    if known.any() and skip_known:
        cohort = _without(cohort, known, warnings)
    elif known.any():
        warnings.append(
            f"{known.sum()} of these {len(known)} patients trained this model or set its "
            "threshold, so the figures flatter it. Leave them out with --skip-known."
        )
    candidates, labels = scorer.candidate_scores(cohort), cohort.patient_labels
    scores, cut = scores_of_patients(cohort, candidates), screener.threshold.value
    return Evaluation(
        model_uri=uri,
        data=cohort.name,
        simulated=cohort.simulated or scorer.simulated,
        threshold=screener.threshold,
        outcome=outcome_at(cut, labels, scores),
        ranking=assess(cohort, candidates) if POSITIVE in labels and NEGATIVE in labels else None,
        missed_patients=list(cohort.patients.index[(labels == POSITIVE) & (scores < cut)]),
        by=by,
        groups=_outcomes_by(by, cohort, scores, cut) if by else {},
        known_patients=0 if skip_known else int(known.sum()),
        warnings=_warn([*warnings, *_doubts(scorer, cohort)]),
    )


def calibrate(
    model_uri: str,
    data: Data,
    *,
    model_name: str | None = None,
    skip_known: bool = False,
    **options: Any,
) -> Calibration:
    """Set a model's threshold on a new site's patients, and register that as the site's model.

    Args:
        model_name: By default, the model's name followed by the data's.
        skip_known: Leave out the model's training patients, instead of refusing the data.
    """
    arguments = Arguments(options, ThresholdOptions, StoreOptions, TableLayout)
    guarantee = arguments[ThresholdOptions]
    with open_store(arguments[StoreOptions]) as store:
        registry = Registry(store)
        source = registry.resolve(model_uri)
        scorer = registry.screener(source).scorer
        cohort, warnings = _calibration_cohort(scorer, data, arguments[TableLayout], skip_known)
        name = checked_model_name(model_name or model_name_from(source.name, cohort.name))
        if name == source.name:
            raise InputError(f"A site's threshold needs a --model-name other than {name}.")
        verdict = judge(cohort, scorer.candidate_scores(cohort), guarantee)
        scorer = replace(scorer, simulated=scorer.simulated or cohort.simulated)
        screener = Screener(scorer, verdict.threshold, identifying_rows(cohort, scorer.view))
        key = short_hash([name, source.source, cohort.fingerprint, guarantee.model_dump()])
        run_id = SideRuns(store).ensure("calibration", f"{name}-{key}", cohort.name)
        labels = {"calibrated_from": uri_of(source), "calibrated_on": cohort.name}
        version = registry.register(name, key, run_id, screener, verdict, labels)
        return Calibration(
            model_uri=uri_of(version),
            model_name=name,
            source_model_uri=uri_of(source),
            data=cohort.name,
            simulated=scorer.simulated,
            ranking=verdict.assessment,
            threshold=verdict.threshold,
            outcome=verdict.outcome,
            not_champion_because=challenge(registry, version),
            warnings=_warn(warnings),
        )


def _fetch(model_uri: str, arguments: Arguments) -> tuple[str, Screener]:
    with open_store(arguments[StoreOptions]) as store:
        registry = Registry(store)
        version = registry.resolve(model_uri)
        return uri_of(version), registry.screener(version)


def _calibration_cohort(
    scorer: Scorer, data: Data, layout: TableLayout, skip_known: bool
) -> tuple[Cohort, list[str]]:
    cohort, warnings = with_known_labels(
        load_cohort(data, layout, columns=Columns(scorer.feature_names))
    )
    trained = scorer.recognises(cohort, scorer.training_rows)
    if trained.any() and not skip_known:
        raise InputError(
            f"{trained.sum()} of these {len(trained)} patients, such as "
            f"{cohort.patients.index[trained][0]!r}, have rows that the model was trained on, "
            "which would void the threshold's promise. Remove them, or add --skip-known."
        )
    cohort = _without(cohort, trained, warnings) if trained.any() else cohort
    return cohort, [*cohort.notes, *warnings]


def _without(cohort: Cohort, known: Mask, warnings: list[str]) -> Cohort:
    if known.all():
        raise InputError(f"The model knows all {len(known)} of these patients. Give it new ones.")
    warnings.append(f"{known.sum()} patients whom the model knows are left out.")
    return cohort.select(~known)


def _outcomes_by(column: str, cohort: Cohort, scores: Floats, cut: float) -> dict[str, Outcome]:
    kept = {name_key(str(name)): values for name, values in cohort.patients.items()}
    if (values := kept.get(name_key(column))) is None:
        raise InputError(f"{cohort.name} has no column {column!r} with one value per patient.")
    groups = values.astype("string").fillna("").replace("", "(empty)").to_numpy(str)
    return {
        str(group): outcome_at(cut, cohort.patient_labels[groups == group], scores[groups == group])
        for group in np.unique(groups)
    }


def _doubts(scorer: Scorer, cohort: Cohort) -> list[str]:
    simulated = "This model was trained on simulated data." if scorer.simulated else None
    return [*cohort.notes, *filter(None, [simulated, shift_warning(scorer, cohort)])]


def _warn(warnings: list[str]) -> list[str]:
    for warning in warnings:
        log.warning(warning)
    return warnings
