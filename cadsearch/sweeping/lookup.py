"""Finding a sweep, comparison or validation by name, and gathering its result from the store."""

import logging
from contextlib import suppress

from cadsearch.caveats import distinct
from cadsearch.data.audit import ONE_FEATURE, audit_model
from cadsearch.errors import InputError
from cadsearch.evaluation.designs import SweepDesign, design_of
from cadsearch.evaluation.figures import ModelAssessment
from cadsearch.evaluation.records import SweepFacts, Trial, TrialCounts, ranked
from cadsearch.evaluation.results import Comparison, Holdout, Study, SweepResult
from cadsearch.reporting.sentences import unscored_positives
from cadsearch.spec.options import StoreOptions
from cadsearch.tracking import tags
from cadsearch.tracking.champion import Standing
from cadsearch.tracking.ledger import UTILISATION, Ledger
from cadsearch.tracking.lineage import HoldoutUses
from cadsearch.tracking.registry import ModelVersion, Registry, uri_of
from cadsearch.tracking.store import Store, open_store
from cadsearch.tracking.study_runs import Studies, kind_of
from cadsearch.tracking.sweeps import Sweeps

log = logging.getLogger(__name__)

_LEADERS = 10


def find(store: Store, name: str) -> Ledger | tuple[Study, str]:
    """A sweep, or else a study with its run's id."""
    study = Studies(store).study(name)
    try:
        ledger = Sweeps(store).named(name)
    except InputError as error:
        if study:
            return study
        raise InputError(f"{error} No comparison or validation has that name either.") from None
    if study:
        log.warning(
            f"This is the sweep {name!r}. For the {kind_of(study[0])} of that name, run its "
            "command again with another --name, which repeats no trial."
        )
    return ledger


def stored_design(options: StoreOptions, name: str) -> SweepDesign | None:
    """The design of the sweep of that name, if there is a store and it has one."""
    with suppress(InputError), open_store(options) as store:
        return design_of(Sweeps(store).named(name).facts.specification)
    return None


def sweeps_of(store: Store, study: Study) -> list[Ledger]:
    """The study's sweeps that the store still has."""
    parts = study.methods if isinstance(study, Comparison) else study.sites
    names = {each.sweep for each in parts}
    return [ledger for ledger in Sweeps(store).all() if ledger.facts.name in names]


def up_to_date(store: Store, study: Study) -> Study:
    """The study with what its sweeps say now. Their hold-out may have scored more models since."""
    sweeps = sweeps_of(store, study)
    if not (isinstance(study, Comparison) and sweeps):
        return study
    scorings, splits = HoldoutUses(sweeps[0]).counts()
    caveats = distinct(each for sweep in sweeps for each in sweep.facts.caveats)
    caveats += [each for each in study.caveats if each.kind == ONE_FEATURE]
    return Comparison.extending(study, holdout_scorings=scorings, splits=splits, caveats=caveats)


def assessments_of(store: Store, comparison: Comparison) -> dict[str, ModelAssessment]:
    """The assessment of each of the comparison's models, by model URI."""
    registry = Registry(store)
    found = {}
    for each in comparison.methods:
        if each.model_uri:
            version = registry.resolve(each.model_uri)
            if version.tags.get(tags.SWEEP) != each.sweep:
                raise InputError(f"{each.model_uri} has been replaced. Run the comparison again.")
            found[each.model_uri] = registry.assessment(version)
    return found


def stored_result(ledger: Ledger) -> SweepResult:
    """The result that the sweep last gave. The store has no patient's id, so nor has this."""
    trials = ledger.trials()
    if not ledger.model_uri:
        raise InputError(
            f"The sweep {ledger.facts.name!r} has no model to report on yet, after {len(trials)} "
            "trials. Wait for it, or run its command again to finish it. `cadsearch trials` lists "
            "them."
        )
    registry = Registry(ledger.store)
    version = registry.resolve(ledger.model_uri)
    # A deleted model's name and numbers can be used again, so the URI alone proves nothing.
    best = next((x for x in trials if ledger.trial_runs[x.number] == version.run_id), None)
    if best is None:
        raise InputError(
            f"{uri_of(version)} comes from none of the trials of {ledger.facts.name!r}: the "
            "winning trial or its model was deleted in MLflow. Restore it, or run the sweep again."
        )
    return result_of(ledger, ledger.facts, trials, best, version, registry.assessment(version))


def result_of(
    ledger: Ledger,
    facts: SweepFacts,
    trials: list[Trial],
    best: Trial,
    version: ModelVersion,
    assessment: ModelAssessment,
) -> SweepResult:
    standing = Standing.of(version)
    if standing is None:
        raise InputError(f"{uri_of(version)} was registered by no sweep. Run the sweep again.")
    scorings, splits = HoldoutUses(ledger).counts()
    leaning = audit_model(assessment.ranking.auc, assessment.leans_on)
    return SweepResult.extending(
        assessment,
        facts,
        assessment=assessment,
        holdout=Holdout.extending(assessment.ranking, patients=[]),
        model_uri=uri_of(version),
        model_name=version.name,
        facts=facts,
        sweep=facts.name,
        objective=facts.specification.objective,
        nested=bool(facts.specification.nested),
        caveats=[*facts.caveats, *leaning],
        warnings=[*facts.warnings, *map(str, leaning), *unscored_positives(assessment.threshold)],
        needs_trust=any(each.kind == "stored-code" for each in facts.caveats),
        tracking_uri=ledger.store.shown_uri,
        run_id=ledger.run_id,
        history=trials,
        trials=TrialCounts.of(trials),
        chosen_among=standing.trials,
        search_value=standing.figures[0],
        best=best,
        leaderboard=ranked(trials)[:_LEADERS],
        seconds=sum(trial.seconds for trial in trials),
        utilisation=ledger.metrics.get(UTILISATION),
        outlook=ledger.outlook,
        holdout_scorings=scorings,
        splits=splits,
    )
