"""cadsearch evaluate"""

from pathlib import Path

import numpy as np

from cadsearch.arrays import NEGATIVE, POSITIVE, Floats
from cadsearch.data.cohort import Cohort
from cadsearch.data.layout import TableLayout
from cadsearch.data.loading import load_cohort
from cadsearch.data.names import name_key
from cadsearch.errors import InputError
from cadsearch.evaluation.assessment import assess, outcome_at
from cadsearch.evaluation.records import Outcome
from cadsearch.metrics.threshold import Threshold
from cadsearch.screening.guard.stops import count_by_cause
from cadsearch.screening.recognition import recognised
from cadsearch.spec.arguments import Arguments
from cadsearch.spec.options import StoreOptions
from cadsearch.workflows.inputs import Data, with_known_labels
from cadsearch.workflows.results import Evaluation
from cadsearch.workflows.signatures import public
from cadsearch.workflows.stored_model import cautions, fetch, warn, without_known


@public(StoreOptions, TableLayout)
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
        skip_known: Leave out the patients who trained the model or set its threshold.
    """
    uri, screener = fetch(model_uri, options)
    scorer, layout = screener.scorer, options[TableLayout]
    layout = layout.model_copy(update={"keep": (by,)}) if by else layout
    cohort, warnings = with_known_labels(load_cohort(data, layout, columns=scorer.columns))
    known = recognised(scorer.rows_of(cohort), np.r_[scorer.training_rows, screener.threshold_rows])
    if known.any() and skip_known:
        cohort = without_known(cohort, known, warnings)
    elif known.any():
        warnings.append(
            f"{known.sum()} of these {len(known)} patients trained this model or set its "
            "threshold, so the figures flatter it. Leave them out with --skip-known."
        )
    screening, labels, cut = scorer.screen(cohort), cohort.patient_labels, screener.threshold
    scores = screening.patients
    return Evaluation(
        model_uri=uri,
        data=cohort.name,
        simulated=cohort.simulated or scorer.simulated,
        threshold=screener.threshold,
        outcome=outcome_at(cut, labels, scores),
        ranking=assess(cohort, screening) if POSITIVE in labels and NEGATIVE in labels else None,
        missed_patients=list(cohort.patients.index[(labels == POSITIVE) & cut.clears(scores)]),
        by=by,
        groups=_outcomes_by(by, cohort, scores, cut) if by else {},
        known_patients=0 if skip_known else int(known.sum()),
        warnings=warn([*warnings, *cautions(scorer, cohort, screening)]),
        stopped=count_by_cause(screening.reasons),
    )


def _outcomes_by(column: str, cohort: Cohort, scores: Floats, cut: Threshold) -> dict[str, Outcome]:
    kept = {name_key(str(name)): values for name, values in cohort.patients.items()}
    if (values := kept.get(name_key(column))) is None:
        raise InputError(f"{cohort.name} has no column {column!r} with one value per patient.")
    groups = values.astype("string").fillna("").replace("", "(empty)").to_numpy(str)
    return {
        str(group): outcome_at(cut, cohort.patient_labels[groups == group], scores[groups == group])
        for group in np.unique(groups)
    }
