"""Which parameters the search figure depends on."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cadsearch.arrays import Floats
from cadsearch.evaluation.records import Trial
from cadsearch.spec.domains import Value

FEWEST_TRIALS = 10
TRIALS_PER_PARAMETER = 10
LEAST_EXPLAINED = 0.1


@dataclass(frozen=True)
class Importances:
    """The permutation importance of each parameter, in a random forest fitted to the trials.

    All are shares of the search figure's variance, on trials that the forest has not seen.

    Attributes:
        by_path: The rise in squared error when that parameter is shuffled, largest first.
        explained: The forest's R².
    """

    by_path: dict[str, float]
    explained: float
    trials: int

    @property
    def trials_needed(self) -> int:
        return TRIALS_PER_PARAMETER * len(self.by_path)

    @property
    def is_telling(self) -> bool:
        return self.trials >= self.trials_needed and self.explained >= LEAST_EXPLAINED


def importances(trials: Sequence[Trial], paths: Sequence[str]) -> Importances | None:
    """The parameters' importances, or None if the finished trials are too few or all alike."""
    finished = [trial for trial in trials if trial.state == "finished"]
    values = np.array([trial.value or 0.0 for trial in finished])
    paths = [path for path in paths if len(tried_values(finished, path)) > 1]
    if len(finished) < FEWEST_TRIALS or not paths or np.ptp(values) < 1e-12:
        return None

    # These take seconds to import, which the report that ends each sweep does not have.
    from sklearn.ensemble import RandomForestRegressor
    from sklearn.inspection import permutation_importance
    from sklearn.model_selection import KFold

    random = np.random.default_rng(0)
    rows = np.column_stack([_column(finished, path, random) for path in paths])
    errors, rises = [], []
    for known, unseen in KFold(5, shuffle=True, random_state=0).split(rows):
        forest = RandomForestRegressor(40, min_samples_leaf=2, random_state=0)
        forest.fit(rows[known], values[known])
        errors.extend((forest.predict(rows[unseen]) - values[unseen]) ** 2)
        shuffled = permutation_importance(
            forest, rows[unseen], values[unseen], scoring="neg_mean_squared_error", random_state=0
        )
        rises.append(shuffled.importances_mean)
    shares = zip(paths, (np.mean(rises, axis=0) / values.var()).tolist(), strict=True)
    by_path = dict(sorted(shares, key=lambda share: -share[1]))
    return Importances(by_path, float(1 - np.mean(errors) / values.var()), len(finished))


def tried_values(trials: Sequence[Trial], path: str) -> list[Value]:
    """Numbers in rising order, then the rest by name."""
    values = {trial.params[path] for trial in trials if path in trial.params}
    return sorted(values, key=lambda v: (0, v, "") if is_number(v) else (1, 0, str(v)))


def is_number(value: Value) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def _column(trials: Sequence[Trial], path: str, random: np.random.Generator) -> Floats:
    """Each trial's value of a parameter, as a rank, since a tree needs only the order.

    A trial without the parameter borrows another's value. A mark for "absent" would tell the
    forest which method ran, and take the credit that belongs to that choice.
    """
    rank = {value: place for place, value in enumerate(tried_values(trials, path))}
    column = np.array([rank[t.params[path]] if path in t.params else np.nan for t in trials], float)
    is_absent = np.isnan(column)
    column[is_absent] = random.choice(column[~is_absent], is_absent.sum())
    return column
