"""The manual says only what the product does."""

import re
import shlex
import shutil
from pathlib import Path

import pytest
import typer

from cadsearch.cli.main import app
from cadsearch.errors import InputError
from cadsearch.spec import options
from cadsearch.spec.arguments import Arguments
from cadsearch.spec.presets import PRESETS
from cadsearch.spec.space_files import load_space
from tests.reference import REFERENCE, reference_text

ROOT = Path(__file__).parents[1]
GUIDES = ROOT / "docs" / "guides"
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]
COMMANDS = typer.main.get_command(app).commands
GROUPS = (*options.SWEEP_OPTIONS, options.TrustOptions)

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def blocks_in(page, language):
    return re.findall(rf"^```(?:{language})\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def commands_in(page, language):
    lines = "".join(blocks_in(page, language)).replace("\\\n", " ").splitlines()
    found = (
        re.search(r"(?:^|\s)(?:cadsearch|\S+\.sbatch) +([a-z]+(?: [^>]*)?)(?:>|$)", x)
        for x in lines
    )
    return [shlex.split(each[1], comments=True) for each in found if each]


def wording(text):
    """Figures may differ on another processor."""
    return " ".join(re.sub(r"[-\d.,]*\d", "#", text).split())


def assert_prints_what_it_shows(cli, guide):
    """Commands in ``bash`` blocks need other data, and are not run."""
    printed = [cli.run(*words) for words in commands_in(GUIDES / guide, "sh")]
    said = wording(" ".join(each.stderr + each.stdout for each in printed))
    shown = "".join(blocks_in(GUIDES / guide, "text")).splitlines()
    assert shown
    assert [line for line in shown if wording(line) not in said] == []


@pytest.mark.parametrize("guide", ["table", "visits", "own-model", "new-hospital", "two-papers"])
def test_a_guide_runs_and_prints_what_it_shows(cli, guide):
    for file in ROOT.glob("examples/own_model.*"):
        shutil.copy(file, cli.folder)
    assert_prints_what_it_shows(cli, f"{guide}.md")


def test_the_guide_to_a_paper_runs_and_prints_what_it_shows(cli, real_data):
    shutil.copy(real_data / "heart/heart_disease_uci.csv", cli.folder)
    assert_prints_what_it_shows(cli, "paper.md")


def check(name, *words):
    """Parse a command, and check its values as the command would before it reads any data."""
    values = COMMANDS[name].make_context(name, list(words)).params
    given = {
        key: list(value) if key == "set" else ",".join(value) if isinstance(value, tuple) else value
        for key, value in values.items()
        if value not in (None, False, ()) and any(key in group.model_fields for group in GROUPS)
    }
    Arguments(given, *GROUPS)
    for space in values.get("spaces") or filter(None, [values.get("space")]):
        if space not in PRESETS and not space.endswith(".yaml"):
            load_space(space, options.SearchOptions(set=given.get("set", {})).set)


@each_page
def test_every_command_shown_is_valid(page):
    for words in commands_in(page, "sh|bash"):
        check(*words)


@pytest.mark.parametrize(
    "command",
    [
        "sweep screen --sensitivity 95",
        "sweep scren",
        "sweep svm --set learner.depth=2",
        "compare svm x",
    ],
)
def test_a_bad_value_would_be_seen(command):
    with pytest.raises(InputError):
        check(*command.split())


@each_page
def test_every_flag_that_is_named_exists(page):
    prose = re.sub(r"^```.*?^```", "", page.read_text(), flags=re.DOTALL | re.MULTILINE)
    own = {
        x
        for command in COMMANDS.values()
        for each in command.params
        for x in each.opts + each.secondary_opts
    }
    of_others = {
        "--gpus-per-node",
        "--working-dir",
        "--env-manager",
        "--object-store-memory",
        "--lag",
    }
    assert set(re.findall(r"`(--[a-z][a-z-]*)", prose)) <= own | of_others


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
