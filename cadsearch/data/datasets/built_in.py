"""Cohorts that need no file."""

from collections.abc import Callable
from functools import partial
from typing import Final

import numpy as np
import pandas as pd

from cadsearch.data.cohort import FEATURES, Cohort, fingerprint_rows
from cadsearch.data.datasets.simulator import simulate


def _wisconsin_breast_cancer() -> Cohort:
    from sklearn.datasets import load_breast_cancer  # slow to import, and needed only here

    wdbc = load_breast_cancer()
    features = wdbc.data.astype(np.float32)
    # The set has no ids. Numbered as shipped, malignant cases early, they would predict the label.
    order = np.argsort(fingerprint_rows(features))
    malignant = (wdbc.target_names[wdbc.target[order]] == "malignant").astype(np.int8)
    rows = np.arange(len(malignant))
    ids = pd.Index([f"wdbc-{row + 1:03}" for row in rows], name="patient_id")
    return Cohort(
        name="wdbc",
        patients=pd.DataFrame({"label": malignant}, index=ids),
        candidates=pd.DataFrame({"patient": rows, "label": malignant, "row": rows}),
        views={FEATURES: features[order]},
        feature_names=tuple(name.replace(" ", "_") for name in map(str, wdbc.feature_names)),
    )


BUILT_IN: Final[dict[str, Callable[[], Cohort]]] = {
    "demo": partial(simulate, "demo"),
    "kdd": partial(simulate, "kdd"),
    "wdbc": _wisconsin_breast_cancer,
}
