"""Scoring many variants of some rows in a few calls, since a call may start a process."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import islice

import numpy as np

from cadsearch.arrays import Matrix
from cadsearch.data.rows import Rows
from cadsearch.data.visits import Visits
from cadsearch.metrics.ranking import Scores

CELLS_PER_CALL = 1 << 22


def scores_of_variants(
    score: Callable[[Rows], Scores], rows: Rows, variants: Iterable[Matrix]
) -> Iterator[Scores]:
    """The scores of the rows with each variant as their values, as if it were scored alone."""
    waiting = iter(variants)
    size = CELLS_PER_CALL // (rows.values.size + len(rows.values) + rows.count) + 1
    while batch := list(islice(waiting, size)):
        scores = score(as_one_cohort(rows, np.array(batch)))
        by_row = np.split(scores.candidates, len(batch))
        yield from map(Scores, by_row, np.split(scores.patients, len(batch)))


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
