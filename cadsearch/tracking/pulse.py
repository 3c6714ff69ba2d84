"""A sweep's progress as metrics of its run, for whoever watches it in MLflow's UI."""

import math
import time
from collections.abc import Collection

from mlflow.entities import Metric

from cadsearch.evaluation.records import Trial, ranked
from cadsearch.spec.objective import metric_name
from cadsearch.tracking.ledger import Ledger
from cadsearch.tracking.store import repeatable

_SECONDS_APART = 5


class Pulse:
    def __init__(self, ledger: Ledger, budget: int) -> None:
        self.store, self._ledger, self._budget = ledger.store, ledger, budget
        self._written = -math.inf

    def beat(self, ended: Collection[Trial]) -> None:
        """Cheap enough to call after every trial."""
        if time.monotonic() - self._written >= _SECONDS_APART:
            self.write(ended)

    @repeatable
    def write(self, ended: Collection[Trial]) -> None:
        ledger, done = self._ledger, len(ended)
        best = f"best_search_{metric_name(ledger.facts.specification.objective)}"
        figures = {"trials_done": float(done), "trials_budget": float(max(self._budget, done))}
        if leaders := ranked(ended):
            figures[best] = leaders[0].value or 0.0
        if not figures.items() <= ledger.metrics.items():
            now = int(1000 * time.time())
            metrics = [Metric(name, value, now, done) for name, value in figures.items()]
            self.store.client.log_batch(ledger.run_id, metrics)
            ledger.metrics |= figures
        self._written = time.monotonic()
