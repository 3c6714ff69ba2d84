"""Whether a file is plainly wrong as a whole, so that even its ordinary-looking rows prove nothing.

A file is held against the sick training patients and the healthy ones, and must be far from both.
So no mix of the two, however much sicker than training's, is ever taken for a wrong file.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import bdtrc

from cadsearch.arrays import Floats, Mask
from cadsearch.screening.array_record import ArrayRecord
from cadsearch.screening.guard.patient_guard import PatientGuard
from cadsearch.screening.guard.ranges import rounded
from cadsearch.screening.rows import PATIENTS_FOR_A_FEATURE, Rows

_FEWEST_PATIENTS = 10
_FEWEST_FEATURES = 3
_OTHER_UNITS = 2.0  # a pound is 2.2 times as small as a kilogram
_SHARE_OUTSIDE = 0.25
_ALL_RESCALED = 4.0
_CHANCE = 1e-6


@dataclass(frozen=True, eq=False)
class FileGuard(ArrayRecord):
    """What the sick and the healthy training patients were like.

    Attributes:
        magnitudes: For each column, the lesser and the greater of the two classes' medians of
            its values other than 0. NaN for levels.
        extremes: For each column, the 1st and 99th percentiles of those values.
        usual_rows: The lesser median of a patient's rows.
        share_short: Of the training patients, at most, who have half that many or fewer.
    """

    magnitudes: Floats
    extremes: Floats
    usual_rows: float
    share_short: float

    @classmethod
    def fit(cls, rows: Rows, is_sick_row: Mask) -> Self:
        classes = [chosen for chosen in (is_sick_row, ~is_sick_row) if chosen.any()]
        medians = np.array([_magnitudes(rows, chosen) for chosen in classes])
        pairs = np.array([np.fmin.reduce(medians), np.fmax.reduce(medians)])
        counts, is_sick = rows.per_patient(), rows.owners(is_sick_row)
        by_class = [counts[each] for each in (is_sick, ~is_sick & (counts > 0)) if each.any()]
        usual = min(float(np.median(each)) for each in by_class)
        share = max((np.sum(each <= usual / 2) + 1) / (len(each) + 1) for each in by_class)
        everyone = np.ones(len(is_sick_row), bool)
        extremes = np.array([_magnitudes(rows, everyone, share) for share in (0.01, 0.99)])
        return cls(rounded(pairs, pairs), rounded(extremes, extremes), usual, float(share))

    def objection(self, rows: Rows, names: Sequence[str], guard: PatientGuard) -> str | None:
        counts = rows.per_patient()
        counts, outside = counts[counts > 0], guard.is_outside(rows)
        short = int(np.sum(counts <= self.usual_rows / 2))
        if 2 * short > len(counts) and bdtrc(short - 1, len(counts), self.share_short) < _CHANCE:
            return (
                f"most patients have at most half of the {self.usual_rows:g} rows that were usual "
                "in training, so rows seem to be gone"
            )
        if len(counts) < _FEWEST_PATIENTS:
            return None
        magnitudes = _magnitudes(rows, np.ones(len(rows.values), bool))
        is_blank = not np.nan_to_num(rows.values[:, ~rows.is_categorical]).any()
        if is_blank and np.isfinite(self.magnitudes[0]).sum() >= _FEWEST_FEATURES:
            return "every number is 0 or missing"
        # 1 within the two classes' medians, and else the factor by which it is beyond them.
        factors = magnitudes / np.clip(magnitudes, *self.magnitudes)
        known = factors[np.isfinite(factors)]
        if len(known) >= _FEWEST_FEATURES and (
            words := _beyond(float(np.median(known)), _ALL_RESCALED)
        ):
            return f"most features are {words} as in training"
        for column, factor in enumerate(factors):
            values, (least, most) = rows.values[:, column], self.extremes[:, column]
            if not (words := _beyond(factor, _OTHER_UNITS)):
                continue
            # A test that few patients get is given for other reasons at each hospital.
            if (present := rows.owners(~np.isnan(values)).sum()) < len(counts) / 2:
                continue
            is_widely_outside = rows.owners(outside[:, column]).sum() > _SHARE_OUTSIDE * present
            is_far_out = _beyond(factor, _ALL_RESCALED) and not least <= magnitudes[column] <= most
            if is_widely_outside or (
                is_far_out and rows.owners(np.abs(values) > 0).sum() >= _FEWEST_PATIENTS
            ):
                return (
                    f"{names[column]} is {words} as in training, so it seems to be in other units"
                )
        return None


def _magnitudes(rows: Rows, chosen: Mask, quantile: float = 0.5) -> Floats:
    found, patients = np.full(rows.values.shape[1], np.nan), rows.patients[chosen]
    for column in np.flatnonzero(~rows.is_categorical):
        sizes = np.abs(rows.values[chosen, column])
        is_telling = np.isfinite(sizes) & (sizes > 0)
        if np.count_nonzero(np.bincount(patients[is_telling])) >= PATIENTS_FOR_A_FEATURE:
            found[column] = np.quantile(sizes[is_telling], quantile)
    return found


def _beyond(factor: float, limit: float) -> str | None:
    if factor > limit:
        return f"over {limit:g} times as large"
    return f"under 1/{limit:g} as large" if factor < 1 / limit else None
