"""A model away from its store: exported, served, and copied in MLflow."""

import json
import shutil
from contextlib import chdir
from pathlib import Path

import mlflow
import numpy as np
import pandas as pd
import pytest
from mlflow.pyfunc import scoring_server

import cadsearch
from cadsearch import InputError
from cadsearch.screening.pipeline import Pipeline
from tests.tables import ward

RELEASED = Path(__file__).parents[1] / "formats" / "v1"
DECIDED = ["patient_id", "decision", "reason"]


def hospital(patients, seed):
    """pandas takes the level ``None`` for a gap, and MLflow would read the ids as numbers."""
    table = ward(patients, seed).rename(columns={"marker": "CA-125 (U/ml)", "age": "<b>age"})
    table["pain"] = table["pain"].replace("none", "None")
    table.insert(2, "rare test", pd.Series({5: 4.25}))
    return table.assign(patient_id=["007", "7", *map(str, range(10, patients + 8))])


def sweep(workspace):
    options = {"trials": 1, "folds": 2, "in_process": True, "name": "first"}
    return cadsearch.sweep("screen", hospital(300, 0), workspace=workspace, **options)


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    return tmp_path_factory.mktemp("store")


@pytest.fixture(scope="module")
def result(workspace):
    return sweep(workspace)


@pytest.fixture(scope="module")
def folder(result, workspace, tmp_path_factory):
    target = tmp_path_factory.mktemp("away") / "triage"
    return cadsearch.export(result.model_uri, target, workspace=workspace)


@pytest.fixture
def serve(monkeypatch):
    """What MLflow's server does with a request, without the server."""
    monkeypatch.setattr(scoring_server, "parse_csv_input", scoring_server.parse_csv_input)

    def answer(model_folder, body, kind="application/json"):
        monkeypatch.setenv(scoring_server._SERVER_MODEL_PATH, model_folder.as_uri())
        model = mlflow.pyfunc.load_model(model_folder.as_uri())
        sent = scoring_server.invocations(body, kind, model, model.metadata.get_input_schema())
        return pd.DataFrame(json.loads(sent.response)["predictions"])

    return answer


def test_the_folder_decides_as_the_registered_model_with_no_store(result, workspace, folder, cli):
    new = hospital(60, 1)
    new.to_csv(cli.folder / "new.csv", index=False)
    expected = cadsearch.predict(result.model_uri, new, workspace=workspace)
    assert set(expected["decision"]) == {"clear", "review"}
    assert cli.run("predict", folder, "--data", "new.csv").stdout == expected.to_csv(index=False)
    outcome = cadsearch.evaluate(result.model_uri, new, workspace=workspace).outcome
    assert cli.json("evaluate", folder, "--data", "new.csv")["outcome"] == outcome.to_dict()
    assert [each.name for each in cli.folder.iterdir()] == ["new.csv"]
    assert "cadsearch export wrote" in cli.run("predict", ".", "--data", "new.csv", status=2).stderr


def test_a_folder_is_used_without_the_libraries_that_made_it(folder, cli):
    hospital(60, 1)[:1].to_csv(cli.folder / "new.csv", index=False)
    cli.environment = {"PYTHONPROFILEIMPORTTIME": "1"}
    imports = cli.run_apart("predict", folder, "--data", "new.csv").stderr.split()
    assert "pandas" in imports
    assert not {"mlflow", "sklearn", "lightgbm", "sqlalchemy", "ray"} & set(imports)


def test_the_card_tells_what_the_model_is_and_names_no_patient(result, folder):
    card = (folder / "card.html").read_text()
    outcome = result.outcome
    trained = 300 - outcome.positives - outcome.negatives
    assert f"{trained} patients of dataframe" in card
    assert f"clears {outcome.cleared_negatives} of {outcome.negatives} negatives" in card
    assert f"at least {int(1000 * result.threshold.sensitivity_bound) / 10:g}%" in card
    assert "stored no patient&#39;s id, row, score or hash" in card
    assert "&lt;b&gt;age" in card
    assert "<b>age" not in card


def test_the_example_request_is_answered_and_is_nobodys_row(folder, serve):
    request = (folder / "example-request.json").read_text()
    assert list(serve(folder, request)["patient_id"]) == ["example"]
    [row], numbers = json.loads(request)["dataframe_records"], ["<b>age", "weight", "size"]
    assert row["rare test"] is None  # its mean would be one patient's value
    means = hospital(300, 0)[numbers].mean()
    assert [row[name] for name in numbers] == pytest.approx(list(means), rel=0.05)
    assert not (hospital(300, 0)[numbers] == [row[name] for name in numbers]).all(axis=1).any()


def as_json(form, orient):
    return lambda table: json.dumps({form: json.loads(table.to_json(orient=orient))})


@pytest.mark.parametrize(
    ("kind", "encode"),
    [
        ("text/csv", lambda table: table.to_csv(index=False)),
        ("text/csv", lambda table: "\ufeff" + table.to_csv(quoting=1, lineterminator="\r\n")),
        ("application/json", as_json("dataframe_records", "records")),
        ("application/json", as_json("dataframe_split", "split")),
        ("application/json", as_json("inputs", "records")),
        ("application/json", as_json("instances", "records")),
        ("application/json", lambda table: json.dumps({"inputs": table.to_dict("list")})),
    ],
)
def test_a_request_in_any_form_is_decided_as_predict_decides(folder, serve, kind, encode):
    new = hospital(60, 1)
    for table in (new, new.assign(patient_id=np.arange(60) + 2**60)):
        expected = cadsearch.predict(folder, table).astype({"patient_id": str})
        renamed = table.rename(columns={"CA-125 (U/ml)": "CA.125..U.ml."}).assign(split="2024")
        served = serve(folder, encode(renamed), kind)
        assert len(served) == 60
        pd.testing.assert_frame_equal(served[DECIDED], expected[DECIDED])
        assert list(served["score"]) == list(expected["score"].clip(upper=np.finfo(float).max))
        assert "'CA.125..U.ml.' as 'CA-125 (U/ml)'" in served["warning"][0]


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text.replace("weight", "mass"), "lacks 1 of the 6 columns needed: 'weight'"),
        (lambda text: text.rpartition(",")[0], "line 6: expected 8 cells, but found 7"),
        (lambda text: text.replace("label", "weight"), "weight"),
    ],
)
def test_a_client_is_told_why_a_request_is_refused(folder, serve, damage, message):
    with pytest.raises(mlflow.MlflowException) as refusal:
        serve(folder, damage(hospital(5, 1).to_csv(index=False)), "text/csv")
    assert refusal.value.get_http_status_code() == 400
    assert message in refusal.value.message.partition("Error: ")[2] + str(refusal.value)


