"""Naming the positive patients who set OSPS. The store has no ids, so this needs the data again."""

import numpy as np

from cadsearch.arrays import NEGATIVE, POSITIVE
from cadsearch.data.cohort import Cohort
from cadsearch.data.layout import TableLayout
from cadsearch.data.loading import load_cohort
from cadsearch.data.splits import held_out_patients
from cadsearch.errors import InputError
from cadsearch.evaluation.records import SweepFacts
from cadsearch.reporting.sentences import figure
from cadsearch.reporting.tables import Table
from cadsearch.screening.screener import Screener
from cadsearch.workflows.inputs import Data, with_known_labels


def holdout_of(facts: SweepFacts, screener: Screener, data: Data, layout: TableLayout) -> Cohort:
    """The sweep's own hold-out patients, or else an error."""
    spec, is_test_file = facts.specification, facts.specification.holdout == "test file"
    columns = screener.scorer.columns
    cohort = load_cohort(
        data, layout, columns=columns if columns.names else None, date_column=spec.holdout_latest
    )
    if not is_test_file:
        share = 0.0 if isinstance(spec.holdout, str) else spec.holdout
        cohort = cohort.select(
            held_out_patients(cohort, share, spec.split_seed, spec.holdout_latest)
        )
    holdout, _ = with_known_labels(cohort)
    if holdout.fingerprint != spec.holdout_data:
        raise InputError(
            f"--data does not give the hold-out patients of {facts.name!r}. Give the sweep's "
            f"{'--test' if is_test_file else '--data'} file, unchanged, and the flags that it was "
            f"read with. The sweep was: {facts.command}"
        )
    return holdout


def hardest_patients(screener: Screener, holdout: Cohort, count: int) -> Table:
    scores = screener.scorer.screen(holdout).patients
    labels, is_clear = holdout.patient_labels, screener.threshold.clears(scores)
    positives = np.flatnonzero(labels == POSITIVE)
    lowest = positives[np.argsort(scores[positives], kind="stable")[:count]]
    return ["Patient", "Score", "Share of negatives below", "Decision"], [
        [
            holdout.patients.index[patient],
            f"{scores[patient]:.6g}" if np.isfinite(scores[patient]) else "unscored",
            figure(np.mean(scores[labels == NEGATIVE] < scores[patient])),
            "clear (missed)" if is_clear[patient] else "review",
        ]
        for patient in lowest
    ]
