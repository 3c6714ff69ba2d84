"""Carrying out plans on one store and one executor."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial

from cadsearch.arrays import Floats
from cadsearch.environment import environment
from cadsearch.evaluation.records import Trial, ranked
from cadsearch.models.external.trust import Untrusted
from cadsearch.reporting.sentences import unscored_positives
from cadsearch.screening.screener import Screener
from cadsearch.search.executor import open_executor
from cadsearch.search.nesting import Searches
from cadsearch.search.schedule import Schedule
from cadsearch.spec.arguments import Arguments
from cadsearch.spec.options import ComputeOptions, SearchOptions, StoreOptions
from cadsearch.tracking.champion import challenge
from cadsearch.tracking.ledger import Ledger
from cadsearch.tracking.looks import Looks
from cadsearch.tracking.pulse import Pulse
from cadsearch.tracking.registry import Registry, uri_of
from cadsearch.tracking.store import open_store
from cadsearch.tracking.sweeps import Sweeps
from cadsearch.workflows.publishing import publish_sweep
from cadsearch.workflows.results import Holdout, RunnerUp, SweepResult, count_trials
from cadsearch.workflows.sweeping.building import Builder
from cadsearch.workflows.sweeping.plan import Plan
from cadsearch.workflows.sweeping.progress import OnProgress, Tally
from cadsearch.workflows.sweeping.rehearsal import rehearse
from cadsearch.workflows.sweeping.winners import Winner, rebuilt, register_winners

log = logging.getLogger(__name__)

_UTILISATION = "worker_utilisation"


class Session:
    def __init__(self, arguments: Arguments, resources: ExitStack) -> None:
        self.executor = resources.enter_context(open_executor(arguments[ComputeOptions]))
        self.store = resources.enter_context(open_store(arguments[StoreOptions], create=True))
        self.registry = Registry(self.store)
        self._latest: dict[str, Screener | None] = {}

    def conduct(
        self, plan: Plan, on_progress: OnProgress | None, *, only_budget: bool = False
    ) -> SweepResult:
        """With ``only_budget``, trials past the budget, from a longer run, take no part."""
        plan = replace(plan, facts=Sweeps(self.store).carried_over(plan.facts))
        if plan.arguments[ComputeOptions].gpus_per_trial:
            for warning in rehearse(plan.space, plan.brief, self.executor):
                log.warning(warning)
        with Sweeps(self.store).writing(plan.facts) as ledger, ledger.running():
            builder = Builder(plan.brief, self.executor)
            pulse = Pulse(ledger, plan.budget)
            ended = self._complete_trials(plan, ledger, builder, pulse, on_progress)
            pulse.write(ended)
            trials = [trial for trial in ended if trial.number < plan.budget or not only_budget]
            winners = register_winners(plan, trials, ledger, builder)
            self._latest = {uri_of(winners[0].version): winners[0].screener}
            objection = challenge(self.registry, winners[0].version)
            if len(trials) == len(ended) or not ledger.model_uri:
                ledger.set_model(uri_of(winners[0].version), winners[0].verdict.ensemble)
                ledger.log_metrics(_headline(winners[0]))
                publish_sweep(ledger, ended, [winner.version for winner in winners])
            for warning in unscored_positives(winners[0].verdict.threshold):
                log.warning(warning)
            return _result(plan, ledger, trials, winners, objection)

    def screener_of(self, plan: Plan, result: SweepResult) -> Screener:
        """A model that holds code is fitted again from the user's own, which needs no trust."""
        if screener := self._latest.get(result.model_uri):
            return screener
        try:
            return self.registry.screener(self.registry.resolve(result.model_uri))
        except Untrusted:
            ended = Sweeps(self.store).named(result.sweep).trials()
            trials = [trial for trial in ended if trial.number < plan.budget]
            return rebuilt(plan, trials, Builder(plan.brief, self.executor))

    def _complete_trials(
        self,
        plan: Plan,
        ledger: Ledger,
        builder: Builder,
        pulse: Pulse,
        on_progress: OnProgress | None,
    ) -> list[Trial]:
        trials = ledger.trials(mend=True)
        done = sum(trial.number < plan.budget for trial in trials)
        if done == plan.budget:
            return trials
        simulated = " (simulated)" if plan.facts.simulated else ""
        start = (
            f"Resuming {plan.facts.name} at {done} of" if done else f"Starting {plan.facts.name}:"
        )
        log.info(f"{start} {plan.budget} trials on {plan.facts.data}{simulated}.")
        tally = Tally(trials, plan.budget, plan.spec.objective, on_progress)
        pulse.beat(trials)

        def record(trial: Trial, scores: list[Floats] | None) -> None:
            ledger.record(trial)
            trials.append(trial)
            pulse.beat(trials)
            tally.count(trial)
            if scores:
                builder.keep(trial, scores, trials)

        searches = Searches(plan.space, plan.spec, plan.budget, trials)
        reserve = partial(builder.seconds_to_build, trials) if plan.spec.ensemble else None
        schedule = Schedule(searches, record, plan.arguments[SearchOptions].timeout, reserve)
        usage = self.executor.search(plan.brief, schedule)
        ledger.log_metrics({_UTILISATION: usage.utilisation})
        if (done := sum(trial.number < plan.budget for trial in trials)) < plan.budget:
            log.info(f"--timeout ended the search at {done} of {plan.budget} trials.")
        return sorted(trials, key=lambda trial: trial.number)


@contextmanager
def open_session(arguments: Arguments) -> Iterator[Session]:
    with environment({}), ExitStack() as resources:
        yield Session(arguments, resources)


def _headline(winner: Winner) -> dict[str, float]:
    assessment = winner.verdict.assessment
    return {
        "holdout_osps": assessment.osps,
        "holdout_auc": assessment.auc,
        "sensitivity_bound": winner.verdict.threshold.sensitivity_bound,
        "best_trial": winner.trial.number,
    }


def _result(
    plan: Plan, ledger: Ledger, trials: list[Trial], winners: list[Winner], objection: str | None
) -> SweepResult:
    (winner, *others), facts = winners, plan.facts
    verdict = winner.verdict
    return SweepResult(
        sweep=facts.name,
        space=facts.space,
        data=facts.data,
        simulated=facts.simulated,
        objective=plan.spec.objective,
        searched=facts.searched,
        tracking_uri=ledger.store.shown_uri,
        run_id=ledger.run_id,
        trials=count_trials(trials),
        best=winner.trial,
        leaderboard=ranked(trials)[:10],
        holdout=Holdout(**dict(verdict.assessment), patients=plan.sides.holdout.patient_ids),
        threshold=verdict.threshold,
        outcome=verdict.outcome,
        model_name=plan.model_name,
        model_uri=uri_of(winner.version),
        not_champion_because=objection,
        runners_up=[
            RunnerUp(
                model_uri=uri_of(other.version),
                trial=other.trial.number,
                holdout_osps=other.verdict.assessment.osps,
            )
            for other in others
        ],
        holdout_scorings=Looks(ledger).scorings(),
        splits=Looks(ledger).splits(),
        seconds=sum(trial.seconds for trial in trials),
        utilisation=ledger.metrics.get(_UTILISATION),
        warnings=[*facts.warnings, *unscored_positives(verdict.threshold)],
        ensemble=verdict.ensemble,
    )
