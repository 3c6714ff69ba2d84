"""A sweep's report: the result first, then the evidence, then how to get it again."""

from collections import Counter
from dataclasses import replace

from cadsearch.evaluation.records import Dossier, Trial, Verdict, ranked
from cadsearch.reporting import holdout_figures, search_figures, sentences, tables, tripod
from cadsearch.reporting.canvas import house_style, mark_as_simulated
from cadsearch.reporting.cohort_sections import by_kept_columns, patients
from cadsearch.reporting.decision_curve import decision_chart
from cadsearch.reporting.importance import FEWEST_TRIALS, importances
from cadsearch.reporting.optimism import optimism_chart
from cadsearch.reporting.page import (
    Block,
    Command,
    Highlights,
    Lead,
    Listing,
    Notice,
    Page,
    Section,
)
from cadsearch.reporting.sentences import counted, figure
from cadsearch.reporting.tables import Table
from cadsearch.reporting.timeline import timeline_chart

_LEADERS = 5
_MOST_LEADERBOARD_PARAMETERS = 6


@house_style()
def sweep_page(dossier: Dossier, *, has_finished: bool = True) -> Page:
    """Holds no patient's id."""
    facts, verdict = dossier.facts, dossier.verdict
    whom = sentences.holdout_patients(verdict.assessment, facts.simulated)
    evidence: list[Block] = [
        holdout_figures.score_chart(verdict, whom),
        holdout_figures.tolerance_chart(verdict, whom),
        holdout_figures.curve_chart(verdict, whom),
        *sentences.candidate_level(verdict.assessment),
        decision_chart(verdict, whom),
    ]
    sections = [
        Section("Result", _result(dossier, has_finished)),
        Section("On the hold-out", evidence),
        Section("By group", by_kept_columns(verdict.breakdowns)),
        Section("The search", _search(dossier, whom)),
        Section("Patients", patients(facts)),
        Section("Warnings", _warnings(dossier)),
        Section("Reproducing it", _provenance(dossier)),
        Section("For a paper", tripod.of_sweep(dossier)),
    ]
    data = facts.data + " (simulated)" * facts.simulated
    page = Page(facts.name, f"A sweep of {facts.space} on {data} · {dossier.model_uri}", sections)
    if facts.simulated:
        mark_as_simulated(page.charts)
    return page


def with_hardest(page: Page, patients: Table) -> Page:
    """The same page with patients' ids in it, which must never be logged."""
    caption = (
        "The lowest-scoring positive patients of the hold-out. The first one sets OSPS. Dropping "
        "or relabelling patients because of this list voids the hold-out's figures."
    )
    notice = Notice("This file holds patient ids. The copy in MLflow does not.")
    hardest = Section("The hardest patients", [notice, Listing(caption, patients)])
    return replace(page, sections=[page.sections[0], hardest, *page.sections[1:]])


def _result(dossier: Dossier, has_finished: bool) -> list[Block]:
    facts, verdict = dossier.facts, dossier.verdict
    notices = sentences.cautions(facts.simulated, len(facts.warnings))
    notices += sentences.unscored_positives(verdict.threshold)
    if not has_finished:
        notices.append(
            "This sweep is still running, or its last run was cut short. The result is that of the "
            "model it had registered by then, and finishing the sweep may replace that model."
        )
    if (best := ranked(dossier.trials)[0]).number != dossier.winner.number:
        notices.append(
            f"Trial {best.number} searched better than trial {dossier.winner.number}, whose model "
            "this is. It was outside the budget when the model was chosen, or its refit failed."
        )
    return [
        *map(Notice, notices),
        Lead(sentences.plain_result(verdict.threshold, verdict.outcome)),
        _highlights(verdict),
        sentences.OSPS_EXPLAINED
        + " "
        + sentences.ranking(verdict.assessment, sentences.headline(verdict.threshold)),
        sentences.cut(verdict.threshold, verdict.outcome)
        + " "
        + sentences.promise(verdict.threshold),
        "The specificity's interval holds for this threshold only. OSPS has none: other patients "
        "would have another lowest positive, and could give a very different figure.",
        sentences.scorings(dossier.holdout_scorings, dossier.splits),
    ]


