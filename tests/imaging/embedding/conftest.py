import pytest


@pytest.fixture(scope="session")
def make_backbone(tmp_path_factory):
    """Saves a tiny model with random weights, of the architecture that transformers so names."""

    def make(kind="dinov2", seed=0):
        import torch
        from transformers import AutoConfig, AutoModel

        tiny = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2, "patch_size": 8}
        if kind == "resnet":
            tiny = {"embedding_size": 4, "hidden_sizes": [16], "depths": [1]}
        torch.manual_seed(seed)
        folder = tmp_path_factory.mktemp(kind)
        AutoModel.from_config(AutoConfig.for_model(kind, **tiny)).save_pretrained(folder)
        return folder

    return make


@pytest.fixture(scope="session")
def backbone(make_backbone):
    return make_backbone()
