"""What ``context: auto``, ``strategy: auto`` and ``pooling: auto`` mean for a cohort."""

from dataclasses import dataclass, replace
from typing import Any

from cadsearch.spec.methods.method import STEPS, Step
from cadsearch.spec.space import Space
from cadsearch.spec.space_schema import parse_step


@dataclass(frozen=True)
class Shape:
    """Whether any patient has several rows, and any sick one has both sick and healthy rows."""

    has_several_rows: bool
    has_telling_row_labels: bool


def shaped_for(space: Space, shape: Shape) -> Space:
    written = {step: _alternatives(step, shape) for step in space.automatic}
    steps = {**space.steps, **{s: parse_step(s, each) for s, each in written.items() if each}}
    return replace(space, steps={s: steps[s] for s in STEPS if s in steps}, automatic=())


def _alternatives(step: Step, shape: Shape) -> list[Any]:
    """Quick and dependable ones come first, since a space's defaults are tried in this order."""
    if step == "strategy":
        tolerance = {"name": "fp-tolerance", "gamma": {"low": 0.01, "high": 1.0, "log": True}}
        return [tolerance, "sil"] if shape.has_telling_row_labels else ["sil"]
    if not shape.has_several_rows:
        return []
    if step == "context":
        return ["summary", "none", "relative"]
    return [
        {"name": "soft", "temperature": {"low": 0.2, "high": 3.0, "log": True}},
        {"name": "top-k", "k": {"low": 2, "high": 8, "log": True}},
        "max",
    ]
