"""Whose each row is, and at which visit or on which date."""

import re
import unicodedata
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Final

import numpy as np
import pandas as pd

from cadsearch.arrays import NEGATIVE, POSITIVE, UNLABELLED, Floats, Indices, Labels
from cadsearch.data.cohort import Note, NoteKind, level_key
from cadsearch.data.parsing.table import TextColumn, is_blank, restore, shown
from cadsearch.data.parsing.values import DATE, code_key, number_in
from cadsearch.data.visits import UNDATED, Visits
from cadsearch.errors import InputError, listed

_FLOAT_SPELLING: Final = re.compile(r"\d+[.,]0+|\d([.,]\d+)?[eE]\+\d{1,3}")
_FEWEST_LOST: Final = 3
_VISITS_ADVICE: Final = " If they come back, name their visits with --visit-column."
_NOT_PATIENTS: Final = frozenset(
    {"total", "totals", "grand total", "sum", "mean", "average", "#n/a", "#ref!", "#value!"}
)
SPLIT_WORDS: Final = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation"), "val"),
    **dict.fromkeys(("test", "testing", "holdout", "hold-out"), "test"),
    "": "",
}

Refusal = Callable[[str, str], Exception]  # from a cell and what is wrong with it

_COUNT: Final = re.compile(r"-?\d{1,5}|\d{5}\.\d+")  # years, or days since some day, as in Excel
_TIME: Final = re.compile(r"[T\s:]\s*\d\d?:\d\d.*")
_CLOCK: Final = re.compile(r"(?:^|[T\s:]\s*)(\d\d?:\d\d.*)")
_UNBROKEN: Final = re.compile(r"^(\d{4})(\d\d)(\d\d)$")
_FORMS: Final = (
    *("%Y-%m-%d", "%d-%m-%Y", "%m-%d-%Y", "%d-%m-%y", "%m-%d-%y", "%y-%m-%d", "%Y-%m", "%m-%Y"),
    *("%d-%b-%Y", "%d-%b-%y", "%b-%d-%Y", "%Y-%b-%d", "%b-%Y"),
)
_DATES_REMEDY: Final = "Save all the dates as YYYY-MM-DD."

# As Week 12, 6 months and REDCap's visit_2_arm_1 are.
_NUMBERED: Final = re.compile(
    r"(?P<before>(?:[^\W\d]|\s)*?)[\s_]*(?P<number>[-+]?\d+(?:[.,]\d+)?(?:e[-+]?\d+)?)"
    r"[\s_]*(?P<after>(?:[^\W\d]|\s)*?)s?(?:_arm_\d+)?"
)
# The first and the last days of databases, spreadsheets and statistical programs.
_NO_YEAR: Final = "(000[01]|1582|1753|1800|1899|1900|2099|2999|9999)"
_NO_DATE: Final = re.compile(
    rf"({_NO_YEAR}[-/.]\d\d?[-/.]\d|\d\d?([-/.]\d\d?[-/.]|\W?[a-z]{{3}}\W?){_NO_YEAR}).*"
    "|19000101|99991231|9{5}|9{8}",
    re.IGNORECASE,
)
_BEFORE_ALL_TIMES: Final = -np.inf

# By a date's shape and full width: the form that sorts as a number, and then those that do not.
_DATES_IN_DIGITS: Final = {
    (r"\d{7,8}", 8): ["%Y%m%d", "%d%m%Y", "%m%d%Y"],
    (r"\d{5,6}", 6): ["%Y%m", "%d%m%y", "%m%d%y", "%m%Y"],
    (r"\d\d?\.\d{4}", 7): ["%Y.%m", "%m.%Y"],
}


