"""Whose each row is, and what all of a patient's rows must agree on."""

import re
import unicodedata
from dataclasses import dataclass
from decimal import Decimal
from typing import Final

import numpy as np

from cadsearch.arrays import NEGATIVE, POSITIVE, UNLABELLED, Indices, Labels
from cadsearch.data.cohort import Note, NoteKind
from cadsearch.data.parsing.table import TextColumn, is_blank, restore, shown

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
        for word in [value for value in column.values if value.casefold() in _NOT_PATIENTS]:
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

    def values(
        self,
        column: TextColumn,
        what: str = "values in this kept column",
        advice: str = _VISITS_ADVICE,
    ) -> np.ndarray:
        """Each patient's one value in a column, or "". It need not be repeated on every row."""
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
        sides = self.values(
            parts.respelled(lambda part: part.replace("val", "train")), "splits", ""
        )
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
