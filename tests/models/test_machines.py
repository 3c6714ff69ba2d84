"""The Boltzmann machines, against enumeration and finite differences."""

import itertools

import numpy as np
import pytest
import torch
from scipy.special import logsumexp, softmax

from cadsearch.errors import CadsearchError
from cadsearch.models import OSRBM, SSRBM
from cadsearch.models.rbm.classification import Batch, LabelledMachine, _Adam
from cadsearch.models.rbm.machines import Machine, Noise, has_onednn_product, product

CENTRE = np.array([0.25, 0.5, 0.75])
ROWS = np.array(list(itertools.product([0.0, 1.0], repeat=3)))
HIDDEN = np.array(list(itertools.product([-0.5, 0.5], repeat=2)))


def seeded(seed=0):
    return Noise(np.random.default_rng(seed))


def tiny(bernoulli):
    noise = seeded(1)
    centre = torch.tensor([0.2, 0.5, 0.7])
    return Machine(noise.normal(2, 3) * 1.5, noise.normal(3), noise.normal(2), centre, bernoulli)


def states(units):
    return np.array(list(itertools.product([0.0, 1.0], repeat=units)))


def enumerated(machine):
    """p(row) for every binary row, from the energy alone."""
    W = machine.weights.numpy()
    b = machine.visible_bias.numpy()
    c = machine.hidden_bias.numpy()
    visible = states(len(b)) - machine.centre.numpy()
    hidden = states(len(c)) - 0.5
    return softmax([[h @ (W @ v + c) + b @ v for h in hidden] for v in visible]).sum(1)


def after_burn_in(machine):
    visible, _ = next(itertools.islice(machine.gibbs(torch.zeros(40_000, 3), seeded()), 30, None))
    return visible.numpy()


def test_gibbs_samples_follow_the_enumerated_distribution():
    machine = tiny(bernoulli=True)
    rows = (after_burn_in(machine) + machine.centre.numpy()).round()
    shares = np.bincount((rows @ [4, 2, 1]).astype(int)) / len(rows)
    np.testing.assert_allclose(shares, enumerated(machine), atol=0.008)


def test_gaussian_samples_have_the_moments_of_the_exact_mixture():
    machine = tiny(bernoulli=False)
    hidden = states(2) - 0.5
    means = machine.visible_bias.numpy() + hidden @ machine.weights.numpy()
    mixing = softmax(hidden @ machine.hidden_bias.numpy() + (means**2).sum(1) / 2)
    covariance = np.eye(3) + np.cov(means.T, aweights=mixing, bias=True)
    visible = after_burn_in(machine)
    np.testing.assert_allclose(visible.mean(0), mixing @ means, atol=0.03)
    np.testing.assert_allclose(np.cov(visible.T), covariance, atol=0.06)


def test_training_recovers_a_distribution_that_independent_units_cannot_express():
    target = np.array([0.5, 0.02, 0.02, 0.02, 0.02, 0.02, 0.02, 0.38])
    noise = seeded()
    rows = noise.tensor(np.repeat(states(3), (target * 100).round().astype(int), axis=0))
    machine = Machine.untrained(rows.mean(0), 4, True, noise)
    assert np.abs(enumerated(machine) - target).max() > 0.25
    machine.train(rows, updates=1500, batch=64, learning_rate=0.5, noise=noise)
    np.testing.assert_allclose(enumerated(machine), target, atol=0.03)


def test_weights_that_are_not_numbers_count_as_divergence():
    machine = tiny(bernoulli=False)
    machine.weights[0, 0] = torch.nan
    with pytest.raises(CadsearchError, match="diverged"):
        machine.train(torch.zeros(4, 3), 2, 4, 0.1, seeded())


@pytest.fixture
def noise():
    return Noise(np.random.default_rng(0))


def tiny_classifier(noise, bernoulli=True):
    parts = noise.normal(2, 3), noise.normal(3), noise.normal(2), noise.tensor(CENTRE)
    return LabelledMachine(Machine(*parts, bernoulli), noise.normal(2) * 2, noise.tensor(0.3))


def log_joint(parameters, bernoulli=True):
    """log p(row, y) for each of ROWS and both labels, by summing the energy over all states."""
    W, b, c, u, (d,) = np.split(parameters, [6, 9, 11, 13])
    W = W.reshape(2, 3)
    visible = ROWS - CENTRE
    without_v = np.array([HIDDEN @ (c + (y - 0.5) * u) + d * y for y in (0, 1)])
    table = logsumexp(without_v + (visible @ (b + HIDDEN @ W).T)[:, None], axis=2)
    if bernoulli:
        return table - logsumexp(table)
    gaussian_integrals = ((b + HIDDEN @ W) ** 2).sum(1) / 2
    return table - (visible**2).sum(1)[:, None] / 2 - logsumexp(without_v + gaussian_integrals)


