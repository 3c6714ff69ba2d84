"""Whether a cohort's features still look like the ones that a model was trained on."""

import numpy as np

from cadsearch.data.cohort import PIXELS, Cohort
from cadsearch.screening.scaling import Scaler
from cadsearch.screening.screener import Scorer

_LEAST_MOVE = 0.5  # training standard deviations
_STANDARD_ERRORS = 5  # of a mean over patients, whose candidates are far from independent
_SPREAD_FACTOR = 4
_PATIENTS_FOR_A_SPREAD = 30
_MOST_NAMED = 5


def shift_warning(scorer: Scorer, cohort: Cohort) -> str | None:
    rows = scorer.rows_of(cohort)
    if not len(rows):
        return None
    then, now, patients = scorer.scaler, Scaler.fit(rows), len(cohort.patients)
    with np.errstate(divide="ignore", invalid="ignore"):
        move = np.abs(now.mean - then.mean) / then.deviation
        spread = now.deviation / then.deviation
    has_moved = move > max(_LEAST_MOVE, _STANDARD_ERRORS / np.sqrt(patients))
    # A rare flag can be constant in a small cohort by chance, so a spread of 0 proves nothing.
    is_rescaled = (spread > _SPREAD_FACTOR) | ((spread > 0) & (spread < 1 / _SPREAD_FACTOR))
    has_shifted = has_moved | (is_rescaled & (patients >= _PATIENTS_FOR_A_SPREAD))
    shifted = np.flatnonzero(has_shifted & np.isfinite(rows).any(axis=0))
    if not len(shifted):
        return None
    worst = shifted[np.argsort(-move[shifted], kind="stable")][:_MOST_NAMED]
    evidence = "; ".join(
        f"{f'pixel {column}' if scorer.view == PIXELS else scorer.feature_names[column]} "
        f"(mean moved {move[column]:.1f} SD, spread × {spread[column]:.2g})"
        for column in worst
    )
    return (
        f"{len(shifted)} of {rows.shape[1]} {scorer.view} have shifted from training: {evidence}. "
        "The threshold's promise may not hold here. Check units, then see cadsearch calibrate."
    )
