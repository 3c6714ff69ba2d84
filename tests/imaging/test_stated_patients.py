"""Images whose DICOM headers name one patient are one person's, whatever else names them."""

import numpy as np
import pandas as pd
import pytest

import cadsearch
from cadsearch.data.images import ImageFormat
from cadsearch.data.people import copies_in
from cadsearch.data.splits import patient_folds
from cadsearch.errors import InputError
from cadsearch.spec.arguments import Arguments
from cadsearch.spec.options import SWEEP_OPTIONS
from cadsearch.sweeping.partition import partition, read

TWO_EACH = [f"MRN-{n // 2}" for n in range(48)]
NOBODY = ["Anonymous", "12345", ""]
TABLES = [{"patient_column": "none", "ignore": ["exam"]}, {"patient_column": "exam"}]


@pytest.fixture
def scans(tmp_path, save):
    """Saves an exam with each id in its header, as CLASS/EXAM/FILE, and gives their table."""

    def scans(folder, ids):
        rng = np.random.default_rng(list(folder.encode()))
        rows = []
        for n, stated in enumerate(ids):
            label = ("sick", "well")[n // 2 % 2]
            exam = f"{folder}{rng.integers(10**6)}"
            file = f"{folder}/{label}/{exam}/view.dcm"
            save(tmp_path / file, rng.integers(40, 200, (16, 16), np.uint8), PatientID=stated)
            rows.append({"exam": exam, "label": label, "file": file})
        pd.DataFrame(rows).to_csv(tmp_path / f"{folder}.csv", index=False)
        return tmp_path / f"{folder}.csv"

    return scans


def divided(data, **options):
    if data.is_file():
        options["image_column"] = "file"
    arguments = Arguments({"positive": "sick", "folds": 2, **options}, *SWEEP_OPTIONS)
    return partition(read(data, arguments, ImageFormat()), arguments, [])


def owners(cohort):
    return np.array(TWO_EACH)[cohort.candidates["row"]]


@pytest.mark.parametrize("layout", TABLES)
def test_a_tables_person_is_on_one_side_of_every_split_and_counts_once(scans, layout):
    sides = divided(scans("a", TWO_EACH), holdout=0.4, **layout)
    held_out = owners(sides.holdout)
    assert set(held_out).isdisjoint(owners(sides.search))
    assert len(held_out) == len(set(held_out))
    assert sides.positives_if_nested == 12
    folds = patient_folds(sides.search, 3, seed=0)[sides.search.candidate_patients]
    assert (pd.Series(folds).groupby(owners(sides.search)).nunique() == 1).all()


@pytest.mark.parametrize("layout", [{}, *TABLES])
@pytest.mark.parametrize("place", [0, 2], ids=["sick", "well"])
def test_a_person_in_both_data_and_test_is_refused(scans, layout, place):
    ids = [f"NEW-{n}" for n in range(8)]
    ids[place] = "MRN-3"
    files = [scans("a", TWO_EACH), scans("b", ids)]
    data, test = (file if layout else file.with_suffix("") for file in files)
    with pytest.raises(InputError, match=r"^1 patients of --test.*DICOM") as refusal:
        divided(data, test=test, **layout)
    assert "MRN" not in str(refusal.value)


@pytest.mark.parametrize("layout", [{}, *TABLES])
@pytest.mark.parametrize("anybody", NOBODY)
def test_an_id_that_names_nobody_joins_nobody(scans, layout, anybody):
    files = [scans("a", [anybody] * 16), scans("b", [anybody] * 8)]
    data, test = (file if layout else file.with_suffix("") for file in files)
    sides = divided(data, test=test, **layout)
    assert not copies_in(sides.search).any()
    assert (len(sides.search.patients), len(sides.holdout.patients)) == (16, 8)


def test_a_folder_of_slices_is_the_patients_whom_they_name(scans):
    table = scans("a", TWO_EACH[:8])
    table.write_text(table.read_text().replace("/view.dcm", ""))
    options = {"positive": "sick", "patient_column": "exam", "image_column": "file"}
    cohort = read(table, Arguments(options, *SWEEP_OPTIONS), ImageFormat(as_paths=True))
    assert sorted(owners(cohort.select(~copies_in(cohort)))) == TWO_EACH[:8:2]


def test_one_person_under_two_ids_cannot_set_a_threshold_twice(scans):
    with pytest.raises(InputError, match=r"^2 patients in --test.*DICOM"):
        divided(scans("a", TWO_EACH[8:]), test=scans("b", TWO_EACH[:8]), patient_column="exam")


@pytest.mark.parametrize("layout", TABLES)
def test_embed_refuses_to_write_one_person_under_two_ids(scans, tmp_path, layout):
    table = scans("a", TWO_EACH[:8])
    out = tmp_path / "out.parquet"
    with pytest.raises(InputError, match=r"^4 patients.*DICOM"):
        cadsearch.embed(
            table, out=out, images=tmp_path, image_column="file", positive="sick", **layout
        )
    assert not out.exists()
