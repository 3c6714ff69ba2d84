"""From a configuration's parameters to the objects that carry out its steps."""

from collections.abc import Mapping
from pkgutil import resolve_name
from typing import Any

import numpy as np

from cadsearch.models.external.recipe import Recipe
from cadsearch.spec.domains import Params
from cadsearch.spec.methods import find_method
from cadsearch.spec.methods.method import STEPS, Abilities, Method, Step

# A step's place here picks its seed, and stored sweeps depend on it. New steps go at the end.
_SEEDING_ORDER: tuple[Step, ...] = ("strategy", "oversampler", "learner", "context", "pooling")
_WHEN_LEFT_OUT: dict[Step, str] = {"context": "none", "pooling": "max"}


def method_of(step: Step, params: Params) -> Method | None:
    name = params.get(f"{step}.name", _WHEN_LEFT_OUT.get(step))
    return None if name is None else find_method(step, str(name))


def abilities_of(method: Method, recipes: Mapping[str, Recipe]) -> Abilities:
    """Those of a user's own learner are known only once it has been examined."""
    return recipes.get(method.name, method).abilities


def takes_gaps(params: Params, recipes: Mapping[str, Recipe]) -> bool:
    methods = filter(None, (method_of(step, params) for step in STEPS))
    return all(abilities_of(method, recipes).gaps for method in methods)


def build(
    step: Step, params: Params, seed: int = 0, device: str = "cpu", recipe: Recipe | None = None
) -> Any:
    """None for a step that the configuration leaves out. An import path needs no ``recipe``."""
    if (method := method_of(step, params)) is None:
        return None
    arguments: dict[str, Any] = {
        path.removeprefix(f"{step}."): value
        for path, value in params.items()
        if path.startswith(f"{step}.") and path != f"{step}.name"
    }
    if method.is_own:
        strategy = method_of("strategy", params)
        arguments = {
            "recipe": recipe or Recipe(method.name),
            "parameters": arguments,
            "needs_weights": bool(strategy and strategy.needs_weights),
        }
    if method.abilities.seeded:
        seeds = np.random.SeedSequence(seed).generate_state(len(_SEEDING_ORDER)) >> 1
        arguments["random_state"] = int(seeds[_SEEDING_ORDER.index(step)])
    if method.abilities.device:
        arguments["device"] = device
    return resolve_name(method.implementation)(**arguments)
