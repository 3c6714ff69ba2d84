"""The model that is registered: a scorer and its threshold."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from cadsearch.data.cohort import Cohort
from cadsearch.metrics.threshold import Threshold
from cadsearch.screening.guard.stops import Screening
from cadsearch.screening.recognition.memory import Memory
from cadsearch.screening.scorer import Scorer

CLEAR, REVIEW = "clear", "review"

_BELOW, _ABOVE = "score below the threshold", "score at or above the threshold"


@dataclass(frozen=True, eq=False)
class Screener:
    """``threshold_rows`` are fingerprints of the patients on whom the threshold was set."""

    scorer: Scorer
    threshold: Threshold
    threshold_rows: Memory


def decide(cohort: Cohort, screening: Screening, threshold: Threshold) -> pd.DataFrame:
    """A row for each patient, in the cohort's order. The decision follows from the reason."""
    by_score = np.where(threshold.clears(screening.patients), _BELOW, _ABOVE)
    reasons = np.where(screening.reasons == "", by_score, screening.reasons).astype(str)
    return pd.DataFrame(
        {
            "patient_id": cohort.patient_ids,
            "score": screening.patients,
            "decision": np.where(reasons == _BELOW, CLEAR, REVIEW),
            "reason": reasons,
        }
    )


def in_source_order(decisions: pd.DataFrame, cohort: Cohort) -> pd.DataFrame:
    first_rows = cohort.candidates.groupby("patient")["row"].min().reindex(range(len(decisions)))
    order = np.argsort(first_rows.to_numpy(float), kind="stable")
    return decisions.iloc[order].reset_index(drop=True)
