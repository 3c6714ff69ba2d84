import gc
import os
from pathlib import Path

import pytest

from tests.running import Cadsearch

# Files are handed to the test processes in order, and a long one must not be the last to start.
LONGEST_FIRST = ("cluster", "install", "server", "faults", "workflows", "formats")


def pytest_configure():
    gc.set_threshold(100_000)  # as the command does: the libraries have millions of objects


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    place = {folder: index for index, folder in enumerate(LONGEST_FIRST)}
    items.sort(key=lambda item: place.get(item.path.parent.name, len(place)))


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
    """The command, in an empty workspace."""
    return Cadsearch(tmp_path)
