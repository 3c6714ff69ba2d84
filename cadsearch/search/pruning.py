"""Successive halving: where the rungs are, and how a running trial is judged at each."""

from bisect import insort
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean

from cadsearch.evaluation.jobs import FoldResult, LearningCurve, rung_epochs, search_figure
from cadsearch.evaluation.records import State, Trial
from cadsearch.models.curves import Point
from cadsearch.spec.costs import Cost, exceeded, summed
from cadsearch.spec.domains import Params
from cadsearch.spec.objective import metric_name
from cadsearch.spec.specification import Specification

Standing = tuple[float, float]  # the objective, and the AUC that breaks its ties

SURVIVORS = (1 / 3, 1 / 8)  # the share of a family's trials that go on after one fold, and two

EPOCH_RUNGS = (1 / 4, 1 / 2)  # as shares of the first fold's epochs
EPOCH_SURVIVORS = (1 / 3, 1 / 4)

# Whether a trial goes on from a rung of epochs, or None if that cannot be said yet.
EpochJudge = Callable[["RunningTrial", int], bool | None]


class Race:
    """The standings that some rival trials had, at each rung that they reached."""

    def __init__(self) -> None:
        self._rivals = 0
        self._reached: dict[int, list[Standing]] = defaultdict(list)  # worst first

    def enter(self, standings: Sequence[Standing]) -> None:
        self._rivals += 1
        for rung, standing in enumerate(standings):
            insort(self._reached[rung], standing)

    def bar(self, rung: int, share: float) -> Standing | None:
        """The standing below which a trial is stopped, or None if no rival has reached the rung."""
        reached = self._reached[rung]
        survivors = max(int(share * self._rivals), 1)
        return reached[-min(survivors, len(reached))] if reached else None


@dataclass(frozen=True)
class Proposal:
    """A trial that is to be run.

    Attributes:
        bars: For each rung, which is a number of folds, the standing below which it is pruned.
    """

    number: int
    params: Params
    bars: Mapping[int, Standing]


