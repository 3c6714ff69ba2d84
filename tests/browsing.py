"""A real browser, and what it should find behind the links that ``cadsearch ui`` prints."""

import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

needs_chromium = pytest.mark.skipif(not shutil.which("chromium"), reason="chromium is not on PATH")

PATIENCE = 120_000  # milliseconds


@contextmanager
def browser_tab(**context):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        tab = browser.new_page(viewport={"width": 1900, "height": 2000}, **context)
        tab.route(
            lambda url: url.startswith("http") and "//127.0.0.1:" not in url,
            lambda route: route.abort(),
        )
        tab.set_default_timeout(PATIENCE)
        expect.set_options(timeout=PATIENCE)
        yield tab


def shows(tab, link, *texts):
    tab.goto(link)
    for text in texts:
        expect(tab.locator("body")).to_contain_text(text)


def shows_result(tab, link, result):
    outcome = result.outcome
    cleared = f"clears {outcome.cleared_negatives} of {outcome.negatives} negatives"
    shows(tab, link, cleared, f"OSPS is {result.holdout.osps:.3f}", result.model_uri)


def shows_trials(tab, link, trials, column):
    tab.goto(link)
    expect(tab.get_by_role("columnheader", name=column).first).to_be_visible()
    names = tab.locator(".ag-row a", has_text="trial ")
    expect(names).to_have_count(len(trials))
    # A pruned trial has no such figure, and comes last.
    values = {f"trial {x.number}": x.value if x.state == "finished" else -1 for x in trials}
    downwards = sorted(names.all(), key=lambda name: name.bounding_box()["y"])
    assert [values[name.inner_text()] for name in downwards] == sorted(values.values())[::-1]


def shows_charts(tab, link, *axes):
    """A chart has no axes if it has no trial to draw, or is out of sight."""
    tab.goto(link)
    for name in axes:
        expect(tab.locator(".parcoords .dimension", has_text=name).first).to_be_attached()


def follow(tab, title):
    """In this tab, which has MLflow's scripts loaded already."""
    tab.goto(tab.get_by_role("link", name=title, exact=True).first.evaluate("link => link.href"))
