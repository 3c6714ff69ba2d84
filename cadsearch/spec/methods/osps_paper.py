"""The methods of the OSPS paper."""

from typing import Annotated

from pydantic import Field

from cadsearch.spec.methods.method import Count, Fraction, Method, PositiveNumber

DEEPEST_TREE = 10  # a tree is stored in full, with 2 ** depth leaves

METHODS: tuple[Method, ...] = (
    Method("none", "strategy", "cadsearch.models.strategies.ClassBalance"),
    Method(
        "sil",
        "strategy",
        "cadsearch.models.strategies.SingleInstance",
        needs_candidate_labels=False,
    ),
    Method(
        "fp-tolerance",
        "strategy",
        "cadsearch.models.strategies.FalsePositiveTolerance",
        {"gamma": Fraction},
    ),
    Method(
        "adaboost",
        "learner",
        "cadsearch.models.adaboost.AdaBoost",
        {
            "rounds": Count,
            "depth": Annotated[int, Field(ge=1, le=DEEPEST_TREE)],
            "learning_rate": PositiveNumber,
        },
    ),
)
