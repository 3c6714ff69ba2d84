"""Running a comparison's sweeps on one runtime, and setting their results side by side."""

from collections.abc import Sequence
from dataclasses import dataclass

from cadsearch.arrays import POSITIVE, Floats
from cadsearch.errors import NoUsableTrial
from cadsearch.evaluation.holdout import screen_holdout
from cadsearch.evaluation.records import Comparison, Contestant, Splits
from cadsearch.metrics.intervals import percentile_interval, resampled_aucs
from cadsearch.tracking.champion import standing_of
from cadsearch.tracking.side_runs import SideRuns
from cadsearch.workflows.publishing import publish_study
from cadsearch.workflows.results import SweepResult
from cadsearch.workflows.sweeping.plan import Heat
from cadsearch.workflows.sweeping.progress import OnProgress, as_part
from cadsearch.workflows.sweeping.session import Session, open_session


@dataclass(frozen=True)
class _Finish:
    """``aucs`` are over resamples of the hold-out that all methods share."""

    contestant: Contestant
    result: SweepResult | None = None
    aucs: Floats | None = None
    standing: tuple[float, float] = (0.0, 0.0)


def hold_contest(
    name: str, heats: Sequence[Heat], command: str, on_progress: OnProgress | None
) -> Comparison:
    plans = [heat.plan for heat in heats if heat.plan]
    first, total, before = plans[0], sum(plan.budget for plan in plans), 0
    finishes = []
    with open_session(first.arguments) as session:
        for heat in heats:
            finishes.append(_run(heat, session, as_part(on_progress, heat.method, before, total)))
            before += heat.plan.budget if heat.plan else 0
        results = [finish.result for finish in finishes if finish.result]
        comparison = Comparison(
            name=name,
            data=first.facts.data,
            simulated=first.facts.simulated,
            objective=first.spec.objective,
            methods=[_placed(finish, finishes) for finish in finishes],
            holdout_scorings=results[-1].holdout_scorings if results else 0,
            splits=results[-1].splits if results else Splits(),
            command=command,
        )
        publish_study(session.store, comparison, SideRuns(session.store).save(comparison))
    return comparison


def _run(heat: Heat, session: Session, on_progress: OnProgress | None) -> _Finish:
    entrant = Contestant(method=heat.method, condition=heat.condition, reason=heat.reason)
    if heat.plan is None:
        return _Finish(entrant)
    try:
        result = session.conduct(heat.plan, on_progress, only_budget=True)
    except NoUsableTrial as error:
        return _Finish(entrant.model_copy(update={"reason": str(error), "failed": True}))
    # Stored scores are sorted to hide whose they are, so pairing needs them computed again.
    holdout, registry = heat.plan.sides.holdout, session.registry
    version = registry.resolve(result.model_uri)
    scorer = session.screener_of(heat.plan, result).scorer
    scores = screen_holdout(scorer, heat.plan.sides.search, holdout, heat.plan.spec).patients
    figures = {
        "sweep": result.sweep,
        "model_uri": result.model_uri,
        "trials": sum(count for _, count in result.trials),
        "search_value": standing_of(version)[0] if result.ensemble else result.best.value,
        "search_osps": result.best.mean("osps"),
        "holdout": result.holdout.without_ids(),
        "threshold": result.threshold,
        "outcome": result.outcome,
        "not_champion_because": result.not_champion_because,
        "seconds": result.seconds,
    }
    aucs = resampled_aucs(holdout.patient_labels == POSITIVE, scores)
    return _Finish(entrant.model_copy(update=figures), result, aucs, standing_of(version))


def _placed(finish: _Finish, finishes: list[_Finish]) -> Contestant:
    if finish.aucs is None:
        return finish.contestant
    rivals = [
        (rival.standing, rival.aucs)
        for rival in finishes
        if rival.result
        and rival.aucs is not None
        and rival.contestant.condition == finish.contestant.condition
    ]
    _, winners_aucs = max(rivals, key=lambda rival: rival[0])
    if winners_aucs is finish.aucs:
        return finish.contestant.model_copy(update={"is_winner": True})
    gap = percentile_interval(winners_aucs - finish.aucs, comparisons=len(rivals) - 1)
    return finish.contestant.model_copy(update={"auc_gap": gap})
