"""Telling that two patients are one person: within a cohort, across two, and by fingerprints."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
import scipy  # its slow subpackages load when they are first used
from scipy.special import bdtrc

from cadsearch.arrays import NEGATIVE, POSITIVE, ArrayRecord, Indices, Mask, Matrix
from cadsearch.caveats import Caveat, caveat
from cadsearch.data.cohort import FEATURES, PIXELS, Cohort, fingerprint_rows, first_alike
from cadsearch.data.images import STATED_PATIENT
from cadsearch.data.likeness import (
    MOST_EXTREMES,
    Fingerprints,
    PatientExtremes,
    exact_fingerprints,
    is_telling,
    log_chances,
)
from cadsearch.data.limits import require_bytes
from cadsearch.data.rows import Rows
from cadsearch.data.several_ids import FEWEST_REPEATS, returning
from cadsearch.errors import InputError

_MOST_PATIENTS_SHARING_A_ROW = 3  # a commoner row, such as all zeros, identifies nobody
_HABITUAL_SHARING = 0.1  # of the patients. Past it, as with bags drawn from one pool, no row does
_COARSE = 0.05
_SIGNIFICANCE = 1e-4
_MOST_GAIN_BY_SHUFFLING = 1.5
_BYTES_PER_EXTREME = 48  # at the peak of the search for rounded copies, as measured
_BYTES_PER_PATIENT = 300
_MOST_NAMED = 3
_NAMED_ALIKE = " Where DICOM headers name one patient under several ids, give them one id instead."


# Knowing patients again in other data, without their ids


@dataclass(frozen=True, eq=False)
class FingerprintIndex(ArrayRecord):
    """What is needed to know a cohort's patients again. It belongs in the private folder.

    Attributes:
        rows: The hashes of the rows that no stranger would have.
        patients: Those of whole patients.
        telling: Those of ``patients`` that no stranger would have.
        chance: That a stranger has one of ``patients``.
        measurements, exact: The patients' extremes, by which rounded copies are known.
    """

    rows: Fingerprints
    patients: Fingerprints
    telling: Fingerprints
    chance: float
    measurements: Matrix
    exact: Matrix

    @classmethod
    def of(cls, rows: Rows) -> Self:
        rows = rows.by_person
        by_row = fingerprint_rows(rows.values)
        log_chance = log_chances(rows.values, rows.is_categorical)
        exact = exact_fingerprints(rows, by_row)
        is_rare = rows.owners(is_telling(log_chance, rows.count))
        # A patient who was entered twice must not pass for a coincidence.
        counts = (exact != 0) & ~(is_rare & pd.Series(exact).duplicated().to_numpy())
        own = is_telling(log_chance, len(by_row)) & counts[rows.patients]
        extremes = PatientExtremes.of(rows.of_patients(counts))
        return cls(
            rows=_identifying(by_row[own], rows.patients[own], rows.count),
            patients=np.sort(pd.unique(exact[counts])),
            telling=np.sort(pd.unique(exact[is_rare])),
            chance=_chance(pd.Series(exact[counts]).duplicated(keep=False).to_numpy()),
            measurements=extremes.measurements,
            exact=extremes.exact,
        )

    @property
    def is_coarse(self) -> bool:
        """Whether strangers often have just the same rows."""
        return self.chance > _COARSE

    def likenesses(
        self, exact: pd.Series, extremes: PatientExtremes
    ) -> Iterator[tuple[Indices, Indices, float]]:
        """Who among other patients matches one of these: exactly, then ever more rounded.

        Each step gives those who match, those who do as no stranger would, and a stranger's chance.
        """
        matches = np.flatnonzero(exact.isin(self.patients))
        yield matches, np.flatnonzero(exact.isin(self.telling)), self.chance
        has_same_kinds = extremes.exact.shape[1] == self.exact.shape[1]  # of columns
        if not (self.measurements.size and has_same_kinds):
            return
        own = PatientExtremes(np.arange(len(self.exact)), self.measurements, self.exact)
        for rounding, ours, theirs in reversed(list(own.matches(extremes))):
            is_common = own.are_common[rounding]
            is_sure = (own.are_telling(rounding) & ~is_common)[ours]
            matches = extremes.patients[theirs]
            yield matches, matches[is_sure], _chance(is_common)


def index_of(cohort: Cohort, view: str) -> FingerprintIndex:
    """The index of a cohort's people in one view, without the exact copies of any of them."""
    cohort = cohort.by_person
    # One person's exact copies would pass for strangers who coincide.
    exact = exact_fingerprints(Rows.of(cohort, view), cohort.row_fingerprints)
    is_repeat = pd.DataFrame({"person": cohort.people_numbers, "rows": exact}).duplicated()
    return FingerprintIndex.of(Rows.of(cohort.select(~is_repeat.to_numpy()), view))


