"""These fail when a release of MLflow changes a private part that cadsearch leans on."""

import math
import sqlite3
from contextlib import closing

import mlflow.pyfunc
import psutil
from mlflow.entities import Metric, Param, RunTag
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


def test_a_batch_leaves_the_rows_that_the_client_would_and_shows_nothing_before(tmp_path):
    values = (0.1, math.nan, -math.inf, 1 / 3)
    metrics = [Metric(f"m{n % 400}", values[n % 4], 1, n) for n in range(900)]

    def write(writer, experiment):
        run_id = writer.create_run(experiment, 5, {"state": "it's"}, "trial 0").info.run_id
        for _ in range(2):
            writer.log_batch(run_id, metrics, [Param("C", "2")], [RunTag("state", "?")])
        writer.set_terminated(run_id, "KILLED", 7)
        return run_id

    def rows_of(run_id):
        with closing(sqlite3.connect(tmp_path / "mlflow.db")) as database:
            return {x.replace(run_id, "") for x in database.iterdump() if run_id in x}

    with open_store(StoreOptions(workspace=tmp_path), create=True) as store:
        experiment = store.experiment_for("cohort")
        batch = internals.Batch(store.database, store.client.get_experiment(experiment))
        by_client, by_batch = write(store.client, experiment), write(batch, experiment)
        assert rows_of(by_batch) == set()
        batch.commit()
        assert rows_of(by_batch) == rows_of(by_client)
        assert len(rows_of(by_batch)) > 1300


def test_a_model_is_saved_without_a_survey_of_the_installed_packages(tmp_path, monkeypatch):
    monkeypatch.setattr(requirements_utils, "_PACKAGES_TO_MODULES", None)
    with internals.trusting_requirements():
        mlflow.pyfunc.save_model(str(tmp_path / "model"), "any", pip_requirements=["numpy"])
    assert requirements_utils._PACKAGES_TO_MODULES is None
    assert "numpy" in (tmp_path / "model/requirements.txt").read_text()
