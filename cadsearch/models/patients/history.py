"""The context that sets each row beside its patient's earlier visits, and never a later one."""

import numpy as np
from numba import njit

from cadsearch.arrays import Floats, Indices, Matrix
from cadsearch.data.visits import Visits
from cadsearch.models.patients.contexts import Alone, Grouped, Groups
from cadsearch.models.training_set import TrainingSet

_STATISTICS = 6


class History(Alone):
    """The context of a patient's visits so far.

    For each feature it gives the last known value, the running minimum, mean and maximum, the
    change since the last visit that had it, and the number of visits that had it. Then come the
    marks of the row's own gaps, and the number of earlier visits. Counts are logarithms.

    A visit of several rows is remembered by their mean. A feature that was never measured stands
    at 0, which is the training mean, so no learner meets a gap.
    """

    def rows(self, given: Grouped) -> Matrix:
        groups = Groups.of(given.patients)
        visits = given.schedule or Visits.one_each(given.patients.max() + 1)
        own = given.patients[groups.order[groups.bounds[:-1]]]
        features = given.rows.shape[1] - given.gap_columns
        return _histories(
            given.rows,
            features,
            groups.order,
            groups.bounds,
            visits.persons[own],
            visits.earlier[own],
        )

    def prepare(self, training: TrainingSet) -> TrainingSet:
        width = training.rows.shape[1]
        features, marks = np.split(np.arange(width), [width - training.gap_columns])
        return self._with_rows(training, np.r_[np.tile(features, _STATISTICS), marks, 0])


@njit(cache=True, nogil=True)
def _histories(
    rows: Matrix, width: int, order: Indices, bounds: Indices, persons: Indices, earlier: Indices
) -> Matrix:
    marks = _STATISTICS * width
    result = np.zeros((len(rows), marks + rows.shape[1] - width + 1), np.float32)
    known = np.zeros((width, 5))
    for visit in range(len(persons)):
        if not visit or persons[visit] != persons[visit - 1]:
            known[:] = 0
        own = order[bounds[visit] : bounds[visit + 1]]
        for feature in range(width):
            before, _, _, _, times_before = known[feature]
            _learn(known[feature], rows[:, feature], own)
            last, lowest, highest, total, times = known[feature]
            for row in own:
                value, out = rows[row, feature], result[row, feature:marks:width]
                is_gap = np.isnan(value)
                out[0] = last if is_gap else value
                out[1], out[2], out[3] = lowest, total / max(times, 1), highest
                out[4] = value - before if times_before and not is_gap else 0
                out[5] = np.log1p(times)
        for row in own:
            result[row, marks:-1] = rows[row, width:]
            result[row, -1] = np.log1p(earlier[visit])
    return result


@njit(cache=True, nogil=True, inline="always")
def _learn(known: Floats, column: Matrix, own: Indices) -> None:
    """Add a visit's rows to a feature's last value, extremes, total and times measured."""
    _, lowest, highest, total, times = known
    now, count = 0.0, 0
    for row in own:
        value = np.float64(column[row])
        if not np.isnan(value):
            lowest = min(lowest, value) if times or count else value
            highest = max(highest, value) if times or count else value
            now, count = now + value, count + 1
    if count:
        known[:] = now / count, lowest, highest, total + now / count, times + 1
