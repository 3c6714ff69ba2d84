"""The records of a search. These are stored as JSON, and none holds a patient's id or row."""

from collections import Counter
from collections.abc import Iterable
from enum import StrEnum
from statistics import fmean
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, computed_field

from cadsearch.caveats import Caveat
from cadsearch.evaluation.designs import DesignReason
from cadsearch.spec.arguments import Call
from cadsearch.spec.costs import Cost
from cadsearch.spec.domains import Value
from cadsearch.spec.specification import Specification

State = Literal["finished", "pruned", "failed"]


class Record(BaseModel):
    """An immutable result that can be stored as JSON."""

    model_config = ConfigDict(frozen=True, ser_json_inf_nan="constants", protected_namespaces=())

    @classmethod
    def extending(cls, *records: BaseModel, **fields: Any) -> Self:
        """A record with the fields of others that it has too, and with further ones."""
        shared = {name: value for record in records for name, value in record}
        return cls(**shared | fields)

    def to_dict(self) -> dict[str, Any]:
        """Plain lists, numbers and text, as ``--json`` prints them."""
        return self.model_dump(mode="json")


class WithCaveats(Record):
    """A record that carries warnings. ``warnings`` has the words of each of its ``caveats``."""

    caveats: list[Caveat] = []

    @computed_field  # type: ignore[prop-decorator]
    @property
    def warnings(self) -> list[str]:
        return [str(each) for each in self.caveats]


class Fit(Record):
    """Where and when one fold was fitted. ``host`` is empty if its worker was lost.

    Attributes:
        worker: The process on ``host``.
        started: Seconds since the epoch.
        costs: Those of its model that the space limits.
    """

    host: str = ""
    worker: int = 0
    started: float
    seconds: float
    costs: dict[Cost, float] = {}


class Trial(Record):
    """One configuration, cross-validated.

    Attributes:
        value: The objective over its folds. It ranks trials, and flatters the best one.
        rungs: The same, and the AUC, at each rung of folds that it reached.
        epoch_rungs: The best of both so far in its first fold, at each rung of epochs.
        epochs: How many it trained, in all its folds.
        folds: Each metric's value in each fold that ran. Empty if there was nothing to learn.
        host, worker: The machine and the process that fitted its last fold.
        started: When its first fit began, in seconds since the epoch.
        seconds: The workers' time that its folds took.
        outer_fold: Where each outer fold had trials of its own, the one that it belongs to.
        fits: One for each fold that ran.
        costs: Those that the space limits, of the model that it would be by itself.
    """

    number: int
    state: State
    params: dict[str, Value]
    value: float | None = None
    folds: dict[str, list[float]] = {}
    notes: list[str] = []
    error: str | None = None
    host: str = ""
    worker: int = 0
    started: float = 0.0
    seconds: float = 0.0
    outer_fold: int | None = None
    fits: list[Fit] = []
    rungs: list[tuple[float, float]] = []
    epoch_rungs: list[tuple[float, float]] = []
    epochs: int = 0
    costs: dict[Cost, float] = {}

    @property
    def spans(self) -> list[Fit]:
        """Its fits, or the whole trial as one if they were not recorded."""
        return self.fits or [Fit.extending(self)]

    @property
    def ended(self) -> float:
        return max(fit.started + fit.seconds for fit in self.spans)

    def name_of_mean(self, metric: str) -> str:
        """A pruned trial's mean is over fewer folds, and must not sort among the finished ones."""
        return f"cv_{metric}" if self.state == "finished" else f"partial_{metric}"

    def mean(self, metric: str) -> float | None:
        return fmean(self.folds[metric]) if metric in self.folds else None


def ranked(trials: Iterable[Trial]) -> list[Trial]:
    """The trials that can win, best first."""
    able = (trial for trial in trials if trial.state == "finished" and trial.folds)
    return sorted(able, key=lambda trial: (standing(trial), -trial.number), reverse=True)


def standing(trial: Trial) -> tuple[float, float]:
    """Rounded, so that the order in which folds were summed cannot break a tie."""
    return round(trial.value or 0.0, 12), round(trial.mean("auc") or 0.0, 12)


class TrialCounts(Record):
    """How many of a sweep's trials ended in each state."""

    finished: int
    pruned: int
    failed: int

    @classmethod
    def of(cls, trials: Iterable[Trial]) -> "TrialCounts":
        states = Counter[str](trial.state for trial in trials)
        return cls(**{state: states[state] for state in cls.model_fields})

    @property
    def total(self) -> int:
        return self.finished + self.pruned + self.failed


class Member(Record):
    """One trial's part in an ensemble, or in its outer fold's model."""

    trial: int
    context: str
    learner: str
    weight: float
    outer_fold: int | None = None

    @property
    def family(self) -> str:
        return self.learner if self.context == "none" else f"{self.context} {self.learner}"


