import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def real_data():
    """The folder of public data sets that CADSEARCH_TEST_DATA names."""
    folder = os.environ.get("CADSEARCH_TEST_DATA")
    if not folder:
        pytest.skip("CADSEARCH_TEST_DATA is not set")
    return Path(folder).resolve()
