"""Whether a file is wrong as a whole, or is of another population.

A file is held against the sick training patients and the healthy ones, and must be far from both.
So no mix of the two, however much sicker than training's, is ever taken for a wrong file.
With visits, it is also held against the first ones and the latest, which can differ from the rest.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import bdtrc

from cadsearch.arrays import ArrayRecord, Floats, Mask
from cadsearch.data.rows import PATIENTS_FOR_A_FEATURE, Rows
from cadsearch.screening.patient_guard import PatientGuard
from cadsearch.screening.ranges import rounded
from cadsearch.screening.signs import FEWEST_SHOWING, Signs, are_too_many

_FEWEST_PATIENTS = 10
_FEWEST_FEATURES = 3
_OTHER_UNITS = 2.0  # a pound is 2.2 times as small as a kilogram
_SHARE_OUTSIDE = 0.25
_ALL_RESCALED = 4.0
_CHANCE = 1e-6
_MORE_LACKING = 0.05  # as a share of the patients
_MORE_UNFAMILIAR = 0.1  # likewise


@dataclass(frozen=True, eq=False)
class FileGuard(ArrayRecord):
    """What the sick and the healthy training patients were like.

    Attributes:
        magnitudes: For each column, the lesser and the greater of the two classes' medians of
            its values other than 0. NaN for levels.
        extremes: For each column, the 1st and 99th percentiles of those values.
        usual_rows: The lesser median of a patient's rows.
        share_short: Of the training patients, at most, who have half that many or fewer.
        shares_lacking: For each column, the share of the patients who have no value in it, in the
            class where that is higher. NaN if it is not known.
        share_unfamiliar: That of the threshold's patients who were doubtful, or stopped for their
            values.
    """

    magnitudes: Floats
    extremes: Floats
    usual_rows: float
    share_short: float
    shares_lacking: Floats
    share_unfamiliar: float = 0.05  # until a threshold is set

    @classmethod
    def fit(cls, rows: Rows, is_sick_row: Mask) -> Self:
        kinds = (is_sick_row, ~is_sick_row, *(each[rows.patients] for each in _judged(rows)))
        classes = [chosen for chosen in kinds if chosen.any()]
        medians = np.array([_magnitudes(rows, chosen) for chosen in classes])
        pairs = np.array([np.fmin.reduce(medians), np.fmax.reduce(medians)])
        counts = rows.per_patient()
        is_sick = rows.owners(is_sick_row)
        by_class = [counts[each] for each in (is_sick, ~is_sick & (counts > 0)) if each.any()]
        usual = min(float(np.median(each)) for each in by_class)
        share = max((np.sum(each <= usual / 2) + 1) / (len(each) + 1) for each in by_class)
        everyone = np.ones(len(is_sick_row), bool)
        extremes = _magnitudes(rows, everyone, (0.01, 0.99))
        sizes = rounded(pairs, pairs), rounded(extremes, extremes)
        return cls(*sizes, usual, float(share), cls.lacking_in(rows, is_sick_row))

    @staticmethod
    def lacking_in(rows: Rows, is_sick_row: Mask) -> Floats:
        """The ``shares_lacking`` of these rows, rounded up to whole per cent."""
        lacks = lacking(rows)
        is_sick = rows.owners(is_sick_row)
        classes = [each & (rows.per_patient() > 0) for each in (is_sick, ~is_sick, *_judged(rows))]
        shares = [
            (lacks[each].sum(axis=0) + 1) / (each.sum() + 2) for each in classes if each.any()
        ]
        return np.asarray(np.ceil(100 * np.max(shares, axis=0)) / 100)

    def for_site(self, rows: Rows, is_sick_row: Mask) -> Self:
        """The guard that holds files against a site's gaps, and knows its magnitudes too."""
        site = self.fit(rows, is_sick_row)
        both = np.vstack([self.magnitudes, site.magnitudes])
        magnitudes = np.array([np.fmin.reduce(both), np.fmax.reduce(both)])
        return replace(self, magnitudes=magnitudes, shares_lacking=site.shares_lacking)

    @property
    def allowed_lacking(self) -> Floats:
        usual = self.shares_lacking
        tripled_odds = 3 * usual / (1 + 2 * usual)
        return np.asarray(np.fmax(tripled_odds, usual + _MORE_LACKING))

    @property
    def allowed_unfamiliar(self) -> float:
        usual = self.share_unfamiliar
        return min(2 * usual + _MORE_UNFAMILIAR, (1 + usual) / 2)

    def often_lacking(self, rows: Rows) -> Mask:
        """The columns that this file's patients lack far more often than the model's did."""
        counts = lacking(rows).sum(axis=0)
        patients = np.count_nonzero(rows.per_patient())
        usual = self.shares_lacking
        # Where the usual share is not known, only a column that is quite empty says anything.
        is_emptied = np.isnan(usual) & (counts == patients) & (patients >= 2 * _FEWEST_PATIENTS)
        return np.asarray(are_too_many(counts, patients, usual, self.allowed_lacking) | is_emptied)

    def other_population(self, is_unfamiliar: Mask) -> str | None:
        """Why the threshold does not hold here, if far more patients are unfamiliar than usual."""
        count = int(is_unfamiliar.sum())
        patients = len(is_unfamiliar)
        usual = self.share_unfamiliar
        if count < FEWEST_SHOWING:
            return None
        if not are_too_many(count, patients, usual, self.allowed_unfamiliar):
            return None
        return f"{count / patients:.0%} of its patients are doubtful, where {usual:.0%} is usual"

    def gap_signs(self, rows: Rows, names: Sequence[str], is_used: Mask) -> Signs:
        """For each column, who lacks it at their latest visit."""
        shown = lacking(rows)[rows.visits.is_latest] & is_used
        usual = np.broadcast_to(self.shares_lacking, len(names))
        allowed = np.broadcast_to(self.allowed_lacking, len(names))
        return Signs([f"lack {name}" for name in names], shown, usual, allowed)

    def sign_of_lost_rows(self, rows: Rows) -> Signs:
        counts = rows.per_patient()[rows.visits.is_latest]
        is_short = (counts > 0) & (counts <= self.usual_rows / 2)
        words = "have at most half of the usual rows"
        return Signs.single(words, is_short, self.share_short, (1 + self.share_short) / 2)

    def signs_of_units(self, rows: Rows, names: Sequence[str]) -> Signs:
        """For each measurement, whose values are mostly far below both classes', or far above.

        Other units can leave a skewed feature wholly inside its range, where no value shows them.
        """
        persons = rows.by_person
        is_measure = np.isfinite(self.magnitudes[0]) & ~rows.is_embedding & (not rows.are_pixels)
        columns = np.flatnonzero(is_measure)
        sizes = np.abs(rows.values[:, columns])
        is_telling = np.isfinite(sizes) & (sizes > 0)
        least, most = self.magnitudes[:, columns]
        ways = {
            "under half": sizes < least / _OTHER_UNITS,
            "over twice": sizes > most * _OTHER_UNITS,
        }
        shown = np.zeros((persons.count, len(columns), len(ways)), bool)
        for way, is_beyond in enumerate(ways.values()):
            for n in np.flatnonzero(is_beyond.any(axis=0)):
                votes = (is_beyond[:, n] - 0.5) * is_telling[:, n]
                shown[:, n, way] = np.bincount(persons.patients, votes, persons.count) > 0
        words = [
            f"have {way} the usual {names[column]}, as in other units"
            for column in columns.tolist()
            for way in ways
        ]
        return Signs.of_far_values(words, shown.reshape(persons.count, len(words)))

    def objection(self, rows: Rows, names: Sequence[str], guard: PatientGuard) -> str | None:
        """Why the file is wrong as a whole, if it is."""
        counts = rows.per_patient()
        counts = counts[counts > 0]
        short = int(np.sum(counts <= self.usual_rows / 2))
        if 2 * short > len(counts) and bdtrc(short - 1, len(counts), self.share_short) < _CHANCE:
            return (
                f"most patients have at most half of the {self.usual_rows:g} rows that were usual "
                "in training, so rows seem to be gone"
            )
        if len(counts) < _FEWEST_PATIENTS:
            return None
        is_blank = not np.nan_to_num(rows.values[:, ~rows.is_categorical]).any()
        if is_blank and np.isfinite(self.magnitudes[0]).sum() >= _FEWEST_FEATURES:
            return "every number is 0 or missing"
        return self._other_units(rows, names, guard.is_outside(rows))

    def _other_units(self, rows: Rows, names: Sequence[str], is_outside: Mask) -> str | None:
        """The objection that most features, or one of them, seem to be in other units."""
        magnitudes = _magnitudes(rows, np.ones(len(rows.values), bool))
        # 1 within the two classes' medians, and else the factor by which it is beyond them.
        factors = magnitudes / np.clip(magnitudes, *self.magnitudes)
        known = factors[np.isfinite(factors)]
        typical = float(np.median(known)) if len(known) >= _FEWEST_FEATURES else 1.0
        if words := _beyond(typical, _ALL_RESCALED):
            return f"most features are {words} as in training"
        patients = np.count_nonzero(rows.per_patient())
        for column, factor in enumerate(factors):
            words = _beyond(factor, _OTHER_UNITS)
            if not words:
                continue
            values = rows.values[:, column]
            present = rows.owners(~np.isnan(values)).sum()
            # A test that few patients get is given for other reasons at each hospital.
            if present < patients / 2:
                continue
            least, most = self.extremes[:, column]
            is_widely_outside = rows.owners(is_outside[:, column]).sum() > _SHARE_OUTSIDE * present
            is_far_out = _beyond(factor, _ALL_RESCALED) and not least <= magnitudes[column] <= most
            is_measured_often = rows.owners(np.abs(values) > 0).sum() >= _FEWEST_PATIENTS
            if is_widely_outside or (is_far_out and is_measured_often):
                name = names[column]
                return f"{name} is {words} as in training, so it seems to be in other units"
        return None


