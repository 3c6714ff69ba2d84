"""Fitted things that are only arrays, and so can be stored without pickle."""

from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, Self

import numpy as np


@dataclass(frozen=True, eq=False)
class ArrayRecord:
    """A dataclass of arrays and plain values, which is saved as one ``.npz`` file.

    The names of its fields are part of the model format.
    """

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in self._arrays().values())

    def save(self, file: Path) -> None:
        np.savez_compressed(file, allow_pickle=False, **self._arrays())

    @classmethod
    def load(cls, file: Path) -> Self:
        with np.load(file, allow_pickle=False) as stored:
            return cls(
                **{name: each if each.ndim else each.item() for name, each in stored.items()}
            )

    def _arrays(self) -> dict[str, Any]:
        return {field.name: np.asarray(getattr(self, field.name)) for field in fields(self)}
