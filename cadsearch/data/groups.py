"""Kept columns and features as groups of patients, and which may be stored by name."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations, pairwise
from typing import Final, Self

import numpy as np
import pandas as pd

from cadsearch.arrays import Indices
from cadsearch.data.cohort import FEATURES, Cohort, level_key
from cadsearch.data.column_names import name_key
from cadsearch.data.parsing.table import TextColumn
from cadsearch.data.parsing.values import is_date_or_free_text, level_in, number_in
from cadsearch.data.roles import IN_DAYS, LABEL, SPLIT
from cadsearch.errors import InputError

EMPTY: Final = "(empty)"
RARE: Final = "(rare values)"
MIXED: Final = "(several values)"
FEWEST_PATIENTS: Final = 10  # a value that fewer share could point to one of them
MOST_GROUPS: Final = 40

_MOST_GRADES: Final = 12

Edges = tuple[float, ...]


def kept_columns(cohort: Cohort) -> list[str]:
    return [name for name in cohort.patients.columns if name not in (LABEL, SPLIT)]


def patient_values(cohort: Cohort, column: str) -> pd.Series:
    """Each patient's value in a kept column or a feature, as text, or "" where there is none.

    Of several rows, a number is their mean, and a category the level that they share.
    """
    for name, values in cohort.patients.items():
        if name_key(str(name)) == name_key(column):
            return values.astype("string").fillna("")
    for name in (column, column + IN_DAYS):
        if (place := cohort.feature_places.get(name_key(name))) is not None:
            return _feature_values(cohort, place).set_axis(cohort.patients.index)
    if name_key(column) in (name_key(each.name) for each in cohort.roles.columns):
        raise InputError(
            f"{column!r} was left out when {cohort.name} was read. Give its file instead, or "
            "read it again with the column in --keep."
        )
    raise InputError(f"{cohort.name} has no feature or kept column {column!r}.")


def one_value_each(column: TextColumn, patients: Indices) -> np.ndarray:
    """Each patient's value in a column that is read only to group them, or "".

    Their rows may differ, as a feature's may. A measurement is then their mean.
    """
    cells = pd.Series(column.as_typed().cells()).replace("", None)
    rows = cells.groupby(patients)
    numbers = numbers_in(cells.fillna(""))
    several: pd.Series | str = MIXED
    if cells.nunique() > _MOST_GRADES and cells.count() == np.isfinite(numbers).sum():
        several = pd.Series(numbers).groupby(patients).mean().astype(str)
    return rows.first().mask(rows.nunique() > 1, several).fillna("").to_numpy(object)


def _feature_values(cohort: Cohort, place: int) -> pd.Series:
    rows = pd.Series(cohort.views[FEATURES][:, place]).groupby(cohort.candidate_patients)
    everyone = range(len(cohort.patients))
    for category in cohort.categories:
        if category.name == cohort.feature_names[place]:
            levels = rows.min().map(category.level_of_code).astype("string")
            return levels.mask(rows.nunique() > 1, MIXED).reindex(everyone).fillna("")
    codes, means = pd.factorize(rows.mean().reindex(everyone), use_na_sentinel=False)
    return pd.Series(means).astype("string").fillna("").str.removesuffix(".0").take(codes)


def groups_in(cohort: Cohort, column: str, edges: Edges = ()) -> pd.Series:
    """Each patient's group. As in a category, case and spacing do not tell two apart.

    With ``edges`` it is a band of numbers. Anything beyond them, or no number, counts as empty.
    """
    values = patient_values(cohort, column)
    if edges:
        numbers = numbers_in(values)
        bands = np.array([EMPTY, *_band_names(edges), EMPTY], object)
        return pd.Series(bands[np.searchsorted(edges, numbers, "right")], values.index)
    keys = {value: level_key(level_in(value)) for value in sorted(values.unique(), reverse=True)}
    spellings = {key: value for value, key in keys.items()} | {"": EMPTY}
    return values.map({value: spellings[key] for value, key in keys.items()})


def edges_for(cohort: Cohort, column: str) -> Edges:
    """The round quartiles at which measurements are banded, between two generous ends.

    Any other column has none.
    """
    values = patient_values(cohort, column)
    numbers = numbers_in(values)[(values != "").to_numpy(bool)]
    is_category = name_key(column) in (name_key(each.name) for each in cohort.categories)
    if is_category or np.isnan(numbers).any() or len(pd.unique(numbers)) <= _MOST_GRADES:
        return ()
    if (numbers == np.round(numbers)).all() and storable(groups_in(cohort, column)) is not None:
        return ()  # the codes of sites, say
    numbers = numbers[np.isfinite(numbers)]
    low, middle, high = np.quantile(numbers, [0.25, 0.5, 0.75]).tolist()
    places = -int(np.floor(np.log10(((high - low) or float(np.std(numbers))) / 4)))
    least, most = np.quantile(numbers, [0.01, 0.99]).tolist()
    reach = max(most - least, 2 * 10.0**-places)
    ends = least - reach, most + reach
    return tuple(sorted({round(each, places) for each in (*ends, low, middle, high)}))


def numbers_in(values: pd.Series) -> np.ndarray:
    codes, distinct = pd.factorize(values)
    return np.array([number_in(value) for value in distinct], float)[codes]


def in_order(names: Sequence[str], edges: Edges = ()) -> list[str]:
    """The distinct groups: bands from the lowest, and others by name."""
    bands = _band_names(edges) if edges else []
    return [*(band for band in bands if band in names), *sorted(set(names) - set(bands))]


def _band_names(edges: Edges) -> list[str]:
    edges = edges[1:-1]
    between = (f"{low:g} to under {high:g}" for low, high in pairwise(edges))
    return [f"under {edges[0]:g}", *between, f"{edges[-1]:g} or over"]


def storable(groups: pd.Series) -> pd.Series | None:
    """The groups with their rare values pooled, so that they may be stored by name.

    They are indexed by patient id. The result is None if the values look like ids, names, dates or
    free text.
    """
    sizes = _sizes(groups).drop(EMPTY, errors="ignore")
    rare = sizes[sizes < FEWEST_PATIENTS]
    is_personal = len(sizes) > MOST_GROUPS or 2 * rare.sum() > sizes.sum()
    if is_personal or any(map(is_date_or_free_text, sizes.index)):
        return None
    return groups.mask(groups.isin(rare.index), RARE)


def too_small(groups: pd.Series) -> tuple[list[str], str]:
    """The groups whose figures would be those of a few patients, and the largest group."""
    sizes = _sizes(groups).sort_index()
    largest = str(sizes.idxmax())
    return list(sizes.index[sizes < FEWEST_PATIENTS].difference([largest])), largest


@dataclass(frozen=True, eq=False)
class Grouping:
    """Groups whose figures may be stored, since none are those of a few patients.

    Such patients join another group. If they were left out, the totals would give them away.

    Attributes:
        names: Each patient's group, by patient id.
        own: The group that each would have had without joining another.
    """

    names: pd.Series
    own: pd.Series

    @classmethod
    def of(cls, groups: pd.Series, beside: Sequence["Grouping"] = ()) -> Self | None:
        """The grouping, unless the values are personal. Those ``beside`` it are stored too."""
        own = storable(groups)
        if own is None:
            return None
        small, largest = too_small(own)
        names = own.mask(own.isin(small), largest)
        for other in beside:
            while pair := _pair_to_join(names, other.names):
                names = names.replace(*pair)
        return cls(names, own)

    def title(self, name: str) -> str:
        """A group's name, with those of the groups that joined it."""
        joined = set(self.own[self.names == name]) - {name}
        return " or ".join([name, *sorted(joined)])

    def newcomers(self, name: str) -> int:
        """The number of patients who joined a group."""
        return int(self.own.index[(self.names == name) & (self.own != name)].nunique())


