import html
import io
import re

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import cadsearch
from cadsearch import InputError
from tests.running import Cadsearch
from tests.tables import ward

READING = {"patient_column": "mrn", "label_column": "sick", "keep": "side"}
BLEND = """
missing: learn
ensemble: 2
learner: [{name: logistic}, {name: svm}]
"""


def export(patients=300, seed=0):
    table = ward(patients, seed).rename(columns={"patient_id": "mrn", "label": "sick"})
    table["sick"] = table["sick"].mask(table.index % 50 == 0)
    days = pd.Timestamp("2020-01-01") + pd.to_timedelta(table.index, "D")
    return table.assign(
        side=np.resize(["=left", "right"], patients), seen=days.strftime("%d/%m/%Y")
    )


@pytest.fixture(scope="module")
def cli(tmp_path_factory):
    cli = Cadsearch(tmp_path_factory.mktemp("scores"))
    export().to_csv(cli.folder / "ward.csv", index=False)
    (cli.folder / "plain.yaml").write_text("missing: learn\nlearner: {name: logistic}\n")
    (cli.folder / "blend.yaml").write_text(BLEND)
    return cli


def swept(cli, space="plain.yaml", **options):
    options = {"trials": 1, "folds": 3, "sensitivity": 0.75, **READING, **options}
    if not {"nested", "test", "holdout"} & set(options):
        options["holdout"] = 0.3
    files = cli.folder / space, cli.folder / "ward.csv"
    return cadsearch.sweep(*files, in_process=True, workspace=cli.folder, **options)


def scores(cli, result, *words):
    ran = cli.run("scores", result.sweep, "--data", "ward.csv", *words)
    return pd.read_csv(io.StringIO(ran.stdout))


def assert_holdout_gives_the_figures(table, result):
    holdout = table.query("side == 'holdout'")
    again = cadsearch.score(holdout, sensitivity=0.75)
    assert (again.auc, again.osps) == (result.holdout.auc, result.holdout.osps)
    assert again.auc_interval == result.holdout.auc_interval
    assert (
        0
        <= again.threshold.value - result.threshold.value
        < holdout["score"].clip(-9, 9).std() / 50
    )
    assert set(holdout["model"].dropna()) == {result.model_uri}
    cleared = holdout.query("decision == 'clear'")["label"]
    assert cleared.sum() == result.outcome.missed
    assert len(cleared) - cleared.sum() == result.outcome.cleared_negatives > 0


def fold_aucs(table):
    folds = table.query("side == 'search'").groupby("fold")
    return [roc_auc_score(fold["label"], fold["score"].clip(upper=1e9)) for _, fold in folds]


@pytest.fixture(scope="module")
def plain(cli):
    return swept(cli, repeats=2, holdout_latest="seen")


def test_the_sweeps_own_flags_give_back_every_patient_and_its_figures(cli, plain):
    table = scores(cli, plain)
    assert list(table) == [
        *("patient_id", "side", "fold", "kept_side", "seen"),
        *("label", "score", "decision", "reason", "probability", "model"),
    ]
    assert sorted(table["patient_id"]) == sorted(export()["mrn"])
    assert set(table["kept_side"]) == {"'=left", "right"}
    dates = table.groupby("side")["seen"]
    assert dates.max()["search"] < dates.min()["holdout"]
    assert_holdout_gives_the_figures(table, plain)
    assert fold_aucs(table) == pytest.approx(plain.best.folds["auc"][:3])
    unknown = table[table["label"].isna()]
    assert len(unknown) == 6
    assert unknown[["fold", "score", "decision"]].isna().all(axis=None)


def test_a_blend_is_scored_out_of_fold_as_the_search_scored_it(cli):
    result = swept(cli, "blend.yaml", trials=2, sampler="grid", objective="auc")
    assert len(result.ensemble) == 2
    table = scores(cli, result)
    assert_holdout_gives_the_figures(table, result)
    assert np.mean(fold_aucs(table)) == pytest.approx(result.search_value)


def test_in_a_nested_sweep_everyone_is_held_out_in_their_outer_fold(cli):
    result = swept(cli, nested=True, folds=5)
    table = scores(cli, result)
    assert (set(table["side"]), len(table)) == ({"holdout"}, 300)
    assert sorted(table["fold"].value_counts()) == [58, 59, 59, 59, 59]
    assert_holdout_gives_the_figures(table, result)

    cli.run("report", result.sweep, "--hardest", 1, "--data", "ward.csv", "--out", "nested.html")
    page = (cli.folder / "nested.html").read_text(encoding="utf-8")
    text = html.unescape(re.sub("<[^>]+>", "", page))
    lowest = table.query("label == 1").nsmallest(1, "score").iloc[0]
    assert f"{lowest.patient_id}{lowest.score:.6g}" in text
    for said in ("clear (missed)", "Estimated sensitivity", "5 outer folds", "Patients read300"):
        assert said in text
    assert "Outer foldTrials and their weights" in text


