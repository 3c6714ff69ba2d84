"""Finding a backbone's files. The download here is the only use of the network."""

import hashlib
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Final

from cadsearch.errors import CadsearchError, InputError

_WEIGHTS: Final = "model*.safetensors"
_DATA_ONLY: Final = ("config.json", "preprocessor_config.json", _WEIGHTS, f"{_WEIGHTS}.index.json")


@dataclass(frozen=True)
class Weights:
    """``name`` is ``NAME@REVISION`` on Hugging Face, or a folder's name without its path."""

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
