"""The scheduler of a sweep's trials. Each job is one fold's, and it alone stops a trial."""

import math
import time
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from functools import partial
from itertools import count, islice

from cadsearch.errors import NoUsableTrial
from cadsearch.evaluation.cross_validation import Trainer
from cadsearch.evaluation.jobs import FoldResult, LearningCurve
from cadsearch.evaluation.records import Fit, Trial, ranked
from cadsearch.models.curves import Point
from cadsearch.search.executor import Job
from cadsearch.search.fold_store import FoldStore
from cadsearch.search.proposals import Proposer
from cadsearch.search.pruning import EPOCH_RUNGS, EPOCH_SURVIVORS, Proposal, Race, RunningTrial
from cadsearch.spec.domains import Params
from cadsearch.spec.space import family

RecordCurves = Callable[[int, Params, Mapping[int, LearningCurve]], None]
RecordPoints = Callable[[int, Params, Mapping[int, list[Point]]], None]

FAILURES_BEFORE_STOPPING = 5

_SHARE_FITTED_IN_A_RACE = 0.5
_SECONDS_FOR_LIVE_CURVES = 1.0  # A quicker trial's curves are recorded once, at its end.


@dataclass(frozen=True)
class TimeLimits:
    """How long a search and each of its trials may take, in seconds.

    Attributes:
        search: From the first trial's start. After it no other starts, and one that would overrun
            it is given up if there is a finished one to build a model from.
        trial: For the sum of a trial's folds.
        is_stopped: Whether someone has asked for the search's time to end now.
    """

    search: float | None = None
    trial: float | None = None
    is_stopped: Callable[[], bool] = lambda: False


