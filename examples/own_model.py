"""A Pipeline of your own, searched by the space beside this file."""

from pathlib import Path

from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.datasets import load_breast_cancer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import cadsearch


def build(filling):
    numbers = make_pipeline(SimpleImputer(strategy=filling, add_indicator=True), StandardScaler())
    columns = make_column_transformer(
        (numbers, make_column_selector(dtype_include="number")),
        (OneHotEncoder(), make_column_selector(dtype_include="category")),
    )
    return Pipeline([("columns", columns), ("clf", LogisticRegression(max_iter=1000))])


if __name__ == "__main__":
    wisconsin = load_breast_cancer(as_frame=True)
    table = wisconsin.data.assign(label=1 - wisconsin.target, patient_id=wisconsin.data.index)
    known, new = table[:500], table[500:].drop(columns="label")

    space = Path(__file__).with_suffix(".yaml")
    result = cadsearch.sweep(space, known, trials=3, in_process=True)
    print(f"Hold-out AUC {result.holdout.auc:.2f} with {result.best.params}")

    decisions = cadsearch.predict(result.model_uri, new, trust=True)
    print(decisions["decision"].value_counts())
