"""The steps that see a patient's rows together: context before the learner, pooling after it.

A context lets a learner see a row beside its patient's other rows, and nobody else's. A pooling
combines the scores of a patient's rows into one. One unscorable row makes the patient unscorable.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol

import numpy as np
from numba import njit

from cadsearch.arrays import Floats, Indices, Matrix
from cadsearch.data.visits import Visits
from cadsearch.metrics.ranking import patient_scores
from cadsearch.models.strategies.costs import balanced
from cadsearch.models.training_set import TrainingSet

_STATISTICS = 6  # that a history has of each feature

# The columns of a feature's running record.
_LAST = 0
_LOWEST = 1
_HIGHEST = 2
_TOTAL = 3
_TIMES = 4


class Grouped(Protocol):
    """Encoded rows with their patients, as a training set has them and as a model scores them."""

    @property
    def rows(self) -> Matrix: ...
    @property
    def patients(self) -> Indices: ...
    @property
    def schedule(self) -> Visits | None: ...
    @property
    def gap_columns(self) -> int: ...


class Context:
    """The context that leaves each row as it is, and the base class of the others."""

    def rows(self, given: Grouped) -> Matrix:
        return given.rows

    def origins(self, patients: Indices) -> Indices:
        """For each row that was given, the row that stands for it."""
        return np.arange(len(patients))

    def sources(self, given: Grouped) -> Indices:
        """For each of its columns, the one given column that it comes from."""
        return np.arange(given.rows.shape[1])

    def prepare(self, training: TrainingSet) -> TrainingSet:
        return training

    def _with_rows(self, training: TrainingSet) -> TrainingSet:
        name = type(self).__name__
        embedding = training.is_embedding
        return replace(
            training,
            rows=training.cache.get(name, lambda: self.rows(training)),
            are_pixels=False,
            is_embedding=None if embedding is None else embedding[self.sources(training)],
            cache=training.cache.within(name),
        )


class RelativeContext(Context):
    """The context that adds each feature's distance from the patient's own median."""

    def rows(self, given: Grouped) -> Matrix:
        return _beside_distances(given.rows, *Groups.of(given.patients))

    def sources(self, given: Grouped) -> Indices:
        return np.tile(super().sources(given), 2)

    def prepare(self, training: TrainingSet) -> TrainingSet:
        return self._with_rows(training)


class SummaryContext(Context):
    """The context that makes one row of minima, means and maxima for each patient.

    The two classes weigh the same.
    """

    def rows(self, given: Grouped) -> Matrix:
        return _summaries(given.rows, *Groups.of(given.patients))

    def origins(self, patients: Indices) -> Indices:
        return np.unique(patients, return_inverse=True)[1]

    def sources(self, given: Grouped) -> Indices:
        return np.tile(super().sources(given), 3)

    def without_each(self, given: Grouped) -> Matrix:
        """For each row, the summary of its patient's other rows."""
        return _summaries_without_each(given.rows, *Groups.of(given.patients))

    def prepare(self, training: TrainingSet) -> TrainingSet:
        patients, firsts = np.unique(training.patients, return_index=True)
        labels = training.patient_labels[firsts]
        summarised = replace(self._with_rows(training), patients=patients, patient_labels=labels)
        return balanced(summarised, labels)


class Groups(NamedTuple):
    """Rows grouped by patient. Patient p has the rows ``order[bounds[p]:bounds[p + 1]]``."""

    order: Indices
    bounds: Indices

    @classmethod
    def of(cls, patients: Indices) -> "Groups":
        counts = np.unique(patients, return_counts=True)[1]
        return cls(np.argsort(patients, kind="stable"), np.append(0, np.cumsum(counts)))


@njit(cache=True, nogil=True)
def _beside_distances(rows: Matrix, order: Indices, bounds: Indices) -> Matrix:
    width = rows.shape[1]
    result = np.empty((len(rows), 2 * width), np.float32)
    present = np.empty(len(rows), np.float32)
    for patient in range(len(bounds) - 1):
        own = order[bounds[patient] : bounds[patient + 1]]
        for feature in range(width):
            count = 0
            for row in own:
                present[count] = rows[row, feature]
                count += not np.isnan(rows[row, feature])
            median = np.median(present[:count]) if count else np.nan
            for row in own:
                result[row, feature] = rows[row, feature]
                result[row, width + feature] = rows[row, feature] - median
    return result


@njit(cache=True, nogil=True)
def _summaries(rows: Matrix, order: Indices, bounds: Indices) -> Matrix:
    width = rows.shape[1]
    result = np.full((len(bounds) - 1, 3 * width), np.nan, np.float32)
    for patient in range(len(bounds) - 1):
        for feature in range(width):
            lowest = np.inf
            highest = -np.inf
            total = 0.0
            count = 0
            for row in order[bounds[patient] : bounds[patient + 1]]:
                value = rows[row, feature]
                if not np.isnan(value):
                    lowest = min(lowest, value)
                    highest = max(highest, value)
                    total += value
                    count += 1
            if count:
                result[patient, feature] = lowest
                result[patient, width + feature] = total / count
                result[patient, 2 * width + feature] = highest
    return result


