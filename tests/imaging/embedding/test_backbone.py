import json
import shutil

import numpy as np
import pytest

from cadsearch.errors import CadsearchError, InputError
from cadsearch.imaging.embedding.backbone import Backbone, find_weights

IMAGES = np.random.default_rng(0).random((3, 3, 32, 32), np.float32)


@pytest.fixture
def copy(backbone, tmp_path):
    return shutil.copytree(backbone, tmp_path / "copy")


def test_it_gives_the_class_token_and_the_mean_patch_of_the_models_own_input(copy):
    import torch
    from transformers import Dinov2Model

    (copy / "preprocessor_config.json").write_text('{"image_mean": 0.5, "image_std": [1, 2, 4]}')
    pixels = (torch.tensor(IMAGES) - 0.5) / torch.tensor([1, 2, 4]).view(3, 1, 1)
    with torch.no_grad():
        output = Dinov2Model.from_pretrained(copy)(pixels)
    expected = np.hstack([output.pooler_output, output.last_hidden_state[:, 1:].mean(1)])
    np.testing.assert_allclose(Backbone(find_weights(copy), 32)(IMAGES), expected, atol=1e-5)


@pytest.mark.parametrize("kind", ["vit", "resnet"])
def test_other_architectures_embed_each_image_by_itself(make_backbone, kind):
    network = Backbone(find_weights(make_backbone(kind)), 32)
    assert network(IMAGES).shape == (3, network.width) == (3, 16)
    np.testing.assert_allclose(network(IMAGES)[1:2], network(IMAGES[1:2]), atol=1e-5)


def test_weights_are_known_by_their_content(backbone, copy, make_backbone):
    same, other = (find_weights(folder).digest() for folder in (copy, make_backbone(seed=1)))
    assert find_weights(backbone).digest() == same != other


def change_config(folder, **changes):
    path = folder / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def test_code_that_comes_with_a_model_is_not_run(copy):
    (copy / "own.py").write_text(f"open({str(copy / 'ran')!r}, 'w').close()")
    change_config(copy, model_type="own", auto_map={"AutoConfig": "own.C", "AutoModel": "own.M"})
    with pytest.raises(InputError, match="custom code"):
        Backbone(find_weights(copy), 32)
    assert not (copy / "ran").exists()


def test_a_model_that_would_be_partly_random_is_refused(copy):
    change_config(copy, num_hidden_layers=2)
    with pytest.raises(InputError, match="would be random"):
        Backbone(find_weights(copy), 32)


def test_pickled_weights_and_mistyped_folders_are_refused(copy):
    (copy / "model.safetensors").rename(copy / "pytorch_model.bin")
    with pytest.raises(InputError, match="can run code"):
        find_weights(copy)
    with pytest.raises(InputError, match="is not a folder"):
        find_weights("./nowhere")


def test_offline_the_message_says_how_to_bring_the_weights(monkeypatch, tmp_path):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    with pytest.raises(CadsearchError, match="hf download facebook/dinov2-small --local-dir"):
        find_weights("facebook/dinov2-small")
