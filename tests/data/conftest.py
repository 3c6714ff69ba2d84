import pytest

from cadsearch.data.cohort import Columns
from cadsearch.data.layout import TableLayout
from cadsearch.data.loading import load_cohort


@pytest.fixture
def save(tmp_path):
    """Save text or bytes exactly as given, and return the path."""

    def save(content, name="table.csv"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save


@pytest.fixture
def read(save):
    """Load text or bytes as a file, with flags as keywords."""

    def read(content, name="table.csv", features=None, need_labels=True, **flags):
        path, layout = save(content, name), TableLayout(**flags)
        columns = None if features is None else Columns(tuple(features))
        return load_cohort(path, layout, columns=columns, need_labels=need_labels)

    return read
