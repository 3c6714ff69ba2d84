"""These fail when a release of MLflow changes a private part that cadsearch leans on."""

import sqlite3
from contextlib import closing

import psutil

from cadsearch.spec.options import StoreOptions
from cadsearch.tracking import internals
from cadsearch.tracking.store import open_store


def test_every_stored_path_is_in_a_known_column_and_the_database_is_let_go(tmp_path, monkeypatch):
    monkeypatch.setattr(internals, "create_tables", internals.create_tables.__wrapped__)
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
