"""Who each row belongs to, and what a patient's rows say about them."""

import re
import unicodedata
from dataclasses import dataclass
from decimal import Decimal
from typing import Final

import numpy as np

from cadsearch.arrays import NEGATIVE, POSITIVE, UNLABELLED, Indices, Labels
from cadsearch.data.parsing.cells import is_blank, restore, shown
from cadsearch.data.parsing.table import TextColumn

_FLOAT_SPELLING: Final = re.compile(r"\d+[.,]0+|\d([.,]\d+)?[eE]\+\d{1,3}")
_FEWEST_LOST: Final = 3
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
    def one_per_row(cls, rows: int) -> "Patients":
        return cls([str(number) for number in range(1, rows + 1)], np.arange(rows))

    @classmethod
    def named_in(cls, column: TextColumn) -> "Patients":
        column = clean_ids(column)
        if "" in column.values:
            problem = "the patient id is empty. Fill it in on every row, or remove the row."
            raise column.error(column.first_row(""), problem)
        for word in (value for value in column.values if value.casefold() in _NOT_PATIENTS):
            problem = f"{word!r} looks like a summary row or a failed formula, not a patient."
            raise column.error(column.first_row(word), f"{problem} Remove or correct the row.")
        return cls(column.values, column.codes)

    def labels(self, candidates: Labels) -> Labels:
        """Each patient's label: positive if any candidate is, negative if all are, else unknown."""
        labels = np.full(len(self.ids), NEGATIVE, np.int8)
        labels[self.of_row[candidates == UNLABELLED]] = UNLABELLED
        labels[self.of_row[candidates == POSITIVE]] = POSITIVE
        return labels

    def require_whole_labels(self, column: TextColumn, candidates: Labels) -> None:
        """Refuse labels that stand on one of a patient's rows, as REDCap writes them.

        Taken as the rows' own, they would leave the healthy with several rows unknown.
        """
        told = np.bincount(self.of_row, candidates != UNLABELLED)
        is_lost = (self.labels(candidates) == UNLABELLED) & (told > 0)
        if is_lost.sum() >= _FEWEST_LOST and told.max() == 1:
            flag = f"--patient-label-column {column.table.flag_value(column.position)}"
            raise column.error(
                int(np.argmax(is_lost[self.of_row] & (candidates == UNLABELLED))),
                f"{is_lost.sum():,} patients are negative on some rows and have no label on "
                f"others. If the label is the patient's, pass {flag}. If those patients' labels "
                "are unknown, leave all their rows empty.",
            )

    def stated_labels(self, column: TextColumn, stated: Labels, candidates: Labels) -> Labels:
        """The labels in a patient label column. A positive candidate fills in an empty one."""
        labels = self._agreed(column, stated, UNLABELLED, "labels").astype(np.int8)
        if (clash := (candidates == POSITIVE) & (labels[self.of_row] == NEGATIVE)).any():
            problem = "the patient is labelled negative, but this candidate is positive."
            raise column.error(int(np.argmax(clash)), f"{problem} Correct one of the two labels.")
        labels[self.of_row[candidates == POSITIVE]] = POSITIVE
        return labels

    def values(self, column: TextColumn, what: str) -> np.ndarray:
        """Each patient's one value in a column, or "". It need not be repeated on every row."""
        column = column.respelled(lambda text: "" if is_blank(text) else restore(text))
        blank = column.values.index("") if "" in column.values else len(column.values)
        codes = self._agreed(column, column.codes, blank, what)
        return np.array([*column.values, ""], object)[codes]

    def splits(self, column: TextColumn) -> np.ndarray:
        """``train``, ``val``, ``test`` or "" for each patient. One in both of the first trains."""
        column = column.respelled(lambda text: "" if is_blank(text) else text.casefold())
        for value in column.values:
            if value not in SPLIT_WORDS:
                problem = (
                    f"{shown(value)} is not train, val or test. Correct it, or pass --ignore split."
                )
                raise column.error(column.first_row(value), problem)
        parts = column.respelled(SPLIT_WORDS.__getitem__)
        sides = self.values(parts.respelled(lambda part: part.replace("val", "train")), "splits")
        trains = np.zeros(len(self.ids), bool)
        trains[self.of_row[np.array(parts.values)[parts.codes] == "train"]] = True
        return np.where((sides == "train") & ~trains, "val", sides)

    def _agreed(self, column: TextColumn, codes: np.ndarray, blank: int, what: str) -> Indices:
        filled = np.flatnonzero(codes != blank)
        patients, firsts = np.unique(self.of_row[filled], return_index=True)
        agreed = np.full(len(self.ids), blank, np.intp)
        agreed[patients] = codes[filled[firsts]]
        if len(clashes := filled[codes[filled] != agreed[self.of_row[filled]]]):
            row = clashes[0]
            first = filled[np.argmax(self.of_row[filled] == self.of_row[row])]
            raise column.error(
                row,
                f"this contradicts {column.table.row_name(column.lines[first])}: one patient has "
                f"two {what}. Make all of the patient's rows agree."
                + " If they come back, name their visits with --visit-column."
                * (what != "splits"),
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
            raise column.error(
                column.first_row(value),
                f"the id {shown(value)} has been rounded as a number, which can merge patients. "
                "Export the ids again, as text.",
            )
        if number == int(number):
            whole[value] = str(int(number))

    spellings = {value: value for value in column.values}
    for value, plain in whole.items():
        if (other := spellings.setdefault(plain, value)) != value:
            problem = f"the ids {shown(value)} and {shown(other)} may be one. Spell them alike."
            raise column.error(column.first_row(value), problem)
    # Among ids such as 7.1 and 7.2, the id 7.0 is no whole number.
    if whole and all(value in whole or value.isdecimal() or not value for value in column.values):
        return column.respelled(lambda value: whole.get(value, value))
    return column
