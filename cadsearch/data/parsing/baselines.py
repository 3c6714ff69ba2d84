"""Reading an existing score, or a reader's call, as one number for each patient."""

import numpy as np
import pandas as pd

from cadsearch.arrays import POSITIVE, UNLABELLED, Labels
from cadsearch.data.layout import TableLayout
from cadsearch.data.parsing.gaps import GapCodes
from cadsearch.data.parsing.labels import read_labels
from cadsearch.data.parsing.levels import as_levels, number_in
from cadsearch.data.parsing.patients import Patients
from cadsearch.data.parsing.table import TextColumn
from cadsearch.errors import InputError
from cadsearch.metrics.ranking import auc

_CALLS = TableLayout(
    positive="1,true,yes,positive,malignant,abnormal,suspicious,recall,review",
    negative="0,false,no,negative,benign,normal,no recall,clear",
)


def read_baseline(
    column: TextColumn, patients: Patients, labels: Labels, layout: TableLayout, gaps: GapCodes
) -> np.ndarray:
    """Each patient's worst value as text, or "". A call is 1 or 0."""
    column, _ = as_levels(column, gaps.at(column.position))
    numbers = [number_in(value) if value else np.nan for value in column.values]
    if None in numbers:
        calls = _calls(column, layout, gaps, column.values[numbers.index(None)])
        by_row = np.where(calls == UNLABELLED, np.nan, calls)
    else:
        by_row = np.array(numbers)[column.codes]
    rows = pd.Series(by_row).groupby(patients.of_row)
    worst = _worse(rows.max(), rows.min(), labels).astype("string").fillna("")
    return np.asarray(worst.str.removesuffix(".0"), object)


def _worse(highest: pd.Series, lowest: pd.Series, labels: Labels) -> pd.Series:
    """The extreme that tells the sick better. Of a chance of survival, it is the lowest."""
    known = highest.notna().to_numpy() & (labels != UNLABELLED)
    is_positive = labels[known] == POSITIVE
    if is_positive.all() or not is_positive.any():
        return highest
    rising, falling = (auc(is_positive, each.to_numpy()[known]) for each in (highest, -lowest))
    return lowest if falling > rising else highest


def _calls(column: TextColumn, layout: TableLayout, gaps: GapCodes, word: str) -> np.ndarray:
    for words in (_CALLS, layout):
        try:
            return read_labels(column, words, gaps)
        except InputError:
            continue
    raise column.error(
        column.first_row(word),
        "a baseline holds numbers, or calls such as yes and no, or the label's own words. Write "
        "grades as numbers, or declare a gap with --missing-values.",
    )
