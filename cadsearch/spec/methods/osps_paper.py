"""The methods of the OSPS paper."""

from typing import Annotated, Literal

from pydantic import Field

from cadsearch.spec.domains import Range
from cadsearch.spec.methods.method import (
    Abilities,
    Count,
    Fraction,
    Method,
    PositiveNumber,
    TrainingSize,
)

DEEPEST_TREE = 10  # a tree is stored in full, with 2 ** depth leaves

Solver = Literal["liblinear", "exact"]

_CONCEPT_PARAMETERS = {"starts": Count, "initial_scale": PositiveNumber}


def _cluster_counts(size: TrainingSize) -> Range:
    """The automatic range of ``k``, which goes up to four clusters per positive.

    By then most clusters are free of suspicion.
    """
    most = max(min(max(4 * size.positive_rows, 64), size.rows // 2, 2048), 3)
    return Range(max(most // 32, 2), most, log=True)


METHODS: tuple[Method, ...] = (
    Method(
        "none",
        "strategy",
        "cadsearch.models.strategies.labelling.ClassBalance",
        abilities=Abilities(gaps=True),
    ),
    Method(
        "sil",
        "strategy",
        "cadsearch.models.strategies.labelling.SingleInstance",
        needs_candidate_labels=False,
        abilities=Abilities(gaps=True),
    ),
    Method(
        "fp-tolerance",
        "strategy",
        "cadsearch.models.strategies.labelling.FalsePositiveTolerance",
        {"gamma": Fraction},
        needs_weights=True,
        abilities=Abilities(gaps=True),
    ),
    Method(
        "suspicion",
        "strategy",
        "cadsearch.models.strategies.suspicion.SuspicionExpansion",
        {"k": Annotated[int, Field(ge=2)]},
        automatic_ranges={"k": _cluster_counts},
        abilities=Abilities(seeded=True),
    ),
    Method(
        "svm",
        "learner",
        "cadsearch.models.linear.svm.LinearSVM",
        {"C": PositiveNumber, "solver": Solver},
        abilities=Abilities(seeded=True),
    ),
    Method(
        "adaboost",
        "learner",
        "cadsearch.models.boosting.adaboost.AdaBoost",
        {
            "rounds": Count,
            "depth": Annotated[int, Field(ge=1, le=DEEPEST_TREE)],
            "learning_rate": PositiveNumber,
        },
        abilities=Abilities(scale="vote"),
    ),
    Method(
        "diverse-density",
        "learner",
        "cadsearch.models.multi_instance.diverse_density.DiverseDensity",
        _CONCEPT_PARAMETERS,
        needs_candidate_labels=False,
        replaces=("strategy", "oversampler"),
        abilities=Abilities(seeded=True, weights=False),
    ),
    Method(
        "em-dd",
        "learner",
        "cadsearch.models.multi_instance.em_dd.EMDD",
        _CONCEPT_PARAMETERS,
        needs_candidate_labels=False,
        replaces=("strategy", "oversampler"),
        abilities=Abilities(seeded=True, weights=False),
    ),
)