def test_an_own_learner_is_fitted_again_from_the_models_copy_and_only_on_trust(cli):
    (cli.folder / "own.yaml").write_text("missing: learn\nlearner: {name: 'mine.py:build'}\n")
    code = "from sklearn.naive_bayes import GaussianNB\n\ndef build():\n    return GaussianNB()\n"
    (cli.folder / "mine.py").write_text(code)
    result = swept(cli, "own.yaml")
    (cli.folder / "mine.py").unlink()
    assert fold_aucs(scores(cli, result, "--trust")) == pytest.approx(result.best.folds["auc"])

    name = "sklearn.naive_bayes.GaussianNB"
    result = swept(cli, set={"learner.name": name})
    assert fold_aucs(scores(cli, result, "--trust")) == pytest.approx(result.best.folds["auc"])
    untrusted = scores(cli, result).groupby("side")["score"].count()
    assert (untrusted["search"], untrusted["holdout"]) == (0, len(result.holdout.patients))


def test_copies_that_the_hold_out_left_out_are_marked_so(cli):
    again = export()[:60].assign(mrn=lambda table: "again " + table["mrn"])
    twice, space = pd.concat([export(), again]), cli.folder / "plain.yaml"
    options = {"trials": 1, "folds": 2, "sensitivity": 0.75, "in_process": True, **READING}
    result = cadsearch.sweep(space, twice, holdout=0.3, workspace=cli.folder, **options)
    table = cadsearch.scores(result.sweep, twice, workspace=cli.folder)
    assert (len(table), set(table["side"])) == (360, {"search", "holdout", "left out"})
    assert_holdout_gives_the_figures(table, result)


def test_so_are_patients_who_chose_the_parameters_that_it_started_from(cli, plain):
    result = swept(cli, start_from=plain.sweep, holdout=0.6)
    table = scores(cli, result)
    assert table.query("side == 'left out'")["reason"].str.contains("started from").sum() > 50
    assert_holdout_gives_the_figures(table, result)


def test_a_sweep_with_a_test_file_needs_it(cli):
    export(150, seed=1).to_csv(cli.folder / "test.csv", index=False)
    result = swept(cli, test=cli.folder / "test.csv")
    refused = cli.run("scores", result.sweep, "--data", "ward.csv", status=2)
    assert "had a --test file" in refused.stderr
    table = scores(cli, result, "--test", "test.csv")
    assert table["side"].value_counts().to_dict() == {"search": 300, "holdout": 150}
    assert_holdout_gives_the_figures(table, result)


def test_a_copy_in_another_form_will_do_and_a_changed_one_will_not(cli, plain):
    copy = export().rename(columns={"mrn": "patient_id", "sick": "label"})[::-1]
    assert len(cadsearch.scores(plain.sweep, copy, workspace=cli.folder)) == 300
    for row, side in [(1, "search"), (299, "hold-out")]:
        changed = export()
        changed.loc[row, "age"] += 1
        with pytest.raises(InputError, match=f"does not give the {side} patients"):
            cadsearch.scores(plain.sweep, changed, workspace=cli.folder)


def test_it_replaces_only_its_own_output(cli, plain):
    words = ("scores", plain.sweep, "--data", "ward.csv", "--out")
    for _ in range(2):
        cli.run(*words, "scores.parquet")
    assert len(pd.read_parquet(cli.folder / "scores.parquet")) == 300
    for name in ("ward.csv", "plain.yaml"):
        cli.run(*words, name, status=2)


@pytest.mark.parametrize("design", [{"holdout": 0.5}, {"nested": True}], ids=["hold-out", "nested"])
def test_a_file_whose_groups_would_get_other_thresholds_is_refused(cli, design):
    result = swept(cli, promise_by="side", sensitivity=0.6, **design)
    where = {"workspace": cli.folder}
    table = export()
    respelt = cadsearch.scores(result.sweep, table.assign(side=table["side"].str.upper()), **where)
    cleared = respelt.query("side == 'holdout' and decision == 'clear'")
    assert len(cleared) == result.outcome.missed + result.outcome.cleared_negatives

    swapped = table.assign(side=np.roll(table["side"], 1))
    with pytest.raises(InputError, match="'side', which chooses"):
        cadsearch.scores(result.sweep, swapped, **where)
    with pytest.raises(InputError, match="'side', which chooses"):
        cadsearch.report(result.sweep, hardest=1, data=swapped, out=cli.folder / "r.html", **where)
