"""Running a sweep: searching a space, assessing the winner and registering it."""

import logging

from cadsearch.data.layout import TableLayout
from cadsearch.search.backends import open_executor
from cadsearch.spec.arguments import Arguments
from cadsearch.spec.options import (
    SWEEP_OPTIONS,
    ComputeOptions,
    EvidenceOptions,
    ImageOptions,
    SearchOptions,
    SplitOptions,
    ThresholdOptions,
)
from cadsearch.spec.space_files import Source, load_space
from cadsearch.workflows.inputs import Data
from cadsearch.workflows.results import SweepResult
from cadsearch.workflows.signatures import public
from cadsearch.workflows.sweeping.networks import image_format
from cadsearch.workflows.sweeping.partition import partition
from cadsearch.workflows.sweeping.plan import (
    plan_sweep,
    require_reachable_guarantee,
    sweep_command,
    with_folds_of,
)
from cadsearch.workflows.sweeping.progress import OnProgress

log = logging.getLogger(__name__)


@public(*SWEEP_OPTIONS)
def sweep(
    space: Source,
    data: Data = "demo",
    *,
    start_from: str | None = None,
    on_progress: OnProgress | None = None,
    options: Arguments,
) -> SweepResult:
    """Search a space, assess the winner on held-out patients, and register it.

    The same call again resumes the sweep, extends it, or returns its result.

    Args:
        space: A built-in space's name, a YAML file, or a dict with the same keys. In a dict, a
            learner's ``name`` may be an estimator, or a function that makes one.
        data: A path, a DataFrame, a cohort, or ``demo``, ``kdd`` or ``wdbc``.
        start_from: An earlier sweep, whose best parameters are tried first.
        on_progress: Called with the trials done, the trials in all, and a line about the best.

    Example:
        >>> result = cadsearch.sweep("fpt-svm", "wdbc", trials=10, set={"learner.solver": "exact"})
    """
    searched = load_space(space, options[SearchOptions].set)
    options, accept = with_folds_of([searched], options), options[SearchOptions].accept
    reading = options[TableLayout], options[SplitOptions], accept, options[ImageOptions]
    groups = [*options[EvidenceOptions].by, *options[ThresholdOptions].columns]
    sides = partition(data, *reading, image_format([searched]), groups)
    require_reachable_guarantee(sides, options[ThresholdOptions])
    with open_executor(options[ComputeOptions]) as executor:
        plan = plan_sweep(searched, sides, options, sweep_command(space, data, options), executor)
        if start_from:
            from cadsearch.workflows.sweeping.warm_start import warm_started

            plan = warm_started(plan, start_from)
            require_reachable_guarantee(plan.sides, options[ThresholdOptions])
        for warning in plan.facts.warnings:
            log.warning(warning)

        # Only now that the input is known to be good does MLflow take its seconds to load.
        from cadsearch.workflows.sweeping.session import open_session

        with open_session(options, executor) as session:
            return session.run(plan, on_progress)
