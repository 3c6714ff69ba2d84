"""A paper's first table: the patients by side of the split and by outcome, as rounded aggregates.

Both divisions are of the same patients, so one outcome's figure follows from the other's and the
sides'. A row is therefore given for both outcomes, or for neither.
"""

import math
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from itertools import combinations

import numpy as np
import pandas as pd

from cadsearch.arrays import POSITIVE, Indices, Mask, Matrix
from cadsearch.data.cohort import EMBEDDING_PREFIX, FEATURES, Cohort
from cadsearch.data.groups import (
    EMPTY,
    FEWEST_PATIENTS,
    Grouping,
    edges_for,
    groups_in,
    kept_columns,
    storable,
    too_small,
)
from cadsearch.evaluation.records import Characteristic, Statistics

MOST_FEATURES = 40

_MOST_OF_THE_VARIANCE = 0.5  # that one patient may account for


def characteristics(sides: Mapping[str, Cohort]) -> list[Characteristic]:
    """A summary of the kept columns and then the first features, for patients of known label.

    Embeddings are left out, since they tell a reader nothing.
    """
    table = _Table({key: side.select(side.is_labelled).by_person for key, side in sides.items()})
    first = next(iter(table.cohorts.values()))
    found = list[Characteristic]()
    for name in kept_columns(first):
        if name not in first.baselines and all(name in side.patients for side in sides.values()):
            groups = partial(groups_in, column=name, edges=edges_for(first, name))
            found += table.levels(name, table.joined(groups))
    names = [name for name in first.feature_names if not name.startswith(EMBEDDING_PREFIX)]
    for name in names[:MOST_FEATURES]:
        if name in {category.name for category in first.categories}:
            found += table.levels(name, table.joined(partial(_main_levels, name=name)))
        else:
            found.append(table.number(name, table.joined(partial(_means, name=name))))
    return found


def varies_widely(values: Matrix, persons: Indices) -> bool:
    """Whether many persons have a value other than the commonest. A mean tells of those alone."""
    present = np.isfinite(values)
    if not present.any():
        return False
    distinct, counts = np.unique(values[present], return_counts=True)
    others = persons[present & (values != distinct[counts.argmax()])]
    return int(np.count_nonzero(np.bincount(others))) >= FEWEST_PATIENTS


class _Table:
    """The table's columns, each as a mask over the patients of all the sides."""

    def __init__(self, cohorts: Mapping[str, Cohort]) -> None:
        self.cohorts = cohorts
        keys = np.repeat(list(cohorts), [len(each.patients) for each in cohorts.values()])
        labels = np.concatenate([each.patient_labels for each in cohorts.values()])
        self._sides = {key: keys == key for key in cohorts}
        self._outcomes = {"positive": labels == POSITIVE, "negative": labels != POSITIVE}
        self._divided: list[Grouping] = []

    def joined(self, values_of: Callable[[Cohort], pd.Series]) -> pd.Series:
        return pd.concat([values_of(each) for each in self.cohorts.values()], ignore_index=True)

    def levels(self, column: str, values: pd.Series) -> Iterator[Characteristic]:
        levels = storable(values)
        if levels is None:
            return
        withheld = self._withheld(levels)
        may_divide = self._may_divide(np.ones(len(levels), bool)) and self._admits(levels)
        for level in sorted(set(levels), key=lambda level: (level.startswith("("), level)):
            has_it = levels == level
            outcomes = self._outcomes if may_divide and level not in withheld else {}
            yield Characteristic(
                column=column,
                level=level,
                sides=_shares(has_it, self._sides),
                outcomes=_shares(has_it, outcomes),
            )

    def number(self, column: str, values: pd.Series) -> Characteristic:
        sides = {key: _summary(values[own]) for key, own in self._sides.items()}
        if not (self._may_divide(values.notna().to_numpy()) and _rests_on_many(values)):
            return Characteristic(column=column, sides=sides)
        outcomes = {key: _summary(values[own]) for key, own in self._outcomes.items()}
        if _are_few(values.isna().to_numpy()):
            outcomes = {key: Statistics.extending(x, missing=None) for key, x in outcomes.items()}
        return Characteristic(column=column, sides=sides, outcomes=outcomes)

    def _admits(self, levels: pd.Series) -> bool:
        """Take a column's levels, unless these less an earlier one's would leave a few patients."""
        alone = Grouping.of(levels)
        beside = Grouping.of(levels, self._divided)
        if not (alone and beside and alone.names.equals(beside.names)):
            return False
        self._divided.append(alone)
        return True

    def _withheld(self, levels: pd.Series) -> set[str]:
        """The levels of a few patients, and then the largest too, since the shares add up to 1.

        A few on the search side count, as the hold-out's groups are given by outcome elsewhere.
        """
        small, largest = too_small(levels)
        if "search" in self._sides:
            small += too_small(levels[self._sides["search"]])[0]
        return {*small, largest} if small else set()

    def _may_divide(self, present: Mask) -> bool:
        """Whether each column has many of these patients, and no two differ by only a few."""
        columns = [own & present for own in (*self._sides.values(), *self._outcomes.values())]
        if any(own.sum() < FEWEST_PATIENTS for own in columns):
            return False
        return not any(_are_few(one ^ other) for one, other in combinations(columns, 2))


