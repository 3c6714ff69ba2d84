"""Draws the README's pictures, on simulated data: python -m tests.pictures"""

import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

from tests import browsing
from tests.running import Cadsearch
from tests.serving import ended_afterwards

PICTURES = Path(__file__).parents[1] / "docs" / "pictures"
WINDOW = {"width": 1280, "height": 684}


def draw_trials(cli, tab):
    with ended_afterwards(cli.start("ui")) as ui:
        _, trials = [ui.stdout.readline().strip() for _ in range(4)][1::2]
        tab.goto(trials)
        tab.get_by_role("button", name="Toggle sidebar").click()
        tab.get_by_role("button", name="Hide banner").click()
        browsing.header(tab, "strategy.name").wait_for()
        tab.mouse.move(0, 0)
        tab.screenshot(path=PICTURES / "trials.png", animations="disabled")


def draw_worklist(cli, tab, folder):
    cli.run("simulate", "new.csv", "--seed=1")
    cli.run("predict", "models:/demo-screen@champion", "--data=new.csv", "--page=worklist.html")
    tab.goto((folder / "worklist.html").as_uri())
    tab.screenshot(path=PICTURES / "worklist.png")


def draw_demo(cli):
    cli.run("sweep", "fpt-adaboost", "--name=demo")
    cli.run("report", "demo")
    [chart] = cli.folder.rglob("patient-scores.png")
    shutil.copyfile(chart, PICTURES / "demo.png")


if __name__ == "__main__":
    with TemporaryDirectory() as folder, browsing.browser_tab() as tab:
        cli = Cadsearch(Path(folder))
        cli.run("sweep", "screen", "--name=first-try", "--trials=10", "--folds=3", "--in-process")
        tab.set_viewport_size(WINDOW)
        draw_trials(cli, tab)
        draw_worklist(cli, tab, Path(folder))
        draw_demo(cli)
