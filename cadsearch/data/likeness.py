"""Which patients have the same values, exactly or rounded, and how likely strangers are to."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Final, Self

import numpy as np
import pandas as pd
import scipy  # its slow subpackages load when they are first used
from numpy.typing import NDArray

from cadsearch.arrays import Floats, Indices, Mask, Matrix
from cadsearch.data.cohort import first_alike
from cadsearch.data.rows import Rows, blocks_of

Fingerprints = NDArray[np.uint64]
Rounding = tuple[float, float]  # the absolute and the relative error that it allows

# From the coarsest. Values that agree within one agree within those before it.
ROUNDINGS: Final[tuple[Rounding, ...]] = (
    (5e-3, 5e-3),  # two decimals, or three significant digits
    (5e-4, 1e-3),  # three decimals
    (1e-30, 1e-3),  # four digits or more, or half precision
)
MOST_EXTREMES: Final = 40

_FEWEST_VALUES = 10  # of a measurement. Flags and grades go together too often to be multiplied
_AGREEMENT = 2.0  # in rounding errors, since both copies may be rounded
_CELL = 13.0  # in rounding errors: the width within which values count as alike by chance
_RISK_WHEN_ROUNDED = 1e-9  # far below the usual, since measurements go together
_BEYOND_DOUBT = -64  # a log chance that is telling at that risk among a billion


def log_chances(values: Matrix, is_categorical: Mask) -> Floats:
    """The log of the chance that a stranger has the same values, for each row.

    The chance is the product of its measurements' frequencies. A gap does not count, and nor do the
    columns that are left once every row is beyond doubt.
    """
    total = np.zeros(len(values))
    for column in np.flatnonzero(~is_categorical):
        codes, distinct = pd.factorize(values[:, column])
        if len(distinct) >= _FEWEST_VALUES:
            counts = np.bincount(codes[codes >= 0])
            # A row is no evidence of its own value's frequency, unless values often recur.
            own = max(np.sum(counts[counts > 1]), 1) / counts.sum()
            total += np.r_[np.log((counts - 1 + own) / len(values)), 0][codes]
            if total.max() < _BEYOND_DOUBT:
                break
    return total


def is_telling(log_chance: Floats, among: int, risk: float = 1e-3) -> Mask:
    """Whether any two of so many would agree on such values with less than that ``risk``."""
    return log_chance < np.log(risk / max(among, 1) ** 2)


def exact_fingerprints(rows: Rows, row_fingerprints: Fingerprints) -> Fingerprints:
    """One hash for each patient, of all their rows in any order, or 0 if they have no value."""
    totals = np.zeros(rows.count, np.uint64)
    has_values = ~np.isnan(rows.values).all(axis=1)
    np.add.at(totals, rows.patients[has_values], row_fingerprints[has_values])
    return totals


@dataclass(frozen=True, eq=False)
class PatientExtremes:
    """Each feature's extreme over a patient's rows, which rounding moves no more than one value.

    Maxima and minima take turns, so that no one row, which a stranger may share, gives them all.

    Attributes:
        patients: Whose they are: those who have any value.
        exact: What no rounding changes: the number of rows, and the categories.
    """

    patients: Indices
    measurements: Matrix
    exact: Matrix

    @classmethod
    def of(cls, rows: Rows) -> Self:
        numeric = np.flatnonzero(~rows.is_categorical)
        numeric = numeric[:: 1 + (len(numeric) - 1) // MOST_EXTREMES or 1]
        columns: Indices = np.r_[numeric, np.flatnonzero(rows.is_categorical)]
        values = rows.values.take(columns, axis=1)
        values[:, 1::2] *= -1
        extremes = rows.reduced(np.fmax, values)
        has_values = ~np.isnan(extremes).all(axis=1)
        patients = rows.patients[rows.starts[has_values]]
        measurements, levels = np.hsplit(extremes[has_values], [len(numeric)])
        return cls(patients, measurements, np.c_[rows.per_patient()[patients], levels].astype("f4"))

    def are_telling(self, rounding: Rounding) -> Mask:
        """Whether each patient is so unusual that no stranger would agree with them."""
        cells = np.floor(_in_errors(self.measurements, rounding) / _CELL).astype("f4", order="F")
        chances = log_chances(cells, np.zeros(cells.shape[1], bool))
        return is_telling(chances, len(cells), _RISK_WHEN_ROUNDED)

    @cached_property
    def are_common(self) -> dict[Rounding, Mask]:
        """By rounding, whether each patient agrees with another within it."""
        has_twin = np.bincount(self._twins)[self._twins] > 1
        found = {}
        left = self._distinct
        for rounding in ROUNDINGS:
            tree = self._tree(left, rounding)
            left = left[_nearest(tree, tree, rank=2) < len(left)]  # the first is themselves
            found[rounding] = has_twin.copy()
            found[rounding][left] = True
        return found

    def matches(self, others: Self) -> Iterator[tuple[Rounding, Indices, Indices]]:
        """Each rounding within which any of the others agree with these, and both their places."""
        ours = self._distinct
        theirs = np.arange(len(others.patients))
        for rounding in ROUNDINGS:
            tree = self._tree(ours, rounding)
            nearest = _nearest(tree, others._tree(theirs, rounding))
            is_found = nearest < len(ours)
            if not is_found.any():
                return
            theirs = theirs[is_found]
            yield rounding, ours[nearest[is_found]], theirs
            # Only those who agree with somebody here can do so within a finer rounding.
            distinct = theirs[others._twins[theirs] == theirs]
            ours = ours[_nearest(others._tree(distinct, rounding), tree) < len(distinct)]

    def telling_pairs(self) -> Iterator[Indices]:
        """Arrays of two rows of patients, who agree within a rounding as no strangers would."""
        for rounding, is_common in self.are_common.items():
            if not is_common.any():
                return
            chosen = np.flatnonzero(is_common & self.are_telling(rounding))
            yield self.patients[[chosen, self._twins[chosen]]]
            chosen = chosen[self._twins[chosen] == chosen]
            # query_pairs compares whole leaves, which in many dimensions all touch one another.
            tree = self._tree(chosen, rounding)
            near = tree.query_ball_point(tree.data, _AGREEMENT, p=np.inf)
            ends = np.fromiter(chain.from_iterable(near), np.intp)
            yield self.patients[[chosen.repeat(list(map(len, near))), chosen[ends]]]

    @cached_property
    def _kinds(self) -> Fingerprints:
        """A hash of what must be just the same in a copy, which includes its gaps."""
        gaps = np.where(np.isfinite(self.measurements), 0, self.measurements)
        return _hashes(np.c_[self.exact, gaps])

    @cached_property
    def _twins(self) -> Indices:
        """For each patient, the place of the first who has just the same extremes."""
        return first_alike(_hashes(np.c_[self.exact, self.measurements]))

    @cached_property
    def _distinct(self) -> Indices:
        """The first of each set of twins. A tree cannot divide twins, and would scan them all."""
        return np.flatnonzero(self._twins == np.arange(len(self._twins)))

    def _tree(self, places: Indices, rounding: Rounding) -> "scipy.spatial.KDTree":
        """Those patients' measurements, after one coordinate that sets their kinds apart."""
        values = self.measurements[places]
        values[~np.isfinite(values)] = 0
        kinds = 2 * _AGREEMENT * (self._kinds[places] >> np.uint64(20))
        # A median is a value that many share in a flag or a grade, so a search would have to follow
        # both sides of such a cut. An unbalanced tree cuts between the values.
        return scipy.spatial.KDTree(np.c_[kinds, _in_errors(values, rounding)], balanced_tree=False)


