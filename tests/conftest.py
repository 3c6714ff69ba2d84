import os
from pathlib import Path

import pytest

from tests.running import Cadsearch


@pytest.fixture(scope="session")
def real_data():
    """The folder of public data sets that CADSEARCH_TEST_DATA names."""
    folder = os.environ.get("CADSEARCH_TEST_DATA")
    if not folder:
        pytest.skip("CADSEARCH_TEST_DATA is not set")
    return Path(folder).resolve()


@pytest.fixture(scope="session", autouse=True)
def _no_store_of_the_developers():
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("MLFLOW_TRACKING_URI", raising=False)
        patch.delenv("RAY_ADDRESS", raising=False)
        yield


@pytest.fixture
def cli(tmp_path):
    """The installed command, in an empty workspace."""
    return Cadsearch(tmp_path)
