"""A column of dates, in whichever one form all of its cells can be read."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Final

import numpy as np
import pandas as pd

from cadsearch.data.parsing.assembly import Contents
from cadsearch.data.parsing.cells import is_blank, shown
from cadsearch.data.parsing.patients import clean_ids
from cadsearch.data.parsing.roles import PATIENT_ID
from cadsearch.errors import InputError

Refusal = Callable[[str, str], InputError]  # from a cell and what is wrong with it

_COUNT: Final = re.compile(r"-?\d{1,5}|\d{5}\.\d+")  # years, or days since some day, as in Excel
_TIME: Final = re.compile(r"[T\s:]\s*\d\d?:\d\d.*")
_UNBROKEN: Final = re.compile(r"^(\d{4})(\d\d)(\d\d)$")
_FORMS: Final = (
    *("%Y-%m-%d", "%d-%m-%Y", "%m-%d-%Y", "%d-%m-%y", "%m-%d-%y", "%y-%m-%d", "%Y-%m", "%m-%Y"),
    *("%d-%b-%Y", "%d-%b-%y", "%b-%d-%Y", "%Y-%b-%d", "%b-%Y"),
)
_REMEDY: Final = "Save all the dates as YYYY-MM-DD."


def read_dates(cells: Sequence[str], refusal: Refusal) -> pd.Series:
    """Days, or plain numbers where the column counts time, and null for an empty cell."""
    everything = pd.Series(cells, dtype=object)
    filled = everything[[not is_blank(cell) for cell in cells]]
    if all(map(_COUNT.fullmatch, filled)):
        return filled.astype(float).reindex(everything.index)
    plain = filled.map(_plain)
    readings = [pd.to_datetime(plain, format=form, errors="coerce") for form in _FORMS]
    best = max(readings, key=pd.Series.count)
    if best.hasnans:
        cell = filled[best.isna()].iloc[0]
        raise refusal(cell, f"{shown(cell)} is not a date in the form of the others. {_REMEDY}")
    for other in readings:
        if not (other.hasnans or other.equals(best)):
            at = int((other != best).argmax())
            cell, days = filled.iloc[at], (best.iloc[at], other.iloc[at])
            meanings = " or ".join(f"{day.day} {day:%B %Y}" for day in days)
            problem = f"{shown(cell)} may be {meanings}, and no other date shows which."
            raise refusal(cell, f"{problem} {_REMEDY}")
    return best.reindex(everything.index)


def with_first_dates(contents: Contents, name: str) -> Contents:
    """The contents with each patient's first date in all their rows of the kept column ``name``."""
    column = contents.kept[name]
    dates = read_dates(column.values, lambda cell, why: column.error(column.first_row(cell), why))
    ids = contents.special.get(PATIENT_ID)
    patients = clean_ids(ids).codes if ids else np.arange(len(column.codes))
    by_patient = dates.iloc[column.codes].groupby(patients)
    codes, firsts = pd.factorize(by_patient.transform("min"), use_na_sentinel=False)
    values = ["" if pd.isna(first) else _written(first) for first in firsts]
    notes = contents.notes
    if returning := (by_patient.nunique() > 1).sum():
        notes += (f"{returning:,} patients have several dates in {name!r}. The first one counts.",)
    kept = contents.kept | {name: replace(column, values=values, codes=codes)}
    return replace(contents, kept=kept, notes=notes)


def _plain(cell: str) -> str:
    """A date without its time, with dashes between its parts and a month's name cut short."""
    day = _UNBROKEN.sub(r"\1-\2-\3", _TIME.sub("", cell))
    return "-".join(p if p.isdecimal() else p[:3] for p in re.findall(r"\d+|[^\W\d]+", day))


def _written(date: pd.Timestamp | float) -> str:
    return str(date.date()) if isinstance(date, pd.Timestamp) else f"{date:.12g}"
