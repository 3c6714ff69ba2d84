"""The scheduler of a sweep's trials. Each job is one fold's fit, and it alone stops a trial."""

import math
import time
from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import count, islice
from statistics import fmean

from cadsearch.errors import NoUsableTrial
from cadsearch.evaluation.cross_validation import FoldResult, Trainer
from cadsearch.evaluation.evidence import search_figure
from cadsearch.evaluation.records import Fit, State, Trial
from cadsearch.search.executor import Job
from cadsearch.search.fold_store import FoldStore
from cadsearch.search.proposals import SURVIVORS, Proposal, Searches
from cadsearch.spec.specification import Specification

FAILURES_BEFORE_STOPPING = 5


@dataclass(frozen=True)
class TimeLimits:
    """How long a search and each of its trials may take, in seconds.

    Attributes:
        search: From the first trial's start. After it no other starts, and one that would overrun
            it is given up if there is a finished one to build a model from.
        trial: For the sum of a trial's folds.
    """

    search: float | None = None
    trial: float | None = None


class TrialScheduler:
    """Hands out the folds of the trials that a sweep still lacks, earliest trial first.

    A trial is judged on its folds in their order, so the order in which they end changes nothing.

    Args:
        record: Called once for each trial as it ends, before anything depends on it.
    """

    def __init__(
        self,
        searches: Searches,
        store: FoldStore,
        record: Callable[[Trial], None],
        limits: TimeLimits,
    ) -> None:
        self._searches, self._store, self._record, self._limits = searches, store, record, limits
        self._folds = searches.spec.folds * searches.spec.repeats
        self._running: dict[int, _RunningTrial] = {}
        self._jobs: dict[Job, tuple[_RunningTrial, int]] = {}
        self._on_probation = _first_trials(searches.ended)
        self._deadline, self._is_overrun = math.inf, False
        self._latest_fold_seconds = math.inf

    @property
    def is_done(self) -> bool:
        return not (self._running or self._may_start_trials)

    @property
    def most_at_once(self) -> int:
        trials = self._searches.most_at_once if self._may_start_trials else len(self._running)
        return trials * self._folds

    def next_jobs(self, seconds: float) -> list[Job]:
        trial = self._trial_with_a_ready_fold()
        if trial is None:
            return []
        each = trial.fold_seconds or self._latest_fold_seconds
        jobs = [self._job(trial)]
        while trial.has_a_ready_fold and (len(jobs) + 1) * each < seconds:
            jobs.append(self._job(trial))
        return jobs

    def on_result(self, job: Job, result: FoldResult) -> None:
        trial, fold = self._jobs.pop(job)
        self._latest_fold_seconds = result.fit.seconds
        if (limit := self._limits.trial) and trial.seconds + result.fit.seconds > limit:
            result = FoldResult(
                result.fit, error=f"It outlived the --trial-timeout of {limit:g} s."
            )
        if result.figures:
            self._store.save(trial.number, trial.proposal.params, fold, result)
        trial.results[fold] = result
        if trial.number in self._running:  # or else an earlier fold has ended it
            self._end_if_decided(trial)

    def on_failure(self, job: Job, error: str, seconds: float) -> None:
        self.on_result(
            job, FoldResult(Fit(started=time.time() - seconds, seconds=seconds), error=error)
        )

    @property
    def _may_start_trials(self) -> bool:
        is_in_time = self._seconds_left > 0 and not self._is_overrun
        return not self._searches.is_exhausted and (is_in_time or not self._searches.have_all_begun)

    @property
    def _seconds_left(self) -> float:
        return self._deadline - time.monotonic()

    def _trial_with_a_ready_fold(self) -> "_RunningTrial | None":
        for trial in [each for each in self._running.values() if each.has_a_ready_fold]:
            if not self._would_overrun(trial):
                return trial
            # Its finished folds are stored, and it goes on from them when the sweep is resumed.
            del self._running[trial.number]
            self._is_overrun = True
        while self._may_start_trials and self._searches.is_ready:
            trial = self._start(self._searches.propose())
            if not self._end_if_decided(trial):  # every fold may be in the store already
                return trial
        # A worker that would stand idle fits ahead of a rung, in case the trial passes it.
        return next((each for each in self._running.values() if each.has_a_possible_fold), None)

    def _would_overrun(self, trial: "_RunningTrial") -> bool:
        needed = trial.fold_seconds * len(trial.waiting)
        return needed > max(self._seconds_left, 0) and self._searches.have_all_a_model

    def _start(self, proposal: Proposal) -> "_RunningTrial":
        if self._limits.search and self._deadline == math.inf:
            self._deadline = time.monotonic() + self._limits.search
        stored = (self._store.load(proposal.number, proposal.params, n) for n in range(self._folds))
        results = {fold: result for fold, result in enumerate(stored) if result}
        trial = self._running[proposal.number] = _RunningTrial(proposal, self._folds, results)
        return trial

    def _job(self, trial: "_RunningTrial") -> Job:
        fold, limit = trial.waiting.popleft(), self._limits.trial
        work = partial(
            Trainer.run_fold, trial=trial.number, params=trial.proposal.params, fold=fold
        )
        job = Job(f"trial {trial.number}", work, limit and max(limit - trial.seconds, 1e-3))
        self._jobs[job] = trial, fold
        return job

    def _end_if_decided(self, running: "_RunningTrial") -> bool:
        trial = running.outcome(self._searches.spec)
        if trial is None:
            return False
        del self._running[trial.number]
        self._record(trial)
        self._searches.tell(trial)
        first = [self._searches.ended.get(number) for number in self._on_probation]
        failed = [each for each in first if each and each.state == "failed"]
        if len(failed) == FAILURES_BEFORE_STOPPING:
            raise NoUsableTrial(
                f"The sweep stopped because its first {len(failed)} trials all failed. "
                f"Trial {failed[0].number}: {failed[0].error}"
            )
        return True


