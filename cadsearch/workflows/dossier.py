"""Gathering what the store knows about a sweep that has a model."""

from cadsearch.errors import InputError
from cadsearch.evaluation.records import Dossier, Trial
from cadsearch.tracking import tags
from cadsearch.tracking.ledger import Ledger
from cadsearch.tracking.looks import Looks
from cadsearch.tracking.registry import ModelVersion, Registry, uri_of


def dossier_of(ledger: Ledger) -> Dossier:
    facts, trials, registry = ledger.facts, ledger.trials(), Registry(ledger.store)
    if not ledger.model_uri:
        raise InputError(
            f"The sweep {facts.name!r} has no model to report on yet, after {len(trials)} trials. "
            "Wait for it, or run its command again to finish it. `cadsearch trials` lists them."
        )
    return dossier_of_version(ledger, trials, registry.resolve(ledger.model_uri))


def dossier_of_version(ledger: Ledger, trials: list[Trial], version: ModelVersion) -> Dossier:
    facts, registry = ledger.facts, Registry(ledger.store)
    # A deleted model's name and numbers can be used again, so the URI alone proves nothing.
    winners = [trial for trial in trials if ledger.trial_runs[trial.number] == version.run_id]
    if not winners:
        raise InputError(
            f"{uri_of(version)} comes from none of the trials of {facts.name!r}: the winning "
            "trial or its model was deleted in MLflow. Restore it, or run the sweep again."
        )
    champion = registry.champion(version.name)
    return Dossier(
        facts=facts,
        trials=trials,
        winner=winners[0],
        verdict=registry.verdict(version),
        model_uri=uri_of(version),
        holdout_scorings=Looks(ledger).scorings(),
        splits=Looks(ledger).splits(),
        champion_uri=uri_of(champion) if champion else None,
        chosen_among=int(version.tags.get(tags.CHOSEN_AMONG, 0)),
    )
