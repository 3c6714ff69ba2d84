"""How a method is described to search spaces, without importing its implementation."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

from pydantic import Field

from cadsearch.spec.domains import Range

Step = Literal["strategy", "oversampler", "learner"]
STEPS: tuple[Step, ...] = ("strategy", "oversampler", "learner")

Count = Annotated[int, Field(ge=1)]
Fraction = Annotated[float, Field(ge=0, le=1)]
PositiveNumber = Annotated[float, Field(gt=0, allow_inf_nan=False)]


@dataclass(frozen=True)
class TrainingSize:
    """About how much one fold trains on."""

    rows: int
    positive_rows: int


@dataclass(frozen=True)
class Method:
    """A strategy, oversampler or learner that a search space may name.

    Attributes:
        implementation: Import path of the class, whose constructor holds the defaults.
        parameters: The type of each argument that a space may set, with its limits.
        automatic_ranges: What ``auto`` means for a parameter whose range follows the data's size.
        needs_candidate_labels: False for a strategy or learner that patient labels are enough for.
        learns_from_patients: A multi-instance learner, which takes no strategy or oversampler.
        uses_unlabelled: A learner that also learns from the unlabelled pool.
        extra: The optional dependencies that it needs.
    """

    name: str
    step: Step
    implementation: str
    parameters: Mapping[str, Any] = field(default_factory=dict)
    automatic_ranges: Mapping[str, Callable[[TrainingSize], Range]] = field(default_factory=dict)
    needs_candidate_labels: bool = True
    learns_from_patients: bool = False
    uses_unlabelled: bool = False
    extra: str | None = None
