import numpy as np
import pytest
from imblearn.over_sampling import SMOTE as ReferenceSMOTE
from scipy.spatial.distance import cdist

from cadsearch.models.oversampling.smote import SMOTE, even_seeds
from cadsearch.models.training_set import TrainingSet


def training(positives=12):
    labels = np.repeat(np.int8([1, 0, -1]), [positives, 30, 10])
    rows = np.random.default_rng(0).normal(size=(len(labels), 5)).astype(np.float32)
    return TrainingSet(rows, labels, np.arange(len(labels)), labels)


def test_each_row_lies_between_a_positive_and_one_of_its_nearest_positives():
    before = training()
    real, synthetic = before.rows[:12], SMOTE(2.5, neighbours=2).prepare(before).rows[52:]
    between, to_new = cdist(real, real), cdist(real, synthetic)
    pairs = [(i, j) for i in range(12) for j in between[i].argsort()[1:3]]
    detours = np.array([to_new[i] + to_new[j] - between[i, j] for i, j in pairs])
    assert len(synthetic) == 30
    assert detours.min(0).max() < 1e-5


def test_has_the_same_distribution_as_imbalanced_learn():
    before = training().labelled()
    ours = SMOTE(1000, neighbours=3).prepare(before).rows[42:]
    reference = ReferenceSMOTE(sampling_strategy={1: 12_012}, k_neighbors=3, random_state=0)
    theirs = reference.fit_resample(before.rows, before.labels)[0][42:]
    np.testing.assert_allclose(ours.mean(0), theirs.mean(0), atol=0.03)
    np.testing.assert_allclose(np.cov(ours.T), np.cov(theirs.T), atol=0.03)


def test_seeds_are_spread_evenly():
    assert sorted(np.bincount(even_seeds(4, 10, np.random.default_rng(0)))) == [2, 2, 3, 3]


@pytest.mark.parametrize("positives", [1, 3, 5])
def test_too_few_positives_lower_k_with_a_note(positives):
    after = SMOTE().prepare(training(positives))
    assert (after.labels == 1).sum() == 3 * positives
    assert after.notes == (f"Too few positive rows for 5 neighbours: used {positives - 1}.",)
