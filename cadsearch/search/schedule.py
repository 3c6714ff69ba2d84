"""The trials that a sweep still lacks: which comes next, and when to stop."""

import time
from collections.abc import Callable, Mapping
from itertools import count, islice

from cadsearch.errors import NoUsableTrial
from cadsearch.evaluation.cross_validation import Ending
from cadsearch.evaluation.records import Trial
from cadsearch.search.proposals import Assignment, Proposer

FAILURES_BEFORE_STOPPING = 5


class Schedule:
    """Calls ``record`` once for each trial as it ends, before anything depends on it.

    Args:
        timeout: Seconds from the first trial's start, after which no other starts.
    """

    def __init__(
        self, proposer: Proposer, record: Callable[[Ending], None], timeout: float | None = None
    ) -> None:
        self.proposer, self._record, self._timeout = proposer, record, timeout
        self._on_probation = _first_trials(proposer.ended)
        self._deadline: float | None = None

    @property
    def has_more(self) -> bool:
        is_late = self._deadline is not None and time.monotonic() > self._deadline
        return not (is_late or self.proposer.is_exhausted)

    @property
    def is_ready(self) -> bool:
        return self.has_more and self.proposer.is_ready

    def take(self) -> Assignment | None:
        """None if the next trial must wait for a result, or there is none."""
        if not self.is_ready:
            return None
        if self._timeout and self._deadline is None:
            self._deadline = time.monotonic() + self._timeout
        return self.proposer.propose()

    def end(self, ending: Ending) -> None:
        self._record(ending)
        self.proposer.learn(ending.trial)
        first = [self.proposer.ended.get(number) for number in self._on_probation]
        failed = [each for each in first if each and each.state == "failed"]
        if len(failed) == FAILURES_BEFORE_STOPPING:
            raise NoUsableTrial(
                f"The sweep stopped because its first {len(failed)} trials all failed. "
                f"Trial {failed[0].number}: {failed[0].error}"
            )


def _first_trials(ended: Mapping[int, Trial]) -> list[int]:
    """Until a trial has worked, the next few decide whether to go on, in any order of ending."""
    if any(trial.state != "failed" for trial in ended.values()):
        return []
    return list(
        islice((number for number in count() if number not in ended), FAILURES_BEFORE_STOPPING)
    )
