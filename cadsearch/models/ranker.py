"""One configuration's strategy, oversampler and learner, chained."""

import inspect
import json
from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, Self

import numpy as np

from cadsearch.arrays import Floats, Matrix
from cadsearch.metrics.scores import UNSCORABLE
from cadsearch.models.base import Learner
from cadsearch.models.training_set import TrainingSet
from cadsearch.spec.domains import Params
from cadsearch.spec.methods import IMPORTED_LEARNER, find_method
from cadsearch.spec.methods.method import STEPS, Step


@dataclass(frozen=True, eq=False)
class Ranker:
    """A fitted learner, with the parameters that made it and what its steps had to say."""

    params: Params
    learner: Learner
    notes: tuple[str, ...] = ()

    @classmethod
    def fit(cls, params: Params, training: TrainingSet, seed: int = 0, device: str = "cpu") -> Self:
        seeds = np.random.SeedSequence(seed).generate_state(len(STEPS)) >> 1
        built = {
            step: _build(step, params, random_state=int(step_seed), device=device)
            for step, step_seed in zip(STEPS, seeds, strict=True)
            if f"{step}.name" in params
        }
        learner = built.pop("learner")
        for preparation in built.values():
            training = preparation.prepare(training)
        learner.learn(training)
        return cls(params, learner, (*training.notes, *learner.notes()))

    def score(self, rows: Matrix) -> Floats:
        return np.asarray(self.learner.decision_function(rows), np.float64)

    def score_complete_rows(self, rows: Matrix) -> Floats:
        """A row with a missing or non-finite value is unscorable."""
        is_complete = np.isfinite(rows).all(axis=1)
        scores = np.full(len(rows), UNSCORABLE)
        if is_complete.any():
            scores[is_complete] = self.score(rows if is_complete.all() else rows[is_complete])
        return scores

    def save(self, folder: Path) -> None:
        (folder / "params.json").write_text(json.dumps(dict(self.params), indent=2))
        state: dict[str, Any] = dict(self.learner.state())
        np.savez_compressed(folder / "learner.npz", allow_pickle=False, **state)

    @classmethod
    def load(cls, folder: Path) -> Self:
        params = json.loads((folder / "params.json").read_text())
        learner = _build("learner", params, random_state=0, device="cpu")
        with np.load(folder / "learner.npz", allow_pickle=False) as state:
            return cls(params, learner.restore(dict(state)))


def _build(step: Step, params: Params, **supplied: Any) -> Any:
    prefix = f"{step}."
    arguments: dict[str, Any] = {
        path.removeprefix(prefix): value
        for path, value in params.items()
        if path.startswith(prefix)
    }
    method = find_method(step, arguments.pop("name"))
    if method.implementation == IMPORTED_LEARNER:
        arguments = {"path": method.name, "parameters": arguments}
    implementation = resolve_name(method.implementation)
    accepted = inspect.signature(implementation).parameters
    return implementation(
        **arguments, **{name: value for name, value in supplied.items() if name in accepted}
    )
