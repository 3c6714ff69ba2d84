"""Categories, whose codes have no order, as evidence of a leak."""

import numpy as np

from cadsearch.arrays import Floats, Indices, Mask


def rates_among_others(codes: np.ndarray, sick: Mask, patients: Indices) -> Floats:
    """For each row, how its level (or gap) leans among the other half of the patients.

    Judged on its own rows, any column with many levels would seem to predict the label.
    """
    distinct, level = np.unique(codes, return_inverse=True)
    # Dealing out each class in turn keeps both in both halves, whatever the ids' order.
    half = np.empty(len(codes), np.intp)
    for members in (sick, ~sick):
        half[members] = np.unique(patients[members], return_inverse=True)[1] % 2
    rates = np.empty(len(codes))
    for judged in (half == 0, half == 1):
        ill, well = (
            np.bincount(level[rows], minlength=len(distinct)) / max(rows.sum(), 1)
            for rows in (~judged & sick, ~judged & ~sick)
        )
        rates[judged] = ((ill + 1e-9) / (ill + well + 2e-9))[level[judged]]
    return rates
