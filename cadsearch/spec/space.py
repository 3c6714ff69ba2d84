"""A validated search space: the alternatives at each step, and their parameters' domains."""

import itertools
import math
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any, Literal, Self

from cadsearch.spec.domains import Domain, Params, Range, Value, contains, grid_points
from cadsearch.spec.methods import CATALOGUE, IMPORTED_LEARNER
from cadsearch.spec.methods.method import Method, Step, TrainingSize

View = Literal["features", "pixels", "prefer-pixels"]
AUTO = "auto"  # a range that follows the data's size


@dataclass(frozen=True)
class Alternative:
    """One method that a step may use. Parameters that are left out take its defaults."""

    method: Method
    domains: Mapping[str, Domain]

    @property
    def parameters(self) -> set[str]:
        return {*self.method.parameters, *self.domains}

    @property
    def extras(self) -> set[str]:
        """The optional dependencies of the method, and of any learner that it wraps."""
        bases = grid_points(self.domains.get("base")) if "base" in self.method.parameters else []
        wrapped = [method for method in CATALOGUE if method.name in bases]
        return {method.extra for method in (self.method, *wrapped) if method.extra}

    def path(self, parameter: str) -> str:
        return f"{self.method.step}.{parameter}"

    def produces(self, params: Params) -> bool:
        own = {path for path in params if path.startswith(self.path(""))}
        return (
            params.get(self.path("name")) == self.method.name
            and own == {self.path(name) for name in ("name", *self.domains)}
            and all(contains(domain, params[self.path(n)]) for n, domain in self.domains.items())
        )

    def sized_for(self, size: TrainingSize) -> Self:
        automatic = {
            name: range_for(size)
            for name, range_for in self.method.automatic_ranges.items()
            if self.domains.get(name) == AUTO
        }
        return replace(self, domains={**self.domains, **automatic})

    def describe(self) -> dict[str, Any]:
        domains = {name: _describe(domain) for name, domain in sorted(self.domains.items())}
        return {"name": self.method.name, **domains}


Pipeline = tuple[Alternative, ...]


@dataclass(frozen=True)
class Space:
    name: str
    description: str
    objective: str
    trials: int
    view: View | None
    steps: Mapping[Step, tuple[Alternative, ...]]

    @property
    def alternatives(self) -> list[Alternative]:
        return [alternative for step in self.steps.values() for alternative in step]

    @property
    def imports(self) -> tuple[str, ...]:
        """With users' own learners, so that a node that lacks one cannot start and fail trials."""
        methods = [alternative.method for alternative in self.alternatives]
        own = [method.name for method in methods if method.implementation == IMPORTED_LEARNER]
        return (*sorted({method.implementation for method in methods}), *own)

    def steps_before(self, learner: Alternative) -> list[Step]:
        """A multi-instance learner takes the patients as they are."""
        if learner.method.learns_from_patients:
            return []
        return [step for step in self.steps if step != "learner"]

    def pipelines(self) -> Iterator[Pipeline]:
        for learner in self.steps["learner"]:
            earlier = (self.steps[step] for step in self.steps_before(learner))
            yield from itertools.product(*earlier, [learner])

    def sized_for(self, size: TrainingSize) -> Self:
        steps = {
            step: tuple(alternative.sized_for(size) for alternative in alternatives)
            for step, alternatives in self.steps.items()
        }
        return replace(self, steps=steps)

    def grid_size(self) -> int:
        return sum(math.prod(map(len, _axes(pipeline).values())) for pipeline in self.pipelines())

    def grid(self) -> list[Params]:
        return [
            dict(zip(axes, point, strict=True))
            for axes in map(_axes, self.pipelines())
            for point in itertools.product(*axes.values())
        ]

    def searched_paths(self) -> list[str]:
        """The parameters that can differ between trials."""
        values: dict[str, set[Value]] = {}
        for alternative in self.alternatives:
            for path, points in _axes((alternative,)).items():
                values.setdefault(path, set()).update(points)
        return [path for path, points in values.items() if len(points) > 1]

    def describe_steps(self) -> dict[str, Any]:
        """The steps as a space file would hold them."""
        return {
            step: [each.describe() for each in choices] if choices[1:] else choices[0].describe()
            for step, choices in self.steps.items()
        }


def _axes(pipeline: Pipeline) -> dict[str, list[Value]]:
    return {
        alternative.path(name): grid_points(domain)
        for alternative in pipeline
        for name, domain in [
            ("name", alternative.method.name),
            *sorted(alternative.domains.items()),
        ]
    }


def _describe(domain: Domain) -> Any:
    if isinstance(domain, Range):
        ends = ("low", "high")
        return {key: value for key, value in asdict(domain).items() if value or key in ends}
    return list(domain) if isinstance(domain, tuple) else domain
