"""Reading a search's result: as a report, as each patient's score, or in MLflow's UI."""

import logging
import math
from collections.abc import Callable
from pathlib import Path

import pandas as pd

from cadsearch.api.destinations import REPORT, SCORES, claim_page, write_page
from cadsearch.api.signatures import public
from cadsearch.arrays import NEGATIVE, POSITIVE
from cadsearch.data.cohort import Cohort
from cadsearch.data.column_names import name_key
from cadsearch.data.groups import Grouping, groups_in
from cadsearch.data.identifiers import with_own_ids
from cadsearch.data.layout import TableLayout
from cadsearch.data.loading import Data
from cadsearch.data.writing import write_table
from cadsearch.errors import CadsearchError, InputError
from cadsearch.evaluation.assessment import clearing
from cadsearch.evaluation.holdout import holdout_decisions
from cadsearch.evaluation.results import Comparison, Study, SweepResult
from cadsearch.models.external.trust import trusting
from cadsearch.reporting import patients
from cadsearch.reporting.blocks import Listing
from cadsearch.reporting.html import Page
from cadsearch.screening.pipeline import OuterModels
from cadsearch.screening.screener import Screener
from cadsearch.screening.stops import CLEAR
from cadsearch.spec.arguments import Arguments
from cadsearch.spec.names import model_name_from
from cadsearch.spec.options import EvidenceOptions, ImageOptions, StoreOptions, TrustOptions
from cadsearch.sweeping.lookup import find, stored_result, sweeps_of
from cadsearch.sweeping.publishing import (
    describe_study,
    describe_sweep,
    log_page,
    publish_versions,
    study_page,
)
from cadsearch.sweeping.recovery import had_test_file, left_out, recover, scores_table
from cadsearch.tracking import pages
from cadsearch.tracking.lease import SECONDS_TO_SEEM_DEAD
from cadsearch.tracking.ledger import Ledger
from cadsearch.tracking.pages import RunPage
from cadsearch.tracking.registry import Registry, uri_of
from cadsearch.tracking.store import Store, open_store
from cadsearch.tracking.study_runs import Studies, kind_of
from cadsearch.tracking.sweeps import Sweeps

log = logging.getLogger(__name__)

_LONGEST_STEM = 60  # at four bytes a character, still a legal file name
_LAST_PORT = 65535


@public(StoreOptions, TrustOptions, ImageOptions, TableLayout)
def report(
    name: str,
    *,
    out: str | Path | None = None,
    hardest: int = 0,
    data: Data | None = None,
    prevalence: float | None = None,
    options: Arguments,
) -> Path:
    """Write the report of a sweep, comparison or validation as one HTML file, and log it.

    Args:
        name: That of the sweep, comparison or validation.
        out: The HTML file. By default ``NAME.html``, in the current folder.
        hardest: List this many of the lowest-scoring hold-out positives, in the local file only.
        data: For ``hardest``: the sweep's data, or its test file if it had one.
        prevalence: Say what clearing means where this share of the patients is sick. By default
            it is the sweep's.

    Example:
        cadsearch report first-try --out report.html
    """
    _require_both_or_neither(hardest, data)
    Arguments({"prevalence": prevalence}, EvidenceOptions)  # refuses what is no share
    usual = f"{model_name_from(name)[:_LONGEST_STEM] or 'report'}.html"
    path = claim_page(REPORT, usual if out is None else out)
    with open_store(options[StoreOptions]) as store:
        subject = find(store, name)
        if isinstance(subject, Ledger):
            run_id = subject.run_id
            page, local = _sweep_report(subject, hardest, data, prevalence, options)
        else:
            study, run_id = subject
            if hardest or prevalence:
                flag = "--hardest" if hardest else "--prevalence"
                raise InputError(f"{flag} is for a sweep, and {name!r} is a {kind_of(study)}.")
            page = study_page(store, study)
            local = page
        write_page(local.html(), path)
        try:
            log_page(RunPage(store, run_id), page)
        except (CadsearchError, OSError) as error:
            raise CadsearchError(f"{path} is written, but could not be logged: {error}") from None
    return path


def _require_both_or_neither(hardest: int, data: Data | None) -> None:
    if hardest < 0:
        raise InputError(f"--hardest must be a whole number, 0 or more; got {hardest!r}.")
    if hardest and data is None:
        raise InputError("--hardest needs the sweep's --data, since the store holds no patient id.")
    if data is not None and not hardest:
        raise InputError("--data is only read for --hardest. Add --hardest N, or leave it out.")


