"""Names for the arrays that pass between layers, and the codes of their labels."""

from typing import Final

import numpy as np
from numpy.typing import NDArray

Matrix = NDArray[np.float32]
Floats = NDArray[np.float64]
Labels = NDArray[np.int8]
Indices = NDArray[np.intp]
Mask = NDArray[np.bool_]

POSITIVE: Final = 1
NEGATIVE: Final = 0
UNLABELLED: Final = -1  # scikit-learn's code for semi-supervised learning


def rows_with(cells: Mask) -> Mask:
    return np.asarray(cells.any(axis=1))
