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
from mlflow.models import Model, ModelSignature
from mlflow.types import ColSpec, Schema

from cadsearch.data.cohort import PIXELS
from cadsearch.data.layout import TableLayout
from cadsearch.data.loading import load_cohort
from cadsearch.data.parsing.roles import LABEL, PATIENT_LABEL, ROI, SPLIT
from cadsearch.errors import InputError
from cadsearch.screening.doubts import differences_of_origin, doubts, reservations
from cadsearch.screening.screener import Screener, decide, in_source_order
from cadsearch.screening.storage import load_screener, save_screener
from cadsearch.tracking import internals
from cadsearch.tracking.requests import RefusedRequest, table_in, table_in_csv

log = logging.getLogger(__name__)

SCREENER_FOLDER = "data/screener"

# cadsearch itself is left out: MLflow would install whatever a public index calls by that name.
_REQUIREMENTS = ("mlflow", "numpy", "pandas", "scipy", "scikit-learn", "numba")


class ServedScreener:
    """Takes candidates and returns patients, so a patient's candidates must arrive together."""

    def __init__(self, screener: Screener) -> None:
        self.screener = screener

    def predict(self, model_input: Any, params: Any = None) -> pd.DataFrame:
        scorer = self.screener.scorer
        # A client cannot pass --ignore, so columns that decide nothing must not be in the way.
        unread = (LABEL, PATIENT_LABEL, SPLIT, *[ROI] * (scorer.view != PIXELS))
        table, layout = table_in(model_input), TableLayout(ignore=unread)
        try:
            cohort = load_cohort(table, layout, columns=scorer.columns, need_labels=False)
            # JSON and CSV do not say what made their features.
            origin = differences_of_origin(scorer, cohort) if cohort.provenance else []
            screening = scorer.screen(cohort)
        except InputError as error:
            raise RefusedRequest(str(error)) from None
        decisions = in_source_order(decide(cohort, screening, self.screener.threshold), cohort)
        # A server's log is out of its client's sight, so a warning travels with the answer.
        if warning := " ".join([*cohort.notes, *origin, *doubts(scorer, cohort, screening)]):
            log.warning(warning)
            decisions["warning"] = warning
        # JSON has no infinity, and a null would compare as below the threshold in most languages.
        return decisions.assign(score=decisions["score"].clip(upper=sys.float_info.max))


def _load_pyfunc(path: str) -> ServedScreener:
    screener = load_screener(Path(path))
    for reservation in reservations(screener.scorer):
        log.warning(reservation)
    internals.serve_csv_with(table_in_csv, Path(path).parents[1])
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
            signature=_signature(),
            pip_requirements=[f"{name}=={version(name)}" for name in _REQUIREMENTS],
        )


def renew_signature(folder: Path) -> None:
    """For a model that the first release saved, whose signature names its columns."""
    model = Model.load(folder)
    model.signature = _signature()
    model.save(folder / "MLmodel")


def _signature() -> ModelSignature:
    """It has no input: MLflow would drop a renamed column before the reader could match it."""
    outputs = {"patient_id": "string", "score": "double", "decision": "string", "reason": "string"}
    answer = [ColSpec(kind, name) for name, kind in outputs.items()]
    return ModelSignature(outputs=Schema([*answer, ColSpec("string", "warning", required=False)]))
