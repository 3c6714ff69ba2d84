"""Everything about a sweep that can be settled, or refused, before anything is written."""

import logging
import math
import platform
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import version
from typing import TYPE_CHECKING

from cadsearch.caveats import Caveat, caveat
from cadsearch.data.audit import STORED_ROWS
from cadsearch.data.cohort import Cohort, NoteKind
from cadsearch.data.loading import Data
from cadsearch.data.rows import Rows
from cadsearch.data.splits import USUAL_FOLDS, validation_patients
from cadsearch.errors import InputError
from cadsearch.evaluation.designs import OuterFolds, specified
from cadsearch.evaluation.folds import SearchData
from cadsearch.evaluation.jobs import WorkerContext
from cadsearch.evaluation.minhash import SplitMinHash
from cadsearch.evaluation.records import SweepFacts, Trial
from cadsearch.metrics.threshold import positives_needed, sensitivity_bound
from cadsearch.search.executor import Executor
from cadsearch.spec.arguments import Arguments, Call, flag, source_word
from cadsearch.spec.configurations import adapted, enqueued
from cadsearch.spec.domains import Value
from cadsearch.spec.names import model_name_from
from cadsearch.spec.options import (
    BUDGET_OPTIONS,
    ComputeOptions,
    RegistryOptions,
    SearchOptions,
    SplitOptions,
)
from cadsearch.spec.space import Space
from cadsearch.spec.space_files import Source, space_word
from cadsearch.spec.specification import Specification, short_hash
from cadsearch.sweeping import suitability
from cadsearch.sweeping.partition import Partition
from cadsearch.version import __version__

if TYPE_CHECKING:
    from cadsearch.models.external.factory import LearnerFactory

log = logging.getLogger(__name__)

USUAL_MEMBERS = 8
MOST_GRID_POINTS = 100_000
_COST_OF_A_NESTED_TRIAL = 4
_MANY_GRID_POINTS = 5_000
_LIBRARIES = (
    "ray",
    "optuna",
    "mlflow",
    "numpy",
    "scikit-learn",
    "numba",
    "liblinear-official",
    "lightgbm",
)


@dataclass(frozen=True)
class Plan:
    """A sweep that has been checked and is ready to run.

    ``earlier_trials`` are those of other sweeps, which its sampler knows from the start.
    """

    arguments: Arguments
    space: Space
    sides: Partition
    context: WorkerContext
    executor: Executor
    facts: SweepFacts
    budget: int
    model_name: str
    earlier_trials: Sequence[Trial] = ()

    @property
    def spec(self) -> Specification:
        return self.facts.specification

    @property
    def most_members(self) -> int:
        """The most trials in the sweep's model."""
        spec = self.spec
        top = self.arguments[RegistryOptions].top
        is_single = spec.refit or spec.objective == "gmean" or top > 1
        return spec.ensemble or (1 if is_single else USUAL_MEMBERS)

    @property
    def epoch_learners(self) -> set[str]:
        """The names of its learners that train by epochs."""
        methods = (each.method for each in self.space.steps["learner"])
        factories = self.context.factories
        return {each.name for each in methods if factories.get(each.name, each).abilities.epochs}

    @cached_property
    def minhash(self) -> SplitMinHash:
        return SplitMinHash.of(
            self.sides.search, self.sides.drawn or self.sides.holdout, self.spec.view
        )


