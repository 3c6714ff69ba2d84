"""A screener as an MLflow pyfunc model. Stored models name this module, so it cannot move."""

import logging
import os
import sys
import warnings
from collections.abc import Mapping
from importlib.metadata import version
from io import StringIO
from pathlib import Path
from tempfile import TemporaryDirectory
from types import ModuleType
from typing import Any
from urllib.request import url2pathname

import mlflow.pyfunc
import numpy as np
import pandas as pd
from mlflow.exceptions import BAD_REQUEST, MlflowException
from mlflow.models import Model, ModelSignature
from mlflow.types import ColSpec, Schema
from pandas.api.types import is_scalar

from cadsearch.data.cohort import IMAGES, PIXELS
from cadsearch.data.column_names import name_key
from cadsearch.data.formats.frames import text_frame
from cadsearch.data.formats.text import table_in_text
from cadsearch.data.identifiers import with_own_ids
from cadsearch.data.layout import TableLayout
from cadsearch.data.roles import LABEL, PATIENT_ID, PATIENT_LABEL, ROI, SPLIT, Role, Roles
from cadsearch.errors import CadsearchError, InputError
from cadsearch.folders import read_whole
from cadsearch.imaging.cohorts import read_for
from cadsearch.model_folder import (
    SCREENER_FOLDER,
    SUSPENSION_FILE,
    Suspension,
    all_to_review,
    version_in,
)
from cadsearch.models.external.stored_estimator import contents, distributions_of
from cadsearch.screening.doubts import differences_of_origin, doubts, notes_on, reservations
from cadsearch.screening.recent import RecentInMemory
from cadsearch.screening.screener import Screener, decide, in_source_order
from cadsearch.screening.storage import load_screener, save_screener
from cadsearch.spec.options import ImageOptions

log = logging.getLogger(__name__)

IMAGE_FOLDER = "CADSEARCH_IMAGES"

# cadsearch itself is left out: MLflow would install whatever a public index calls by that name.
_REQUIREMENTS = ("mlflow", "numpy", "pandas", "scipy", "scikit-learn", "numba")


class ServedScreener:
    """A screener as MLflow serves it.

    It takes candidates and returns patients, so a patient's candidates must arrive together.
    With visits it returns those, and a patient's earlier visits must arrive with them.

    Ids keep the types that they came in, except in a server, whose signature says text.

    Args:
        folder: Where it was loaded from. Once that is suspended, this copy clears nobody.
    """

    def __init__(
        self,
        screener: Screener,
        version: str,
        *,
        is_in_server: bool = False,
        folder: Path | None = None,
    ) -> None:
        self.screener = screener
        self.version = version
        self.is_in_server = is_in_server
        self._recent = RecentInMemory(screener)
        self._folder = folder
        self._suspension: Suspension | None = None
        self.suspension()  # read now, in case the folder is a download that does not last

    def suspension(self) -> Suspension | None:
        """It outlasts its file, since another model may be exported to the same folder."""
        if self._folder and not self._suspension:
            self._suspension = Suspension.read(self._folder / SUSPENSION_FILE)
        return self._suspension

    def predict(self, model_input: Any, params: Any = None) -> pd.DataFrame:
        screener = self.screener
        # A client cannot pass --ignore, so columns that decide nothing must not be in the way.
        unread = [LABEL, PATIENT_LABEL, SPLIT]
        if screener.view not in (PIXELS, IMAGES):
            unread.append(ROI)
        table = table_in(model_input)
        layout = TableLayout(ignore=tuple(unread))
        try:
            cohort = read_for(
                screener.roles, table, layout, _files(screener, table), need_labels=False
            )
            # JSON and CSV do not say what made their features.
            origin = differences_of_origin(screener, cohort) if cohort.provenance else []
            screening = self._recent.judge(cohort, screener.screen(cohort))
        except CadsearchError as error:  # its cause may quote patients, and a server logs that
            raise RefusedRequest(str(error)) from None
        decisions = in_source_order(decide(cohort, screening, screener.threshold), cohort)
        alarms = []
        if suspension := self.suspension():
            decisions = all_to_review(decisions)
            alarms.append(str(suspension))
        if not self.is_in_server:
            decisions = with_own_ids(decisions, (table, cohort))
        decisions["model"] = self.version
        # A server's log is out of its client's sight, so a warning travels with the answer.
        alarms += [*notes_on(screener, cohort), *origin, *doubts(screener, cohort, screening)]
        if warning := " ".join(alarms):
            log.warning(warning)
            decisions["warning"] = warning
        if "probability" in decisions:  # JSON has no NaN
            risks = decisions["probability"].to_numpy(object)
            risks[pd.isna(risks)] = None
            decisions["probability"] = risks
        # JSON has no infinity, and a null would compare as below the threshold in most languages.
        decisions["score"] = np.minimum(decisions["score"].to_numpy(), sys.float_info.max)
        return decisions


