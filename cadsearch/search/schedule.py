"""The trials that a sweep still lacks: which comes next, and when to stop."""

import math
import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from itertools import count, islice

from cadsearch.arrays import Floats
from cadsearch.errors import NoUsableTrial
from cadsearch.evaluation.cross_validation import Ending
from cadsearch.evaluation.records import Trial
from cadsearch.search.nesting import Searches
from cadsearch.search.proposals import Assignment

FAILURES_BEFORE_STOPPING = 5


class Schedule:
    """Calls ``record`` once for each trial as it ends, before anything depends on it.

    Args:
        timeout: Seconds from the first trial's start, after which no other starts.
        reserve: The seconds of it that are needed after the search, given the trials so far.
            With this, the timeout is a limit: a trial that would overrun it is given up.
    """

    def __init__(
        self,
        searches: Searches,
        record: Callable[[Trial, list[Floats] | None], None],
        timeout: float | None = None,
        reserve: Callable[[], float] | None = None,
    ) -> None:
        self.searches, self._record = searches, record
        self._timeout, self._reserve = timeout, reserve
        self._on_probation = _first_trials(searches.ended)
        self._deadline, self._reserved = math.inf, 0.0

    @property
    def has_more(self) -> bool:
        is_in_time = self._seconds_left() > 0 or not self.searches.have_all_begun
        return is_in_time and not self.searches.is_exhausted

    @property
    def is_ready(self) -> bool:
        return self.has_more and self.searches.is_ready

    def take(self) -> Assignment | None:
        """None if the next trial must wait for a result, or there is none."""
        if not self.is_ready:
            return None
        if self._timeout and self._deadline == math.inf:
            self._deadline = time.monotonic() + self._timeout
            self._reserved = self._reserve() if self._reserve else 0.0
        assignment = self.searches.propose()
        # Nothing is reserved until there is something to build, and until then none is given up.
        return replace(assignment, seconds=self._seconds_left()) if self._reserved else assignment

    def end(self, ending: Ending) -> None:
        if ending.trial is None:
            self._deadline = -math.inf
            return
        trial = self.searches.placed(ending.trial)
        self._record(trial, ending.scores)
        self.searches.learn(trial)
        if self._timeout and self._reserve:
            self._reserved = self._reserve()
        first = [self.searches.ended.get(number) for number in self._on_probation]
        failed = [each for each in first if each and each.state == "failed"]
        if len(failed) == FAILURES_BEFORE_STOPPING:
            raise NoUsableTrial(
                f"The sweep stopped because its first {len(failed)} trials all failed. "
                f"Trial {failed[0].number}: {failed[0].error}"
            )

    def _seconds_left(self) -> float:
        return self._deadline - self._reserved - time.monotonic()


def _first_trials(ended: Mapping[int, Trial]) -> list[int]:
    """Until a trial has worked, the next few decide whether to go on, in any order of ending."""
    if any(trial.state != "failed" for trial in ended.values()):
        return []
    return list(
        islice((number for number in count() if number not in ended), FAILURES_BEFORE_STOPPING)
    )
