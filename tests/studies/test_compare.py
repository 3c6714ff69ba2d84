import io
import json

import numpy as np
import pandas as pd
import pytest

import cadsearch
from cadsearch.spec.presets import PRESETS
from cadsearch.spec.space_files import load_space
from tests.reporting.records import run_description, version_description
from tests.running import ON_RAY, Cadsearch, write_quick_inputs

COMPARE = ("compare", "quick.yaml", "twin.yaml", "weak.yaml", "pixels.yaml", "--data", "clinic.csv")
BUDGET = ("--trials", 3, "--folds", 2, "--in-process")


@pytest.fixture(scope="module")
def compared(tmp_path_factory):
    cli = Cadsearch(tmp_path_factory.mktemp("compared"))
    write_quick_inputs(cli.folder)
    (cli.folder / "twin.yaml").write_text((cli.folder / "quick.yaml").read_text())
    (cli.folder / "weak.yaml").write_text("learner: sklearn.dummy.DummyClassifier")
    (cli.folder / "pixels.yaml").write_text("view: pixels\nlearner: svm")
    return cli, cli.json(*COMPARE, *BUDGET)


def test_the_search_picks_the_winner_and_the_hold_out_says_what_it_can_tell(compared):
    _, result = compared
    quick, twin, weak, pixels = result["methods"]
    assert [each["is_winner"] for each in result["methods"]] == [True, False, False, False]
    assert quick["search_value"] == twin["search_value"] > weak["search_value"] == 0
    assert twin["auc_gap"] == [0, 0]
    assert weak["auc_gap"][0] > 0
    assert "learns from pixels" in pixels["reason"]
    for words in ("quick and twin tie", "cannot be told from twin", "ahead of weak", "tell: weak"):
        assert words in result["findings"][1]


def test_the_order_of_the_arguments_decides_no_tie(compared):
    cli, result = compared
    swapped = cli.json("compare", "twin.yaml", "quick.yaml", *COMPARE[3:], *BUDGET)
    for each in (result, swapped):
        assert "quick and twin tie" in each["findings"][1]
        assert "wins" not in each["findings"][1]


def test_each_method_has_the_same_budget_and_a_model_of_its_own(compared):
    cli, result = compared
    ran = result["methods"][:3]
    assert [each["trials"] for each in ran] == [3, 3, 3]
    assert [each["model_uri"] for each in ran] == [
        f"models:/clinic-{name}/1" for name in ("quick", "twin", "weak")
    ]
    imported = cadsearch.predict(
        ran[2]["model_uri"], cli.folder / "clinic.csv", workspace=cli.folder
    )
    assert set(imported["decision"]) == {"review"}


def test_mlflow_has_each_methods_figures_and_describes_its_version(compared):
    cli, result = compared
    page = run_description(cli.folder, result["name"])
    assert all(finding in page.text for finding in result["findings"][:3])
    for each in result["methods"][:3]:
        auc = f"{each['holdout']['auc']:.3f}"
        assert any(each["method"] in row and auc in row for row in page.rows)
        assert f"AUC {auc}" in version_description(cli.folder, each["model_uri"]).text


def test_it_resumes_and_prints_csv_and_markdown(compared):
    cli, result = compared
    as_csv = cli.run(*COMPARE, *BUDGET, "--format", "csv")
    assert "Starting" not in as_csv.stderr
    table = pd.read_csv(io.StringIO(as_csv.stdout), index_col="method")
    assert table.loc["quick", "holdout_osps"] == pytest.approx(
        result["methods"][0]["holdout"]["osps"]
    )
    assert np.isnan(table.loc["pixels", "holdout_osps"])
    assert "\n| quick (tie) | " in cli.run(*COMPARE, *BUDGET, "--format", "markdown").stdout


@pytest.mark.slow
def test_methods_that_share_one_ray_get_the_same_figures(compared, tmp_path):
    cli, result = compared
    words = ("compare", "quick.yaml", "weak.yaml", "--data=clinic.csv", *BUDGET[:-1], "--workers=1")
    on_ray = json.loads(cli.run_apart(*words, ON_RAY, "--workspace", tmp_path, "--json").stdout)
    quick, _, weak, _ = result["methods"]
    for here, there in zip((quick, weak), on_ray["methods"], strict=True):
        assert all(here[key] == there[key] for key in ("sweep", "search_value", "holdout"))


def test_varied_conditions_never_compete(compared):
    cli, _ = compared
    result = cadsearch.compare(
        cli.folder / "quick.yaml",
        cli.folder / "clinic.csv",
        set={"oversampler.name": "smote"},
        vary=["ratio=1,3"],
        trials=1,
        folds=2,
        in_process=True,
        workspace=cli.folder,
    )
    assert [each.is_winner for each in result.methods] == [True, True]
    for method, ratio in zip(result.methods, (1, 3), strict=True):
        [only] = cadsearch.trials(method.sweep, workspace=cli.folder)
        assert only.params["oversampler.ratio"] == ratio
        assert method.model_uri == f"models:/clinic-quick-ratio-{ratio}/1"


@pytest.mark.parametrize("preset", PRESETS)
def test_a_presets_spaces_are_valid(preset):
    assert all(load_space(each.space, each.overrides).steps for each in PRESETS[preset].entries)
