"""Dates and times of day, read in the one form that fits a whole column."""

import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from typing import Final

import numpy as np
import pandas as pd

from cadsearch.arrays import Floats, Indices
from cadsearch.data.parsing.table import TextColumn, is_blank, shown
from cadsearch.data.parsing.values import code_key, number_in

Refusal = Callable[[str, str], Exception]  # from a cell and what is wrong with it

_COUNT: Final = re.compile(r"-?\d{1,5}|\d{5}\.\d+")  # years, or days since some day, as in Excel
_TIME: Final = re.compile(r"[T\s:]\s*\d\d?:\d\d.*")
_CLOCK: Final = re.compile(r"(?:^|[T\s:]\s*)(\d\d?:\d\d.*)")
_UNBROKEN: Final = re.compile(r"^(\d{4})(\d\d)(\d\d)$")
_FORMS: Final = (
    *("%Y-%m-%d", "%d-%m-%Y", "%m-%d-%Y", "%d-%m-%y", "%m-%d-%y", "%y-%m-%d", "%Y-%m", "%m-%Y"),
    *("%d-%b-%Y", "%d-%b-%y", "%b-%d-%Y", "%Y-%b-%d", "%b-%Y"),
)
_FIELDS: Final = {"%Y": r"\d{4}", "%b": r"\w{3}"}  # any other has one or two digits
_SHAPES: Final = {
    form: "-".join(_FIELDS.get(field, r"\d\d?") for field in form.split("-")) for form in _FORMS
}
DATES_REMEDY: Final = "Save all the dates as YYYY-MM-DD."

# The first and the last days of databases, spreadsheets and statistical programs.
_NO_YEAR: Final = "(000[01]|1582|1753|1800|1899|1900|2099|2999|9999)"
_NO_DATE: Final = re.compile(
    rf"({_NO_YEAR}[-/.]\d\d?[-/.]\d|\d\d?([-/.]\d\d?[-/.]|\W?[a-z]{{3}}\W?){_NO_YEAR}).*"
    "|19000101|99991231|9{5}|9{8}",
    re.IGNORECASE,
)


def read_dates(cells: Sequence[str], refusal: Refusal) -> pd.Series:
    """Days, or plain numbers where the column counts time, and null for an empty cell."""
    return pd.Series(_days(cells, refusal))


def _days(cells: Sequence[str], refusal: Refusal) -> np.ndarray:
    cells = ["" if is_blank(cell) else cell for cell in cells]
    if all(map(_COUNT.fullmatch, filter(None, cells))):
        return np.array([float(cell or "nan") for cell in cells])
    is_filled = np.array(list(map(bool, cells)))
    plain = list(map(_plain, cells))
    lines = "\n".join(plain)
    forms = [form for form in _FORMS if re.search(f"(?m)^{_SHAPES[form]}$", lines)] or _FORMS[:1]
    readings = [pd.to_datetime(plain, format=form, errors="coerce").to_numpy() for form in forms]
    best, *others = sorted(readings, key=lambda days: np.isnat(days).sum())
    for at in np.flatnonzero(np.isnat(best) & is_filled):
        problem = f"{shown(cells[at])} is not a date in the form of the others."
        raise refusal(cells[at], f"{problem} {DATES_REMEDY}")
    for other in (days for days in others if not np.isnat(days[is_filled]).any()):
        for at in np.flatnonzero((other != best) & is_filled):
            days = map(pd.Timestamp, (best[at], other[at]))
            meanings = " or ".join(f"{day.day} {day:%B %Y}" for day in days)
            problem = f"{shown(cells[at])} may be {meanings}, and no other date shows which."
            raise refusal(cells[at], f"{problem} {DATES_REMEDY}")
    return best


def read_moments(cells: Sequence[str], refusal: Refusal) -> Floats:
    """Dates, times of day, or both, as days since 1970. No cell may be empty."""
    day_of_cell, clock_of_cell = np.array(list(map(_day_and_clock, cells)), object).T
    day_codes, days = pd.factorize(day_of_cell)
    dates = _days(list(days), lambda day, why: refusal(cells[list(day_of_cell).index(day)], why))
    moments = (_in_days(dates) if dates.dtype.kind == "M" else np.nan_to_num(dates))[day_codes]
    if any(clock_of_cell):
        clock_codes, clocks = pd.factorize(clock_of_cell)
        times = pd.to_datetime("1970-01-01 " + clocks, format="mixed", utc=True, errors="coerce")
        moments += _in_days(times.tz_localize(None).to_numpy())[clock_codes]
    for at in np.flatnonzero(np.isnan(moments)).tolist():
        raise refusal(cells[at], f"{shown(cells[at])} is not a date and a time. {DATES_REMEDY}")
    return np.asarray(moments)


def _in_days(moments: np.ndarray) -> Floats:
    return np.asarray((moments - np.datetime64("1970")) / np.timedelta64(1, "D"))


def known_dates(column: TextColumn, gap_codes: Collection[str], unknown: str = "") -> TextColumn:
    """The column with ``unknown`` for each cell that only stands in for a date, as 9999-12-31."""
    gaps = {cell for cell in column.values if gap_codes and code_key(cell) in gap_codes}
    far = set(filter(_NO_DATE.fullmatch, column.values))
    others = [cell for cell in column.values if far and cell not in far and not is_blank(cell)]
    # Times of day are often given one such day, and a count of minutes may well reach 99999.
    if others and not 60_000 < max(number_in(cell) or 0 for cell in others) < 19e6:
        gaps |= far
    return column.respelled(lambda cell: unknown if cell in gaps else cell)


def first_dates(column: TextColumn, patients: Indices) -> tuple[TextColumn, int]:
    """The column with each patient's first date in all their rows, and how many have several."""
    dates = read_dates(column.values, column.refusal)
    by_patient = dates.iloc[column.codes].groupby(patients)
    codes, firsts = pd.factorize(by_patient.transform("min"), use_na_sentinel=False)
    values = ["" if pd.isna(first) else _written(first) for first in firsts]
    return replace(column, values=values, codes=codes), int((by_patient.nunique() > 1).sum())


def _day_and_clock(cell: str) -> tuple[str, str]:
    day, *clock = _CLOCK.split(cell, maxsplit=1)
    return day, clock[0] if clock else ""


def _plain(cell: str) -> str:
    """A date without its time, with dashes between its parts and a month's name cut short."""
    day = _UNBROKEN.sub(r"\1-\2-\3", _TIME.sub("", cell))
    return "-".join(p if p.isdecimal() else p[:3] for p in re.findall(r"\d+|[^\W\d]+", day))


def _written(date: pd.Timestamp | float) -> str:
    return str(date.date()) if isinstance(date, pd.Timestamp) else f"{date:.12g}"
