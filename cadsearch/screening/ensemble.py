"""A weighted mean of several trials' models, each put on the scale of log odds."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from cadsearch.arrays import Floats
from cadsearch.metrics.scores import Scores, fail_safe
from cadsearch.screening.chain import Chain
from cadsearch.screening.rows import Rows

_SUREST_VOTE = 0.99  # a unanimous one would have infinite log odds


@dataclass(frozen=True)
class Scale:
    """From one learner's scores to log odds. A score that is not finite stays unscorable."""

    is_vote: bool
    slope: float = 1.0
    intercept: float = 0.0

    def log_odds(self, scores: Floats) -> Floats:
        known = np.where(np.isfinite(scores), scores, np.nan)
        unbounded = np.arctanh(_SUREST_VOTE * known.clip(-1, 1)) if self.is_vote else known
        return fail_safe(self.slope * unbounded + self.intercept)


@dataclass(frozen=True, eq=False)
class Ensemble:
    """The weights are positive, and add up to 1."""

    members: tuple[Chain, ...]
    scales: tuple[Scale, ...]
    weights: tuple[float, ...]

    def score(self, rows: Rows) -> Scores:
        candidates, patients = np.zeros(len(rows.values)), np.zeros(rows.count)
        for member, scale, weight in zip(self.members, self.scales, self.weights, strict=True):
            scores = member.score(rows)
            # The intercept is for patients. Without it, 0 stays the learners' own boundary.
            candidates += weight * (scale.log_odds(scores.candidates) - scale.intercept)
            patients += weight * scale.log_odds(scores.patients)
        return Scores(candidates, patients)

    def chains(self) -> list[Chain]:
        return list(self.members)

    def save(self, folder: Path) -> dict[str, Any]:
        folder.mkdir(exist_ok=True)
        return {
            "kind": "ensemble",
            "members": [each.save(folder / f"member-{n}") for n, each in enumerate(self.members)],
            "scales": [asdict(scale) for scale in self.scales],
            "weights": self.weights,
        }

    @classmethod
    def load(cls, folder: Path, description: dict[str, Any]) -> Self:
        described = enumerate(description["members"])
        return cls(
            tuple(Chain.load(folder / f"member-{n}", each) for n, each in described),
            tuple(Scale(**scale) for scale in description["scales"]),
            tuple(description["weights"]),
        )
