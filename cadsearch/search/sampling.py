"""Optuna's view of a search: the next configuration, and which parameters mattered.

This is the only importer of Optuna. ``Sampler`` and ``QuickTPE`` use its private parts.
"""

import warnings
from bisect import insort
from collections.abc import Container, Mapping, Sequence
from datetime import datetime
from typing import Any

import numpy as np
import optuna
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)
from optuna.exceptions import ExperimentalWarning
from optuna.samplers import RandomSampler, TPESampler
from optuna.samplers._tpe import _truncnorm
from optuna.samplers._tpe.sampler import default_gamma
from optuna.study import Study
from optuna.trial import FrozenTrial, TrialState
from scipy.special import log_ndtr

from cadsearch.arrays import Floats
from cadsearch.environment import replaced, silenced
from cadsearch.evaluation.records import SweepFacts, Trial
from cadsearch.spec.domains import Params, Range, Value
from cadsearch.spec.methods import STEPS, Step
from cadsearch.spec.space import Space, is_replaced

MOST_SEEN = 128  # trials, by one proposal

_LATEST_SEEN = 25  # as many as TPE gives their full weight
_REDRAWS = 32
_STATES = {"finished": TrialState.COMPLETE, "pruned": TrialState.PRUNED, "failed": TrialState.FAIL}
_FEWEST_TO_RANK = 10  # finished trials, for the parameters' importances
_CLEAR_LEAD = 1e-4  # in log density, and far more than rounding could account for
_FIRST_NUMBER = -(2**31)  # below those of the study's own trials, which are the asked ones


class Sampler:
    """A source of configurations, which knows only the trials that the next one may see.

    A trial counts as running, which TPE's constant liar steers away from, until it is told.
    """

    def __init__(self, space: Space, name: str, seed: int) -> None:
        self._space = space
        self._name = name
        self._seed = seed
        self._trials: list[FrozenTrial] = []
        self._untold: dict[int, int] = {}  # by number, the place among those
        self._ranking: list[tuple[float, float, int]] = []  # as TPE ranks them, and the place
        self._tried: set[frozenset[tuple[str, Value]]] = set()
        with silenced("optuna"):
            self._study = optuna.create_study(direction="maximize")

    def ask(self, number: int) -> Params:
        """A configuration for that trial, seeded afresh so that earlier asks do not change it.

        One that has been tried would give the same figures again, so others are drawn at random.
        """
        seed, other_seed = np.random.SeedSequence([self._seed, number]).generate_state(2).tolist()
        seen = self._seen()

        def in_states(states: Container[TrialState], **_: bool) -> list[FrozenTrial]:
            return [trial for trial in seen if trial.state in states]

        with (
            warnings.catch_warnings(action="ignore"),
            replaced(self._study, "_get_trials", in_states),
        ):
            is_tpe = self._name == "tpe"
            self._study.sampler = QuickTPE(seed, self._leaders) if is_tpe else RandomSampler(seed)
            params = self._configuration()
        self._study.sampler = RandomSampler(other_seed)
        for _ in range(_REDRAWS):
            if frozenset(params.items()) not in self._tried:
                break
            params = self._configuration()
        return params

    def add(self, number: int, params: Params) -> None:
        """Enter a trial as running."""
        values: dict[str, Value] = {}
        distributions: dict[str, BaseDistribution] = {}
        for step, alternatives in self._space.steps.items():
            if f"{step}.name" not in params:
                continue
            index = [alternative.produces(params) for alternative in alternatives].index(True)
            values[step] = index
            distributions[step] = self._choice_of(step)
            for parameter, domain in alternatives[index].domains.items():
                if isinstance(domain, Range | tuple):
                    name = _inner_name(step, index, parameter)
                    values[name] = params[f"{step}.{parameter}"]
                    distributions[name] = _distribution(domain)
        trial = optuna.create_trial(
            state=TrialState.RUNNING, params=values, distributions=distributions
        )
        trial.number = _FIRST_NUMBER + len(self._trials)
        self._untold[number] = len(self._trials)
        self._trials.append(trial)

    def tell(self, trial: Trial) -> None:
        """Enter the result of a trial that has been added."""
        place = self._untold.pop(trial.number)
        own = self._trials[place]
        own.state = _STATES[trial.state]
        own.value = trial.value or 0.0
        if trial.state == "finished":
            insort(self._ranking, (-np.inf, -own.value, place))
        elif trial.state == "pruned":
            rungs = len(trial.epoch_rungs + trial.rungs)
            own.intermediate_values = {rungs: own.value}
            insort(self._ranking, (-rungs, -own.value, place))

    def avoid(self, params: Params) -> None:
        self._tried.add(frozenset(params.items()))

    @property
    def _leaders(self) -> int:
        """How many of the best trials TPE draws its candidates from."""
        return default_gamma(len(self._ranking))

    def _seen(self) -> list[FrozenTrial]:
        """The leaders, the latest trials and an even sample of all, so that the cost is level."""
        count = len(self._trials)
        if count <= MOST_SEEN:
            return self._trials
        places = {place for *_, place in self._ranking[: self._leaders]}
        places.update(range(count - _LATEST_SEEN, count))
        places.update(np.linspace(0, count - _LATEST_SEEN, MOST_SEEN - len(places), dtype=int))
        return [self._trials[place] for place in sorted(places)]

    def _configuration(self) -> Params:
        asked = self._study.ask()
        space = self._space
        chosen: dict[Step, int] = {}
        for step in space.order_of_choice:
            if not is_replaced(step, (space.steps[done][n] for done, n in chosen.items())):
                chosen[step] = asked._suggest(step, self._choice_of(step))
        params: dict[str, Value] = {}
        for step, index in sorted(chosen.items(), key=lambda choice: STEPS.index(choice[0])):
            alternative = space.steps[step][index]
            params[f"{step}.name"] = alternative.method.name
            for parameter, domain in sorted(alternative.domains.items()):
                if isinstance(domain, Range | tuple):
                    name = _inner_name(step, index, parameter)
                    params[f"{step}.{parameter}"] = asked._suggest(name, _distribution(domain))
                else:
                    params[f"{step}.{parameter}"] = domain
        return params

    def _choice_of(self, step: Step) -> CategoricalDistribution:
        return CategoricalDistribution(range(len(self._space.steps[step])))


