"""How likely a stranger is to have the same values."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import bdtrc

from cadsearch.arrays import Floats, Mask, Matrix

Fingerprints = NDArray[np.uint64]

_FEWEST_VALUES = 10  # of a measurement. Flags and grades go together too often to be multiplied
_SIGNIFICANCE = 1e-4


def log_chances(values: Matrix, is_categorical: Mask) -> Floats:
    """The log of the chance that a stranger has the same values, for each row.

    The chance is the product of its measurements' frequencies. A gap does not count.
    """
    total = np.zeros(len(values))
    for column in np.flatnonzero(~is_categorical):
        codes, distinct = pd.factorize(values[:, column])
        if len(distinct) >= _FEWEST_VALUES:
            counts = np.bincount(codes[codes >= 0])
            # A row is no evidence of its own value's frequency, unless values often recur.
            own = max(np.sum(counts[counts > 1]), 1) / counts.sum()
            total += np.r_[np.log((counts - 1 + own) / len(values)), 0][codes]
    return total


def is_telling(log_chance: Floats, among: int, risk: float = 1e-3) -> Mask:
    """Whether any two of so many would agree on such values with less than that ``risk``."""
    return log_chance < np.log(risk / max(among, 1) ** 2)


def is_shared(keys: Fingerprints) -> Mask:
    return pd.Series(keys).duplicated(keep=False).to_numpy()


def beyond_chance(matches: int, patients: int, chance: float) -> bool:
    """Whether more of the patients match than chance explains.

    The chance is raised to allow for another site, where the commonest values may be commoner.
    """
    generous = min(2 * chance, (1 + chance) / 2)
    return matches > 0 and bool(bdtrc(matches - 1, patients, generous) < _SIGNIFICANCE)
