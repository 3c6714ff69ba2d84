"""The manual says only what the product does."""

import re
import shlex
from pathlib import Path

import pytest
import typer

from cadsearch.cli.main import app
from tests.reference import REFERENCE, reference_text

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
COMMANDS = typer.main.get_command(app).commands

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def commands_in(page):
    blocks = re.findall(r"^```sh\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)
    lines = "".join(blocks).replace("\\\n", " ").splitlines()
    found = (re.search(r"(?:^|\s)cadsearch ([a-z]+(?: [^>]*)?)(?:>|$)", line) for line in lines)
    return [shlex.split(each[1], comments=True) for each in found if each]


def test_the_walk_through_runs_and_prints_what_it_shows(cli):
    page = ROOT / "docs" / "walkthrough.md"
    printed = "".join(cli.run(*words).stdout for words in commands_in(page))
    [sample] = re.findall(r"```text\n(.*?)```", page.read_text(), re.DOTALL)

    def wording(text):
        """Figures, and what follows from them, may differ on another processor."""
        return " ".join(re.sub(r"[-\d.,]*\d|mean of trials.*|More trials.*", "#", text).split())

    assert wording(sample) in wording(printed)
    assert {"first.html", "decisions.csv", "triage-north"} <= {p.name for p in cli.folder.iterdir()}


@each_page
def test_every_command_shown_parses(page):
    for name, *words in commands_in(page):
        assert COMMANDS[name].make_context(name, words).params


@each_page
def test_every_link_leads_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings]


def test_the_api_reference_is_current():
    assert REFERENCE.read_text() == reference_text(), "Run: python -m tests.stub"
