"""Reading the cells at a table's positions, and assembling a cohort from them."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import DTypeLike

from cadsearch.arrays import POSITIVE, UNLABELLED, Indices, Labels, Matrix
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
from cadsearch.data.parsing import observations
from cadsearch.data.parsing.dates import first_dates, known_dates
from cadsearch.data.parsing.features import FeatureReader, Features
from cadsearch.data.parsing.labels import read_baseline, read_labels
from cadsearch.data.parsing.meaning import cells_of
from cadsearch.data.parsing.patients import Patients
from cadsearch.data.parsing.pixels import read_pixels
from cadsearch.data.parsing.positions import Positions, Request, other_columns
from cadsearch.data.parsing.table import SourceTable, TextColumn
from cadsearch.data.parsing.visits import read_visits
from cadsearch.data.roles import (
    CANDIDATE_TEXT,
    LABEL,
    LESION_ID,
    PATIENT_ID,
    PATIENT_LABEL,
    ROI,
    SPLIT,
    VISIT,
    Role,
)
from cadsearch.data.several_ids import repeated_ids
from cadsearch.data.visits import UNDATED, Visits
from cadsearch.errors import InputError


@dataclass(frozen=True, eq=False)
class Contents:
    """A table's features, and the columns that have a role by name, with an entry for each row."""

    table: SourceTable
    positions: Positions
    special: dict[str, TextColumn]
    persons: Patients
    features: Features
    notes: list[Note]

    @property
    def numbers(self) -> np.ndarray:
        return self.features.values


def read_contents(
    table: SourceTable, positions: Positions, precision: DTypeLike = np.float32
) -> Contents:
    used = positions.special, positions.kept, positions.groups, positions.features
    table.require_distinct((n for each in used for n in each.values()), positions.ignored)
    rows = len(table.lines)
    if not rows:
        raise InputError(f"{table.source} has no rows of data.")
    require_memory(rows, len(positions.features), table.source)
    special = {x: _text(table, positions, at) for x, at in positions.special.items() if x != ROI}
    if PATIENT_ID in special:
        persons = Patients.named_in(special[PATIENT_ID])
    else:
        persons = Patients([str(number) for number in range(1, rows + 1)], np.arange(rows))
    features = FeatureReader(table, positions, persons.of_row, precision).read()
    notes = notes_of(NoteKind.FILE, table.notes) + notes_of(NoteKind.COLUMNS, positions.notes)
    return Contents(table, positions, special, persons, features, [*notes, *features.notes])


def _text(table: SourceTable, positions: Positions, position: int) -> TextColumn:
    gaps = positions.gaps.at(position)
    cells = cells_of(table, position, gaps, is_literal=positions.model.is_literal)
    return TextColumn.of(table, position, cells)


def assemble(name: str, contents: Contents, layout: TableLayout, request: Request) -> Cohort:
    """The cohort in the source's order. What is noted on the way is added to the contents."""
    table = contents.table
    features = contents.features
    persons = contents.persons
    notes = contents.notes
    kept = _kept_columns(contents, request.date_column)
    views = {FEATURES: _single_precision(features.values)}
    if ROI in contents.positions.special:
        views[PIXELS] = read_pixels(table, contents.positions.special[ROI])
    if PATIENT_ID in contents.special:
        notes += observations.on_ids(table, persons)
    patients, visits = _visits(contents) if VISIT in contents.special else (persons, None)
    of_patients, labels = _labels_and_split(contents, patients, visits, layout, request.need_labels)

    others = []
    for column in other_columns(table, contents.positions, features.names, layout, request):
        if column.role is Role.VISIT and visits:
            column = replace(column, order=visits.order)
        elif column.role is Role.KEPT and column.name in layout.keep:
            of_patients[column.name] = patients.values(kept[column.name])
        elif column.role is Role.KEPT:
            of_patients[column.name] = one_value_each(kept[column.name], patients.of_row)
        elif column.role is Role.BASELINE:
            of_patients[column.name], is_reversed = read_baseline(
                kept[column.name], patients, of_patients[LABEL], layout, contents.positions.gaps
            )
            column = replace(column, is_reversed=is_reversed)
        others.append(column)
    repeated = (
        repeated_ids(_unused(contents), persons, views[FEATURES]) if request.need_labels else ()
    )

    rows = slice(None) if request.image_column else _candidate_rows(views, patients.of_row)
    views = {view: values[rows] for view, values in views.items()}
    candidates: dict[str, np.ndarray] = {"patient": patients.of_row, LABEL: labels}
    candidates["row"] = np.arange(len(labels))
    candidates |= _candidate_text(contents.special, labels)
    notes += observations.on_values(views, features.names, persons.of_row[rows])
    whom = "Visits" if visits else "Patients"
    notes += observations.on_patients(whom, of_patients[LABEL], patients.of_row[rows], labels[rows])
    return Cohort(
        name=name,
        patients=pd.DataFrame(of_patients, pd.Index(patients.ids, name=PATIENT_ID), copy=False),
        candidates=pd.DataFrame({x: candidates[x][rows] for x in candidates}, copy=False),
        views=views,
        feature_names=features.names,
        simulated=all(patient.startswith(SIMULATED_ID_PREFIX) for patient in patients.ids),
        notes=tuple(notes),
        categories=features.categories,
        missing_values=contents.positions.gaps.declared,
        provenance=table.provenance,
        units=features.units,
        schedule=visits,
        other_columns=tuple(others),
        repeated_ids=repeated,
    )