def _are_few(chosen: Mask) -> bool:
    return bool(0 < chosen.sum() < FEWEST_PATIENTS)


def _rests_on_many(values: pd.Series) -> bool:
    """Whether a mean and a deviation by outcome would hide which outcome the unusual few had."""
    squares = (values - values.mean()) ** 2
    has_outlier = squares.max() > _MOST_OF_THE_VARIANCE * squares.sum()
    return not has_outlier and varies_widely(values.to_numpy(), np.arange(len(values)))


def _shares(has_it: pd.Series, columns: Mapping[str, Mask]) -> dict[str, Statistics]:
    return {key: Statistics(share=_share(has_it[own])) for key, own in columns.items()}


def _main_levels(cohort: Cohort, name: str) -> pd.Series:
    """The level that most of each patient's rows have."""
    [category] = [each for each in cohort.categories if each.name == name]
    rows = pd.DataFrame({"patient": cohort.candidate_patients, "code": _column(cohort, name)})
    counts = rows.value_counts(sort=False).sort_index().sort_values(kind="stable").reset_index()
    codes = counts.groupby("patient")["code"].last().reindex(range(len(cohort.patients)))
    return codes.map(category.level_of_code).astype(object).fillna(EMPTY)


def _means(cohort: Cohort, name: str) -> pd.Series:
    """Each patient's mean of a feature, so that they count once however many rows they have."""
    values = pd.Series(_column(cohort, name), dtype=float)
    means = values.where(np.isfinite(values)).groupby(cohort.candidate_patients).mean()
    return means.reindex(range(len(cohort.patients)))


def _column(cohort: Cohort, name: str) -> Matrix:
    return cohort.views[FEATURES][:, cohort.feature_names.index(name)]


def _summary(values: pd.Series) -> Statistics:
    missing = _share(values.isna())
    if values.count() < FEWEST_PATIENTS:
        return Statistics(missing=missing)
    if values.dropna().isin([0, 1]).all():
        return Statistics(share=_share(values == 1), missing=missing)
    mean = values.mean()
    deviation = values.std()
    places = 1 - math.floor(math.log10(deviation or abs(mean) or 1))  # two digits of the spread
    return Statistics(mean=round(mean, places), deviation=round(deviation, places), missing=missing)


def _share(is_counted: pd.Series) -> float:
    """The share that is true, in whole per cent, but 0 or 1 only if it is exactly that."""
    share = float(is_counted.mean())
    return share if share in (0, 1) else min(max(round(share, 2), 0.001), 0.999)