@dataclass(frozen=True, eq=False)
class Patients:
    """The patients' ids, and each row's position among them."""

    ids: list[str]
    of_row: Indices

    @classmethod
    def named_in(cls, column: TextColumn) -> "Patients":
        column = clean_ids(column)
        if "" in column.values:
            problem = "the patient id is empty. Fill it in on every row, or remove the row."
            raise column.refusal("", problem)
        for word in (value for value in column.values if value.casefold() in _NOT_PATIENTS):
            problem = f"{word!r} looks like a summary row or a failed formula, not a patient."
            raise column.refusal(word, f"{problem} Remove or correct the row.")
        return cls(column.values, column.codes)

    def labels(self, column: TextColumn, candidates: Labels) -> Labels:
        """Each patient's label: positive if any candidate is, negative if all are, else unknown.

        Labels that stand on one of a patient's rows, as REDCap writes them, are refused. Taken as
        the rows' own, they would leave the healthy with several rows unknown.
        """
        labels = np.full(len(self.ids), NEGATIVE, np.int8)
        labels[self.of_row[candidates == UNLABELLED]] = UNLABELLED
        labels[self.of_row[candidates == POSITIVE]] = POSITIVE
        told = np.bincount(self.of_row, candidates != UNLABELLED)
        is_lost = (labels == UNLABELLED) & (told > 0)
        if np.count_nonzero(is_lost) >= _FEWEST_LOST and told.max() == 1:
            flag = f"--patient-label-column {column.table.flag_value(column.position)}"
            raise column.error(
                int(np.argmax(is_lost[self.of_row] & (candidates == UNLABELLED))),
                f"{is_lost.sum():,} patients are negative on some rows and have no label on "
                f"others. If the label is the patient's, pass {flag}. If those patients' labels "
                "are unknown, leave all their rows empty.",
            )
        return labels

    def stated_labels(self, column: TextColumn, stated: Labels, candidates: Labels) -> Labels:
        """The labels in a patient label column. A positive candidate fills in an empty one."""
        labels = self._agreed(column, stated, UNLABELLED, "labels", _VISITS_ADVICE).astype(np.int8)
        clash = (candidates == POSITIVE) & (labels[self.of_row] == NEGATIVE)
        if clash.any():
            problem = "the patient is labelled negative, but this candidate is positive."
            raise column.error(int(np.argmax(clash)), f"{problem} Correct one of the two labels.")
        labels[self.of_row[candidates == POSITIVE]] = POSITIVE
        return labels

    def kept_values(self, column: TextColumn) -> np.ndarray:
        """Each patient's one value in a column, or "". It need not be repeated on every row."""
        return self._values(column, "values in this kept column", _VISITS_ADVICE)

    def _values(self, column: TextColumn, what: str, advice: str = "") -> np.ndarray:
        column = column.as_typed()
        blank = column.values.index("") if "" in column.values else len(column.values)
        codes = self._agreed(column, column.codes, blank, what, advice)
        return np.array([*column.values, ""], object)[codes]

    def splits(self, column: TextColumn, notes: list[Note]) -> np.ndarray:
        """``train``, ``val`` or ``test`` for each patient. One in both of the first trains."""
        column = column.respelled(lambda text: "" if is_blank(text) else text.casefold())
        for value in column.values:
            if value not in SPLIT_WORDS:
                advice = "Correct it, or pass --ignore split."
                raise column.refusal(value, f"{shown(value)} is not train, val or test. {advice}")
        parts = column.respelled(SPLIT_WORDS.__getitem__)
        sides = self._values(parts.respelled(lambda part: part.replace("val", "train")), "splits")
        trains = np.zeros(len(self.ids), bool)
        trains[self.of_row[np.array(parts.values)[parts.codes] == "train"]] = True
        if unassigned := (sides == "").sum():
            text = f"Patients with an empty split, who count as train: {unassigned:,}."
            notes.append(Note(NoteKind.PATIENTS, text))
        return np.select([sides == "test", trains | (sides == "")], ["test", "train"], "val")

    def _agreed(
        self, column: TextColumn, codes: np.ndarray, blank: int, what: str, advice: str
    ) -> Indices:
        """Each patient's one code other than ``blank``. Two different ones are refused."""
        filled = np.flatnonzero(codes != blank)
        patients, firsts = np.unique(self.of_row[filled], return_index=True)
        agreed = np.full(len(self.ids), blank, np.intp)
        agreed[patients] = codes[filled[firsts]]
        clashes = filled[codes[filled] != agreed[self.of_row[filled]]]
        if len(clashes):
            row = clashes[0]
            first = filled[np.argmax(self.of_row[filled] == self.of_row[row])]
            raise column.error(
                row,
                f"this contradicts {column.table.row_name(first)}: one patient has "
                f"two {what}. Make all of the patient's rows agree.{advice}",
            )
        return agreed


def clean_ids(column: TextColumn) -> TextColumn:
    """The ids as typed, but with whole numbers restored that a program wrote as 7.0 or 7.00e+00."""
    # é is one character or two, by the system on which it was typed.
    column = column.respelled(lambda text: unicodedata.normalize("NFC", restore(text)))
    whole = {}
    for value in filter(_FLOAT_SPELLING.fullmatch, column.values):
        number = Decimal(value.replace(",", "."))
        if int(number.as_tuple().exponent) > 0 or number >= 2**53:
            raise column.refusal(
                value,
                f"the id {shown(value)} has been rounded as a number, which can merge patients. "
                "Export the ids again, as text.",
            )
        if number == int(number):
            whole[value] = str(int(number))

    spellings = {value: value for value in column.values if whole}
    for value, plain in whole.items():
        other = spellings.setdefault(plain, value)
        if other != value:
            problem = f"the ids {shown(value)} and {shown(other)} may be one. Spell them alike."
            raise column.refusal(value, problem)
    # Among ids such as 7.1 and 7.2, the id 7.0 is no whole number.
    if whole and all(value in whole or value.isdecimal() or not value for value in column.values):
        return column.respelled(lambda value: whole.get(value, value))
    return column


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
        raise refusal(
            cell, f"{shown(cell)} is not a date in the form of the others. {_DATES_REMEDY}"
        )
    for other in readings:
        if not (other.hasnans or other.equals(best)):
            at = int((other != best).argmax())
            cell = filled.iloc[at]
            days = (best.iloc[at], other.iloc[at])
            meanings = " or ".join(f"{day.day} {day:%B %Y}" for day in days)
            problem = f"{shown(cell)} may be {meanings}, and no other date shows which."
            raise refusal(cell, f"{problem} {_DATES_REMEDY}")
    return best.reindex(everything.index)


