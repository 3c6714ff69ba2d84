"""Assembling a cohort from a table's cells, with notes on what is missing or odd in it."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Final

import numpy as np
import pandas as pd
from numpy.typing import DTypeLike

from cadsearch.arrays import POSITIVE, UNLABELLED, Labels, Mask, Matrix
from cadsearch.data.cohort import (
    FEATURES,
    PIXELS,
    SIMULATED_ID_PREFIX,
    Cohort,
    Note,
    NoteKind,
    notes_of,
)
from cadsearch.data.groups import one_value_each
from cadsearch.data.layout import TableLayout
from cadsearch.data.limits import require_memory
from cadsearch.data.parsing.features import Features, read_features
from cadsearch.data.parsing.labels import read_baseline, read_labels
from cadsearch.data.parsing.meaning import cells_of
from cadsearch.data.parsing.patients import Patients, first_dates, known_dates, read_visits
from cadsearch.data.parsing.positions import Positions
from cadsearch.data.parsing.table import (
    LINES_PER_FILE,
    SourceTable,
    TextColumn,
    as_pixels,
)
from cadsearch.data.parsing.values import GapCodes
from cadsearch.data.roles import (
    CANDIDATE_TEXT,
    LABEL,
    LESION_ID,
    PATIENT_ID,
    PATIENT_LABEL,
    ROI,
    SPLIT,
    VISIT,
    Column,
    Role,
    Roles,
)
from cadsearch.data.several_ids import repeated_ids
from cadsearch.data.visits import UNDATED, Visits
from cadsearch.errors import InputError, listed

_MARKS: Final = r"[\s\u200b-\u200d\ufeff_\u2010-\u2015-]+"
_ID_SPELLINGS: Final[dict[str, Callable[[str], str]]] = {
    "Unicode form": partial(unicodedata.normalize, "NFKC"),
    "case": str.casefold,
    # Between digits they do tell ids apart: 1-11 is not 11-1.
    "spaces or dashes": partial(re.compile(rf"(?<!\d){_MARKS}|{_MARKS}(?!\d)").sub, ""),
    "leading zeros": partial(re.compile(r"(?<!\d)0+(?=\d)").sub, ""),
}


@dataclass(frozen=True, eq=False)
class Contents:
    """A table's cells, with one entry per row in each array."""

    persons: Patients
    special: dict[str, TextColumn]
    kept: dict[str, TextColumn]
    features: Features
    pixels: Matrix | None
    gaps: GapCodes
    model: Roles
    notes: tuple[Note, ...]
    unused: dict[str, TextColumn]

    @property
    def numbers(self) -> np.ndarray:
        return self.features.values


def read_contents(
    table: SourceTable, positions: Positions, precision: DTypeLike = np.float32
) -> Contents:
    """Read the columns at these positions."""
    used = positions.special, positions.kept, positions.groups, positions.features
    table.require_distinct((n for each in used for n in each.values()), positions.ignored)
    rows = len(table.lines)
    if not rows:
        raise InputError(f"{table.source} has no rows of data.")
    require_memory(rows, len(positions.features), table.source)

    def text(position: int) -> TextColumn:
        gaps = positions.gaps.at(position)
        cells = cells_of(table, position, gaps, is_literal=positions.model.is_literal)
        return TextColumn.of(table, position, cells)

    special = {role: text(at) for role, at in positions.special.items() if role != ROI}
    unused = {}
    for position in positions.unused:
        with suppress(InputError):  # only text could name a person
            unused[table.names[position]] = text(position)
    if PATIENT_ID in special:
        persons = Patients.named_in(special[PATIENT_ID])
    else:
        persons = Patients.one_per_row(rows)
    features = read_features(table, positions, persons.of_row, precision)
    kept = positions.kept_columns(features.names)
    notes = notes_of(NoteKind.FILE, table.notes) + notes_of(NoteKind.COLUMNS, positions.notes)
    return Contents(
        persons=persons,
        special=special,
        kept={name: text(position) for name, position in kept.items()},
        features=features,
        pixels=as_pixels(table, positions.special[ROI]) if ROI in positions.special else None,
        gaps=positions.gaps,
        model=positions.model,
        notes=(*notes, *features.notes),
        unused=unused,
    )


