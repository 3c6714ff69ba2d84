"""From a table's cells to a cohort."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from cadsearch.arrays import POSITIVE, UNLABELLED, Labels, Matrix
from cadsearch.data.cohort import FEATURES, PIXELS, SIMULATED_ID_PREFIX, Cohort
from cadsearch.data.layout import TableLayout
from cadsearch.data.parsing.cells import is_blank
from cadsearch.data.parsing.contents import Contents
from cadsearch.data.parsing.formulas import restore
from cadsearch.data.parsing.labels import read_labels
from cadsearch.data.parsing.observations import on_ids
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
        notes += on_ids(columns[PATIENT_ID], patients)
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
        placeholder[placeholder] = np.isnan(view[placeholder]).all(axis=1)
    if not placeholder.any():
        return cohort
    return replace(
        cohort,
        candidates=cohort.candidates[~placeholder].reset_index(drop=True),
        views={name: view[~placeholder] for name, view in cohort.views.items()},
    )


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
