"""The feature columns that a model was trained on, by which its later input is read."""

from dataclasses import dataclass
from typing import Self

from cadsearch.data.cohort import Cohort


@dataclass(frozen=True)
class Columns:
    """``names`` is empty for a model that reads pixels.

    Attributes:
        categorical: The names of those that hold levels. All others must hold numbers.
        missing_values: The codes for a gap that were declared, as ``--missing-values`` takes them.
    """

    names: tuple[str, ...]
    categorical: tuple[str, ...] = ()
    missing_values: tuple[str, ...] = ()

    @classmethod
    def of(cls, cohort: Cohort) -> Self:
        categorical = tuple(category.name for category in cohort.categories)
        return cls(cohort.feature_names, categorical, cohort.missing_values)
