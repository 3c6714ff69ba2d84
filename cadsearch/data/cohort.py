"""Patients, their candidate regions, and the features measured on each candidate."""

import hashlib
import json
import unicodedata
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cached_property
from typing import Any, Final, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from cadsearch.arrays import NEGATIVE, POSITIVE, Floats, Indices, Labels, Mask, Matrix
from cadsearch.caveats import Caveat, caveat
from cadsearch.data.column_names import name_key
from cadsearch.data.images import Images
from cadsearch.data.roles import (
    CANDIDATE_TEXT,
    LABEL,
    PATIENT_ID,
    PATIENT_LABEL,
    ROI,
    SPLIT,
    Column,
    Role,
    Roles,
)
from cadsearch.data.visits import Visits

FEATURES: Final = "features"
PIXELS: Final = "pixels"
IMAGES: Final = "images"  # the view of a model that takes them in their own shape
PATHS: Final = "paths"  # and of one that takes the features, with the images' files
EMBEDDING_PREFIX: Final = "embedding_"  # of the features that a pretrained backbone made
SIMULATED_ID_PREFIX: Final = "simulated-"  # ids carry the mark, so it survives every file format

PATIENTS_FOR_A_LEVEL: Final = 3  # a level that fewer share is never stored

Provenance = tuple[tuple[str, str], ...]


# The keys of a cohort's provenance
DETECT: Final = "detect"  # its version
BACKBONE: Final = "backbone"  # as --backbone takes it
WEIGHTS: Final = "weights"  # their hash, which a copy under another name shares
PREPROCESSING: Final = "preprocessing"
ROI_SHAPE: Final = "roi_shape"  # as 28×28×3, where the source knows it
EMBED: Final = "embed"  # its version, from the second on

WINDOWS: Final = ", DICOM windows from end to end"  # in the preprocessing, if any image has one

_ATTRIBUTE: Final = "cadsearch.provenance"


@dataclass(frozen=True)
class Category:
    """A categorical feature, and one spelling of each level that occurs in it.

    In a cohort's matrix a level is a number made from its own text. So it has the same number in
    every file, and a model can know a level without holding its name.
    """

    name: str
    levels: tuple[str, ...]

    @property
    def level_of_code(self) -> dict[float, str]:
        return {level_code(level): level for level in self.levels}


def level_key(level: str) -> str:
    """The form in which levels are compared, which ignores case and outer spaces."""
    return unicodedata.normalize("NFC", level.strip().casefold())


def level_code(level: str) -> float:
    """The number that stands for a level: a whole number that float32 holds exactly.

    Stored models hold these numbers, so the formula must not change.
    """
    digest = hashlib.blake2b(level_key(level).encode(), digest_size=4).digest()
    return float(int.from_bytes(digest, "little", signed=True) >> 7)


def as_frame(values: Matrix, names: Sequence[str], categories: Iterable[Category]) -> pd.DataFrame:
    """Features as a table holds them, with levels as text."""
    frame = pd.DataFrame(values, columns=list(names), copy=False)
    for category in categories:
        frame[category.name] = frame[category.name].map(category.level_of_code).astype("string")
    return frame


class NoteKind(StrEnum):
    """What a note is about."""

    FILE = "file"
    COLUMNS = "columns"
    VALUES = "values"
    GAPS = "gaps"
    PATIENTS = "patients"
    LABELS = "labels"
    IMAGES = "images"


@dataclass(frozen=True)
class Note:
    """Something that the reader wants the user to know. It holds no patient's id or values."""

    kind: NoteKind
    text: str

    def __str__(self) -> str:
        return self.text

    def as_caveat(self) -> Caveat:
        return caveat("reading", text=self.text, about=self.kind.value)


def notes_of(kind: NoteKind, texts: Iterable[str]) -> list[Note]:
    return [Note(kind, text) for text in texts]


def is_on_gaps(note: Note) -> bool:
    """Whether it is the count of gaps, which is no warning to a model that learns from them."""
    return note.kind is NoteKind.GAPS


