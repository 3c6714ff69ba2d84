"""Reading labels, and the existing scores or calls that a model is set beside."""

import re
import shlex
import unicodedata
from contextlib import suppress
from typing import Final

import numpy as np
import pandas as pd

from cadsearch.arrays import NEGATIVE, POSITIVE, UNLABELLED, Labels
from cadsearch.data.cohort import Note, NoteKind
from cadsearch.data.layout import TableLayout
from cadsearch.data.parsing.meaning import UNKNOWN
from cadsearch.data.parsing.numbers import with_percentages
from cadsearch.data.parsing.patients import Patients
from cadsearch.data.parsing.table import TextColumn, is_blank, shown
from cadsearch.data.parsing.values import GapCodes, as_levels, number_in
from cadsearch.errors import InputError, listed

_POSITIVE_WORDS: Final = frozenset({"1", "true", "yes", "malignant", "positive"})
_NEGATIVE_WORDS: Final = frozenset({"0", "-1", "false", "no", "benign", "negative"})
_GRADE: Final = re.compile(r"\d+(\.\d+)?")
_CODE: Final = re.compile("[789]|77+|88+|9+[789]")

_CALLS = TableLayout(
    positive="1,true,yes,positive,malignant,abnormal,suspicious,recall,review",
    negative="0,false,no,negative,benign,normal,no recall,clear",
)


def read_labels(
    column: TextColumn, layout: TableLayout, gaps: GapCodes, notes: list[Note] | None = None
) -> Labels:
    # A code for all columns, such as 0 or -1, does not blank a label that has a meaning.
    meant = _POSITIVE_WORDS | _NEGATIVE_WORDS | _listed(layout.positive) | _listed(layout.negative)
    unknown = set(map(label_key, gaps.everywhere)) - meant
    if not layout.labels:
        unknown |= set(map(label_key, gaps.by_position.get(column.position, ())))
    column = column.respelled(label_key).respelled(lambda key: "" if key in unknown else key)
    counts = dict(zip(column.values, np.bincount(column.codes).tolist(), strict=True))
    used = sorted(filter(None, counts), key=lambda value: -counts[value])
    positive, negative = _meanings(column, used, layout)
    for value in used:
        if (value in positive) == (value in negative):
            raise column.refusal(
                value,
                f"the label {shown(value)} is not known as positive or as negative. {_uses(used)} "
                "Labels are binary: correct it, leave it empty if unknown, or say which values "
                "are which with --positive and --negative.",
            )
    if notes is not None and layout.negative and not layout.positive and positive:
        sick = listed(list(map(shown, sorted(positive))), 20)
        notes.append(Note(NoteKind.LABELS, f"Labels that count as sick: {sick}."))
    labels = [(POSITIVE if x in positive else NEGATIVE) if x else UNLABELLED for x in column.values]
    return np.array(labels, np.int8)[column.codes]


def label_key(text: str) -> str:
    """One spelling for each label: ``'+1.0'`` is ``1``, ``Yes`` is ``yes``, ``NA`` is empty."""
    text = unicodedata.normalize("NFC", text.strip("'\" ").casefold())
    if is_blank(text):
        return ""
    with suppress(ValueError):
        number = float(text.replace("−", "-").replace(",", "."))
        return str(int(number)) if number.is_integer() else str(number)
    return text


def _meanings(
    column: TextColumn, used: list[str], layout: TableLayout
) -> tuple[set[str], set[str]]:
    """The positive and the negative values. ``used`` has the commonest value first."""
    positive = _listed(layout.positive)
    negative = _listed(layout.negative)
    if positive and negative:
        return positive, negative
    if not positive and not negative:
        if {"0", "-1"} <= set(used):
            raise column.refusal(
                "-1",
                "labels are binary, but both -1 and 0 occur. If -1 means unlabelled, leave those "
                "cells empty. If both are negative, pass --positive 1 --negative 0,-1.",
            )
        return set(_POSITIVE_WORDS), set(_NEGATIVE_WORDS)

    named = positive or negative
    others = [value for value in used if value not in named]
    if used and others == used:
        flag = f"--positive {layout.positive!r}" if positive else f"--negative {layout.negative!r}"
        raise column.refusal(
            used[0],
            f"no label matches {flag}. {_uses(used)} Correct the flag, or pass both --positive "
            "and --negative.",
        )
    _refuse_possible_unknowns(column, others, used, are_sick=bool(negative))
    if negative and len(others) > 1 and not all(map(_GRADE.fullmatch, others)):
        raise column.refusal(
            others[-1],
            f"several labels are not negative. {_uses(used)} Name all that mean sick in "
            "--positive, and any that mean unknown in --missing-values.",
        )
    # Only one value may be negative by default, lest a mistyped positive pass for healthy.
    return (positive, set(others[:1])) if positive else (set(others), negative)


