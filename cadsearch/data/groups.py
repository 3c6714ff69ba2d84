"""Kept columns as groups of patients, and which of their values may be stored by name."""

from typing import Final

import numpy as np
import pandas as pd

from cadsearch.data.categories import level_key
from cadsearch.data.cohort import Cohort
from cadsearch.data.names import name_key
from cadsearch.data.parsing.kinds import is_date_or_free_text
from cadsearch.data.parsing.levels import level_in
from cadsearch.data.parsing.roles import LABEL, SPLIT
from cadsearch.errors import InputError

EMPTY: Final = "(empty)"
RARE: Final = "(rare values)"
FEWEST_PATIENTS: Final = 10  # a value that fewer share could point to one of them
MOST_GROUPS: Final = 40


def kept_columns(cohort: Cohort) -> list[str]:
    return [name for name in cohort.patients.columns if name not in (LABEL, SPLIT)]


def patient_values(cohort: Cohort, column: str) -> pd.Series:
    """Each patient's value in a kept column, as text, or "" where there is none."""
    for name, values in cohort.patients.items():
        if name_key(str(name)) == name_key(column):
            return values.astype("string").fillna("")
    raise InputError(f"{cohort.name} has no kept column {column!r} with one value per patient.")


def groups_in(cohort: Cohort, column: str) -> pd.Series:
    """Each patient's group. As in a category, case and spacing do not tell two apart."""
    values = patient_values(cohort, column)
    keys = {value: level_key(level_in(value)) for value in sorted(set(values), reverse=True)}
    spellings = {key: value for value, key in keys.items()} | {"": EMPTY}
    return values.map({value: spellings[key] for value, key in keys.items()})


def storable(groups: pd.Series) -> pd.Series | None:
    """The groups with their rare values pooled, so that they may be stored by name.

    They are indexed by patient id. The result is None if the values look like ids, names, dates or
    free text.
    """
    once_a_person = pd.DataFrame({"id": groups.index, "group": groups.to_numpy()}).drop_duplicates()
    sizes = once_a_person["group"].value_counts().drop(EMPTY, errors="ignore")
    rare = sizes[sizes < FEWEST_PATIENTS]
    is_personal = len(sizes) > MOST_GROUPS or 2 * rare.sum() > sizes.sum()
    if is_personal or any(map(is_date_or_free_text, sizes.index)):
        return None
    return groups.mask(np.isin(groups, rare.index), RARE)
