"""A sweep's report: the decision first, then its evidence, and the search in an appendix."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import groupby

from cadsearch.evaluation.designs import HeldOutShare, design_of
from cadsearch.evaluation.records import Trial, ranked
from cadsearch.evaluation.results import SweepResult
from cadsearch.reporting import (
    assessment_charts,
    equations,
    evidence,
    patients,
    search_charts,
    sentences,
    summaries,
    tables,
    tripod,
)
from cadsearch.reporting.blocks import Block, Command, Listing, Notice, Section
from cadsearch.reporting.canvas import house_style
from cadsearch.reporting.html import Page
from cadsearch.reporting.result_pages import by_group, leaning, marked, ranking_title, risks
from cadsearch.reporting.sentences import counted, figure, parameter
from cadsearch.spec.arguments import chosen_in

_TIMING = "Its trials depended on timing (--overlap none, or an interruption), and may differ."
_EARLIER_NESTING = (
    "A nested sweep now shares its trials among the outer folds, so they will differ."
)
_LEADERS = 5
_MOST_LEADERBOARD_PARAMETERS = 6


@house_style()
def sweep_page(
    sweep: SweepResult,
    *,
    has_finished: bool = True,
    is_brief: bool = False,
    importances: Mapping[str, float] = {},
) -> Page:
    """A sweep's report, which holds no patient's id.

    A brief one has all the words, and only the first charts.
    """
    is_estimate = sweep.threshold.is_estimate
    whom = sentences.held_out_patients(
        sweep.ranking, is_estimate=is_estimate, simulated=sweep.simulated
    )
    sections = [
        Section("Result", _result(sweep, has_finished)),
        Section("Warnings", map(Notice, sweep.facts.warnings)),
        Section("Against the baselines", map(evidence.baseline, sweep.baselines)),
        Section("By group", by_group(sweep, is_brief=is_brief)),
        Section(ranking_title(is_estimate), _ranking(sweep, whom, is_brief)),
        Section("Probabilities and net benefit", risks(sweep, whom, is_brief=is_brief)),
        Section("The model", [leaning(sweep.leans_on, is_brief=is_brief)]),
        Section("The equation", equations.written_out(sweep.assessment)),
        Section("Patients", patients.blocks(sweep)),
        Section("Appendix: the search", _search(sweep, whom, is_brief, importances)),
        Section("Appendix: reproducing it", [*_makeup(sweep), *_provenance(sweep)]),
        Section("Appendix: for a paper", [tripod.of_sweep(sweep)]),
    ]
    subtitle = f"A sweep of {sweep.space} on {summaries.data_of(sweep)} · {sweep.model_uri}"
    return marked(Page(sweep.sweep, subtitle, sections, is_brief), simulated=sweep.simulated)


def with_champion(page: Page, model_uri: str, champion_uri: str | None) -> Page:
    """The same page, saying which version is the champion. In MLflow that would go out of date."""
    result, *others = page.sections
    last: Block = f"This describes {model_uri}, which is the champion at the time of writing."
    if champion_uri != model_uri:
        state = f"The champion is {champion_uri}" if champion_uri else "The model has no champion"
        last = Notice(
            f"This describes {model_uri}, which is not the champion. {state} at the time of "
            "writing."
        )
    return replace(page, sections=[Section(result.title, [*result.blocks, last]), *others])


def with_hardest(page: Page, table: Listing) -> Page:
    """The same page with patients' ids in it, which must never be logged."""
    notice = Notice("This file holds patient ids. The copy in MLflow does not.")
    result, warnings, *others = page.sections
    hardest = Section("The hardest patients", [notice, table])
    return replace(page, sections=[result, warnings, hardest, *others])


def _result(sweep: SweepResult, has_finished: bool) -> Iterator[Block]:
    yield from summaries.sweep_decision(sweep)
    yield summaries.in_plain_words(sweep.caveats, sweep)
    if not has_finished:
        yield Notice(
            "This sweep is still running, or its last run was cut short. The result is that of the "
            "model it had registered by then, and finishing the sweep may replace it."
        )
    leader = sweep.leaderboard[0].number
    if leader != sweep.best.number:
        rivals = (
            f"trial {sweep.best.number}, whose model this is. It was outside the budget when the "
            "model was chosen, or its refit failed"
        )
        if sweep.ensemble:
            rivals = "all those that this model was chosen from"
        yield Notice(f"Trial {leader} searched better than {rivals}.")


def _ranking(sweep: SweepResult, whom: str, is_brief: bool) -> Iterator[Block]:
    has_candidates = sweep.facts.has_candidates
    yield (
        f"{sentences.OSPS_EXPLAINED} {evidence.ranking(sweep, summaries.osps_title(sweep))} OSPS "
        "has no interval: other patients would have another lowest positive, and could give a "
        "very different figure."
    )
    yield assessment_charts.score_chart(sweep.assessment, whom)
    yield assessment_charts.tolerance_chart(sweep.assessment, whom)
    if not is_brief:
        yield assessment_charts.curve_chart(sweep.assessment, whom, has_candidates=has_candidates)
    if has_candidates:
        yield evidence.candidate_level(sweep.ranking)


