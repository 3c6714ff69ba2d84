"""The paragraphs at the top of each page in MLflow's UI.

The most important come first, since MLflow folds a description and limits its length.
"""

from collections.abc import Mapping, Sequence
from itertools import takewhile
from typing import NamedTuple

from cadsearch.evaluation.designs import design_of
from cadsearch.evaluation.figures import ModelAssessment
from cadsearch.evaluation.records import Origin, SweepFacts
from cadsearch.evaluation.results import Evaluation, LoggedEvaluation, Study, SweepResult
from cadsearch.reporting import evidence, sentences, summaries
from cadsearch.reporting.blocks import Alarm, Block, Highlight, Highlights, Links, Listing, Notice
from cadsearch.reporting.markdown import escaped_for_mlflow, for_mlflow, link
from cadsearch.reporting.sentences import data_name, figure
from cadsearch.spec.objective import objective_title
from cadsearch.spec.options import ThresholdOptions

_LONGEST_LIST = 10  # a description is short, and evaluate --out lists all evaluations


def of_sweep(result: SweepResult, links: Links) -> list[str]:
    blocks = [
        *summaries.sweep_decision(result),
        *summaries.lesser_caveats(result.facts.caveats),
        *summaries.sweep_evidence(result),
        summaries.search(result),
    ]
    return _with_links(blocks, links, simulated=result.simulated)


def of_evaluation(result: Evaluation, links: Links) -> list[str]:
    warnings = [Notice(text) for text in result.warnings if text not in result.alarms]
    blocks = [*summaries.evaluation_decision(result), *warnings, *evidence.blocks(result)]
    return _with_links(blocks, links, simulated=result.simulated)


def of_study(study: Study, links: Links, sweeps: Mapping[str, str | None]) -> list[str]:
    """A comparison or a validation. Its tables follow its findings, since they may not fit.

    ``sweeps`` has the address of each by its title, or None for one that was deleted.
    """
    blocks = summaries.summary(study).blocks
    words: list[Block] = [block for block in blocks if not isinstance(block, Listing)]
    tables = [block for block in blocks if isinstance(block, Listing)]
    if deleted := [title for title, address in sweeps.items() if address is None]:
        words.insert(0, Alarm(f"Deleted since these findings: the sweep of {', '.join(deleted)}."))
    to_sweeps = Links({title: address for title, address in sweeps.items() if address})
    return _with_links([*words, to_sweeps, *tables], links, simulated=study.simulated)


def of_version(
    origin: Origin,
    assessment: ModelAssessment,
    record: Mapping[str, LoggedEvaluation],
    links: Links,
    *,
    simulated: bool,
) -> list[str]:
    """A model version, with its ``record`` of evaluations by the address of each."""
    decision = summaries.model_decision(origin, assessment, simulated=simulated)
    found = _with_links([*decision], links, simulated=simulated)
    found += _record("Its record on other cohorts", record)
    caveats = summaries.lesser_caveats(origin.training.caveats if origin.training else [])
    osps = summaries.osps_title(assessment, origin)
    return found + for_mlflow([*caveats, *evidence.blocks(assessment, osps)])


def _record(title: str, record: Mapping[str, LoggedEvaluation]) -> list[str]:
    """The latest evaluations under a title, if there are any."""
    if not record:
        return []
    latest = list(record.items())[::-1][:_LONGEST_LIST]
    lines = [_evaluation(address, each) for address, each in latest]
    return [f"**{escaped_for_mlflow(title)}**", "\n".join(lines)]


def _evaluation(address: str, found: LoggedEvaluation) -> str:
    outcome = found.outcome
    figures = (
        f"missed {sentences.missed(outcome)}, specificity {figure(outcome.specificity)}, "
        f"AUC {figure(found.auc)}. Promise: {'; '.join([found.promise, *found.remarks])}."
    )
    return f"- {found.day}, {link(found.data, address)}: {escaped_for_mlflow(figures)}"


def _with_links(blocks: list[Block], links: Links, *, simulated: bool) -> list[str]:
    """The paragraphs, which open with the few lines that MLflow shows while it folds the rest."""
    opening = list(takewhile(lambda block: isinstance(block, Alarm | Highlights), blocks))
    rest = blocks[len(opening) :]
    if simulated and opening and isinstance(opening[-1], Highlights):
        opening[-1] = Highlights([Highlight("Data", "simulated", ""), *opening[-1].items])
    return for_mlflow([*opening, links, *rest])


def of_registered_model(
    sweep: SweepFacts | None,
    site: str | None,
    links: Links,
    records: Mapping[str, Mapping[str, LoggedEvaluation]],
) -> list[str]:
    """A registered model, with the ``records`` of its versions' evaluations, by model URI.

    Its latest version came from the ``sweep``, and may have been calibrated at a ``site``.
    """
    what = "Decides between review and clear."
    if sweep:
        what += f" A sweep searched {sweep.space} on {data_name(sweep.data, sweep.simulated)}."
    if site:
        what += f" Its threshold was set on {site}."
    champion = (
        "The alias champion marks the best of this model's own versions, and not the best model of "
        "its cohort. Each version's page gives its threshold and its result."
    )
    found = for_mlflow([what, champion, links])
    for model_uri, record in records.items():
        found += _record(f"{model_uri} on other cohorts", record)
    return found


class RankedSweep(NamedTuple):
    """A sweep's best version, as the cohort's page lists it."""

    facts: SweepFacts
    address: str
    model_uri: str
    model_address: str
    guarantee: ThresholdOptions
    search_figure: float
    auc: float
    osps: float
    bound: float


def of_experiment(contests: Sequence[Sequence[RankedSweep]], links: Links) -> list[str]:
    """A cohort's page. Each contest has the sweeps that can be compared, best first."""
    lists = [
        "\n".join([_contest_title(rivals[0]), *map(_ranked_sweep, rivals[:_LONGEST_LIST])])
        for rivals in contests
    ]
    caution = "Search figures rank sweeps, and are not performance. Never choose by hold-out ones."
    return [*lists[:1], *for_mlflow([links, caution]), *lists[1:]]


def _contest_title(best: RankedSweep) -> str:
    """The one line that MLflow shows before the description is unfolded."""
    facts = best.facts
    title = (
        f"By search {objective_title(facts.specification.objective)}, on "
        f"{facts.counts['search']['patients']:,} patients of "
        f"{data_name(facts.data, facts.simulated)}"
    )
    if best.guarantee.sensitivity:
        title += f", at a sensitivity of {best.guarantee.sensitivity:g}"
    if best.guarantee.confidence != ThresholdOptions().confidence:
        title += f", with {100 * best.guarantee.confidence:g}% confidence"
    if best.guarantee.promise_by:
        title += f", for each {best.guarantee.promise_by}"
    sweep = link(facts.name, best.address)
    model = link(best.model_uri, best.model_address)
    return f"{escaped_for_mlflow(title)}, the best is {sweep}, with {model}."


def _ranked_sweep(each: RankedSweep) -> str:
    side = sentences.side(design_of(each.facts.specification).is_cross_fitted)
    line = (
        f"1. {link(each.facts.name, each.address)}: {figure(each.search_figure)}. "
        f"{link(each.model_uri, each.model_address)}. {side} AUC {figure(each.auc)}, OSPS "
        f"{figure(each.osps)}, sensitivity at least {sentences.per_cent(each.bound)}."
    )
    return f"{line} **It may be void.**" if summaries.leak_alarms(each.facts.caveats) else line
