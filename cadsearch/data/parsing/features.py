"""The feature columns of a table: numbers, categories, and those that are neither."""

import re
import shlex
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import compress

import numpy as np
import pyarrow as pa
from numpy.typing import DTypeLike

from cadsearch.arrays import Indices
from cadsearch.data.cohort import Category, Note, NoteKind
from cadsearch.data.parsing.meaning import cells_of
from cadsearch.data.parsing.numbers import (
    SEPARATOR_ADVICE,
    Numbers,
    NumberText,
    on_scale,
    read_numbers,
    require_one_decimal_mark,
)
from cadsearch.data.parsing.positions import Positions
from cadsearch.data.parsing.table import SourceTable, TextColumn, matching, shown
from cadsearch.data.parsing.values import (
    FLAG_WORDS,
    GROUPED,
    NUMBER_WORDS,
    WITH_UNIT,
    CellKind,
    are_dates,
    as_levels,
    encoded,
    has_long_numbers,
    has_stray_text,
    kind_of,
)
from cadsearch.data.roles import Column
from cadsearch.errors import InputError, listed

# No flag could make these worth learning from.
_LEFT_OUT = (CellKind.CONSTANT, CellKind.DATE, CellKind.PATH)

_MOST_SHOWN = 30
_HEAD_ROWS = 2_000

# Notes on values, each with a place for the columns that it is about.
_LIMITS = "Values given as below or above a limit are read as the limit: {}."
_RESPELLED = "Levels that differ by case or a final stop are read as one, in {}."
_PERCENT = "Percentages are read on the scale of the other numbers, or else as shares of 1, in {}."
_OVERFLOWS = "Values beyond ±3.4e38, which count as infinite: {}."
_CODES = (
    "Numbers with leading zeros, or with more digits than are kept, are read as quantities, in {}. "
    "If they are codes, name the column in --categorical."
)


@dataclass(frozen=True, eq=False)
class Features:
    """The features of a table: their names, values, categories and units, and notes on them."""

    names: tuple[str, ...]
    values: np.ndarray
    categories: tuple[Category, ...]
    units: tuple[tuple[str, str], ...]
    notes: tuple[Note, ...]


