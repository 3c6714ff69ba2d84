"""A screener as an MLflow pyfunc model. Stored models name this module, so it cannot move."""

import sys
import warnings
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import mlflow.pyfunc
import pandas as pd
from mlflow.models import ModelSignature
from mlflow.types import ColSpec, Schema
from mlflow.types.schema import AnyType, Array

from cadsearch.data.cohort import PIXELS
from cadsearch.data.columns import Columns
from cadsearch.data.layout import TableLayout
from cadsearch.data.loading import load_cohort
from cadsearch.screening.screener import Screener

SCREENER_FOLDER = "data/screener"

# cadsearch itself is left out: MLflow would install whatever a public index calls by that name.
_REQUIREMENTS = ("mlflow", "numpy", "pandas", "scipy", "scikit-learn", "numba")


class ServedScreener:
    """Takes candidates and returns patients, so a patient's candidates must arrive together."""

    def __init__(self, screener: Screener) -> None:
        self.screener = screener

    def predict(self, model_input: pd.DataFrame, params: Any = None) -> pd.DataFrame:
        features = self.screener.scorer.feature_names
        cohort = load_cohort(
            model_input, TableLayout(), columns=Columns(features), need_labels=False
        )
        decisions = self.screener.decide(cohort)
        # JSON has no infinity, and a null would compare as below the threshold in most languages.
        return decisions.assign(score=decisions["score"].clip(upper=sys.float_info.max))


def _load_pyfunc(path: str) -> ServedScreener:
    return ServedScreener(Screener.load(Path(path)))


def save_pyfunc(screener: Screener, folder: Path) -> None:
    # MLflow warns that there is no input example, which would be a patient's row.
    with TemporaryDirectory() as scratch, warnings.catch_warnings(action="ignore"):
        data = Path(scratch, Path(SCREENER_FOLDER).name)
        screener.save(data)
        mlflow.pyfunc.save_model(
            str(folder),
            loader_module=__name__,
            data_path=str(data),
            signature=_signature(screener),
            pip_requirements=[f"{name}=={version(name)}" for name in _REQUIREMENTS],
        )


def _signature(screener: Screener) -> ModelSignature:
    # MLflow would refuse integer ids as strings, and integer features as doubles.
    names = ["patient_id", *screener.scorer.feature_names]
    inputs = [ColSpec(AnyType(), name) for name in names]
    if screener.scorer.view == PIXELS:
        inputs.append(ColSpec(Array(AnyType()), "roi"))
    outputs = {"patient_id": "string", "score": "double", "decision": "string", "reason": "string"}
    return ModelSignature(
        Schema([*inputs]), Schema([ColSpec(kind, name) for name, kind in outputs.items()])
    )
