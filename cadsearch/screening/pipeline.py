"""The models that score patients: a fitted pipeline, an ensemble of them, and a mean of those."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property, partial
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self
from zipfile import ZipFile

import numpy as np

from cadsearch.arrays import Floats, Matrix
from cadsearch.data.rows import Rows
from cadsearch.metrics.ranking import UNSCORABLE, Scores, fail_safe
from cadsearch.models.base import Learner
from cadsearch.models.steps import build
from cadsearch.models.training_set import Cache, anonymous_groups
from cadsearch.screening.preprocessor import Encoded, Preprocessor, Tabulator
from cadsearch.spec.domains import Params

_DIGITS = 12  # significant ones, so that no score crosses 0
_SUREST_VOTE = 0.99  # a unanimous one would have infinite log odds

# Gives the scores of each of some pipelines, whose learners take the same rows.
Scorer = Callable[[Sequence["Pipeline"]], Iterator[Scores]]


@dataclass(frozen=True, eq=False)
class Pipeline:
    """A fitted preprocessor and learner, which score patients.

    Attributes:
        params: The configuration, which also names the context and the pooling.
        keeps_gaps: Whether the learner takes NaN for a missing value, and not a filling.
        notes: What the steps had to say about the fit. They are not stored.
    """

    params: Params
    preprocessor: Preprocessor | Tabulator
    learner: Learner
    keeps_gaps: bool = False
    notes: tuple[str, ...] = ()

    @cached_property
    def context(self) -> Any:
        return build("context", self.params)

    @cached_property
    def pooling(self) -> Any:
        return build("pooling", self.params)

    def score(self, rows: Rows) -> Scores:
        return self.score_encoded(self.encode(rows))

    def blend(self, scorer: Scorer) -> Scores:
        """The model's scores, from those that the scorer gives its pipelines."""
        return next(scorer([self]))

    def encode(self, rows: Rows) -> Encoded:
        return self.preprocessor.for_scoring(rows, keep_gaps=self.keeps_gaps)

    def score_encoded(self, encoded: Encoded, cache: Cache | None = None) -> Scores:
        """Score rows that are preprocessed already. ``cache`` keeps their context."""
        return next(_scores_of_encoded(encoded, [self], cache))

    def pipelines(self) -> list["Pipeline"]:
        return [self]

    def save(self, folder: Path) -> dict[str, Any]:
        folder.mkdir(exist_ok=True)
        (folder / "params.json").write_text(json.dumps(dict(self.params), indent=2))
        self.preprocessor.save(folder / "preprocessor.npz")
        self.learner.save(folder)
        description = {"kind": "chain", "keeps_gaps": self.keeps_gaps}
        if isinstance(self.preprocessor, Tabulator):
            description["input"] = "table"
        return description

    def packed(self) -> bytes:
        """Its stored files as one archive, in which a worker hands it to the driver."""
        packed = BytesIO()
        with TemporaryDirectory() as scratch, ZipFile(packed, "w") as archive:
            archive.comment = json.dumps(self.save(Path(scratch))).encode()
            for file in Path(scratch).rglob("*"):
                archive.write(file, file.relative_to(scratch))
        return packed.getvalue()

    @classmethod
    def unpacked(cls, packed: bytes) -> Self:
        with TemporaryDirectory() as scratch, ZipFile(BytesIO(packed)) as archive:
            archive.extractall(scratch)
            return cls.load(Path(scratch), json.loads(archive.comment))

    @classmethod
    def load(cls, folder: Path, description: dict[str, Any]) -> Self:
        kind = Tabulator if description.get("input") == "table" else Preprocessor
        params, learner = load_learner(folder)
        preprocessor = kind.load(folder / "preprocessor.npz")
        return cls(params, preprocessor, learner, description["keeps_gaps"])


def _scores_of(rows: Rows, pipelines: Sequence[Pipeline]) -> Iterator[Scores]:
    return _scores_of_encoded(pipelines[0].encode(rows), pipelines)


def _scores_of_encoded(
    encoded: Encoded, pipelines: Sequence[Pipeline], cache: Cache | None = None
) -> Iterator[Scores]:
    context = pipelines[0].context
    name = pipelines[0].params.get("context.name", "none")
    own = encoded.scorable()
    rows: Matrix = own.rows
    if len(rows) and name != "none":
        rows = (cache or Cache()).get(name, lambda: context.rows(own))
    origins = context.origins(own.patients)
    groups = np.empty(len(rows), np.intp)
    groups[origins] = anonymous_groups(own.patients)
    for pipeline in pipelines:
        candidates = np.full(len(encoded.rows), UNSCORABLE)
        if len(rows):
            scores = pipeline.learner.scores(rows, own.images, groups)
            candidates[encoded.is_scorable] = fail_safe(scores)[origins]
        yield Scores(candidates, pipeline.pooling.pool(candidates, encoded.patients, encoded.count))


