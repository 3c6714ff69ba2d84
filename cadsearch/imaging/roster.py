"""The patients in a folder of mammograms: whose each image is, and which images are views."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Final, Self

import pandas as pd
from scipy.cluster.hierarchy import DisjointSet

from cadsearch.arrays import NEGATIVE, POSITIVE, UNLABELLED
from cadsearch.data.visits import UNDATED
from cadsearch.errors import InputError, listed
from cadsearch.imaging.files import ImageNames, warn_of, without_suffix
from cadsearch.imaging.headers import (
    MASK_OR_CROP,
    NOT_AN_IMAGE,
    RAW,
    TOMOSYNTHESIS,
    Header,
    read_header,
)
from cadsearch.imaging.truth import Finding, FindingKind, mias_patient

_PLACEHOLDER: Final = re.compile(
    r"anon(ym[a-z]*)?|unknown|none|null|n/?a|no.?id|removed|redacted|de.?identified|patient(.?id)?"
    r"|0+|x+|\W+",
    re.IGNORECASE,
)
_MOST_STUDIES: Final = 60  # more than a lifetime of screening and recalls
MOST_IDS_OF_A_STUDY: Final = 8  # one for each view, where the id names the image
_MOST_SPELLINGS: Final = 2  # of one person's name and birth date


@dataclass(frozen=True)
class PatientImage:
    """One of a patient's images.

    Attributes:
        path: None when the truth file lists it and the folder lacks it.
        is_small: It is under half as long as their largest, and is not declared a mammogram.
        is_capture: It is DICOM in colour, beside others that are declared mammograms.
        skipped_as: What it is instead of a mammogram, once that is known.
    """

    image: str
    path: Path | None
    findings: tuple[Finding, ...]
    header: Header
    is_small: bool = False
    is_capture: bool = False
    skipped_as: str = ""

    def kind_by_header(self, skip_tomosynthesis: bool) -> str:
        """What the file is skipped as, or "" for a view. In doubt, a file is a view.

        Tomosynthesis is skipped only on request, since it may show what the views do not.
        """
        if self.header.other_kind == TOMOSYNTHESIS and not skip_tomosynthesis:
            return ""
        return self.header.other_kind or ("a colour capture" if self.is_capture else "")


@dataclass(frozen=True)
class Patient:
    """A patient and their images, or those of one ``visit``.

    ``is_named`` is False for an image that stands in for a patient whom nothing names.
    """

    id: str
    entries: tuple[PatientImage, ...]
    is_named: bool
    visit: str = ""

    @property
    def views(self) -> list[PatientImage]:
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
        all_normal = all(f.kind is FindingKind.NORMAL for entry in judged for f in entry.findings)
        return NEGATIVE if all_listed and all_normal else UNLABELLED

    @property
    def has_a_file(self) -> bool:
        return any(entry.path for entry in self.entries)

    @property
    def has_only_calcifications(self) -> bool:
        return {f.kind for f in self.findings if f.is_abnormal} == {FindingKind.CALCIFICATION}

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
    truth = _by_image(findings, images)
    headers = {image: read_header(path) for image, path in images.items()}
    owners = _find_owners(headers, truth)
    entries = defaultdict(list)
    for image in sorted({*images, *truth}):
        found = tuple(truth.get(image, ()))
        entry = PatientImage(image, images.get(image), found, headers.get(image, Header()))
        entries[owners.get(image, image)].append(entry)
    patients = [
        Patient(name, _among_each_other(own), is_named=any(entry.image in owners for entry in own))
        for name, own in sorted(entries.items())
    ]
    present = [patient for patient in patients if patient.has_a_file]
    warn_of(
        "Patients in the truth file with no image in the folder are left out",
        [patient.id for patient in patients if not patient.has_a_file],
    )
    warn_of(
        "Images in the truth file are not in the folder, so their patients cannot be cleared",
        [entry.image for patient in present for entry in patient.entries if not entry.path],
    )
    return present


def _among_each_other(entries: Sequence[PatientImage]) -> tuple[PatientImage, ...]:
    """One patient's images, each with what the others tell of it."""
    headers = [entry.header for entry in entries]
    largest = max((header.side for header in headers if not header.other_kind), default=0)
    has_a_mammogram = any(header.is_mammogram for header in headers)
    return tuple(
        entry
        if header.is_mammogram
        else replace(
            entry,
            is_small=2 * header.side < largest,
            is_capture=has_a_mammogram and header.is_dicom and header.is_colour,
        )
        for entry, header in zip(entries, headers, strict=True)
    )


