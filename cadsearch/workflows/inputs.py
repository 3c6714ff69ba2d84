"""What the commands take as data."""

from pathlib import Path

import numpy as np
import pandas as pd

from cadsearch.arrays import UNLABELLED
from cadsearch.data.cohort import Cohort

Data = str | Path | pd.DataFrame | Cohort


def with_known_labels(cohort: Cohort) -> tuple[Cohort, list[str]]:
    """The patients who can be counted in a figure, and a warning about the others."""
    is_known = cohort.patient_labels != UNLABELLED
    if is_known.all():
        return cohort, []
    warning = f"{np.sum(~is_known)} patients of unknown label are left out of the figures."
    return cohort.select(is_known), [warning]
