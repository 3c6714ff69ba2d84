"""Scoring many variants of some rows in a few calls, since a call may start a process."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from cadsearch.arrays import Indices, Matrix
from cadsearch.data.rows import Rows
from cadsearch.data.visits import Visits
from cadsearch.metrics.ranking import UNSCORABLE, Scores

CELLS_PER_CALL = 1 << 22


class Variant(NamedTuple):
    """Some of the rows, by their places in rising order, and the values that they are to have."""

    places: Indices
    values: Matrix


def scores_of_variants(
    score: Callable[[Rows], Scores], rows: Rows, variants: Iterable[Variant]
) -> Iterator[Scores]:
    """The scores of each variant, as if it were scored alone. Patients keep their numbers."""
    waiting = []
    cells = 0
    for variant in variants:
        waiting.append(variant)
        cells += variant.values.size + len(variant.places)
        if cells >= CELLS_PER_CALL:
            yield from _scored_together(score, rows, waiting)
            waiting = []
            cells = 0
    if waiting:
        yield from _scored_together(score, rows, waiting)


def _scored_together(
    score: Callable[[Rows], Scores], rows: Rows, variants: list[Variant]
) -> Iterator[Scores]:
    """Score the variants as one cohort, in which each has its own copies of its persons."""
    persons = rows.visits.persons
    owners = [rows.patients[each.places] for each in variants]
    members = [np.flatnonzero(np.isin(persons, persons[each])) for each in owners]
    firsts = np.cumsum([0, *map(len, members)])
    places = np.concatenate([each.places for each in variants])
    patients = [
        first + np.searchsorted(own, each)
        for first, own, each in zip(firsts[:-1], members, owners, strict=True)
    ]
    schedule = None
    if rows.schedule:
        visits = np.concatenate(members)
        begins = np.cumsum(rows.visits.earlier[visits] == 0)
        schedule = replace(rows.schedule.select(visits), persons=begins - 1)
    together = replace(
        rows,
        values=np.concatenate([each.values for each in variants]),
        patients=np.concatenate(patients),
        count=int(firsts[-1]),
        images=None if rows.images is None else rows.images.select(places),
        schedule=schedule,
    )
    scores = score(together)
    by_row = np.split(scores.candidates, np.cumsum([*map(len, owners)])[:-1])
    for candidates, own, first in zip(by_row, members, firsts[:-1], strict=True):
        by_patient = np.full(rows.count, UNSCORABLE)
        by_patient[own] = scores.patients[first : first + len(own)]
        yield Scores(candidates, by_patient)


def as_one_cohort(rows: Rows, variants: Matrix) -> Rows:
    """Variants of the rows' values, one after another. Each has its own copies of the persons."""
    count, length, width = variants.shape
    numbers = np.arange(count)[:, np.newaxis]
    visits = rows.schedule
    return replace(
        rows,
        values=variants.reshape(count * length, width),
        patients=(rows.patients + numbers * rows.count).ravel(),
        count=count * rows.count,
        images=None if rows.images is None else rows.images.select(np.tile(range(length), count)),
        schedule=visits and Visits((visits.persons + numbers * len(visits.firsts)).ravel()),
    )