class Outlook(Record):
    """Whether more trials would help, as far as the search patients can tell.

    Attributes:
        gain: What the ``later_trials`` added to the objective, judged on positives who took no
            part in choosing the best. None if no earlier trial finished.
        leaders_wins: The share of the resamples of the positives that the leading trial wins.
    """

    trials: int
    later_trials: int
    gain: float | None
    leaders_wins: float


class TermKind(StrEnum):
    """What a coefficient multiplies, for a feature of value x."""

    LINEAR = "linear"  # x
    COMPRESSED = "compressed"  # width * asinh((x - centre) / width)
    LEVEL = "level"  # 1 if x is that level
    GAP = "gap"  # 1 if x is missing, in which case its other terms are 0


class Term(Record):
    """One term of an equation, in its feature's own units."""

    feature: str
    kind: TermKind
    coefficient: float
    level: str | None = None
    centre: float = 0.0
    width: float = 0.0


class Pooling(Record):
    """How the scores of a patient's rows become one.

    It is their log-sum-exp at ``temperature``, or without one the mean of the ``highest`` few.
    """

    highest: int = 1
    temperature: float | None = None


class Equation(Record):
    """A model's score as a sum of terms. It does not apply to a level or a gap that has no term.

    Attributes:
        is_complete: False if some training values have no term, as too few patients share them.
        pooling: None if it takes one row for each decision.
        log_odds: The slope and the intercept that take a score to the log odds of disease.
    """

    intercept: float
    terms: list[Term]
    is_complete: bool
    pooling: Pooling | None = None
    log_odds: tuple[float, float] | None = None


class Statistics(Record):
    """Rounded statistics: a level's share of patients, or a number's mean, spread and gaps.

    Each is None where it does not apply, or could tell of a few patients.
    """

    share: float | None = None
    mean: float | None = None
    deviation: float | None = None
    missing: float | None = 0.0


class Characteristic(Record):
    """A column, or one level of it, on each side of the split.

    ``outcomes`` has the same patients as ``positive`` and ``negative``, unless that is withheld.
    """

    column: str
    level: str | None = None
    sides: dict[str, Statistics]
    outcomes: dict[str, Statistics] = {}


class SweepFacts(WithCaveats):
    """What a sweep's run says about it, apart from its trials.

    Attributes:
        holdout_patients: One hash of who is held out, which a change of features leaves alone.
        counts: Patients and candidates, by class, on the ``search`` and ``holdout`` sides.
        call: The one that gave the sweep its present model.
        searched: The parameters that can differ between trials.
    """

    name: str
    space: str
    data: str
    simulated: bool
    specification: Specification
    holdout_patients: str
    searched: list[str]
    counts: dict[str, dict[str, int]]
    call: Call
    versions: dict[str, str]
    characteristics: list[Characteristic] = []
    design_reason: DesignReason = DesignReason.CHOSEN

    def ranges(self, path: str) -> list[dict[str, Any]]:
        """The ranges that the space gives a parameter, one for each alternative that has it."""
        step, _, name = path.partition(".")
        described = self.specification.space[step]
        alternatives = described if isinstance(described, list) else [described]
        return [each[name] for each in alternatives if isinstance(each.get(name), dict)]

    def is_logarithmic(self, path: str) -> bool:
        ranges = self.ranges(path) if path in self.searched else []
        return bool(ranges) and all(each.get("log") for each in ranges)

    @property
    def is_of_validation(self) -> bool:
        """Whether it left out a site, so that its model is not one to use."""
        return self.call.function == "validate"

    @property
    def has_candidates(self) -> bool:
        """Whether any patient has several rows at a visit."""
        counts = self.counts["search"]
        return counts["candidates"] > counts.get("visits", counts["patients"])


class Splits(Record):
    """The hold-outs that a store has drawn from one cohort, this one included.

    Attributes:
        overlapping: The others that share patients with this one.
        scorings: The models that all of them have scored.
    """

    tried: int = 1
    overlapping: int = 0
    scorings: int = 0


# The options that another file like a sweep's needs too. Its model knows the rest.
READING = ("patient_column", "no_header", "encoding")


class Training(WithCaveats):
    """The sweep and the cohort that trained a model.

    Attributes:
        counts: Of the patients and candidates that the model was fitted on.
        reading: The sweep's options among ``READING``.
    """

    sweep: str
    space: str
    data: str
    counts: dict[str, int]
    holdout_scorings: int
    splits: Splits = Splits()
    reading: dict[str, Any] = {}


class Origin(Record):
    """Where a model came from.

    ``training`` is None once the sweep's record is gone.

    Attributes:
        model_uri: In the store that it was exported from, if it was ever in one.
        calibrated_on: The cohort that set its threshold, if that was not the sweep's.
        fingerprint: That cohort's.
    """

    name: str
    model_uri: str | None = None
    training: Training | None = None
    calibrated_on: str | None = None
    fingerprint: str | None = None
