"""Names for the arrays that pass between layers, their labels' codes, and records of arrays."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from functools import cached_property
from io import BytesIO
from pathlib import Path
from typing import Any, Final, Self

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
    """Whether each row has a marked cell."""
    return np.asarray(cells.any(axis=1))


def save_arrays(file: Path | BytesIO, arrays: Mapping[str, Any]) -> None:
    """Write arrays by name to an ``.npz`` file, which can hold no pickle."""
    np.savez_compressed(file, allow_pickle=False, **arrays)


def load_arrays(file: Path) -> dict[str, NDArray[Any]]:
    with np.load(file, allow_pickle=False) as arrays:
        return dict(arrays)


def unboxed(array: NDArray[Any]) -> Any:
    """The Python value of an array without dimensions, and any other array as it is."""
    return array if array.ndim else array.item()


@dataclass(frozen=True, eq=False)
class ArrayRecord:
    """A dataclass of arrays and plain values, which is saved as one ``.npz`` file.

    The names of its fields are part of the model format.
    """

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in self._arrays().values())

    @cached_property
    def contents(self) -> tuple[bytes, ...]:
        """A key that is equal for equal records."""
        return tuple(array.tobytes() for array in self._arrays().values())

    def save(self, file: Path) -> None:
        file.write_bytes(self._saved)

    @classmethod
    def load(cls, file: Path) -> Self:
        return cls(**{name: unboxed(array) for name, array in load_arrays(file).items()})

    @cached_property
    def _saved(self) -> bytes:
        """Kept, since each trial of a fold saves the same preprocessor."""
        saved = BytesIO()
        save_arrays(saved, self._arrays())
        return saved.getvalue()

    def _arrays(self) -> dict[str, Any]:
        return {field.name: np.asarray(getattr(self, field.name)) for field in fields(self)}
