"""What a sweep's model is made of, and the command that makes it again."""

from collections.abc import Iterator

from cadsearch.evaluation.records import Dossier, Trial, ranked
from cadsearch.reporting.page import Block, Command, Listing, Notice
from cadsearch.reporting.sentences import figure, parameter


def makeup(dossier: Dossier) -> list[Block]:
    members, winner = dossier.verdict.ensemble, dossier.winner
    if not members:
        params = [[path, str(value)] for path, value in winner.params.items()]
        caption = f"The model's parameters (trial {winner.number})."
        return [Listing(caption, (["Name", "Value"], params))]
    is_nested = dossier.verdict.threshold.is_estimate
    trials = {trial.number: trial for trial in dossier.trials}
    rows = [
        [
            *[str(each.outer_fold)] * is_nested,
            str(each.trial),
            figure(each.weight),
            _parameters(trials.get(each.trial)) or each.family,
        ]
        for each in members
    ]
    if is_nested:
        said = (
            "Each outer fold chose its own model, without seeing its own patients. The registered "
            "model is all of them: a new patient's score is the share of the positives who score "
            "no higher, each under the model that left that positive out."
        )
    else:
        said = (
            "The model is a weighted mean of these trials, each refitted on all the search "
            "patients, on a common log-odds scale. The weights were chosen in the search folds."
        )
    header = [*["Outer fold"] * is_nested, "Trial", "Weight", "Parameters"]
    return [said, Listing("The model's members.", (header, rows))]


def provenance(dossier: Dossier) -> list[Block]:
    facts, spec = dossier.facts, dossier.facts.specification
    versions = ", ".join(f"{library} {version}" for library, version in facts.versions.items())
    trials = _trials_that_give_it(dossier)
    is_whole = trials[-1].number + 1 == len(trials) and not len(trials) % (spec.nested or 1)
    doubt = "Its trials depended on timing (--lag none, or an interruption), and may differ."
    fingerprints = (
        f"fingerprints are {spec.search_data} (search) and {spec.holdout_data} (hold-out)"
    )
    return [
        Command(dossier.model_copy(update={"trials": trials}).command),
        *[Notice(doubt)] * (spec.lag is None or not is_whole),
        f"The data's {f'fingerprint is {spec.search_data}' if spec.nested else fingerprints}. "
        f"The sweep began with {versions}.",
    ]


def better_trials(dossier: Dossier) -> Iterator[str]:
    """A notice, if the best trial is not the one that the model is built around."""
    best, winner = ranked(dossier.trials)[0].number, dossier.winner.number
    if best == winner:
        return
    if dossier.verdict.ensemble:
        yield f"Trial {best} searched better than all those that this model was chosen from."
    else:
        yield (
            f"Trial {best} searched better than trial {winner}, whose model this is. It was "
            "outside the budget when the model was chosen, or its refit failed."
        )


def _parameters(trial: Trial | None) -> str:
    """Such as: strategy sil; learner svm, C 0.5."""
    words = [
        f"; {step} {value}" if name == "name" else f", {name} {parameter(value)}"
        for path, value in (trial.params if trial else {}).items()
        for step, _, name in [path.partition(".")]
    ]
    return "".join(words)[2:]


def _trials_that_give_it(dossier: Dossier) -> list[Trial]:
    """For one trial's model, those before the first later trial that is better or missing."""
    if dossier.verdict.ensemble:
        return dossier.candidates
    order, winner = ranked(dossier.trials), dossier.winner.number
    rivals = {trial.number for trial in order[: order.index(dossier.winner)]}
    harmless = {trial.number for trial in dossier.trials} - rivals
    budget = winner + 1
    while budget in harmless:
        budget += 1
    return [trial for trial in dossier.trials if trial.number < budget]
