"""SPSS, Stata and SAS files."""

import re
from pathlib import Path
from typing import Any, Final, TypeVar

import pandas as pd

from cadsearch.data.formats.frames import frame_table
from cadsearch.data.layout import TableLayout
from cadsearch.data.limits import require_memory
from cadsearch.data.parsing.meaning import unit_in, unknown_codes
from cadsearch.data.parsing.table import SourceTable
from cadsearch.data.parsing.values import MAX_LEVELS
from cadsearch.data.roles import SHARES
from cadsearch.errors import InputError

_READERS: Final = {
    ".sav": "read_sav",
    ".zsav": "read_sav",
    ".dta": "read_dta",
    ".sas7bdat": "read_sas7bdat",
    ".xpt": "read_xport",
}
STATISTICAL_SUFFIXES: Final = tuple(_READERS)

# The display formats of dates, each with the day from which it counts and its step in NumPy.
# A time of day counts from no day.
_SPSS_CALENDARS: Final = {
    "[AEJS]?DATE|DATETIME|YMDHMS|QYR|MOYR|WKYR": ("1582-10-14", "s"),
    "[DM]?TIME": ("", "s"),
}
_STATA_CALENDARS: Final = {
    "%-?tcHH:MM(:SS)?": ("", "ms"),
    "%-?tc.*": ("1960", "ms"),
    "%-?t?d.*": ("1960", "D"),
    "%-?tw.*": ("1960", "606877s"),  # 52 to a year
    "%-?tm.*": ("1960", "M"),
    "%-?tq.*": ("1960", "3M"),
    "%-?th.*": ("1960", "6M"),
    "%-?ty.*": ("0000", "Y"),
}
_SAS_CALENDARS: Final = {
    "TIME(AMPM)?|TOD|HHMM|(IS|[BE])8601T[MXZ]": ("", "s"),
    "DATETIME|(DATE|MDY)AMPM|(DT|NLDATM)[A-Z]*|EURDFDT|(IS|[BE])8601(D[NTXZ]|LX)": ("1960", "s"),
    "(DDMMYY|MMDDYY|YYMMDD|MMYY|YYMM|YYQR?)[BCDNPS]?|DATE|MONYY|YYMON|JULIAN": ("1960", "D"),
    "W(EEK|ORD)DAT[EX]|(NLDATE|EURDF)[A-Z]*|(IS|[BE])8601DA|MON(TH|NAME)|QTRR?|YEAR": ("1960", "D"),
}
_CALENDARS: Final = {"read_sav": _SPSS_CALENDARS, "read_dta": _STATA_CALENDARS}
# Those that pyreadstat knows, and so the only ones that releases up to 0.3 read as dates.
_USUAL_DATES: Final = re.compile(
    r"%(t?d|t[cC]|tdD_m_Y|tdCCYY-NN-DD|tcHH:MM(:SS)?)|([AEJS]?DATE|DTDATE|DATETIME|YMDHMS|D?TIME"
    r"|(DDMMYY|MMDDYY)[BCDNPS]?|YYMMDD[BDNPS]?|WEEKDAT[EX]|(DATE|MDY|TIME)AMPM|HHMM|TOD"
    r"|(IS|[BE])8601(D[AT]|TM)|B8601DN)[\d.]*"
)
_PERCENTAGES: Final = {"PCT": "%", "PERCENTN?|NLPCT[INP]?": SHARES}  # of SPSS, and of SAS

Meaning = TypeVar("Meaning")


def statistical_table(path: Path, layout: TableLayout) -> SourceTable:
    """An SPSS, Stata or SAS file's table, with its value labels, units and calendars."""
    reader = _READERS[path.suffix.lower()]
    frame, about, formats = _read_statistical(path, reader, layout)
    calendars = _CALENDARS.get(reader, _SAS_CALENDARS)
    table = frame_table(frame, numbered=False, source=str(path))
    for column, name in zip(table.columns, frame.columns, strict=True):
        display = about.original_variable_types.get(name) or ""
        description = about.column_names_to_labels.get(name) or ""
        column.unit = _meaning_of(display, _PERCENTAGES) or unit_in(description)
        column.calendar = _meaning_of(display, calendars)
        column.was_counts = not _USUAL_DATES.fullmatch(display)
        if labels := formats.get(about.variable_to_label.get(name)):
            used = set(frame[name].dropna().unique()) - unknown_codes(labels)
            column.labels = labels
            column.order = {x: code for code, x in labels.items() if not isinstance(code, str)}
            # A scale of which only a few points are labelled stays numbers.
            column.is_nominal = 2 * len(used & labels.keys()) > len(used)
            column.is_categorical = column.is_nominal and len(used) <= MAX_LEVELS
    return table


def _meaning_of(display: str, meanings: dict[str, Meaning]) -> Meaning | None:
    """What the first pattern means that a display format matches, whatever its width."""
    matching = (x for x in meanings if re.fullmatch(rf"({x})[\d.]*", display, re.IGNORECASE))
    return meanings.get(next(matching, ""))


def _read_statistical(
    path: Path, reader: str, layout: TableLayout
) -> tuple[pd.DataFrame, Any, dict[str, dict[Any, str]]]:
    """The file's cells, what pyreadstat says about it, and its sets of value labels by name."""
    import pyreadstat  # needed only here

    path.stat()  # a missing file has its own message
    read = getattr(pyreadstat, reader)
    options = dict[str, Any]()
    if layout.encoding != TableLayout().encoding:  # most such files name their own
        options["encoding"] = layout.encoding
    try:
        about = read(path, metadataonly=True, **options)[1]
        require_memory(about.number_rows or 0, 2 * about.number_columns, str(path))
        frame, about = read(path, disable_datetime_conversion=True, **options)
        formats = about.value_labels
        beside = (path.with_suffix(".sas7bcat"), path.with_name("formats.sas7bcat"))
        if reader == "read_sas7bdat" and (catalogue := next(filter(Path.is_file, beside), None)):
            formats = pyreadstat.read_sas7bcat(catalogue, **options)[1].value_labels
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, UnicodeError) as error:
        raise InputError(
            f"{path} cannot be read as an SPSS, Stata or SAS file. Export it again, or name its "
            f"--encoding. ({error})"
        ) from None
    return frame.infer_objects(), about, formats  # Stata's whole numbers, if some are missing
