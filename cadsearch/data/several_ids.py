"""Signs of one person behind several ids: measurements that stay, or a column that names them."""

from collections.abc import Mapping, Sequence
from functools import cache
from itertools import combinations
from typing import Final

import numpy as np
import pandas as pd
import scipy  # its slow subpackages load when they are first used

from cadsearch.arrays import Indices, Mask, Matrix
from cadsearch.data.cohort import first_alike
from cadsearch.data.column_names import names_a_person
from cadsearch.data.parsing.patients import Patients
from cadsearch.data.parsing.table import TextColumn, is_blank
from cadsearch.data.rows import Rows

FEWEST_REPEATS: Final = 10

# Of measurements that stay
_FINE = 0.1  # the most that strangers agree on a measurement which helps to identify someone
_MOST_CONSTANTS = 20
_MOST_STARTS = 5
_MOST_IDS = 100  # of one person
_BY_CHANCE = 0.02  # the share of the links that may be between strangers
_LEAST_KAPPA = 0.2

# Of a column that names persons
_FEWEST_PERSONS: Final = 20
_FEWEST_PAIRS: Final = 20
_MOST_IDS_EACH: Final = 10  # on average; a doctor or a ward has more patients than that
_MOST_UNLIKENESS: Final = 0.6  # of one person's two ids, beside two strangers'
_STANDARD_ERRORS: Final = 5
_FEWEST_FEATURES: Final = 2  # one alone may be worked out from the column
_MOST_FEATURES = 300
_MOST_PAIRS = 5000
_DATE_OR_FRACTION: Final = r"\d{1,4}[-/.]\w{1,3}[-/.]\d{1,4}\b.*|-?\d*[.,]\d*[1-9]\d*"


def returning(rows: Rows, is_positive: Mask) -> Indices:
    """Two rows of patients who share their unchanging measurements, as one person's visits do.

    Which those are is found by looking for columns that tie together far beyond chance.
    """
    constants = _fine_constants(rows)

    @cache
    def excess(columns: tuple[int, ...]) -> float:
        _, keys = _joined([constants[n][1] for n in columns])
        by_chance = _pairs(len(keys)) * np.prod([constants[n][0] for n in columns])
        return _ties(keys) / (by_chance + 1)

    everything = range(len(constants))
    starts: list[tuple[int, ...]] = sorted(combinations(everything, 2), key=excess, reverse=True)
    for columns in starts[:_MOST_STARTS]:
        while excess(columns) < 1 / _BY_CHANCE:
            wider = [(*columns, n) for n in everything if n not in columns]
            best = max(wider, key=excess, default=columns)
            if excess(best) < 2 * excess(columns) or not excess(best):
                break
            columns = best
        else:
            if (links := _links([constants[n][1] for n in columns], is_positive)) is not None:
                return links
    return np.empty((2, 0), np.intp)


def _fine_constants(rows: Rows) -> list[tuple[float, Indices]]:
    """The finest measurements that are mostly the same in all of a patient's rows, and have ties.

    Each has the chance that strangers agree on it, and each patient's rank, or -1 for none.
    """
    patients, highest, lowest = rows.extremes()
    is_constant = highest == lowest
    is_usable = ~rows.is_categorical & (2 * is_constant.sum(axis=0) > len(patients))
    found = []
    for column in np.flatnonzero(is_usable):
        has_one = is_constant[:, column]
        values = highest[has_one, column]
        found.append((_ties(values) / max(_pairs(len(values)), 1), column))
    constants = []
    for chance, column in sorted(each for each in found if 0 < each[0] < _FINE)[:_MOST_CONSTANTS]:
        has_one = is_constant[:, column]
        ranks = np.full(rows.count, -1)
        ranks[patients[has_one]] = pd.factorize(highest[has_one, column], sort=True)[0]
        constants.append((chance, ranks))
    return constants


def _joined(ranks: Sequence[Indices]) -> tuple[Mask, Indices]:
    """The patients who have all these ranks, and a number that is equal for those who tie."""
    has_all = ranks[0] >= 0
    keys = ranks[0]
    for column in ranks[1:]:
        has_all &= column >= 0
        keys = keys * 1_000_000_007 + column
    return has_all, keys[has_all]


