import gzip
from types import SimpleNamespace

import numpy as np
import psutil
import pytest

from cadsearch.data.limits import MAX_COLUMNS, MAX_LINE_LENGTH
from cadsearch.data.loading import load_cohort
from cadsearch.errors import InputError


def test_columns(read):
    with pytest.raises(InputError, match="limit is 20,000"):
        read(",".join(f"f{n}" for n in range(MAX_COLUMNS + 1)))


def test_line_length(read):
    with pytest.raises(InputError, match="line 1: longer than the limit"):
        read("x" * (MAX_LINE_LENGTH + 1))


def test_gzip_expansion(read):
    with pytest.raises(InputError, match="unpacks to over 200 times"):
        read(gzip.compress((b" " * 9999 + b"\n") * 4000), "bomb.csv.gz")


@pytest.mark.parametrize(
    ("shape", "message"), [((1, 600, 600), "regions of 360,000"), ((2000, 100, 100), "unpacks")]
)
def test_images(tmp_path, shape, message):
    np.savez_compressed(tmp_path / "a.npz", train_images=np.zeros(shape, np.uint8))
    with pytest.raises(InputError, match=message):
        load_cohort(tmp_path / "a.npz", need_labels=False)


def test_memory_is_judged_before_the_file_is_read_to_its_end(read, monkeypatch):
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=10**6))
    with pytest.raises(InputError, match="GB of memory"):
        read("patient_id,label,x\n" + "A,1,1\n" * 300_000 + "a broken last line\n")
