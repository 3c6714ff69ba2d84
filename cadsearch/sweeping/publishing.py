"""Keeping MLflow's pages in step with the results: descriptions, reports and saved views."""

import logging
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from tempfile import TemporaryDirectory

from cadsearch.evaluation.results import (
    Comparison,
    Evaluation,
    LoggedEvaluation,
    Study,
    SweepResult,
)
from cadsearch.reporting import descriptions
from cadsearch.reporting.blocks import Links
from cadsearch.reporting.descriptions import RankedSweep
from cadsearch.reporting.findings import name_of
from cadsearch.reporting.html import Page
from cadsearch.spec.specification import short_hash
from cadsearch.sweeping.lookup import assessments_of, sweeps_of, up_to_date
from cadsearch.tracking import pages, tags
from cadsearch.tracking.champion import Standing, best_of
from cadsearch.tracking.evaluations import Evaluations
from cadsearch.tracking.ledger import Ledger
from cadsearch.tracking.lineage import origin_of, sweep_of
from cadsearch.tracking.pages import RunPage
from cadsearch.tracking.registry import ModelVersion, Registry, uri_of
from cadsearch.tracking.store import Store
from cadsearch.tracking.study_runs import Studies
from cadsearch.tracking.sweeps import Sweeps

log = logging.getLogger(__name__)

Entrant = tuple[Standing, ModelVersion]

_is_published = ContextVar("is_published", default=True)


@contextmanager
def unpublished() -> Iterator[None]:
    """Draw no pages for the sweeps in the block, whose store nobody will open."""
    token = _is_published.set(False)
    try:
        yield
    finally:
        _is_published.reset(token)


def publish_sweep(ledger: Ledger, result: SweepResult) -> None:
    """Log a sweep's description and brief report, unless they are up to date."""
    if not _is_published.get():
        return

    def brief_report() -> Page:
        describe_sweep(ledger, result)
        from cadsearch.reporting.sweep_page import sweep_page  # loads matplotlib

        return sweep_page(result, is_brief=True)

    # A deleted model's name and numbers can be used again.
    created = Registry(ledger.store).resolve(result.model_uri).creation_timestamp
    subject = [result.model_uri, created, result.trials.to_dict(), result.facts.to_dict()]
    _publish(RunPage(ledger.store, ledger.run_id), subject, brief_report)


def publish_versions(ledger: Ledger, versions: Sequence[ModelVersion]) -> None:
    """Describe those of a sweep's versions that are new, and list them on the cohort's page."""
    if not _is_published.get():
        return
    with _sparing_the_result():
        if new := [version for version in versions if not version.description]:
            describe_experiment(ledger)
            for version in new:
                describe_version(ledger.store, version)


def publish_calibration(store: Store, version: ModelVersion) -> None:
    with _sparing_the_result():
        describe_version(store, version)


def publish_study(store: Store, study: Study, run_id: str) -> None:
    def brief_report() -> Page:
        describe_study(store, study, run_id)
        return study_page(store, study, is_brief=True)

    _publish(RunPage(store, run_id), study.to_dict(), brief_report)


def publish_evaluation(
    store: Store, version: ModelVersion, run_id: str, result: Evaluation
) -> None:
    """Describe an evaluation's run, and add it to the record on its version's page."""
    links = Links({result.model_uri: pages.version_page(result.model_uri)})
    RunPage(store, run_id).describe(descriptions.of_evaluation(result, links))
    describe_version(store, version)


def publish_deletion(ledger: Ledger, models: Collection[str]) -> None:
    """Rewrite the pages that led to a deleted sweep, or to its versions of those models."""
    store = ledger.store
    name = ledger.facts.name
    describe_experiment(ledger)
    for version in Registry(store).versions():
        if version.tags.get(tags.SWEEP) == name:
            describe_version(store, version)
    for model in models:
        describe_model(store, model)
    for study, run_id in Studies(store).studies():
        if name in _titles(study):
            describe_study(store, study, run_id)


