"""One way of searching one sample, in a process of its own.

``python entrant.py WAY SPACE BUDGET...`` reads ``swept.parquet`` and ``fresh.parquet`` in the
working folder. For each budget it prints a line of JSON.
"""

import json
import sys
import time
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

import cadsearch

# In a small sample of thyroid, every sick patient may have had a test that many others had not.
ANY_LEAK: dict[str, Any] = {"accept": ["*"]}
COMMON: dict[str, Any] = {"in_process": True, **ANY_LEAK}
OPTIONS: dict[str, dict[str, Any]] = {
    "cadsearch": {},
    "no-racing": {"prune": False},
    "plain-tpe": {"set": {"refit": True, "ensemble": 1}, "prune": False, "overlap": 0},
}


def swept(way: str, space: str, budgets: list[int]) -> Iterator[dict[str, Any]]:
    """Each budget extends the sweep, so its seconds are those of the ones before it too."""
    seconds = 0.0
    for budget in budgets:
        started = time.process_time()
        result = cadsearch.sweep(space, "swept.parquet", trials=budget, **COMMON, **OPTIONS[way])
        seconds += time.process_time() - started
        scores = cadsearch.predict(result.model_uri, "fresh.parquet").set_index("patient_id")
        fits = sum(len(each.folds.get("auc", ())) for each in cadsearch.trials(result.sweep))
        yield {"trials": budget, "fits": fits, "cpu": seconds, "scores": dict(scores["score"])}


def unchosen(space: str, trials: int) -> dict[str, Any]:
    """The mean of random trials' fold models, each trial on the scale of its out-of-fold scores."""
    from benchmarks.sweeping import planned
    from cadsearch.data.loading import load_cohort
    from cadsearch.evaluation.cross_validation import Trainer
    from cadsearch.screening.pipeline import Ensemble, Scale
    from cadsearch.screening.screener import Screener
    from cadsearch.search.sampling import Sampler

    started = time.process_time()
    plan = planned(space, "swept.parquet", **ANY_LEAK)
    trainer, folds = Trainer(plan.context), plan.context.data.folds
    study, members, scales = Sampler(plan.space, "random", plan.spec.seed), [], []
    for params in map(study.ask, range(trials)):
        members.append(own := [trainer.fit(params, fold) for fold in folds])
        scores = np.concatenate([x.patients for x in map(trainer.validate, own, folds)])
        mean, deviation = np.mean(finite := scores[np.isfinite(scores)]), np.std(finite) or 1
        scales.append(Scale(False, 1 / deviation, -mean / deviation))
    model = Ensemble.of(members, scales, [1 / trials] * trials)
    screener = Screener.of(model, plan.sides.search, plan.spec.view, plan.context.data.taught())
    seconds = time.process_time() - started
    fresh = load_cohort("fresh.parquet", roles=screener.roles, need_labels=False)
    by_patient = pd.Series(screener.screen(fresh).patients, fresh.patient_ids)
    return {
        "trials": trials,
        "fits": trials * len(folds),
        "cpu": seconds,
        "scores": dict(by_patient),
    }


if __name__ == "__main__":
    way, space, *words = sys.argv[1:]
    budgets = list(map(int, words))
    for line in [unchosen(space, budgets[0])] if way == "unchosen" else swept(way, space, budgets):
        print(json.dumps(line), flush=True)
