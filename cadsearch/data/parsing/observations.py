"""Notes on what is missing or odd among a table's ids, values and labels."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Final

import numpy as np

from cadsearch.arrays import POSITIVE, UNLABELLED, Indices, Labels, Mask, Matrix
from cadsearch.data.cohort import FEATURES, PIXELS, Note, NoteKind
from cadsearch.data.parsing.patients import Patients
from cadsearch.data.parsing.table import LINES_PER_FILE, SourceTable
from cadsearch.errors import listed

MAYBE_PATIENT_LABELS: Final = Note(
    NoteKind.LABELS,
    "Every candidate of every positive patient is positive. If the labels describe "
    "patients, not candidates, name their column with --patient-label-column.",
)

_MARK: Final = r"[\s\u200b-\u200d\ufeff_\u2010-\u2015-]"
_ID_SPELLINGS: Final[dict[str, Callable[[str], str]]] = {
    "Unicode form": partial(unicodedata.normalize, "NFKC"),
    "case": str.casefold,
    # Between digits they do tell ids apart: 1-11 is not 11-1.
    "spaces or dashes": partial(re.compile(rf"(?s){_MARK}(?:(?<!\d.)|(?!\d))").sub, ""),
    "leading zeros": partial(re.compile(r"0(?<!\d0)0*(?=\d)").sub, ""),
}


def on_ids(table: SourceTable, patients: Patients) -> Iterator[Note]:
    """Signs that one person has two ids, or that two people have one."""
    for cause, alike in _alike_ids(patients.ids).items():
        where = " and ".join(table.row_name(int(np.argmax(patients.of_row == n))) for n in alike[0])
        yield Note(
            NoteKind.PATIENTS,
            f"Patient ids that differ from another by {cause} alone, and are kept apart: "
            f"{len(alike):,}, first on {where}. If they are one person, spell them alike.",
        )
    if files := len(table.files):
        seen = np.unique(patients.of_row * files + table.lines // LINES_PER_FILE)
        if shared := np.sum(np.bincount(seen // files) > 1):
            yield Note(
                NoteKind.PATIENTS,
                f"Patient ids that occur in several files, each read as one patient: {shared:,}. "
                "If they are different people, make their ids differ.",
            )


def _alike_ids(ids: list[str]) -> dict[str, list[tuple[int, int]]]:
    """The pairs of ids that may be one, by what they differ in."""
    joined = "\0".join([each.replace("\0", "") for each in ids])  # one pass is quicker
    for respell in _ID_SPELLINGS.values():
        joined = respell(joined)
    first: dict[str, int] = {}
    pairs = defaultdict(list)
    for n, key in enumerate(joined.split("\0")):
        if (other := first.setdefault(key, n)) != n:
            causes = (x for x, spell in _ID_SPELLINGS.items() if spell(ids[other]) == spell(ids[n]))
            pairs[next(causes, "spelling")].append((other, n))
    return pairs


def on_values(
    views: Mapping[str, Matrix], names: Sequence[str], persons: Indices
) -> Iterator[Note]:
    """The gaps and the infinite values. ``persons`` has each row's."""

    def affected(cells: Mask) -> str:
        count = np.count_nonzero(np.bincount(persons, cells.any(axis=1)))
        return f"Patients who have one: {count:,}."

    def counted(cells: Mask) -> str:
        counts = cells.sum(axis=0)
        worst = [n for n in np.argsort(-counts, kind="stable")[:3] if counts[n]]
        where = [f"{counts[n]:,} in {names[n]!r}" for n in worst]
        if np.count_nonzero(counts) > len(worst):
            where.append("...")
        return f"{counts.sum():,} ({', '.join(where)}). {affected(cells)}"

    if (gaps := np.isnan(views[FEATURES])).any():
        yield Note(NoteKind.GAPS, f"Missing values: {counted(gaps)}")
    if (infinite := np.isinf(views[FEATURES])).any():
        yield Note(NoteKind.VALUES, f"Infinite values: {counted(infinite)}")
    if len(gaps) > 1 and (is_empty := gaps.all(axis=0)).any():
        empty = [repr(names[n]) for n in np.flatnonzero(is_empty).tolist()]
        yield Note(NoteKind.COLUMNS, f"Columns that are empty in every row: {listed(empty)}.")
    if PIXELS in views and (cells := ~np.isfinite(views[PIXELS])).any():
        text = f"Regions that lack pixels: {cells.any(axis=1).sum():,}. {affected(cells)}"
        yield Note(NoteKind.IMAGES, text)


def on_patients(whom: str, labels: Labels, patients: Indices, candidates: Labels) -> Iterator[Note]:
    """Who has no rows or no label. ``patients`` and ``candidates`` have each row's."""
    if empty := len(labels) - np.count_nonzero(np.bincount(patients)):
        text = f"{whom} with an empty record, who always go to review: {empty:,}."
        yield Note(NoteKind.PATIENTS, text)
    if 0 < (unknown := np.count_nonzero(labels == UNLABELLED)) < len(labels):
        yield Note(NoteKind.LABELS, f"{whom} of unknown label: {unknown:,}.")
    is_sick = labels == POSITIVE
    of_sick = candidates[is_sick[patients]]
    if len(of_sick) > 2 * np.count_nonzero(is_sick) >= 10 and (of_sick == POSITIVE).all():
        yield MAYBE_PATIENT_LABELS
