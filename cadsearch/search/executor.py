"""Where work runs. Trials, proposals and the ledger are the same whichever executor it is."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Protocol, TypeVar

from cadsearch.evaluation.brief import Brief
from cadsearch.evaluation.cross_validation import Validator
from cadsearch.search.schedule import Schedule
from cadsearch.spec.options import ComputeOptions

Result = TypeVar("Result")
Task = Callable[[Validator], Result]


@dataclass
class Usage:
    """Worker-seconds: that workers were up, that they ran trials, and that the lag held them."""

    available: float = 0.0
    busy: float = 0.0
    held_by_lag: float = 0.0
    most_workers: int = 0

    @property
    def utilisation(self) -> float:
        return min(self.busy / self.available, 1.0) if self.available else 0.0


class Executor(Protocol):
    def search(self, brief: Brief, schedule: Schedule) -> Usage:
        """Run the schedule's trials, until it has no more."""

    def carry_out(
        self, brief: Brief, tasks: Sequence[Task[Result]], seconds: float
    ) -> list[Result]:
        """Work other than trials, such as refits, which will take about ``seconds`` in all."""


@contextmanager
def open_executor(compute: ComputeOptions) -> Iterator[Executor]:
    if compute.in_process:
        from cadsearch.search.in_process import InProcess

        yield InProcess()
    else:
        from cadsearch.search.on_ray.executor import OnRay

        with OnRay(compute) as executor:
            yield executor
