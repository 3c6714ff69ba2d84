"""A model whose cleared patients mostly go unverified, and whose promise is watched over time."""

import json
import shutil
from functools import partial

import mlflow
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import brier_score_loss, roc_auc_score

import cadsearch
from cadsearch import InputError
from cadsearch.evaluation.figures import Verdict
from tests.running import Cadsearch

MODEL = "models:/triage/1"


def patients(count, seed, apart=2.0):
    """A year's patients, a fifth of them sick, whose marker is ``apart`` from the others'."""
    random = np.random.default_rng(seed)
    label = (random.random(count) < 0.2).astype(float)
    days = pd.Timestamp("2025-01-01") + pd.to_timedelta(np.arange(count) * 365 // count, "D")
    return pd.DataFrame(
        {
            "patient_id": [f"{seed}-{number}" for number in range(count)],
            "marker": random.normal(size=count) + apart * label,
            "age": random.normal(size=count),
            "label": label,
            "seen": days.strftime("%d/%m/%Y"),
        }
    )


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("in-use")
    (folder / "space.yaml").write_text("trials: 1\nlearner: {name: logistic}")
    table = patients(4000, 0).drop(columns="seen")
    options = {"sensitivity": 0.95, "holdout": 0.6, "in_process": True, "model_name": "triage"}
    cadsearch.sweep(folder / "space.yaml", table, workspace=folder, **options)
    cadsearch.export(MODEL, folder / "triage", workspace=folder)
    return folder


@pytest.fixture
def model(trained, tmp_path):
    return shutil.copytree(trained / "triage", tmp_path / "triage")


@pytest.fixture(scope="module")
def year(trained):
    """Patients of whom the model finds about 87%, with its decisions and an audit of a tenth."""
    table = patients(6000, 1, apart=1.35)
    decided = cadsearch.predict(trained / "triage", table, audit=0.1)
    table = table.merge(decided[["patient_id", "score", "probability", "decision", "audit"]])
    return table.assign(cleared=table["decision"] == "clear")


def verified(table, is_verified):
    return table.assign(label=table["label"].where(is_verified))


def test_an_audit_does_not_flatter_any_figure(model, year):
    year = year.assign(grade=year["age"] + year["label"], ward=np.resize(["a", "b"], len(year)))
    is_verified = ~year["cleared"] | year["audit"]
    found = cadsearch.evaluate(model, verified(year, is_verified), baseline="grade", by="ward")
    truth = 1 - year.query("label == 1")["cleared"].mean()
    low, high = found.outcome.sensitivity_interval
    assert low < truth < high < 0.95
    assert found.verdict is Verdict.FAILED

    weights = 1 / is_verified.groupby(year["cleared"]).transform("mean")
    seen = year.assign(weight=weights)[is_verified]
    oracle = {"y_true": seen["label"], "sample_weight": seen["weight"]}
    assert found.ranking.auc == pytest.approx(roc_auc_score(y_score=seen["score"], **oracle))
    assert found.baselines[0].auc == pytest.approx(roc_auc_score(y_score=seen["grade"], **oracle))
    brier = brier_score_loss(y_proba=seen["probability"], **oracle)
    assert found.probabilities.brier == pytest.approx(brier, abs=1e-5)
    assert found.clearing.npv == pytest.approx(1 - seen.query("cleared")["label"].mean())
    assert sum(found.curves.positives) == round(seen["weight"] @ seen["label"])
    sick = seen.query("label == 1 and ward == 'a'")
    in_ward = np.average(~sick["cleared"], weights=sick["weight"])
    assert found.breakdown[0].outcome.sensitivity == pytest.approx(in_ward)
    assert "OSPS" not in repr(found)


@pytest.fixture(params=["unlabelled", "called healthy", "removed", "removed but for the audit"])
def without_the_cleared(request, year):
    if request.param == "called healthy":
        return year.assign(label=year["label"].where(~year["cleared"] | year["audit"], 0))
    if request.param == "unlabelled":
        return verified(year, ~year["cleared"])
    return year[~year["cleared"] | (year["audit"] & ("audit" in request.param))]


@pytest.mark.parametrize("over", [None, "seen"])
def test_without_the_cleared_sensitivity_is_not_measured(model, without_the_cleared, over):
    found = cadsearch.evaluate(model, without_the_cleared, over=over)
    assert found.verdict is Verdict.UNMEASURED
    assert (found.outcome.sensitivity, found.ranking, found.clearing) == (None, None, None)


def test_no_threshold_is_set_without_the_cleared(model, without_the_cleared, tmp_path):
    with pytest.raises(InputError, match="whatever the model decided"):
        cadsearch.calibrate(model, without_the_cleared, out=tmp_path / "new")


def test_calibrate_takes_labels_that_are_missing_at_random_but_no_audit(model, year, tmp_path):
    with pytest.raises(InputError, match=r"\d% of those whom the model clears"):
        cadsearch.calibrate(model, verified(year, ~year["cleared"] | year["audit"]))
    found = cadsearch.calibrate(model, verified(year, year.index % 2 == 0), out=tmp_path / "new")
    assert found.threshold.positives == year["label"][::2].sum()


def test_a_patient_gets_the_same_draw_in_any_file(model, year):
    predict = partial(cadsearch.predict, model)
    whole = predict(year, audit=0.1)
    assert whole["audit"].dtype == bool
    assert set(whole["decision"][whole["audit"]]) == {"clear"}
    assert whole["audit"][year["cleared"]].mean() == pytest.approx(0.1, abs=0.02)
    part = predict(year[::-3], audit=0.1)
    assert list(part["audit"]) == list(whole["audit"][::-3])
    assert predict(year, audit=0.3)["audit"][whole["audit"]].all()
    with pytest.raises(InputError, match="by their ids"):
        predict(year.drop(columns="patient_id"), audit=0.1, patient_column="none")


def test_periods_without_an_audit_count_in_no_figure(model):
    table = patients(3000, 2)
    cleared = cadsearch.predict(model, table)["decision"] == "clear"
    is_march = table["seen"].str.contains("/03/")
    found = cadsearch.evaluate(model, verified(table, ~(cleared & is_march)), over="seen")
    periods = found.monitoring.periods
    assert [each.name for each in periods] == [f"2025-{month:02}" for month in range(1, 13)]
    assert [each.name for each in periods if not each.outcome] == ["2025-03"]
    assert (
        found.outcome == periods[-1].so_far == cadsearch.evaluate(model, table[~is_march]).outcome
    )
    assert not found.is_suspended


@pytest.mark.parametrize("uri", ["triage", MODEL])
def test_a_broken_promise_stops_the_clearing_until_it_is_lifted(trained, year, tmp_path, uri):
    cli = Cadsearch(shutil.copytree(trained, tmp_path / "copy"))
    year.to_csv(cli.folder / "year.csv", index=False)
    patients(1500, 3).to_csv(cli.folder / "corrected.csv", index=False)

    def cleared_by(model):
        cli.run("predict", model, "--data", "year.csv", "--audit", 0.1, "--out", "decisions.csv")
        return (pd.read_csv(cli.folder / "decisions.csv")["decision"] == "clear").sum()

    assert cli.json("evaluate", uri, "--data", "year.csv")["verdict"] == "failed"
    assert cleared_by(uri) == year["cleared"].sum()

    over = ("evaluate", uri, "--over", "seen", "--data")
    found = json.loads(cli.run(*over, "year.csv", "--json", "--out", "year.html", status=3).stdout)
    assert found["is_suspended"]
    assert found["monitoring"]["failed_in"] <= "2025-03"
    assert "The promise over time" in (cli.folder / "year.html").read_text()
    assert cleared_by(uri) == 0
    marks = list(cli.folder.rglob("suspended.json"))
    assert len(marks) == 1 + (uri == MODEL)
    for mark in marks:
        served = mlflow.pyfunc.load_model(str(mark.parent)).predict(year[:200])
        assert set(served["decision"]) == {"review"}
        assert list(served["reason"].str.contains("suspended")) == list(year["cleared"][:200])
    assert "suspended" in cli.run("export", uri, "again", status=2).stderr

    new = cli.json("calibrate", uri, "--data", "year.csv")
    assert 0 < cleared_by(new["model_uri"]) < year["cleared"].sum()

    cli.run(*over, "year.csv", "--lift", status=3)
    cli.run(*over, "corrected.csv")
    assert cleared_by(uri) == 0
    cli.run(*over, "corrected.csv", "--lift")
    assert cleared_by(uri) == year["cleared"].sum()


@pytest.fixture
def store(trained, tmp_path):
    return {"workspace": shutil.copytree(trained, tmp_path / "copy")}


def test_a_suspension_reaches_earlier_exports_and_their_running_servers(
    trained, store, year, tmp_path
):
    exports = [store["workspace"] / "triage", cadsearch.export(MODEL, tmp_path / "ward", **store)]
    shutil.rmtree(cadsearch.export(MODEL, tmp_path / "gone", **store))
    running = [mlflow.pyfunc.load_model(str(each)) for each in exports]
    assert all("clear" in set(each.predict(year)["decision"]) for each in running)

    assert cadsearch.evaluate(MODEL, year, over="seen", **store).is_suspended
    for export, server in zip(exports, running, strict=True):
        assert set(server.predict(year)["decision"]) == {"review"}
        elsewhere = cadsearch.predict(export, year, workspace=tmp_path / "elsewhere")
        assert set(elsewhere["decision"]) == {"review"}
    assert not (tmp_path / "gone").exists()
    assert not (trained / "triage" / "suspended.json").exists()

    cadsearch.evaluate(MODEL, patients(1500, 3), over="seen", lift=True, **store)
    for export in exports:
        assert list(cadsearch.predict(export, year, **store)["decision"]) == list(year["decision"])


def test_a_copy_made_by_hand_is_stopped_in_the_same_workspace(store, model, year):
    cadsearch.evaluate(MODEL, year, over="seen", **store)
    assert set(cadsearch.predict(model, year, **store)["decision"]) == {"review"}
    assert "Only this workspace" in cadsearch.evaluate(model, year, **store).alarms[1]


def test_an_exports_own_suspension_ends_only_with_its_model(store, year):
    export = store["workspace"] / "triage"
    server = mlflow.pyfunc.load_model(str(export))
    year.to_parquet(ward := export.with_name("ward.parquet"))
    cadsearch.evaluate(export, ward, over="seen", **store)
    own = (export / "suspended.json").read_text()
    assert set(server.predict(year)["decision"]) == {"review"}
    with pytest.raises(InputError, match=r"holds suspended\.json"):
        cadsearch.export(MODEL, export, **store)

    cadsearch.evaluate(MODEL, year, over="seen", **store)
    cadsearch.evaluate(MODEL, patients(1500, 3), over="seen", lift=True, **store)
    assert (export / "suspended.json").read_text() == own

    cadsearch.export(cadsearch.calibrate(MODEL, year, **store).model_uri, export, **store)
    cadsearch.evaluate(MODEL, year, over="seen", **store)
    assert "clear" in set(cadsearch.predict(export, year, **store)["decision"])
    assert set(server.predict(year)["decision"]) == {"review"}  # it still holds the earlier model


def test_a_folder_that_cannot_be_marked_is_suspended_in_the_workspace(model, year, tmp_path):
    (model / "suspended.json").mkdir()  # which not even root can write
    found = cadsearch.evaluate(model, year, over="seen", workspace=tmp_path)
    assert found.is_suspended
    assert "Only this workspace" in found.alarms[1]
    assert set(cadsearch.predict(model, year, workspace=tmp_path)["decision"]) == {"review"}

    nowhere = cadsearch.evaluate(model, year, over="seen", workspace=model / "MLmodel")
    assert (nowhere.verdict, nowhere.is_suspended) == (Verdict.FAILED, False)
    assert "could not be suspended" in repr(nowhere)


def test_the_models_own_patients_count_in_no_test_of_it(trained, model):
    table = pd.concat([patients(4000, 0), patients(5000, 3)])
    found = cadsearch.evaluate(model, table, over="seen", workspace=trained)
    assert sum(each.patients for each in found.monitoring.periods) == 5000


def test_visits_are_followed_by_their_own_dates(model):
    table = patients(2400, 4)
    table["patient_id"] = table.index % 1200
    table["month"] = pd.to_datetime(table["seen"], dayfirst=True).dt.month
    by_date, by_number = (
        cadsearch.evaluate(model, table, visit_column="seen", over=column).monitoring
        for column in ("seen", "month")
    )
    assert [x.patients for x in by_date.periods] == table.groupby("month").size().tolist()
    assert [x.outcome for x in by_date.periods] == [x.outcome for x in by_number.periods]


def test_every_patient_needs_a_date(model, year):
    with pytest.raises(InputError, match="3 patients have no date"):
        cadsearch.evaluate(model, year.assign(seen=year["seen"][3:]), over="seen")
