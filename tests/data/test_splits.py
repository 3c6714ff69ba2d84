import numpy as np
import pandas as pd
from hypothesis import given, settings
from hypothesis import strategies as st

import cadsearch
from cadsearch.data.splits import ALWAYS_TRAINS, held_out_patients, patient_folds

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=30)


def table(positives, negatives, unknown=0):
    labels = [1] * positives + [0] * negatives + [None] * unknown
    ids = [f"p{number}" for number in range(len(labels))]
    return pd.DataFrame({"patient_id": ids * 2, "label": labels * 2, "x": range(2 * len(ids))})


def held_out_ids(frame, seed=0):
    cohort = cadsearch.load(frame)
    return set(cohort.patients.index[held_out_patients(cohort, 0.3, seed)])


@seeded
@given(st.integers(1, 40), st.integers(1, 90), st.integers(0, 5), st.integers(0, 99))
def test_each_class_gives_its_share_and_unknown_patients_none(positives, negatives, unknown, seed):
    cohort = cadsearch.load(table(positives, negatives, unknown))
    held_out = cohort.patient_labels[held_out_patients(cohort, 0.3, seed)]
    assert abs(np.sum(held_out == 1) - 0.3 * positives) <= 0.5 + 1e-9
    assert abs(np.sum(held_out == 0) - 0.3 * negatives) <= 0.5 + 1e-9
    assert -1 not in held_out


@seeded
@given(st.integers(1, 40), st.integers(1, 90), st.integers(2, 9), st.integers(0, 99))
def test_folds_are_even_in_each_class(positives, negatives, folds, seed):
    cohort = cadsearch.load(table(positives, negatives, unknown=2))
    fold = patient_folds(cohort, folds, seed)
    for label in (0, 1):
        assert np.ptp(np.bincount(fold[cohort.patient_labels == label], minlength=folds)) <= 1
    assert set(fold[cohort.patient_labels == -1]) == {ALWAYS_TRAINS}


def test_the_split_follows_ids_labels_and_the_seed_alone():
    frame = table(20, 50)
    other_rows = frame.sample(frac=1, random_state=1).assign(x=7.0).drop_duplicates()
    assert held_out_ids(frame) == held_out_ids(other_rows) != held_out_ids(frame, seed=1)


def test_repeats_draw_other_folds():
    cohort = cadsearch.load(table(20, 50))
    assert np.any(patient_folds(cohort, 5, 0, repeat=0) != patient_folds(cohort, 5, 0, repeat=1))


def test_a_saved_split_survives_new_patients(tmp_path):
    frame, path = table(20, 50), tmp_path / "frozen.csv"
    cadsearch.inspect(frame, save_split=path)
    newcomers = pd.DataFrame({"patient_id": ["n1", "n2", "n3"], "label": [1, 0, 1], "x": 1.0})
    grown = pd.concat([pd.read_csv(path), newcomers])
    assert held_out_ids(grown, seed=5) == held_out_ids(frame)
