"""Which patient each image belongs to, and what the truth file makes of that patient."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from cadsearch.arrays import NEGATIVE, POSITIVE, UNLABELLED
from cadsearch.errors import InputError
from cadsearch.imaging.detection import mias
from cadsearch.imaging.detection.truth import Finding, Kind
from cadsearch.imaging.reading.folder import some_of, without_suffix
from cadsearch.imaging.reading.mammogram import stated_patient

logger = logging.getLogger("cadsearch")


@dataclass(frozen=True)
class Entry:
    """An image. ``path`` is None when the truth file lists it and the folder lacks it."""

    image: str
    path: Path | None
    findings: tuple[Finding, ...]


@dataclass(frozen=True)
class Patient:
    """``is_named`` is False for an image that stands in for a patient whom nothing names."""

    id: str
    entries: tuple[Entry, ...]
    is_named: bool

    @property
    def findings(self) -> list[Finding]:
        return [finding for entry in self.entries for finding in entry.findings]

    @property
    def label(self) -> int:
        """Negative only when the truth file calls every one of their images normal."""
        if any(finding.is_abnormal for finding in self.findings):
            return POSITIVE
        all_listed = all(entry.findings for entry in self.entries)
        all_normal = all(finding.kind is Kind.NORMAL for finding in self.findings)
        return NEGATIVE if all_listed and all_normal else UNLABELLED

    @property
    def has_a_file(self) -> bool:
        return any(entry.path for entry in self.entries)

    @property
    def has_only_calcifications(self) -> bool:
        return {f.kind for f in self.findings if f.is_abnormal} == {Kind.CALCIFICATION}


def enrol(images: Mapping[str, Path], findings: Sequence[Finding]) -> list[Patient]:
    """The patients who have an image in the folder, in order of id."""
    listed = _by_image(findings, images)
    owners = _owners(images, listed)
    entries = defaultdict(list)
    for image in sorted({*images, *listed}):
        entry = Entry(image, images.get(image), tuple(listed.get(image, ())))
        entries[owners.get(image, image)].append(entry)
    patients = [
        Patient(name, tuple(own), is_named=any(entry.image in owners for entry in own))
        for name, own in sorted(entries.items())
    ]
    _warn_of_gaps(patients, has_truth=bool(findings))
    return [patient for patient in patients if patient.has_a_file]


def _by_image(findings: Sequence[Finding], images: Mapping[str, Path]) -> dict[str, list[Finding]]:
    """A truth file names an image by its id, or by any unambiguous ending of its path."""
    endings = defaultdict(list)
    for image, path in images.items():
        parts = PurePosixPath(without_suffix(path.absolute().as_posix()).casefold()).parts
        for start in range(len(parts)):
            endings[parts[start:]].append(image)
    listed = defaultdict(list)
    for finding in dict.fromkeys(findings):  # a repeated row is no second lesion
        name = without_suffix(finding.image.replace("\\", "/").removeprefix("./"))
        ending = PurePosixPath(name.casefold()).parts
        matches = [name] if name in images else endings.get(ending, [name])
        if len(matches) > 1:
            raise InputError(
                f"In the truth file, {finding.image!r} could be any of {some_of(matches)}. "
                "Give its path from the image folder."
            )
        listed[matches[0]].append(finding)
    if listed and listed.keys().isdisjoint(images):
        raise InputError(
            f"The truth file lists {some_of(list(listed), 3)}, "
            f"but the folder holds none of them, only {some_of(list(images), 3)}."
        )
    return dict(listed)


def _owners(images: Mapping[str, Path], listed: Mapping[str, list[Finding]]) -> dict[str, str]:
    owners = {image: _only_patient(image, findings) for image, findings in listed.items()}
    if images.keys() <= owners.keys():
        return owners
    stated = {
        image: patient
        for image, path in images.items()
        if (patient := mias.patient_of(image) or stated_patient(path))
    }
    # An unlisted image follows its listed siblings, whatever the truth file calls their patient.
    aliases = {stated[image]: owner for image, owner in owners.items() if image in stated}
    return {image: aliases.get(patient, patient) for image, patient in stated.items()} | owners


def _only_patient(image: str, findings: Iterable[Finding]) -> str:
    patients = sorted({finding.patient for finding in findings})
    if len(patients) > 1:
        raise InputError(
            f"The truth file gives image {image!r} to several patients: {some_of(patients)}."
        )
    return patients[0]


def _warn_of_gaps(patients: Sequence[Patient], has_truth: bool) -> None:
    present = [p for p in patients if p.has_a_file]
    entries = [entry for patient in present for entry in patient.entries]
    gaps = {
        "Patients in the truth file with no image in the folder are left out": [
            p.id for p in patients if not p.has_a_file
        ],
        "Images in the truth file are not in the folder, so their patients cannot be cleared": [
            entry.image for entry in entries if not entry.path
        ],
        "Images that the truth file does not list stay unlabelled": [
            entry.image for entry in entries if has_truth and not entry.findings
        ],
        "Nothing names the patient of these images, so each counts as a patient of its own "
        "(a truth file can group them)": [p.id for p in present if not p.is_named],
    }
    for gap, names in gaps.items():
        if names:
            logger.warning("%s: %s.", gap, some_of(names))
