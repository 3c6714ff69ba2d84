"""The learner that fine-tunes a pretrained network on images."""

from typing import Annotated

from pydantic import Field

from cadsearch.spec.methods.method import (
    Abilities,
    Count,
    Fraction,
    Method,
    PositiveNumber,
    TrainingSize,
)

USUAL_BACKBONE = "microsoft/resnet-18"


def _epochs(size: TrainingSize) -> int:
    """The automatic ``epochs``: about 250 batches, so a small set gets more than a large one."""
    return min(max(round(8000 / max(size.rows, 1)), 4), 20)


METHODS: tuple[Method, ...] = (
    Method(
        "finetune",
        "learner",
        "cadsearch.models.networks.finetune.FineTune",
        {
            "backbone": Annotated[str, Field(min_length=1)],
            "learning_rate": PositiveNumber,
            "weight_decay": Annotated[float, Field(ge=0, allow_inf_nan=False)],
            "augmentation": Annotated[float, Field(ge=0, le=3)],
            "frozen": Fraction,
            "flips": bool,
            "epochs": Count,
            "batch_size": Annotated[int, Field(ge=2)],
            "size": Annotated[int, Field(ge=16, le=2048)] | None,
        },
        abilities=Abilities(seeded=True, device=True, epochs=True, images=True, scale="log-odds"),
        automatic_ranges={"epochs": _epochs},
        extra="embed",
    ),
)