class FeatureReader:
    """A reader of feature columns. Those of text are settled last, once empty rows are known."""

    def __init__(
        self, table: SourceTable, positions: Positions, patients: Indices, precision: DTypeLike
    ) -> None:
        self._table = table
        self._positions = positions
        self._patients = patients  # of each row
        self._values = np.full((len(patients), len(positions.features)), np.nan, precision, "F")
        self._columns = dict(zip(positions.features, self._values.T, strict=True))
        self._levels: dict[str, TextColumn] = {}
        self._unused: dict[str, CellKind] = {}
        self._first_words: dict[int, tuple[int, str]] = {}
        self._number_texts: list[NumberText] = []
        self._units: dict[str, str] = {}
        self._noted: dict[str, list[str]] = defaultdict(list)

    def read(self) -> Features:
        positions = self._positions
        with np.errstate(over="ignore"):  # what overflows is counted
            for name, position in positions.features.items():
                self._read_column(name, position)
        unused = self._unused | self._text_that_is_no_category()
        if any(kind not in _LEFT_OUT for kind in unused.values()):
            kinds = {at: unused[name] for name, at in positions.features.items() if name in unused}
            raise _refusal(self._table, positions, kinds, self._first_words)
        require_one_decimal_mark(
            self._table,
            self._number_texts,
            is_open=positions.is_open,
            is_literal=positions.model.is_literal,
        )
        categories = []
        for name in (name for name in self._levels if name not in unused):
            category, self._columns[name][:] = encoded(name, self._levels[name])
            categories.append(category)
        is_used = [name not in unused for name in self._columns]
        values = np.ascontiguousarray(self._values[:, is_used] if unused else self._values)
        names = tuple(compress(self._columns, is_used))
        units = tuple(self._units.items())
        return Features(names, values, tuple(categories), units, tuple(self._notes(unused)))

    def _read_column(self, name: str, position: int) -> None:
        table = self._table
        positions = self._positions
        gaps = positions.gaps.at(position)
        wanted = positions.model.features.get(name)
        cells = cells_of(table, position, gaps, wanted, is_literal=positions.model.is_literal)
        if position in positions.categorical:
            self._keep_levels(name, TextColumn.of(table, position, cells))
            return
        numbers = read_numbers(table, position, cells, gaps, _number_words(wanted))
        if numbers.text and (kind := self._kind_of_text(numbers, numbers.text)):
            if kind is CellKind.CATEGORY:
                self._keep_levels(name, numbers.text)
            else:
                self._unused[name] = kind
        elif positions.is_open and are_dates(name, numbers.values):
            self._unused[name] = CellKind.DATE
        elif positions.is_open and self._are_codes(name, cells, numbers):
            self._keep_levels(name, TextColumn.of(table, position, cells))
        else:
            self._keep_numbers(name, position, numbers, wanted)
            if numbers.marks:
                usual_size = 10.0**wanted.magnitude if wanted else 0.0
                text = NumberText(position, cells, numbers.marks, self._columns[name], usual_size)
                self._number_texts.append(text)

    def _kind_of_text(self, numbers: Numbers, text: TextColumn) -> CellKind | None:
        """Whether the cells are levels or numbers with stray words, if any cell is a word."""
        is_open = self._positions.is_open
        plain = numbers.values[numbers.is_plain]
        is_word = numbers.is_word
        if is_open and np.isnan(plain).all():  # then <40 and >60 are bands
            is_word = is_word | numbers.is_limit
        if not is_word.any():
            return None
        row = int(np.argmax(is_word))
        self._first_words[text.position] = row, text.values[text.codes[row]]
        counts = np.bincount(text.codes, ~numbers.is_plain).tolist()
        words = {word: count for word, count in zip(text.values, counts, strict=True) if count}
        are_names = self._table.columns[text.position].is_nominal and not has_long_numbers(plain)
        if is_open and (are_names or not has_stray_text(plain, words)):
            return CellKind.CATEGORY
        return CellKind.STRAY

    def _are_codes(self, name: str, cells: pa.ChunkedArray, numbers: Numbers) -> bool:
        """Whether they are a few whole numbers that single precision would merge."""
        values = numbers.values
        # The first rows of a column of codes will show its leading zeros.
        if numbers.marks and matching(cells[:_HEAD_ROWS], "^0+[1-9]").any():
            self._noted[_CODES].append(repr(name))
        elif has_long_numbers(values) and np.array_equal(values, values.round(), equal_nan=True):
            distinct = np.unique(values[np.abs(values) < 1e19])
            merged = len(distinct) - len(np.unique(distinct.astype(np.float32)))
            levels = TextColumn.of(self._table, self._positions.features[name], cells)
            if merged and kind_of(levels, self._patients, np.isfinite(values)) is CellKind.CATEGORY:
                return True
            if 10 * merged > len(distinct):
                self._noted[_CODES].append(repr(name))
        return False

    def _keep_levels(self, name: str, text: TextColumn) -> None:
        known = self._positions.model.levels.get(name, ())
        gaps = self._positions.gaps.at(text.position)
        self._levels[name], had_others = as_levels(text, gaps, known)
        if had_others:
            self._noted[_RESPELLED].append(repr(name))

    def _keep_numbers(
        self, name: str, position: int, numbers: Numbers, wanted: Column | None
    ) -> None:
        is_literal = self._positions.model.is_literal
        values, unit = on_scale(self._table, position, numbers, wanted, is_literal=is_literal)
        if numbers.text and (count := np.count_nonzero(numbers.is_limit)):
            self._noted[_LIMITS].append(f"{count:,} in {name!r}")
        if numbers.text and numbers.is_percent.any():
            self._noted[_PERCENT].append(repr(name))
        if unit:
            self._units[name] = unit
        kept = self._columns[name]
        kept[:] = values
        infinite = np.count_nonzero(np.isinf(kept))
        if infinite and (count := infinite - np.isinf(values).sum()):
            self._noted[_OVERFLOWS].append(f"{count:,} in {name!r}")

    def _text_that_is_no_category(self) -> dict[str, CellKind]:
        """The columns of words that cannot be learnt from, and that no flag made categories."""
        features = self._positions.features
        asked = [name for name in self._levels if features[name] in self._first_words]
        if not asked:
            return {}
        has_values = ~np.isnan(self._values).all(axis=1)
        for column in self._levels.values():
            has_values |= column.where(bool)[column.codes]
        kinds = {name: kind_of(self._levels[name], self._patients, has_values) for name in asked}
        return {name: kind for name, kind in kinds.items() if kind is not CellKind.CATEGORY}

    def _notes(self, unused: Mapping[str, CellKind]) -> Iterator[Note]:
        for kind in _LEFT_OUT if unused else ():
            if names := [repr(name) for name in self._columns if unused.get(name) is kind]:
                text = f"Columns of {kind.value} are no features, and are left out"
                yield Note(NoteKind.COLUMNS, f"{text}: {listed(names)}.")
        left_out = set(map(repr, unused))
        for text, columns in self._noted.items():
            if names := [name for name in columns if name not in left_out]:
                yield Note(NoteKind.VALUES, text.format(listed(names)))


