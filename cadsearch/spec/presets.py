"""What a comparison runs: which methods, under which conditions."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from typing import Any

from cadsearch.errors import InputError
from cadsearch.spec.domains import Value
from cadsearch.spec.space_files import Source, space_name
from cadsearch.spec.yaml_text import parse_assignment, parse_yaml

Variations = Mapping[str, Sequence[Value]] | Sequence[str] | str

_MOST_CONDITIONS = 100


@dataclass(frozen=True)
class NamedSpace:
    """A space under a name of its own, with some changes."""

    name: str
    space: Source
    overrides: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Preset:
    """The spaces that a comparison runs, with its options and conditions.

    ``options`` and ``vary`` are defaults, which the user's own replace.
    """

    entries: tuple[NamedSpace, ...]
    options: Mapping[str, Any] = field(default_factory=dict)
    vary: Mapping[str, Sequence[Value]] = field(default_factory=dict)


_OSPS_SPACES = [
    *(
        f"{strategy}{learner}"
        for learner in ("svm", "adaboost")
        for strategy in ("", "sil-", "fpt-", "suspicion-")
    ),
    "diverse-density",
    "em-dd",
]
_OSRBM_AT_200_PERCENT = {"oversampler.name": "osrbm", "oversampler.ratio": 2}
_BOOSTING_SSRBMS = {
    "view": "prefer-pixels",
    "learner.base": "ssrbm",
    "learner.rounds": 4,
    "learner.depth": 1,  # of the trees that it does not use, so not worth searching
    "learner.hidden": {"low": 8, "high": 32, "log": True},
    "learner.learning_rate": {"low": 0.005, "high": 0.2, "log": True},
    "learner.epochs": "auto",
    "learner.unlabelled_weight": {"low": 1e-5, "high": 0.1, "log": True},
}

PRESETS = {
    "osps-paper": Preset(tuple(NamedSpace(name, name) for name in _OSPS_SPACES)),
    "rbm-paper": Preset(
        tuple(
            NamedSpace(name, name, _OSRBM_AT_200_PERCENT)
            for name in ("rbm", "ssrbm", "self-training", "co-training", "co-forest")
        ),
        {"objective": "gmean"},
        {"unlabelled_rate": (0.2, 0.4, 0.6, 0.8)},
    ),
    "rbm-oversampling": Preset(
        (
            NamedSpace("osrbm-ssrbm", "osrbm-ssrbm"),
            NamedSpace("smote-ssrbm", "smote-ssrbm"),
            NamedSpace("smoteboost-ssrbm", "smoteboost", _BOOSTING_SSRBMS),
            NamedSpace("ramoboost-ssrbm", "ramoboost", _BOOSTING_SSRBMS),
        ),
        {"objective": "gmean", "unlabelled_rate": 0.4},
        {"ratio": (1, 2, 5, 20, 50)},
    ),
}


def gather(spaces: Sequence[Source]) -> Preset:
    """One preset, or a list of spaces, as a preset."""
    presets = [space for space in spaces if isinstance(space, str) and space in PRESETS]
    if len(presets) > 1:
        raise InputError(f"Compare one preset at a time; got {', '.join(presets)}.")
    preset = _by_the_papers_protocol(PRESETS[presets[0]]) if presets else Preset(())
    others = [NamedSpace(space_name(space), space) for space in spaces if space not in presets]
    entries = (*preset.entries, *others)
    names = [entry.name for entry in entries]
    if not names or len(set(names)) < len(names):
        raise InputError(f"Name each space to compare once; got {names}.")
    return Preset(entries, preset.options, preset.vary)


def _by_the_papers_protocol(preset: Preset) -> Preset:
    """Every trial runs every fold, and the one with the best mean is refitted."""
    entries = tuple(replace(x, overrides={"refit": True, **x.overrides}) for x in preset.entries)
    return Preset(entries, {"prune": False, **preset.options}, preset.vary)


def parse_variations(vary: Variations) -> dict[str, list[Value]]:
    """The values of each varied name, from ``NAME=a,b,c``, a list of those, or a mapping."""
    if not isinstance(vary, Mapping):
        assignments = [vary] if isinstance(vary, str) else vary
        names = [parse_assignment(assignment)[0] for assignment in assignments]
        lists = [parse_yaml(f"[{assignment.partition('=')[2]}]") for assignment in assignments]
        vary = dict(zip(names, lists, strict=True))
    for name, values in vary.items():
        if not values or not all(isinstance(value, Value) for value in values):
            raise InputError(f"--vary {name} needs a list of plain values, such as {name}=1,2,4.")
    return {name.replace("-", "_"): list(dict.fromkeys(values)) for name, values in vary.items()}


def conditions(vary: Mapping[str, Sequence[Value]]) -> list[dict[str, Value]]:
    if math.prod(map(len, vary.values())) > _MOST_CONDITIONS:
        raise InputError(f"--vary may make at most {_MOST_CONDITIONS} conditions. Vary less.")
    return [dict(zip(vary, values, strict=True)) for values in product(*vary.values())]
