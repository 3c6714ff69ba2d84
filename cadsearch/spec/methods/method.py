"""How a method is described to search spaces, without importing its implementation."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal, get_args

from pydantic import Field

from cadsearch.spec.domains import Domain

Step = Literal["context", "strategy", "oversampler", "learner", "pooling"]
STEPS: tuple[Step, ...] = get_args(Step)

OWN_LEARNER = "cadsearch.models.external.learner.OwnLearner"

Count = Annotated[int, Field(ge=1)]
Fraction = Annotated[float, Field(ge=0, le=1)]
PositiveNumber = Annotated[float, Field(gt=0, allow_inf_nan=False)]


@dataclass(frozen=True)
class TrainingSize:
    """About how much one fold trains on."""

    rows: int
    positive_rows: int
    patients: int = 0


@dataclass(frozen=True)
class Abilities:
    """What a method declares that it can do.

    Attributes:
        seeded, device: Its constructor takes ``random_state``, an int, or ``device``.
        weights: It learns from the rows' costs.
        gaps: It takes NaN for a missing value.
        unlabelled: It also learns from the unlabelled pool.
        epochs: It trains by epochs.
        images: It learns from images, in their own shape.
        scale: A learner's score is ``log-odds``, another unbounded ``margin``, or a ``vote``
            within -1 and 1.
    """

    seeded: bool = False
    device: bool = False
    weights: bool = True
    gaps: bool = False
    unlabelled: bool = False
    epochs: bool = False
    images: bool = False
    scale: Literal["log-odds", "margin", "vote"] = "margin"


@dataclass(frozen=True)
class Method:
    """What a search space may name at one of its steps.

    Attributes:
        implementation: Import path of the class, whose constructor holds the defaults.
        parameters: The type of each argument that a space may set, with its limits.
        automatic_ranges: What ``auto`` means for a parameter whose range follows the data's size.
        needs_candidate_labels: False for a method that makes patient labels enough.
        needs_weights: True for a strategy that does nothing but set costs.
        replaces: The steps that have no part in a trial that uses this method.
        extra: The optional dependencies that it needs.
        origin: A user's own learner, or its file, unless its name is an import path.
    """

    name: str
    step: Step
    implementation: str
    parameters: Mapping[str, Any] = field(default_factory=dict)
    abilities: Abilities = Abilities()
    automatic_ranges: Mapping[str, Callable[[TrainingSize], Domain]] = field(default_factory=dict)
    needs_candidate_labels: bool = True
    needs_weights: bool = False
    replaces: tuple[Step, ...] = ()
    extra: str | None = None
    origin: Any = field(default=None, compare=False)

    @property
    def is_own(self) -> bool:
        return self.implementation == OWN_LEARNER