def _sweep_report(
    ledger: Ledger, hardest: int, data: Data | None, prevalence: float | None, options: Arguments
) -> tuple[Page, Page]:
    """The page that is logged, and the local one, which may name patients."""
    from cadsearch.reporting.sweep_page import sweep_page, with_champion, with_hardest
    from cadsearch.search.sampling import importances

    sweep = stored_result(ledger)
    if prevalence:
        sweep = SweepResult.extending(
            sweep, clearing=clearing(sweep.outcome, prevalence, sweep.threshold)
        )
    listed = None if data is None else _hardest(ledger.store, sweep, data, options, hardest)
    page = sweep_page(
        sweep,
        has_finished=ledger.status == "FINISHED",
        importances=importances(sweep.history, sweep.facts),
    )
    champion = Registry(ledger.store).champion(sweep.model_name)
    local = with_champion(page, sweep.model_uri, uri_of(champion) if champion else None)
    return page, with_hardest(local, listed) if listed else local


def _hardest(
    store: Store, sweep: SweepResult, data: Data, options: Arguments, count: int
) -> Listing:
    screener, outer = _models(store, sweep, options)
    drawn = recover(sweep.facts, screener.roles, data, options, "holdout")["holdout"]
    counts = left_out(sweep, drawn) == ""
    decisions = holdout_decisions(screener, outer, drawn, counts, sweep.facts.specification)
    _require_same_groups(sweep, drawn, decisions)
    return patients.hardest(decisions, count)


def _require_same_groups(sweep: SweepResult, drawn: Cohort, decisions: pd.DataFrame) -> None:
    """Refuse a hold-out whose groups, which choose the thresholds, no longer give the figures.

    A cohort's fingerprint leaves out the columns that no model learns from.
    """
    column = sweep.threshold.column
    if not sweep.threshold.groups:
        return
    holdout = drawn.select(drawn.is_labelled & (left_out(sweep, drawn) == ""))
    is_sick = holdout.is_counted & (holdout.patient_labels == POSITIVE)
    grouping = Grouping.of(groups_in(holdout, column, sweep.threshold.edges))
    positives = grouping.names[is_sick].value_counts().tolist() if grouping else []
    stored = [each for each in sweep.breakdown if name_key(each.column) == name_key(column)]
    cleared = decisions["label"][decisions["decision"] == CLEAR]
    outcome = sweep.outcome
    if (
        sorted(positives) != sorted(x.outcome.positives for x in stored if x.outcome.positives)
        or (cleared == POSITIVE).sum() != outcome.missed + outcome.later_missed
        or (cleared == NEGATIVE).sum() != outcome.cleared_negatives
    ):
        raise InputError(
            f"The column {column!r}, which chooses each patient's threshold, does not give the "
            f"figures of {sweep.sweep!r}. Give the sweep's own file, or sweep this one."
        )


def _models(
    store: Store, sweep: SweepResult, options: Arguments
) -> tuple[Screener, OuterModels | None]:
    registry = Registry(store)
    version = registry.resolve(sweep.model_uri)
    trust = options[TrustOptions].trust
    screener = registry.screener(version, trust=trust)
    return screener, registry.outer_models(version, screener, trust=trust)


@public(StoreOptions, TrustOptions, ImageOptions, TableLayout)
def scores(
    sweep: str,
    data: Data,
    *,
    test: Data | None = None,
    out: str | Path | None = None,
    options: Arguments,
) -> pd.DataFrame:
    """List a sweep's patients, with their side, fold, kept columns, label, score and decision.

    Search patients are scored out of fold. They chose the model, so their scores flatter it.

    Args:
        sweep: The sweep's name.
        data: The sweep's own. The options that it was read with need not be given again.
        test: The sweep's own, if it had one.
        out: Write the table to this CSV, TSV, .xlsx or Parquet file.

    Example:
        cadsearch scores first-try --data cohort.csv --out scores.csv
    """
    inputs = [data, test, options[TableLayout].labels]
    path = None if out is None else SCORES.claim(out, inputs)
    with open_store(options[StoreOptions]) as store:
        result = stored_result(Sweeps(store).named(sweep))
        screener, outer = _models(store, result, options)
    facts = result.facts
    if had_test_file(facts) != (test is not None):
        advice = "a --test file. Give it too" if test is None else "no --test file. Leave it out"
        raise InputError(f"The sweep {sweep!r} had {advice}.")
    if test is None:
        sides = recover(facts, screener.roles, data, options, "search", "holdout")
    else:
        sides = recover(facts, screener.roles, data, options, "search")
        sides |= recover(facts, screener.roles, test, options.changed(labels=None), "holdout")
    with trusting(options[TrustOptions].trust):
        table = scores_table(result, screener, outer, sides)
    _require_same_groups(result, sides["holdout"], table[table["side"] == "holdout"])
    if path:
        write_table(table, path)
    held_out = [] if test is None else [(test, sides["holdout"])]
    return with_own_ids(table, (data, sides["search"]), *held_out)


