"""The patients, their images, and what the truth file makes of each patient."""

import logging
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

from cadsearch.arrays import NEGATIVE, POSITIVE, UNLABELLED
from cadsearch.data.visits import UNDATED
from cadsearch.errors import InputError
from cadsearch.imaging.detection.owners import find_owners
from cadsearch.imaging.detection.truth import Finding, Kind
from cadsearch.imaging.reading.folder import ImageNames, some_of
from cadsearch.imaging.reading.header import (
    MASK_OR_CROP,
    NOT_AN_IMAGE,
    RAW,
    TOMOSYNTHESIS,
    Header,
    read_header,
)

logger = logging.getLogger("cadsearch")


@dataclass(frozen=True)
class Entry:
    """An image. ``path`` is None when the truth file lists it and the folder lacks it.

    ``skipped_as`` says what it is instead of a mammogram, once that is known.
    """

    image: str
    path: Path | None
    findings: tuple[Finding, ...]
    header: Header = field(default_factory=Header)
    skipped_as: str = ""


@dataclass(frozen=True)
class Patient:
    """A patient and their images, or those of one ``visit``.

    ``is_named`` is False for an image that stands in for a patient whom nothing names.
    """

    id: str
    entries: tuple[Entry, ...]
    is_named: bool
    visit: str = ""

    @property
    def views(self) -> list[Entry]:
        return [entry for entry in self.entries if not entry.skipped_as]

    @property
    def findings(self) -> list[Finding]:
        return [finding for entry in self.entries for finding in entry.findings]

    @property
    def label(self) -> int:
        """The patient's label, negative only if the truth file calls all their views normal."""
        if any(finding.is_abnormal for finding in self.findings):
            return POSITIVE
        judged = self.views or self.entries
        all_listed = all(entry.findings for entry in judged)
        all_normal = all(f.kind is Kind.NORMAL for entry in judged for f in entry.findings)
        return NEGATIVE if all_listed and all_normal else UNLABELLED

    @property
    def has_a_file(self) -> bool:
        return any(entry.path for entry in self.entries)

    @property
    def has_only_calcifications(self) -> bool:
        return {f.kind for f in self.findings if f.is_abnormal} == {Kind.CALCIFICATION}

    @property
    def is_somebody(self) -> bool:
        """Whether this counts as a patient. A report or a mask that names nobody does not."""
        return self.is_named or self.entries[0].skipped_as not in (NOT_AN_IMAGE, MASK_OR_CROP)

    @property
    def has_an_unseen_breast(self) -> bool:
        """Whether all their images were skipped, or all those of one breast."""
        seen = {entry.header.breast for entry in self.views}
        imaged = {e.header.breast for e in self.entries if e.skipped_as in (RAW, TOMOSYNTHESIS)}
        return not seen or ("" not in seen and bool(imaged - seen - {""}))

    def skipping(self, kinds: Mapping[str, str]) -> Self:
        entries = (replace(entry, skipped_as=kinds.get(entry.image, "")) for entry in self.entries)
        return replace(self, entries=tuple(entries))


def enrol(images: Mapping[str, Path], findings: Sequence[Finding]) -> list[Patient]:
    """The patients who have an image in the folder, in order of id."""
    listed = _by_image(findings, images)
    headers = {image: read_header(path) for image, path in images.items()}
    owners = find_owners(headers, listed)
    entries = defaultdict(list)
    for image in sorted({*images, *listed}):
        found = tuple(listed.get(image, ()))
        entry = Entry(image, images.get(image), found, headers.get(image, Header()))
        entries[owners.get(image, image)].append(entry)
    patients = [
        Patient(name, tuple(own), is_named=any(entry.image in owners for entry in own))
        for name, own in sorted(entries.items())
    ]
    present = [patient for patient in patients if patient.has_a_file]
    _warn(
        "Patients in the truth file with no image in the folder are left out",
        [patient.id for patient in patients if not patient.has_a_file],
    )
    _warn(
        "Images in the truth file are not in the folder, so their patients cannot be cleared",
        [entry.image for patient in present for entry in patient.entries if not entry.path],
    )
    return present


def by_visit(patients: Sequence[Patient]) -> list[Patient]:
    """The patients with each day's studies as a visit, or as they are if nobody has two."""
    days = [_by_day(patient) for patient in patients]
    _warn(
        "Some images of these patients have no study date, so all their studies are one visit",
        [
            patient.id
            for patient, own in zip(patients, days, strict=True)
            if UNDATED in own and len({entry.header.date for entry in patient.entries}) > 2
        ],
    )
    if all(len(own) == 1 for own in days):
        return list(patients)
    return [
        replace(patient, entries=tuple(own[day]), visit=day)
        for patient, own in zip(patients, days, strict=True)
        for day in sorted(own)
    ]


def _by_day(patient: Patient) -> dict[str, list[Entry]]:
    """A patient's entries by day. An undated view could belong to any, so it makes them one."""
    images = [entry for entry in patient.entries if entry.skipped_as in ("", RAW, TOMOSYNTHESIS)]
    if not images or not all(entry.header.date for entry in images):
        return {UNDATED: list(patient.entries)}
    days: dict[str, list[Entry]] = {entry.header.date: [] for entry in images}
    for entry in patient.entries:
        days.get(entry.header.date, days[max(days)]).append(entry)
    return days


def warn_of_gaps(patients: Sequence[Patient], has_truth: bool) -> None:
    """Warn of unlisted images, unnamed patients, and patients with an unseen breast.

    These can be found only once it is known which files are views.
    """
    _warn(
        "Images that the truth file does not list stay unlabelled",
        [view.image for p in patients for view in p.views if has_truth and not view.findings],
    )
    _warn(
        "Nothing names the patient of these images, so each counts as a patient of its own "
        "(a truth file can group them)",
        [patient.id for patient in patients if not patient.is_named],
    )
    _warn(
        "These patients cannot be cleared, since all their images, or all those of one breast, "
        "were skipped",
        [patient.id for patient in patients if patient.has_an_unseen_breast],
    )


def _by_image(findings: Sequence[Finding], images: Mapping[str, Path]) -> dict[str, list[Finding]]:
    names = ImageNames(images, named_in="the truth file")
    listed = defaultdict(list)
    for finding in dict.fromkeys(findings):  # a repeated row is no second lesion
        listed[names.id_of(finding.image)].append(finding)
    if listed and listed.keys().isdisjoint(images):
        raise InputError(
            f"The truth file lists {some_of(list(listed), 3)}, "
            f"but the folder holds none of them, only {some_of(list(images), 3)}."
        )
    return dict(listed)


def _warn(gap: str, names: Sequence[str]) -> None:
    if names:
        logger.warning("%s: %s.", gap, some_of(names))