def _inner_name(step: Step, alternative: int, parameter: str) -> str:
    """Optuna refuses one name with two domains, so each alternative has names of its own."""
    return f"{step}.{alternative}.{parameter}"


def _distribution(domain: Range | tuple[Value, ...]) -> BaseDistribution:
    if isinstance(domain, tuple):
        return CategoricalDistribution(domain)
    if domain.is_whole:
        return IntDistribution(int(domain.low), int(domain.high), domain.log, int(domain.step or 1))
    return FloatDistribution(domain.low, domain.high, domain.log, domain.step)


class QuickTPE(TPESampler):
    """Optuna's TPE, which proposes the same, but sooner where a parameter is a whole number."""

    def __init__(self, seed: int, leaders: int) -> None:
        super().__init__(seed=seed, multivariate=True, group=True, constant_liar=True)
        self._gamma = lambda _: leaders

    def _compute_acquisition_func(self, samples: dict[str, Floats], *densities: Any) -> Floats:
        """The candidates' merits, by SciPy's log Φ if one of them is then clearly the best.

        Optuna's log Φ takes a Python call for each candidate and earlier integer. SciPy's is
        quicker but rounds differently, so it must not settle a near tie.
        """
        with replaced(_truncnorm, "_log_ndtr", log_ndtr):
            merits = super()._compute_acquisition_func(samples, *densities)
        leads = merits > merits.max() - _CLEAR_LEAD
        if all(len(set(column[leads])) == 1 for column in samples.values()):
            return merits
        return super()._compute_acquisition_func(samples, *densities)


def importances(trials: Sequence[Trial], facts: SweepFacts) -> dict[str, float]:
    """Each searched parameter's share of the search figure, by PED-ANOVA, largest first.

    There are none if the trials are few or all alike.
    """
    finished = [trial for trial in trials if trial.state == "finished"]
    paths = [
        path for path in facts.searched if len({t.params.get(path) for t in finished} - {None}) > 1
    ]
    if len(finished) < _FEWEST_TO_RANK or not paths or len({trial.value for trial in finished}) < 2:
        return {}
    with warnings.catch_warnings(action="ignore"):
        return optuna.importance.get_param_importances(as_study(finished, facts, paths))


def as_study(trials: Sequence[Trial], facts: SweepFacts, paths: Sequence[str]) -> Study:
    """The trials as a study in memory, with the parameters at those paths."""
    tried = [path for path in paths if any(path in trial.params for trial in trials)]
    distributions = {path: _tried_values(trials, path, facts) for path in tried}
    with warnings.catch_warnings(action="ignore", category=ExperimentalWarning), silenced("optuna"):
        study = optuna.create_study(study_name=facts.name, direction="maximize")
        study.set_metric_names([f"search {facts.specification.objective}"])
        study.add_trials(_frozen(trial, distributions) for trial in trials)
    return study


def _frozen(trial: Trial, distributions: Mapping[str, BaseDistribution]) -> FrozenTrial:
    own = {path: each for path, each in distributions.items() if path in trial.params}
    frozen = optuna.create_trial(
        state=_STATES[trial.state],
        value=trial.value,
        params={path: trial.params[path] for path in own},
        distributions=own,
        user_attrs={"number": trial.number},
        intermediate_values={n: x[0] for n, x in enumerate(trial.epoch_rungs + trial.rungs, 1)},
    )
    frozen.datetime_start = datetime.fromtimestamp(trial.started)
    frozen.datetime_complete = datetime.fromtimestamp(trial.ended)
    return frozen


def _tried_values(trials: Sequence[Trial], path: str, facts: SweepFacts) -> BaseDistribution:
    """The values that a parameter took, as a range if the space gives it one."""
    values = tuple(dict.fromkeys(trial.params[path] for trial in trials if path in trial.params))
    ranges = facts.ranges(path)
    numbers = [x for x in values if isinstance(x, int | float)]
    if not ranges or len(numbers) < len(values):
        return _distribution(values)
    is_log = facts.is_logarithmic(path) and min(numbers) > 0
    if any(isinstance(number, float) for number in numbers):
        numbers = list(map(float, numbers))
    return _distribution(Range(min(numbers), max(numbers), is_log))
