"""A sweep's report: the result first, then the evidence, then how to get it again."""

from collections import Counter
from dataclasses import replace

from cadsearch.evaluation.records import SweepRecord, Verdict, ranked
from cadsearch.reporting import alarms, holdout_figures, search_figures, sentences, tables
from cadsearch.reporting.canvas import house_style, mark_as_simulated
from cadsearch.reporting.holdout_figures import decision_chart
from cadsearch.reporting.importance import FEWEST_TRIALS, importances
from cadsearch.reporting.optimism import optimism_chart
from cadsearch.reporting.page import (
    Alarm,
    Block,
    Highlights,
    Lead,
    Listing,
    Notice,
    Page,
    Section,
)
from cadsearch.reporting.sentences import counted, figure
from cadsearch.reporting.sweep_sections import (
    better_trials,
    by_kept_columns,
    makeup,
    patients,
    provenance,
    tripod_of_sweep,
)
from cadsearch.reporting.tables import Table
from cadsearch.reporting.timeline import timeline_chart

_LEADERS = 5
_MOST_LEADERBOARD_PARAMETERS = 6


@house_style()
def sweep_page(sweep: SweepRecord, *, has_finished: bool = True, is_brief: bool = False) -> Page:
    """A sweep's report, which holds no patient's id.

    A brief one has all the words, and only the first figures.
    """
    facts, verdict = sweep.facts, sweep.verdict
    whom = sentences.holdout_patients(verdict, facts.simulated)
    evidence = "Out of fold" if verdict.threshold.is_estimate else "On the hold-out"
    groups = by_kept_columns(verdict.breakdowns, with_charts=not is_brief)
    sections = [
        Section("Result", _result(sweep, has_finished)),
        Section(evidence, _evidence(verdict, whom, is_brief)),
        Section("By group", groups),
        Section("The model", makeup(sweep)),
        Section("The search", _search(sweep, whom, is_brief)),
        Section("Patients", patients(facts)),
        Section("Warnings", _warnings(sweep)),
        Section("Reproducing it", provenance(sweep)),
        Section("For a paper", tripod_of_sweep(sweep)),
    ]
    data = facts.data + " (simulated)" * facts.simulated
    subtitle = f"A sweep of {facts.space} on {data} · {sweep.model_uri}"
    page = Page(facts.name, subtitle, sections, is_brief)
    if facts.simulated:
        mark_as_simulated(page.charts)
    return page


def with_hardest(page: Page, patients: Table) -> Page:
    """The same page with patients' ids in it, which must never be logged."""
    caption = (
        "The lowest-scoring positive patients that were assessed. The first one sets OSPS. "
        "Dropping or relabelling patients because of this list voids this report's figures."
    )
    notice = Notice("This file holds patient ids. The copy in MLflow does not.")
    hardest = Section("The hardest patients", [notice, Listing(caption, patients)])
    return replace(page, sections=[page.sections[0], hardest, *page.sections[1:]])


def _result(sweep: SweepRecord, has_finished: bool) -> list[Block]:
    facts, verdict = sweep.facts, sweep.verdict
    notices = sentences.cautions(facts.simulated, len(facts.warnings))
    notices += sentences.unscored_positives(verdict.threshold)
    if not has_finished:
        notices.append(
            "This sweep is still running, or its last run was cut short. The result is that of the "
            "model it had registered by then, and finishing the sweep may replace that model."
        )
    notices += better_trials(sweep)
    version = sentences.which_version(sweep.model_uri, sweep.champion_uri)
    is_champion = sweep.champion_uri == sweep.model_uri
    return [
        *map(Alarm, alarms.of_model(facts.caveats, verdict)),
        *map(Notice, notices + [version] * (not is_champion)),
        Lead(alarms.claim(facts.caveats, verdict)),
        _highlights(verdict),
        sentences.OSPS_EXPLAINED
        + " "
        + sentences.ranking(verdict.assessment, sentences.headline(verdict.threshold)),
        sentences.cut(verdict.threshold, verdict.outcome)
        + " "
        + sentences.promise(verdict.threshold),
        *sentences.choices(verdict.choices),
        "The specificity's interval holds for this threshold only. OSPS has none: other patients "
        "would have another lowest positive, and could give a very different figure.",
        sentences.scorings(
            sweep.holdout_scorings, sweep.splits, is_nested=verdict.threshold.is_estimate
        ),
        *[version] * is_champion,
    ]


def _evidence(verdict: Verdict, whom: str, is_brief: bool) -> list[Block]:
    scores = holdout_figures.score_chart(verdict, whom)
    tolerance = holdout_figures.tolerance_chart(verdict, whom)
    candidates = sentences.candidate_level(verdict.assessment)
    if is_brief:
        return [scores, tolerance, *candidates]
    curves = holdout_figures.curve_chart(verdict, whom)
    return [scores, tolerance, curves, *candidates, decision_chart(verdict, whom)]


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


def _search(sweep: SweepRecord, whom: str, is_brief: bool) -> list[Block]:
    facts, trials, winner = sweep.facts, sweep.trials, sweep.winner
    objective = facts.specification.objective
    states = ", ".join(f"{n:,} {state}" for state, n in Counter(t.state for t in trials).items())
    shown = facts.searched
    if len(shown) > _MOST_LEADERBOARD_PARAMETERS:
        shown = [path for path in shown if path.endswith(".name")]
    summary = f"The sweep ran {counted(len(trials), 'trial')} ({states}). " + (
        sentences.search_figure(objective, winner.value, winner.number, sweep.verdict.ensemble)
    )
    summary = " ".join([summary, *sentences.outlook(sweep.outlook, objective)])
    history = search_figures.history_chart(sweep)
    if facts.specification.nested:
        caption, leaders = "The best trial of each outer fold, in order", sweep.leaders
    else:
        caption, leaders = "The leading trials", ranked(trials)[:_LEADERS]
    caption += ", by their figures over the search folds."
    listing = Listing(caption, tables.leaderboard(leaders, objective, shown))
    if is_brief:
        return [summary, history, listing]
    return [
        summary,
        optimism_chart(sweep, whom),
        history,
        listing,
        *search_figures.parameter_charts(sweep),
        _importances(sweep),
        timeline_chart(trials),
    ]


def _importances(sweep: SweepRecord) -> Block:
    if not sweep.facts.searched:
        return "The space fixes every parameter, so there is none to plot or to rank."
    if found := importances(sweep.trials, sweep.facts.searched):
        return search_figures.importance_chart(found, sweep.facts.specification.objective)
    return (
        f"Parameter importances are left out. They need at least {FEWEST_TRIALS} finished trials, "
        "which differ in their parameters and in their results."
    )


def _warnings(sweep: SweepRecord) -> list[Block]:
    blocks: list[Block] = [*map(Notice, sweep.facts.warnings)]
    blocks = blocks or ["Reading and auditing the data gave no warning."]
    if (remarks := tables.trial_remarks(sweep.trials))[1]:
        blocks.append(Listing("The commonest errors and notes of the trials.", remarks))
    return blocks
