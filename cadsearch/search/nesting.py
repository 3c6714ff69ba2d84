"""Several searches as one sequence of trials, so that they share the workers and the ledger."""

from collections.abc import Collection
from dataclasses import replace

from cadsearch.evaluation.records import Trial
from cadsearch.search.proposals import Assignment, Proposer
from cadsearch.spec.space import Space
from cadsearch.spec.specification import Specification


class Searches:
    """One for each outer fold, or else only one. Of s searches, trial n belongs to search n mod s.

    ``budget`` counts the trials of them all. No search sees another's results.
    """

    def __init__(
        self, space: Space, spec: Specification, budget: int, ended: Collection[Trial]
    ) -> None:
        self.ended = {trial.number: trial for trial in ended}
        self._is_nested, self._count = bool(spec.nested), spec.nested or 1
        self._proposers = [
            Proposer(
                space,
                spec,
                budget // self._count,
                [self._renumbered(trial) for trial in ended if trial.number % self._count == place],
            )
            for place in range(self._count)
        ]
        self.lag = self._proposers[0].lag

    @property
    def missing(self) -> int:
        return sum(proposer.missing for proposer in self._proposers)

    @property
    def most_at_once(self) -> float:
        return sum(proposer.most_at_once for proposer in self._proposers)

    @property
    def is_exhausted(self) -> bool:
        return all(proposer.is_exhausted for proposer in self._proposers)

    @property
    def is_ready(self) -> bool:
        return any(proposer.is_ready for proposer in self._proposers)

    @property
    def have_all_begun(self) -> bool:
        return all(proposer.next_number for proposer in self._proposers)

    def propose(self) -> Assignment:
        ready = [place for place, proposer in enumerate(self._proposers) if proposer.is_ready]
        place = min(ready, key=lambda place: self._proposers[place].next_number)
        assignment = self._proposers[place].propose()
        return replace(assignment, number=assignment.number * self._count + place)

    def placed(self, trial: Trial) -> Trial:
        """As the ledger records it."""
        return (
            trial.model_copy(update={"outer_fold": trial.number % self._count})
            if self._is_nested
            else trial
        )

    def learn(self, trial: Trial) -> None:
        self.ended[trial.number] = trial
        self._proposers[trial.number % self._count].learn(self._renumbered(trial))

    def _renumbered(self, trial: Trial) -> Trial:
        return trial.model_copy(update={"number": trial.number // self._count})