def recognised(rows: Rows, *indexes: FingerprintIndex) -> Mask:
    """The patients who match as no stranger would.

    All who match count, if more do than chance explains, or if most patients are known already.
    """
    persons = rows.visits.persons
    rows = rows.by_person
    known = np.zeros(rows.count, bool)
    by_row = fingerprint_rows(rows.values)
    exact = pd.Series(exact_fingerprints(rows, by_row))
    extremes = PatientExtremes.of(rows)
    for index in indexes:
        known |= rows.owners(pd.Series(by_row).isin(index.rows).to_numpy())
        for matches, telling, chance in index.likenesses(exact, extremes):
            new = int(np.sum(~known[matches]))
            unknown = int(np.sum(~known))
            if 2 * known.sum() > rows.count or _beyond_chance(new, unknown, chance):
                known[matches] = True
            known[telling] = True
    return known[persons]


def _beyond_chance(matches: int, patients: int, chance: float) -> bool:
    """Whether more of the patients match than chance explains.

    The chance is raised to allow for another site, where the commonest values may be commoner.
    """
    generous = min(2 * chance, (1 + chance) / 2)
    return matches > 0 and bool(bdtrc(matches - 1, patients, generous) < _SIGNIFICANCE)


def _chance(is_shared: Mask) -> float:
    """That of a stranger's match, which is how often patients match one another (Good-Turing)."""
    return float((is_shared.sum() + 1) / (len(is_shared) + 1))


def _identifying(by_row: Fingerprints, patients: Indices, count: int) -> Fingerprints:
    owners = pd.DataFrame({"row": by_row, "patient": patients}).drop_duplicates()
    sharing = owners.groupby("row")["patient"].transform("size")
    is_rare = sharing <= _MOST_PATIENTS_SHARING_A_ROW
    if owners["patient"][is_rare & (sharing > 1)].nunique() > _HABITUAL_SHARING * count:
        return by_row[:0]
    return np.sort(owners["row"][is_rare].unique())


# One person who was entered under several ids


def originals(rows: Rows, by_row: Fingerprints, is_positive: Mask, *known: Indices) -> Indices:
    """For each patient, the first who is evidently the same person, or else themselves.

    That shows in rows that are copies, exact or rounded, or in values that never change.
    ``known`` are pairs of patients who are one person for other reasons.
    """
    width = rows.values.shape[1]
    by_patient = 4 * width + _BYTES_PER_EXTREME * min(width, MOST_EXTREMES) + _BYTES_PER_PATIENT
    require_bytes(3 * rows.values.nbytes + rows.count * by_patient, "Looking for repeated patients")
    exact = exact_fingerprints(rows, by_row)
    is_rare = rows.owners(is_telling(log_chances(rows.values, rows.is_categorical), rows.count))
    # Honest negatives often share one row that means nothing found, so alone they show nothing.
    for chosen in (is_positive, ~is_positive):
        if not _repeat_too_often(rows.of_patients(chosen), exact[chosen]):
            break
        is_rare |= chosen & (exact != 0)
    rare = np.flatnonzero(is_rare)
    rounded = PatientExtremes.of(rows).telling_pairs()
    identical = [rare, rare[first_alike(exact[rare])]]
    pairs = np.hstack([identical, *rounded, returning(rows, is_positive), *known])
    links = scipy.sparse.coo_array(
        (np.ones(pairs.shape[1], bool), tuple(pairs)), shape=(rows.count,) * 2
    )
    return first_alike(scipy.sparse.csgraph.connected_components(links, directed=False)[1])


