"""A request to a served model, as a table that has lost nothing on its way to the reader."""

import csv
from collections.abc import Mapping
from io import StringIO
from typing import Any

import numpy as np
import pandas as pd
from mlflow.exceptions import MlflowException
from mlflow.protos.databricks_pb2 import BAD_REQUEST
from pandas.api.types import is_scalar

from cadsearch.data.parsing.roles import ROI
from cadsearch.errors import InputError


class RefusedRequest(MlflowException, InputError):
    """A server shows its client the message of MLflow's own errors only."""

    def __init__(self, message: str) -> None:
        super().__init__(message, BAD_REQUEST)


def table_in_csv(body: StringIO) -> pd.DataFrame:
    """Every cell as typed. pandas would merge the ids 007 and 7, and take ``None`` for a gap."""
    text = StringIO(body.getvalue().removeprefix("\ufeff"), newline="")
    try:
        header, *rows = [row for row in csv.reader(text, strict=True) if row] or [[]]
    except csv.Error as error:
        raise RefusedRequest(f"The request is not whole CSV: {error}.") from None
    for number, row in enumerate(rows, start=1):
        if len(row) != len(header):
            raise RefusedRequest(
                f"Row {number} of the request has {len(row)} cells, and the header {len(header)}. "
                "Separate cells by commas, and quote those that hold one."
            )
    return pd.DataFrame(rows, columns=header, dtype=str)


def table_in(request: Any) -> pd.DataFrame:
    """MLflow also passes on records, columns by name, and one row by name."""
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
    """MLflow makes an array even of one value, also inside another array."""
    if isinstance(cells, Mapping):
        return {name: _plain(each) for name, each in cells.items()}
    if not isinstance(cells, np.ndarray):
        return cells
    return list(map(_plain, cells)) if cells.ndim and cells.dtype == object else cells.tolist()