def _search(
    sweep: SweepResult, whom: str, is_brief: bool, importances: Mapping[str, float]
) -> Iterator[Block]:
    ran = f"The sweep ran {counted(sweep.trials.total, 'trial')} ({summaries.trial_counts(sweep)})."
    yield f"{ran} {summaries.search(sweep)}"
    if not is_brief:
        yield search_charts.optimism_chart(sweep, whom)
    yield search_charts.history_chart(sweep)
    yield _leaderboard(sweep)
    yield tables.trial_remarks(sweep.history)
    if not is_brief:
        yield from search_charts.parameter_charts(sweep)
        if importances:
            yield search_charts.importance_chart(importances, sweep)
        yield search_charts.timeline_chart(sweep.history)


def _leaderboard(sweep: SweepResult) -> Listing:
    shown = sweep.searched
    if len(shown) > _MOST_LEADERBOARD_PARAMETERS:
        shown = [path for path in shown if path.endswith(".name")]
    leaders = sweep.leaderboard[:_LEADERS]
    which = "The leading trials"
    if sweep.has_outer_searches:
        leaders = sweep.leaders
        which = "The best trial of each outer fold, in order"
    caption = f"{which}, by their figures over the search folds."
    return tables.leaderboard(leaders, sweep.objective, shown, caption)


def _makeup(sweep: SweepResult) -> Iterator[Block]:
    if sweep.ensemble:
        yield _how_members_are_joined(sweep)
        yield _members(sweep)
    else:
        rows = [[path, str(value)] for path, value in sweep.best.params.items()]
        caption = f"The model's parameters (trial {sweep.best.number})."
        yield Listing(["Name", "Value"], rows, caption)
    rows = [
        [str(fold), ", ".join(f"{each.trial} ({each.weight:.2f})" for each in own)]
        for fold, own in groupby(sweep.assessment.outer_ensembles, lambda each: each.outer_fold)
    ]
    caption = "The models that scored the outer folds."
    yield Listing(["Outer fold", "Trials and their weights"], rows, caption)


def _how_members_are_joined(sweep: SweepResult) -> str:
    if sweep.has_outer_searches:
        return (
            "Each outer fold chose its own model, without seeing its own patients. The registered "
            "model is all of them together."
        )
    is_refitted = sweep.facts.specification.refit
    each = "refitted on all the search patients" if is_refitted else "the mean of its fold models"
    return (
        f"The model is a weighted mean of these trials, each {each}, on the scale of log odds. The "
        "weights were chosen in the search folds."
    )


def _members(sweep: SweepResult) -> Listing:
    trials = {trial.number: trial for trial in sweep.history}
    header = ["Trial", "Weight", "Parameters"]
    rows = [
        [str(each.trial), figure(each.weight), _parameters(trials.get(each.trial)) or each.family]
        for each in sweep.ensemble
    ]
    if sweep.has_outer_searches:
        header.insert(0, "Outer fold")
        rows = [[str(x.outer_fold), *row] for x, row in zip(sweep.ensemble, rows, strict=True)]
    return Listing(header, rows, "The model's members.")


def _parameters(trial: Trial | None) -> str:
    """A trial's parameters in words, such as "strategy sil; learner svm, C 0.5"."""
    words = [
        f"; {step} {value}" if name == "name" else f", {name} {parameter(value)}"
        for path, value in (trial.params if trial else {}).items()
        for step, _, name in [path.partition(".")]
    ]
    return "".join(words)[2:]


def _provenance(sweep: SweepResult) -> Iterator[Block]:
    spec = sweep.facts.specification
    trials = _trials_that_give_it(sweep)
    searches = len(sweep.leaders)
    call = sweep.facts.call.changed(
        **chosen_in(sweep.assessment.guarantee),
        trials=math.ceil(len(trials) / searches),
        timeout=None,
        retry_failed=None,
    )
    design = design_of(spec)
    if isinstance(design, HeldOutShare) and sweep.assessment.guarantee.sensitivity:
        call = call.changed(holdout=design.share)  # which a promise would otherwise do without
    yield Command(call.command)
    if sweep.has_outer_searches:
        yield Notice(_EARLIER_NESTING)
    is_whole = trials[-1].number + 1 == len(trials) and not len(trials) % searches
    if spec.overlap == "none" or not is_whole:
        yield Notice(_TIMING)
    fingerprints = (
        f"fingerprints are {spec.search_data} (search) and {spec.holdout_data} (hold-out)"
    )
    if design.is_cross_fitted:
        fingerprints = f"fingerprint is {spec.search_data}"
    versions = ", ".join(f"{name} {version}" for name, version in sweep.facts.versions.items())
    yield f"The data's {fingerprints}. The sweep began with {versions}."


def _trials_that_give_it(sweep: SweepResult) -> Sequence[Trial]:
    """The trials that a command must run to give the same model again.

    For one trial's model, they are those before the first later trial that is better or missing.
    """
    if sweep.ensemble:
        return sweep.candidates
    order = ranked(sweep.history)
    rivals = {trial.number for trial in order[: order.index(sweep.best)]}
    harmless = {trial.number for trial in sweep.history} - rivals
    budget = sweep.best.number + 1
    while budget in harmless:
        budget += 1
    return [trial for trial in sweep.history if trial.number < budget]
