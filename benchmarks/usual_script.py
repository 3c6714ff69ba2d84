"""The sweep that people write for themselves: Tuner, OptunaSearch, MLflowLoggerCallback, sklearn.

It takes its folds, its costs and its private Ray from cadsearch, so that the work is the same.
Usage: python -m benchmarks.usual_script JOB.json
"""

import json
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
from ray import tune
from ray.air.integrations.mlflow import MLflowLoggerCallback
from ray.tune.search.optuna import OptunaSearch

import cadsearch
from cadsearch.data.splits import held_out_patients, patient_folds
from cadsearch.search.on_ray.runtime import ray_runtime
from cadsearch.spec.options import ComputeOptions

SPACE = {
    "strategy.gamma": tune.loguniform(0.01, 1),
    "learner.rounds": tune.lograndint(10, 401),
    "learner.depth": tune.choice([1, 2, 3]),
    "learner.learning_rate": tune.loguniform(0.05, 1),
}


def cross_validate(config: dict, rows: np.ndarray, table: pd.DataFrame) -> dict:
    from sklearn.ensemble import AdaBoostClassifier
    from sklearn.tree import DecisionTreeClassifier

    values = []
    for fold in range(5):
        trains = (table["fold"] != fold).to_numpy()
        training, validation = table[trains], table[~trains]
        costs = cadsearch.models.fp_tolerance_costs(
            training["label"], training["patient"], config["strategy.gamma"]
        )
        model = AdaBoostClassifier(
            DecisionTreeClassifier(max_depth=config["learner.depth"]),
            n_estimators=config["learner.rounds"],
            learning_rate=config["learner.learning_rate"],
            random_state=0,
        ).fit(rows[trains], training["label"], costs)
        scores = model.decision_function(rows[~trains])
        values.append(cadsearch.metrics.osps(validation["label"], scores, validation["patient"]))
    return {"osps": float(np.mean(values))}


def do_nothing(config: dict) -> dict:
    return {"osps": config["strategy.gamma"]}


def search_patients(path: str) -> dict:
    cohort = cadsearch.load(path)
    search = cohort.select(~held_out_patients(cohort, 0.3, seed=0))
    folds = patient_folds(search, 5, seed=0)[search.candidate_patients]
    return {"rows": search.views["features"], "table": search.candidates.assign(fold=folds)}


class Clock(tune.Callback):
    def __init__(self) -> None:
        self.ends: list[float] = []

    def on_trial_complete(self, *arguments: object, **more: object) -> None:
        self.ends.append(time.perf_counter())


def main(job_file: Path) -> None:
    job, folder, clock = json.loads(job_file.read_text()), job_file.parent, Clock()
    tracking = MLflowLoggerCallback(f"sqlite:///{folder / 'usual.db'}", experiment_name="usual")
    search = OptunaSearch(seed=0, points_to_evaluate=job.get("points"))
    with ray_runtime(ComputeOptions(workers=job["workers"])):
        trainable = do_nothing
        if "data" in job:
            trainable = tune.with_parameters(cross_validate, **search_patients(job["data"]))
        results = tune.Tuner(
            trainable,
            param_space=SPACE,
            tune_config=tune.TuneConfig(
                mode="max", metric="osps", search_alg=search, num_samples=job["trials"]
            ),
            run_config=tune.RunConfig(storage_path=str(folder), callbacks=[tracking, clock]),
        ).fit()
    if results.errors:
        raise results.errors[0]
    values = [result.metrics["osps"] for result in results]
    job_file.with_name("result.json").write_text(json.dumps({"osps": values, "ends": clock.ends}))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
