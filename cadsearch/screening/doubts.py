"""What a user should be told when a model meets a cohort, beside its decisions."""

import shlex
from collections import Counter

import numpy as np

from cadsearch.arrays import Mask
from cadsearch.data.cohort import Cohort, is_on_gaps
from cadsearch.data.provenance import check_provenance
from cadsearch.data.rows import Scaler
from cadsearch.errors import listed
from cadsearch.screening.file_guard import lacking
from cadsearch.screening.screener import Screener
from cadsearch.screening.stops import Cause, Screening

_LEAST_MOVE = 0.5  # training standard deviations
_STANDARD_ERRORS = 5  # of a mean over patients, whose candidates are far from independent
_SPREAD_FACTOR = 4
_PATIENTS_FOR_A_SPREAD = 30
_MOST_NAMED = 5
_FEATURES_FOR_ALL = 3
_LEAST_FOR_ALL = 999


def doubts(screener: Screener, cohort: Cohort, screening: Screening) -> list[str]:
    """Warnings that the cohort is a wrong file or another population, or has doubtful values.

    They hold no patient's id or value.
    """
    if screening.other_population:
        return [_on_other_population(cohort, screening)]
    found = []
    if screening.objection:
        found.append(
            f"Nobody in {cohort.name} is cleared: {screening.objection}. Check how it was exported."
        )
    found += _on_recent_requests(screening)
    if screening.codes:
        found.append(_on_codes(screening))
    if count := screening.is_doubtful.sum():
        whom = "Visits" if cohort.schedule else "Patients"
        features = _by_feature(screening, screening.is_doubtful)
        what = features or f"images that may be inverted ({count:,})"
        found.append(f"{whom} scored with doubtful values at their worst: {what}.")
    if shift := _shift(screener, cohort):
        found.append(shift)
    if count := screening.count_by_cause().get(Cause.IMAGE):
        found.append(
            f"Patients who go to review for an unreadable, blank or inverted image: {count:,}."
        )
    return found


def _on_other_population(cohort: Cohort, screening: Screening) -> str:
    why = screening.other_population
    if screening.lacks_history:
        return (
            f"{cohort.name} seems to lack earlier visits: {why}. The model decides from each "
            "patient's history, so predict clears nobody. Add the earlier visits. If there are "
            "none, give such patients a threshold with cadsearch calibrate."
        )
    if features := _by_feature(screening, screening.is_unfamiliar):
        why = f"{why}, in {features}"
    if screening.codes:
        return f"{_on_codes(screening)} Until then, predict clears nobody in {cohort.name}: {why}."
    return (
        f"{cohort.name} is another population than the threshold was set on: {why}. The promise "
        "was not made for them, so predict clears nobody. If the file is as it should be, give its "
        "site a threshold with cadsearch calibrate."
    )


def _on_recent_requests(screening: Screening) -> list[str]:
    if screening.held_back is None:
        return []
    return [
        f"Patients are sent to review whatever their score, since {why}. The promise was not made "
        "for such patients. This passes once the patients are familiar again. If they are as they "
        "should be, give their site a threshold with cadsearch calibrate."
        for why in set(screening.held_back) - {""}
    ]


def _on_codes(screening: Screening) -> str:
    """The advice to declare codes. One that many features have, and none could mean, is for all."""
    uses = Counter(code.value for code in screening.codes)
    declared = []
    for feature, value in screening.codes:
        is_for_all = uses[value] >= _FEATURES_FOR_ALL and abs(float(value)) >= _LEAST_FOR_ALL
        declared.append(value if is_for_all else f"{feature.replace(',', '?')}={value}")
    flag = shlex.quote(",".join(dict.fromkeys(declared)))
    features = listed(list(dict.fromkeys(code.feature for code in screening.codes)), _MOST_NAMED)
    return (
        f"A code seems to stand for a gap in {features}: {', '.join(uses)}. If so, add "
        f"--missing-values {flag}, or leave those cells empty."
    )


def _by_feature(screening: Screening, patients: Mask) -> str:
    """The features that cast doubt on most of these patients, with their counts, or ""."""
    named = [f"{name} ({count:,})" for name, count in screening.by_feature(patients).items()]
    return listed(named, _MOST_NAMED) if named else ""


def notes_on(screener: Screener, cohort: Cohort) -> list[str]:
    """What the reader said of the cohort, as far as it bears on this model."""
    return [str(note) for note in cohort.notes if not (screener.learns_gaps and is_on_gaps(note))]


def differences_of_origin(screener: Screener, cohort: Cohort) -> list[str]:
    """Warnings about differences in how the model's features and the cohort's were made.

    Features from another backbone are refused.
    """
    return check_provenance(screener.provenance, cohort.provenance, screener.roles.names)


def reservations(screener: Screener) -> list[str]:
    """Warnings about the model itself, whatever data it meets."""
    found = []
    if screener.simulated:
        found.append("This model was trained on simulated data.")
    if not screener.guard.file.usual_rows:
        found.append(
            "This model's guard knows only each feature's mean and deviation, so some damaged "
            "input can clear a sick patient. Sweep again under another --name for a model with a "
            "full one."
        )
    return found


def _shift(screener: Screener, cohort: Cohort) -> str | None:
    met = screener.rows_of(cohort).by_person
    rows = met.values
    if not rows.size:
        return None
    then = screener.scaler
    now = Scaler.fit(rows)
    with np.errstate(divide="ignore", invalid="ignore"):
        move = np.abs(now.mean - then.mean) / then.deviation
        spread = now.deviation / then.deviation
    # A rare flag can be constant in a small cohort by chance, so a spread of 0 proves nothing.
    is_rescaled = (spread > _SPREAD_FACTOR) | ((spread > 0) & (spread < 1 / _SPREAD_FACTOR))
    # A backbone's feature that seldom fires shifts by chance, so an embedding is judged as a whole.
    is_measure = ~met.is_categorical & ~met.is_embedding & (then.deviation > 0)
    # A feature is measured on the patients who have it, and those may be few.
    patients = np.count_nonzero(met.per_patient()) - lacking(met).sum(axis=0)
    has_moved = move > np.maximum(_LEAST_MOVE, _STANDARD_ERRORS / np.sqrt(patients.clip(1)))
    has_shifted = has_moved | (is_rescaled & (patients >= _PATIENTS_FOR_A_SPREAD))
    shifted = np.flatnonzero(has_shifted & np.isfinite(rows).any(axis=0) & is_measure)
    if not len(shifted):
        return None
    worst = shifted[np.argsort(-move[shifted], kind="stable")][:_MOST_NAMED]
    evidence = "; ".join(
        f"{screener.names[n]} (mean moved {move[n]:.1f} SD, spread × {spread[n]:.2g})"
        for n in worst
    )
    return (
        f"{len(shifted)} of {rows.shape[1]} {screener.view} have shifted from training: "
        f"{evidence}. The threshold's promise may not hold here. Check units, then see cadsearch "
        "calibrate."
    )