def _pairs(count: int | np.ndarray) -> float:
    return float(np.sum(count * (count - 1)) / 2)


def _ties(values: np.ndarray) -> float:
    """The number of pairs that are equal."""
    return _pairs(np.unique(values, return_counts=True)[1])


def _links(ranks: Sequence[Indices], is_positive: Mask) -> Indices | None:
    """Each patient beside the first who ties with them, unless the ties have another cause."""
    has_all, keys = _joined(ranks)
    first = first_alike(keys)
    # A value that very many share stands for something else, such as nothing found.
    is_kept = np.bincount(first)[first] <= _MOST_IDS
    patients = np.flatnonzero(has_all)
    links = np.array([patients, patients[first]])[:, is_kept]
    links = links[:, links[0] != links[1]]
    if len(pd.unique(links[1])) < FEWEST_REPEATS:
        return None
    # Where columns merely go together, as a radius and an area do, near misses outnumber ties.
    tree = scipy.spatial.KDTree(np.column_stack(ranks)[patients[is_kept]])
    ties = _ties(keys[is_kept])
    near_misses = (tree.count_neighbors(tree, 1, p=np.inf) - tree.n) / 2 - ties
    # A district's or a machine's values tie too, but its patients do not share a diagnosis.
    share = is_positive.mean()
    disagreement = np.mean(is_positive[links[0]] != is_positive[links[1]])
    kappa = 1 - disagreement / (2 * share * (1 - share) or 1)
    is_evident = near_misses < ties and kappa > max(_LEAST_KAPPA, 3 / np.sqrt(links.shape[1]))
    return links if is_evident else None


def repeated_ids(
    unused: Mapping[str, TextColumn], patients: Patients, features: Matrix
) -> tuple[tuple[str, int], ...]:
    """The unused columns that name the person behind several ids, as when the ids are visits'.

    Each comes with the number of ids that share their person with another. A column's name
    may say what it is. Otherwise the ids that share a value must look like one person.
    """
    first_rows = np.unique(patients.of_row, return_index=True)[1]
    found = []
    for name, column in unused.items():
        values = _one_for_each(column, patients)
        is_repeated = values.duplicated(keep=False)
        if values.nunique() < _FEWEST_PERSONS or not is_repeated.any():
            continue
        if names_a_person(name) or _are_persons(values, features, first_rows):
            found.append((name, int(is_repeated.sum())))
    return tuple(found)


def _one_for_each(column: TextColumn, patients: Patients) -> pd.Series:
    """The value of each patient who has one, unless some patient has two."""
    is_filled = ~np.array([is_blank(value) for value in column.values])[column.codes]
    codes = pd.Series(column.codes[is_filled]).groupby(patients.of_row[is_filled])
    own = codes.min()
    if (own != codes.max()).any():
        own = own[:0]
    return pd.Series(np.array(column.values, object)[own.to_numpy()], own.index, object)


def _are_persons(values: pd.Series, features: Matrix, first_rows: Indices) -> bool:
    """Whether ids with the same value are alike, and those with neighbouring values are not.

    Where the column is a measurement, neighbours are alike too.
    """
    if len(values) > _MOST_IDS_EACH * values.nunique():
        return False
    if values.str.fullmatch(_DATE_OR_FRACTION).mean() > 0.5:
        return False
    ordered = values.str.zfill(24).sort_values(kind="stable")
    rows = first_rows[ordered.index]
    keys = ordered.to_numpy()
    is_same = keys[1:] == keys[:-1]
    pairs = [np.flatnonzero(chosen)[:_MOST_PAIRS] for chosen in (is_same, ~is_same)]
    if min(map(len, pairs)) < _FEWEST_PAIRS:
        return False
    ranks = pd.DataFrame(features[rows, :_MOST_FEATURES]).rank(pct=True)
    same, other = (ranks.diff().abs().iloc[places + 1] for places in pairs)
    is_beyond_chance = other.mean() - same.mean() > _STANDARD_ERRORS * np.hypot(
        same.sem(), other.sem()
    )
    limit = _MOST_UNLIKENESS * ranks.sample(frac=1, random_state=0).diff().abs().mean()
    is_alike = is_beyond_chance & (same.mean() < limit) & (other.mean() > limit)
    return bool(is_alike.sum() >= _FEWEST_FEATURES)
