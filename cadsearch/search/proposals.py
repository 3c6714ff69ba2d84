"""Which trial comes next, whatever the workers, the interruptions or the order of completion.

A trial overlaps some of those just before it. It is a function of the seed, its number, their
parameters, and the results of all the earlier ones. So it must wait for those results.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from cadsearch.evaluation.records import Trial
from cadsearch.search.pruning import SURVIVORS, Proposal, Race, Standing
from cadsearch.search.sampling import Sampler
from cadsearch.spec.domains import Params
from cadsearch.spec.space import Space, family
from cadsearch.spec.specification import Specification

_LEAST_OVERLAP = 8


class Proposer:
    """A search, which proposes in order the trials below ``budget`` that have not ended.

    Those that are to be run ``again`` keep their parameters. The sampler also learns from the
    ``earlier`` trials, which are those of other sweeps.
    """

    def __init__(
        self,
        space: Space,
        spec: Specification,
        budget: int,
        ended: Iterable[Trial],
        again: Iterable[Trial] = (),
        earlier: Iterable[Trial] = (),
    ) -> None:
        self.ended = {trial.number: trial for trial in ended}
        self.spec = spec
        self.missing = budget - sum(number < budget for number in self.ended)
        self.next_number = 0
        self._budget = budget
        self._sampler = Sampler(space, spec.sampler, spec.seed)
        for trial in earlier:
            self._sampler.add(trial.number, trial.params)
            self._sampler.tell(trial)
        self._listed = dict(enumerate(_listed_configurations(space, spec)))
        self._listed |= {trial.number: trial.params for trial in again}
        # Grid and random proposals ignore results, so only pruning makes them wait.
        self._waits = spec.overlap != "none" and (spec.sampler == "tpe" or spec.prune)
        self._untold: list[int] = []
        self._races: dict[tuple[str, str], Race] = defaultdict(Race)
        self._skip_ended()

    @property
    def most_at_once(self) -> int:
        """The most of its remaining trials that can run together."""
        overlap = self._overlap(self._budget - 1) if self._waits else self._budget
        return min(self.missing, overlap + 1)

    @property
    def is_exhausted(self) -> bool:
        return self.next_number >= self._budget

    @property
    def is_ready(self) -> bool:
        return not self.is_exhausted and all(number in self.ended for number in self._visible())

    def propose(self) -> Proposal:
        for number in self._visible():
            self._untold.remove(number)
            self._reveal(self.ended[number])
        number = self.next_number
        params = self._listed.get(number) or self._sampler.ask(number)
        self._advance(params)
        self._skip_ended()
        bars = self._bars(params) if self.spec.prune else {}
        return Proposal(number, params, bars)

    def tell(self, trial: Trial) -> None:
        self.ended[trial.number] = trial
        self.missing -= 1

    def _overlap(self, number: int) -> int:
        """How many of the trials just before this one it does not wait for."""
        fixed = self.spec.overlap
        return fixed if isinstance(fixed, int) else max(_LEAST_OVERLAP, number // 3)

    def _visible(self) -> list[int]:
        """The trials whose results the next proposal sees and the last one did not."""
        if not self._waits:
            return [number for number in self._untold if number in self.ended]
        seen = self.next_number - self._overlap(self.next_number)
        return self._untold[: bisect_left(self._untold, seen)]

    def _skip_ended(self) -> None:
        while self.next_number in self.ended:
            self._advance(self.ended[self.next_number].params)

    def _advance(self, params: Params) -> None:
        if self.spec.sampler == "tpe":
            self._sampler.add(self.next_number, params)
        self._sampler.avoid(params)
        self._untold.append(self.next_number)
        self.next_number += 1

    def _reveal(self, trial: Trial) -> None:
        if self.spec.sampler == "tpe":
            self._sampler.tell(trial)
        if trial.rungs or trial.epoch_rungs:
            self._races[family(trial.params)].enter(trial.rungs)

    def _bars(self, params: Params) -> dict[int, Standing]:
        """The trial's bars. Each family races apart, so that an ensemble has all to choose from."""
        race = self._races[family(params)]
        shares = SURVIVORS[: self.spec.folds * self.spec.repeats - 1]
        bars = {rung + 1: race.bar(rung, share) for rung, share in enumerate(shares)}
        return {folds: standing for folds, standing in bars.items() if standing}


def _listed_configurations(space: Space, spec: Specification) -> list[Params]:
    """Those that need no sampler: the inherited ones, the space's first ones, and any grid."""
    listed: list[Params] = list(spec.inherited_trials)
    listed += [params for params in spec.first_trials if params not in listed]
    if spec.sampler == "grid":  # Optuna's sampler would repeat the points of overlapping trials
        grid = space.grid()
        order = np.random.default_rng(spec.seed).permutation(len(grid))
        listed += [grid[index] for index in order if grid[index] not in listed]
    return listed
