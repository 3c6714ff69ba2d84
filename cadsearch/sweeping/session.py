"""Carrying out plans on one store and one executor."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from tempfile import TemporaryDirectory

from cadsearch.evaluation.records import Outlook, Trial
from cadsearch.evaluation.results import Holdout, RunnerUp, SweepResult
from cadsearch.legacy import records as legacy
from cadsearch.models.external.trust import Untrusted
from cadsearch.private_folder import private_folder, run_folder, unless_unwritable
from cadsearch.reporting.sentences import data_name, unscored_positives
from cadsearch.search.executor import Executor
from cadsearch.search.fold_store import FoldStore
from cadsearch.search.proposals import Proposer
from cadsearch.search.recorder import Recorder
from cadsearch.search.scheduler import SweepScheduler, TimeLimits
from cadsearch.spec.arguments import Arguments
from cadsearch.spec.options import ComputeOptions, SearchOptions, StoreOptions
from cadsearch.sweeping.building import Builder, Fits
from cadsearch.sweeping.lookup import result_of
from cadsearch.sweeping.plan import Plan
from cadsearch.sweeping.progress import OnProgress, ProgressCounter
from cadsearch.sweeping.publishing import publish_sweep, publish_versions
from cadsearch.sweeping.winners import Measured, Winner, rebuilt, register_winners
from cadsearch.tracking.champion import challenge
from cadsearch.tracking.curves import CurveLog, ProgressMetrics
from cadsearch.tracking.ledger import UTILISATION, Ledger
from cadsearch.tracking.registry import Registry, uri_of
from cadsearch.tracking.store import Store, open_store
from cadsearch.tracking.sweeps import Sweeps

log = logging.getLogger(__name__)


class Session:
    """An open store and an executor, on which sweeps run one after another."""

    def __init__(self, store: Store, executor: Executor) -> None:
        self.store = store
        self.executor = executor
        self.registry = Registry(store)
        self._latest: dict[str, Measured | None] = {}

    def run(
        self, plan: Plan, on_progress: OnProgress | None, *, in_study: bool = False
    ) -> SweepResult:
        """Run the trials that the sweep lacks, and register its model.

        Args:
            in_study: It is one of a comparison's or a validation's sweeps, so trials past the
                budget, from a longer run, take no part.
        """
        with (
            Sweeps(self.store).writing(plan.facts) as ledger,
            ledger.running(),
            self._fold_store(ledger) as folds,
        ):
            builder = self._builder(plan, ledger, folds)
            ended = self._complete_trials(plan, ledger, folds, on_progress)
            trials = [trial for trial in ended if trial.number < plan.budget or not in_study]
            ledger.lease.require_held()
            winners = register_winners(plan, trials, ledger, builder)
            outlook = _outlook(plan, ledger, trials, builder)
            result = self._result(plan, ledger, trials, winners, outlook)
            if len(trials) == len(ended) or not ledger.model_uri:
                ledger.set_model(result, plan.sides.search.roles)
                publish_sweep(ledger, result.model_copy(update={"facts": ledger.facts}))
                if len(ended) >= plan.budget:  # or else a trial that was given up will need its own
                    folds.drop_models(sparing=[n for each in winners for n in each.trials])
            publish_versions(ledger, [each.version for each in winners])
            return result

    def _result(
        self,
        plan: Plan,
        ledger: Ledger,
        trials: list[Trial],
        winners: list[Winner],
        outlook: Outlook | None,
    ) -> SweepResult:
        """The result, once the best of the winners has had its try for the alias."""
        winner, *others = winners
        self._latest = {uri_of(winner.version): winner.measured}
        for warning in unscored_positives(winner.assessment.threshold):
            log.warning(warning)
        runners_up = [
            RunnerUp(
                model_uri=uri_of(x.version),
                trial=x.trial.number,
                holdout_osps=x.assessment.ranking.osps,
            )
            for x in others
        ]
        return SweepResult.extending(
            result_of(ledger, plan.facts, trials, winner.trial, winner.version, winner.assessment),
            challenge(self.registry, winner.version),
            holdout=Holdout.extending(
                winner.assessment.ranking, patients=plan.sides.holdout.by_person.patient_ids
            ),
            runners_up=runners_up,
            outlook=outlook,
        )

    def model_of(self, plan: Plan, result: SweepResult) -> Measured:
        """A result's model. One that holds code is fitted again, which needs no trust."""
        if measured := self._latest.get(result.model_uri):
            return measured
        try:
            version = self.registry.resolve(result.model_uri)
            screener = self.registry.screener(version)
            return Measured(screener, self.registry.outer_models(version, screener))
        except Untrusted:
            ledger = Sweeps(self.store).named(result.sweep)
            trials = [trial for trial in ledger.trials() if trial.number < plan.budget]
            with self._fold_store(ledger) as folds:
                return rebuilt(plan, trials, self._builder(plan, ledger, folds))

    def _builder(self, plan: Plan, ledger: Ledger, folds: FoldStore) -> Builder:
        fits = Fits(plan.context, self.executor, folds)
        keeps = legacy.keeps_costly_members(ledger.facts.versions)
        return Builder(fits, plan.spec, keeps_costly_members=keeps)

    @contextmanager
    def _fold_store(self, ledger: Ledger) -> Iterator[FoldStore]:
        with TemporaryDirectory() as scratch:
            folds = FoldStore(Path(scratch))
            with unless_unwritable("a kill would lose the finished folds of running trials"):
                private_folder(self.store.workspace)
                folds = FoldStore(run_folder(self.store.workspace, ledger.run_id))
            yield folds

    def _complete_trials(
        self, plan: Plan, ledger: Ledger, folds: FoldStore, on_progress: OnProgress | None
    ) -> list[Trial]:
        """All the sweep's trials, after running those that it lacks or is to retry."""
        recorded = ledger.trials(mend=True)
        failed = [each for each in recorded if each.state == "failed" and each.number < plan.budget]
        again = failed if plan.arguments[SearchOptions].retry_failed else []
        numbers = {each.number for each in again}
        kept = [each for each in recorded if each.number not in numbers]
        metrics = ProgressMetrics(ledger, plan.budget)
        metrics.add(kept)
        if _done(plan, kept) == plan.budget:
            return kept
        self.store.require_writable(ledger.run_id, plan.facts.call.command)
        _announce_start(plan, kept)
        proposer = Proposer(plan.space, plan.spec, plan.budget, kept, again, plan.earlier_trials)
        counter = ProgressCounter(kept, plan.budget, plan.spec.objective, on_progress)
        self._search(plan, proposer, ledger, folds, metrics, counter)
        not_retried = [each for each in again if each.number not in proposer.ended]
        metrics.add(not_retried)
        trials = sorted([*proposer.ended.values(), *not_retried], key=lambda trial: trial.number)
        _announce_early_end(plan, trials, ledger)
        return trials

    def _search(
        self,
        plan: Plan,
        proposer: Proposer,
        ledger: Ledger,
        folds: FoldStore,
        metrics: ProgressMetrics,
        counter: ProgressCounter,
    ) -> None:
        limits = TimeLimits(
            search=plan.arguments[SearchOptions].timeout,
            trial=plan.arguments[ComputeOptions].trial_timeout,
            is_stopped=lambda: ledger.lease.is_asked_to_stop,
        )

        def write(batch: list[Trial]) -> None:
            ledger.record(*batch)
            metrics.add(batch)

        def record(trial: Trial) -> None:
            # After a kill, its stored folds would give neither a failure nor curves again.
            recorder.add(trial, at_once=trial.state == "failed" or trial.number in ledger.open_runs)
            counter.count(trial)
            ledger.lease.seconds_left = counter.seconds_left(limits.search)

        curves = CurveLog(ledger)
        by_epochs = plan.epoch_learners
        scheduler = SweepScheduler(
            proposer, folds, record, limits, by_epochs, curves.log, curves.log_points
        )
        with (
            curves.writing() if by_epochs or plan.context.factories else nullcontext(),
            Recorder(write) as recorder,
        ):
            usage = self.executor.run(plan.context, scheduler)
        ledger.log_metrics({UTILISATION: usage.utilisation})