def _pair_to_join(groups: pd.Series, others: pd.Series) -> tuple[str, str] | None:
    """Two groups to join, if some groups less some of the ``others`` would leave a few patients.

    That happens with wards and their hospitals, say. Let each patient link their group to their
    other one. The patients who are left are then a cut of that graph, and the least cut between
    two groups is the greatest flow.
    """
    from scipy.sparse import block_array, csr_array
    from scipy.sparse.csgraph import maximum_flow

    links = pd.DataFrame({"group": groups, "other": others.to_numpy()}).reset_index()
    shared = links.drop_duplicates().groupby(["group", "other"]).size().unstack(fill_value=0)
    shared = shared.loc[shared.sum(axis=1).sort_values(kind="stable").index]
    counts = csr_array(shared.to_numpy(np.int32))
    graph = block_array([[None, counts], [counts.T, None]], format="csr")
    for smaller, larger in combinations(range(len(shared)), 2):
        if 0 < maximum_flow(graph, smaller, larger).flow_value < FEWEST_PATIENTS:
            return shared.index[smaller], shared.index[larger]
    return None


def _sizes(groups: pd.Series) -> pd.Series:
    once_a_person = pd.DataFrame({"id": groups.index, "group": groups.to_numpy()}).drop_duplicates()
    return once_a_person["group"].value_counts()
