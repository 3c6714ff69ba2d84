"""Scoring doubtful values at their worst, so that no guess about one can clear a patient."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from cadsearch.arrays import Floats, Indices, Mask, rows_with
from cadsearch.data.rows import Rows
from cadsearch.metrics.ranking import Scores
from cadsearch.screening.attempts import Attempts
from cadsearch.screening.pipeline import Model
from cadsearch.screening.variants import CELLS_PER_CALL


class _Cells(NamedTuple):
    """Doubtful cells. Each one's judge is the first visit of its chain to doubt its feature."""

    rows: Indices
    columns: Indices
    judges: Indices


def at_their_worst(
    model: Model,
    rows: Rows,
    scores: Scores,
    is_doubtful: Mask,
    alternatives: Callable[[int], Floats],
    *,
    uses_history: bool,
) -> tuple[Rows, Scores]:
    """The rows and their scores, with each doubtful value set to what scores its patient highest.

    A patient's doubtful features are taken one after another. Each is tried as it is, since it may
    be true, and as each of its ``alternatives``. No patient's result depends on another's, so
    all patients' first features are tried together, then their second ones, and so on.

    In a history, a feature keeps the value that is worst at the first visit that doubts it. A later
    visit for which another would be worse has the difference added to its score.
    """
    # Those whose scores depend on the same rows are one chain.
    chains = rows.visits.persons if uses_history else np.arange(rows.count)
    is_doubted = rows_with(is_doubtful.T)
    options = _padded([alternatives(n) if x else [] for n, x in enumerate(is_doubted.tolist())])
    # Until its turn comes, a feature stands at its first alternative, which any model can score.
    worst = replace(rows, values=np.where(is_doubtful, options[:, 0], rows.values))
    candidates = scores.candidates.copy()
    patients = scores.patients.copy()
    shortfall = np.zeros(rows.count)
    rows_per_call = CELLS_PER_CALL // options.size + 1
    for cells in _turns(is_doubtful, rows.patients, chains, rows_per_call):
        judge_of = np.full(rows.count, -1)
        judge_of[chains[cells.judges]] = cells.judges
        members = np.flatnonzero(judge_of[chains] >= 0)
        judges = np.searchsorted(members, judge_of[chains[members]])
        places, own = _rows_of(worst, members)
        values = np.vstack([rows.values[cells.rows, cells.columns], options[cells.columns].T])
        at = np.searchsorted(places, cells.rows), cells.columns
        is_reached = np.arange(own.count) >= judges
        tried = Attempts(own, at, values, is_reached).scores(model)

        finite = np.where(np.isfinite(tried.patients), tried.patients, -np.inf)
        choices = finite.argmax(axis=0)[judges]
        worst.values[cells.rows, cells.columns] = _chosen(values, choices[own.patients[at[0]]])
        kept = _chosen(tried.patients, choices)
        patients[members[is_reached]] = kept[is_reached]
        shortfall[members] += np.fmax(finite.max(axis=0) - kept, 0) * is_reached
        by_row = _chosen(tried.candidates, choices[own.patients])
        candidates[places] = np.where(is_reached[own.patients], by_row, candidates[places])
    return worst, Scores(candidates, patients + shortfall)


def _turns(is_doubtful: Mask, patients: Indices, chains: Indices, size: int) -> Iterator[_Cells]:
    """The doubtful cells, in batches of chains that have about ``size`` rows and one feature each.

    Features take turns in the order in which they were first doubted, which no later visit alters.
    """
    rows, columns = np.nonzero(is_doubtful)
    visits = patients[rows]
    pairs, of_cell = np.unique(chains[visits] * is_doubtful.shape[1] + columns, return_inverse=True)
    chain, column = np.divmod(pairs, is_doubtful.shape[1])
    judge = np.full(len(pairs), len(chains))
    np.minimum.at(judge, of_cell, visits)
    turns = np.empty(len(pairs), np.intp)
    turns[np.lexsort((column, judge))] = np.arange(len(pairs)) - np.searchsorted(chain, chain)
    lengths = np.bincount(chains[patients])[chain]
    for turn in range(turns.max() + 1):
        own = np.flatnonzero(turns == turn)
        own = own[np.argsort(column[own], kind="stable")]  # few features to a batch are quicker
        batches = np.full(len(pairs), -1)
        batches[own] = (np.cumsum(lengths[own]) - lengths[own]) // size
        for batch in np.unique(batches[own]):
            taken = batches[of_cell] == batch
            yield _Cells(rows[taken], columns[taken], judge[of_cell[taken]])


def _rows_of(rows: Rows, members: Indices) -> tuple[Indices, Rows]:
    """The places of some patients' rows, and those rows as a cohort of their own."""
    places = np.flatnonzero(np.isin(rows.patients, members))
    return places, replace(
        rows.select(places),
        patients=np.searchsorted(members, rows.patients[places]),
        count=len(members),
        schedule=rows.schedule and rows.schedule.select(members),
    )


def _chosen(by_attempt: np.ndarray, choices: Indices) -> np.ndarray:
    return np.asarray(by_attempt[choices, np.arange(len(choices))])


def _padded(lists: list[Floats | list[float]]) -> np.ndarray:
    """The lists as rows of one length. A short one repeats itself, and an empty one is gaps."""
    padded = np.full((len(lists), max(1, *map(len, lists))), np.nan, np.float32)
    for row, each in zip(padded, lists, strict=True):
        if len(each):
            row[:] = np.resize(each, len(row))
    return padded


def either_way_up(
    score: Callable[[Rows], Scores], rows: Rows, scores: Scores, is_doubtful: Mask
) -> Scores:
    """The scores, with each doubtful image taken as its negative where that scores higher."""
    own = rows.owners(is_doubtful)[rows.patients]
    tried = rows.select(own)
    is_doubtful = is_doubtful[own]
    assert tried.images is not None
    negatives = score(replace(tried, images=tried.images.with_negatives(is_doubtful)))
    is_worse = is_doubtful & (negatives.candidates > scores.candidates[own])
    worst = score(replace(tried, images=tried.images.with_negatives(is_worse)))
    candidates = scores.candidates.copy()
    has_risen = tried.owners(is_worse)
    candidates[own] = worst.candidates
    patients = np.where(has_risen, np.maximum(worst.patients, scores.patients), scores.patients)
    return Scores(candidates, patients)