@contextmanager
def open_session(arguments: Arguments, executor: Executor) -> Iterator[Session]:
    with open_store(arguments[StoreOptions], create=True) as store:
        yield Session(store, executor)


def _done(plan: Plan, trials: list[Trial]) -> int:
    """How many of the trials within the budget have ended."""
    return sum(trial.number < plan.budget for trial in trials)


def _announce_start(plan: Plan, trials: list[Trial]) -> None:
    facts = plan.facts
    done = _done(plan, trials)
    start = f"Resuming {facts.name} at {done} of" if done else f"Starting {facts.name}:"
    log.info(f"{start} {plan.budget} trials on {data_name(facts.data, facts.simulated)}.")


def _announce_early_end(plan: Plan, trials: list[Trial], ledger: Ledger) -> None:
    done = _done(plan, trials)
    if done < plan.budget:
        cause = "cadsearch stop" if ledger.lease.is_asked_to_stop else "--timeout"
        log.info(f"{cause} ended the search at {done} of {plan.budget} trials.")


def _outlook(plan: Plan, ledger: Ledger, trials: list[Trial], builder: Builder) -> Outlook | None:
    """The stored outlook, unless the trials have changed since."""
    stored = ledger.outlook
    if stored and stored.trials == len(trials) and not plan.arguments[SearchOptions].retry_failed:
        return stored
    return builder.outlook(trials)