class RunningTrial:
    """A trial that has begun.

    It is judged on its epochs and folds in their own order. So neither the order in which jobs end
    nor any that were run ahead of a rung can change its record.

    Attributes:
        latest: The latest result of each fold that has reported.
        points: What its folds have reported, and has not yet been recorded.
        waiting: The folds that have not ended, and that no worker has.
        epoch_rungs: Its standing at each rung of epochs that it has reached.
        is_racing_by_epochs: Whether it has yet to pass all of those.
    """

    def __init__(self, proposal: Proposal, spec: Specification, *, by_epochs: bool) -> None:
        self.proposal = proposal
        self.number = proposal.number
        self._spec = spec
        self._folds = spec.fits_per_trial
        self._searched = spec.folds * spec.repeats
        self.waiting = list(range(self._folds))
        self.epoch_rungs: list[Standing] = []
        self._rungs: list[Standing] = []
        # Until its first fold ends, a rival may yet prove too costly to have set a bar.
        self.is_racing_by_epochs = by_epochs and spec.prune and not spec.limits
        self._passed = 0
        self.latest: dict[int, FoldResult] = {}
        self.points: dict[int, list[Point]] = {}

    def take(self, fold: int, result: FoldResult) -> None:
        """Note a fold's result. One that has paused waits for a worker again."""
        self.latest[fold] = replace(result, model=b"", halves=(), checkpoint=b"", traceback="")
        waiting = set(self.waiting) - {fold}
        if result.is_paused:
            waiting.add(fold)
        self.waiting = sorted(waiting)

    def seconds_spent(self, without: int | None = None) -> float:
        """The time that its folds have taken, perhaps without one of them."""
        return sum(result.fit.seconds for fold, result in self.latest.items() if fold != without)

    @property
    def fold_seconds(self) -> float:
        """The time that a whole fold takes, which is 0 until one has reported."""
        shares = (len(x.curve) / x.epochs if x.is_paused else 1 for x in self.latest.values())
        return self.seconds_spent() / (sum(shares) or 1)

    @property
    def seconds_needed(self) -> float:
        """The time that its waiting folds will take."""
        spent = sum(self.latest[fold].fit.seconds for fold in self.waiting if fold in self.latest)
        return self.fold_seconds * len(self.waiting) - spent

    @property
    def has_a_possible_fold(self) -> bool:
        """Whether a fold is waiting that may yet be needed."""
        failed = [place for place, x in self.latest.items() if not (x.figures or x.is_paused)]
        return bool(self.waiting) and self.waiting[0] < min(failed, default=self._folds)

    @property
    def has_a_ready_fold(self) -> bool:
        """Whether its next fold is needed, and not beyond a rung that it has yet to pass."""
        is_judged = self._passed == len(self.epoch_rungs)
        return self.has_a_possible_fold and is_judged and self._may_begin(self.waiting[0])

    def curves(self, ended: Trial | None) -> Mapping[int, LearningCurve]:
        """Each fold's epochs so far, less any that were run ahead of a rung."""
        folds = range(len(ended.fits)) if ended else filter(self._may_begin, self.latest)
        found = {fold: self.latest[fold].curve for fold in folds}
        if self.is_racing_by_epochs and found:
            found[0] = found[0][: min(self._rungs_ahead(), default=None)]
        return {fold: curve for fold, curve in found.items() if curve}

    def advance(self, judge: EpochJudge) -> Trial | None:
        """Take the trial past the rungs that it can pass. Returns its record if it has ended."""
        if self.is_racing_by_epochs:
            goes_on = self._race_by_epochs(judge)
            if goes_on is None:
                return None
            if not goes_on:
                return self._ended("pruned", 1, value=self.epoch_rungs[-1][0])
        return self._race_by_folds()

    def _race_by_folds(self) -> Trial | None:
        results = []
        for fold in range(self._folds):
            result = self.latest.get(fold)
            if result is None or result.is_paused:
                return None
            if result.error:
                return self._ended("failed", fold + 1, error=result.error)
            if not result.figures:  # there was nothing to learn, which the sampler should know
                return self._ended("finished", fold + 1, value=0.0)
            results.append(result)
            if excess := exceeded(self._costs(results), self._spec.limits):
                return self._too_costly(results, excess[0])
            if len(self._rungs) == fold < len(SURVIVORS):
                auc = fmean(each.figures["auc"] for each in results)
                self._rungs.append((search_figure(results, self._spec), auc))
            lowest = self.proposal.bars.get(fold + 1)
            if lowest and self._rungs[fold] < lowest:
                return self._ended("pruned", fold + 1, value=self._rungs[fold][0])
        value = search_figure(results[: self._searched], self._spec)
        return self._ended("finished", self._folds, value=value)

    def _costs(self, results: Sequence[FoldResult]) -> dict[Cost, float]:
        """The costs of its model so far: all its fold models, or for a refit the first."""
        models = 1 if self._spec.refit else self._searched
        return summed(result.fit.costs for result in results[:models])

    def _too_costly(self, results: Sequence[FoldResult], cost: Cost) -> Trial:
        """Its record, with no rungs: it sets no bar for others, and the sampler ranks it last."""
        trial = self._ended("pruned", len(results), value=search_figure(results, self._spec))
        note = f"Its model is over the space's limit of {self._spec.limits[cost]:g} {cost}."
        return trial.model_copy(update={"notes": [note, *trial.notes], "rungs": []})

    def _race_by_epochs(self, judge: EpochJudge) -> bool | None:
        """Whether it has passed each rung that it can reach, or None if that is not known yet."""
        first = self.latest.get(0)
        if first is None:
            return None
        objective = metric_name(self._spec.objective)
        for epochs in self._rungs_ahead():
            if len(first.curve) < epochs:
                if first.is_paused:
                    return None
                break  # it has failed, or run out of patience
            if len(self.epoch_rungs) == self._passed:
                figures = (each.figures for each in first.curve[:epochs])
                self.epoch_rungs.append(max((each[objective], each["auc"]) for each in figures))
            goes_on = judge(self, self._passed)
            if not goes_on:
                return goes_on
            self._passed += 1
        self.is_racing_by_epochs = False
        return True

    def _rungs_ahead(self) -> list[int]:
        """The number of epochs at each rung that it has yet to pass."""
        return rung_epochs(EPOCH_RUNGS, self.latest[0].epochs)[self._passed :]

    def _may_begin(self, fold: int) -> bool:
        """Whether it has passed every rung that comes before that fold."""
        if self.is_racing_by_epochs:
            return fold == 0
        rung = max((rung for rung in self.proposal.bars if rung <= fold), default=0)
        return len(self._rungs) >= rung

    def _ended(
        self, state: State, folds: int, value: float | None = None, error: str | None = None
    ) -> Trial:
        results = [self.latest[fold] for fold in range(folds)]
        if self.is_racing_by_epochs and state == "pruned":
            curve = results[0].curve[: self._rungs_ahead()[0]]
            results = [FoldResult(results[0].fit, dict(curve[-1].figures), curve=curve)]
        fits = [result.fit for result in results]
        metrics = [name for name in results[0].figures if all(name in r.figures for r in results)]
        return Trial(
            number=self.number,
            state=state,
            params=dict(self.proposal.params),
            value=value,
            folds={name: [x.figures[name] for x in results[: self._searched]] for name in metrics},
            notes=list(dict.fromkeys(note for result in results for note in result.notes)),
            error=error,
            host=fits[-1].host,
            worker=fits[-1].worker,
            started=min(fit.started for fit in fits),
            seconds=sum(fit.seconds for fit in fits),
            fits=fits,
            rungs=self._rungs,
            epoch_rungs=self.epoch_rungs,
            epochs=sum(len(result.curve) for result in results),
            costs=self._costs(results),
        )
