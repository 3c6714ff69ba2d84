"""Running a schedule's trials on a runtime that is already up."""

import logging
import time
from functools import lru_cache

import ray

from cadsearch.evaluation.brief import Brief
from cadsearch.search.executor import Usage
from cadsearch.search.on_ray.dispatch import Dispatcher
from cadsearch.search.on_ray.internals import living_nodes
from cadsearch.search.on_ray.nodes import Inspector, capacity
from cadsearch.search.on_ray.tuning import run_tuner
from cadsearch.search.schedule import Schedule
from cadsearch.spec.options import ComputeOptions
from cadsearch.version import __version__

log = logging.getLogger(__name__)

_NOTABLE_WAITING = 0.2  # of the workers' time


def run_trials(
    brief: Brief, schedule: Schedule, compute: ComputeOptions, *, can_grow: bool
) -> Usage:
    lag, fed, missing = (
        schedule.searches.lag,
        schedule.searches.most_at_once,
        schedule.searches.missing,
    )
    if min(offered := compute.workers or capacity(living_nodes(), compute), missing) > fed:
        log.warning(
            f"A lag of {lag} feeds {fed} of the {offered} workers. To use them all, "
            f"start a sweep with --lag {2 * offered}."
        )
    inspector = Inspector(brief.imports)

    @lru_cache(maxsize=1)
    def workers_wanted(second: int) -> int:
        nodes = living_nodes()
        if can_grow:
            inspector.check(nodes)
        # A cluster's autoscaler adds nodes only for requests that do not fit yet.
        fitting = compute.workers or capacity(nodes, compute) * (1 + can_grow) or 1
        return int(min(fitting, fed, missing))

    dispatcher = Dispatcher(schedule, compute, lambda: workers_wanted(int(time.monotonic())))
    worker_config = {
        "version": __version__,
        # One copy, which the workers on a node share. Ray would fetch a bare reference.
        "brief": [ray.put(brief)],
        "trial_timeout": compute.trial_timeout,
    }
    resources = {"cpu": compute.cpus_per_trial, "gpu": compute.gpus_per_trial}
    run_tuner(dispatcher, worker_config, resources)
    _advise_on_lag(dispatcher.usage, lag)
    return dispatcher.usage


def _advise_on_lag(usage: Usage, lag: int | None) -> None:
    if lag is not None and usage.held_by_lag > _NOTABLE_WAITING * usage.available:
        log.warning(
            f"Workers spent {usage.held_by_lag / usage.available:.0%} of their time waiting for "
            f"slower trials. A new sweep with --lag {max(2 * lag, 2 * usage.most_workers)} would "
            "keep them busier."
        )
