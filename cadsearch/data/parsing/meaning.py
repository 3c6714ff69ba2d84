"""The one place where what a source says about a column is applied to its cells."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Mapping
from typing import Any, Final

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cadsearch.data.cohort import level_code
from cadsearch.data.parsing.table import SourceColumn, SourceTable, as_text, is_numeric
from cadsearch.data.parsing.values import FLAG_WORDS, code_key, number_in
from cadsearch.data.roles import SHARES, Column, ValueKind
from cadsearch.errors import InputError

_NOT_KNOWN: Final = (
    r"n\.?[adk]\.?|unk(nown)?|missing|refused|declined|do(es)?(n.?t| not)[ _]know"
    r"|not[ _](known|done|available|recorded|applicable|evaluated|reported|stated|sure)"
)
# A cell that may mean that its value is not known.
UNKNOWN: Final = re.compile(
    rf"{_NOT_KNOWN}|[-\u2013\u2014_*?.]{{2,}}|[_*\u2013\u2014]|-9+|#\w+[!?]|pending|\\n|\[.*\]"
    r"|un(sure|certain|clear)|indeterminate|equivocal"
)
# A value label that says so, as in "9. Don't know / refused".
_LABELS_UNKNOWN: Final = re.compile(
    r"(?<!\bno )(?<!\bnone )(?<!\bnon.)(?<!\bnot )"  # No missing teeth
    rf"\b({_NOT_KNOWN}|dk|n/a|refusal|inapplicable|unsure|undetermined|invalid|skipped|prefer not"
    r"|no (answer|response|data|information|result)|(can.?t|cannot|unable to) (re(member|call)|say"
    r"|assess|determine)|not (ascertained|asked|answered|measured|assessed|collected|tested"
    r"|specified|examined|performed|obtained|documented|determined)"
    r"|unbekannt|weiss nicht|keine angabe|inconnue?|ne sait pas|desconocid[oa]|no sabe)(?!\w)"
)
_BASE_UNIT: Final = (
    r"(?:mc|[fpnuµμmcdk])?(?:g|l|mol|m|eq|osm|i?u|s|pa|hz|kat|gy|sv|v|cal)(?:\^?[23²³])?|mm ?hg"
    r"|cm ?h2o|%|percent|pct|° ?[cf]?|bpm|ppm|lb|oz|ft|inch(?:es)?|[hdy]|hpf"
    r"|(?:y(?:ea)?r|month|week|day|h(?:ou)?r|min(?:ute)?|sec(?:ond)?|pound|lb)s?"
)
# A unit alone, or a ratio that may go on, as "mg/L (FEU)" and "mL/min/1.73 m2" do.
_UNIT: Final = re.compile(rf"{_BASE_UNIT}|[^\s(\[]* ?/ ?(?:{_BASE_UNIT})(?!\w).*", re.IGNORECASE)


def unknown_codes(labels: Mapping[Any, str]) -> set[Any]:
    """The codes whose labels say that the value is not known."""
    return {code for code, label in labels.items() if _LABELS_UNKNOWN.search(label.casefold())}


def code_text(code: object) -> str:
    return f"{code:.15g}" if isinstance(code, float) else str(code)


def cells_of(
    table: SourceTable,
    position: int,
    gaps: Collection[str],
    wanted: Column | None = None,
    *,
    is_literal: bool = False,
) -> pa.ChunkedArray:
    """A column's cells as what they stand for: labels for codes, and dates for counts of time.

    ``wanted`` is the feature as a model knows it, if it does. ``is_literal`` is as in its roles.
    """
    parts = table.columns[position].in_files
    pieces: list[pa.ChunkedArray] = []
    reads_labels = _reads_labels(parts[0], wanted, is_literal=is_literal)
    for part in parts:
        if part.unsaved and not is_literal:
            raise InputError(
                f"{table.source}: column {table.flag_value(position)} has "
                f"{sum(each.unsaved for each in parts):,} formulas with no saved value. Open the "
                "workbook in a spreadsheet program and save it, so that they are calculated."
            )
        if pieces and reads_labels != _reads_labels(part, wanted, is_literal=is_literal):
            raise InputError(
                f"The files of {table.source} have value labels for different columns, such as "
                f"{table.flag_value(position)}. Make the files alike, or choose among them with a "
                "pattern."
            )
        cells = part.cells()
        if reads_labels:
            cells = _labelled(cells, part.labels, gaps)
        elif part.calendar and is_numeric(cells.type) and not (is_literal and part.was_counts):
            cells = _dates(cells, *part.calendar, gaps)
        pieces.append(cells)
    return _joined(pieces) if len(pieces) > 1 else pieces[0]


def _reads_labels(column: SourceColumn, wanted: Column | None, *, is_literal: bool) -> bool:
    """Whether codes are read as their labels. A model takes whichever of the two it learnt."""
    if not column.labels or wanted is None:
        return bool(column.labels) and column.is_nominal
    if wanted.kind is ValueKind.CATEGORY:
        labels, codes = (
            sum(level_code(code_text(each)) in wanted.levels for each in spellings)
            for spellings in (column.labels.values(), column.labels)
        )
        return labels >= codes
    known = column.labels.keys() - unknown_codes(column.labels)
    # Where only one side codes a choice as 0 and 1, the other's 1 may mean no.
    is_recoded = (0 not in known and len(known) > 1) if wanted.is_flag else known == {0, 1}
    # Stata's encode turns numbers that were text into labels, and 1 may be labelled as no.
    words = FLAG_WORDS.keys() - {"none"} if wanted.is_flag else ()
    names = [column.labels[code] for code in known]
    are_numbers = all(x.casefold() in words or number_in(x) is not None for x in names)
    return column.is_nominal and (are_numbers or (is_recoded and not is_literal))


def _labelled(
    codes: pa.ChunkedArray, labels: Mapping[Any, str], gaps: Collection[str]
) -> pa.ChunkedArray:
    """Codes as their value labels. Those for a gap stay, to be known as such later."""
    counts = Counter(label.casefold() for label in labels.values())

    def name_of(code: object) -> str | None:
        text = code_text(code)
        if code not in labels or code_key(text) in gaps:
            return None if code is None else text
        return f"{labels[code]} ({text})" if counts[labels[code].casefold()] > 1 else labels[code]

    distinct = codes.unique()
    names = pa.chunked_array([list(map(name_of, distinct.to_pylist()))], pa.string())
    return names.take(pc.index_in(codes, distinct))


def _dates(cells: pa.ChunkedArray, start: str, step: str, gaps: Collection[str]) -> pa.ChunkedArray:
    counts = cells.to_numpy().astype(float)
    is_gap = np.isnan(counts) | np.isin(counts, np.array(list(map(number_in, gaps)), float))
    steps = np.floor(np.where(is_gap, 0, counts)).astype(np.int64).astype(f"m8[{step}]")
    moments = (np.datetime64(start or "1970") + steps).astype("M8[s]")
    text = pa.array(np.datetime_as_string(moments, "auto" if start else "s"), mask=is_gap)
    return pa.chunked_array([text if start else pc.utf8_slice_codeunits(text, len("YYYY-MM-DDT"))])


def _joined(pieces: list[pa.ChunkedArray]) -> pa.ChunkedArray:
    """The cells of several files as one column, which is text if they differ in type."""
    chunks = [chunk for cells in pieces for chunk in cells.chunks]
    is_uniform = len({chunk.type for chunk in chunks}) == 1
    return pa.chunked_array(chunks if is_uniform else map(as_text, chunks))


def unit_in(description: str) -> str:
    """The unit that a description is or holds, as "Dimer (mg/L)" and "Dimer in mg/L" do, or ""."""
    bracketed = re.findall(r"[(\[]([^()\[\]]+)[)\]]", description)
    ending = re.split(r", | in ", description)[-1]
    return next(filter(_UNIT.fullmatch, map(str.strip, [ending, *bracketed])), "")


def unit_of(table: SourceTable, position: int) -> str:
    """The unit that a source states for a column, on which its files must agree."""
    stated = [(n, x.unit) for n, x in enumerate(table.columns[position].in_files) if x.unit]
    if not stated:
        return ""
    first, unit = stated[0]
    for file, other in stated:
        if _unit_key(other) != _unit_key(unit):
            raise InputError(
                f"Column {table.flag_value(position)} is in {unit!r} in {table.files[first]}, but "
                f"in {other!r} in {table.files[file]}. Convert one to the other's unit, and state "
                "that. If the two are the same unit, spell them alike."
            )
    return "%" if _unit_key(unit) == "%" else unit


def require_unit(table: SourceTable, position: int, unit: str, wanted: Column) -> None:
    """Refuse numbers in another unit than a model's. Percentages are brought to its scale."""
    if wanted.unit and unit not in ("", SHARES) and _unit_key(unit) != _unit_key(wanted.unit):
        raise InputError(
            f"{table.source}: column {table.flag_value(position)} is in {unit!r}, but the model "
            f"learnt it in {wanted.unit!r}. Convert the values to that unit, and state it. If the "
            "two are the same unit, spell it as the model does."
        )


def _unit_key(unit: str) -> str:
    """The form in which units are compared: µg/l, ug/L and mcg / L are one."""
    key = re.sub(r"[\s^.*·]", "", unicodedata.normalize("NFKC", unit).casefold())
    for spellings, usual in (("μ|^mc", "u"), ("^(percent|pct)$", "%"), ("^y(ea)?rs?$", "y")):
        key = re.sub(spellings, usual, key)
    return key
