"""What a worker is told about a sweep."""

import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pkgutil import resolve_name
from typing import TYPE_CHECKING

from threadpoolctl import threadpool_limits

from cadsearch.evaluation.folds import SearchData
from cadsearch.imaging.weights import Weights
from cadsearch.spec.space import Input

if TYPE_CHECKING:  # it loads scikit-learn, which bad input must not have to wait for
    from cadsearch.models.external.factory import LearnerFactory


@dataclass(frozen=True, eq=False)
class WorkerContext:
    """All that a worker needs to run one sweep's jobs.

    Attributes:
        imports: The paths of the classes that they use.
        factories: The user's own learners, by name, with their code.
        backbones: The pretrained weights that the space names.
        input: What its learners take.
        keeps_models: Whether a fold's model goes back to the driver with its scores.
    """

    data: SearchData
    objective: str
    seed: int = 0
    imports: tuple[str, ...] = ()
    threads: int = 1
    device: str = "cpu"
    factories: Mapping[str, "LearnerFactory"] = field(default_factory=dict)
    backbones: Mapping[str, Weights] = field(default_factory=dict)
    input: Input = "numbers"
    keeps_models: bool = False

    @contextmanager
    def limited_threads(self) -> Iterator[None]:
        """Hold the numerical libraries to a job's share of the cores."""
        for path in self.imports:  # a limit reaches only the libraries that are loaded already
            resolve_name(path)
        if self.factories and self.keeps_models:
            resolve_name("skops.io")  # takes seconds, which would count against a trial's timeout
        with ExitStack() as stack:
            if torch := sys.modules.get("torch"):  # it keeps a count of its own, which fits change
                stack.callback(torch.set_num_threads, torch.get_num_threads())
            stack.enter_context(threadpool_limits(self.threads))
            yield