def plan_sweep(
    space: Space, sides: Partition, arguments: Arguments, call: Call, executor: Executor
) -> Plan:
    """Settle a sweep, or refuse it. A user's own learners are tried once on the executor."""
    search = arguments[SearchOptions]
    compute = arguments[ComputeOptions]
    cohort = sides.search
    folds = _checked_folds(sides, arguments)
    view = suitability.choose_view(space, cohort)
    space, caveats = suitability.fitted_to(space, cohort, folds)
    backbones = suitability.backbones_of(space)
    factories = _own_factories(space)
    code = {name: factory.digest for name, factory in factories.items() if factory.digest}
    code |= {name: weights.digest() for name, weights in backbones.items()}
    given = enqueued(space)
    spec = _specification(space, sides, arguments, view, folds, code, given)
    data = SearchData.of(cohort, spec)
    suitability.require_workable_folds(space, spec.objective, data)
    context = WorkerContext(
        data,
        spec.objective,
        spec.seed,
        (*space.imports, *(path for factory in factories.values() for path in factory.imports)),
        compute.cpus_per_trial,
        compute.device,
        factories=factories,
        backbones=backbones,
        input=spec.input,
        keeps_models=not spec.refit,
        costs=tuple(spec.limits),
    )
    caveats += suitability.remarks(space, cohort, spec, factories)
    caveats += _too_small_to_promise(sides)
    caveats += _overruled(spec, arguments)
    caveats += suitability.on_backbones(space, backbones, cohort)
    caveats += suitability.on_polarity(cohort, view)
    if factories:
        caveats += _on_own_learners(space, sides, context, executor, arguments)
    drawn = sides.drawn or sides.holdout
    facts = SweepFacts(
        name=search.name or f"{space.name}-{spec.hash}",
        space=space.name,
        data=sides.name,
        simulated=cohort.simulated,
        specification=spec,
        holdout_patients=short_hash([drawn.patient_ids, drawn.patient_labels.tolist()]),
        searched=space.searched_paths(),
        counts=sides.counts(),
        characteristics=sides.characteristics,
        design_reason=sides.reason,
        caveats=[*_bearing_on(sides.caveats, data), *caveats],
        call=call.changed(**dict.fromkeys(BUDGET_OPTIONS)),
        versions=_versions(space),
    )
    budget = _budget(space, search, sides, given)
    model_name = arguments[RegistryOptions].model_name or model_name_from(sides.name, space.name)
    return Plan(arguments, space, sides, context, executor, facts, budget, model_name)


def _own_factories(space: Space) -> dict[str, "LearnerFactory"]:
    if not space.own_learners:
        return {}
    from cadsearch.sweeping.own_learners import factories_of  # loads scikit-learn

    return factories_of(space)


def _checked_folds(sides: Partition, arguments: Arguments) -> int:
    split = arguments[SplitOptions]
    if isinstance(sides.design, OuterFolds):
        if arguments[RegistryOptions].top > 1:
            raise InputError("A nested sweep measures one model. Leave out --top.")
        return sides.design.count
    if split.folds == 1 and split.repeats > 1:
        raise InputError("One fold is drawn once. Leave out --repeats, or raise --folds.")
    return split.folds or USUAL_FOLDS


def _specification(
    space: Space,
    sides: Partition,
    arguments: Arguments,
    view: str,
    folds: int,
    code: dict[str, str],
    enqueued_trials: list[dict[str, Value]],
) -> Specification:
    """The sweep's specification. It takes every option of the search and the split but these."""
    search = arguments[SearchOptions]
    split = arguments[SplitOptions]
    given = search.model_dump(exclude={*BUDGET_OPTIONS, "name", "accept", "set"})
    given |= split.model_dump(exclude={"test"})
    images = Rows.of(sides.search, view).images
    settled = {
        "search_data": sides.search.fingerprint,
        "holdout_data": (sides.drawn or sides.holdout).fingerprint,
        "keeps_people_together": any(each.kind == "one-person" for each in sides.caveats),
        "folds": folds,
        "validation": _validation(sides.search, split) if folds == 1 else None,
        "objective": search.objective or space.objective,
        "missing": search.missing or space.missing or "learn",
        "view": view,
        "input": space.input,
        "image_shape": None if images is None else images.format.shape,
        "space": space.describe_steps(),
        "ensemble": space.ensemble,
        "refit": space.refit,
        "first_trials": _first_trials(space, enqueued_trials),
        "limits": space.limits,
        "code": code,
    }
    if sides.design.is_cross_fitted:
        # Each outer fold chooses among all the trials, so no trial may depend on any patient.
        sampler = "grid" if search.sampler == "grid" else "random"
        settled |= {"sampler": sampler, "prune": False, "repeats": 1}
    return Specification(**given | specified(sides.design) | settled)


def _first_trials(space: Space, given: list[dict[str, Value]]) -> list[dict[str, Value]]:
    defaults = space.defaults() if space.defaults_first else []
    return given + [dict(each) for each in defaults if each not in given]


def _overruled(spec: Specification, arguments: Arguments) -> list[Caveat]:
    """A note on the options that the user gave and the design does not take."""
    given = arguments[SearchOptions].model_dump(exclude_unset=True, include={"sampler"})
    given |= arguments[SplitOptions].model_dump(exclude_unset=True, include={"repeats"})
    unused = [flag(name) for name, value in given.items() if getattr(spec, name) != value]
    return [caveat("unused-when-nested", flags=each) for each in unused]


