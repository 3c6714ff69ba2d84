"""Signs, such as a gap or a doubtful value, which mark another population if far too common."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import bdtrc

from cadsearch.arrays import Floats, Mask

FEWEST_SHOWING = 5

_CHANCE = 1e-3  # enough for rules that can only send more patients to review
_MOST_PATIENTS = 0.75


def are_too_many(
    counts: ArrayLike, patients: ArrayLike, usual: ArrayLike, allowed: ArrayLike
) -> Mask:
    """Whether each count is above the allowed share, and is beyond chance at the usual share."""
    is_beyond_chance = bdtrc(np.subtract(counts, 1), patients, usual) < _CHANCE
    return np.asarray(is_beyond_chance & np.greater(counts, np.multiply(patients, allowed)))


@dataclass(frozen=True, eq=False)
class Signs:
    """A table of signs, with the persons who show each and the shares that are expected to.

    Attributes:
        words: Each sign in words, as in "lack ferritin".
        shown: For each person and sign.
        usual, allowed: For each sign, as in ``are_too_many``.
    """

    words: Sequence[str]
    shown: Mask
    usual: Floats
    allowed: Floats

    @classmethod
    def single(cls, words: str, shown: Mask, usual: float, allowed: float) -> Self:
        return cls([words], shown[:, np.newaxis], np.array([usual]), np.array([allowed]))

    @classmethod
    def of_far_values(cls, words: Sequence[str], shown: Mask) -> Self:
        """Signs of values far to one side of the usual, where at most half of honest ones lie."""
        return cls(words, shown, np.full(len(words), 0.5), np.full(len(words), _MOST_PATIENTS))

    @classmethod
    def joined(cls, parts: Sequence["Signs"]) -> Self:
        return cls(
            [words for part in parts for words in part.words],
            np.hstack([part.shown for part in parts]),
            np.concatenate([part.usual for part in parts]),
            np.concatenate([part.allowed for part in parts]),
        )

    @property
    def familiar(self) -> Floats:
        """The shares at which an alarm ends. At the allowed ones it would flicker by chance."""
        return (self.usual + self.allowed) / 2

    def of_most_patients(self) -> str | None:
        """In words, the first sign that far too many of these persons show, if there is one."""
        found = are_too_many(self.shown.sum(axis=0), len(self.shown), self.usual, self.allowed)
        return f"most of its patients {self.words[int(found.argmax())]}" if found.any() else None