def finite_differences(loss, model):
    at = model.parameters.double().numpy()
    return [(loss(at + step) - loss(at - step)) / 2e-5 for step in 1e-5 * np.eye(len(at))]


def test_log_odds_match_enumeration(noise):
    model = tiny_classifier(noise)
    joint = log_joint(model.parameters.double().numpy())
    odds = model.log_odds(model.machine.hidden_input(noise.tensor(ROWS - CENTRE)))
    np.testing.assert_allclose(odds, joint[:, 1] - joint[:, 0], atol=1e-5)


def test_discriminative_gradient_matches_finite_differences(noise):
    model = tiny_classifier(noise)
    labels = np.array([0, 1, 1, 0, 0, 0, 1, 0])
    shares = np.linspace(0, 1, 8)

    def loss(parameters):
        joint = log_joint(parameters)
        return shares @ (logsumexp(joint, axis=1) - joint[np.arange(8), labels])

    gradient = model.discriminative_gradient(*map(noise.tensor, (ROWS - CENTRE, labels, shares)))
    np.testing.assert_allclose(gradient, finite_differences(loss, model), atol=1e-5)


@pytest.mark.parametrize("bernoulli", [True, False])
def test_long_contrastive_divergence_matches_finite_differences(noise, bernoulli):
    model = tiny_classifier(noise, bernoulli)
    pool = [1, 6, 7]

    def loss(parameters):
        return -logsumexp(log_joint(parameters, bernoulli), axis=1)[pool].mean()

    visible = noise.tensor(ROWS[pool] - CENTRE).repeat(20_000, 1)
    gradient = model.generative_gradient(visible, noise, gibbs_steps=20)
    np.testing.assert_allclose(gradient, finite_differences(loss, model), atol=0.015)


def test_the_unlabelled_term_makes_the_pool_more_likely(noise):
    def likelihood_after(unlabelled_weight):
        model = tiny_classifier(Noise(np.random.default_rng(3)))
        labelled = ROWS[[0, 7]] - CENTRE, [0, 1], [0.5, 0.5]
        batch = Batch(*map(noise.tensor, (*labelled, ROWS[[1, 6] * 8] - CENTRE)))
        model.train([batch] * 300, [0.05] * 300, unlabelled_weight, 0, noise)
        return np.exp(log_joint(model.parameters.double().numpy()))[[1, 6]].sum()

    assert likelihood_after(0) < 0.5 < 0.9 < likelihood_after(1)


def test_adam_matches_torch(noise):
    ours = torch.zeros(5)
    theirs = torch.zeros(5)
    adam = _Adam(ours, torch.ones(5))
    reference = torch.optim.Adam([theirs], lr=0.1)
    for gradient in noise.normal(20, 5):
        theirs.grad = gradient.clone()
        reference.step()
        adam.step(gradient, 0.1)
    np.testing.assert_allclose(ours, theirs, atol=1e-5)


def test_bernoulli_draws_have_their_probability_and_certainties_are_certain():
    probabilities = torch.tensor([0, 0.01, 0.5, 0.99, 1])
    means = seeded().bernoulli(probabilities.repeat(400_001, 1)).double().mean(0)
    np.testing.assert_allclose(means, probabilities, atol=0.003)
    assert means[[0, -1]].tolist() == [0, 1]


@pytest.mark.parametrize("shape", [(3, 4, 5), (64, 6400, 17), (17, 64, 6400), (1, 2100, 2100)])
def test_product_matches_numpy_in_either_memory_order(shape):
    noise = seeded()
    left = noise.normal(*shape[:2])
    right = noise.normal(*shape[1:])
    expected = left.double().numpy() @ right.double().numpy()
    for a in (left, left.T.contiguous().T):
        for b in (right, right.T.contiguous().T):
            np.testing.assert_allclose(product(a, b), expected, atol=1e-3)


def test_the_callers_thread_count_is_kept_and_changes_nothing():
    rows = np.random.default_rng(0).random((140, 6400), np.float32)
    labels = np.arange(140) % 2

    def trained_on(threads):
        torch.set_num_threads(threads)
        enlarged = OSRBM(ratio=1, updates=10, pixels=True).fit_resample(rows, labels)
        weights = SSRBM(epochs=3, pixels=True).fit(*enlarged).weights_
        assert torch.get_num_threads() == threads
        return weights

    before = torch.get_num_threads()
    try:
        np.testing.assert_array_equal(trained_on(1), trained_on(2))
    finally:
        torch.set_num_threads(before)


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="torch has no oneDNN")
def test_torch_still_has_the_private_product():
    assert has_onednn_product()


def test_without_the_private_product_the_public_one_is_used(monkeypatch, request):
    monkeypatch.setattr(torch.ops, "mkldnn", None)
    has_onednn_product.cache_clear()
    request.addfinalizer(has_onednn_product.cache_clear)
    left = torch.rand(256, 256)
    right = torch.rand(256, 256)
    assert torch.equal(product(left, right), left @ right)
