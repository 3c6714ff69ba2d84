"""Which trial comes next, whatever the workers, the interruptions or the order of completion.

Trial n is a function of the seed, n, the results of the trials below n - lag, and the parameters
of those between. So it must wait for those results, and at most lag + 1 trials overlap.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from statistics import fmean, median

import numpy as np

from cadsearch.evaluation.cross_validation import Ending, Validator
from cadsearch.evaluation.records import Trial
from cadsearch.search.sampling import Study
from cadsearch.spec.domains import Params
from cadsearch.spec.objective import metric_name
from cadsearch.spec.space import Space
from cadsearch.spec.specification import Specification

_TRIALS_BEFORE_PRUNING = 5
_FOLDS_BEFORE_PRUNING = 2  # one fold's OSPS is a single patient's luck


@dataclass(frozen=True)
class Assignment:
    """``bars`` says, for a number of folds, the mean below which the trial is pruned."""

    number: int
    params: Params
    bars: Mapping[int, float]
    seconds: float = math.inf

    def __call__(self, validator: Validator) -> Ending:
        return validator.run(self.number, self.params, self.bars, self.seconds)


class Proposer:
    """Hands out, in order, the trials below ``budget`` that have not ended yet."""

    def __init__(
        self, space: Space, spec: Specification, budget: int, ended: Iterable[Trial]
    ) -> None:
        self.ended = {trial.number: trial for trial in ended}
        self._spec, self._budget = spec, budget
        self._study = Study(space, spec.sampler, spec.seed)
        grid = _shuffled_grid(space, spec.seed) if spec.sampler == "grid" else []
        first = spec.inherited_trials
        first = [*first, *(params for params in spec.first_trials if params not in first)]
        self._listed: list[Params] = [*first, *(params for params in grid if params not in first)]
        # Grid and random proposals ignore results, so only pruning makes them wait.
        self.lag = spec.lag if spec.sampler == "tpe" or spec.prune else None
        self.next_number = 0
        self._untold: list[int] = []
        self._means_after_folds: dict[int, list[float]] = defaultdict(list)
        self._skip_ended()

    @property
    def missing(self) -> int:
        return self._budget - sum(number < self._budget for number in self.ended)

    @property
    def most_at_once(self) -> float:
        return math.inf if self.lag is None else self.lag + 1

    @property
    def is_exhausted(self) -> bool:
        return self.next_number >= self._budget

    @property
    def is_ready(self) -> bool:
        return not self.is_exhausted and all(number in self.ended for number in self._visible())

    def propose(self) -> Assignment:
        for number in self._visible():
            self._untold.remove(number)
            self._tell(self.ended[number])
        number = self.next_number
        params = self._listed[number] if number < len(self._listed) else self._study.ask(number)
        self._advance(params)
        self._skip_ended()
        return Assignment(number, params, self._bars() if self._spec.prune else {})

    def learn(self, trial: Trial) -> None:
        self.ended[trial.number] = trial

    def _visible(self) -> list[int]:
        """The trials that the next proposal sees and the last one did not."""
        if self.lag is None:
            return [number for number in self._untold if number in self.ended]
        return [number for number in self._untold if number < self.next_number - self.lag]

    def _skip_ended(self) -> None:
        while self.next_number in self.ended:
            self._advance(self.ended[self.next_number].params)

    def _advance(self, params: Params) -> None:
        if self._spec.sampler == "tpe":
            self._study.add(self.next_number, params)
        self._untold.append(self.next_number)
        self.next_number += 1

    def _tell(self, trial: Trial) -> None:
        if self._spec.sampler == "tpe":
            self._study.tell(trial)
        values = trial.folds.get(metric_name(self._spec.objective), [])
        last_fold = self._spec.folds * self._spec.repeats
        for folds in range(_FOLDS_BEFORE_PRUNING, min(len(values) + 1, last_fold)):
            self._means_after_folds[folds].append(fmean(values[:folds]))

    def _bars(self) -> dict[int, float]:
        return {
            folds: median(means)
            for folds, means in self._means_after_folds.items()
            if len(means) >= _TRIALS_BEFORE_PRUNING
        }


def _shuffled_grid(space: Space, seed: int) -> list[Params]:
    """Optuna's grid sampler would repeat points, since it cannot see the trials in between."""
    grid = space.grid()
    return [grid[index] for index in np.random.default_rng(seed).permutation(len(grid))]