def _refuse_possible_unknowns(
    column: TextColumn, others: list[str], used: list[str], *, are_sick: bool
) -> None:
    """Refuse a label that no flag names, if it may mean unknown rather than the other class."""
    doubtful = [value for value in others if UNKNOWN.fullmatch(value)]
    if are_sick:  # with --positive +, a minus is the other class
        doubtful += [value for value in others if value == "-" or _is_far_code(value, used)]
    for value in doubtful:
        raise column.refusal(
            value,
            f"the label {shown(value)} may mean unknown. If it does, add --missing-values "
            f"{shlex.quote(value)}. If not, name every value in --positive and --negative.",
        )


def _is_far_code(value: str, used: list[str]) -> bool:
    """Whether a value such as 9 or 99 lies far above the others, as a code for unknown does.

    This holds for 99 among grades, but not among numbered lesions.
    """
    if not _CODE.fullmatch(value):
        return False
    return not any(
        v.isdecimal() and int(value) // 2 < int(v) and not _CODE.fullmatch(v) for v in used
    )


def _listed(flag: str | None) -> set[str]:
    return set(map(label_key, flag.split(","))) - {""} if flag else set()


def _uses(used: list[str]) -> str:
    more = f" and {len(used) - 6:,} more" if len(used) > 6 else ""
    return f"The column holds {', '.join(map(shown, used[:6]))}{more}."


def read_baseline(
    column: TextColumn, patients: Patients, labels: Labels, layout: TableLayout, gaps: GapCodes
) -> tuple[np.ndarray, bool]:
    """Each patient's worst value as text, or "", and whether the sick have the lower ones.

    A call is 1 or 0. A chance of survival falls with the disease, and read as a risk it would
    flatter any model.
    """
    column, _ = as_levels(column, gaps.at(column.position))
    numbers = [number_in(value.removesuffix("%")) if value else np.nan for value in column.values]
    if None in numbers:
        calls = _calls(column, layout, gaps, column.values[numbers.index(None)])
        by_row = np.where(calls == UNLABELLED, np.nan, calls)
    else:
        is_percent = column.where(lambda value: value.endswith("%"))[column.codes]
        by_row = np.array(numbers)[column.codes]
        by_row, _ = with_percentages(column.table, column.position, by_row, is_percent)
    rows = pd.Series(by_row).groupby(patients.of_row)
    highest = rows.max()
    lowest = rows.min()
    # The worst of a patient's values is the extreme that tells the sick better.
    worst = lowest if _auc(-lowest, labels) > _auc(highest, labels) else highest
    text = worst.astype("string").fillna("").str.removesuffix(".0")
    return np.asarray(text, object), _auc(worst, labels) < 0.5


def _auc(values: pd.Series, labels: Labels) -> float:
    """The AUC over the patients who have a value and a label, or 0.5 if a class has none."""
    from cadsearch.metrics.ranking import auc  # slow to import, and needed only for a baseline

    known = values.notna().to_numpy() & (labels != UNLABELLED)
    is_positive = labels[known] == POSITIVE
    if is_positive.all() or not is_positive.any():
        return 0.5
    return auc(is_positive, values.to_numpy()[known])


def _calls(column: TextColumn, layout: TableLayout, gaps: GapCodes, word: str) -> np.ndarray:
    for words in (_CALLS, layout):
        try:
            return read_labels(column, words, gaps)
        except InputError:
            continue
    raise column.refusal(
        word,
        "a baseline holds numbers, or calls such as yes and no, or the label's own words. Write "
        "grades as numbers, or declare a gap with --missing-values.",
    )