def by_visit(patients: Sequence[Patient]) -> list[Patient]:
    """The patients with each day's studies as a visit, or as they are if nobody has two."""
    days = [_by_day(patient) for patient in patients]
    warn_of(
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


def _by_day(patient: Patient) -> dict[str, list[PatientImage]]:
    """A patient's entries by day. An undated view could belong to any, so it makes them one."""
    images = [entry for entry in patient.entries if entry.skipped_as in ("", RAW, TOMOSYNTHESIS)]
    if not images or not all(entry.header.date for entry in images):
        return {UNDATED: list(patient.entries)}
    days: dict[str, list[PatientImage]] = {entry.header.date: [] for entry in images}
    for entry in patient.entries:
        days.get(entry.header.date, days[max(days)]).append(entry)
    return days


def warn_of_gaps(patients: Sequence[Patient], has_truth: bool) -> None:
    """Warn of unlisted images, unnamed patients, and patients with an unseen breast.

    These can be found only once it is known which files are views.
    """
    warn_of(
        "Images that the truth file does not list stay unlabelled",
        [view.image for p in patients for view in p.views if has_truth and not view.findings],
    )
    warn_of(
        "Nothing names the patient of these images, so each counts as a patient of its own "
        "(a truth file can group them)",
        [patient.id for patient in patients if not patient.is_named],
    )
    warn_of(
        "These patients cannot be cleared, since all their images, or all those of one breast, "
        "were skipped",
        [patient.id for patient in patients if patient.has_an_unseen_breast],
    )


def _by_image(findings: Sequence[Finding], images: Mapping[str, Path]) -> dict[str, list[Finding]]:
    names = ImageNames(images, named_in="the truth file")
    truth = defaultdict(list)
    for finding in dict.fromkeys(findings):  # a repeated row is no second lesion
        truth[names.id_of(finding.image)].append(finding)
    if truth and truth.keys().isdisjoint(images):
        raise InputError(
            f"The truth file lists {listed(list(truth), 3)}, "
            f"but the folder holds none of them, only {listed(list(images), 3)}."
        )
    return dict(truth)


def _find_owners(
    headers: Mapping[str, Header], truth: Mapping[str, Sequence[Finding]]
) -> dict[str, str]:
    """The patient of each image that has one: as the truth file or else the file itself says."""
    owners = {image: _only_patient(image, findings) for image, findings in truth.items()}
    stated = {image: mias_patient(image) or header.patient for image, header in headers.items()}
    unlisted = {stated[image] for image in headers if image not in owners}
    shared = _shared_ids(headers.values(), unlisted - {""})
    stated = _joined_by_study(stated, headers, shared)
    # An unlisted image follows its listed siblings, whatever the truth file calls their patient.
    of_id = defaultdict(set)
    of_study = defaultdict(set)
    for image in owners.keys() & headers.keys():
        of_id[stated[image]].add(owners[image])
        of_study[stated[image], headers[image].study].add(owners[image])
    for image in [image for image in headers if image not in owners and stated[image]]:
        header = headers[image]
        patient = stated[image]
        in_study = of_study[patient, header.study] if header.study else set()
        if len(in_study) == 1:
            owners[image] = min(in_study)
        elif patient not in shared and len(of_id[patient]) <= 1:
            owners[image] = min(of_id[patient], default=patient)
        elif header.other_kind != NOT_AN_IMAGE:
            raise InputError(
                f"The id {patient!r} of {image} stands for several people, as anonymisers can "
                "leave it. Give --truth a table with the columns image and patient, and a row "
                "for each image."
            )
    return owners


def stated_patients(headers: Mapping[str, Header]) -> dict[str, str]:
    """The patient whom each file names, or "" where its id is absent or could be anybody's."""
    stated = {
        image: mias_patient(without_suffix(image)) or header.patient
        for image, header in headers.items()
    }
    shared = _shared_ids(headers.values(), set(stated.values()) - {""})
    shared |= set(filter(_PLACEHOLDER.fullmatch, stated.values()))
    joined = _joined_by_study(stated, headers, shared)
    return {image: "" if patient in shared else patient for image, patient in joined.items()}


def unless_everybodys(stated: pd.Series, owners: pd.Series) -> pd.Series:
    """The stated patients, or "" for all if an anonymiser has left several owners just one id."""
    is_stated = stated != ""
    if stated[is_stated].nunique() == 1 < owners[is_stated].nunique():
        return stated.str[:0]
    return stated


def _joined_by_study(
    stated: Mapping[str, str], headers: Mapping[str, Header], shared: set[str]
) -> dict[str, str]:
    """Each image's id, with the first in place of all that have a study in common."""
    studies = defaultdict(list)
    for image, header in headers.items():
        studies[header.study].append(image)
    ids = DisjointSet(stated.values())
    stated = dict(stated)
    for study, images in studies.items():
        named = sorted({stated[image] for image in images} - {""})
        # An anonymiser can also leave one study's UID on everybody's files.
        if not (study and named) or len(named) > MOST_IDS_OF_A_STUDY or shared & set(named):
            continue
        if len({headers[image].person[1] for image in images} - {""}) > 1:  # dates of birth
            continue
        for image in images:
            stated[image] = stated[image] or named[0]
            ids.merge(named[0], stated[image])
    first = {name: min(joined) for joined in ids.subsets() for name in joined}
    renamed = sorted(name for name in first if first[name] != name)
    warn_of("These ids share a study with another, and join it", renamed)
    return {image: first[name] for image, name in stated.items()}


def _shared_ids(headers: Iterable[Header], wanted: set[str]) -> set[str]:
    """Those of the wanted ids that cannot be one person's."""
    people = defaultdict(set)
    studies = defaultdict(set)
    for header in headers:
        if header.stated_id in wanted and header.other_kind != NOT_AN_IMAGE:
            people[header.stated_id].add(header.person)
            studies[header.stated_id].add(header.study)
    spellings = {name: _spellings(persons) for name, persons in people.items()}
    shared = {
        name
        for name in people
        if spellings[name] > _MOST_SPELLINGS
        or len(studies[name]) > _MOST_STUDIES
        or (_PLACEHOLDER.fullmatch(name) and max(spellings[name], len(studies[name])) > 1)
    }
    warn_of(
        "Each of these ids goes with two names, birth dates or issuers, and counts as one "
        "patient (a truth file can part them)",
        [name for name in people if spellings[name] > 1 and name not in shared],
    )
    return shared


def _spellings(persons: Iterable[tuple[str, ...]]) -> int:
    """The most versions that there are of the name, the birth date or the issuer."""
    return max(len(set(values) - {""}) for values in zip(*persons, strict=True))


def _only_patient(image: str, findings: Iterable[Finding]) -> str:
    patients = sorted({finding.patient for finding in findings})
    if len(patients) > 1:
        raise InputError(
            f"The truth file gives image {image!r} to several patients: {listed(patients, 5)}."
        )
    return patients[0]
