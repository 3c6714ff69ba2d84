"""A configuration from another space, as nearly as this one can produce it."""

from cadsearch.spec.domains import Domain, Params, Range, Value, contains, grid_points, usual_value
from cadsearch.spec.space import Pipeline, Space


def adapted(params: Params, space: Space, *, on_grid: bool = False) -> dict[str, Value] | None:
    """None if the space lacks its learner."""
    options = [_in_pipeline(params, pipeline, on_grid) for pipeline in space.pipelines()]

    def likeness(option: Params) -> tuple[int, int]:
        kept = [path for path in option if path in params and option[path] == params[path]]
        return sum(path.endswith(".name") for path in kept), len(kept)

    able = (option for option in options if option["learner.name"] == params["learner.name"])
    return max(able, key=likeness, default=None)


def _in_pipeline(params: Params, pipeline: Pipeline, on_grid: bool) -> dict[str, Value]:
    result: dict[str, Value] = {}
    for step in pipeline:
        result[step.path("name")] = step.method.name
        is_same = params.get(step.path("name")) == step.method.name
        for name, domain in sorted(step.domains.items()):
            path = step.path(name)
            is_given = is_same and path in params
            result[path] = (
                _nearest(params[path], domain, on_grid) if is_given else usual_value(domain)
            )
    return result


def _nearest(value: Value, domain: Domain, on_grid: bool) -> Value:
    points = grid_points(domain)
    if not isinstance(value, int | float):
        return value if contains(domain, value) else usual_value(domain)
    if isinstance(domain, Range) and not (domain.step or on_grid):
        clipped = min(max(value, domain.low), domain.high)
        return round(clipped) if domain.is_whole else float(clipped)
    numbers = [point for point in points if isinstance(point, int | float)]
    return min(numbers, key=lambda point: abs(point - value)) if numbers else usual_value(domain)