def describe_sweep(ledger: Ledger, result: SweepResult) -> None:
    run = ledger.experiment_id, ledger.run_id
    links = {
        result.model_uri: pages.version_page(result.model_uri),
        "Report": pages.report_page(*run),
        "Trials": pages.view_page(*run),
        "Parameters": pages.charts_page(*run),
        "Other sweeps": pages.sweeps_page(ledger.experiment_id),
    }
    run_page = RunPage(ledger.store, ledger.run_id)
    run_page.describe(descriptions.of_sweep(result, Links(links)))
    run_page.link_model(ledger.experiment_id, Registry(ledger.store).resolve(result.model_uri))
    members = {each.trial: each.weight for each in result.ensemble}
    ledger.show_standings(result.history, members or {result.best.number: 1.0})
    pages.save_leaderboard_view(ledger)


def describe_version(store: Store, version: ModelVersion) -> None:
    """Describe a version from what is stored with it, and bring its model's page up to date."""
    links = _sources(store, version)
    links["Every version's evaluations"] = pages.model_page(version.name)
    paragraphs = descriptions.of_version(
        origin_of(store, version),
        Registry(store).assessment(version),
        _evaluations(store, version),
        Links(links),
        simulated=version.tags.get("simulated") == "True",
    )
    describe_model(store, version.name)
    RunPage(store, str(version.run_id)).describe_version(version, paragraphs)


def describe_model(store: Store, name: str) -> None:
    """Describe a registered model: where its latest version came from, and all its evaluations."""
    versions = [each for each in reversed(Registry(store).versions()) if each.name == name]
    ledger = sweep_of(store, versions[0]) if versions else None
    paragraphs = descriptions.of_registered_model(
        ledger.facts if ledger else None,
        versions[0].tags.get(tags.CALIBRATED_ON) if versions else None,
        Links(_sources(store, versions[0]) if versions else {}),
        {uri_of(each): _evaluations(store, each) for each in versions},
    )
    pages.describe_model(store, name, paragraphs)


def _page_of(ledger: Ledger) -> str:
    return pages.run_page(ledger.experiment_id, ledger.run_id)


def _sources(store: Store, version: ModelVersion) -> dict[str, str]:
    """The addresses of what a version came from, by title."""
    links = {}
    ledger = sweep_of(store, version)
    if ledger and store.client.get_run(ledger.run_id).info.lifecycle_stage != "deleted":
        links[f"The sweep {ledger.facts.name}"] = _page_of(ledger)
    if source := version.tags.get(tags.CALIBRATED_FROM):
        links[f"Calibrated from {source}"] = pages.version_page(source)
    return links


def _evaluations(store: Store, version: ModelVersion) -> dict[str, LoggedEvaluation]:
    """A version's evaluations, by the address of each."""
    found = Evaluations(store, version).all()
    if not found:
        return {}
    experiment = store.client.get_run(str(version.run_id)).info.experiment_id
    return {pages.run_page(experiment, each.run_id): each for each in found}


def describe_experiment(ledger: Ledger) -> None:
    """Rank the sweeps in that one's experiment, each by its best version."""
    pages.save_sweeps_view(ledger)
    links = Links({"All sweeps, as a table": pages.sweeps_page(ledger.experiment_id)})
    paragraphs = descriptions.of_experiment(_contests(ledger.store, ledger.experiment_id), links)
    RunPage(ledger.store, ledger.run_id).describe_experiment(ledger.experiment_id, paragraphs)


