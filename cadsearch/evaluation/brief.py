"""What a worker is told about a sweep."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from cadsearch.evaluation.folds import SearchData

if TYPE_CHECKING:
    from cadsearch.models.external.recipe import Recipe


@dataclass(frozen=True, eq=False)
class Brief:
    """All that a worker needs to run one sweep's trials.

    Attributes:
        imports: The paths of the classes that they use.
        wants_scores: Whether trials hand back their out-of-fold scores, as for an ensemble.
        recipes: The user's own learners, by name, with their code.
        wants_table: Whether those take the table itself.
    """

    data: SearchData
    objective: str
    seed: int = 0
    imports: tuple[str, ...] = ()
    threads: int = 1
    device: str = "cpu"
    wants_scores: bool = False
    recipes: Mapping[str, "Recipe"] = field(default_factory=dict)
    wants_table: bool = False
