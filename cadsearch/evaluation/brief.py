"""What a worker is told about a sweep."""

from dataclasses import dataclass

from cadsearch.evaluation.folds import SearchData


@dataclass(frozen=True, eq=False)
class Brief:
    """All that a worker needs to run one sweep's trials.

    Attributes:
        imports: The paths of the classes that they use.
        wants_scores: Whether trials hand back their out-of-fold scores, as for an ensemble.
    """

    data: SearchData
    objective: str
    seed: int = 0
    imports: tuple[str, ...] = ()
    threads: int = 1
    device: str = "cpu"
    wants_scores: bool = False
