"""LightGBM with its defaults."""

import pandas as pd
from lightgbm import LGBMClassifier

from benchmarks.accuracy.entrants.rows import divide


def score(frame: pd.DataFrame, **_: object) -> pd.Series:
    train, labels, test = divide(frame)
    model = LGBMClassifier(n_jobs=1, verbose=-1).fit(train.features, labels)
    return test.by_patient(model.predict(test.features, raw_score=True))
