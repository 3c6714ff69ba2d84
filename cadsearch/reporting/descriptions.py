"""Results as paragraphs of Markdown, for the top of a page in MLflow's UI."""

import re
from collections.abc import Mapping, Sequence

from cadsearch.caveats import Caveat
from cadsearch.evaluation.clearing import clearing
from cadsearch.evaluation.records import (
    Comparison,
    Evaluation,
    LoggedEvaluation,
    MethodResult,
    Site,
    SweepRecord,
    Validation,
)
from cadsearch.reporting import alarms, evidence, sentences
from cadsearch.reporting.findings import Rivals, findings, place
from cadsearch.reporting.groups import estimates, site_findings, skipped_sites
from cadsearch.reporting.sentences import figure

Links = Mapping[str, str]  # addresses, by title

_LONGEST_RECORD = 10  # a description is short, and evaluate --out lists them all

# MLflow's dialect also makes links of addresses and @names, and pictures of :words:. It honours a
# backslash before only some of these, and a character reference for all.
_SYNTAX = re.compile(
    r"[\\`*_\[\]<>&!~|#@¨]|:(?=\S)|(?<=www)\.|^[-+=]|(?<=\d)\.(?= )|\.(?=\.)", re.I
)


def of_sweep(sweep: SweepRecord, links: Links) -> list[str]:
    objective, winner = sweep.facts.specification.objective, sweep.winner
    search = sentences.search_figure(objective, winner.value, winner.number, sweep.verdict.ensemble)
    version = sentences.which_version(sweep.model_uri, sweep.champion_uri)
    return [*of_model(sweep, links), text(search), text(version)]


def of_model(sweep: SweepRecord, links: Links) -> list[str]:
    """The paragraphs that describe a sweep's model.

    The most important come first, since MLflow limits a description's length.
    """
    facts, verdict, threshold = sweep.facts, sweep.verdict, sweep.verdict.threshold
    is_nested, cleared = threshold.is_estimate, clearing(verdict.outcome, None, threshold)
    others = [str(each) for each in facts.caveats if each.severity in ("caution", "note")]
    return [
        *(f"**{text(alarm)}**" for alarm in alarms.of_model(facts.caveats, verdict)),
        *[sentences.SIMULATED] * facts.simulated,
        text(alarms.claim(facts.caveats, verdict)),
        text(f"{sentences.cut(threshold, verdict.outcome)} {sentences.promise(threshold)}"),
        *map(text, sentences.unscored_positives(threshold)),
        _linked(links),
        *map(text, evidence.of_clearing(cleared, verdict.outcome)),
        *map(text, evidence.of_baselines(verdict.baselines)),
        text(sentences.ranking(verdict.assessment, sentences.headline(threshold))),
        *(f"**Warning.** {text(warning)}" for warning in others),
        sentences.scorings(sweep.holdout_scorings, sweep.splits, is_nested=is_nested),
    ]


def of_comparison(
    comparison: Comparison, caveats: list[Caveat], links: Links, sweeps: Links
) -> list[str]:
    """The paragraphs that describe a comparison.

    ``sweeps`` has the address of each sweep's run, by its name.
    """
    leaks = alarms.of_sweeps(caveats)
    groups = comparison.by_condition()
    methods = [_method(each, rivals, sweeps) for rivals in groups for each in rivals]
    return [
        *(f"**{text(alarm)}**" for alarm in leaks),
        _linked(links),
        *map(text, findings(comparison)),
        *filter(None, methods),
    ]


def of_validation(validation: Validation, links: Links, sweeps: Links) -> list[str]:
    leaks = alarms.of_sweeps(validation.caveats)
    without = {
        f"Without {site.name}": sweeps[site.sweep]
        for site in validation.sites
        if site.sweep in sweeps
    }
    return [
        *(f"**{text(alarm)}**" for alarm in leaks),
        _linked({**links, **without}),
        *map(text, [*site_findings(validation), *skipped_sites(validation)]),
        *map(_site, validation.sites),
    ]


def of_evaluation(result: Evaluation, model_alarms: list[str], links: Links) -> list[str]:
    threshold, outcome = result.threshold, result.outcome
    said = [
        *[sentences.SIMULATED] * result.simulated,
        f"{sentences.cut(threshold, outcome)} {sentences.promise_kept(threshold, outcome)}",
        *evidence.of_clearing(result.clearing, outcome),
        *([sentences.ranking(result.ranking, "OSPS")] if result.ranking else []),
        *evidence.of_baselines(result.baselines),
        *evidence.of_probabilities(result.probabilities),
    ]
    first = [*model_alarms, *evidence.of_evaluation(result)]
    return [*(f"**{text(alarm)}**" for alarm in first), _linked(links), *map(text, said)]


def of_record(record: Sequence[LoggedEvaluation], pages: Links) -> list[str]:
    """A list of a version's latest evaluations. ``pages`` has each one's address, by its run."""
    return [
        f"- {each.day}, {_linked({each.data: pages[each.run_id]})}: "
        + text(
            f"missed {each.outcome.missed:,} of {each.outcome.positives:,}, specificity "
            f"{figure(each.outcome.specificity)}, AUC {figure(each.auc)}. Promise: "
            f"{'; '.join([each.promise, *each.remarks])}."
        )
        for each in record[: -_LONGEST_RECORD - 1 : -1]
    ]


def text(words: str) -> str:
    """The words, escaped so that Markdown shows a user's names for things as they are."""
    return _SYNTAX.sub(lambda found: f"&#{ord(found[0])};", " ".join(words.split()))


def _linked(links: Links) -> str:
    return " · ".join(f"[{text(title)}]({address})" for title, address in links.items())


def _site(site: Site) -> str:
    figures = [
        f"{name} {sentences.with_interval(value, interval)}."
        for name, (value, interval) in estimates(site).items()
        if value is not None
    ]
    missed = f"Missed {site.outcome.missed:,} of {site.outcome.positives:,}."
    return text(" ".join([f"{site.name}:", missed, *figures]))


def _method(each: MethodResult, rivals: Rivals, sweeps: Links) -> str:
    if not (each.holdout and each.threshold and each.outcome and each.sweep in sweeps):
        return ""
    remarks = ", ".join(filter(None, [sentences.condition(each.condition), place(each, rivals)]))
    sensitivity = "estimated at" if each.threshold.is_estimate else "at least"
    figures = text(
        f"{sentences.headline(each.threshold)} {figure(each.holdout.osps)}, AUC "
        f"{sentences.with_interval(each.holdout.auc, each.holdout.auc_interval)}, specificity "
        f"{figure(each.outcome.specificity)} with a sensitivity {sensitivity} "
        f"{sentences.bound(each.threshold)}."
    )
    name = _linked({each.method: sweeps[str(each.sweep)]}) + f" ({text(remarks)})" * bool(remarks)
    return f"{name}: {figures}"
