"""Training on a GPU, against plain torch on the same GPU. Without one, only the RBMs are timed.

The plain RBMs are those of a textbook, with torch's own random numbers and autograd. They make as
many updates as ours, on batches of the same size.
"""

import numpy as np
import torch
from torch.nn.functional import binary_cross_entropy_with_logits, softplus

from benchmarks import networks
from benchmarks.measuring import Comparison, median_seconds
from benchmarks.rbm import smooth_patches
from cadsearch.models import SSRBM
from cadsearch.models.oversampling.osrbm import BATCH
from cadsearch.models.rbm.classification import ROWS_PER_CLASS
from cadsearch.models.rbm.machines import Machine, Noise
from cadsearch.models.rbm.ssrbm import DEFAULT_UPDATES

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
ROWS, HIDDEN, UPDATES = 640, 256, 200
PEER = "A plain torch loop"


def run():
    return [*rbms(), *networks.run()] if DEVICE == "cuda" else rbms()


def rbms():
    rows = smooth_patches(ROWS)
    labels = (rows[:, 0] > 0.5).astype(int)
    classifier = SSRBM(HIDDEN, 0.005, unlabelled_weight=0, pixels=True, device=DEVICE)
    pairs = {
        "RBM training": (lambda: our_rbm(rows), lambda: plain_rbm(rows)),
        "Classification RBM training": (
            lambda: classifier.fit(rows, labels),
            lambda: plain_classifier(rows, labels),
        ),
    }
    size = f"6,400 inputs, {HIDDEN} hidden units, on {DEVICE}"
    return [
        Comparison(f"{work}, {size}", PEER, *map(median_seconds, pair), 1)
        for work, pair in pairs.items()
    ]


def our_rbm(rows):
    noise = Noise(np.random.default_rng(0), DEVICE)
    rows = noise.tensor(rows)
    machine = Machine.untrained(rows.mean(0), HIDDEN, True, noise)
    machine.train(rows, UPDATES, BATCH, 0.1, noise)
    return machine.weights.cpu()  # which waits for the GPU


def plain_rbm(rows):
    rows = torch.tensor(rows, device=DEVICE)
    weights = 0.01 * torch.randn(rows.shape[1], HIDDEN, device=DEVICE)
    visible_bias, hidden_bias = rows.new_zeros(rows.shape[1]), rows.new_zeros(HIDDEN)
    chain = torch.sigmoid(rows[:BATCH] @ weights)
    step = 0.03 / BATCH
    for _ in range(UPDATES):
        data = rows[torch.randint(ROWS, (BATCH,), device=DEVICE)]
        hidden = torch.sigmoid(data @ weights + hidden_bias)
        model = torch.sigmoid(chain.bernoulli() @ weights.T + visible_bias).bernoulli()
        chain = torch.sigmoid(model @ weights + hidden_bias)
        weights += step * (data.T @ hidden - model.T @ chain)
        visible_bias += step * (data - model).sum(0)
        hidden_bias += step * (hidden - chain).sum(0)
    return weights.cpu()


def plain_classifier(rows, labels):
    rows = torch.tensor(rows, device=DEVICE)
    labels = torch.tensor(labels, dtype=torch.float32, device=DEVICE)
    layer = torch.nn.Linear(rows.shape[1], HIDDEN, device=DEVICE)
    label_weights = torch.randn(HIDDEN, device=DEVICE, requires_grad=True)
    label_bias = torch.zeros((), device=DEVICE, requires_grad=True)
    optimiser = torch.optim.Adam([*layer.parameters(), label_weights, label_bias], 0.005)
    for _ in range(DEFAULT_UPDATES):
        batch = torch.randint(ROWS, (2 * ROWS_PER_CLASS,), device=DEVICE)
        hidden = layer(rows[batch])
        log_odds = label_bias + (softplus(hidden + label_weights) - softplus(hidden)).sum(1)
        optimiser.zero_grad()
        binary_cross_entropy_with_logits(log_odds, labels[batch]).backward()
        optimiser.step()
    return layer.weight.detach().cpu()
