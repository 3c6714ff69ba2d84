"""Fine-tuning: a pretrained backbone and a linear head, trained together on the images."""

import io
import math
from collections.abc import Mapping
from dataclasses import astuple
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor
from torch.nn.functional import affine_grid, binary_cross_entropy_with_logits, grid_sample

from cadsearch.arrays import Floats, Indices, Matrix
from cadsearch.data.images import Images, scoring_batch
from cadsearch.errors import CadsearchError
from cadsearch.imaging.weights import Weights, find_weights
from cadsearch.models.bags import Bags
from cadsearch.models.base import EpochLearner, epoch_seed, seeded_globally
from cadsearch.models.network import Framing, Network
from cadsearch.models.training_set import TrainingSet
from cadsearch.spec.methods import USUAL_BACKBONE

_WARM_UP = 0.15  # of the steps
_USUAL_BATCH = 32
_LEAST_BATCH = 4
_BATCH_PIXELS = _USUAL_BATCH * 256**2
_MOST_OF_A_BAG = 8  # in one batch, so that it holds several patients

# The augmentations, each at a strength of 1.
_TURN = 0.2  # radians either way
_ZOOM_IN = 0.25  # the share of the side that the view loses
_ZOOM_OUT = 0.05  # or gains
_SHIFT = 0.1  # of half the side
_CONTRAST = 0.2
_BRIGHTNESS = 0.05


