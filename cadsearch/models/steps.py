"""Building a configuration's steps from its parameters, and running those that train."""

from collections.abc import Mapping
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

import numpy as np

from cadsearch.models.training_set import TrainingSet
from cadsearch.spec.domains import Params
from cadsearch.spec.methods import HISTORY, STEPS, Abilities, Method, Step, find_method

if TYPE_CHECKING:
    from cadsearch.imaging.weights import Weights
    from cadsearch.models.external.factory import LearnerFactory

_WHEN_LEFT_OUT: dict[Step, str] = {"context": "none", "pooling": "max"}


def prepared(params: Params, training: TrainingSet, seed: int, device: str) -> TrainingSet:
    """The training set after the steps that come before the learner."""
    for step in ("context", "strategy", "oversampler"):
        if preparation := build(step, params, seed, device):
            training = preparation.prepare(training)
    return training


def _method_of(step: Step, params: Params) -> Method | None:
    name = params.get(f"{step}.name", _WHEN_LEFT_OUT.get(step))
    return None if name is None else find_method(step, str(name))


def abilities_of(method: Method, factories: Mapping[str, "LearnerFactory"]) -> Abilities:
    """What a method can do. A user's own learner shows that only once it has been examined."""
    return factories.get(method.name, method).abilities


def takes_gaps(params: Params, factories: Mapping[str, "LearnerFactory"]) -> bool:
    """Whether its rows may keep their gaps: every step takes them, or the first fills them."""
    if params.get("context.name") == HISTORY:
        return True
    methods = filter(None, (_method_of(step, params) for step in STEPS))
    return all(abilities_of(method, factories).gaps for method in methods)


def build(
    step: Step,
    params: Params,
    seed: int = 0,
    device: str = "cpu",
    factory: "LearnerFactory | None" = None,
    backbones: Mapping[str, "Weights"] | None = None,
) -> Any:
    """The object that carries out a step, or None if the configuration leaves the step out.

    Args:
        factory, backbones: What the driver has loaded for a learner. Without them it looks itself.
    """
    method = _method_of(step, params)
    if method is None:
        return None
    arguments: dict[str, Any] = {
        path.removeprefix(f"{step}."): value
        for path, value in params.items()
        if path.startswith(f"{step}.") and path != f"{step}.name"
    }
    if method.abilities.epochs:  # the trainer decides when to stop
        arguments.pop("patience", None)
    if method.is_own:
        from cadsearch.models.external.factory import LearnerFactory  # which loads scikit-learn

        strategy = _method_of("strategy", params)
        arguments = {
            "factory": factory or LearnerFactory(method.name),
            "parameters": arguments,
            "needs_weights": bool(strategy and strategy.needs_weights),
        }
    if "backbone" in method.parameters:
        arguments["backbones"] = backbones
    if method.abilities.seeded:
        [own_seed] = np.random.SeedSequence([seed, *step.encode()]).generate_state(1)
        arguments["random_state"] = int(own_seed >> 1)
    if method.abilities.device:
        arguments["device"] = device
    return resolve_name(method.implementation)(**arguments)