class SweepScheduler:
    """Hands out the folds of the trials that a sweep still lacks, earliest trial first.

    A fold that trains by epochs comes back with a checkpoint from time to time, and goes out again.

    Args:
        record: Called once for each trial as it ends, before anything depends on it.
        by_epochs: The names of the learners that train by epochs.
        record_curves: Called with such a trial's number, its parameters and its curves so far.
        record_points: Likewise for any trial, with the new numbers that its folds have reported.
    """

    def __init__(
        self,
        proposer: Proposer,
        store: FoldStore,
        record: Callable[[Trial], None],
        limits: TimeLimits,
        by_epochs: Collection[str] = (),
        record_curves: RecordCurves = lambda *_: None,
        record_points: RecordPoints = lambda *_: None,
    ) -> None:
        self._proposer = proposer
        self._store = store
        self._record = record
        self._limits = limits
        self._by_epochs = by_epochs
        self._record_curves = record_curves
        self._record_points = record_points
        self._folds = proposer.spec.fits_per_trial
        self._running: dict[int, RunningTrial] = {}
        self._jobs: dict[Job, tuple[RunningTrial, int]] = {}
        self._first_numbers = _first_trials(proposer.ended)
        self._given_up: list[RunningTrial] = []
        self._deadline = math.inf
        self._latest_fold_seconds = math.inf

    @property
    def is_done(self) -> bool:
        return not (self._running or self._may_start_trials)

    @property
    def most_at_once(self) -> int:
        trials = self._proposer.most_at_once if self._may_start_trials else len(self._running)
        return trials * self._folds

    @property
    def jobs_left(self) -> float:
        trials = self._proposer.missing if self._may_start_trials else len(self._running)
        return trials * self._folds * (_SHARE_FITTED_IN_A_RACE if self._proposer.spec.prune else 1)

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
        assert job.watcher
        job.watcher.add_output(result.traceback.encode(errors="replace"))
        limit = self._limits.trial
        if limit and trial.seconds_spent(without=fold) + result.fit.seconds > limit:
            error = f"It outlived the --trial-timeout of {limit:g} s."
            result = FoldResult(result.fit, error=error, curve=result.curve, epochs=result.epochs)
        has_ended = trial.number in self._proposer.ended  # by an earlier fold, or at a rung
        if result.figures or (result.is_paused and not has_ended):
            self._store.save(trial.number, trial.proposal.params, fold, result)
        trial.take(fold, result)
        if trial.number in self._running:
            for each in self._with_those_waiting_for(trial):
                self._end_if_decided(each)

    def on_failure(self, job: Job, error: str, seconds: float) -> None:
        trial, fold = self._jobs[job]
        before = trial.latest.get(fold) or FoldResult(Fit(started=0, seconds=0))
        seconds += before.fit.seconds
        fit = Fit(started=time.time() - seconds, seconds=seconds)
        self.on_result(job, replace(before, fit=fit, error=error, traceback=f"{error}\n"))

    @property
    def _may_start_trials(self) -> bool:
        is_in_time = self._seconds_left > 0 and not self._given_up
        return not self._proposer.is_exhausted and (is_in_time or not self._proposer.next_number)

    @property
    def _seconds_left(self) -> float:
        return 0 if self._limits.is_stopped() else self._deadline - time.monotonic()

    def _trial_with_a_ready_fold(self) -> RunningTrial | None:
        for trial in [each for each in self._running.values() if each.has_a_ready_fold]:
            if trial.number not in self._running:
                continue
            if not self._would_overrun(trial):
                return trial
            self._give_up(trial)
        while self._may_start_trials and self._proposer.is_ready:
            trial = self._start(self._proposer.propose())
            # The store may have all of its folds, or those up to a rung.
            if not self._end_if_decided(trial) and trial.has_a_ready_fold:
                return trial
        # A worker that would stand idle fits ahead of a rung, in case the trial passes it.
        return next((each for each in self._running.values() if each.has_a_possible_fold), None)

    def _would_overrun(self, trial: RunningTrial) -> bool:
        is_late = trial.seconds_needed > max(self._seconds_left, 0)
        return is_late and bool(ranked(self._proposer.ended.values()))

    def _give_up(self, trial: RunningTrial) -> None:
        """Leave a trial until the sweep is resumed, with those that cannot be judged without it."""
        for each in self._with_those_waiting_for(trial):
            self._given_up.append(self._running.pop(each.number))

    def _start(self, proposal: Proposal) -> RunningTrial:
        if self._limits.search and self._deadline == math.inf:
            self._deadline = time.monotonic() + self._limits.search
        by_epochs = proposal.params["learner.name"] in self._by_epochs
        trial = RunningTrial(proposal, self._proposer.spec, by_epochs=by_epochs)
        for fold in range(self._folds):
            stored = self._store.load(proposal.number, proposal.params, fold)
            if not stored and by_epochs:
                stored = self._store.paused(proposal.number, proposal.params, fold)
            if stored:
                trial.take(fold, stored)
        self._running[proposal.number] = trial
        return trial

    def _job(self, trial: RunningTrial) -> Job:
        """The job for the trial's next fold, which then no longer waits."""
        fold = trial.waiting.pop(0)
        params = trial.proposal.params
        work = partial(
            Trainer.run_fold,
            params=params,
            fold=fold,
            paused=self._store.paused(trial.number, params, fold) if fold in trial.latest else None,
            rungs=EPOCH_RUNGS if trial.is_racing_by_epochs and fold == 0 else (),
        )
        time_limit = None
        if self._limits.trial:
            time_limit = max(self._limits.trial - trial.seconds_spent(), 1e-3)
        on_points = partial(self._on_points, trial, fold, time.monotonic())
        watcher = self._store.watcher(trial.number, fold, on_points)
        job = Job(f"trial {trial.number}", work, time_limit, watcher)
        self._jobs[job] = trial, fold
        return job

    def _on_points(self, trial: RunningTrial, fold: int, began: float, points: list[Point]) -> None:
        if trial.number not in self._running:  # the fold was run ahead of a rung
            return
        trial.points.setdefault(fold, []).extend(points)
        if trial.seconds_spent() + time.monotonic() - began > _SECONDS_FOR_LIVE_CURVES:
            self._pass_points_on(trial)

    def _pass_points_on(self, trial: RunningTrial) -> None:
        self._record_points(trial.number, trial.proposal.params, trial.points)
        trial.points = {}

    def _with_those_waiting_for(self, trial: RunningTrial) -> list[RunningTrial]:
        """The trial, and the later ones that may need its standing at a rung of epochs."""
        if not trial.is_racing_by_epochs:
            return [trial]
        racing = (each for each in self._running.values() if each.is_racing_by_epochs)
        return [trial, *(each for each in racing if _is_a_rival(trial.proposal, of=each.proposal))]

    def _passes(self, trial: RunningTrial, rung: int) -> bool | None:
        """Whether a trial goes on from a rung of epochs, once its earlier rivals have been there.

        They reach it long before they end, so even the trials that overlap can be raced.
        """
        own = trial.proposal
        begun = (*self._running.values(), *self._given_up)
        running = [each for each in begun if _is_a_rival(each.proposal, of=own)]
        if any(each.is_racing_by_epochs and len(each.epoch_rungs) <= rung for each in running):
            return None
        ended = [each for each in self._proposer.ended.values() if _is_a_rival(each, of=own)]
        race = Race()
        for standings in [x.epoch_rungs for x in running] + [x.epoch_rungs for x in ended]:
            if standings:
                race.enter(standings)
        lowest = race.bar(rung, EPOCH_SURVIVORS[rung])
        return lowest is None or trial.epoch_rungs[rung] >= lowest

    def _end_if_decided(self, running: RunningTrial) -> bool:
        """Record the trial if its folds so far decide it. Returns whether they do."""
        trial = running.advance(self._passes)
        params = running.proposal.params
        by_epochs = params["learner.name"] in self._by_epochs
        if by_epochs and (trial or running.seconds_spent() > _SECONDS_FOR_LIVE_CURVES):
            self._record_curves(running.number, params, running.curves(trial))
        if trial is None:
            return False
        del self._running[trial.number]
        self._pass_points_on(running)
        self._record(trial)
        self._proposer.tell(trial)
        if by_epochs:
            self._store.drop_checkpoints(trial.number)
        self._stop_if_the_first_all_failed()
        return True

    def _stop_if_the_first_all_failed(self) -> None:
        first = [self._proposer.ended.get(number) for number in self._first_numbers]
        failed = [each for each in first if each and each.state == "failed"]
        if len(failed) == FAILURES_BEFORE_STOPPING:
            raise NoUsableTrial(
                f"The sweep stopped because its first {len(failed)} trials all failed. "
                f"Trial {failed[0].number}: {failed[0].error}"
            )


def _is_a_rival(trial: Proposal | Trial, *, of: Proposal) -> bool:
    return trial.number < of.number and family(trial.params) == family(of.params)


def _first_trials(ended: Mapping[int, Trial]) -> list[int]:
    """The trials whose failures would stop the sweep. There are none once any trial has worked."""
    if any(trial.state != "failed" for trial in ended.values()):
        return []
    to_come = (number for number in count() if number not in ended)
    return list(islice(to_come, FAILURES_BEFORE_STOPPING))
