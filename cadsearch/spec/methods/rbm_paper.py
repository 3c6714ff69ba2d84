"""The methods of the RBM paper."""

from typing import Annotated, Any, Literal

from pydantic import Field

from cadsearch.spec.domains import Range
from cadsearch.spec.methods.method import Abilities, Count, Method, PositiveNumber, TrainingSize
from cadsearch.spec.methods.osps_paper import DEEPEST_TREE

_NotNegative = Annotated[float, Field(ge=0, allow_inf_nan=False)]
_Confidence = Annotated[float, Field(ge=0.5, lt=1)]

# A name means the same, and has the same limits, in every method that takes it.
LIMITS: dict[str, Any] = {
    "alpha": _NotNegative,
    "base": Literal["tree", "ssrbm"],
    "burn_in": Annotated[int, Field(ge=0)],
    "C": PositiveNumber,
    "confidence": _Confidence,
    "depth": Annotated[int, Field(ge=1, le=DEEPEST_TREE)],
    "epochs": Count | None,
    "hardness_neighbours": Count,
    "hidden": Annotated[int, Field(ge=1, le=10_000)],
    "lag": Count,
    "leaf_size": Count,
    "learning_rate": PositiveNumber,
    "neighbours": Count,
    "noise": Annotated[float, Field(gt=0, le=1)],
    "pool_share": Annotated[float, Field(gt=0, le=1)],
    "ratio": Annotated[float, Field(ge=0, le=1000)],
    "rounds": Count,
    "trees": Annotated[int, Field(ge=3)],
    "unlabelled_weight": _NotNegative,
    "updates": Count,
    "weight_decay": _NotNegative,
}


def _taking(*names: str) -> dict[str, Any]:
    return {name: LIMITS[name] for name in names}


def _ratios(size: TrainingSize) -> Range:
    """The automatic range of the oversampling ratio.

    It goes from 50% up to about as many positives as negatives, or at most 5,000%.
    """
    balancing = size.rows / max(size.positive_rows, 1) - 2
    return Range(0.5, float(round(min(max(balancing, 2), 50))), log=True)


def _epochs(size: TrainingSize) -> Range:
    """The automatic range of ``epochs``.

    Training takes a number of updates, so a small set needs more epochs than a large one.
    """
    fewest, most = (round(rows_seen / max(size.rows, 1)) for rows_seen in (5_000, 16_000))
    return Range(max(fewest, 1), max(most, 2), log=True)


_RBM = ("hidden", "learning_rate", "epochs", "weight_decay")
_BOOSTING = ("ratio", "neighbours", "rounds", "base", "depth", *_RBM, "unlabelled_weight")

METHODS: tuple[Method, ...] = (
    Method(
        "osrbm",
        "oversampler",
        "cadsearch.models.oversampling.osrbm.OSRBM",
        _taking(
            "ratio", "burn_in", "lag", "hidden", "learning_rate", "updates", "neighbours", "noise"
        ),
        automatic_ranges={"ratio": _ratios},
        extra="rbm",
        abilities=Abilities(seeded=True, device=True),
    ),
    Method(
        "smote",
        "oversampler",
        "cadsearch.models.oversampling.smote.SMOTE",
        _taking("ratio", "neighbours"),
        automatic_ranges={"ratio": _ratios},
        abilities=Abilities(seeded=True),
    ),
    Method(
        "ssrbm",
        "learner",
        "cadsearch.models.rbm.ssrbm.SSRBM",
        _taking(*_RBM, "unlabelled_weight"),
        automatic_ranges={"epochs": _epochs},
        extra="rbm",
        abilities=Abilities(
            seeded=True, device=True, unlabelled=True, epochs=True, scale="log-odds"
        ),
    ),
    Method(
        "rbm",
        "learner",
        "cadsearch.models.rbm.ssrbm.SupervisedRBM",
        _taking(*_RBM),
        automatic_ranges={"epochs": _epochs},
        extra="rbm",
        abilities=Abilities(seeded=True, device=True, epochs=True, scale="log-odds"),
    ),
    Method(
        "smoteboost",
        "learner",
        "cadsearch.models.boosting.smoteboost.SMOTEBoost",
        _taking(*_BOOSTING),
        automatic_ranges={"ratio": _ratios, "epochs": _epochs},
        abilities=Abilities(seeded=True, device=True, unlabelled=True, scale="vote"),
    ),
    Method(
        "ramoboost",
        "learner",
        "cadsearch.models.boosting.ramoboost.RAMOBoost",
        _taking(*_BOOSTING, "hardness_neighbours", "alpha"),
        automatic_ranges={"ratio": _ratios, "epochs": _epochs},
        abilities=Abilities(seeded=True, device=True, unlabelled=True, scale="vote"),
    ),
    Method(
        "self-training",
        "learner",
        "cadsearch.models.semi_supervised.self_training.SelfTraining",
        _taking("C", "confidence", "rounds"),
        abilities=Abilities(unlabelled=True, scale="log-odds"),
    ),
    Method(
        "co-training",
        "learner",
        "cadsearch.models.semi_supervised.co_training.CoTraining",
        _taking("C", "pool_share", "rounds"),
        abilities=Abilities(seeded=True, unlabelled=True, scale="log-odds"),
    ),
    Method(
        "co-forest",
        "learner",
        "cadsearch.models.semi_supervised.co_forest.CoForest",
        _taking("trees", "leaf_size", "confidence", "rounds"),
        abilities=Abilities(seeded=True, unlabelled=True, scale="vote"),
    ),
)
