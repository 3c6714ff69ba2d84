"""A screener as an MLflow pyfunc model. Stored models name this module, so it cannot move."""

import logging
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
from cadsearch.data.loading import load_cohort
from cadsearch.screening.doubts import doubts, reservations
from cadsearch.screening.screener import Screener, decide, in_source_order
from cadsearch.screening.storage import load_screener, save_screener

log = logging.getLogger(__name__)

SCREENER_FOLDER = "data/screener"

# cadsearch itself is left out: MLflow would install whatever a public index calls by that name.
_REQUIREMENTS = ("mlflow", "numpy", "pandas", "scipy", "scikit-learn", "numba")


class ServedScreener:
    """Takes candidates and returns patients, so a patient's candidates must arrive together."""

    def __init__(self, screener: Screener) -> None:
        self.screener = screener

    def predict(self, model_input: pd.DataFrame, params: Any = None) -> pd.DataFrame:
        scorer = self.screener.scorer
        cohort = load_cohort(model_input, columns=scorer.columns, need_labels=False)
        screening = scorer.screen(cohort)
        decisions = in_source_order(decide(cohort, screening, self.screener.threshold), cohort)
        # A server's log is out of its client's sight, so a warning travels with the answer.
        if warning := " ".join(doubts(scorer, cohort, screening)):
            log.warning(warning)
            decisions["warning"] = warning
        # JSON has no infinity, and a null would compare as below the threshold in most languages.
        return decisions.assign(score=decisions["score"].clip(upper=sys.float_info.max))


def _load_pyfunc(path: str) -> ServedScreener:
    screener = load_screener(Path(path))
    for reservation in reservations(screener.scorer):
        log.warning(reservation)
    return ServedScreener(screener)


def save_pyfunc(screener: Screener, folder: Path) -> None:
    # MLflow warns that there is no input example, which would be a patient's row.
    with TemporaryDirectory() as scratch, warnings.catch_warnings(action="ignore"):
        data = Path(scratch, Path(SCREENER_FOLDER).name)
        save_screener(screener, data)
        mlflow.pyfunc.save_model(
            str(folder),
            loader_module=__name__,
            data_path=str(data),
            signature=_signature(screener),
            pip_requirements=[f"{name}=={version(name)}" for name in _REQUIREMENTS],
        )


def _signature(screener: Screener) -> ModelSignature:
    # MLflow would refuse integer ids as strings, and integer features as doubles.
    names = ["patient_id", *screener.scorer.columns.names]
    inputs = [ColSpec(AnyType(), name) for name in names]
    if screener.scorer.view == PIXELS:
        inputs.append(ColSpec(Array(AnyType()), "roi"))
    outputs = {"patient_id": "string", "score": "double", "decision": "string", "reason": "string"}
    answer = [ColSpec(kind, name) for name, kind in outputs.items()]
    return ModelSignature(
        Schema([*inputs]), Schema([*answer, ColSpec("string", "warning", required=False)])
    )
