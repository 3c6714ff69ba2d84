"""The links that ``cadsearch ui`` prints, and the reports, in one browser on one server."""

import re
import shutil
import signal
from contextlib import chdir, suppress
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest
from playwright.sync_api import expect

import cadsearch
from cadsearch.api.reports import pages_of
from cadsearch.data.writing import write_cohort
from cadsearch.evaluation.records import ranked
from cadsearch.spec.options import StoreOptions
from cadsearch.tracking.pages import model_page, run_page, version_page
from cadsearch.tracking.store import open_store
from tests import browsing
from tests.faults.processes import wait_until
from tests.reporting.records import client_of
from tests.running import Cadsearch, small_cohort
from tests.serving import ended_afterwards

pytestmark = [pytest.mark.slow, browsing.needs_chromium]

MARKUP = "*a* <b>c</b> [d](e) @f :smile: http://g.example"
BRANCHES = """
learner:
  - {name: svm, C: {low: 0.01, high: 1.0}}
  - {name: logistic, variance: {low: 0.3, high: 30.0}}
"""
QUICK = {"data": "clinic.csv", "folds": 2, "in_process": True}


@pytest.fixture(scope="module")
def cli(first, tmp_path_factory):
    folder = shutil.copytree(first, tmp_path_factory.mktemp("ui") / "workspace")
    (folder / "branches.yaml").write_text(BRANCHES)
    with chdir(folder):
        yield Cadsearch(folder)


@pytest.fixture(scope="module")
def printed(cli):
    """The links of the plain sweep, while they are served."""
    with ended_afterwards(cli.start("ui", "first")) as ui:
        yield [ui.stdout.readline().strip() for _ in range(6)][1::2]

        family = psutil.Process(ui.pid).children(recursive=True)
        sockets = [each for member in family for each in member.net_connections()]
        assert {each.laddr.ip for each in sockets if each.status == "LISTEN"} == {"127.0.0.1"}
        ui.send_signal(signal.SIGINT)
        assert ui.wait(60) == 130
        assert not [member for member in family if is_alive(member)]


@pytest.fixture(scope="module")
def tab(printed):
    with browsing.browser_tab() as tab:
        tab.clock.install()
        yield tab


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


def links_of(name, printed):
    with open_store(StoreOptions()) as store:
        return [printed[0].partition("#")[0] + page for page in pages_of(store, name).values()]


def test_a_plain_sweep(tab, printed):
    result = cadsearch.sweep("quick.yaml", "clinic.csv", name="first", trials=4, folds=2)
    browsing.shows_result(tab, printed[0], result)
    browsing.follow(tab, "Report")
    expect(tab.frame_locator("iframe").get_by_alt_text("Search history")).to_be_attached()
    browsing.shows_charts(tab, printed[2], "gamma", "rounds", "depth", "cv_osps")
    tab.goto(printed[0])
    browsing.shows_trials(tab, printed[1], cadsearch.trials("first"), "cv_osps")


def test_back_and_reload_keep_the_columns_and_the_readers_filter_and_order(tab, printed):
    def shows_the_readers_table():
        for column in ("rank", "cv_osps", "weight_in_model", "strategy.gamma"):
            expect(browsing.header(tab, column)).to_be_visible()
        browsing.shows_rows(tab, [f"trial {trial.number}" for trial in all_but_the_best])

    all_but_the_best = ranked(cadsearch.trials("first"))[:0:-1]
    tab.goto("about:blank")
    tab.goto(printed[1])
    browsing.header(tab, "rank").click()
    expect(tab).to_have_url(re.compile("orderByKey=metrics.%60rank%60&orderByAsc=false"))
    search = tab.get_by_test_id("search-box")
    search.fill(f"{search.input_value()} and metrics.rank > 1")
    search.press("Enter")
    shows_the_readers_table()

    tab.locator(".ag-row a", has_text="trial ").first.click()
    expect(tab.get_by_text("About this run")).to_be_visible()
    tab.go_back()
    shows_the_readers_table()
    tab.reload()
    shows_the_readers_table()


def test_the_front_page_leads_to_the_best_model_and_the_assistant_is_off(tab, printed):
    address = printed[0].partition("#")[0]
    tab.goto("about:blank")
    tab.goto(address)
    tab.get_by_role("link", name="clinic", exact=True).first.click()
    expect(tab.locator("body")).to_contain_text("the best is")
    expect(tab.locator(".ag-row").first).to_be_visible()  # and not the page on tracing
    expect(tab.get_by_text("Assistant").locator("visible=true")).to_have_count(0)
    assert tab.request.get(f"{address}ajax-api/3.0/mlflow/assistant/config").status == 403