def _kept_columns(contents: Contents, date_column: str | None) -> dict[str, TextColumn]:
    """The kept columns. In that of dates, each patient's first stands in all their rows."""
    positions = contents.positions
    places = positions.kept_columns(contents.features.names)
    kept = {name: _text(contents.table, positions, at) for name, at in places.items()}
    if date_column in kept:
        dates = known_dates(kept[date_column], positions.gaps.at(places[date_column]))
        kept[date_column], several = first_dates(dates, contents.persons.of_row)
        if several:
            text = f"{several:,} patients have several dates in {date_column!r}."
            contents.notes.append(Note(NoteKind.PATIENTS, f"{text} The first one counts."))
    return kept


def _unused(contents: Contents) -> dict[str, TextColumn]:
    columns = {}
    for at in contents.positions.unused:
        with suppress(InputError):  # only text could name a person
            columns[contents.table.names[at]] = _text(contents.table, contents.positions, at)
    return columns


def _visits(contents: Contents) -> tuple[Patients, Visits]:
    column = contents.special[VISIT]
    model = contents.positions.model
    if not model.is_literal:  # a code for all columns, such as 0, may well be a visit
        own_codes = contents.positions.gaps.by_position.get(column.position, ())
        column = known_dates(column, own_codes, UNDATED)
    learnt = dict(pair for each in model.having(Role.VISIT) for pair in each.order)
    return read_visits(column, contents.persons, learnt)


def _labels_and_split(
    contents: Contents, patients: Patients, visits: Visits | None, layout: TableLayout, needed: bool
) -> tuple[dict[str, np.ndarray], Labels]:
    """The patients' columns of labels and of the split, and the candidates' labels."""
    labels = np.full(len(patients.ids), UNLABELLED, np.int8)
    candidates = np.full(len(patients.of_row), UNLABELLED, np.int8)
    columns = contents.special
    try:
        if LABEL in columns or PATIENT_LABEL in columns:
            labels, candidates = _labels(contents, patients, candidates, layout)
        if SPLIT in columns:
            splits = contents.persons.splits(columns[SPLIT], contents.notes)
            return {LABEL: labels, SPLIT: splits[visits.persons] if visits else splits}, candidates
    except InputError:
        if needed:
            raise
        text = "The labels or the split could not be read, and are not used."
        contents.notes.append(Note(NoteKind.LABELS, text))
    return {LABEL: labels}, candidates


def _labels(
    contents: Contents, patients: Patients, candidates: Labels, layout: TableLayout
) -> tuple[Labels, Labels]:
    """The patients' labels, and the candidates' if a column has those."""
    columns = contents.special
    gaps = contents.positions.gaps
    if LABEL in columns:
        candidates = read_labels(columns[LABEL], layout, gaps, contents.notes)
    if PATIENT_LABEL not in columns:
        return patients.labels(columns[LABEL], candidates), candidates
    stated = read_labels(columns[PATIENT_LABEL], layout, gaps, contents.notes)
    return patients.stated_labels(columns[PATIENT_LABEL], stated, candidates), candidates


def _candidate_rows(views: Mapping[str, Matrix], patients: Indices) -> Indices | slice:
    """All rows but those that stand for a patient without candidates: their only row, and empty."""
    is_placeholder = np.bincount(patients)[patients] == 1
    for view in views.values():
        is_placeholder &= np.isnan(view).all(axis=1)
    return np.flatnonzero(~is_placeholder) if is_placeholder.any() else slice(None)


def _single_precision(numbers: np.ndarray) -> Matrix:
    """The numbers as float32. Scores, which are double, are clipped lest one become infinite."""
    if numbers.dtype == np.float32:
        return numbers
    largest = np.finfo(np.float32).max
    return np.where(np.isinf(numbers), numbers, numbers.clip(-largest, largest)).astype(np.float32)


def _candidate_text(columns: Mapping[str, TextColumn], labels: Labels) -> dict[str, np.ndarray]:
    ids = {}
    for role in filter(columns.__contains__, CANDIDATE_TEXT):
        column = columns[role].as_typed()
        ids[role] = np.array([value or None for value in column.values], object)[column.codes]
        if role == LESION_ID:  # 0 is the customary lesion of a candidate that hits none
            is_zero = column.where(("0", "0.0").__contains__)[column.codes]
            ids[role][is_zero & (labels != POSITIVE)] = None
    return ids
