"""A validated search space: the alternatives at each step, and their parameters' domains."""

import itertools
import math
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Annotated, Any, Literal, Self

from pydantic import Field

from cadsearch.spec.costs import Costs
from cadsearch.spec.domains import Domain, Params, Range, Value, contains, grid_points, usual_value
from cadsearch.spec.methods import CATALOGUE, STEPS, USUAL_BACKBONE, Method, Step, TrainingSize

View = Literal["features", "pixels", "prefer-pixels"]
Missing = Literal["review", "learn"]
Input = Literal["numbers", "table", "images", "paths"]
MOST_FOLDS = 30
AUTO = "auto"  # a range or a step that follows the data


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

    def domains_by_path(self) -> dict[str, Domain]:
        """Its name, and then its parameters' domains in alphabetical order."""
        named = [("name", self.method.name), *sorted(self.domains.items())]
        return {self.path(name): domain for name, domain in named}

    def produces(self, params: Params) -> bool:
        """Whether a configuration's part for this step is one that it could have given."""
        domains = self.domains_by_path()
        given = {path for path in params if path.startswith(self.path(""))}
        return given == set(domains) and all(contains(domains[x], params[x]) for x in given)

    def samples(self) -> list[dict[str, Value]]:
        """A few settings of its parameters: the usual one, then each one's first and last value."""
        points = {name: grid_points(domain) for name, domain in self.domains.items()}
        usual = {name: usual_value(domain) for name, domain in self.domains.items()}
        ends = [{name: values[end] for name, values in points.items()} for end in (0, -1)]
        return list({repr(each): each for each in [usual, *ends]}.values())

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


Combination = tuple[Alternative, ...]


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The keys of a space besides its steps. A file's values are checked by these types.

    Attributes:
        enqueue: The configurations to try first, as they were written.
    """

    description: str = ""
    objective: str = "osps"
    trials: Annotated[int, Field(ge=1)] = 40
    view: View | None = None
    missing: Missing | None = None
    ensemble: Annotated[int, Field(ge=0, le=20)] = 0
    refit: bool = False
    defaults_first: bool = False
    input: Input = "numbers"
    folds: Annotated[int, Field(ge=1, le=MOST_FOLDS)] | None = None
    image_size: Annotated[int, Field(ge=16, le=2048)] | None = None
    enqueue: tuple[Params, ...] = ()
    limits: Costs = field(default_factory=dict)


@dataclass(frozen=True)
class Space(Settings):
    """A search space: the alternatives at each step, and the settings of their search.

    Attributes:
        automatic: The steps whose alternatives wait for a cohort's shape.
    """

    name: str
    steps: Mapping[Step, tuple[Alternative, ...]]
    automatic: tuple[Step, ...] = ()

    @property
    def alternatives(self) -> list[Alternative]:
        return [alternative for step in self.steps.values() for alternative in step]

    @property
    def imports(self) -> tuple[str, ...]:
        return tuple(sorted({each.method.implementation for each in self.alternatives}))

    @property
    def own_learners(self) -> list[Alternative]:
        return [learner for learner in self.steps["learner"] if learner.method.is_own]

    @property
    def backbones(self) -> list[str]:
        """The names of the pretrained networks that its learners may start from."""
        takers = [each for each in self.steps["learner"] if "backbone" in each.method.parameters]
        domains = (each.domains.get("backbone", USUAL_BACKBONE) for each in takers)
        return list(dict.fromkeys(str(name) for each in domains for name in grid_points(each)))

    @property
    def order_of_choice(self) -> list[Step]:
        """The steps in the order in which a trial chooses them.

        The learner comes first, since a method can replace steps that are chosen after it.
        """
        return sorted(self.steps, key=lambda step: step != "learner")

    def combinations(self) -> list[Combination]:
        """Every valid choice of alternatives, each in the order in which its steps run."""
        combinations: list[Combination] = [()]
        for step in self.order_of_choice:
            longer = []
            for chosen in combinations:
                if is_replaced(step, chosen):
                    longer.append(chosen)
                else:
                    longer += [(*chosen, alternative) for alternative in self.steps[step]]
            combinations = longer
        return [_in_running_order(combination) for combination in combinations]

    def holds(self, params: Params) -> bool:
        """Whether a configuration is one that this space could have given."""
        steps = {path.partition(".")[0] for path in params}
        return any(
            len(combination) == len(steps) and all(each.produces(params) for each in combination)
            for combination in self.combinations()
        )

    def defaults(self) -> list[Params]:
        """One usual configuration of each family, with each other step's first alternative."""
        firsts: dict[tuple[str, str], Params] = {}
        for combination in self.combinations():
            params = {path: usual_value(each) for path, each in domains_of(combination).items()}
            firsts.setdefault(family(params), params)
        contexts = list(dict.fromkeys(context for context, _ in firsts))
        return [firsts[key] for key in sorted(firsts, key=lambda key: contexts.index(key[0]))]

    def sized_for(self, size: TrainingSize) -> Self:
        steps = {
            step: tuple(alternative.sized_for(size) for alternative in alternatives)
            for step, alternatives in self.steps.items()
        }
        return replace(self, steps=steps)

    def grid_size(self) -> int:
        return sum(
            math.prod(map(len, _axes(combination).values())) for combination in self.combinations()
        )

    def grid(self) -> list[Params]:
        return [
            dict(zip(axes, point, strict=True))
            for axes in map(_axes, self.combinations())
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


def is_replaced(step: Step, chosen: Iterable[Alternative]) -> bool:
    return any(step in alternative.method.replaces for alternative in chosen)


def _in_running_order(chosen: Iterable[Alternative]) -> Combination:
    return tuple(sorted(chosen, key=lambda alternative: STEPS.index(alternative.method.step)))


def family(params: Params) -> tuple[str, str]:
    """The context and the learner. Trials of one family race one another, and share one weight."""
    return str(params.get("context.name", "none")), str(params["learner.name"])


def domains_of(combination: Combination) -> dict[str, Domain]:
    return {path: domain for each in combination for path, domain in each.domains_by_path().items()}


def _axes(combination: Combination) -> dict[str, list[Value]]:
    return {path: grid_points(domain) for path, domain in domains_of(combination).items()}


def _describe(domain: Domain) -> Any:
    if isinstance(domain, Range):
        ends = ("low", "high")
        return {key: value for key, value in asdict(domain).items() if value or key in ends}
    return list(domain) if isinstance(domain, tuple) else domain