def test_progress_that_is_opened_before_the_first_trial_ends_refreshes_itself(tab, printed):
    def open_at_the_start(done, budget, best):
        if done == 0:
            tab.goto(links_of(None, printed)[0])
            browsing.shows_points(tab, "trials_done", 0)

    cadsearch.sweep("svm", name="watched", trials=3, on_progress=open_at_the_start, **QUICK)
    browsing.shows_points(tab, "trials_done", 3)
    browsing.shows_points(tab, "each_trial", cadsearch.trials("watched")[-1].value)


def test_a_later_fold_appears_in_a_trials_open_page(tab, printed):
    client = client_of(Path.cwd())
    run_id = client.create_run("1").info.run_id
    client.log_metric(run_id, "fold_0/first_loss", 0.5, step=1)
    tab.goto(printed[0].partition("#")[0] + run_page("1", run_id, "/model-metrics"))
    browsing.shows_points(tab, "first_loss", 0.5)
    client.log_metric(run_id, "fold_1/second_loss", 0.25, step=1)
    browsing.shows_points(tab, "second_loss", 0.25)


def test_a_sweep_that_is_being_extended_is_the_latest_and_its_open_table_sorts_new_trials(
    tab, printed
):
    def look_at_the_last_trial(done, budget, best):
        if done == budget:
            wait_until(lambda: len(cadsearch.trials("extended")) == budget)
            trials = cadsearch.trials("extended")
            assert ranked(trials)[0].number > 0
            assert links_of(None, printed) == links_of("extended", printed)
            browsing.shows_rows(tab, [f"trial {trial.number}" for trial in ranked(trials)])
            looked.append(done)

    looked = []
    options = {**QUICK, "name": "extended", "prune": False}
    cadsearch.sweep("quick.yaml", trials=1, **options)
    cadsearch.sweep("svm", name="since", trials=1, **QUICK)
    assert links_of(None, printed) == links_of("since", printed)
    browsing.shows_trials(
        tab, links_of("extended", printed)[1], cadsearch.trials("extended"), "rank"
    )
    cadsearch.sweep("quick.yaml", trials=4, on_progress=look_at_the_last_trial, **options)
    assert looked


@pytest.mark.parametrize(
    ("space", "options", "axes"),
    [
        ("branches.yaml", {"name": MARKUP, "trials": 8}, ["learner.name", "learner.C", "variance"]),
        ("screen", {"name": "ensemble", "trials": 3}, ["learner.name"]),
        ("svm", {"name": "nested", "trials": 1, "nested": True}, ["learner.C"]),
    ],
    ids=["conditional", "ensemble", "nested"],
)
def test_each_kind_of_sweep(tab, printed, space, options, axes):
    result = cadsearch.sweep(space, **QUICK, **options)
    summary, leaderboard, charts = links_of(result.sweep, printed)
    browsing.shows_charts(tab, charts, *axes)
    browsing.shows_result(tab, summary, result)
    browsing.follow(tab, result.model_uri)
    expect(tab.get_by_role("link", name=f"The sweep {result.sweep}", exact=True)).to_be_attached()
    expect(tab.locator("body")).to_contain_text(f"OSPS is {result.holdout.osps:.3f}")
    column = f"cv_{result.objective}"
    browsing.shows_trials(tab, leaderboard, cadsearch.trials(result.sweep), column)


def test_a_laptop_shows_each_trials_figure_state_and_learner(tab, printed):
    result = cadsearch.sweep("screen", name="ensemble", trials=3, **QUICK)
    best = result.leaderboard[0]
    cells = {
        "metrics.`rank`": "1",
        "metrics.`cv_pauc`": str(best.value)[:6],
        "tags.`state`": "finished",
        "params.`learner.name`": best.params["learner.name"],
    }
    with browsing.screen_of(tab, 1280):
        tab.goto("about:blank")
        tab.goto(links_of("ensemble", printed)[1])
        for column, text in cells.items():
            cell = tab.locator(f".ag-row[row-index='0'] [col-id='{column}']")
            expect(cell).to_contain_text(text)
            expect(cell).to_be_in_viewport(ratio=1)