def with_first_dates(contents: Contents, name: str) -> Contents:
    """The contents with each patient's first date in all their rows of the kept column ``name``."""
    column = contents.kept[name]
    column = known_dates(column, contents.gaps.at(column.position))
    column, returning = first_dates(column, contents.special.get(PATIENT_ID))
    notes = contents.notes
    if returning:
        text = f"{returning:,} patients have several dates in {name!r}. The first one counts."
        notes += (Note(NoteKind.PATIENTS, text),)
    return replace(contents, kept=contents.kept | {name: column}, notes=notes)


def assemble(
    name: str,
    contents: Contents,
    others: tuple[Column, ...],
    layout: TableLayout,
    need_labels: bool,
) -> Cohort:
    """A cohort in the source's order, with a candidate for every row.

    ``others`` are the columns that are no features.
    """
    special = contents.special
    notes = list(contents.notes)
    persons = contents.persons
    if PATIENT_ID in special:
        notes += notes_of(NoteKind.PATIENTS, _notes_on_ids(special[PATIENT_ID], persons))
    patients, visits = _visits(contents) if VISIT in special else (persons, None)
    if visits:
        others = tuple(
            replace(x, order=visits.order) if x.role is Role.VISIT else x for x in others
        )
    unknown = np.int8(UNLABELLED)
    patient_table = pd.DataFrame({LABEL: unknown}, pd.Index(patients.ids, name=PATIENT_ID))
    candidates = pd.DataFrame(
        {"patient": patients.of_row, LABEL: unknown, "row": np.arange(len(contents.numbers))}
    )
    try:
        patient_table[LABEL], candidates[LABEL] = _labels(contents, patients, layout, notes)
        if SPLIT in special:
            splits = _splits(special[SPLIT], persons, notes)
            patient_table[SPLIT] = splits[visits.persons] if visits else splits
    except InputError:
        if need_labels:
            raise
        text = "The labels or the split could not be read, and are not used."
        notes.append(Note(NoteKind.LABELS, text))

    kept, others = _kept_values(contents, others, patients, patient_table[LABEL].to_numpy(), layout)
    for kept_name, values in kept.items():
        patient_table[kept_name] = values
    views = {FEATURES: _single_precision(contents.numbers)}
    if contents.pixels is not None:
        views[PIXELS] = contents.pixels
    return Cohort(
        name=name,
        patients=patient_table,
        candidates=candidates.assign(**_candidate_text(special, candidates[LABEL].to_numpy())),
        views=views,
        feature_names=contents.features.names,
        simulated=all(patient.startswith(SIMULATED_ID_PREFIX) for patient in patients.ids),
        notes=tuple(notes),
        categories=contents.features.categories,
        missing_values=contents.gaps.declared,
        units=contents.features.units,
        schedule=visits,
        other_columns=others,
        repeated_ids=repeated_ids(contents.unused, persons, views[FEATURES]) if need_labels else (),
    )


def _visits(contents: Contents) -> tuple[Patients, Visits]:
    column = contents.special[VISIT]
    if not contents.model.is_literal:  # a code for all columns, such as 0, may well be a visit
        column = known_dates(column, contents.gaps.by_position.get(column.position, ()), UNDATED)
    learnt = dict(pair for each in contents.model.having(Role.VISIT) for pair in each.order)
    return read_visits(column, contents.persons, learnt)


