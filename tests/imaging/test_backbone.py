import json
import shutil

import numpy as np
import pytest

from cadsearch.errors import CadsearchError, InputError
from cadsearch.imaging.backbone import Backbone
from cadsearch.imaging.weights import find_weights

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
    np.testing.assert_allclose(Backbone(find_weights(copy), 32).embed(IMAGES), expected, atol=1e-5)


@pytest.mark.parametrize("kind", ["vit", "resnet"])
def test_other_architectures_embed_each_image_by_itself(make_backbone, kind):
    network = Backbone(find_weights(make_backbone(kind)), 32)
    assert network.embed(IMAGES).shape == (3, network.width) == (3, 16)
    np.testing.assert_allclose(network.embed(IMAGES)[1:2], network.embed(IMAGES[1:2]), atol=1e-5)


STAGES = {"hidden_sizes": [4, 8], "depths": [1, 1], "num_stages": 2}
SWIN = {"embed_dim": 4, "depths": [1, 1], "num_heads": [1, 1], "window_size": 2, "image_size": 32}
MOBILE = {"hidden_sizes": [8] * 3, "neck_hidden_sizes": [8] * 7, "num_attention_heads": 2}


@pytest.mark.parametrize(
    ("kind", "config", "processor", "words"),
    [
        ("siglip", {}, "Siglip", "mean 0.5,0.5,0.5, sd 0.5,0.5,0.5, its own pooling"),
        ("convnext", STAGES, "ViT", "mean 0.5,0.5,0.5, sd 0.5,0.5,0.5, its own pooling"),
        ("swin", SWIN, "ViT", "mean 0.5,0.5,0.5, sd 0.5,0.5,0.5, its own pooling"),
        ("mobilevit", MOBILE, "MobileViT", "mean 0,0,0, sd 1,1,1, as BGR"),
        ("resnet", {}, "ViT", "mean 0.5,0.5,0.5, sd 0.5,0.5,0.5"),
    ],
)
def test_a_model_is_fed_by_its_own_processor_and_gives_its_own_pooled_output(
    make_backbone, kind, config, processor, words
):
    import torch
    from transformers import AutoImageProcessor, AutoModel

    folder, square = make_backbone(kind, **config), {"height": 32, "width": 32}
    size = {"shortest_edge": 32} if kind == "mobilevit" else square
    stated = {"image_processor_type": f"{processor}ImageProcessor", "size": size}
    stated |= {"crop_size": square} if kind == "mobilevit" else {}
    (folder / "preprocessor_config.json").write_text(json.dumps(stated))
    pictures, model = np.uint8(255 * IMAGES), AutoModel.from_pretrained(folder)
    given = AutoImageProcessor.from_pretrained(folder)(list(pictures), return_tensors="pt")
    with torch.no_grad():
        expected = getattr(model, "vision_model", model)(**given).pooler_output.flatten(1).numpy()

    network = Backbone(find_weights(folder))
    assert network.preprocessing == f"32 pixels, {words}"
    actual = network.embed(pictures / np.float32(255))
    np.testing.assert_allclose(actual, expected, atol=1e-4 * np.abs(expected).max())


def test_a_model_runs_at_its_own_size_unless_less_is_enough_and_it_can_take_that(make_backbone):
    folder = make_backbone()
    stated = {"image_processor_type": "BitImageProcessor", "size": {"shortest_edge": 518}}
    stated["crop_size"] = {"height": 518, "width": 518}
    (folder / "preprocessor_config.json").write_text(json.dumps(stated))
    assert [Backbone(find_weights(folder), enough=x).size for x in (None, 64, 999)] == [
        518,
        64,
        518,
    ]
    tiny = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2, "patch_size": 8}
    rigid = find_weights(make_backbone("poolformer", **STAGES | {"num_encoder_blocks": 2}))
    assert Backbone(rigid, enough=1).size == 224
    with pytest.raises(InputError, match="cannot take images of 1 pixels"):
        Backbone(rigid, 1)
    assert Backbone(find_weights(make_backbone("vit", **tiny, image_size=48))).size == 48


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
