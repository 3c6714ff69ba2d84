"""From a table's cells to a cohort."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from cadsearch.arrays import POSITIVE, UNLABELLED, Labels, Mask, Matrix
from cadsearch.data.cohort import FEATURES, PIXELS, SIMULATED_ID_PREFIX, Cohort
from cadsearch.data.layout import TableLayout
from cadsearch.data.parsing.cells import is_blank
from cadsearch.data.parsing.contents import Contents
from cadsearch.data.parsing.formulas import restore
from cadsearch.data.parsing.labels import read_labels
from cadsearch.data.parsing.patients import Patients
from cadsearch.data.parsing.roles import (
    CANDIDATE_TEXT,
    LABEL,
    LESION_ID,
    PATIENT_ID,
    PATIENT_LABEL,
    SPLIT,
)
from cadsearch.data.parsing.table import TextColumn
from cadsearch.errors import InputError


def assemble(name: str, contents: Contents, layout: TableLayout, need_labels: bool) -> Cohort:
    """A cohort in the source's order, with a candidate for every row."""
    columns, rows, notes = contents.special, len(contents.numbers), list(contents.notes)
    if PATIENT_ID in columns:
        patients = Patients.named_in(columns[PATIENT_ID])
    else:
        patients = Patients.one_per_row(rows)
    patient_table = pd.DataFrame(
        {LABEL: np.int8(UNLABELLED)}, pd.Index(patients.ids, name=PATIENT_ID)
    )
    candidates = pd.DataFrame(
        {"patient": patients.of_row, LABEL: np.int8(UNLABELLED), "row": np.arange(rows)}
    )

    try:
        patient_table[LABEL], candidates[LABEL] = _labels(contents, patients, layout)
        if SPLIT in columns:
            splits = patients.splits(columns[SPLIT])
            patient_table[SPLIT] = np.where(splits == "test", "test", "train")
            if unassigned := (splits == "").sum():
                notes.append(f"Patients with an empty split, who count as train: {unassigned:,}.")
    except InputError:
        if need_labels:
            raise
        notes.append("The labels or the split could not be read, and are not used.")

    for kept, column in contents.kept.items():
        patient_table[kept] = patients.values(column, "values in this kept column")
    candidates = candidates.assign(**_image_and_lesion_ids(columns, candidates[LABEL].to_numpy()))

    views = {FEATURES: _single_precision(contents.numbers)}
    if contents.pixels is not None:
        views[PIXELS] = contents.pixels
    simulated = all(patient.startswith(SIMULATED_ID_PREFIX) for patient in patients.ids)
    return Cohort(
        name,
        patient_table,
        candidates,
        views,
        contents.features.names,
        simulated,
        tuple(notes),
        contents.features.categories,
        contents.gaps.declared,
    )


def without_placeholders(cohort: Cohort) -> Cohort:
    """Drop the rows that stand for a patient without candidates: their only row, and empty."""
    patients = cohort.candidate_patients
    placeholder = np.bincount(patients)[patients] == 1
    for view in cohort.views.values():
        placeholder &= np.isnan(view).all(axis=1)
    if not placeholder.any():
        return cohort
    return replace(
        cohort,
        candidates=cohort.candidates[~placeholder].reset_index(drop=True),
        views={name: view[~placeholder] for name, view in cohort.views.items()},
    )


def with_observations(cohort: Cohort) -> Cohort:
    """Add notes on what is missing or odd in the cohort."""
    return replace(cohort, notes=(*cohort.notes, *_on_values(cohort), *_on_patients(cohort)))


def _labels(contents: Contents, patients: Patients, layout: TableLayout) -> tuple[Labels, Labels]:
    """The patients' labels and the candidates'."""
    columns = contents.special
    candidates = np.full(len(patients.of_row), UNLABELLED, np.int8)
    if LABEL in columns:
        candidates = read_labels(columns[LABEL], layout, contents.gaps)
    if PATIENT_LABEL not in columns:
        return patients.labels(candidates), candidates
    stated = read_labels(columns[PATIENT_LABEL], layout, contents.gaps)
    return patients.stated_labels(columns[PATIENT_LABEL], stated, candidates), candidates


def _single_precision(numbers: np.ndarray) -> Matrix:
    """Scores arrive in double precision, and a finite one must not look infinite."""
    if numbers.dtype == np.float32:
        return numbers
    largest = np.finfo(np.float32).max
    return np.where(np.isinf(numbers), numbers, numbers.clip(-largest, largest)).astype(np.float32)


def _image_and_lesion_ids(
    columns: Mapping[str, TextColumn], labels: Labels
) -> dict[str, np.ndarray]:
    ids = {}
    for role in (role for role in CANDIDATE_TEXT if role in columns):
        values = [None if is_blank(value) else restore(value) for value in columns[role].values]
        ids[role] = np.array(values, object)[columns[role].codes]
    if LESION_ID in ids:  # 0 is the customary lesion of a candidate that hits none
        ids[LESION_ID][np.isin(ids[LESION_ID], ["0", "0.0"]) & (labels != POSITIVE)] = None
    return ids


def _on_values(cohort: Cohort) -> Iterator[str]:
    features = cohort.views[FEATURES]
    for kind, is_kind in (("Missing", np.isnan), ("Infinite", np.isinf)):
        cells = is_kind(features)
        if cells.any():
            counts = cells.sum(axis=0)
            worst = [n for n in np.argsort(-counts, kind="stable")[:3] if counts[n]]
            where = ", ".join(f"{counts[n]:,} in {cohort.feature_names[n]!r}" for n in worst)
            more = ", ..." if np.count_nonzero(counts) > len(worst) else ""
            yield f"{kind} values: {counts.sum():,} ({where}{more}). {_reviewed(cohort, cells)}"
    pixels: Matrix | None = cohort.views.get(PIXELS)
    if pixels is not None and (cells := ~np.isfinite(pixels)).any():
        yield f"Regions that lack pixels: {cells.any(axis=1).sum():,}. {_reviewed(cohort, cells)}"


def _reviewed(cohort: Cohort, cells: Mask) -> str:
    patients = len(np.unique(cohort.candidate_patients[cells.any(axis=1)]))
    return f"Patients who have one: {patients:,}."


def _on_patients(cohort: Cohort) -> Iterator[str]:
    patients, labels = cohort.candidate_patients, cohort.candidate_labels
    sick = cohort.patient_labels == POSITIVE
    if empty := len(sick) - len(np.unique(patients)):
        yield f"Patients without candidates, who always go to review: {empty:,}."
    if 0 < (unknown := (cohort.patient_labels == UNLABELLED).sum()) < len(sick):
        yield f"Patients of unknown label, who are never counted in a figure: {unknown:,}."
    if alike := len(sick) - len({patient.casefold() for patient in cohort.patient_ids}):
        yield f"Patient ids that differ from another by case alone, and are kept apart: {alike:,}."
    of_sick = labels[sick[patients]]
    if len(of_sick) > 2 * sick.sum() >= 10 and (of_sick == POSITIVE).all():
        yield (
            "Every candidate of every positive patient is positive. If the labels describe "
            "patients, not candidates, name their column with --patient-label-column."
        )
