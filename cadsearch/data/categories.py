"""Categorical features. In a cohort's matrix a level is a number made from its own text.

So a level has the same number in every file, whichever other levels come with it, and a model
can know a rare level without holding its name.
"""

import hashlib
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import pandas as pd

from cadsearch.arrays import Matrix


@dataclass(frozen=True)
class Category:
    """A categorical feature, and one spelling of each level that occurs in it."""

    name: str
    levels: tuple[str, ...]

    @property
    def level_of_code(self) -> dict[float, str]:
        return {level_code(level): level for level in self.levels}


def level_key(level: str) -> str:
    """The form in which levels are compared, which ignores case and outer spaces."""
    return unicodedata.normalize("NFC", level.strip().casefold())


def level_code(level: str) -> float:
    """The number that stands for a level: a whole number that float32 holds exactly.

    Stored models hold these numbers, so the formula must not change.
    """
    digest = hashlib.blake2b(level_key(level).encode(), digest_size=4).digest()
    return float(int.from_bytes(digest, "little", signed=True) >> 7)


def as_frame(values: Matrix, names: Sequence[str], categories: Iterable[Category]) -> pd.DataFrame:
    """Features as a table holds them, with levels as text."""
    frame = pd.DataFrame(values, columns=list(names), copy=False)
    for category in categories:
        frame[category.name] = frame[category.name].map(category.level_of_code).astype("string")
    return frame
