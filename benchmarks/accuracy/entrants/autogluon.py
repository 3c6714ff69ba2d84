"""AutoGluon's best CPU preset, fitted to a short budget on one core.

Its models are bagged over folds of whole patients, and then ensembled. Stacking is off: the time
barely fits a few models of the first layer, and the test of a second would take a quarter of it.
"""

from importlib import import_module

import numpy as np
import pandas as pd
from autogluon.tabular import TabularPredictor
from sklearn.model_selection import StratifiedKFold

from benchmarks.accuracy.entrants.rows import divide

FOLDS = 8  # the preset's own number
LIBRARIES = ("lightgbm", "catboost", "xgboost", "torch", "fastai.tabular.all")


def score(frame: pd.DataFrame, seconds: float, **_: object) -> pd.Series:
    for library in LIBRARIES:  # AutoGluon would load them on its own clock
        import_module(library)
    train, labels, test = divide(frame)
    table = train.features.assign(label=labels)
    if not train.patients.is_unique:
        table["fold"] = _patient_folds(train.patients, labels)
    predictor = TabularPredictor(
        "label", "binary", "roc_auc", path="models", groups="fold" if "fold" in table else None
    )
    predictor.fit(
        table,
        presets="best_quality",
        time_limit=seconds,
        num_cpus=1,
        num_gpus=0,
        num_bag_folds=FOLDS,
        num_stack_levels=0,
        dynamic_stacking=False,
        ag_args_ensemble={"fold_fitting_strategy": "sequential_local"},
    )
    return test.by_patient(predictor.predict_proba(test.features)[1].to_numpy())


def _patient_folds(patients: pd.Series, labels: pd.Series) -> pd.Series:
    sick = labels.groupby(patients).max()
    folds = np.empty(len(sick), int)
    splitter = StratifiedKFold(FOLDS, shuffle=True, random_state=0)
    for fold, (_, members) in enumerate(splitter.split(sick, sick)):
        folds[members] = fold
    return patients.map(pd.Series(folds, sick.index))