class FineTune(EpochLearner):
    """A backbone and a linear head, trained by AdamW in one cycle. A score is a log odds.

    The loss is on each bag's pooled score, which is the log of its images' mean odds.

    Args:
        backbone: A Hugging Face model, as ``NAME`` or ``NAME@REVISION``, or its folder.
        learning_rate: The peak, which it rises to and then leaves along a cosine.
        augmentation: The strength of the random turns, zooms, shifts and changes of contrast.
        frozen: The share of the backbone's layers, from the first, that are not trained.
        flips: Whether an image and its mirror image mean the same. Both are then scored.
        batch_size: By default 32 images, or fewer if they are larger than 256 × 256.
        size: The images' longer side. By default the backbone's own, or less for small images.
        backbones: Weights that are at hand, by name.
    """

    def __init__(
        self,
        backbone: str = USUAL_BACKBONE,
        learning_rate: float = 4e-4,
        weight_decay: float = 0.05,
        augmentation: float = 1.0,
        frozen: float = 0.0,
        flips: bool = True,
        epochs: int = 15,
        batch_size: int | None = None,
        size: int | None = None,
        random_state: int = 0,
        device: str = "cpu",
        backbones: Mapping[str, Weights] | None = None,
    ) -> None:
        self.backbone = backbone
        self.learning_rate = learning_rate
        self.weight_decay = weight_decay
        self.augmentation = augmentation
        self.frozen = frozen
        self.flips = flips
        self.epochs = epochs
        self.batch_size = batch_size
        self.size = size
        self.random_state = random_state
        self.device = device
        self.backbones = backbones

    def begin(self, training: TrainingSet, checkpoint: bytes = b"") -> int:
        assert training.images is not None
        self._images = training.images
        self._bags = Bags.of(training)
        weights = (self.backbones or {}).get(self.backbone) or find_weights(self.backbone)
        saved = (
            torch.load(io.BytesIO(checkpoint), self.device, weights_only=True) if checkpoint else {}
        )
        framing = Framing(*saved["framing"]) if saved else None
        with seeded_globally(self.random_state):
            network = Network.for_images(weights, self._images.sides, self.size, framing)
        self.network_ = network.to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._optimiser = self._new_optimiser()
        self._precision = training_precision(self.device)
        self._scaler = torch.amp.GradScaler(self.device, enabled=self._precision == torch.float16)
        if saved:
            for part, state in zip(self._stateful_parts(), saved["states"], strict=True):
                part.load_state_dict(state)
        return self.epochs

    def learn_epoch(self, epoch: int) -> dict[str, float]:
        seed = epoch_seed(self.random_state, epoch)
        generator = np.random.default_rng(seed)
        total = torch.zeros((), device=self.device)
        with seeded_globally(seed), torch.backends.cudnn.flags(enabled=True, deterministic=True):
            batches = self._batches(generator, is_untrained=epoch == 0)
            self.network_.train()
            for step, batch in enumerate(batches):
                rate = one_cycle((epoch + (step + 0.5) / len(batches)) / self.epochs)
                total += self._step(batch, rate * self.learning_rate, generator)
        loss = float(total) / len(batches)
        if not math.isfinite(loss):
            raise CadsearchError(
                f"The network diverged. Lower learner.learning_rate from {self.learning_rate:g}."
            )
        return {"loss": loss}

    def checkpoint(self) -> bytes:
        saved = io.BytesIO()
        states = [part.state_dict() for part in self._stateful_parts()]
        torch.save({"framing": astuple(self.network_.framing), "states": states}, saved)
        return saved.getvalue()

    def finish(self) -> None:
        del self._images, self._bags, self._flat, self._optimiser, self._scaler
        self.network_.to("cpu", memory_format=torch.contiguous_format)
        self.backbones = None

    def move_to(self, device: str) -> None:
        self.network_.to(device)

    def scores(self, rows: Matrix, images: Images | None, groups: Indices | None = None) -> Floats:
        assert images is not None
        batches = images.batches(scoring_batch(self.network_.framing.padded))
        return np.concatenate([*map(self.decision_function, batches)])

    @torch.inference_mode()
    def decision_function(self, X: ArrayLike) -> Floats:
        network = self.network_.eval()
        images = network.resized(np.ascontiguousarray(X, np.float32))
        views = [images, images.flip(-1)] if self.flips else [images]
        with torch.backends.cudnn.flags(enabled=True, deterministic=True, allow_tf32=False):
            return torch.stack([*map(network, views)]).mean(0).double().cpu().numpy()

    def save(self, folder: Path) -> None:
        self.network_.save(folder)

    def load(self, folder: Path) -> Self:
        self.network_ = Network.load(self.backbone, folder)
        return self

    def _new_optimiser(self) -> torch.optim.Optimizer:
        modules = self.network_.backbone.modules()
        by_module = (list(module.parameters(recurse=False)) for module in modules)
        layers = [parameters for parameters in by_module if parameters]
        for layer in layers[: round(self.frozen * len(layers))]:
            for parameter in layer:
                parameter.requires_grad_(False)
        self._flat = {x: _flattened(x) for x in self.network_.parameters() if x.requires_grad}
        weights = [flat for x, flat in self._flat.items() if x.ndim > 1]
        others = [flat for x, flat in self._flat.items() if x.ndim <= 1]
        groups: list[dict[str, Any]] = [
            {"params": weights, "weight_decay": self.weight_decay},
            {"params": others, "weight_decay": 0.0},
        ]
        return torch.optim.AdamW(groups, fused=True)

    def _stateful_parts(self) -> list[Any]:
        return [self.network_, self._optimiser, self._scaler]

    def _batches(self, generator: np.random.Generator, *, is_untrained: bool) -> list[Bags]:
        fitting = _BATCH_PIXELS // math.prod(self.network_.framing.padded)
        batch_size = self.batch_size or min(max(fitting, _LEAST_BATCH), _USUAL_BATCH)
        most = min(batch_size // 2, _MOST_OF_A_BAG)
        log_odds = np.zeros(len(self._images))
        rows = self._bags.in_large_bags(most)
        if len(rows) and not is_untrained:
            log_odds[rows] = self._rough_scores(self._images.select(rows))
        return self._bags.epoch(batch_size, most, log_odds, generator)

    @torch.no_grad()
    def _rough_scores(self, images: Images) -> Floats:
        """Scores in the training's precision, and without the mirror images."""
        network = self.network_.eval()
        batches = images.batches(scoring_batch(network.framing.padded))
        with self._autocast():
            return torch.cat([network(network.resized(x)) for x in batches]).cpu().numpy()

    def _autocast(self) -> torch.autocast:
        return torch.autocast(self.device, self._precision, enabled=self._precision is not None)

    def _step(self, batch: Bags, rate: float, generator: np.random.Generator) -> Tensor:
        images = self.network_.resized(self._images[np.concatenate(batch.members)])
        images = augmented(images, self.augmentation, generator, flips=self.flips)
        labels, weights = images.new_tensor(np.array([batch.labels, batch.costs]))
        with self._autocast():
            log_odds = self.network_(images)
        by_bag = log_odds.split([len(rows) for rows in batch.members])
        pooled = torch.stack([each.logsumexp(0) - math.log(len(each)) for each in by_bag])
        loss = binary_cross_entropy_with_logits(pooled, labels, weights)
        for group in self._optimiser.param_groups:
            group["lr"] = rate
        self._scaler.scale(loss).backward()
        for parameter, flat in self._flat.items():
            flat.grad = None if parameter.grad is None else _flattened(parameter.grad)
            parameter.grad = None
        self._scaler.step(self._optimiser)
        self._scaler.update()
        self._optimiser.zero_grad()
        return loss.detach()


def _flattened(tensor: Tensor) -> Tensor:
    """A view of the values in their order in memory, which a parameter and its gradient share.

    Given channels last, the CPU's fused AdamW would transpose every gradient at every step.
    """
    return tensor.detach().as_strided([tensor.numel()], [1])


def one_cycle(done: float) -> float:
    """The share of the peak learning rate, when this share of the training is done."""
    if done < _WARM_UP:
        return done / _WARM_UP
    return (1 + math.cos(math.pi * (done - _WARM_UP) / (1 - _WARM_UP))) / 2


def training_precision(device: str) -> torch.dtype | None:
    """The type of 16 bits that the device computes in, or None where it would emulate one."""
    if device == "cpu":
        return torch.bfloat16 if torch.cpu._is_avx512_bf16_supported() else None
    has_bfloat16 = torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.bfloat16 if has_bfloat16 else torch.float16


def augmented(
    images: Tensor, strength: float, generator: np.random.Generator, *, flips: bool
) -> Tensor:
    """The images, each turned, zoomed, shifted and given another contrast, and perhaps mirrored.

    The draws are made on the host, so that every device gets the same ones.
    """
    turn, across, down, contrast, brightness = strength * generator.uniform(-1, 1, (5, len(images)))
    view = 1 + strength * generator.uniform(-_ZOOM_IN, _ZOOM_OUT, len(images))
    mirror = generator.choice([-1, 1] if flips else [1], len(images))
    cos = view * np.cos(_TURN * turn)
    sin = view * np.sin(_TURN * turn)
    ratio = images.shape[2] / images.shape[3]  # the grid runs from -1 to 1 along either side
    maps = np.array(
        [[mirror * cos, -sin * ratio, _SHIFT * across], [mirror * sin / ratio, cos, _SHIFT * down]]
    )

    def tensor(values: np.ndarray) -> Tensor:
        return torch.as_tensor(values, dtype=images.dtype, device=images.device)

    grid = affine_grid(tensor(np.moveaxis(maps, -1, 0)), list(images.shape), align_corners=False)
    moved = grid_sample(images, grid, padding_mode="reflection", align_corners=False)
    gain = tensor(1 + _CONTRAST * contrast).view(-1, 1, 1, 1)
    offset = tensor(_BRIGHTNESS * brightness).view(-1, 1, 1, 1)
    mean = moved.mean(dim=(1, 2, 3), keepdim=True)
    return ((moved - mean) * gain + mean + offset).clamp(0, 1)