@dataclass(frozen=True, eq=False, repr=False)
class Cohort:
    """A patient table, a candidate table, and views with one row per candidate.

    A patient can be sick without a positive candidate, or have no candidate at all.

    Each entry of ``patients`` gets one label and one decision. With a visit column, an entry is a
    patient at one visit, and the code says *person* where it means all of their visits. Whatever
    asks who somebody is, as a split does, asks ``by_person``.

    Attributes:
        name: The data set's name, which names its MLflow experiment and its models.
        patients: Indexed by id, as text. Has ``label`` (1, 0, or -1 when unknown), and may have
            ``split`` (``train``, ``val`` or ``test``) and kept columns.
        candidates: Has ``patient`` (a position in ``patients``), ``label`` (1, 0 or -1) and
            ``row`` (its position in the source), and may have ``image_id``, ``lesion_id`` and
            ``roi_xywh`` (text, null where there is none). It may also have ``stated_patient``,
            the id in an image file's own header, which must not be stored.
        views: ``features`` is float32, NaN where missing, and may have no columns.
            ``pixels``, where there are ROIs, is float32 in [0, 1].
        feature_names: The columns of the ``features`` view.
        simulated: Whether the simulator made it.
        notes: What the reader wants the user to know.
        categories: The features that are categorical, whose values are ``level_code``s.
        units: Those of the features whose source stated one, each after the feature's name.
        missing_values: The codes that were read as missing, as ``--missing-values`` takes them.
        provenance: Keys and values that say what made the features. No part of the fingerprint.
        schedule: The visits, if a column named them. An id then repeats in ``patients``.
        other_columns: The source's columns that are no features, if it was a table.
        repeated_ids: The columns that were not learnt from, and evidently name the person behind
            several ids, each with the number of those ids.
        people: A number for each patient, which those who are evidently one person share. A sweep
            sets it, so that every split keeps them together.
        images: One for each candidate, if the cohort was read for a model of images. If they are
            files, the ``pixels`` view holds thumbnails, by which copies are known.
    """

    name: str
    patients: pd.DataFrame
    candidates: pd.DataFrame
    views: Mapping[str, NDArray[np.float32]]
    feature_names: tuple[str, ...]
    simulated: bool = False
    notes: tuple[Note, ...] = ()
    categories: tuple[Category, ...] = ()
    missing_values: tuple[str, ...] = ()
    provenance: Provenance = ()
    schedule: Visits | None = None
    other_columns: tuple[Column, ...] | None = None
    repeated_ids: tuple[tuple[str, int], ...] = ()
    people: Indices | None = None
    images: Images | None = None
    units: tuple[tuple[str, str], ...] = ()

    def __repr__(self) -> str:
        return f"Cohort({self.name!r}, {self.counts()})"

    @property
    def patient_ids(self) -> list[str]:
        return self.patients.index.tolist()

    @property
    def patient_labels(self) -> Labels:
        return self.patients["label"].to_numpy(np.int8)

    @property
    def candidate_labels(self) -> Labels:
        return self.candidates["label"].to_numpy(np.int8)

    @property
    def candidate_patients(self) -> Indices:
        return self.candidates["patient"].to_numpy(np.intp)

    @cached_property
    def visits(self) -> Visits:
        return self.schedule or Visits.one_each(len(self.patients))

    @property
    def is_labelled(self) -> Mask:
        """The entries of the persons who have a known label, at that visit or another."""
        return self.visits.are_labelled(self.patient_labels)

    @property
    def is_counted(self) -> Mask:
        return self.visits.counted(self.patient_labels)

    @cached_property
    def by_person(self) -> Self:
        """The cohort with one entry for each person, who has the rows of all their visits.

        A person is positive if any visit is, and has the kept values of their first.
        """
        visits = self.schedule
        if not visits:
            return self
        return self._with(
            patients=self.patients.iloc[visits.firsts].assign(
                label=visits.by_person(self.patient_labels)
            ),
            candidates=self.candidates.assign(patient=visits.persons[self.candidate_patients]),
            schedule=None,
            people=None if self.people is None else self.people[visits.firsts],
        )

    @property
    def people_numbers(self) -> Indices:
        """For each entry, the place of the first that is the same person's, or else its own."""
        if self.people is None:
            return self.visits.firsts[self.visits.persons]
        return first_alike(self.people)

    @property
    def has_image_files(self) -> bool:
        return self.images is not None and self.images.format.column is not None

    @cached_property
    def feature_places(self) -> dict[str, int]:
        """Each feature's place, by the key of its name."""
        return {name_key(name): place for place, name in enumerate(self.feature_names)}

    @property
    def is_categorical(self) -> Mask:
        """Whether each feature is categorical."""
        names = {category.name for category in self.categories}
        return np.array([name in names for name in self.feature_names], bool)

    @property
    def baselines(self) -> tuple[str, ...]:
        """The kept columns that hold an existing score, to set beside the model's."""
        return tuple(each.name for each in self.other_columns or () if each.role is Role.BASELINE)

    @cached_property
    def roles(self) -> Roles:
        """What each column is. It may be stored, since it has only levels that several share."""
        persons = self.visits.persons[self.candidate_patients]
        levels = {
            self.feature_names[column]: shared_levels(self.views[FEATURES][:, column], persons)
            for column in np.flatnonzero(self.is_categorical)
        }
        return self.roles_with_rare_levels.with_levels(levels)

    @cached_property
    def roles_with_rare_levels(self) -> Roles:
        """The roles by which another file is read like this one. They must not be stored."""
        levels = {category.name: category.level_of_code for category in self.categories}
        named = Roles.of_features(self.feature_names, levels).with_levels(levels).columns
        units = dict(self.units)
        features = [
            measured(column, self.views[FEATURES][:, n], units.get(column.name, ""))
            for n, column in enumerate(named)
        ]
        others = self._as_written() if self.other_columns is None else self.other_columns
        if PIXELS not in self.views:  # as once they are embedded
            others = tuple(column for column in others if column.role is not Role.ROI)
        images = None if self.images is None else self.images.format
        roles = Roles((*others, *features), self.missing_values, images)
        return roles.with_visit(self.visits.column)

    def _as_written(self) -> tuple[Column, ...]:
        """The columns that a cohort which came from no table has when it is written as one."""
        names = [PATIENT_ID, LABEL, PATIENT_LABEL]
        if SPLIT in self.patients:
            names.append(SPLIT)
        names += [name for name in CANDIDATE_TEXT if name in self.candidates]
        special = [Column.of(name, role=name) for name in (*names, ROI)]
        kept = [Column.of(name, Role.KEPT) for name in self.patients.columns if name not in names]
        return (*special, *kept)

    def identifiers(self) -> dict[str, list[str]]:
        """The columns by which a table of results names each entry."""
        visits = {"visit": list(self.schedule.names)} if self.schedule else {}
        return {"patient_id": self.patient_ids, **visits}

    def counts(self) -> dict[str, int]:
        """The patients, the visits if there are any, and the candidates: in all, and by class."""
        by_unit = {"patients": self.visits.by_person(self.patient_labels)}
        if self.schedule:
            by_unit["visits"] = self.patient_labels
        by_unit["candidates"] = self.candidate_labels
        counts = {}
        for unit, labels in by_unit.items():
            counts[unit] = len(labels)
            counts[f"positive_{unit}"] = int(np.sum(labels == POSITIVE))
            counts[f"negative_{unit}"] = int(np.sum(labels == NEGATIVE))
        return counts

    def select(self, chosen: Mask) -> Self:
        """The cohort of the chosen patients, with all their candidates."""
        if chosen.all():
            return self
        rows = np.flatnonzero(chosen[self.candidate_patients])
        return self._rearranged(np.flatnonzero(chosen), rows)

    def in_canonical_order(self) -> Self:
        """The cohort sorted by patient id, visit and row content.

        No result then depends on the order of the source.
        """
        if len(self.patients) == len(self.candidates) == 1:
            return self
        patients = self.patients.index.argsort(kind="stable")
        rank_of_patient = np.argsort(patients)[self.candidate_patients]
        rows = np.lexsort((self.candidate_labels, self.row_fingerprints, rank_of_patient))
        if (np.diff(patients) > 0).all() and (np.diff(rows) > 0).all():
            return self
        return self._rearranged(patients, rows)

    def with_people(self, people: Indices) -> Self:
        """The cohort, with a number for each patient that is the same for one person's ids."""
        return self._with(people=people)

    @cached_property
    def row_fingerprints(self) -> NDArray[np.uint64]:
        """One hash per candidate, over all its views."""
        return fingerprint_rows(*(self.views[name] for name in sorted(self.views)))

    @cached_property
    def fingerprint(self) -> str:
        """A hash of everything that a model can learn from or be scored on."""
        names = [name_key(name) for name in self.feature_names]
        digest = hashlib.sha256(json.dumps([self.patient_ids, names]).encode())
        digest.update(self.patient_labels.tobytes())
        digest.update(self.candidate_labels.tobytes())
        digest.update(self.candidate_patients.astype("<i8").tobytes())
        digest.update(self.row_fingerprints.astype("<u8").tobytes())
        digest.update(self.visits.times.astype("<f8").tobytes())
        return digest.hexdigest()[:16]

    def _rearranged(self, patients: Indices, rows: Indices) -> Self:
        new_position = np.empty(len(self.patients), np.intp)
        new_position[patients] = np.arange(len(patients))
        candidates = self.candidates.iloc[rows].reset_index(drop=True)
        candidates["patient"] = new_position[self.candidate_patients[rows]]
        return self._with(
            rows,
            patients=self.patients.iloc[patients],
            candidates=candidates,
            schedule=self.schedule and self.schedule.select(patients),
            people=None if self.people is None else self.people[patients],
            images=None if self.images is None else self.images.select(rows),
            views={name: view[rows] for name, view in self.views.items()},
        )

    def _with(self, rows: Indices | slice = slice(None), **changes: Any) -> Self:
        """A changed cohort that has these of the rows, whose hashes are not worked out again."""
        changed = replace(self, **changes)
        if "row_fingerprints" in vars(self):
            vars(changed)["row_fingerprints"] = self.row_fingerprints[rows]
        return changed