def _number_words(wanted: Column | None) -> dict[str, float]:
    """The words that stand for numbers. To a model that learnt 1 and 2, yes may be either."""
    if wanted is None:
        return NUMBER_WORDS
    return FLAG_WORDS if wanted.is_flag else {"none": np.nan}


def _refusal(
    table: SourceTable,
    positions: Positions,
    columns: Mapping[int, CellKind],
    first_words: Mapping[int, tuple[int, str]],
) -> InputError:
    """The error for a table with columns that cannot be features.

    ``columns`` has all of them, including those that alone would not stop the reading.
    """
    stray = {at: first_words[at] for at, kind in columns.items() if kind is CellKind.STRAY}
    lines = [
        f"{table.place(row, position)}: {shown(word)} is not a number."
        for position, (row, word) in list(stray.items())[:_MOST_SHOWN]
    ]
    if len(stray) > _MOST_SHOWN:
        lines.append(f"So it is in {len(stray) - _MOST_SHOWN:,} more columns.")
    if stray:
        lines[-1] += f" {_advice([word for _, word in stray.values()], positions.is_open)}"
    for kind in (CellKind.ID, CellKind.FREE_TEXT, CellKind.DATE, CellKind.PATH):
        if names := [table.flag_value(at) for at in columns if columns[at] is kind]:
            lines.append(
                f"{table.source} has columns of {kind.value}: {listed(names, _MOST_SHOWN)}."
            )
    if positions.is_open:
        lines += _ways_out(table, positions, columns)
    return InputError("\n".join(lines))


def _advice(words: list[str], is_open: bool) -> str:
    if not is_open and any(word.casefold() in FLAG_WORDS for word in words):
        return (
            "The model learnt other numbers than 0 and 1 there, and cannot tell which of them a "
            "word stands for. Write the codes that its training file had."
        )
    if any(map(GROUPED.fullmatch, words)):
        return SEPARATOR_ADVICE
    if any(map(WITH_UNIT.fullmatch, words)):
        return "Correct it, and save numbers without their units."
    codes = [word for word in dict.fromkeys(words) if not re.search(r"[\d,=\n]", word)]
    if not codes:
        return "Correct it, or leave it empty if it is missing."
    flag = f"--missing-values {shlex.quote(','.join(codes))}"
    remedy = "Correct it" if is_open else "Write the number that the model's training file had"
    return f"{remedy}, or if it means missing, leave it empty or add {flag}."


def _ways_out(
    table: SourceTable, positions: Positions, columns: Mapping[int, CellKind]
) -> Iterator[str]:
    blocking = [position for position, kind in columns.items() if kind is not CellKind.CONSTANT]
    yield (
        "Name a column of categories with --categorical, and one to keep unlearnt with --keep. To "
        f"go on without {'them' if len(blocking) > 1 else 'it'}, add: {_ignoring(table, blocking)}"
    )
    # Exports name their bookkeeping alike, and some of it is numbers, which nothing would refuse.
    unused = set(columns)
    starts = (re.match(r"[^\W_]+[_. ]", table.names[position]) for position in blocking)
    for prefix in dict.fromkeys(start[0] for start in starts if start and not table.numbered):
        family = set(table.find_all(f"{prefix}*")) & set(positions.features.values())
        if 0 < 2 * len(family - unused) < len(family):
            others = _ignoring(table, (n for n in blocking if n not in family), f"{prefix}*")
            names = listed([table.flag_value(position) for position in sorted(family - unused)])
            yield f"That leaves {names} as features. To drop those too, add instead: {others}"


def _ignoring(table: SourceTable, positions: Iterable[int], *patterns: str) -> str:
    # A comma would part the name in two, so a wildcard stands for it.
    names = [str(n + 1) if table.numbered else table.names[n].replace(",", "?") for n in positions]
    return f"--ignore {shlex.quote(','.join([*names, *patterns]))}"