@public(StoreOptions)
def ui(
    name: str | None = None,
    *,
    port: int | None = None,
    on_ready: Callable[[dict[str, str], bool], None],
    options: Arguments,
) -> None:
    """Serve MLflow's UI on this machine only, and print links to a result and its trials.

    Args:
        name: A sweep, comparison or validation. By default one that is running, or the latest.
        port: By default 5000, or any that is free.
        on_ready: Called with the links by title, and with whether this process serves them.

    Example:
        cadsearch ui first-try --port 5050
    """
    from cadsearch.tracking.ui_app import serving

    if port is not None and not 1 <= port <= _LAST_PORT:
        raise InputError(f"--port must be from 1 to {_LAST_PORT}; got {port}.")
    with open_store(options[StoreOptions]) as store:
        found = pages_of(store, name)
        if store.uri.startswith("http"):
            on_ready(_links(store.shown_uri, found), False)
            return
        with serving(store, port) as (address, server):
            on_ready(_links(address, found), True)
            raise CadsearchError(f"MLflow's UI ended by itself, with status {server.wait()}.")


def pages_of(store: Store, name: str | None) -> dict[str, str]:
    """The addresses of a result's pages, by title. Without a name, those of the latest."""
    subject = find(store, name) if name else _latest(store)
    if subject is None:
        return {"MLflow": ""}
    try:
        _describe_if_bare(store, subject)
        _renew_view(store, subject)
    except CadsearchError as error:
        log.warning(f"Its pages in MLflow could not be brought up to date. {error}")
    return _sweep_pages(subject) if isinstance(subject, Ledger) else _study_pages(store, *subject)


def _latest(store: Store) -> Ledger | tuple[Study, str] | None:
    """The sweep that is running, or else the sweep, comparison or validation that ended last."""
    sweep = max(reversed(Sweeps(store).all()), key=_end_of, default=None)
    study = Studies(store).latest_study()
    if study is None:
        return sweep
    ended, name = study
    return sweep if sweep and _end_of(sweep) > ended else Studies(store).study(name)


def _end_of(ledger: Ledger) -> float:
    """When a sweep was last at work. While it is extended, its run still has the earlier end."""
    beat = ledger.lease.heartbeat() if ledger.status == "RUNNING" else None
    if beat is None:
        return ledger.ended
    return math.inf if beat.age < SECONDS_TO_SEEM_DEAD else beat.time


def _describe_if_bare(store: Store, subject: Ledger | tuple[Study, str]) -> None:
    """Write the description and the views of a run that has never had them."""
    run_id = subject.run_id if isinstance(subject, Ledger) else subject[1]
    if RunPage(store, run_id).subject():
        return
    if not isinstance(subject, Ledger):
        describe_study(store, *subject)
    elif subject.model_uri:
        describe_sweep(subject, stored_result(subject))
        publish_versions(subject, [Registry(store).resolve(subject.model_uri)])


def _renew_view(store: Store, subject: Ledger | tuple[Study, str]) -> None:
    """Save the view again, since an earlier release may have laid it out."""
    if isinstance(subject, Ledger):
        pages.save_leaderboard_view(subject)
        return
    study, run_id = subject
    if isinstance(study, Comparison):
        pages.save_comparison_view(store, store.experiment_for(study.data), run_id, study.name)


def _sweep_pages(ledger: Ledger) -> dict[str, str]:
    run = (ledger.experiment_id, ledger.run_id)
    is_done = ledger.status == "FINISHED"
    title, page = ("result", pages.run_page) if is_done else ("progress", pages.progress_page)
    found = {
        f"The {title} of {ledger.facts.name}": page(*run),
        "Its trials, by search figures, which are not performance": pages.view_page(*run),
    }
    if ledger.facts.searched:
        found["Their parameters, in parallel coordinates"] = pages.charts_page(*run)
    return found


def _study_pages(store: Store, study: Study, run_id: str) -> dict[str, str]:
    run = (store.experiment_for(study.data), run_id)
    sweeps = sweeps_of(store, study)
    found = {f"The findings of {study.name}": pages.run_page(*run)}
    if sweeps and isinstance(study, Comparison):
        found["Its methods, side by side"] = pages.view_page(*run)
    return found


def _links(server: str, found: dict[str, str]) -> dict[str, str]:
    return {title: f"{server.rstrip('/')}/{page}" for title, page in found.items()}
