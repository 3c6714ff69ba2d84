import subprocess
import sys
from itertools import product

import numpy as np
import pytest
from scipy.special import expit, softmax
from sklearn.datasets import make_circles
from sklearn.metrics import roc_auc_score

from cadsearch.errors import CadsearchError
from cadsearch.models.rbm.classification import _Adam
from cadsearch.models.rbm.ssrbm import SSRBM, SupervisedRBM


def logistic_rows(count=2000):
    generator = np.random.default_rng(0)
    rows = generator.normal(size=(count, 3))
    truth = expit(1.5 * rows[:, 0] - 3)
    return rows, (generator.random(count) < truth).astype(int), truth


def with_pool(labels):
    return np.where(np.arange(len(labels)) % 2, labels, -1)


def test_scores_and_activations_match_enumeration_of_the_stored_machine():
    rows, labels, _ = logistic_rows(200)
    model = SSRBM(hidden=3).fit(rows, labels)
    rows = rows[:10].astype(np.float32)
    hidden = np.array(list(product([0, 1], repeat=3)))
    if_negative = (rows @ model.weights_.T + model.hidden_bias_) @ hidden.T
    if_positive = if_negative + hidden @ model.label_weights_ + model.label_bias_
    posterior = softmax(np.stack([if_negative, if_positive], axis=1), axis=(1, 2))
    np.testing.assert_allclose(expit(model.decision_function(rows)), posterior[:, 1].sum(1))
    np.testing.assert_allclose(model.transform(rows), posterior.sum(1) @ hidden)


def test_balanced_batches_still_give_the_true_probabilities_on_any_scale():
    rows, labels, truth = logistic_rows()
    rows = rows * [1000, 0.001, 1] + [5000, 0, -70]
    probabilities = expit(SSRBM().fit(rows, labels).decision_function(rows))
    assert np.abs(probabilities - truth).mean() < 0.025


def test_costs_shift_the_log_odds_by_their_logarithm():
    rows, labels, _ = logistic_rows()
    plain = SSRBM().fit(rows, labels).decision_function(rows)
    costly = SSRBM().fit(rows, labels, np.where(labels, 10, 1)).decision_function(rows)
    assert np.median(costly - plain) == pytest.approx(np.log(10), abs=0.25)


def test_costs_within_a_class_count_too():
    labels = np.tile([0, 1, 1], 100)
    rows = np.tile([[0.0], [1.0], [-1.0]], (100, 1))
    scores = SSRBM().fit(rows, labels, np.tile([1, 1, 0], 100)).decision_function([[1], [-1]])
    assert scores[0] > 0 > scores[1]


def test_learns_a_boundary_that_is_not_linear():
    rows, labels = make_circles(600, noise=0.1, factor=0.4, random_state=0)
    assert SSRBM().fit(rows[:300], labels[:300]).score(rows[300:], labels[300:]) > 0.95


def test_finds_a_faint_rare_patch_in_pixels_of_varying_brightness():
    generator = np.random.default_rng(0)
    labels = (generator.random(3000) < 0.04).astype(int)
    rows = generator.uniform(0.2, 0.6, (3000, 1)) + generator.uniform(-0.15, 0.15, (3000, 144))
    rows[labels == 1, 60:80] += 0.08
    model = SSRBM(pixels=True).fit(rows[:2000], with_pool(labels[:2000]))
    assert roc_auc_score(labels[2000:], model.decision_function(rows[2000:])) > 0.95


def test_the_pool_matters_unless_its_weight_is_zero():
    rows, labels, _ = logistic_rows(400)
    supervised = SupervisedRBM().fit(rows[1::2], labels[1::2])
    without, with_it = (SSRBM(unlabelled_weight=w).fit(rows, with_pool(labels)) for w in (0, 0.1))
    np.testing.assert_array_equal(without.weights_, supervised.weights_)
    assert not np.allclose(with_it.weights_, supervised.weights_, atol=0.01)
    assert supervised.notes() == with_it.notes() == []


@pytest.mark.parametrize("learner", [SSRBM, SupervisedRBM])
def test_hiding_labels_does_not_shorten_the_training(learner, monkeypatch):
    rows, labels, _ = logistic_rows(640)
    rates = []
    monkeypatch.setattr(_Adam, "step", lambda self, gradient, rate: rates.append(rate))
    learner(epochs=3).fit(rows, with_pool(labels))
    assert len(rates) == 30


@pytest.mark.parametrize("rate", [1e3, 1e12])
def test_divergence_is_an_error_with_advice(rate):
    rows, labels, _ = logistic_rows(200)
    with pytest.raises(CadsearchError, match=r"diverged.*Lower learner\.learning_rate"):
        SSRBM(learning_rate=rate).fit(rows, with_pool(labels))


def test_a_stored_model_scores_without_torch(tmp_path):
    rows, labels, _ = logistic_rows(200)
    model = SSRBM().fit(rows, labels)
    np.savez(tmp_path / "state.npz", **model.state())
    script = """
import sys, numpy
from cadsearch.models import SSRBM
print(SSRBM().restore(numpy.load(sys.argv[1])).decision_function([[1, 2, 3]])[0])
assert "torch" not in sys.modules
"""
    printed = subprocess.check_output([sys.executable, "-c", script, tmp_path / "state.npz"])
    assert float(printed) == pytest.approx(model.decision_function([[1, 2, 3]])[0], abs=1e-12)


def test_ranks_breastmnist(real_data):
    data = np.load(real_data / "breastmnist" / "BreastMNIST.npz")
    train, test = (data[f"{part}_images"].reshape(-1, 784) / 255 for part in ("train", "test"))
    model = SSRBM(pixels=True).fit(train, data["train_labels"].ravel())
    assert roc_auc_score(data["test_labels"].ravel(), model.decision_function(test)) > 0.75