def load_learner(folder: Path) -> tuple[Params, Learner]:
    """The configuration and the fitted learner in a pipeline's folder."""
    params = json.loads((folder / "params.json").read_text())
    return params, build("learner", params).load(folder)


@dataclass(frozen=True)
class Scale:
    """A map from one learner's scores to log odds. A score that is not finite stays unscorable."""

    is_vote: bool
    slope: float = 1.0
    intercept: float = 0.0

    def log_odds(self, scores: Floats) -> Floats:
        known = np.where(np.isfinite(scores), scores, np.nan)
        unbounded = np.arctanh(_SUREST_VOTE * known.clip(-1, 1)) if self.is_vote else known
        return fail_safe(self.slope * unbounded + self.intercept)


LOG_ODDS = Scale(is_vote=False)  # for scores that are log odds already


@dataclass(frozen=True, eq=False)
class Ensemble:
    """A weighted mean of pipelines' log odds. The weights are positive, and add up to 1."""

    members: tuple[Pipeline, ...]
    scales: tuple[Scale, ...]
    weights: tuple[float, ...]

    @classmethod
    def of(
        cls, trials: Sequence[Sequence[Pipeline]], scales: Sequence[Scale], weights: Sequence[float]
    ) -> Self:
        """The weighted mean of trials, each of which is the plain mean of its own pipelines."""
        parts = [
            (pipeline, scale, weight / len(own))
            for own, scale, weight in zip(trials, scales, weights, strict=True)
            for pipeline in own
        ]
        return cls(*zip(*parts, strict=True))

    def score(self, rows: Rows) -> Scores:
        return self.blend(partial(_scores_of, rows))

    def blend(self, scorer: Scorer) -> Scores:
        candidates: Any = 0.0
        patients: Any = 0.0
        for places in self._alike:
            for place, scores in zip(
                places, scorer([self.members[n] for n in places]), strict=True
            ):
                scale = self.scales[place]
                weight = self.weights[place]
                # The intercept is for patients. Without it, 0 stays the learners' own boundary.
                candidates += weight * (scale.log_odds(scores.candidates) - scale.intercept)
                patients += weight * scale.log_odds(scores.patients)
        # Small trees give many rows the same terms in another order, and those must still tie.
        mantissas, exponents = np.frexp(candidates)
        return Scores(np.ldexp(mantissas.round(_DIGITS), exponents), patients)

    @cached_property
    def _alike(self) -> list[list[int]]:
        """The places of the members whose learners take the same rows, as those of one fold do."""
        alike = defaultdict(list)
        for place, member in enumerate(self.members):
            context = member.params.get("context.name")
            alike[member.preprocessor.contents, member.keeps_gaps, context].append(place)
        return list(alike.values())

    def pipelines(self) -> list[Pipeline]:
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
            tuple(Pipeline.load(folder / f"member-{n}", each) for n, each in described),
            tuple(Scale(**scale) for scale in description["scales"]),
            tuple(description["weights"]),
        )


@dataclass(frozen=True, eq=False)
class OuterModels:
    """The models that score a nested sweep's patients: for each outer fold, one that never saw it.

    ``scales`` take the log odds of each to the registered model's scores. Up to format 3, the
    registered model was their mean, which ``score`` gives.
    """

    models: tuple[Ensemble, ...]
    scales: tuple[Scale, ...]

    def score(self, rows: Rows) -> Scores:
        return self.blend(partial(_scores_of, rows))

    def blend(self, scorer: Scorer) -> Scores:
        scores = [model.blend(scorer) for model in self.models]
        candidates = np.mean([each.candidates for each in scores], axis=0)
        return Scores(candidates, self.combined([each.patients for each in scores]))

    def combined(self, by_model: list[Floats]) -> Floats:
        """The patients' scores, from those that each fold's model gives them."""
        return np.asarray(np.mean(by_model, axis=0))

    def pipelines(self) -> list[Pipeline]:
        return [pipeline for model in self.models for pipeline in model.pipelines()]

    def save(self, folder: Path) -> dict[str, Any]:
        folder.mkdir(exist_ok=True)
        return {
            "kind": "cross-fitted",
            "models": [each.save(folder / f"fold-{n}") for n, each in enumerate(self.models)],
            "scales": [asdict(scale) for scale in self.scales],
        }

    @classmethod
    def load(cls, folder: Path, description: dict[str, Any]) -> Self:
        described = enumerate(description["models"])
        models = tuple(Ensemble.load(folder / f"fold-{n}", each) for n, each in described)
        scales = tuple(Scale(**scale) for scale in description.get("scales", ()))
        return cls(models, scales or (LOG_ODDS,) * len(models))


Model = Pipeline | Ensemble | OuterModels

_KINDS: dict[str, type[Model]] = {
    "chain": Pipeline,
    "ensemble": Ensemble,
    "cross-fitted": OuterModels,
}


def load_model(folder: Path, description: dict[str, Any]) -> Model:
    """The model that a ``save`` wrote there, given the description that it returned."""
    return _KINDS[description["kind"]].load(folder, description)
