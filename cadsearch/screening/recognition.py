"""Knowing patients again by their rows, without holding an id or a row."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from cadsearch.arrays import Mask
from cadsearch.data.cohort import fingerprint_rows
from cadsearch.screening.rows import Rows

Fingerprints = NDArray[np.uint64]

_MOST_PATIENTS_SHARING_A_ROW = 3  # a commoner row, such as all zeros, identifies nobody


def identifying_rows(rows: Rows) -> Fingerprints:
    """Sorted, so that they show neither the patients' order nor which rows belong together."""
    owners = pd.DataFrame({"row": fingerprint_rows(rows.values), "patient": rows.patients})
    sharing = owners[~np.isnan(rows.values).all(axis=1)].groupby("row")["patient"].nunique()
    return sharing.index[sharing <= _MOST_PATIENTS_SHARING_A_ROW].to_numpy(np.uint64)


def recognised(rows: Rows, known_rows: Fingerprints) -> Mask:
    """The patients who have one of the known rows."""
    return rows.owners(np.isin(fingerprint_rows(rows.values), known_rows))
