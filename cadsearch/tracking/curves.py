"""The curves that MLflow shows while a sweep runs: its progress, and its trials' own."""

import re
import time
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager

from mlflow.entities import Metric, Run

from cadsearch.evaluation.jobs import Epoch, LearningCurve
from cadsearch.evaluation.records import Trial, ranked
from cadsearch.models.curves import MOST_CURVES, Point
from cadsearch.spec.domains import Params
from cadsearch.spec.objective import metric_name
from cadsearch.tracking import tags
from cadsearch.tracking.ledger import Ledger, as_params
from cadsearch.tracking.outages import try_once
from cadsearch.tracking.store import retried

_LAST_STEP = 2**63 - 1
_RUNNING = {"state": "running"}


class ProgressMetrics:
    """A sweep's progress as metrics of its run, for whoever watches it in MLflow's UI."""

    def __init__(self, ledger: Ledger, budget: int) -> None:
        self.store = ledger.store
        self._ledger = ledger
        self._budget = budget
        self._done = set[int]()
        self._leader: list[Trial] = []

    @retried
    def add(self, ended: Collection[Trial]) -> None:
        ledger = self._ledger
        able = ranked(ended)
        self._leader = ranked(self._leader + able[:1])[:1]
        self._done.update(trial.number for trial in ended)
        done = len(self._done)
        best = f"best_search_{metric_name(ledger.facts.specification.objective)}"
        figures = {"trials_done": float(done), "trials_budget": float(max(self._budget, done))}
        if self._leader:
            figures[best] = self._leader[0].value or 0.0
        if not figures.items() <= ledger.metrics.items():
            now = int(1000 * time.time())
            metrics = [Metric(name, value, now, done) for name, value in figures.items()]
            # A table of runs loads a hundred at a time, and this one chart has every trial.
            metrics += [
                Metric("each_trial", x.value or 0.0, int(1000 * x.started), x.number) for x in able
            ]
            self.store.client.log_batch(ledger.run_id, metrics)
            ledger.metrics |= figures


class CurveLog:
    """The writer of a sweep's curves. The ledger ends each run, with its trial's record."""

    def __init__(self, ledger: Ledger) -> None:
        self.store = ledger.store
        self._ledger = ledger
        self._shown = {metric_name(ledger.facts.specification.objective), "osps", "auc"}
        self._written: dict[tuple[int, int], int] = {}
        self._names: dict[int, set[str]] = defaultdict(set)

    @contextmanager
    def writing(self) -> Iterator[None]:
        """At the end, mark the runs of the trials that were left unfinished."""
        try:
            yield
        finally:
            try_once(self.store.uri, self._close)

    @retried
    def log(self, trial: int, params: Params, curves: Mapping[int, LearningCurve]) -> None:
        """Write the points that are new. MLflow ignores one that it has, as after a kill."""
        metrics = [
            Metric(f"fold_{fold}/{name}", value, int(1000 * point.ended), epoch + 1)
            for fold, curve in curves.items()
            for epoch in range(self._written.get((trial, fold), 0), len(curve))
            for point in [curve[epoch]]
            for name, value in self._figures(point).items()
        ]
        self._write(trial, params, metrics)
        for fold, curve in curves.items():
            self._written[trial, fold] = max(len(curve), self._written.get((trial, fold), 0))

    @retried
    def log_points(self, trial: int, params: Params, points: Mapping[int, list[Point]]) -> None:
        """Write the numbers that a trial's folds have reported, under their first few names."""
        names = self._names[trial]
        metrics = []
        for fold, reported in points.items():
            for name, value, step, when in reported:
                if len(names) < MOST_CURVES:
                    names.add(name)
                if name in names and abs(step) <= _LAST_STEP:
                    key = f"fold_{fold}/{self._key(name)}"
                    metrics.append(Metric(key, value, int(1000 * when), step))
        self._write(trial, params, metrics)

    def _write(self, trial: int, params: Params, metrics: list[Metric]) -> None:
        if metrics:
            run_id = self._ledger.open_runs.get(trial) or self._open(trial, params)
            self.store.client.log_batch(run_id, metrics)

    def _figures(self, point: Epoch) -> dict[str, float]:
        figures = {name: value for name, value in point.figures.items() if name in self._shown}
        return figures | {self._key(name): value for name, value in point.reported.items()}

    def _key(self, name: str) -> str:
        """A learner's own name for a figure, as MLflow allows it and apart from the fold's."""
        key = re.sub(r"[^\w-]+", "_", name)[:100] or "_"
        return f"train_{key}" if key in self._shown else key

    def _open(self, trial: int, params: Params) -> str:
        """The trial's run: the one that it had before the sweep was stopped, or else a new one."""
        client = self.store.client
        ledger = self._ledger
        logged = as_params(params)
        own = {tags.RUNNING_NUMBER: str(trial), **_RUNNING}
        run = None
        for earlier in ledger.children(own):
            if run is None and earlier.data.params.items() <= {(p.key, p.value) for p in logged}:
                run = earlier
                client.update_run(run.info.run_id, status="RUNNING")
            else:
                ledger.discard(earlier)
        run = run or client.create_run(
            ledger.experiment_id,
            run_name=f"trial {trial}",
            tags={tags.PARENT: ledger.run_id, **own},
        )
        run_id = str(run.info.run_id)
        client.log_batch(run_id, params=logged)
        ledger.open_runs[trial] = run_id
        return run_id

    def _close(self) -> None:
        unfinished: list[Run] = self._ledger.children(_RUNNING)
        for run in (each for each in unfinished if each.info.status == "RUNNING"):
            self.store.client.set_terminated(run.info.run_id, "KILLED")
