"""A database as the tracking store, with its files in a shared folder or on S3."""

import sys
from urllib.parse import quote

import boto3
import pytest
from moto.server import ThreadedMotoServer

from tests.faults.clinic import IN_PROCESS, MODEL, SWEEP, Recorded
from tests.running import free_port
from tests.server.servers import DATABASE_PASSWORD

pytestmark = pytest.mark.slow

ROOT = "MLFLOW_DEFAULT_ARTIFACT_ROOT"


@pytest.fixture
def database(postgres):
    postgres.run("createdb", "mlflow")
    password = quote(DATABASE_PASSWORD, safe="")
    return f"postgresql+psycopg2://mlflow:{password}@127.0.0.1:{postgres.port}/mlflow"


@pytest.fixture
def s3(monkeypatch):
    """A client of a local server. With these settings, boto3 asks nobody else for anything."""
    server = ThreadedMotoServer("127.0.0.1", port := free_port(), verbose=False)
    settings = {
        "AWS_ACCESS_KEY_ID": "dummy",
        "AWS_SECRET_ACCESS_KEY": "dummy",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
        "MLFLOW_S3_ENDPOINT_URL": f"http://127.0.0.1:{port}",
    }
    for name, value in settings.items():
        monkeypatch.setenv(name, value)
    server.start()
    yield boto3.client("s3")
    server.stop()


def predicts_elsewhere(clinic, database, folder):
    data, clinic.folder, clinic.environment = clinic.folder / "clinic.csv", folder, {}
    folder.mkdir()
    job = clinic.start("predict", f"models:/{MODEL}/1", "--data", data, "--tracking-uri", database)
    return len(job.ends().out.splitlines()) == 1 + 240


def test_a_database_needs_a_place_for_files_that_all_can_reach(clinic, database, tmp_path):
    flags = ("--tracking-uri", database, IN_PROCESS)
    assert f"Set {ROOT}" in clinic.sweep(*flags).ends(2).err

    (shared := tmp_path / "shared").mkdir()
    clinic.environment = {ROOT: str(shared)}
    clinic.completes(clinic.sweep(*flags), Recorded(database))

    assert list(shared.rglob("MLmodel"))
    assert not (clinic.folder / "mlruns").exists()
    assert predicts_elsewhere(clinic, database, tmp_path / "elsewhere")


def test_s3_is_tried_before_the_first_trial(clinic, database, s3, tmp_path):
    flags = ("--tracking-uri", database, IN_PROCESS)
    clinic.environment = {ROOT: "s3://models/team"}
    without = "import sys; sys.modules['boto3'] = None; from cadsearch.cli.main import main; main()"
    said = clinic.launch(sys.executable, "-c", without, *SWEEP, *flags).ends(1).err
    assert "pip install '.[s3]'" in " ".join(said.split())
    assert "NoSuchBucket" in clinic.sweep(*flags).ends(1).err
    assert Recorded(database).trials() == []

    s3.create_bucket(Bucket="models")
    clinic.completes(clinic.sweep(*flags), Recorded(database))

    stored = [each["Key"] for each in s3.list_objects_v2(Bucket="models")["Contents"]]
    assert any(key.endswith("/MLmodel") for key in stored)
    assert predicts_elsewhere(clinic, database, tmp_path / "elsewhere")
