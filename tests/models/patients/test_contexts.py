import numpy as np
import pandas as pd
import pytest

from cadsearch.models.patients.contexts import Relative, Summary


@pytest.fixture
def table():
    random = np.random.default_rng(0)
    rows = random.normal(size=(200, 4)).astype(np.float32)
    rows[random.random(rows.shape) < 0.4] = np.nan
    return rows, 3 * random.integers(40, size=200)


def test_relative_adds_the_distance_from_the_patients_median(table):
    rows, patients = table
    medians = pd.DataFrame(rows).groupby(patients).transform("median")
    np.testing.assert_allclose(Relative().rows(*table), np.c_[rows, rows - medians], atol=1e-6)


def test_summary_has_each_patients_minima_means_and_maxima(table):
    groups = pd.DataFrame(table[0]).groupby(table[1])
    expected = np.hstack([groups.transform(name) for name in ("min", "mean", "max")])
    np.testing.assert_allclose(
        Summary().rows(*table)[Summary().origins(table[1])], expected, atol=1e-6
    )


def test_summary_learns_from_patient_labels_alone(make_training):
    training = make_training([[1], [3], [5], [7]], [-1] * 4, [4, 4, 9, 2], [1, 1, 0, 0])
    summary = Summary().prepare(training)
    assert summary.rows.tolist() == [[7, 7, 7], [1, 2, 3], [5, 5, 5]]
    assert (summary.labels.tolist(), summary.costs.tolist()) == ([0, 1, 0], [0.75, 1.5, 0.75])
