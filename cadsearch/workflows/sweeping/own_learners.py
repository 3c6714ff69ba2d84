"""Loading a space's own learners, and refusing the steps that they cannot be combined with."""

from cadsearch.errors import InputError
from cadsearch.models.external.blame import in_full
from cadsearch.models.external.recipe import Recipe
from cadsearch.spec.space import Alternative, Space

_KEEPING_THE_TABLE = ("none", "sil", "fp-tolerance")  # the others need standardised numbers


def recipes_of(space: Space) -> dict[str, Recipe]:
    recipes: dict[str, Recipe] = {}
    for learner in space.own_learners:
        name = learner.method.name
        recipe = recipes.get(name) or Recipe.of(name, learner.method.origin)
        recipes[name] = _examined(recipe, learner)
        _require_weights(space, recipes[name])
    if space.input == "table":
        _require_a_table(space)
    return recipes


def _examined(recipe: Recipe, learner: Alternative) -> Recipe:
    errors = []
    for parameters in learner.samples():
        try:
            return recipe.examined(parameters)
        except InputError:
            raise
        except Exception as error:
            errors.append(error)
    raise InputError(f"{recipe.name} cannot be built. {in_full(errors[0])}") from errors[0]


def _require_weights(space: Space, recipe: Recipe) -> None:
    for strategy in space.steps.get("strategy", ()):
        if strategy.method.needs_weights and not recipe.abilities.weights:
            raise InputError(
                f"{strategy.method.name} works through costs alone, and {recipe.name} cannot be "
                "given any, because its fit has no sample_weight. Use the strategy sil, suspicion "
                "or none, or a model that takes weights."
            )


def _require_a_table(space: Space) -> None:
    for method in (alternative.method for alternative in space.alternatives):
        if method.step not in ("learner", "pooling") and method.name not in _KEEPING_THE_TABLE:
            raise InputError(
                f"The {method.step} {method.name} computes on standardised numbers, and "
                "'input: table' hands over the table as it is. Leave out one of the two."
            )