@njit(cache=True, nogil=True)
def _summaries_without_each(rows: Matrix, order: Indices, bounds: Indices) -> Matrix:
    width = rows.shape[1]
    result = np.full((len(rows), 3 * width), np.nan, np.float32)
    for patient in range(len(bounds) - 1):
        own = order[bounds[patient] : bounds[patient + 1]]
        for feature in range(width):
            values = rows[own, feature]
            present = np.sort(values[~np.isnan(values)])
            total = present.astype(np.float64).sum()
            for row in own:
                value = rows[row, feature]
                is_gap = np.isnan(value)
                count = len(present) if is_gap else len(present) - 1
                if count:
                    result[row, feature] = present[1 if value == present[0] else 0]
                    result[row, width + feature] = (total if is_gap else total - value) / count
                    result[row, 2 * width + feature] = present[-2 if value == present[-1] else -1]
    return result


class HistoryContext(Context):
    """The context of a patient's visits so far.

    For each feature it gives the last known value, the running minimum, mean and maximum, the
    change since the last visit that had it, and the number of visits that had it. Then come the
    marks of the row's own gaps, and the number of earlier visits. Counts are logarithms.

    A visit of several rows is remembered by their mean. A feature that was never measured stands
    at 0, which is the training mean, so no learner meets a gap.
    """

    def rows(self, given: Grouped) -> Matrix:
        order, bounds = Groups.of(given.patients)
        visits = given.schedule or Visits.one_each(given.patients.max() + 1)
        own = given.patients[order[bounds[:-1]]]
        width = given.rows.shape[1] - given.gap_columns
        return _histories(
            given.rows, width, order, bounds, visits.persons[own], visits.earlier[own]
        )

    def sources(self, given: Grouped) -> Indices:
        width = given.rows.shape[1]
        features, marks = np.split(np.arange(width), [width - given.gap_columns])
        return np.r_[np.tile(features, _STATISTICS), marks, 0]  # any column tells the visit

    def prepare(self, training: TrainingSet) -> TrainingSet:
        return self._with_rows(training)


@njit(cache=True, nogil=True)
def _histories(
    rows: Matrix, width: int, order: Indices, bounds: Indices, persons: Indices, earlier: Indices
) -> Matrix:
    marks = _STATISTICS * width
    result = np.zeros((len(rows), marks + rows.shape[1] - width + 1), np.float32)
    known = np.zeros((width, 5))  # each feature's running record
    logarithms = np.log1p(np.arange(earlier.max() + 2))
    for visit in range(len(persons)):
        if not visit or persons[visit] != persons[visit - 1]:
            known[:] = 0
        own = range(bounds[visit], bounds[visit + 1])
        for n in range(width):
            before = known[n, _LAST]
            was_measured = known[n, _TIMES] > 0
            _remember(known, n, rows, order, own)
            for place in own:
                row = order[place]
                is_gap = np.isnan(rows[row, n])
                result[row, n] = known[n, _LAST] if is_gap else rows[row, n]
                result[row, width + n] = known[n, _LOWEST]
                result[row, 2 * width + n] = known[n, _TOTAL] / max(known[n, _TIMES], 1)
                result[row, 3 * width + n] = known[n, _HIGHEST]
                if was_measured and not is_gap:
                    result[row, 4 * width + n] = rows[row, n] - before
                result[row, 5 * width + n] = logarithms[int(known[n, _TIMES])]
        for place in own:
            for mark in range(rows.shape[1] - width):
                result[order[place], marks + mark] = rows[order[place], width + mark]
            result[order[place], -1] = logarithms[earlier[visit]]
    return result


@njit(cache=True, nogil=True, inline="always")
def _remember(known: Floats, n: int, rows: Matrix, order: Indices, own: range) -> None:
    """Add one visit's rows to what is known of feature ``n``."""
    now = 0.0
    count = 0
    for place in own:
        value = np.float64(rows[order[place], n])
        if not np.isnan(value):
            is_first = not (count or known[n, _TIMES])
            known[n, _LOWEST] = value if is_first else min(known[n, _LOWEST], value)
            known[n, _HIGHEST] = value if is_first else max(known[n, _HIGHEST], value)
            now += value
            count += 1
    if count:
        known[n, _LAST] = now / count
        known[n, _TOTAL] += now / count
        known[n, _TIMES] += 1


class MaxPooling:
    """The pooling that takes each patient's highest score, which the others adjust."""

    def pool(self, scores: Floats, patients: Indices, count: int) -> Floats:
        highest = patient_scores(scores, patients, count)
        is_scorable = np.isfinite(highest[patients])
        patients = patients[is_scorable]
        behind = scores[is_scorable] - highest[patients]
        return highest + self._adjustment(behind, patients, count)

    def _adjustment(self, behind: Floats, patients: Indices, count: int) -> Floats:
        """What to add to each patient's highest score, given how far each row is behind it."""
        return np.zeros(count)


@dataclass
class TopKPooling(MaxPooling):
    """The mean of the ``k`` highest scores, or of all where there are fewer."""

    k: int = 2

    def _adjustment(self, behind: Floats, patients: Indices, count: int) -> Floats:
        order = np.lexsort((-behind, patients))
        places = np.arange(len(order)) - np.searchsorted(patients[order], patients[order])
        top = order[places < self.k]
        counts = np.bincount(patients[top], minlength=count)
        return np.bincount(patients[top], behind[top], count) / np.maximum(counts, 1)


@dataclass
class SoftPooling(MaxPooling):
    """The log-sum-exp of the scores.

    At a low temperature it is the maximum. At a higher one, every row that comes close raises it.
    """

    temperature: float = 1.0

    def _adjustment(self, behind: Floats, patients: Indices, count: int) -> Floats:
        sums = np.bincount(patients, np.exp(behind / self.temperature), count)
        return self.temperature * np.log(np.maximum(sums, 1))