def _files(screener: Screener, table: pd.DataFrame) -> ImageOptions:
    """Where a request's images are, unless it holds them. It can name none outside one folder."""
    images = screener.roles.images
    if not (images and images.column):
        return ImageOptions()
    columns = [name_key(str(name)) for name in table]
    if ROI in columns and not images.as_paths:
        return ImageOptions()
    if not (folder := os.environ.get(IMAGE_FOLDER)):
        raise InputError(f"The model reads image files. Set {IMAGE_FOLDER} to their folder.")
    named = table.loc[:, [each == name_key(images.column) for each in columns]]
    for name in (Path(str(cell).strip()) for cell in named.to_numpy().ravel()):
        if name.is_absolute() or ".." in name.parts:
            raise InputError(f"A request may name only files within {IMAGE_FOLDER}.")
    return ImageOptions(images=Path(folder))


def _load_pyfunc(path: str) -> ServedScreener:
    model = Path(path).parents[1]
    screener, name = read_whole(model, lambda: (load_screener(Path(path)), version_in(model)))
    for reservation in reservations(screener):
        log.warning(reservation)
    server = _server_of(model)
    if server:  # MLflow has no hook for how it reads CSV
        vars(server)["parse_csv_input"] = lambda csv_input, schema: table_in_csv(
            csv_input, screener.roles
        )
    return ServedScreener(screener, name, is_in_server=server is not None, folder=model.resolve())


def _server_of(model: Path) -> ModuleType | None:
    """MLflow's scoring server, if this process is serving that model.

    Nothing of it is imported here, so that a model still loads after a rename there. Requests would
    then be read as any other server reads them.
    """
    server = sys.modules.get("mlflow.pyfunc.scoring_server")
    served = os.environ.get(getattr(server, "_SERVER_MODEL_PATH", ""))
    if served and Path(url2pathname(served.removeprefix("file://"))).resolve() == model.resolve():
        return server
    return None


def save_pyfunc(screener: Screener, folder: Path) -> None:
    # MLflow warns that there is no input example, which would be a patient's row.
    with TemporaryDirectory() as scratch, warnings.catch_warnings(action="ignore"):
        data = Path(scratch, Path(SCREENER_FOLDER).name)
        save_screener(screener, data)
        needed = list(_REQUIREMENTS)
        if any(data.rglob("*.safetensors")):
            needed += ["torch", "transformers"]
        needed += [x for x in distributions_of(contents(data).packages) if x not in needed]
        mlflow.pyfunc.save_model(
            str(folder),
            loader_module=__name__,
            data_path=str(data),
            signature=_signature(),
            pip_requirements=[f"{name}=={version(name).partition('+')[0]}" for name in needed],
        )


def renew_signature(folder: Path) -> None:
    """Give a saved model the signature of what it answers today, whichever release saved it."""
    model = Model.load(folder)
    model.signature = _signature()
    model.save(folder / "MLmodel")


def _signature() -> ModelSignature:
    """The model's MLflow signature, which describes its output only.

    Given an input schema, MLflow would drop a renamed column before the reader could match it.
    """
    outputs = {"patient_id": "string", "score": "double", "decision": "string", "reason": "string"}
    answer = [ColSpec(kind, name) for name, kind in outputs.items()]
    kinds = {"visit": "string", "probability": "double", "model": "string", "warning": "string"}
    optional = [ColSpec(kind, name, required=False) for name, kind in kinds.items()]
    return ModelSignature(outputs=Schema([*answer, *optional]))


class RefusedRequest(MlflowException, InputError):
    """Bad input to a served model.

    It is an MLflow error, since a server shows its client the messages of those only.
    """

    def __init__(self, message: str) -> None:
        super().__init__(message, BAD_REQUEST)


def table_in_csv(body: StringIO, roles: Roles) -> pd.DataFrame:
    """A CSV request, read as a file is.

    pandas would merge the ids 007 and 7, take ``None`` for a gap, and a row of units for a patient.
    """
    ids = next((each.name for each in roles.having(Role.PATIENT_ID)), PATIENT_ID)
    layout = TableLayout(patient_column=ids)
    try:
        table = table_in_text("The request", body.getvalue(), layout, [ids, *roles.names])
    except InputError as error:
        raise RefusedRequest(str(error)) from None
    return text_frame(table)


def table_in(request: Any) -> pd.DataFrame:
    """A request as a table. MLflow also passes on records, columns by name, and one row by name."""
    if isinstance(request, pd.DataFrame):
        return request
    try:
        if not isinstance(request, Mapping):
            return pd.DataFrame(list(map(_plain, request)))
        cells = _plain(request)
        is_one_row = all(is_scalar(cells[name]) for name in cells.keys() - {ROI})
        return pd.DataFrame([cells] if is_one_row else cells)
    except (TypeError, ValueError) as error:
        raise RefusedRequest(f"The request is not a table: {error}.") from None


def _plain(cells: Any) -> Any:
    """The cells, with arrays turned into lists and plain values.

    MLflow makes an array even of one value, also inside another array.
    """
    if isinstance(cells, Mapping):
        return {name: _plain(each) for name, each in cells.items()}
    if not isinstance(cells, np.ndarray):
        return cells
    return list(map(_plain, cells)) if cells.ndim and cells.dtype == object else cells.tolist()