def _highlights(verdict: Verdict) -> Highlights:
    assessment, threshold, outcome = verdict.assessment, verdict.threshold, verdict.outcome
    lowest = f"set by the lowest of {counted(assessment.positives, 'positive')}"
    sensitivity = f"{'Estimated' if threshold.is_estimate else 'Promised'} sensitivity"
    confidence = f"at least, with {100 * threshold.confidence:g}% confidence"
    cleared = sentences.interval(outcome.specificity_interval or (0, 1))
    return Highlights(
        [
            (sentences.headline(threshold), figure(assessment.osps), lowest),
            ("Specificity", figure(outcome.specificity), f"at this threshold; {cleared}"),
            (sensitivity, sentences.bound(threshold), confidence),
            ("Patient AUC", figure(assessment.auc), sentences.interval(assessment.auc_interval)),
        ]
    )


def _search(dossier: Dossier, whom: str) -> list[Block]:
    facts, trials, winner = dossier.facts, dossier.trials, dossier.winner
    objective = facts.specification.objective
    states = ", ".join(f"{n:,} {state}" for state, n in Counter(t.state for t in trials).items())
    shown = facts.searched
    if len(shown) > _MOST_LEADERBOARD_PARAMETERS:
        shown = [path for path in shown if path.endswith(".name")]
    leaders = tables.leaderboard(ranked(trials)[:_LEADERS], objective, shown)
    return [
        f"The sweep ran {counted(len(trials), 'trial')} ({states}). "
        + sentences.search_figure(objective, winner.value, winner.number, dossier.verdict.ensemble),
        optimism_chart(dossier, whom),
        search_figures.history_chart(dossier),
        Listing("The leading trials, by their means over the search folds.", leaders),
        *search_figures.parameter_charts(dossier),
        _importances(dossier),
        timeline_chart(trials),
    ]


def _importances(dossier: Dossier) -> Block:
    if not dossier.facts.searched:
        return "The space fixes every parameter, so there is none to plot or to rank."
    if found := importances(dossier.trials, dossier.facts.searched):
        return search_figures.importance_chart(found, dossier.facts.specification.objective)
    return (
        f"Parameter importances are left out. They need at least {FEWEST_TRIALS} finished trials, "
        "which differ in their parameters and in their results."
    )


def _warnings(dossier: Dossier) -> list[Block]:
    blocks: list[Block] = [*map(Notice, dossier.facts.warnings)]
    blocks = blocks or ["Reading and auditing the data gave no warning."]
    if (remarks := tables.trial_remarks(dossier.trials))[1]:
        blocks.append(Listing("The commonest errors and notes of the trials.", remarks))
    return blocks


def _provenance(dossier: Dossier) -> list[Block]:
    facts, spec = dossier.facts, dossier.facts.specification
    versions = ", ".join(f"{library} {version}" for library, version in facts.versions.items())
    won = _trials_that_it_won(dossier)
    is_exact = spec.lag is not None and won[-1].number + 1 == len(won)
    doubt = "Its trials depended on timing (--lag none, or an interruption), and may differ."
    return [
        Command(dossier.model_copy(update={"trials": won}).command),
        *[Notice(doubt)] * (not is_exact),
        f"The data's fingerprints are {spec.search_data} (search) and {spec.holdout_data} "
        f"(hold-out). The sweep began with {versions}.",
        _parameters(dossier),
    ]


def _parameters(dossier: Dossier) -> Listing:
    if not (members := dossier.verdict.ensemble):
        rows = [[path, str(value)] for path, value in dossier.winner.params.items()]
        caption = f"The model's parameters (trial {dossier.winner.number})."
        return Listing(caption, (["Name", "Value"], rows))
    params = {trial.number: trial.params for trial in dossier.trials}
    rows = [
        [
            f"{each.trial}" + f" (fold {each.outer_fold})" * (each.outer_fold is not None),
            figure(each.weight),
            ", ".join(f"{path} {value}" for path, value in params.get(each.trial, {}).items()),
        ]
        for each in members
    ]
    return Listing("The model's members.", (["Trial", "Weight", "Parameters"], rows))


def _trials_that_it_won(dossier: Dossier) -> list[Trial]:
    """Those before the first later trial that is better or missing: that budget gives the model."""
    order, winner = ranked(dossier.trials), dossier.winner.number
    rivals = {trial.number for trial in order[: order.index(dossier.winner)]}
    harmless = {trial.number for trial in dossier.trials} - rivals
    budget = winner + 1
    while budget in harmless:
        budget += 1
    return [trial for trial in dossier.trials if trial.number < budget]
