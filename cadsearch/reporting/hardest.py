"""The positive patients who set OSPS, by id. Only the local copy of a report may hold them."""

import math

import pandas as pd

from cadsearch.arrays import NEGATIVE, POSITIVE
from cadsearch.reporting.sentences import figure
from cadsearch.reporting.tables import Table
from cadsearch.screening.screener import CLEAR


def hardest_patients(holdout: pd.DataFrame, count: int) -> Table:
    negatives = holdout["score"][holdout["label"] == NEGATIVE]
    lowest = holdout[holdout["label"] == POSITIVE].sort_values("score", kind="stable")[:count]
    return ["Patient", "Score", "Share of negatives below", "Decision"], [
        [
            patient,
            f"{score:.6g}" if math.isfinite(score) else "unscored",
            figure((negatives < score).mean()),
            "clear (missed)" if decision == CLEAR else "review",
        ]
        for patient, score, decision in lowest[["patient_id", "score", "decision"]].to_numpy()
    ]
