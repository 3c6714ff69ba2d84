"""What a worker is told about a sweep."""

from dataclasses import dataclass

from cadsearch.evaluation.folds import SearchData


@dataclass(frozen=True, eq=False)
class Brief:
    """``imports`` are the paths of the classes it will use."""

    data: SearchData
    objective: str
    seed: int = 0
    imports: tuple[str, ...] = ()
    threads: int = 1
    device: str = "cpu"