def read_moments(cells: Sequence[str], refusal: Refusal) -> Floats:
    """Dates, times of day, or both, as days since 1970. No cell may be empty."""
    parts = pd.DataFrame(list(map(_day_and_clock, cells)), dtype=object)
    day_codes, days = pd.factorize(parts[0])
    clock_codes, clocks = pd.factorize(parts[1])

    def refuse_day(day: str, problem: str) -> Exception:
        return refusal(cells[int(np.argmax(parts[0] == day))], problem)

    def in_days(moments: pd.Series) -> Floats:
        return np.asarray((moments - pd.Timestamp(0)) / pd.Timedelta(days=1), float)

    dates = read_dates(list(days), refuse_day)
    on_first_day = pd.Series([f"1970-01-01 {clock}" for clock in clocks])
    times = pd.to_datetime(on_first_day, format="mixed", utc=True, errors="coerce")
    whole = in_days(dates) if dates.dtype.kind == "M" else dates.fillna(0).to_numpy(float)
    moments = whole[day_codes] + in_days(times.dt.tz_localize(None))[clock_codes]
    for cell in np.array(cells, object)[np.isnan(moments)]:
        raise refusal(cell, f"{shown(cell)} is not a date and a time. {_DATES_REMEDY}")
    return np.asarray(moments)


def known_dates(column: TextColumn, gap_codes: Collection[str], unknown: str = "") -> TextColumn:
    """The column with ``unknown`` for each cell that only stands in for a date, as 9999-12-31."""
    is_gap = column.where(lambda cell: gap_codes and code_key(cell) in gap_codes)
    is_far = column.where(_NO_DATE.fullmatch)
    # Times of day are often given one such day, and a count of minutes may well reach 99999.
    largest = max((number_in(cell) or 0 for cell in np.array(column.values)[~is_far]), default=0)
    if not (is_far | column.where(is_blank)).all() and not 60_000 < largest < 19e6:
        is_gap |= is_far
    gaps = set(np.array(column.values)[is_gap])
    return column.respelled(lambda cell: unknown if cell in gaps else cell)


def first_dates(column: TextColumn, patients: Patients) -> tuple[TextColumn, int]:
    """The column with each patient's first date in all their rows, and how many have several."""
    dates = read_dates(column.values, column.refusal)
    by_patient = dates.iloc[column.codes].groupby(patients.of_row)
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
    dated = list(np.array(column.values, object)[is_dated])
    times = np.full(len(is_dated), _BEFORE_ALL_TIMES)
    times[is_dated], named = _placed(dated, _stored_order(column, learnt), bool(learnt), refusal)
    times = times[column.codes]
    order = np.lexsort((times, persons.of_row))
    by_time = times[order]
    by_person = persons.of_row[order]
    starts = np.r_[True, (by_time[1:] != by_time[:-1]) | (by_person[1:] != by_person[:-1])]
    of_row = np.empty(len(order), np.intp)
    firsts = order[starts]
    of_row[order] = np.cumsum(starts) - 1
    name = column.table.names[column.position]
    visits = Visits(
        by_person[starts], name, column.cells()[firsts], times[firsts], tuple(named.items())
    )
    is_unplaced = (visits.times == _BEFORE_ALL_TIMES) & ~visits.is_latest
    if is_unplaced.any():
        problem = (
            f"only a patient's sole visit may be {UNDATED} or unknown. Give this one its date."
        )
        raise column.error(firsts[np.argmax(is_unplaced)], problem)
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
    unplaced = [cell for cell in cells if level_key(cell) not in order]
    if not is_learnt or None not in map(number_in, cells):
        try:
            return _times(cells, refusal), {}
        except InputError:
            if not order:
                raise
    for cell in unplaced:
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
                raise refusal(cells[0], f"{problem} {_DATES_REMEDY}")
