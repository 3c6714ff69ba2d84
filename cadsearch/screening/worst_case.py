"""Scoring doubtful values at their worst, so that no guess about one can clear a patient."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from cadsearch.arrays import Floats, Mask, rows_with
from cadsearch.data.rows import Rows
from cadsearch.metrics.scores import Scores


def at_their_worst(
    score: Callable[[Rows], Scores],
    rows: Rows,
    is_doubtful: Mask,
    alternatives: Callable[[int], Floats],
) -> Rows:
    """The rows, with each doubtful value set to what gives its patient the highest score.

    A patient's doubtful features are taken one after another. Each is tried as it is, since it may
    be true, and as each of its ``alternatives``. No patient's result depends on another's.
    """
    features = rows.by_patient(is_doubtful)
    if not features.any():
        return rows
    own = rows_with(features)[rows.patients]
    is_doubtful, given = is_doubtful[own], rows.values[own]
    options = _padded([alternatives(n) if x.any() else [] for n, x in enumerate(features.T)])
    # Until its turn comes, a feature stands at its first alternative, which any model can score.
    start = np.where(is_doubtful, options[:, 0], given).astype(np.float32)
    worst = replace(rows.select(own), values=start)
    turns = np.where(features, features.cumsum(axis=1), 0)[worst.patients]
    for turn in range(1, turns.max() + 1):
        cells = is_doubtful & (turns == turn)
        at = np.nonzero(cells)
        takes_part = worst.owners(rows_with(cells))
        best, chosen = np.full(rows.count, -np.inf), given[at]
        for values in (given[at], *options[at[1]].T):
            worst.values[at] = values
            scores = score(worst.of_patients(takes_part)).patients
            is_worse = np.isfinite(scores) & (scores > best)
            best = np.where(is_worse, scores, best)
            chosen = np.where(is_worse[worst.patients[at[0]]], values, chosen)
        worst.values[at] = chosen
    values = rows.values.copy()
    values[own] = worst.values
    return replace(rows, values=values)


def either_way_up(
    score: Callable[[Rows], Scores], rows: Rows, scores: Scores, is_doubtful: Mask
) -> Scores:
    """The scores, with each doubtful image taken as its negative where that scores higher."""
    own = rows.owners(is_doubtful)[rows.patients]
    tried, is_doubtful = rows.select(own), is_doubtful[own]
    assert tried.images is not None
    negatives = score(replace(tried, images=tried.images.with_negatives(is_doubtful)))
    is_worse = is_doubtful & (negatives.candidates > scores.candidates[own])
    worst = score(replace(tried, images=tried.images.with_negatives(is_worse)))
    candidates, has_risen = scores.candidates.copy(), tried.owners(is_worse)
    candidates[own] = worst.candidates
    patients = np.where(has_risen, np.maximum(worst.patients, scores.patients), scores.patients)
    return Scores(candidates, patients)


def _padded(lists: list[Floats | list[float]]) -> Floats:
    """The lists as rows of one length. A short one repeats itself, and an empty one is gaps."""
    length = max(1, *map(len, lists))
    return np.array([np.resize(each if len(each) else [np.nan], length) for each in lists])
