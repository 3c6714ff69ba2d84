"""What every benchmark returns, and how it takes a time."""

import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Comparison:
    """One row of the table: cadsearch and a peer on the same work, in the same run.

    Attributes:
        ours, theirs: What the work cost each side, in ``unit``. Less is better.
        target: The least ratio of theirs to ours that counts as met.
        quality: What each side reached, so that speed cannot hide a worse result.
    """

    work: str
    peer: str
    ours: float
    theirs: float
    target: float
    quality: str = ""
    unit: str = "s"

    @property
    def ratio(self) -> float:
        return self.theirs / self.ours


def seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def median_seconds(work: Callable[[], object], repeats: int = 3) -> float:
    return statistics.median(seconds(work) for _ in range(repeats))