def named_alike(*cohorts: Cohort) -> Indices:
    """Two rows of persons whose image files name one patient, the earlier in the second row.

    The persons of several cohorts are numbered on, as if they were one.
    """
    starts = np.cumsum([0, *(len(cohort.by_person.patients) for cohort in cohorts)])
    persons = np.concatenate(
        [x.by_person.candidate_patients + start for x, start in zip(cohorts, starts, strict=False)]
    )
    stated = pd.concat([x.candidates.reindex(columns=[STATED_PATIENT]) for x in cohorts])
    rows = stated.assign(person=persons).dropna()
    pairs = np.array([rows["person"], rows.groupby(STATED_PATIENT)["person"].transform("min")], int)
    return pairs[:, pairs[0] != pairs[1]]


def _repeat_too_often(rows: Rows, exact: Fingerprints) -> bool:
    """Whether patients are identical more often than chance explains.

    This test is for coarse features, where no single repeat proves anything.

    Strangers who agree on all else agree on the finest column by chance, so shuffling it leaves
    about as many distinct patients. It sets copies apart.
    """
    distinct = len(pd.unique(exact[exact != 0]))
    if np.sum(exact != 0) - distinct < FEWEST_REPEATS:
        return False
    finest = np.argmin([np.sum(np.unique(c, return_counts=True)[1] ** 2) for c in rows.values.T])
    values = rows.values.copy()
    has_value = pd.notna(values[:, finest])
    values[has_value, finest] = np.random.default_rng(0).permutation(values[has_value, finest])
    shuffled = exact_fingerprints(replace(rows, values=values), fingerprint_rows(values))
    apart = len(pd.unique(shuffled[shuffled != 0]))
    return apart >= max(_MOST_GAIN_BY_SHUFFLING * distinct, distinct + FEWEST_REPEATS / 2)


# Copies in a cohort, which cannot support a bound


def rows_of(cohort: Cohort) -> Rows:
    """The rows by which its patients are told apart: features, or else pixels."""
    has_features = cohort.feature_names and not cohort.has_image_files
    return Rows.of(cohort, FEATURES if has_features else PIXELS)


def originals_in(cohort: Cohort) -> Indices:
    """For each of its persons, the first who is evidently the same, or else themselves."""
    whole = cohort.by_person
    if whole.people is not None:
        return whole.people_numbers
    is_positive = whole.patient_labels == POSITIVE
    return originals(rows_of(whole), whole.row_fingerprints, is_positive, named_alike(whole))


def with_people(cohort: Cohort) -> Cohort:
    """The cohort, marked with who is the same person, so that splits keep them together."""
    return cohort.with_people(originals_in(cohort)[cohort.visits.persons])


def copies_in(cohort: Cohort) -> Mask:
    """The entries of those who are evidently an earlier patient again, under another id."""
    first = originals_in(cohort)
    return np.asarray(first != np.arange(len(first)))[cohort.visits.persons]


def on_people(cohort: Cohort) -> list[Caveat]:
    """A warning that counts the copies, if there are any."""
    repeats = cohort.visits.count(copies_in(cohort))
    everyone = cohort.counts()["patients"]
    return [caveat("one-person", count=repeats, patients=everyone)] if repeats else []


