"""The executor that runs trials one after another in the calling process, without Ray."""

import time
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from cadsearch.evaluation.brief import Brief
from cadsearch.evaluation.cross_validation import Validator
from cadsearch.evaluation.threads import limited_threads
from cadsearch.search.executor import Result, Task, Usage
from cadsearch.search.schedule import Schedule


class InProcess:
    def __init__(self) -> None:
        self._validator: Validator | None = None

    def search(self, brief: Brief, schedule: Schedule) -> Usage:
        usage = Usage(most_workers=1)
        with self._working_on(brief) as validator:
            started = time.monotonic()
            while assignment := schedule.take():
                ending = assignment(validator)
                usage.busy += ending.seconds
                schedule.end(ending)
            usage.available = time.monotonic() - started
        return usage

    def carry_out(
        self, brief: Brief, tasks: Sequence[Task[Result]], seconds: float
    ) -> list[Result]:
        with self._working_on(brief) as validator:
            return [task(validator) for task in tasks]

    @contextmanager
    def _working_on(self, brief: Brief) -> Iterator[Validator]:
        """As on a worker, where the caller's way with threads and warnings changes no result."""
        if self._validator is None or self._validator.brief is not brief:
            self._validator = Validator(brief)
        with (
            limited_threads(brief.threads, brief.imports),
            warnings.catch_warnings(action="ignore"),
            np.errstate(all="ignore"),
        ):
            yield self._validator