def measured(feature: Column, values: NDArray[Any], unit: str) -> Column:
    """The feature with what its values show, to which a later file's cells are held."""
    present = values[np.isfinite(values)]
    size = np.abs(present).sum(dtype=float) / max(len(present), 1)
    return feature.measuring(size, is_flag=bool(np.all((present == 0) | (present == 1))), unit=unit)


def persons_by_level(values: NDArray[Any], persons: Indices) -> tuple[Floats, Indices]:
    """A column's finite values in order, and how many persons have each. ``persons`` is by row."""
    present = np.isfinite(values)
    level_of_row, codes = pd.factorize(values[present], sort=True)
    count = persons.max(initial=0) + 1
    pairs = pd.unique(level_of_row * count + persons[present])
    return codes.astype(np.float64), np.bincount(pairs // count)


def shared_levels(values: NDArray[Any], persons: Indices) -> Floats:
    """The values in a column that several persons share."""
    codes, sizes = persons_by_level(values, persons)
    return codes[sizes >= PATIENTS_FOR_A_LEVEL]


def first_alike(keys: NDArray[Any]) -> Indices:
    """For each key, the place of the first that is equal to it."""
    codes, _ = pd.factorize(keys)  # which numbers them as they first appear
    return np.flatnonzero(np.diff(np.maximum.accumulate(codes), prepend=-1))[codes]


def fingerprint_rows(*views: NDArray[Any]) -> NDArray[np.uint64]:
    """A one-way 64-bit hash of each row. Stored models hold these, so the formula is fixed."""
    block_size = 4096
    unfed = hashlib.blake2b(digest_size=8)
    digests = bytearray()
    for start in range(0, len(views[0]), block_size):
        block = np.hstack([view[start : start + block_size] for view in views])
        # Equal values must have equal bits: -0.0 becomes 0.0, and every NaN the same NaN.
        block = np.where(np.isnan(block), np.nan, block + 0.0).astype("<f4", order="C")
        for row in block.view(f"V{block.strides[0]}")[:, 0].tolist() if block.size else block:
            digest = unfed.copy()  # quicker than making one
            digest.update(row)
            digests += digest.digest()
    return np.frombuffer(digests, dtype="<u8")


def identifying_view(view: str) -> str:
    """The view by which a model's patients are known again."""
    return PIXELS if view in (IMAGES, PATHS) else view


def as_attrs(provenance: Provenance) -> dict[str, dict[str, str]]:
    """The provenance as a DataFrame's ``attrs``.

    pandas keeps these while it reads, filters and writes Parquet.
    """
    return {_ATTRIBUTE: dict(provenance)} if provenance else {}


def from_attrs(attrs: Mapping[Hashable, Any]) -> Provenance:
    return tuple(attrs.get(_ATTRIBUTE, {}).items())