class _RunningTrial:
    """A trial that has begun.

    Attributes:
        results: Those of its folds that have ended, by their place in the trial.
        waiting: The folds that have not been handed out.
    """

    def __init__(self, proposal: Proposal, folds: int, results: dict[int, FoldResult]) -> None:
        self.proposal, self.number, self.results = proposal, proposal.number, results
        self.waiting = deque(fold for fold in range(folds) if fold not in results)
        self._folds, self._rungs = folds, list[tuple[float, float]]()

    @property
    def seconds(self) -> float:
        return sum(result.fit.seconds for result in self.results.values())

    @property
    def fold_seconds(self) -> float:
        """The mean time of its folds, which is 0 until one has ended."""
        return self.seconds / max(len(self.results), 1)

    @property
    def has_a_possible_fold(self) -> bool:
        """Whether a fold is waiting that may yet be needed."""
        failed = [place for place, each in self.results.items() if not each.figures]
        return bool(self.waiting) and self.waiting[0] < min(failed, default=self._folds)

    @property
    def has_a_ready_fold(self) -> bool:
        """Whether its next fold is needed, and not beyond a rung that it has yet to pass."""
        if not self.has_a_possible_fold:
            return False
        rung = max((rung for rung in self.proposal.bars if rung <= self.waiting[0]), default=0)
        return all(place in self.results for place in range(rung))

    def outcome(self, spec: Specification) -> Trial | None:
        """The trial's record, or None while that depends on a fold that has not ended."""
        results = []
        for fold in range(self._folds):
            if (result := self.results.get(fold)) is None:
                return None
            if result.error:
                return self._ended("failed", fold + 1, error=result.error)
            if not result.figures:  # there was nothing to learn, which the sampler should know
                return self._ended("finished", fold + 1, value=0.0)
            results.append(result)
            if len(self._rungs) == fold < len(SURVIVORS):
                auc = fmean(each.figures["auc"] for each in results)
                self._rungs.append((search_figure(results, spec), auc))
            if (bar := self.proposal.bars.get(fold + 1)) and self._rungs[fold] < bar:
                return self._ended("pruned", fold + 1, value=self._rungs[fold][0])
        return self._ended("finished", self._folds, value=search_figure(results, spec))

    def _ended(
        self, state: State, folds: int, value: float | None = None, error: str | None = None
    ) -> Trial:
        results = [self.results[fold] for fold in range(folds)]
        fits = [result.fit for result in results]
        metrics = [name for name in results[0].figures if all(name in r.figures for r in results)]
        return Trial(
            number=self.number,
            state=state,
            params=dict(self.proposal.params),
            value=value,
            folds={name: [result.figures[name] for result in results] for name in metrics},
            notes=list(dict.fromkeys(note for result in results for note in result.notes)),
            error=error,
            host=fits[-1].host,
            worker=fits[-1].worker,
            started=min(fit.started for fit in fits),
            seconds=sum(fit.seconds for fit in fits),
            outer_fold=self.proposal.outer_fold,
            fits=fits,
            rungs=self._rungs,
        )


def _first_trials(ended: Mapping[int, Trial]) -> list[int]:
    """The trials whose failures would stop the sweep. There are none once any trial has worked."""
    if any(trial.state != "failed" for trial in ended.values()):
        return []
    return list(
        islice((number for number in count() if number not in ended), FAILURES_BEFORE_STOPPING)
    )
