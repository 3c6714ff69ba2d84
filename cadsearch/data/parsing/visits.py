"""Which visit each row belongs to, and the order of a patient's visits."""

import re
from collections.abc import Mapping
from itertools import compress
from typing import Final

import numpy as np
import pandas as pd

from cadsearch.arrays import Floats
from cadsearch.data.cohort import level_key
from cadsearch.data.parsing.dates import DATES_REMEDY, Refusal, read_moments
from cadsearch.data.parsing.patients import Patients
from cadsearch.data.parsing.table import TextColumn, is_blank, restore, shown
from cadsearch.data.parsing.values import DATE, number_in
from cadsearch.data.visits import UNDATED, Visits
from cadsearch.errors import InputError, listed

# As Week 12, 6 months and REDCap's visit_2_arm_1 are.
_NUMBERED: Final = re.compile(
    r"(?P<before>(?:[^\W\d]|\s)*?)[\s_]*(?P<number>[-+]?\d+(?:[.,]\d+)?(?:e[-+]?\d+)?)"
    r"[\s_]*(?P<after>(?:[^\W\d]|\s)*?)s?(?:_arm_\d+)?"
)
_BEFORE_ALL_TIMES: Final = -np.inf

# By a date's shape and full width: the form that sorts as a number, and then those that do not.
_DATES_IN_DIGITS: Final = {
    (r"\d{7,8}", 8): ["%Y%m%d", "%d%m%Y", "%m%d%Y"],
    (r"\d{5,6}", 6): ["%Y%m", "%d%m%y", "%m%d%y", "%m%Y"],
    (r"\d\d?\.\d{4}", 7): ["%Y.%m", "%m.%Y"],
}


def read_visits(
    column: TextColumn, persons: Patients, learnt: Mapping[str, float]
) -> tuple[Patients, Visits]:
    """An entry for each visit of each person, in order of time.

    ``learnt`` has the order of named visits in the training of a model that is read for.
    """
    column = column.respelled(restore)
    refusal = column.refusal
    for cell in filter(is_blank, column.values):
        raise refusal(cell, "the visit is empty. Fill it in on every row, or remove the row.")
    is_dated = column.where(lambda cell: cell.casefold() != UNDATED)
    dated = list(compress(column.values, is_dated))
    times = np.full(len(is_dated), _BEFORE_ALL_TIMES)
    times[is_dated], named = _placed(dated, _stored_order(column, learnt), bool(learnt), refusal)
    times = times[column.codes]
    order = np.lexsort((times, persons.of_row))
    by_time = times[order]
    by_person = persons.of_row[order]
    starts = np.append(True, (by_time[1:] != by_time[:-1]) | (by_person[1:] != by_person[:-1]))
    of_row = np.empty(len(order), np.intp)
    firsts = order[starts]
    of_row[order] = np.cumsum(starts) - 1
    name = column.table.names[column.position]
    visits = Visits(
        by_person[starts], name, column.cells()[firsts], times[firsts], tuple(named.items())
    )
    for row in firsts[(visits.times == _BEFORE_ALL_TIMES) & ~visits.is_latest]:
        problem = f"only a patient's sole visit may be {UNDATED} or unknown."
        raise column.error(row, f"{problem} Give this one its date.")
    return Patients(list(np.array(persons.ids, object)[visits.persons]), of_row), visits


def _stored_order(column: TextColumn, learnt: Mapping[str, float]) -> dict[str, float]:
    """The order that a model knows, with what each file stores that does not contradict it."""
    order = dict(learnt)
    for part in column.table.columns[column.position].in_files:
        own = {level_key(name): float(number) for name, number in part.order.items()}
        if not order or {order[name] == own[name] for name in own.keys() & order.keys()} == {True}:
            order |= own
    return order


def _placed(
    cells: list[str], order: dict[str, float], is_learnt: bool, refusal: Refusal
) -> tuple[Floats, dict[str, float]]:
    """The visits' times, and the stored order if they come from that."""
    if not is_learnt or None not in map(number_in, cells):
        try:
            return _times(cells, refusal), {}
        except InputError:
            if not order:
                raise
    for cell in (cell for cell in cells if level_key(cell) not in order):
        names = listed(list(map(repr, sorted(order, key=order.__getitem__))), 10)
        raise refusal(cell, f"{shown(cell)} has no place among the visits {names}. Correct it.")
    return np.array([order[level_key(cell)] for cell in cells]), order


def _times(cells: list[str], refusal: Refusal) -> Floats:
    """The times of visits that are numbered or dated."""
    numbered = {cell: found for cell in cells if (found := _NUMBERED.fullmatch(cell.casefold()))}
    words = {cell: found["before"] + found["after"] for cell, found in numbered.items()}
    if len(numbered) == len(cells) and len(set(words.values())) <= 1:
        _require_plain_numbers(cells, refusal)
        _require_year_first(cells, refusal)
        return np.array([float(each["number"].replace(",", ".")) for each in numbered.values()])
    if any(map(DATE.fullmatch, cells)):
        return read_moments(cells, refusal)
    usual = pd.Series(words, dtype=object).mode().get(0)
    odd = next(cell for cell in cells if cell not in words or words[cell] != usual)
    raise refusal(
        odd,
        f"{shown(odd)} has no place in an order of visits. Give named visits numbers, all of one "
        "kind, or save their order: as value labels, or as an ordered category in Parquet.",
    )


def _require_plain_numbers(cells: list[str], refusal: Refusal) -> None:
    """Refuse numbers whose order hangs on what a hyphen, a comma or a point is taken for."""
    for cell in (cell for cell in cells if re.match(r"[^\W\d]+-", cell)):
        raise refusal(
            cell,
            f"in {shown(cell)} the hyphen may be a minus. Replace it with a space, or put a space "
            "before it if it is one.",
        )
    marked = [cell for cell in cells if re.search(r"[.,]", cell)]
    are_thousands = all(re.search(r"(?<!\d)[1-9]\d{0,2}[.,]\d{3}$", cell) for cell in marked)
    if are_thousands and 0 < len(marked) < len(cells):
        raise refusal(
            marked[0],
            f"{shown(marked[0])} may have a thousands separator. Remove it, or give every visit "
            "as many decimals.",
        )


def _require_year_first(cells: list[str], refusal: Refusal) -> None:
    """Refuse dates such as 31012020, which would be sorted as numbers and so by their day."""
    for (shape, width), forms in _DATES_IN_DIGITS.items():
        # Five digits throughout are a spreadsheet's count of days.
        if max(map(len, cells), default=0) > 5 and all(re.fullmatch(shape, x) for x in cells):
            padded = pd.Series(cells).str.zfill(width)
            dates = (pd.to_datetime(padded, format=form, errors="coerce") for form in forms)
            year_first, *others = (each.dt.year.between(1900, 2200).all() for each in dates)
            if any(others) and not year_first:
                problem = f"{shown(cells[0])} looks like a date that ends in its year."
                raise refusal(cells[0], f"{problem} {DATES_REMEDY}")
