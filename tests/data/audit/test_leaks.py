import numpy as np
import pandas as pd
import pytest

from cadsearch.data.audit.leaks import audit
from cadsearch.data.datasets.simulator import CohortShape, simulate
from cadsearch.data.layout import TableLayout
from cadsearch.data.loading import load_cohort


def clean_table(seed, patients=300, positives=45):
    rng = np.random.default_rng(seed)
    sick = rng.permutation(patients) < positives
    owner = np.repeat(np.arange(patients), 4)
    label = sick[owner] & (np.arange(len(owner)) % 4 == 0)
    return pd.DataFrame(
        {
            "patient_id": 70_000 + owner,
            "label": label.astype(int),
            "contrast": rng.normal(size=len(owner)) + 2 * label,
            "area": rng.integers(10, 5000, len(owner)),
            "age": rng.integers(40, 80, patients)[owner],
            "density": rng.random(patients)[owner],
            "constant": 1,
        }
    )


def only_warning(table, held_out=None):
    (warning,) = map(str, audit(load_cohort(table), held_out))
    assert "7000" not in warning
    return warning


def is_sick(table):
    return table.groupby("patient_id")["label"].transform("max")


def by_level(table):
    """Twenty diagnoses, of which the odd ones are the sick. No order of their codes shows it."""
    return "d" + (table["area"] % 10 * 2 + table["label"]).astype(str)


@pytest.mark.parametrize(("patients", "positives"), [(12, 4), (40, 5), (100, 50), (600, 30)])
def test_clean_data_gives_no_warning(patients, positives):
    for seed in range(25):
        held_out = np.arange(patients) % 3 == 0
        assert audit(load_cohort(clean_table(seed, patients, positives)), held_out) == []
        assert audit(simulate(CohortShape(patients, positives, 8 * patients, 12), seed)) == []


@pytest.mark.parametrize("name", ["demo", "wdbc"])
def test_strong_honest_features_are_no_leak(name):
    assert audit(load_cohort(name)) == []


def test_a_table_sorted_by_a_measurement_is_no_leak():
    assert audit(load_cohort(clean_table(0).sort_values("density"))) == []


@pytest.mark.parametrize("seed", range(8))
def test_ids_that_predict_the_label(seed):
    table = clean_table(seed)
    # As in KDD Cup 2008, most positives have ids in one range, here neither the first nor the last.
    gathered = (is_sick(table) == 1) & (table["patient_id"] % 4 > 0)
    table["patient_id"] += np.where(gathered, 5_000_000, table["patient_id"] % 2 * 9_000_000)
    assert only_warning(table).startswith("Patient ids predict the label")


@pytest.mark.parametrize(("patients", "positives"), [(300, 45), (24, 12)])
def test_row_order_that_predicts_the_label(patients, positives):
    table = clean_table(0, patients, positives).sort_values("label", ascending=False)
    assert only_warning(table).startswith("Row order predicts the label")


@pytest.mark.parametrize(
    ("leak", "expected"),
    [
        (lambda t: t["contrast"] / 20 - t["label"], "the label: alone it predicts the label"),
        (lambda t: t["label"] ^ (t.index % 41 == 1), "the label: alone it predicts the label"),
        (is_sick, "the label: alone it predicts the patient's label"),
        (lambda t: t["area"].where(t["label"] == 1), "the label: whether it is missing"),
        (by_level, "the label: alone it predicts the label"),
        (lambda t: t["patient_id"], "an id: its rank correlation with the patient id"),
        (lambda t: t["patient_id"] * 7919 % 1009, "an id: it is one whole number per patient"),
    ],
)
def test_a_feature_that_nearly_is_the_label_or_an_id(leak, expected):
    warning = only_warning(clean_table(0).assign(extra=leak))
    assert warning.startswith(f"Feature 'extra' nearly is {expected}")
    assert "--ignore" in warning


def test_a_copy_of_the_label_shows_even_with_few_positives():
    table = clean_table(0, patients=40, positives=6)
    assert "'extra'" in only_warning(table.assign(extra=table["label"] + table["contrast"] / 50))


def test_a_feature_that_counts_rows():
    table = clean_table(0).sample(frac=1, random_state=0).assign(extra=np.arange(1200))
    assert "the row number" in only_warning(table)


def test_a_patient_entered_twice():
    table = clean_table(0)
    table = pd.concat([table, table.head(4).assign(patient_id=70_300)])
    last = np.arange(301) == 300
    assert "identical to training rows: 4 of 4, in 1 of 1" in only_warning(table, last)
    assert "folds can put on both sides: 2 of 301" in only_warning(table)


def test_a_patients_own_repeated_rows_are_no_leak():
    table = clean_table(0)
    assert audit(load_cohort(pd.concat([table, table])), np.arange(300) < 100) == []


def test_nothing_to_audit():
    frame = pd.DataFrame({"patient_id": ["A", "B"], "x": np.nan})
    assert audit(load_cohort(frame, need_labels=False)) == []


@pytest.mark.parametrize(("patients", "positives"), [(40, 5), (100, 10), (300, 45)])
def test_honest_categories_are_no_leak_however_many_levels(patients, positives):
    for seed in range(10):
        table = clean_table(seed, patients, positives)
        table["ward"] = "w" + (table["age"] % (patients // 3)).astype(str)
        table["view"] = "v" + (table["area"] % (patients // 3)).astype(str)
        assert audit(load_cohort(table, TableLayout(categorical="ward,view"))) == []


def test_a_category_with_a_level_for_each_patient():
    table = clean_table(0).assign(extra=lambda t: "n" + t["patient_id"].astype(str))
    (warning,) = map(str, audit(load_cohort(table, TableLayout(categorical="extra"))))
    assert warning.startswith("Feature 'extra' nearly is an id: it has 300 different levels")


def test_gaps_that_give_the_label_away_only_together():
    table, rng = clean_table(0), np.random.default_rng(1)
    for n in range(12):
        is_tested = rng.random(len(table)) < np.where(table["label"], 0.8, 0.2)
        table[f"test_{n}"] = np.where(is_tested, rng.random(len(table)), np.nan)
    assert only_warning(table).startswith("The number of gaps in a row nearly is the label")


@pytest.mark.parametrize(
    ("values", "codes"),
    [
        (range(40, 80), [999]),
        (range(40, 80), [888, 999]),
        (range(-20, 80), [-999]),
        (range(0, 5000, 7), [-99]),
        (range(40, 80), [-1]),
        (range(120, 300), [0]),
        (range(18, 45), [99.9]),
        ([1, 2, 3], [9]),
    ],
)
def test_an_undeclared_code_is_named_with_a_flag_that_settles_it(values, codes):
    table = clean_table(0)
    table["extra"] = np.random.default_rng(1).choice(
        [*values, *codes * (1 + len(values) // 20)], 1200
    )
    flag = ",".join(f"extra={code}" for code in codes)
    assert only_warning(table).endswith(f"add --missing-values {flag}.")
    assert audit(load_cohort(table, TableLayout(missing_values=flag))) == []


@pytest.mark.parametrize(
    "values", [range(18, 100), range(10), [-1, 0, 1], range(1000), range(-9, 30), range(50), [0, 1]]
)
def test_honest_values_that_could_be_codes(values):
    table = clean_table(0).assign(extra=np.random.default_rng(1).choice(values, 1200))
    assert audit(load_cohort(table)) == []
