"""The methods that neither paper has: strong learners for tables, contexts and poolings."""

from typing import Annotated

from pydantic import Field

from cadsearch.spec.domains import Range
from cadsearch.spec.methods.method import Abilities, Count, Method, PositiveNumber, TrainingSize

HISTORY = "history"

_Share = Annotated[float, Field(gt=0, le=1)]
_WITH_GAPS = Abilities(gaps=True)
_TREES = Abilities(seeded=True, gaps=True, scale="log-odds")


def _leaves(size: TrainingSize) -> Range:
    """The automatic range of ``leaves``.

    More patients support more interactions: about 4 leaves for 100, and 25 for 20,000.
    """
    usual = max(0.9 * size.patients ** (1 / 3), 4)
    return Range(round(usual / 2), round(usual * 2), log=True)


def _leaf_sizes(size: TrainingSize) -> Range:
    usual = max(size.patients ** (1 / 3), 3)
    return Range(round(usual / 3), round(usual * 3), log=True)


METHODS: tuple[Method, ...] = (
    Method("none", "context", "cadsearch.models.patients.contexts.Alone", abilities=_WITH_GAPS),
    Method(
        "relative", "context", "cadsearch.models.patients.contexts.Relative", abilities=_WITH_GAPS
    ),
    Method(
        "summary",
        "context",
        "cadsearch.models.patients.contexts.Summary",
        abilities=_WITH_GAPS,
        needs_candidate_labels=False,
        replaces=("strategy", "pooling"),
    ),
    Method(HISTORY, "context", "cadsearch.models.patients.history.History", abilities=_WITH_GAPS),
    Method(
        "logistic",
        "learner",
        "cadsearch.models.linear.logistic.RegularisedLogistic",
        {"variance": PositiveNumber},
        abilities=Abilities(seeded=True, scale="log-odds"),
    ),
    Method(
        "lightgbm",
        "learner",
        "cadsearch.models.trees.lightgbm.LightGBM",
        {
            "rounds": Count,
            "learning_rate": PositiveNumber,
            "leaves": Annotated[int, Field(ge=2, le=4096)],
            "leaf_size": Count,
            "feature_share": _Share,
            "row_share": _Share,
            "penalty": Annotated[float, Field(ge=0, allow_inf_nan=False)],
        },
        abilities=_TREES,
        automatic_ranges={"leaves": _leaves, "leaf_size": _leaf_sizes},
    ),
    Method(
        "extra-trees",
        "learner",
        "cadsearch.models.trees.extra_trees.ExtraTrees",
        {"trees": Count, "leaf_size": Count, "breadth": PositiveNumber},
        abilities=_TREES,
    ),
    Method("max", "pooling", "cadsearch.models.patients.pooling.Highest", abilities=_WITH_GAPS),
    Method(
        "top-k", "pooling", "cadsearch.models.patients.pooling.TopMean", {"k": Count}, _WITH_GAPS
    ),
    Method(
        "soft",
        "pooling",
        "cadsearch.models.patients.pooling.Soft",
        {"temperature": PositiveNumber},
        _WITH_GAPS,
    ),
)
