"""The network that is fine-tuned: a backbone and a linear head, and how images are fed to it."""

import json
import math
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

import torch
from torch import Tensor
from torch.nn.functional import interpolate, pad

from cadsearch.arrays import Matrix, load_arrays, save_arrays
from cadsearch.data.images import Sides, scaled_to
from cadsearch.errors import InputError
from cadsearch.imaging.backbone import Backbone, Pixels
from cadsearch.imaging.weights import Weights
from cadsearch.legacy.networks import upgraded_input
from cadsearch.models.base import ARRAYS_FILE

_BACKBONE = "backbone"
_INPUT = "input.json"
_STRIDE = 32  # most backbones halve an image five times
_LEAST_SIZE = 64
_MOMENTUM = 0.1  # as in batch normalisation


@dataclass(frozen=True)
class Framing:
    """How a network takes its images.

    Attributes:
        sides: The height and width to which an image is scaled.
        padded: Those at which the backbone runs, which may need whole patches, or a square.
        is_large: Whether that is more than the backbone was made for. The head then also gets each
            feature's highest value in the image, since a mean would drown a small lesion.
    """

    sides: Sides
    padded: Sides
    is_large: bool


class Network(torch.nn.Module):
    """A backbone with a linear head, which gives each image's log odds."""

    def __init__(self, backbone: Backbone, framing: Framing) -> None:
        super().__init__()
        self.backbone = backbone
        self.framing = framing
        if framing.is_large:
            backbone.fuse_attention()
            self.head: _Head = _CentredHead(backbone.width + backbone.channels)
        else:
            self.head = _Head(backbone.width)

    @classmethod
    def for_images(
        cls, weights: Weights, sides: Sides, size: int | None, tried: Framing | None = None
    ) -> Self:
        """A network for images of that height and width, whose longer side it scales to ``size``.

        By default that is the backbone's own, or less if the images have no detail for it.
        ``tried`` is the framing found by an earlier call, which spares a pass at full size.
        """
        enough = max(_STRIDE * math.ceil(max(sides) / _STRIDE), _LEAST_SIZE)
        backbone = Backbone(weights, enough=enough)
        if tried:
            return cls(backbone, tried)
        for framing in _framings(backbone, scaled_to(sides, size or backbone.size)):
            network = cls(backbone, framing)
            try:
                backbone.require_shape(framing.padded)
            except InputError as error:
                refusal = error
            else:
                return network
        raise refusal

    def forward(self, images: Tensor) -> Tensor:
        (height, width), (tall, wide) = self.framing.sides, self.framing.padded
        padded = pad(images, (0, wide - width, 0, tall - height), mode="replicate")
        features = self.backbone(padded, with_maxima=self.framing.is_large)
        with torch.autocast(images.device.type, enabled=False):
            return self.head(features.float()).squeeze(1)

    def resized(self, images: Matrix) -> Tensor:
        sides = self.framing.sides
        given = torch.tensor(images, device=self.head.weight.device)
        shrinks = any(old > new for old, new in zip(images.shape[2:], sides, strict=True))
        return interpolate(given, sides, mode="bilinear", antialias=shrinks)

    def save(self, folder: Path) -> None:
        """Store the weights that scoring needs, and nothing of the training."""
        self.backbone.save(folder / _BACKBONE)
        inputs = {"framing": asdict(self.framing), "pixels": asdict(self.backbone.pixels)}
        (folder / _INPUT).write_text(json.dumps(inputs, indent=2))
        head = {name: each.cpu().numpy() for name, each in self.head.state_dict().items()}
        save_arrays(folder / ARRAYS_FILE, head)

    @classmethod
    def load(cls, name: str, folder: Path) -> Self:
        inputs = upgraded_input(json.loads((folder / _INPUT).read_text()))
        weights = Weights.in_folder(name, folder / _BACKBONE)
        backbone = Backbone(weights, enough=_LEAST_SIZE, pixels=Pixels(**inputs["pixels"]))
        network = cls(backbone, Framing(**inputs["framing"]))
        head = load_arrays(folder / ARRAYS_FILE)
        network.head.load_state_dict({name: torch.from_numpy(x) for name, x in head.items()})
        return network


class _Head(torch.nn.Linear):
    """A linear head that starts from zero, so that its first gradients spare the backbone."""

    def __init__(self, width: int) -> None:
        super().__init__(width, 1)

    def reset_parameters(self) -> None:
        for parameter in self.parameters():
            torch.nn.init.zeros_(parameter)


class _CentredHead(_Head):
    """A head that subtracts its features' running mean.

    Maxima lie far from zero, so each step would otherwise swing all the scores together.
    """

    def __init__(self, width: int) -> None:
        super().__init__(width)
        self.mean = torch.nn.Buffer(torch.zeros(width))

    def forward(self, input: Tensor) -> Tensor:
        if self.training:
            self.mean.lerp_(input.detach().mean(dim=0), _MOMENTUM if self.mean.any() else 1.0)
        return super().forward(input - self.mean)


def _framings(backbone: Backbone, sides: Sides) -> Iterator[Framing]:
    """The framings to try: in whole patches, since a backbone drops the rest, and then square."""
    height, width = (backbone.patch * math.ceil(side / backbone.patch) for side in sides)
    is_large = max(sides) > backbone.pixels.size
    yield Framing(sides, (height, width), is_large)
    yield Framing(sides, (max(sides), max(sides)), is_large)
