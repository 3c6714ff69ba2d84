"""Evaluating a stored model on an outside cohort, at its stored threshold."""

from pathlib import Path

from cadsearch.arrays import NEGATIVE, POSITIVE
from cadsearch.data.groups import groups_in
from cadsearch.data.layout import TableLayout
from cadsearch.evaluation.assessment import assess, guard_counts
from cadsearch.evaluation.counting import Counted
from cadsearch.evaluation.groups import figures_by
from cadsearch.imaging.cohorts import read_for
from cadsearch.spec.arguments import Arguments
from cadsearch.spec.options import ImageOptions, StoreOptions, TrustOptions
from cadsearch.workflows.inputs import (
    Data,
    copies_in,
    with_known_labels,
    without_copies,
)
from cadsearch.workflows.results import Evaluation
from cadsearch.workflows.signatures import public
from cadsearch.workflows.stored_model import cautions, opened, unchecked, warn, without_known


@public(StoreOptions, TrustOptions, ImageOptions, TableLayout)
def evaluate(
    model_uri: str | Path,
    data: Data,
    *,
    by: str | None = None,
    skip_known: bool = False,
    options: Arguments,
) -> Evaluation:
    """Validate a model on an outside cohort, at its stored threshold.

    Args:
        by: A column, such as the site, for whose values the figures are also given apart.
        skip_known: Leave out the patients who trained the model or set its threshold, and copies.
    """
    with opened(model_uri, options) as model:
        screener, met, alarms = model.screener(options), model.known_patients(), model.alarms()
    layout = options[TableLayout]
    cohort = read_for(screener.columns, data, layout, options[ImageOptions], group_column=by)
    cohort, left_out = with_known_labels(cohort)
    warnings = [*alarms, *map(str, left_out)]
    if not (met.training and met.threshold):
        warnings.append(unchecked("the patients who trained the model or set its threshold"))
    known = met.among(cohort, met.training, met.threshold)
    known_count, everyone = cohort.visits.count(known), cohort.counts()["patients"]
    if known.any() and skip_known:
        cohort = without_known(cohort, known, warnings)
    elif known.any():
        warnings.append(
            f"{known_count} of these {everyone} patients trained this model or set its "
            "threshold, so the figures flatter it. Leave them out with --skip-known."
        )
    if (copies := copies_in(cohort)).any() and skip_known:
        cohort, left_out = without_copies(cohort, copies, cohort.name)
        warnings += map(str, left_out)
    elif copies.any():
        warnings.append(
            f"{cohort.visits.count(copies):,} of these {everyone:,} patients are copies of others "
            "among them, so the intervals are too narrow. Leave them out with --skip-known."
        )
    screening, labels, cut = screener.screen(cohort), cohort.patient_labels, screener.threshold
    scores = screening.patients
    is_missed = cohort.is_counted & (labels == POSITIVE) & cut.clears(scores)
    groups = figures_by(groups_in(cohort, by), cohort, screening, cut) if by else []
    return Evaluation(
        model_uri=model.uri,
        data=cohort.name,
        simulated=cohort.simulated or screener.simulated,
        threshold=screener.threshold,
        outcome=Counted.of(labels, scores, cohort.schedule).outcome_at(cut),
        ranking=assess(cohort, screening) if POSITIVE in labels and NEGATIVE in labels else None,
        missed_patients=list(cohort.patients.index[is_missed]),
        by=by,
        breakdown=groups,
        known_patients=0 if skip_known else known_count,
        warnings=warn([*warnings, *cautions(screener, cohort, screening)]),
        is_other_population=bool(screening.other_population),
        **guard_counts(screening, cohort.is_counted),
    )
