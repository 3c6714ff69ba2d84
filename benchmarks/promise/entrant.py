"""One way of keeping a promise, on each of some studies.

``python entrant.py WAY FOLDER...`` reads ``known.parquet`` and ``fresh.parquet`` in each folder,
and writes there ``decisions.parquet`` and ``printed.json``.
"""

import gc
import json
import logging
import math
import sys
import time
from contextlib import chdir
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

SENSITIVITY = 0.95
CONFIDENCE = 0.95
AUTOGLUON_SECONDS = 10

# In a small sample of thyroid, every sick patient may have had a test that many others had not.
COMMON: dict[str, Any] = {"sensitivity": SENSITIVITY, "in_process": True, "accept": ["*"]}
OPTIONS: dict[str, dict[str, Any]] = {
    "cadsearch": {},
    "4-trials": {"trials": 4},
    "16-trials": {"trials": 16},
    "holdout": {},
}


def swept(way: str, known: pd.DataFrame) -> tuple[pd.DataFrame, float]:
    import cadsearch

    options = COMMON | OPTIONS[way]
    if "visit" in known:
        options["visit_column"] = "visit"
    if way == "holdout":
        options["holdout"] = held_out_share(known)
    result = cadsearch.sweep("screen", "known.parquet", **options)
    assert result.outcome.specificity is not None
    return cadsearch.predict(result.model_uri, "fresh.parquet"), result.outcome.specificity


def by_autogluon(known: pd.DataFrame) -> tuple[pd.DataFrame, float]:
    """AutoGluon, with the same order statistic on a hold-out."""
    from scipy.stats import binom

    from benchmarks.accuracy.cohorts import draw, patient_labels
    from benchmarks.accuracy.entrants.autogluon import score

    fresh = pd.read_parquet("fresh.parquet").assign(label=0, split="test")
    is_held_out = known["patient_id"].isin(draw(known, held_out_share(known), 0))
    known = known.assign(split=np.where(is_held_out, "test", "train"))
    scores = score(pd.concat([known, fresh], ignore_index=True), AUTOGLUON_SECONDS)
    labels = patient_labels(known[is_held_out])
    positives = np.sort(scores[labels.index[labels == 1]])
    risks = binom.cdf(np.arange(len(positives)), len(positives), 1 - SENSITIVITY)
    is_clear = scores < positives[np.sum(risks <= 1 - CONFIDENCE) - 1]
    decisions = is_clear[fresh["patient_id"].unique()].map({True: "clear", False: "review"})
    printed = float(is_clear[labels.index[labels == 0]].mean())
    return decisions.rename_axis("patient_id").reset_index(name="decision"), printed


def held_out_share(known: pd.DataFrame) -> float:
    """30%, or the least tenth that has enough positives for the promise."""
    needed = math.ceil(math.log(1 - CONFIDENCE) / math.log(SENSITIVITY))
    positives = known.groupby("patient_id")["label"].max().sum()
    return max(0.3, math.ceil(10 * needed / positives) / 10)


if __name__ == "__main__":
    gc.set_threshold(100_000)  # as the command does
    logging.getLogger("cadsearch").setLevel(logging.ERROR)
    way, *folders = sys.argv[1:]
    for folder in folders:
        with chdir(folder):
            started = time.process_time()
            known = pd.read_parquet("known.parquet")
            decisions, printed = by_autogluon(known) if way == "autogluon" else swept(way, known)
            decisions.to_parquet("decisions.parquet")
            figures = {"printed": printed, "cpu": time.process_time() - started}
            Path("printed.json").write_text(json.dumps(figures))