def _on_own_learners(
    space: Space, sides: Partition, context: WorkerContext, executor: Executor, arguments: Arguments
) -> list[Caveat]:
    from cadsearch.sweeping.own_learners import dry_run, require_no_ids

    if STORED_ROWS not in arguments[SearchOptions].accept:
        patients = [*sides.search.patients.index, *sides.holdout.patients.index]
        require_no_ids(context.factories.values(), patients)
    caveats = dry_run(space, context, executor, arguments[ComputeOptions].trial_timeout)
    for each in caveats:
        if each.kind == STORED_ROWS:
            require_stored_rows_accepted(str(each.evidence["learner"]), arguments[SearchOptions])
    return caveats


def _bearing_on(caveats: Sequence[Caveat], data: SearchData) -> list[Caveat]:
    """The caveats, less the reader's note on gaps if the models learn from those."""
    if not data.learns_gaps:
        return list(caveats)
    return [each for each in caveats if each.evidence.get("about") != NoteKind.GAPS]


def call_of(function: str, spaces: Sequence[Source], data: Data, arguments: Arguments) -> Call:
    options = {"data": source_word(data), **arguments.chosen()}
    return Call(function=function, subjects=[space_word(x) for x in spaces], options=options)


def with_folds_of(spaces: Sequence[Space], arguments: Arguments) -> Arguments:
    """The options, with the fewest folds that any of the spaces asks for, unless they give some."""
    asked = min(filter(None, (space.folds for space in spaces)), default=None)
    return arguments.changed(folds=arguments[SplitOptions].folds or asked)


def require_stored_rows_accepted(learner: str, search: SearchOptions) -> None:
    if STORED_ROWS not in search.accept:
        raise InputError(
            f"{learner} keeps training patients' rows, which would go to MLflow and into every "
            f"export with it. Use a model that keeps none, or add --accept {STORED_ROWS} and guard "
            "the store as patient data."
        )


def _validation(cohort: Cohort, split: SplitOptions) -> str:
    validates = validation_patients(cohort, split.split_seed)
    return short_hash(list(cohort.patients.index[validates]))


def _too_small_to_promise(sides: Partition) -> Iterator[Caveat]:
    positives = sides.holdout.counts()["positive_patients"]
    needed = positives_needed(0.9)
    if positives >= needed:
        return
    yield caveat(
        "small-holdout", positives=positives, needed=needed, most=_most_promised(positives)
    )
    if everyone := sides.positives_if_nested:
        yield caveat("nested-would", positives=everyone, most=_most_promised(everyone))


def _most_promised(positives: int) -> float:
    return math.floor(1000 * sensitivity_bound(positives, 1, 0.95)) / 1000


def usual_trials(trials: int, sides: Partition) -> int:
    """A default budget. A nested sweep's trial makes three times the fits, and is never pruned."""
    return math.ceil(trials / _COST_OF_A_NESTED_TRIAL) if sides.design.is_cross_fitted else trials


def _budget(
    space: Space, search: SearchOptions, sides: Partition, given: list[dict[str, Value]]
) -> int:
    if search.sampler != "grid":
        return search.trials or max(usual_trials(space.trials, sides), len(given))
    points = space.grid_size()
    if points > MOST_GRID_POINTS:
        raise InputError(
            f"The grid of {space.name} has {points:,} points, and the limit is "
            f"{MOST_GRID_POINTS:,}. Narrow the space, or use --sampler tpe or random."
        )
    if points > _MANY_GRID_POINTS and not (search.trials or search.timeout):
        log.warning(f"The whole grid has {points:,} points. For a sample of them, give --trials.")
    points += sum(each != adapted(each, space, on_grid=True) for each in given)
    return min(search.trials or points, points)


def _versions(space: Space) -> dict[str, str]:
    extras = {extra for alternative in space.alternatives for extra in alternative.extras}
    libraries = list(_LIBRARIES)
    if extras:
        libraries.append("torch")
    if "embed" in extras:
        libraries.append("transformers")
    own = {"cadsearch": __version__, "python": platform.python_version()}
    return own | {library: version(library) for library in libraries}
