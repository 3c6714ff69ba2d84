from dataclasses import replace

import pandas as pd
import pytest

import cadsearch
from cadsearch.data.datasets import CohortShape, simulate
from cadsearch.data.provenance import check_provenance
from cadsearch.data.writing import write_cohort
from cadsearch.errors import InputError

EMBEDDED = {"backbone": "lab/net@abc", "weights": "01", "preprocessing": "112 pixels"}


def check(model, cohort, features=("area", "embedding_0")):
    return check_provenance(tuple(model.items()), tuple(cohort.items()), features)


def test_the_record_survives_files_splits_and_pandas_and_changes_no_fingerprint(tmp_path):
    plain = simulate(CohortShape(40, 12, 100, 3))
    record = (("detect", "2"), *EMBEDDED.items())
    write_cohort(replace(plain, provenance=record), tmp_path / "a.parquet")
    cadsearch.inspect(tmp_path / "a.parquet", save_split=tmp_path / "split.parquet")
    frame = pd.read_parquet(tmp_path / "split.parquet").query("split == 'test'")
    frame.to_parquet(tmp_path / "part.parquet")
    for source in tmp_path / "split.parquet", frame, tmp_path / "part.parquet":
        cohort = cadsearch.load(source)
        assert cohort.select(cohort.patient_labels == 1).provenance == record
    assert cadsearch.load(tmp_path / "a.parquet").fingerprint == plain.fingerprint


@pytest.mark.parametrize("record", [{}, {"detect": "2"}, EMBEDDED])
def test_like_records_pass_in_silence(record):
    assert check(record, record) == []


def test_a_copy_of_the_weights_under_another_name_is_the_same_backbone():
    assert check(EMBEDDED, EMBEDDED | {"backbone": "my-folder"}) == []


@pytest.mark.parametrize(
    ("change", "message"),
    [({"weights": "02"}, "from lab/net@abc"), ({"preprocessing": "224 pixels"}, "224 pixels")],
)
def test_other_embeddings_are_refused_by_a_model_that_reads_them(change, message):
    with pytest.raises(InputError, match=message):
        check(EMBEDDED, EMBEDDED | change)
    assert check(EMBEDDED, EMBEDDED | change, features=["area"]) == []


@pytest.mark.parametrize(
    ("model", "cohort", "message"),
    [
        ({"detect": "2"}, {"detect": "3"}, "version 2 of detect, and this one from version 3"),
        ({}, {"detect": "2"}, "came from an unrecorded source"),
        ({"detect": "2"}, {}, "this one from an unrecorded source"),
        (EMBEDDED, {}, "This cohort does not record the backbone"),
        ({}, EMBEDDED, "The model does not record the backbone"),
    ],
)
def test_another_detector_or_a_lost_record_is_a_warning(model, cohort, message):
    (warning,) = check(model, cohort)
    assert message in warning
