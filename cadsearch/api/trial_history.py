"""A sweep's trials: as records, as a table, and as an Optuna study."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import pandas as pd

from cadsearch.api.signatures import public
from cadsearch.evaluation.records import SweepFacts, Trial
from cadsearch.reporting.tables import remark_on
from cadsearch.spec.arguments import Arguments
from cadsearch.spec.domains import as_written
from cadsearch.spec.options import StoreOptions
from cadsearch.tracking.store import open_store
from cadsearch.tracking.sweeps import Sweeps

if TYPE_CHECKING:
    from cadsearch.search.sampling import Study


class Trials(list[Trial]):
    """A sweep's trials by number. Their figures rank them, and are not a model's performance."""

    def __init__(self, trials: Iterable[Trial], facts: SweepFacts) -> None:
        super().__init__(trials)
        self._facts = facts

    def to_frame(self) -> pd.DataFrame:
        """One row for each trial, with a column for each parameter and each figure."""
        rows = [
            {"number": trial.number, "state": trial.state, "search_value": trial.value}
            for trial in self
        ]
        params = [{path: as_written(x) for path, x in trial.params.items()} for trial in self]
        figures = list(map(_figures, self))
        return pd.concat(map(pd.DataFrame, (rows, params, figures)), axis="columns")

    def to_study(self) -> "Study":
        """A copy as an ``optuna.Study``, for Optuna's own plots."""
        from cadsearch.search.sampling import as_study  # loads Optuna

        return as_study(self, self._facts, self._facts.searched)


def _figures(trial: Trial) -> dict[str, Any]:
    return {
        **{trial.name_of_mean(metric): trial.mean(metric) for metric in trial.folds},
        **{str(name): amount for name, amount in trial.costs.items()},
        "seconds": trial.seconds,
        "started": pd.Timestamp(trial.started, unit="s", tz="UTC"),
        "host": trial.host,
        "note": remark_on(trial),
    }


@public(StoreOptions)
def trials(sweep: str, *, options: Arguments) -> Trials:
    """List a sweep's trials by number, with their search figures.

    In Python, the list also has ``to_frame()`` and ``to_study()``.

    Args:
        sweep: The sweep's name.

    Example:
        cadsearch trials first-try --json
    """
    with open_store(options[StoreOptions]) as store:
        ledger = Sweeps(store).named(sweep)
        return Trials(ledger.trials(), ledger.facts)
