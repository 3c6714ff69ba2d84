"""These fail when a release of MLflow changes a private part that cadsearch leans on."""

import sqlite3
from contextlib import closing

import mlflow.pyfunc
import psutil
from mlflow.entities import Metric, Param
from mlflow.utils import requirements_utils

from cadsearch.spec.options import StoreOptions
from cadsearch.tracking import internals
from cadsearch.tracking.store import open_store


def test_every_stored_path_is_in_a_known_column_and_the_database_is_let_go(tmp_path):
    with open_store(StoreOptions(workspace=tmp_path), create=True) as store:
        run = store.client.create_run(store.experiment_for("cohort")).info
        store.client.log_text(run.run_id, "kept", "model/file.txt")
        store.client.create_registered_model("model")
        store.client.create_model_version("model", f"{run.artifact_uri}/model", run.run_id)
        with store.downloaded(run.artifact_uri, "model/file.txt", "") as file:
            assert file.read_text() == "kept"
    assert not [file for file in psutil.Process().open_files() if str(tmp_path) in file.path]

    with closing(sqlite3.connect(tmp_path / "mlflow.db")) as database:
        assert internals.move_artifact_root(database, "cadsearch.artifact_root", "file:///new")
        left = [line for line in database.iterdump() if str(tmp_path) in line]
    assert all("'Default'" in line for line in left)  # MLflow's own experiment, which is not used


def test_a_transaction_shows_nothing_until_it_ends_and_may_repeat_what_was_written(tmp_path):
    metrics, params = [Metric("auc", 0.5, 1, 0), Metric("auc", 0.75, 1, 1)], [Param("C", "2")]
    with open_store(StoreOptions(workspace=tmp_path), create=True) as store:
        fresh, half_written = (store.client.create_run("0").info.run_id for _ in range(2))
        store.client.log_batch(half_written, metrics, params)

        for run_id in (fresh, half_written):
            before = store.client.get_run(run_id).to_dictionary()
            with internals.one_transaction(store.client, run_id) as client:
                client.log_batch(run_id, metrics, params)
                client.set_terminated(run_id, "KILLED", 7)
                assert store.client.get_run(run_id).to_dictionary() == before

            run = store.client.get_run(run_id)
            assert (run.info.status, run.info.end_time) == ("KILLED", 7)
            assert (run.data.params, run.data.metrics) == ({"C": "2"}, {"auc": 0.75})
            assert [m.value for m in store.client.get_metric_history(run_id, "auc")] == [0.5, 0.75]


def test_a_model_is_saved_without_a_survey_of_the_installed_packages(tmp_path, monkeypatch):
    monkeypatch.setattr(requirements_utils, "_PACKAGES_TO_MODULES", None)
    with internals.trusting_requirements():
        mlflow.pyfunc.save_model(str(tmp_path / "model"), "any", pip_requirements=["numpy"])
    assert requirements_utils._PACKAGES_TO_MODULES is None
    assert "numpy" in (tmp_path / "model/requirements.txt").read_text()
