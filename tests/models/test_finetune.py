"""Fine-tuning, with tiny backbones of random weights."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from safetensors.torch import load_file
from scipy.special import expit
from sklearn.metrics import log_loss

import cadsearch
from cadsearch.data.images import Images
from cadsearch.errors import InputError
from cadsearch.imaging.weights import find_weights
from cadsearch.models.finetune import FineTune, augmented
from cadsearch.models.network import Network
from cadsearch.models.training_set import TrainingSet
from tests.scans import scans, write_scans


@pytest.fixture(scope="module")
def resnet(make_backbone):
    return str(make_backbone("resnet"))


def training_set(costs=None, flipped=slice(0)):
    pixels, labels = scans(48)
    labels = np.int8(labels)
    labels[flipped] = 1 - labels[flipped]
    rows = np.empty((48, 0), np.float32)
    images = Images(pixels[:, np.newaxis])
    return TrainingSet(rows, labels, np.arange(48), labels, costs, images=images)


def scores(learner, training):
    return learner.learn(training).scores(training.rows, training.images)


def test_a_row_without_a_cost_teaches_nothing(resnet):
    costs = 1.0 * (np.arange(48) >= 10)
    sets = [{}, {"flipped": slice(10)}]
    free, costly = (
        [scores(FineTune(resnet, 0.01, epochs=4), training_set(each, **x)) for x in sets]
        for each in (costs, None)
    )
    assert np.array_equal(*free)
    assert not np.allclose(*costly)


def test_frozen_layers_stay_as_they_were(resnet):
    def layers(**parameters):
        learner = FineTune(resnet, epochs=2, **parameters).learn(training_set())
        return list(learner.network_.backbone.parameters())

    same = list(map(torch.equal, layers(frozen=1.0), layers(frozen=0.5)))
    assert same == sorted(same, reverse=True)
    assert 0.3 < np.mean(same) < 0.7


def test_without_flips_no_image_is_mirrored_in_training_or_in_scoring(resnet):
    ramps = torch.linspace(0, 1, 16).expand(200, 1, 16, 16)
    for flips in (True, False):
        shown = augmented(ramps, 1.0, np.random.default_rng(0), flips=flips)
        mirrored = (shown[..., 2].mean((1, 2)) > shown[..., -3].mean((1, 2))).float().mean()
        assert mirrored == pytest.approx(0.5 * flips, abs=0.1 * flips)
        learner = FineTune(resnet, epochs=1, flips=flips)
        images = training_set().images[:]
        ways = map(learner.learn(training_set()).decision_function, (images, images[..., ::-1]))
        assert np.allclose(*ways, atol=1e-7) == flips
    assert torch.allclose(
        augmented(ramps, 0, np.random.default_rng(0), flips=False), ramps, atol=1e-6
    )


def test_the_loss_is_on_the_mean_odds_of_a_patients_images(resnet):
    training = training_set()
    labels = np.int8(np.arange(48) // 4 % 2)
    training = replace(training, labels=labels, patient_labels=labels, patients=np.arange(48) // 4)
    learner = FineTune(resnet, 1e-12, augmentation=0, flips=False, batch_size=48)
    learner.begin(training)
    torch.manual_seed(0)
    torch.nn.init.normal_(learner.network_.head.weight, std=3)
    with torch.no_grad():
        log_odds = learner.network_.train()(learner.network_.resized(training.images[:])).numpy()
    odds = np.exp(log_odds).reshape(12, 4).mean(axis=1)
    expected = log_loss(labels[::4], odds / (1 + odds))
    assert learner.learn_epoch(0)["loss"] == pytest.approx(expected, rel=0.02)
    assert log_loss(labels, expit(log_odds)) != pytest.approx(expected, rel=0.04)


def test_bags_larger_than_a_batch_train_the_same_when_restored(resnet):
    labels = np.int8(np.arange(48) // 12 % 2)
    bagged = {"labels": labels, "patient_labels": labels, "patients": np.arange(48) // 12}
    training = replace(training_set(), **bagged)
    first, second = (FineTune(resnet, 0.01, epochs=2, batch_size=8) for _ in range(2))
    first.begin(training)
    first.learn_epoch(0)
    second.begin(training, first.checkpoint())
    assert first.learn_epoch(1) == second.learn_epoch(1)


def test_a_restored_network_keeps_its_framing_without_trying_it_again(backbone, monkeypatch):
    first, second = (FineTune(str(backbone), size=250) for _ in range(2))
    first.begin(training_set())
    monkeypatch.delattr("cadsearch.imaging.backbone.Backbone.require_shape")
    second.begin(training_set(), first.checkpoint())
    assert second.network_.framing == first.network_.framing


def test_a_turn_keeps_a_disc_round_in_an_oblong_image():
    rows, columns = np.ogrid[:60, :240]
    disc = torch.tensor(np.hypot(rows - 29.5, columns - 119.5) < 10).float().expand(20, 1, 60, 240)
    for image in augmented(disc, 1.0, np.random.default_rng(0), flips=True):
        least, most = np.linalg.eigvalsh(np.cov(np.argwhere(image[0].numpy() > 0.5).T))
        assert most < 1.15 * least


@pytest.mark.parametrize("kind", ["resnet", "dinov2", "siglip", "clip"])
def test_a_large_oblong_image_is_seen_to_its_last_pixel_and_stored_so(
    make_backbone, kind, tmp_path
):
    network = Network.for_images(find_weights(make_backbone(kind)), (50, 100), 250).eval()
    assert network.framing.sides == (125, 250)
    assert network.framing.is_large
    torch.nn.init.ones_(network.head.weight)
    images = torch.full((2, 1, 125, 250), 0.5)
    images[1, 0, -1, -1] = 1
    network.save(tmp_path)
    with torch.no_grad():
        plain, marked = network(images)
        assert abs(plain - marked) > 1e-3
        assert torch.equal(Network.load("stored", tmp_path).eval()(images), network(images))


def test_a_stored_network_holds_its_weights_and_nothing_of_its_optimiser(resnet, tmp_path):
    learner = FineTune(resnet, epochs=1).learn(training_set())
    learner.save(tmp_path)
    stored = {x.name for x in tmp_path.rglob("*.*")}
    assert stored == {"config.json", "model.safetensors", "input.json", "learner.npz"}
    weights = load_file(tmp_path / "backbone/model.safetensors")
    assert weights.keys() == load_file(f"{resnet}/model.safetensors").keys()
    assert np.load(tmp_path / "learner.npz").files == ["weight", "bias"]


def test_image_size_is_the_size_that_is_trained_also_in_a_comparison(tmp_path, resnet):
    for file in write_scans(tmp_path, 60)["file"]:
        Image.open(tmp_path / "scans" / file).resize((400, 100)).save(tmp_path / "scans" / file)
    changes = {"learner.backbone": resnet, "learner.epochs": 1}
    options = {"images": tmp_path / "scans", "image_column": "file", "workspace": tmp_path}
    options |= {"data": tmp_path / "scans.csv", "in_process": True, "trials": 1}
    cadsearch.compare("finetune", vary={"image_size": [40, 320]}, set=changes, **options)
    framings = [json.loads(x.read_text())["framing"] for x in tmp_path.rglob("input.json")]
    assert {tuple(each["sides"]) for each in framings} == {(10, 40), (80, 320)}
    assert [x.name.partition("-")[0] for x in tmp_path.glob(".cadsearch/images/*")] == ["1x80x320"]
    with pytest.raises(InputError, match="Give one"):
        cadsearch.sweep("finetune", set=changes | {"image_size": 64, "learner.size": 32}, **options)


def test_the_model_is_safetensors_and_needs_neither_its_backbone_nor_trust(tmp_path, resnet, cli):
    write_scans(tmp_path, 150)
    backbone = shutil.copytree(resnet, tmp_path / "backbone")
    data = ["--data", "scans.csv", "--images", "scans"]
    changes = ["learner.backbone=backbone", "learner.learning_rate=0.03", "learner.epochs=8"]
    flags = [f"--set={each}" for each in changes] + ["--image-column=file", "--in-process"]
    result = cli.json("sweep", "finetune", *data, *flags, "--trials=2")
    assert result["holdout"]["auc"] > 0.9
    assert "runs at 64" in " ".join(result["warnings"])
    assert len(result["best"]["fits"]) == 1
    cli.run("scores", result["sweep"], *data, "--out", "scores.csv")

    shutil.rmtree(backbone)
    cli.run("export", result["model_uri"], "model")
    kinds = {file.suffix for file in (tmp_path / "model" / "data").rglob("*.*")}
    assert kinds == {".json", ".npz", ".safetensors"}
    assert "transformers" in (tmp_path / "model" / "requirements.txt").read_text()
    assert str(tmp_path) not in next((tmp_path / "model").rglob("config.json")).read_text()
    cli.run("predict", "model", *data, "--out", "decisions.csv")
    decided = pd.read_csv(tmp_path / "decisions.csv").set_index("patient_id")
    sides = pd.read_csv(tmp_path / "scores.csv", index_col="patient_id")["side"]
    held_out = decided[sides[decided.index] == "holdout"]
    assert (held_out["decision"] == "clear").sum() == result["outcome"]["cleared_negatives"]
    assert (
        "1 fold of"
        in cadsearch.report(
            result["sweep"], workspace=tmp_path, out=tmp_path / "r.html"
        ).read_text()
    )
    assert json.dumps(result["searched"]).count("learner.") == 3
