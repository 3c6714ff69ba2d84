"""Whether a fitted model holds patients' rows, found by looking through all that it would store."""

from typing import Any

import numpy as np
import pandas as pd

from cadsearch.arrays import Matrix
from cadsearch.models.external.pickling import visit_parts

# Where scikit-learn keeps some of the rows, perhaps as an earlier step has transformed them.
_ATTRIBUTES = {"support_vectors_", "_fit_X", "X_fit_", "X_train_", "component_indices_"}


def keeps_rows(estimator: Any, rows: Matrix) -> bool:
    found = []

    def visit(part: Any) -> None:
        if _is_patient_data(part, rows):
            found.append(True)

    visit_parts(estimator, visit)
    return bool(found)


def _is_patient_data(part: Any, rows: Matrix) -> bool:
    if isinstance(part, pd.DataFrame):
        return len(part) > 0
    if isinstance(part, dict):
        return not _ATTRIBUTES.isdisjoint(part)
    if isinstance(part, list):
        return len(part) == len(rows) and isinstance(part[0], list | tuple | dict | np.ndarray)
    shape = getattr(part, "shape", None)
    if not isinstance(shape, tuple) or len(shape) != 2 or not shape[0]:
        return False
    if shape[0] == len(rows):
        return True
    is_comparable = isinstance(part, np.ndarray) and part.dtype.kind == "f"
    if not (is_comparable and shape[1] == rows.shape[1]):
        return False
    with np.errstate(over="ignore"):
        return bool((rows == part[0].astype(rows.dtype)).all(axis=1).any())
