import tempfile
from pathlib import Path

import pytest

pytest.register_assert_rewrite("tests.faults.clinic", "tests.faults.processes")

from tests.faults.clinic import clinic, swept, undisturbed  # noqa: E402, F401
from tests.server.servers import Postgres, Server  # noqa: E402


@pytest.fixture
def postgres():
    with tempfile.TemporaryDirectory() as folder:  # pytest's own is closed to other users
        postgres = Postgres(Path(folder))
        postgres.start()
        yield postgres
        postgres.stop()


@pytest.fixture
def server(postgres, tmp_path):
    """On an empty database, and not yet started."""
    postgres.run("createdb", "mlflow")
    server = Server(postgres, "mlflow", tmp_path / "team artifacts")
    yield server
    server.kill()
