"""Everything that affects a trial. Budgets and workers are outside it."""

import hashlib
import json
import math
from typing import Any, Self

from pydantic import BaseModel, ConfigDict

from cadsearch.spec.costs import Cost
from cadsearch.spec.domains import Value
from cadsearch.spec.options import Overlap, Sampler
from cadsearch.spec.space import Input, Missing

HASH_LENGTH = 10


class Specification(BaseModel):
    """What makes a sweep the one that it is. It is stored with the sweep, and hashed to name it.

    A field that is added later needs a default, and is hashed only if it is set.

    Attributes:
        search_data, holdout_data: The fingerprints of the two sides of the split.
        holdout: The share held out, ``test file``, ``split column`` or ``outer folds``.
        holdout_latest: The column of dates by which that share is the latest, if it is.
        keeps_people_together: Whether some patients are one person, which changes the splits.
        space: The steps, with every ``auto`` range resolved.
        ensemble: The most trials in the model, or 0 if the space does not say.
        refit: Whether trials rank by the mean of their folds and are then refitted, as in the
            papers.
        nested: The number of outer folds, if there are any. They are also the search's folds.
        image_shape: The channels, height and width in which its learners take images.
        validation: With one fold, a hash of the patients who validate it.
        code: A digest of each learner that is the user's own code, and of each backbone.
        first_trials: The configurations that are tried before the sampler's.
        inherited_trials: Those that come first of all, from the sweep ``start_from``.
        earlier_trials: The numbers of the trials that the sampler knows from the start, by sweep.
            Neither these nor the inherited ones are hashed, since an earlier sweep can grow.
    """

    # An unknown field is refused, so that no new option is left out.
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    search_data: str
    holdout_data: str
    holdout: float | str
    split_seed: int
    folds: int
    repeats: int
    unlabelled_rate: float
    objective: str
    view: str
    space: dict[str, Any]
    sampler: Sampler
    prune: bool
    overlap: Overlap
    seed: int
    missing: Missing = "review"
    holdout_latest: str | None = None
    keeps_people_together: bool = False
    ensemble: int = 0
    refit: bool = False
    nested: int = 0
    input: Input = "numbers"
    image_shape: tuple[int, int, int] | None = None
    validation: str | None = None
    code: dict[str, str] = {}
    first_trials: list[dict[str, Value]] = []
    limits: dict[Cost, float] = {}
    start_from: str | None = None
    inherited_trials: list[dict[str, Value]] = []
    earlier_trials: dict[str, list[int]] = {}

    @property
    def hash(self) -> str:
        unhashed = {"inherited_trials", "earlier_trials"}
        return short_hash(self.model_dump(exclude=unhashed, exclude_defaults=True))

    @property
    def fits_per_trial(self) -> int:
        """Its folds and, in a nested sweep, one more fit for each pair of them."""
        return self.folds * self.repeats + math.comb(self.nested, 2)

    @property
    def comparable_terms(self) -> dict[str, Any]:
        """What two sweeps must share for their search figures to be comparable."""
        shared = {"search_data", "split_seed", "folds", "repeats", "unlabelled_rate", "objective"}
        return self.model_dump(include={*shared, "nested", "validation"}, exclude_defaults=True)

    def measures_like(self, other: Self) -> bool:
        """Whether a configuration would get the same figure in both, but for its seed."""
        alike = ("comparable_terms", "view", "missing", "refit", "input", "image_shape", "limits")
        is_same_code = all(other.code.get(name, own) == own for name, own in self.code.items())
        return is_same_code and all(getattr(self, x) == getattr(other, x) for x in alike)


def differences(before: dict[str, Any], after: dict[str, Any], within: str = "") -> list[str]:
    """A phrase for each entry that changed."""
    changes = []
    for key in {**before, **after}:
        old = before.get(key)
        new = after.get(key)
        if isinstance(old, dict) and isinstance(new, dict):
            changes += differences(old, new, f"{within}{key}.")
        elif old != new and within == "code.":
            changes.append(f"the code of {key} has changed")
        elif old != new:
            name = within.removeprefix("space.") + key if within else key.replace("_", " ")
            changes.append(f"{name} was {json.dumps(old)} and is now {json.dumps(new)}")
    return changes


def short_hash(document: Any) -> str:
    return hashlib.sha256(json.dumps(document, sort_keys=True).encode()).hexdigest()[:HASH_LENGTH]