def _in_errors(values: Matrix, rounding: Rounding) -> Floats:
    """The values, on a scale where that rounding moves any of them by less than 1."""
    absolute, relative = rounding
    scaled = np.multiply(values, relative / absolute, dtype=np.float64)
    return np.divide(np.arcsinh(scaled, out=scaled), 1.02 * relative, out=scaled)


def _nearest(own: "scipy.spatial.KDTree", others: "scipy.spatial.KDTree", rank: int = 1) -> Indices:
    """For each of the others, the place of the nearest that agrees, or else one past the last."""
    order = others.indices  # neighbours in turn, who search the same part of the memory
    _, found = own.query(others.data[order], [rank], p=np.inf, distance_upper_bound=_AGREEMENT)
    places = np.empty(len(order), np.intp)
    places[order] = found.ravel()
    return places


def _hashes(values: Matrix) -> Fingerprints:
    """A quick hash of each row, which is never stored."""
    hashes = []
    for block in blocks_of(values):
        # Equal values must have equal bits: -0.0 becomes 0.0, and every NaN the same NaN.
        plain = pd.DataFrame(np.where(np.isnan(block), np.nan, block + 0.0), dtype=np.float32)
        hashes.append(pd.util.hash_pandas_object(plain, index=False))
    return np.concatenate(hashes, dtype=np.uint64)
