"""Training and scoring off the CPU.

Torch's ``meta`` device computes nothing, but like a GPU it refuses to be mixed with the CPU.
"""

from contextlib import nullcontext, suppress

import numpy as np
import pandas as pd
import pytest

import cadsearch
from cadsearch.data.images import Images
from cadsearch.models import OSRBM, SSRBM
from cadsearch.models.devices import gpu_fault
from cadsearch.models.training_set import TrainingSet
from tests.scans import scans

torch = pytest.importorskip("torch")

from cadsearch.models.finetune import FineTune  # noqa: E402
from cadsearch.models.rbm import classification, machines  # noqa: E402

needs_gpu = pytest.mark.skipif(gpu_fault() is not None, reason="needs a GPU")

LABELS = np.arange(200, dtype=np.int8) % 4 // 3
ROWS = np.random.default_rng(0).normal(LABELS[:, None], size=(200, 12)).astype(np.float32)
PARTLY_LABELLED = np.where(np.arange(200) < 150, LABELS, -1).astype(np.int8)


def images():
    pixels, labels = scans(48)
    labels, rows = np.int8(labels), np.empty((48, 0), np.float32)
    return TrainingSet(rows, labels, np.arange(48), labels, images=Images(pixels[:, np.newaxis]))


@pytest.mark.parametrize("pixels", [False, True])
def test_the_rbms_keep_every_tensor_on_their_device(monkeypatch, pixels):
    monkeypatch.setattr(machines, "refuse_divergence", lambda *_: None)  # it reads a value
    rows = 1 / (1 + np.exp(-ROWS))
    noise = machines.Noise(np.random.default_rng(0), "meta")
    machine = machines.Machine.untrained(noise.tensor(rows.mean(0)), 8, pixels, noise)
    machine.train(noise.tensor(rows), 2, 16, 0.1, noise)
    assert next(machine.gibbs(noise.tensor(rows), noise))[0].is_meta

    training = TrainingSet(rows, PARTLY_LABELLED, np.arange(200), LABELS, are_pixels=pixels)
    costs, pool = 1.0 * (PARTLY_LABELLED >= 0), np.arange(150, 200)
    fit = classification.SSRBMTraining(training, costs, pool, 8, 2, noise)
    fit.run(2, 0.05, 0.1, 1e-4)
    assert (fit.model.adam.steps, fit.model.parameters.is_meta) == (2, True)


def test_a_fitted_network_scores_on_the_device_that_it_is_moved_to(make_backbone, monkeypatch):
    training = images()
    learner = FineTune(str(make_backbone("resnet")), epochs=1).learn(training)
    learner.move_to("meta")
    monkeypatch.setattr(torch, "autocast", lambda *_, **__: nullcontext())  # it does not know meta
    outputs = []
    learner.network_.register_forward_hook(lambda _, __, output: outputs.append(output))
    with suppress(NotImplementedError):  # at the end, since there are no scores to copy back
        learner.scores(training.rows, training.images)
    assert [(each.is_meta, len(each)) for each in outputs] == [(True, 48)] * 2


@needs_gpu
def test_the_rbms_learn_on_a_gpu_what_they_learn_on_the_cpu():
    devices = ("cpu", "cuda")
    scores = [SSRBM(device=x).fit(ROWS, PARTLY_LABELLED).decision_function(ROWS) for x in devices]
    assert np.corrcoef(scores)[0, 1] > 0.99
    drawn = [OSRBM(device=x).fit_resample(ROWS, LABELS)[0][len(ROWS) :] for x in devices]
    assert np.allclose(drawn[0].mean(0), drawn[1].mean(0), atol=0.3)


@needs_gpu
def test_a_network_that_trained_on_a_gpu_scores_alike_on_both(make_backbone):
    training = images()
    learner = FineTune(str(make_backbone("resnet")), 0.01, epochs=4, device="cuda").learn(training)
    on_cpu = learner.scores(training.rows, training.images)
    learner.move_to("cuda")
    assert np.ptp(on_cpu) > 0
    assert np.allclose(learner.scores(training.rows, training.images), on_cpu, atol=1e-3)


class Layer:
    """A linear model, whose ``fault`` sets off an assertion on the GPU."""

    def __init__(self, fault=False, device="cpu"):
        self.fault, self.device, self.layer = fault, device, None

    def fit_epoch(self, X, y):
        self.layer = self.layer or torch.nn.Linear(X.shape[1], 1, device=self.device)
        if self.fault:
            torch.ones(2, device=self.device)[torch.tensor([9], device=self.device)].item()
        self.layer.weight.data[0] = torch.tensor(X[y == 1].mean(0) - X[y == 0].mean(0))

    def decision_function(self, X):
        print("scored on", self.layer.weight.device.type)
        return self.layer(torch.tensor(X, dtype=torch.float32, device=self.device))


@needs_gpu
@pytest.mark.slow
@pytest.mark.parametrize("in_process", [False, True])
def test_a_sweep_outlives_a_fault_and_its_model_predicts_on_the_gpu(tmp_path, capsys, in_process):
    faults = [False] if in_process else [False, True]
    table = pd.DataFrame(ROWS).add_prefix("x").assign(label=LABELS, patient_id=range(200))
    space = {
        "learner": {"name": Layer, "fault": faults, "epochs": [2, 3]},
        "enqueue": [{"learner.fault": x, "learner.epochs": n} for n in (2, 3) for x in faults],
    }
    options = {"trials": 2 * len(faults), "folds": 1, "workers": 1, "in_process": in_process}
    result = cadsearch.sweep(space, table, gpus_per_trial=1, workspace=tmp_path, **options)
    assert (result.trials.finished, result.holdout.auc > 0.9) == (2, True)
    capsys.readouterr()
    cadsearch.predict(result.model_uri, table, workspace=tmp_path, trust=True)
    assert set(capsys.readouterr().out.splitlines()) == {"scored on cuda"}