def test_a_new_champion_leads_to_earlier_evaluations_whose_sites_are_told_apart(tab, printed):
    first = cadsearch.sweep("svm", name="before", model_name="triage", trials=1, **QUICK)
    evaluations = {}
    for seed, site in enumerate(["north", "south"], 1):
        Path(site).mkdir()
        write_cohort(small_cohort(seed), Path(site, "cohort.csv"))
        evaluations[f"{site}/cohort"] = cadsearch.evaluate(first.model_uri, f"{site}/cohort.csv")
    second = cadsearch.sweep("fpt-svm", name="after", model_name="triage", trials=1, **QUICK)
    cadsearch.promote(second.model_uri)

    tab.goto(printed[0].partition("#")[0] + version_page(second.model_uri))
    browsing.follow(tab, "Every version's evaluations")
    expect(tab.locator("body")).to_contain_text(f"{first.model_uri} on other cohorts")
    for title, evaluation in evaluations.items():
        line = tab.get_by_role("listitem").filter(has_text=title)
        expect(line).to_contain_text(f"AUC {evaluation.ranking.auc:.3f}")
        expect(line.get_by_role("link")).to_have_attribute("href", re.compile(evaluation.run_id))


def test_a_validation(tab, printed):
    table = pd.read_csv("clinic.csv")
    table["site"] = np.where(table["patient_id"].factorize()[0] % 2, MARKUP, "south | east")
    options = {**QUICK, "data": table, "trials": 1}
    validation = cadsearch.validate("svm", by="site", name="abroad", **options)
    [findings] = links_of("abroad", printed)
    browsing.shows(tab, findings)
    for site in validation.sites:
        row = tab.get_by_role("listitem").filter(has_text=f"site: {site.name}")
        expect(row).to_contain_text(f"AUC {site.auc:.3f}")


def test_a_comparison_and_its_report_on_a_phone(tab, printed):
    comparison = cadsearch.compare(["svm", "fpt-svm"], name="contest", trials=1, **QUICK)
    findings, methods = links_of("contest", printed)
    browsing.shows(tab, findings)
    for each in comparison.methods:
        expect(tab.locator("td", has_text=f"{each.holdout.auc:.3f} (").first).to_be_attached()
    browsing.shows(tab, methods)
    best_first = sorted(comparison.methods, key=lambda each: -each.search_value)
    browsing.shows_rows(tab, [each.method for each in best_first])
    for each in comparison.methods:
        row = tab.get_by_role("row").filter(has=tab.get_by_text(each.sweep, exact=True))
        expect(row).to_contain_text(str(each.holdout.auc)[:6])

    with browsing.screen_of(tab, 390):
        tab.goto(cadsearch.report("contest").resolve().as_uri())
        fits_a_phone(tab)


def fits_a_phone(tab):
    edges = tab.locator("td").evaluate_all("all => all.map(td => td.getBoundingClientRect().right)")
    assert max(edges) <= 390
    scales = tab.locator("img").evaluate_all("all => all.map(img => img.width / img.naturalWidth)")
    assert min(scales) >= 1


def test_no_page_leads_to_a_deleted_sweep_and_its_own_says_so(tab, printed):
    options = {**QUICK, "seed": 5, "trials": 1}
    kept, gone = cadsearch.compare(["svm", "fpt-svm"], name="pruned", **options).methods
    findings, methods = links_of("pruned", printed)
    bookmark = links_of(gone.sweep, printed)[0]
    cadsearch.delete(gone.sweep, yes=True, champion=True)

    tab.goto("about:blank")
    browsing.shows(tab, findings, "Deleted since these findings: the sweep of fpt-svm.")
    expect(tab.get_by_role("link", name="fpt-svm (deleted)")).to_be_attached()  # a child run
    expect(tab.get_by_role("link", name="fpt-svm", exact=True)).to_have_count(0)
    expect(tab.locator(f"a[href*='{bookmark.partition('#')[2]}']")).to_have_count(0)
    browsing.shows(tab, methods, kept.model_uri, "fpt-svm (deleted)")
    expect(tab.locator(".ag-root")).not_to_contain_text(gone.model_uri)
    browsing.shows(tab, bookmark, "This sweep was deleted.", "Killed")
    expect(tab.locator("a[href*='/versions/']")).to_have_count(0)
    browsing.shows(tab, printed[0].partition("#")[0] + model_page("clinic-fpt-svm"), "Decides")
    expect(tab.locator("body")).not_to_contain_text(gone.sweep)
