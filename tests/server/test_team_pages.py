import pytest
from playwright.sync_api import expect

import cadsearch
from tests import browsing
from tests.running import write_quick_inputs
from tests.server.servers import PASSWORDS

pytestmark = [pytest.mark.slow, browsing.needs_chromium]


def test_the_links_show_a_colleagues_extension_and_no_older_figure(server, cli, caplog):
    def sweep_as(user, trials):
        options = {"trials": trials, "name": "shared", "tracking_uri": server.uri_of(user)}
        return cadsearch.sweep("svm", cli.folder / "clinic.csv", in_process=True, **options)

    write_quick_inputs(cli.folder)
    server.start()
    server.add_user("first")
    server.add_user("second")
    sweep_as("first", 1)
    [logged] = server.artifacts.glob("*/*/artifacts/report")
    (logged / "importances.png").write_bytes(b"of the first model")
    result = sweep_as("second", 4)  # who may overwrite, but not delete
    assert "could not be logged" not in caplog.text
    assert (logged / "importances.png").read_bytes() == b""

    said = cli.run("ui", "shared", "--tracking-uri", server.uri_of("second")).stdout
    assert "secret" not in said
    summary, leaderboard, charts = (line.strip() for line in said.splitlines()[1::2])
    login = {"username": "second", "password": PASSWORDS["second"]}
    with browsing.browser_tab(http_credentials=login) as tab:
        browsing.shows_charts(tab, charts, "learner.C")
        browsing.shows_result(tab, summary, result)
        browsing.follow(tab, "Report")
        expect(tab.frame_locator("iframe").locator("body")).to_contain_text("ran 4 trials")
        browsing.shows_trials(tab, leaderboard, result.leaderboard, "cv_osps")
