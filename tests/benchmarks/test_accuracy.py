import json
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest

from benchmarks.accuracy.cohorts import patient_labels, split_cohort, with_split
from benchmarks.accuracy.command import main
from benchmarks.accuracy.entrants.rows import divide, summarised
from benchmarks.accuracy.figures import figures


def specificity_by_trying_every_cut(sick, healthy, sensitivity):
    cuts = [cut for cut in sick if Fraction(int(np.sum(sick >= cut)), len(sick)) >= sensitivity]
    return np.mean(healthy < max(cuts))


@pytest.mark.parametrize("positives", [1, 19, 20, 41, 60])
def test_the_figures_are_those_of_their_definitions(positives):
    random = np.random.default_rng(positives)
    sick, healthy = (random.normal(*each).round(1) for each in [(1, 1, positives), (0, 1, 50)])
    sick[1:2], healthy[:3] = np.inf, np.inf
    labels, scores = np.r_[np.ones(positives), np.zeros(50)], np.r_[sick, healthy]
    scores[-50], scores[-49] = np.nan, -np.inf  # no better than the inf that they replace
    wins = (sick[:, None] > healthy) + (sick[:, None] == healthy) / 2
    assert figures(labels, scores) == pytest.approx(
        {
            "auc": wins.mean(),
            "specificity": specificity_by_trying_every_cut(sick, healthy, Fraction(95, 100)),
            "osps": specificity_by_trying_every_cut(sick, healthy, 1),
        }
    )


@pytest.fixture
def frame():
    """100 patients of three rows. A fifth of them have one positive row."""
    row = np.arange(300)
    columns = {"patient_id": (row // 3).astype(str), "label": (row % 15 == 0).astype(int)}
    return pd.DataFrame(columns | {"size": row, "kind": [f"k{each // 3}" for each in row]})


def test_a_split_is_seeded_stratified_and_by_patient(frame):
    split = with_split(frame, 0)
    assert split.groupby("patient_id")["split"].nunique().eq(1).all()
    assert patient_labels(split[split["split"] == "test"]).value_counts().to_dict() == {0: 24, 1: 6}
    assert split.equals(with_split(frame, 0))
    assert not split.equals(with_split(frame, 1))


def test_peers_learn_from_the_training_patients_features_alone(frame):
    train, labels, test = divide(with_split(frame, 0))
    assert list(train.features) == list(test.features) == ["size", "kind"]
    assert len(labels) == 210
    assert set(train.patients).isdisjoint(test.patients)
    assert test.features["kind"].isna().all()
    highest = test.by_patient(test.features["size"].to_numpy())
    assert highest.to_dict() == {patient: 3 * int(patient) + 2 for patient in test.patients}


def test_a_summary_has_each_patients_minimum_mean_and_maximum(frame):
    split = with_split(frame.assign(kind=["a", "a", "b"] * 100), 0)
    summary = summarised(split).set_index("patient_id")
    assert summary.loc["5"].tolist()[:9] == pytest.approx([15, 16, 17, 0, 2 / 3, 1, 0, 1 / 3, 1])
    assert summary["label"].equals(patient_labels(split))


@pytest.mark.usefixtures("real_data")
def test_the_length_of_a_stay_tells_nothing_about_sepsis():
    frame, _ = split_cohort("sepsis", 0)
    assert set(frame["patient_id"].value_counts()) == {12}


def test_the_table_pairs_splits_and_a_missing_result_empties_the_mean(tmp_path, capsys):
    right, wrong = [0, 1], [1, 0]
    kept = {"screen": [right, right, right, wrong], "lightgbm": [right, wrong, right, wrong]}
    kept["papers"] = [right, right, right]
    kept["lightgbm-summary"] = [right, right, wrong, wrong]  # heart has no summary to try
    for name, results in kept.items():
        (tmp_path / name).mkdir()
        for split, scores in zip(["heart-0", "heart-1", "ctg-0", "ctg-1"], results, strict=False):
            result = {"labels": [0, 1], "scores": scores, "wall": 2, "cpu": 1}
            (tmp_path / name / f"{split}.json").write_text(json.dumps(result))
    chosen = "--table-only --seeds 0 1 --cohorts heart ctg --contestants screen lightgbm papers"
    assert main([*chosen.split(), "--results", str(tmp_path)]) == 1
    lines = [line[2:-2].split(" | ") for line in capsys.readouterr().out.splitlines()]
    auc_and_lead = {(line[0], line[1]): (line[2], line[5]) for line in lines}
    assert auc_and_lead["ctg", "lightgbm"] == ("0.500 ± 0.500", "+0.000 ± 0.000")
    assert auc_and_lead["**Mean**", "screen"] == ("0.750 ± 0.250", "")
    assert auc_and_lead["**Mean**", "lightgbm"] == ("0.500 ± 0.354", "+0.250 ± 0.250")
    assert auc_and_lead["**Mean**", "papers"] == ("", "")


@pytest.mark.usefixtures("real_data")
@pytest.mark.parametrize(
    ("name", "rows", "features", "patients", "positives"),
    [
        ("heart", 920, 13, 920, 509),
        ("thyroid", 3772, 29, 3772, 231),
        ("cbis-ddsm", 3568, 10, 1566, 752),
        ("ctg", 2126, 21, 352, 148),
        ("mammographic-masses", 961, 5, 961, 445),
        ("musk", 476, 166, 92, 47),
        ("elephant", 1391, 230, 200, 100),
        ("mias", 12318, 22, 138, 82),
    ],
)
def test_cohorts_have_their_published_sizes(name, rows, features, patients, positives):
    frame, _ = split_cohort(name, 0)
    labels = patient_labels(frame)
    assert (frame.shape, len(labels), labels.sum()) == ((rows, features + 3), patients, positives)