def first_and_latest(rows: Rows) -> tuple[Mask, Mask]:
    """The visits by which a file is judged: the first ones, and the latest of those who return."""
    is_first = rows.visits.earlier == 0
    return is_first, rows.visits.is_latest & ~is_first


def _judged(rows: Rows) -> tuple[Mask, ...]:
    return first_and_latest(rows) if rows.schedule else ()


def lacking(rows: Rows) -> Mask:
    """For each patient who has rows and each column, whether they have no value in it."""
    has_rows = rows.per_patient() > 0
    lacks = np.zeros((rows.count, rows.values.shape[1]), bool)
    for column in np.flatnonzero(np.isnan(rows.values).any(axis=0)):
        lacks[:, column] = has_rows & ~rows.owners(~np.isnan(rows.values[:, column]))
    return lacks


def _magnitudes(rows: Rows, chosen: Mask, quantile: float | tuple[float, ...] = 0.5) -> Floats:
    found = np.full((*np.shape(quantile), rows.values.shape[1]), np.nan)
    patients = rows.by_person.patients[chosen]
    for column in np.flatnonzero(~rows.is_categorical):
        sizes = np.abs(rows.values[:, column][chosen])
        is_telling = np.isfinite(sizes) & (sizes > 0)
        if np.count_nonzero(np.bincount(patients[is_telling])) >= PATIENTS_FOR_A_FEATURE:
            # numpy sorts faster than it selects.
            found[..., column] = np.quantile(np.sort(sizes[is_telling]), quantile)
    return found


def _beyond(factor: float, limit: float) -> str | None:
    if factor > limit:
        return f"over {limit:g} times as large"
    return f"under 1/{limit:g} as large" if factor < 1 / limit else None