def _kept_values(
    contents: Contents,
    columns: tuple[Column, ...],
    patients: Patients,
    labels: Labels,
    layout: TableLayout,
) -> tuple[dict[str, np.ndarray], tuple[Column, ...]]:
    """The patients' values in each kept column, and the columns with each baseline's direction."""
    values = {}
    settled = []
    for column in columns:
        if column.role is Role.KEPT and column.name not in layout.keep:
            values[column.name] = one_value_each(contents.kept[column.name], patients.of_row)
        elif column.role is Role.KEPT:
            values[column.name] = patients.kept_values(contents.kept[column.name])
        elif column.role is Role.BASELINE:
            cells = contents.kept[column.name]
            worst, is_reversed = read_baseline(cells, patients, labels, layout, contents.gaps)
            values[column.name] = worst
            column = replace(column, is_reversed=is_reversed)
        settled.append(column)
    return values, tuple(settled)


def _splits(column: TextColumn, persons: Patients, notes: list[Note]) -> np.ndarray:
    """Each person's part of the split."""
    splits = persons.splits(column)
    if unassigned := (splits == "").sum():
        text = f"Patients with an empty split, who count as train: {unassigned:,}."
        notes.append(Note(NoteKind.PATIENTS, text))
    return np.where(splits == "", "train", splits).astype(str)


def without_placeholders(cohort: Cohort) -> Cohort:
    """Drop the rows that stand for a patient without candidates: their only row, and empty."""
    patients = cohort.candidate_patients
    placeholder = np.bincount(patients)[patients] == 1
    for view in cohort.views.values():
        placeholder[placeholder] = np.isnan(view[placeholder]).all(axis=1)
    if not placeholder.any():
        return cohort
    return replace(
        cohort,
        candidates=cohort.candidates[~placeholder].reset_index(drop=True),
        views={name: view[~placeholder] for name, view in cohort.views.items()},
    )


def _labels(
    contents: Contents, patients: Patients, layout: TableLayout, notes: list[Note]
) -> tuple[Labels, Labels]:
    """The patients' labels and the candidates'."""
    columns = contents.special
    candidates = np.full(len(patients.of_row), UNLABELLED, np.int8)
    if LABEL in columns:
        candidates = read_labels(columns[LABEL], layout, contents.gaps, notes)
    if PATIENT_LABEL not in columns:
        if LABEL in columns:
            patients.require_whole_labels(columns[LABEL], candidates)
        return patients.labels(candidates), candidates
    stated = read_labels(columns[PATIENT_LABEL], layout, contents.gaps, notes)
    return patients.stated_labels(columns[PATIENT_LABEL], stated, candidates), candidates


def _single_precision(numbers: np.ndarray) -> Matrix:
    """The numbers as float32, clipped so that a finite one does not become infinite.

    Scores arrive in double precision.
    """
    if numbers.dtype == np.float32:
        return numbers
    largest = np.finfo(np.float32).max
    return np.where(np.isinf(numbers), numbers, numbers.clip(-largest, largest)).astype(np.float32)


def _candidate_text(columns: Mapping[str, TextColumn], labels: Labels) -> dict[str, np.ndarray]:
    ids = {role: columns[role].as_typed().cells() for role in CANDIDATE_TEXT if role in columns}
    for cells in ids.values():
        cells[cells == ""] = None
    if LESION_ID in ids:  # 0 is the customary lesion of a candidate that hits none
        ids[LESION_ID][np.isin(ids[LESION_ID], ["0", "0.0"]) & (labels != POSITIVE)] = None
    return ids


