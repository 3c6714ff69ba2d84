"""Scoring patients on a worker, which has the GPU that the driver may lack."""

from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple, cast

from cadsearch.data.rows import Rows
from cadsearch.evaluation.cross_validation import Trainer
from cadsearch.evaluation.holdout import screen_holdout
from cadsearch.metrics.ranking import Scores
from cadsearch.models.external.trust import trusting
from cadsearch.screening.pipeline import Ensemble, Model, OuterModels, Pipeline, Scorer, load_model
from cadsearch.screening.screener import Screener
from cadsearch.screening.stops import Screening
from cadsearch.sweeping.plan import Plan


def screen_on_workers(plan: Plan, screener: Screener, outer: OuterModels | None) -> Screening:
    """Screen a sweep's held-out patients. If its fits have a GPU, a worker's gives the scores."""

    def remote(model: Model) -> Ensemble:
        return cast("Ensemble", _RemoteModel(model, plan))

    if plan.context.device != "cpu":
        screener = replace(screener, model=remote(screener.model))
        outer = outer and replace(outer, models=tuple(map(remote, outer.models)))
    return screen_holdout(screener, outer, plan.sides.search, plan.sides.holdout, plan.spec)


class _Stored(NamedTuple):
    description: dict[str, Any]
    files: dict[Path, bytes]


class _RemoteModel:
    """A stand-in for a model, whose scores a worker gives from the model's stored files."""

    def __init__(self, model: Model, plan: Plan) -> None:
        self._model = model
        self._plan = plan

    def pipelines(self) -> list[Pipeline]:
        return self._model.pipelines()

    def blend(self, scorer: Scorer) -> Scores:
        return self._model.blend(scorer)

    def score(self, rows: Rows) -> Scores:
        work = {"the scoring of held-out patients": partial(_score, self._stored, rows)}
        [scores] = self._plan.executor.map(self._plan.context, work)
        return scores

    @cached_property
    def _stored(self) -> _Stored:
        with TemporaryDirectory() as scratch:
            description = self._model.save(Path(scratch))
            files = filter(Path.is_file, Path(scratch).rglob("*"))
            return _Stored(description, {x.relative_to(scratch): x.read_bytes() for x in files})


def _score(stored: _Stored, rows: Rows, trainer: Trainer) -> Scores:
    with TemporaryDirectory() as scratch, trusting():  # this sweep's own workers fitted it
        for path, contents in stored.files.items():
            file = scratch / path
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(contents)
        model = load_model(Path(scratch), stored.description)
    for pipeline in model.pipelines():
        pipeline.learner.move_to(trainer.context.device)
    return model.score(rows)
