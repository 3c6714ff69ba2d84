"""A cadsearch sweep, judged by what its registered model predicts, reviews included."""

from typing import Any

import pandas as pd

import cadsearch

MORE_TRIALS_THAN_TIME = 10_000


def score(
    frame: pd.DataFrame, seconds: float, roles: dict[str, str], space: str, **options: Any
) -> pd.Series:
    budget = {"in_process": True, "timeout": seconds, "trials": MORE_TRIALS_THAN_TIME}
    result = cadsearch.sweep(space, frame, **budget, **roles, **options)
    print(result.trials, result.best, sep="\n")
    test = frame[frame["split"] == "test"]
    unlabelled = test.drop(columns=["split", "label", "patient_label"], errors="ignore")
    return cadsearch.predict(result.model_uri, unlabelled).set_index("patient_id")["score"]
