"""cadsearch inspect, score and simulate: work on tables alone, without Ray or MLflow."""

import logging
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from cadsearch.data.audit.leaks import audit
from cadsearch.data.cohort import PIXELS, Cohort
from cadsearch.data.datasets import simulator
from cadsearch.data.layout import TableLayout
from cadsearch.data.loading import NoKnownLabel, load_cohort, load_scores
from cadsearch.data.splits import held_out_patients
from cadsearch.data.writing import write_cohort
from cadsearch.errors import InputError
from cadsearch.evaluation.assessment import judge, scores_of_patients
from cadsearch.metrics.ranking import osps
from cadsearch.spec.arguments import Arguments
from cadsearch.spec.options import HoldoutOptions, ThresholdOptions
from cadsearch.workflows.results import Inspection, Scoring
from cadsearch.workflows.sweeping.partition import Data, with_known_labels

log = logging.getLogger(__name__)


def load(data: Data, **options: Any) -> Cohort:
    """Read a table once, to pass to several calls. Takes the options that say how to read it."""
    return load_cohort(data, Arguments(options, TableLayout)[TableLayout])


def inspect(data: Data, *, save_split: str | Path | None = None, **options: Any) -> Inspection:
    """Read a cohort as a sweep would, and audit it for leaks.

    Args:
        save_split: Write the cohort here with a ``split`` column, which later sweeps obey.
    """
    arguments = Arguments(options, TableLayout, HoldoutOptions)
    try:
        cohort, unlabelled = load_cohort(data, arguments[TableLayout]), []
    except NoKnownLabel as error:
        cohort = load_cohort(data, arguments[TableLayout], need_labels=False)
        unlabelled = [str(error)]
    split = arguments[HoldoutOptions]
    held_out = held_out_patients(cohort, split.holdout, split.split_seed)
    if save_split:
        _require_another_file(data, Path(save_split))
        write_cohort(cohort, save_split, split=held_out)
    sides = {"search": ~held_out, "holdout": held_out}
    return Inspection(
        name=cohort.name,
        simulated=cohort.simulated,
        fingerprint=cohort.fingerprint,
        **cohort.counts(),
        features=len(cohort.feature_names),
        feature_names=list(cohort.feature_names),
        pixels=cohort.views[PIXELS].shape[1] if PIXELS in cohort.views else 0,
        missing_values=sum(int(np.sum(~np.isfinite(view))) for view in cohort.views.values()),
        split={side: cohort.select(chosen).counts() for side, chosen in sides.items()},
        warnings=[*unlabelled, *cohort.notes, *audit(cohort, held_out)],
    )


def score(
    scores: str | Path | pd.DataFrame,
    *,
    tolerate: int = 0,
    boundary: float | None = None,
    **options: Any,
) -> Scoring:
    """Assess anyone's scores, given as ``patient_id,label,score``.

    Args:
        tolerate: K, for an OSPS@K beside those for 0, 1 and 2.
        boundary: Where G-mean is taken. By default 0.5 if all scores lie in [0, 1], else 0.
    """
    arguments = Arguments(options, ThresholdOptions, TableLayout)
    everyone, values = load_scores(scores, arguments[TableLayout])
    cohort, warnings = with_known_labels(everyone)
    values = values[everyone.candidates["row"].isin(cohort.candidates["row"])]
    if boundary is None:
        finite = values[np.isfinite(values)]
        boundary = 0.5 if np.all((finite >= 0) & (finite <= 1)) else 0.0
    verdict = judge(cohort, values, arguments[ThresholdOptions], boundary)
    assessment = verdict.assessment
    if assessment.auc_interval[1] < 0.5:
        warnings.append(
            "The AUC is below chance. Is a higher score more suspicious, as it must be?"
        )
    for warning in (warnings := [*cohort.notes, *warnings]):
        log.warning(warning)
    return Scoring(
        **dict(assessment),
        tolerate=tolerate,
        osps_at_k=osps(cohort.patient_labels, scores_of_patients(cohort, values), None, tolerate),
        boundary=boundary,
        gmean=assessment.candidates.gmean if assessment.candidates else None,
        threshold=verdict.threshold,
        outcome=verdict.outcome,
        warnings=warnings,
    )


def simulate(out: str | Path | None = None, *, size: str = "demo", seed: int = 0) -> Cohort:
    """A simulated screening cohort of size ``demo`` or ``kdd``, written to ``out`` if given."""
    cohort = simulator.simulate(size, seed)
    if out is not None:
        write_cohort(cohort, out)
    return cohort


def _require_another_file(data: Data, target: Path) -> None:
    if isinstance(data, str | Path) and Path(data).resolve() == target.resolve():
        raise InputError(
            f"--save-split would overwrite {target} and lose its ignored columns. Name a new file."
        )
