"""Running the trials that a sweep still lacks, on a runtime that is already up."""

import logging
import math
import time
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import lru_cache

import ray

from cadsearch.evaluation.folds import SearchData
from cadsearch.evaluation.records import Trial
from cadsearch.search.on_ray.dispatch import Dispatcher, Usage
from cadsearch.search.on_ray.nodes import Inspector, capacity
from cadsearch.search.on_ray.tuning import run_tuner
from cadsearch.search.proposals import Proposer
from cadsearch.spec.methods import IMPORTED_LEARNER
from cadsearch.spec.options import ComputeOptions
from cadsearch.spec.space import Space
from cadsearch.spec.specification import Specification
from cadsearch.version import __version__

log = logging.getLogger(__name__)

_NOTABLE_WAITING = 0.2  # of the workers' time


@dataclass(frozen=True)
class Search:
    space: Space
    spec: Specification
    data: SearchData
    compute: ComputeOptions
    budget: int
    timeout: float | None

    def run(
        self, ended: Collection[Trial], record: Callable[[Trial], None], *, can_grow: bool
    ) -> Usage:
        """Calls ``record`` once for each trial as it ends, before anything depends on it."""
        compute = self.compute
        proposer = Proposer(self.space, self.spec, self.budget, ended)
        missing = self.budget - sum(trial.number < self.budget for trial in ended)
        fed = math.inf if proposer.lag is None else proposer.lag + 1
        if min(offered := compute.workers or capacity(compute), missing) > fed:
            log.warning(
                f"A lag of {proposer.lag} feeds {fed} of the {offered} workers. To use them all, "
                f"start a sweep with --lag {2 * offered}."
            )

        inspector = Inspector(self._imports())

        @lru_cache(maxsize=1)
        def workers_wanted(second: int) -> int:
            if can_grow:
                inspector.check()
            # A cluster's autoscaler adds nodes only for requests that do not fit yet.
            fitting = compute.workers or capacity(compute) * (1 + can_grow) or 1
            return int(min(fitting, fed, missing))

        dispatcher = Dispatcher(
            proposer, compute, self.timeout, lambda: workers_wanted(int(time.monotonic())), record
        )
        resources = {"cpu": compute.cpus_per_trial, "gpu": compute.gpus_per_trial}
        run_tuner(dispatcher, self._worker_config(), resources)
        _advise_on_lag(dispatcher.usage, proposer.lag)
        return dispatcher.usage

    def _imports(self) -> list[str]:
        """With users' own learners, so that a node that lacks one cannot start and fail trials."""
        methods = [alternative.method for alternative in self.space.alternatives]
        own = [method.name for method in methods if method.implementation == IMPORTED_LEARNER]
        return [*self.space.implementations, *own]

    def _worker_config(self) -> dict[str, object]:
        return {
            "version": __version__,
            # One copy, which the workers on a node share. Ray would fetch a bare reference.
            "data": [ray.put(self.data)],
            "implementations": self._imports(),
            "objective": self.spec.objective,
            "seed": self.spec.seed,
            "threads": self.compute.cpus_per_trial,
            "device": self.compute.device,
            "trial_timeout": self.compute.trial_timeout,
        }


def _advise_on_lag(usage: Usage, lag: int | None) -> None:
    if lag is not None and usage.held_by_lag > _NOTABLE_WAITING * usage.available:
        log.warning(
            f"Workers spent {usage.held_by_lag / usage.available:.0%} of their time waiting for "
            f"slower trials. A new sweep with --lag {max(2 * lag, 2 * usage.most_workers)} would "
            "keep them busier."
        )