def test_the_releases_model_takes_csv_and_is_exported_without_being_loaded(
    serve, tmp_path, monkeypatch
):
    table, expected = (RELEASED / "cohort.csv").read_text(), pd.read_csv(RELEASED / "decisions.csv")
    assert serve(RELEASED / "model", table, "text/csv")[DECIDED].equals(expected[DECIDED])
    with monkeypatch.context() as patch:
        patch.delattr(Pipeline, "load")
        exported = cadsearch.export(RELEASED / "model", tmp_path)
    assert "knows only means and deviations" in (exported / "card.html").read_text()
    renamed = table.replace("feature_1", "Feature.1")
    assert serve(exported, renamed, "text/csv")[DECIDED].equals(expected[DECIDED])


def test_calibrating_a_folder_gives_a_folder(folder, cli):
    site = hospital(200, 2)
    site.to_csv(cli.folder / "north.csv", index=False)
    assert "predict triage-north" in cli.run("calibrate", folder, "--data", "north.csv").stdout
    calibrated = cli.json("calibrate", folder, "--data", "north.csv", "--out", "ours")
    decided = cadsearch.predict(cli.folder / calibrated["model_uri"], site)
    lowest = decided["score"][site["label"] == 1].min()
    threshold = calibrated["threshold"]["value"]
    assert 0 < lowest - threshold < 0.05
    assert list(decided["decision"] == "clear") == list(decided["score"] < threshold)
    card = (cli.folder / "ours" / "card.html").read_text()
    assert "north" in card
    assert "patients of dataframe" in card
    assert not (cli.folder / "mlflow.db").exists()
    with chdir(cli.folder):
        hospital(200, 3).to_csv("north.csv", index=False)
        assert cadsearch.calibrate(folder, "north.csv").model_uri.startswith("triage-north-")
    cli.run("calibrate", "ours", "--data", "north.csv", "--out", "ours", status=2)
    cli.run("export", folder, "ours", status=2)  # the site's threshold exists nowhere else


def test_an_export_replaces_an_export_and_neither_loses_nor_spreads_a_users_file(folder, tmp_path):
    first = cadsearch.export(folder, tmp_path / "a")
    cadsearch.export(RELEASED / "model", first)
    assert not list(first.rglob("*guard*"))
    (first / "data" / "patients.csv").write_text("precious")
    with pytest.raises(InputError, match=r"holds data/patients\.csv"):
        cadsearch.export(folder, first)
    assert (first / "data" / "patients.csv").read_text() == "precious"
    assert not list(cadsearch.export(first, tmp_path / "b").rglob("patients.csv"))


OWN_MODEL = """
from pathlib import Path
from sklearn.neighbors import KNeighborsClassifier

Path({mark!r}).touch()

class Near(KNeighborsClassifier):
    pass
"""


def test_a_model_that_holds_code_and_rows_is_exported_without_running_it(cli):
    mark = cli.folder / "ran"
    (cli.folder / "mine.py").write_text(OWN_MODEL.format(mark=str(mark)))
    (cli.folder / "own.yaml").write_text("learner: {name: 'mine.py:Near', n_neighbors: [9]}")
    ward(150).drop(columns="size").to_csv(cli.folder / "ward.csv", index=False)
    flags = ("--data=ward.csv", "--folds=2", "--in-process", "--accept=stored-rows")
    swept = cli.json("sweep", "own.yaml", *flags)
    mark.unlink()
    cli.run("export", swept["model_uri"], "away")
    card = (cli.folder / "away" / "card.html").read_text()
    assert "keeps training patients" in card
    assert "Loading it runs its copy of mine.py" in card
    assert "--trust" in cli.run("predict", "away", "--data=ward.csv", status=2).stderr
    assert not mark.exists()
    (cli.folder / "mine.py").unlink()
    assert (
        "marker = " in cli.run("predict", "away", "--data=ward.csv", "--trust", "--explain").stdout
    )


def test_a_copied_version_loads_from_anywhere_and_is_not_the_sweeps(result, workspace, tmp_path):
    moved = shutil.copytree(workspace, tmp_path / "moved")
    uri, new = f"sqlite:///{moved}/mlflow.db", hospital(30, 1)
    expected = cadsearch.predict(result.model_uri, new, workspace=moved)
    client = mlflow.MlflowClient(uri, uri)
    for name in ("approved", result.model_name):
        client.copy_model_version(result.model_uri, name)
    with chdir(tmp_path):
        decided = cadsearch.predict("models:/approved/1", new, workspace=moved)
        assert decided.equals(expected.assign(model="models:/approved/1"))
        exported = cadsearch.export("models:/approved/1", "approved", workspace=moved)
        assert "The sweep first" in (exported / "card.html").read_text()
    assert sweep(moved).model_uri == result.model_uri
    assert not client.get_registered_model("approved").aliases
