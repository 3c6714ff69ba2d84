"""A nested sweep's model: cross-conformal prediction (Vovk, 2015) over its outer folds' winners."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from cadsearch.arrays import Floats
from cadsearch.metrics.scores import UNSCORABLE, Scores
from cadsearch.metrics.threshold import CLEARS_NOBODY, ROUNDING_MARGIN, Threshold
from cadsearch.screening.chain import Chain
from cadsearch.screening.ensemble import Ensemble
from cadsearch.screening.rows import Rows


@dataclass(frozen=True, eq=False)
class CrossFitted:
    """A new patient's score is the share of the cohort's positives who score no higher.

    Each positive is compared under the model that held them out.

    Attributes:
        positives: For each model, the sorted scores that it gave to those.
    """

    models: tuple[Ensemble, ...]
    positives: tuple[Floats, ...] = ()

    def score(self, rows: Rows) -> Scores:
        scores = [model.score(rows) for model in self.models]
        return Scores(
            np.mean([each.candidates for each in scores], axis=0),
            self.share_below([each.patients for each in scores]),
        )

    def share_below(self, by_model: list[Floats]) -> Floats:
        counts = [
            # With a margin, so that rounding elsewhere cannot drop a patient below their equal.
            np.searchsorted(positives, scores + ROUNDING_MARGIN * np.maximum(np.abs(scores), 1))
            for positives, scores in zip(self.positives, by_model, strict=True)
        ]
        shares = np.sum(counts, axis=0) / sum(map(len, self.positives))
        return np.where(np.isfinite(by_model).all(axis=0), shares, UNSCORABLE)

    def chains(self) -> list[Chain]:
        return [chain for model in self.models for chain in model.chains()]

    def save(self, folder: Path) -> dict[str, Any]:
        np.savez(folder / "positives.npz", *self.positives)
        models = [model.save(folder / f"fold-{n}") for n, model in enumerate(self.models)]
        return {"kind": "cross-fitted", "models": models}

    @classmethod
    def load(cls, folder: Path, description: dict[str, Any]) -> Self:
        described = list(enumerate(description["models"]))
        with np.load(folder / "positives.npz", allow_pickle=False) as stored:
            positives = tuple(stored[f"arr_{n}"] for n, _ in described)
        return cls(
            tuple(Ensemble.load(folder / f"fold-{n}", each) for n, each in described), positives
        )


def cross_fitted(out_of_fold: Threshold) -> Threshold:
    """The same rank, for new patients: cleared if fewer positives than that score no higher."""
    value = (out_of_fold.rank - 0.5) / out_of_fold.positives
    return replace(
        out_of_fold,
        value=CLEARS_NOBODY if out_of_fold.value == CLEARS_NOBODY else value,
        is_estimate=True,
        out_of_fold_value=out_of_fold.value,
    )