def _contests(store: Store, experiment_id: str) -> list[list[RankedSweep]]:
    """Lists of the sweeps that can be compared and make one promise, each best first.

    The terms that were used last come first, and among those the list of the best version.
    """
    sweeps = {
        each.facts.name: each
        for each in Sweeps(store).all()
        if each.experiment_id == experiment_id and not each.facts.is_of_validation
    }
    by_terms: dict[str, list[Entrant]] = {}
    for version in Registry(store).versions():
        standing = Standing.of(version)
        if standing and version.tags.get(tags.SWEEP) in sweeps:
            terms = short_hash(standing.terms)
            by_terms[terms] = [*by_terms.pop(terms, []), (standing, version)]
    contests: list[list[RankedSweep]] = []
    for entrants in reversed(by_terms.values()):
        by_promise = defaultdict(list)
        for standing, version in _best_first(entrants):
            by_promise[standing.guarantee].append(
                _ranked(sweeps[standing.source], standing, version)
            )
        contests += by_promise.values()
    return contests


def _best_first(entrants: list[Entrant]) -> Iterator[Entrant]:
    """The best version of each sweep under each promise, in order by the champion's rule."""
    while entrants:
        best = best_of(standing for standing, _ in entrants)
        yield next(each for each in entrants if each[0] is best)
        entrants = [
            (standing, version)
            for standing, version in entrants
            if (standing.source, standing.guarantee) != (best.source, best.guarantee)
        ]


def _ranked(ledger: Ledger, standing: Standing, version: ModelVersion) -> RankedSweep:
    return RankedSweep(
        facts=ledger.facts,
        address=_page_of(ledger),
        model_uri=uri_of(version),
        model_address=pages.version_page(uri_of(version)),
        guarantee=standing.guarantee,
        search_figure=standing.figures[0],
        auc=float(version.tags["holdout_auc"]),
        osps=float(version.tags["holdout_osps"]),
        bound=standing.bound,
    )


def describe_study(store: Store, study: Study, run_id: str) -> None:
    run = store.experiment_for(study.data), run_id
    sweeps = {each.facts.name: _page_of(each) for each in sweeps_of(store, study)}
    links = {"Report": pages.report_page(*run)}
    if isinstance(study, Comparison) and _titles(study):
        Studies(store).list_methods(study, run_id, sweeps)
        pages.save_comparison_view(store, *run, study.name)
        links["Methods side by side"] = pages.view_page(*run)
    parts = {title: sweeps.get(name) for name, title in _titles(study).items()}
    paragraphs = descriptions.of_study(up_to_date(store, study), Links(links), parts)
    RunPage(store, run_id).describe(paragraphs)


def _titles(study: Study) -> dict[str, str]:
    """What the study calls each of its sweeps, by the sweep's name."""
    if isinstance(study, Comparison):
        return {each.sweep: name_of(each) for each in study.methods if each.sweep}
    return {site.sweep: f"Without {site.name}" for site in study.sites}


def study_page(store: Store, study: Study, *, is_brief: bool = False) -> Page:
    from cadsearch.reporting import result_pages  # loads matplotlib

    study = up_to_date(store, study)
    if not isinstance(study, Comparison):
        return result_pages.validation_page(study, is_brief=is_brief)
    facts = [each.facts for each in sweeps_of(store, study)]
    assessments = assessments_of(store, study)
    return result_pages.comparison_page(study, assessments, facts, is_brief=is_brief)


def log_page(run_page: RunPage, page: Page) -> None:
    """Log a page in place of the run's earlier report, and of all its figures."""
    from cadsearch.reporting.result_pages import save_with_images

    with TemporaryDirectory() as scratch:
        save_with_images(page, Path(scratch))
        run_page.remove_report()
        run_page.add_report(Path(scratch))


def _publish(run_page: RunPage, result: object, report: Callable[[], Page]) -> None:
    subject = short_hash(result)
    with _sparing_the_result():
        shown = run_page.subject()
        if shown == subject:
            return
        # A failure from here on must leave no report, rather than an outdated one.
        if shown:
            run_page.set_subject("withdrawn")
        run_page.remove_report()
        log_page(run_page, report())
        run_page.set_subject(subject)


@contextmanager
def _sparing_the_result() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        log.warning(
            "The result is safe, but its report could not be logged to MLflow. The same command "
            f"tries again. The cause: {error}"
        )