def require_distinct(cohort: Cohort, source: str, remedy: str = "") -> Mask:
    """Refuse copies of positive patients, and return the other copies, which support no bound."""
    whole = cohort.by_person
    first = originals_in(whole)
    is_positive = whole.patient_labels == POSITIVE
    copies = first != np.arange(len(first))
    voiding = np.flatnonzero(copies & (is_positive | is_positive[first]))
    if len(voiding):
        ids = whole.patient_ids
        named = ", ".join(
            f"{ids[each]!r} of {ids[first[each]]!r}" for each in voiding[:_MOST_NAMED]
        )
        raise InputError(
            f"{len(voiding):,} patients in {source} are copies of others, such as {named}. A "
            f"threshold's promise counts each positive once, so remove the copies{remedy}."
            + (_NAMED_ALIKE if named_alike(whole).size else "")
        )
    return np.asarray(copies[cohort.visits.persons])


def unfit_to_test(training: Cohort, test: Cohort) -> Mask:
    """The patients of ``--test`` who are copies of a training patient, or of one another.

    The file is refused if a positive is among them, or if its images name a training patient.
    """
    persons = test.visits.persons
    training = training.by_person
    test = test.by_person
    later, earlier = named_alike(training, test) - len(training.patients)
    if len(again := test.patients.index[np.unique(later[(later >= 0) & (earlier < 0)])]):
        raise InputError(
            f"{len(again):,} patients of --test, such as {again[0]!r}, have images whose DICOM "
            "headers name a patient of --data. Remove them from one side, or make the headers' "
            "ids differ if they are different people."
        )
    both = rows_of(training).followed_by(rows_of(test))
    by_row = np.r_[training.row_fingerprints, test.row_fingerprints]
    first = originals(both, by_row, np.r_[training.patient_labels, test.patient_labels] == POSITIVE)
    seen = _seen(training, test) | (first < len(training.patients))[len(training.patients) :]
    voiding = test.patients.index[seen & (test.patient_labels == POSITIVE)]
    if len(voiding):
        raise InputError(
            f"{seen.sum():,} of the {len(seen):,} patients in --test, such as "
            f"{voiding[0]!r}, are patients of --data again, or copies of "
            "them, which would void the threshold's promise. Remove them from one side."
        )
    return (seen | require_distinct(test, "--test"))[persons]


def repeats_in(cohort: Cohort) -> Mask:
    """The entries of those whose person is counted already, under another id."""
    whole = cohort.by_person
    # Of one person's ids a sick one counts, since it is the one that can be missed.
    sick_first = np.argsort(-whole.patient_labels, kind="stable")
    is_repeat = np.empty(len(sick_first), bool)
    is_repeat[sick_first] = pd.Series(whole.people_numbers[sick_first]).duplicated()
    return is_repeat[cohort.visits.persons]


def unfit_to_hold_out(search: Cohort, holdout: Cohort) -> Mask:
    """The held-out patients whose person is among the search patients, or is counted already."""
    searched = search.by_person
    held_out = holdout.by_person
    assert searched.people is not None
    assert held_out.people is not None
    is_known = np.isin(held_out.people, searched.people) | _seen(searched, held_out)
    return repeats_in(holdout) | is_known[holdout.visits.persons]


def without_copies(cohort: Cohort, copies: Mask, source: str) -> tuple[Cohort, list[Caveat]]:
    """The cohort less those copies, and a warning that counts them."""
    if not copies.any():
        return cohort, []
    warning = caveat(
        "copies-left-out",
        count=cohort.visits.count(copies),
        patients=cohort.counts()["patients"],
        source=source,
        positives=cohort.visits.count(copies & (cohort.patient_labels == POSITIVE)),
    )
    if {POSITIVE, NEGATIVE} & set(cohort.patient_labels) - set(cohort.patient_labels[~copies]):
        raise InputError(f"{warning} That leaves too few. Give each person one patient id.")
    return cohort.select(~copies), [warning]


def _seen(training: Cohort, others: Cohort) -> Mask:
    return recognised(rows_of(others), FingerprintIndex.of(rows_of(training)))
