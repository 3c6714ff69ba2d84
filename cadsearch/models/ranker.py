"""One configuration's steps, from context to pooling, chained."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from cadsearch.arrays import Floats, Indices, Mask, Matrix
from cadsearch.metrics.scores import UNSCORABLE, Scores, fail_safe
from cadsearch.models.base import Learner
from cadsearch.models.building import build
from cadsearch.models.external.recipe import Recipe
from cadsearch.models.memo import Memo
from cadsearch.models.training_set import TrainingSet
from cadsearch.spec.domains import Params


@dataclass(frozen=True, eq=False)
class Encoded:
    """Rows as a learner takes them, each with its patient's number, which is below ``count``."""

    rows: Matrix
    is_scorable: Mask
    patients: Indices
    count: int

    @property
    def nbytes(self) -> int:
        return self.rows.nbytes + self.is_scorable.nbytes + self.patients.nbytes


@dataclass(frozen=True, eq=False)
class Ranker:
    """A fitted learner, with the parameters that made it and what its steps had to say."""

    params: Params
    learner: Learner
    notes: tuple[str, ...] = ()

    @classmethod
    def fit(
        cls,
        params: Params,
        training: TrainingSet,
        seed: int = 0,
        device: str = "cpu",
        recipe: Recipe | None = None,
    ) -> Self:
        for step in ("context", "strategy", "oversampler"):
            if preparation := build(step, params, seed, device):
                training = preparation.prepare(training)
        learner = build("learner", params, seed, device, recipe).learn(training)
        return cls(params, learner, (*training.notes, *learner.notes()))

    def score(self, rows: Matrix) -> Floats:
        """The learner's own scores, of rows that are in their context already."""
        return np.asarray(self.learner.decision_function(rows), np.float64)

    def score_patients(self, encoded: Encoded, memo: Memo | None = None) -> Scores:
        """``memo`` is for values that are derived from these rows."""
        context, usable = build("context", self.params), encoded.is_scorable
        candidates = np.full(len(usable), UNSCORABLE)
        if usable.any():
            rows = encoded.rows if usable.all() else encoded.rows[usable]
            patients = encoded.patients[usable]
            if (name := self.params.get("context.name", "none")) != "none":
                rows = (memo or Memo()).get(name, lambda: context.rows(rows, patients))
            candidates[usable] = fail_safe(self.score(rows))[context.origins(patients)]
        pooling = build("pooling", self.params)
        return Scores(candidates, pooling.pool(candidates, encoded.patients, encoded.count))

    def save(self, folder: Path) -> None:
        (folder / "params.json").write_text(json.dumps(dict(self.params), indent=2))
        self.learner.save(folder)

    @classmethod
    def load(cls, folder: Path) -> Self:
        params = json.loads((folder / "params.json").read_text())
        return cls(params, build("learner", params).load(folder))