def _notes_on_ids(column: TextColumn, patients: Patients) -> Iterator[str]:
    """Signs that one person has two ids, or that two people have one."""
    joined = "\0".join(patient.replace("\0", "") for patient in patients.ids)  # one pass is quicker
    for respell in _ID_SPELLINGS.values():
        joined = respell(joined)
    first: dict[str, int] = {}
    pairs = defaultdict(list)
    for patient, key in enumerate(joined.split("\0")):
        other = first.setdefault(key, patient)
        if other != patient:
            pairs[_difference(patients.ids[other], patients.ids[patient])].append((other, patient))
    for cause, alike in pairs.items():
        rows = (np.argmax(patients.of_row == patient) for patient in alike[0])
        where = " and ".join(column.table.row_name(int(row)) for row in rows)
        yield (
            f"Patient ids that differ from another by {cause} alone, and are kept apart: "
            f"{len(alike):,}, first on {where}. If they are one person, spell them alike."
        )

    if files := len(column.table.files):
        seen = np.unique(patients.of_row * files + column.lines // LINES_PER_FILE)
        if shared := np.sum(np.bincount(seen // files) > 1):
            yield (
                f"Patient ids that occur in several files, each read as one patient: {shared:,}. "
                "If they are different people, make their ids differ."
            )


def _difference(one: str, other: str) -> str:
    causes = (cause for cause, spell in _ID_SPELLINGS.items() if spell(one) == spell(other))
    return next(causes, "spelling")


def with_observations(cohort: Cohort) -> Cohort:
    return replace(
        cohort, notes=(*cohort.notes, *_notes_on_values(cohort), *_notes_on_patients(cohort))
    )


def _notes_on_values(cohort: Cohort) -> Iterator[Note]:
    features = cohort.views[FEATURES]
    gaps = np.isnan(features)
    if gaps.any():
        yield Note(NoteKind.GAPS, f"Missing values: {_counted(cohort, gaps)}")
    infinite = np.isinf(features)
    if infinite.any():
        yield Note(NoteKind.VALUES, f"Infinite values: {_counted(cohort, infinite)}")
    empty = np.flatnonzero(gaps.all(axis=0))
    if len(features) > 1 and empty.size:
        names = listed([repr(cohort.feature_names[column]) for column in empty])
        yield Note(NoteKind.COLUMNS, f"Columns that are empty in every row: {names}.")
    if PIXELS in cohort.views and (cells := ~np.isfinite(cohort.views[PIXELS])).any():
        text = f"Regions that lack pixels: {cells.any(axis=1).sum():,}. {_affected(cohort, cells)}"
        yield Note(NoteKind.IMAGES, text)


def _counted(cohort: Cohort, cells: Mask) -> str:
    """How many such cells there are, and which features have most."""
    counts = cells.sum(axis=0)
    worst = [n for n in np.argsort(-counts, kind="stable")[:3] if counts[n]]
    where = [f"{counts[n]:,} in {cohort.feature_names[n]!r}" for n in worst]
    if np.count_nonzero(counts) > len(worst):
        where.append("...")
    return f"{counts.sum():,} ({', '.join(where)}). {_affected(cohort, cells)}"


def _affected(cohort: Cohort, cells: Mask) -> str:
    patients = len(pd.unique(cohort.visits.persons[cohort.candidate_patients[cells.any(axis=1)]]))
    return f"Patients who have one: {patients:,}."


def _notes_on_patients(cohort: Cohort) -> Iterator[Note]:
    patients = cohort.candidate_patients
    sick = cohort.patient_labels == POSITIVE
    whom = "Visits" if cohort.schedule else "Patients"
    if empty := len(sick) - len(pd.unique(patients)):
        text = f"{whom} with an empty record, who always go to review: {empty:,}."
        yield Note(NoteKind.PATIENTS, text)
    unknown = (cohort.patient_labels == UNLABELLED).sum()
    if 0 < unknown < len(sick):
        text = f"{whom} of unknown label: {unknown:,}."
        yield Note(NoteKind.LABELS, text)
    of_sick = cohort.candidate_labels[sick[patients]]
    if len(of_sick) > 2 * sick.sum() >= 10 and (of_sick == POSITIVE).all():
        yield Note(
            NoteKind.LABELS,
            "Every candidate of every positive patient is positive. If the labels describe "
            "patients, not candidates, name their column with --patient-label-column.",
        )
