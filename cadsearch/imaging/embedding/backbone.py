"""A frozen vision model that turns images into numbers. Only its download uses the network."""

import hashlib
import inspect
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Final

import numpy as np
import torch
from transformers import AutoModel
from transformers.utils import logging as transformers_logging

from cadsearch.arrays import Matrix
from cadsearch.errors import CadsearchError, InputError

_WEIGHTS: Final = "model*.safetensors"
_DATA_ONLY: Final = ("config.json", "preprocessor_config.json", _WEIGHTS, f"{_WEIGHTS}.index.json")

_IMAGENET: Final = {"image_mean": [0.485, 0.456, 0.406], "image_std": [0.229, 0.224, 0.225]}


@dataclass(frozen=True)
class Weights:
    """The folder that holds a backbone's weights.

    ``name`` is ``NAME@REVISION`` on Hugging Face, or a folder's name without its path.
    """

    name: str
    folder: Path

    def digest(self) -> str:
        whole = hashlib.sha256()
        for path in sorted(self.folder.glob(_WEIGHTS)):
            with path.open("rb") as file:
                whole.update(hashlib.file_digest(file, "sha256").digest())
        return whole.hexdigest()[:16]


def find_weights(backbone: str | Path) -> Weights:
    folder = Path(backbone).expanduser()
    if folder.is_dir():
        weights = Weights(folder.resolve().name, folder)
    elif isinstance(backbone, Path) or backbone.startswith((".", "~", "/")) or folder.exists():
        raise InputError(f"--backbone {backbone} is not a folder. Check the path.")
    else:
        weights = _download(backbone)
    if not (weights.folder / "config.json").is_file() or not any(weights.folder.glob(_WEIGHTS)):
        raise InputError(
            f"The backbone {backbone} needs config.json and model.safetensors, as transformers "
            "saves them. Weights in other formats are not read, since they can run code."
        )
    return weights


def _download(backbone: str) -> Weights:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")  # read at import
    from huggingface_hub import snapshot_download
    from huggingface_hub.errors import HfHubHTTPError, HFValidationError

    name, _, revision = backbone.partition("@")
    try:
        folder = Path(
            snapshot_download(name, revision=revision or None, allow_patterns=list(_DATA_ONLY))
        )
    except (HFValidationError, HfHubHTTPError) as error:
        raise InputError(
            f"--backbone {backbone} is no folder, and no model that Hugging Face lets you fetch. "
            f"Check the name, or log in with: hf auth login ({type(error).__name__})"
        ) from None
    except OSError:
        pinned = f" --revision {revision}" if revision else ""
        raise CadsearchError(
            f"{name} is not on this machine, and cannot be downloaded. Check the name. Or, on a "
            f"machine that is online, run `hf download {name}{pinned} --local-dir backbone`, copy "
            "that folder here, and pass it as --backbone."
        ) from None
    return Weights(f"{name}@{folder.name}", folder)


class Backbone:
    """A frozen vision model, which turns images into embeddings.

    It takes squares of ``size`` pixels in red, green and blue, from 0 to 1, channels first.

    Attributes:
        width: The numbers per image.
        preprocessing: The size and the normalisation, in words.
    """

    def __init__(self, weights: Weights, size: int) -> None:
        self.size = size
        self.device = "cuda" if torch.cuda.is_available() else "cpu"
        try:
            self._mean, self._sd = _normalisation(weights)
            self._model = _load(weights).to(self.device).eval()
            probe = np.random.default_rng(0).random((1, 3, size, size), np.float32)
            first, second = self(probe), self(probe)
        except Exception as error:  # each architecture fails in its own way
            cause = str(error).strip().partition("\n")[0] or type(error).__name__
            raise InputError(
                f"{weights.name} cannot embed images of {size} pixels: {cause}"
            ) from error
        if not np.allclose(first, second, atol=1e-4):
            raise InputError(f"{weights.name} embeds one image differently each time.")
        self.width = first.shape[1]
        mean, sd = (",".join(f"{value:g}" for value in part) for part in (self._mean, self._sd))
        self.preprocessing = f"{size} pixels, mean {mean}, sd {sd}"

    @torch.inference_mode()
    def __call__(self, images: Matrix) -> Matrix:
        """The embedding of each image.

        It is a transformer's first token and mean patch, or a convolutional network's mean map.
        """
        normal = (images - self._mean[:, None, None]) / self._sd[:, None, None]
        accepted = inspect.signature(self._model.forward).parameters
        resizing = {name: True for name in ["interpolate_pos_encoding"] if name in accepted}
        pixels = torch.from_numpy(normal).to(self.device)
        states = self._model(pixel_values=pixels, **resizing).last_hidden_state
        if states.ndim == 4:
            return states.mean(dim=(2, 3)).cpu().numpy()
        patches = states[:, 1 + getattr(self._model.config, "num_register_tokens", 0) :]
        return torch.cat([states[:, 0], patches.mean(dim=1)], dim=1).cpu().numpy()


def _load(weights: Weights) -> Any:
    with _quietly():
        model, report = AutoModel.from_pretrained(
            weights.folder,
            local_files_only=True,
            trust_remote_code=False,
            use_safetensors=True,
            attn_implementation="eager",  # a config could name a kernel to be downloaded
            dtype=torch.float32,
            output_loading_info=True,
        )
    if missing := [name for name in report["missing_keys"] if "pooler" not in name]:
        raise ValueError(f"its file lacks {len(missing)} of its weights, which would be random")
    return getattr(model, "vision_model", model)  # of a model that reads text too


def _normalisation(weights: Weights) -> Matrix:
    path = weights.folder / "preprocessor_config.json"
    stated = json.loads(path.read_bytes()) if path.exists() else {}
    parts = [np.broadcast_to(stated.get(key) or usual, 3) for key, usual in _IMAGENET.items()]
    return np.array(parts, np.float32)


@contextmanager
def _quietly() -> Iterator[None]:
    """Hide transformers' progress bar, and its table of the heads that it leaves out."""
    verbosity = transformers_logging.get_verbosity()
    had_bars = transformers_logging.is_progress_bar_enabled()
    transformers_logging.set_verbosity_error()
    transformers_logging.disable_progress_bar()
    try:
        yield
    finally:
        transformers_logging.set_verbosity(verbosity)
        if had_bars:
            transformers_logging.enable_progress_bar()
