"""What evaluation returns. These are stored as JSON, and none holds a patient's id or row."""

import math
from collections.abc import Iterable
from statistics import fmean
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

from cadsearch.metrics.intervals import Interval
from cadsearch.metrics.threshold import Threshold
from cadsearch.spec.domains import Value
from cadsearch.spec.specification import Specification

State = Literal["finished", "pruned", "failed"]
Promise = Literal["held", "failed", "cannot be judged"]
Curve = tuple[list[float], list[float]]


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, ser_json_inf_nan="constants", protected_namespaces=())

    def to_dict(self) -> dict[str, Any]:
        """Plain lists, numbers and text, as ``--json`` prints them."""
        return self.model_dump(mode="json")

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A pickle from an earlier release lacks the fields that have been added since."""
        fields = type(self).model_fields.items()
        added = {
            name: field.get_default(call_default_factory=True)
            for name, field in fields
            if not field.is_required()
        }
        super().__setstate__(state | {"__dict__": added | state["__dict__"]})


class Trial(Record):
    """One configuration, cross-validated.

    Attributes:
        value: The objective's mean over the folds. It ranks trials, and flatters the best one.
        folds: Each metric's value in each fold that ran. Empty if there was nothing to learn.
        worker: The process on ``host`` that ran it.
        started: Seconds since the epoch.
        outer_fold: In a nested sweep, the one whose search it belongs to.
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

    def mean(self, metric: str) -> float | None:
        return fmean(self.folds[metric]) if metric in self.folds else None


def ranked(trials: Iterable[Trial]) -> list[Trial]:
    """The trials that can win, best first."""
    able = (trial for trial in trials if trial.state == "finished" and trial.folds)
    return sorted(able, key=lambda trial: (standing(trial), -trial.number), reverse=True)


def standing(trial: Trial) -> tuple[float, float]:
    """Rounded, so that the order in which folds were summed cannot break a tie."""
    return round(trial.value or 0.0, 12), round(trial.mean("auc") or 0.0, 12)


class CandidateFigures(Record):
    """Over labelled candidates. The last three are at the learner's own decision boundary."""

    positives: int
    negatives: int
    osps: float
    auc: float
    gmean: float
    sensitivity: float
    specificity: float


class Froc(Record):
    """Mean patient sensitivity between 0.2 and 0.3 false positives per image."""

    images: int
    sensitivity: float
    interval: Interval


class Assessment(Record):
    """How scores rank patients.

    Attributes:
        unscorable: Patients who go to review without a score, and so rank above all others.
        stopped: How many of them a model stopped, by cause.
    """

    positives: int
    negatives: int
    unscorable: int
    unscorable_positives: int
    osps: float
    osps_at_1: float | None
    osps_at_2: float | None
    auc: float
    auc_interval: Interval
    candidates: CandidateFigures | None
    froc: Froc | None
    stopped: dict[str, int] = {}


class Outcome(Record):
    """What a threshold does to some patients. A share of nobody is None."""

    positives: int
    negatives: int
    missed: int
    cleared_negatives: int
    sensitivity: float | None
    sensitivity_interval: Interval | None
    specificity: float | None
    specificity_interval: Interval | None
    workload_saved: float | None
    workload_saved_interval: Interval | None


class Group(Record):
    """The figures of the patients who share a site, or some other value.

    Attributes:
        stopped: Those who went to review unscored, by cause.
        promised, promise: The threshold's bound, and its fate. None if these patients set it.
    """

    name: str
    patients: int
    outcome: Outcome
    auc: float | None
    auc_interval: Interval | None
    stopped: dict[str, int]
    promised: float | None
    promise: Promise | None


class Breakdown(Record):
    """It has no groups if the column's values could point to a patient."""

    column: str
    groups: list[Group]


class Summary(Record):
    """Rounded: a level's share of the patients, or a number's mean, spread and share of gaps."""

    share: float | None = None
    mean: float | None = None
    deviation: float | None = None
    missing: float = 0.0


class Characteristic(Record):
    """A column, or one level of it, on each side of the split."""

    column: str
    level: str | None = None
    sides: dict[str, Summary]


class Curves(Record):
    """What figures are drawn from. Scores are sorted, so their order identifies nobody."""

    positive_scores: list[float]
    negative_scores: list[float]
    candidate_roc: Curve | None
    froc: Curve | None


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


class Verdict(Record):
    """A model's result on the patients who set its threshold. Stored with each version.

    ``left_out`` has the places, in the hold-out as it was drawn, of those who do not count.
    """

    assessment: Assessment
    asked_sensitivity: float | None
    threshold: Threshold
    outcome: Outcome
    curves: Curves
    breakdowns: list[Breakdown] = []
    ensemble: list[Member] = []
    left_out: list[int] = []


class SweepFacts(Record):
    """What a sweep's run says about it, apart from its trials.

    Attributes:
        holdout_patients: One hash of who is held out, which a change of features leaves alone.
        counts: Patients and candidates, by class, on the ``search`` and ``holdout`` sides.
        command: Its command line, without the budget and the guarantee, which can change.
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
    warnings: list[str]
    command: str
    versions: dict[str, str]
    characteristics: list[Characteristic] = []


class Splits(Record):
    """The hold-outs that a store has drawn from one cohort, this one included.

    Attributes:
        overlapping: The others that share patients with this one.
        scorings: The models that all of them have scored.
    """

    tried: int = 1
    overlapping: int = 0
    scorings: int = 0


class Dossier(Record):
    """All that the ledger and the registry know about one sweep.

    Attributes:
        champion_uri: The version of the same model that has the alias, if one has.
        chosen_among: The model was chosen from the trials below this number. 0 if not known.
    """

    facts: SweepFacts
    trials: list[Trial]
    winner: Trial
    verdict: Verdict
    model_uri: str
    holdout_scorings: int
    splits: Splits = Splits()
    champion_uri: str | None = None
    chosen_among: int = 0

    @property
    def candidates(self) -> list[Trial]:
        """The trials that the model was chosen from."""
        return [trial for trial in self.trials if trial.number < (self.chosen_among or math.inf)]

    @property
    def leaders(self) -> list[Trial]:
        """The winner, or in a nested sweep the best trial of each outer fold."""
        if not self.facts.specification.nested:
            return [self.winner]
        best = {trial.outer_fold: trial for trial in reversed(ranked(self.candidates))}
        return sorted(best.values(), key=lambda trial: trial.outer_fold or 0)

    @property
    def command(self) -> str:
        """The command line that gives these trials and this threshold again."""
        asked, confidence = self.verdict.asked_sensitivity, self.verdict.threshold.confidence
        searches = self.facts.specification.nested or 1
        words = [self.facts.command, f"--trials {math.ceil(len(self.trials) / searches)}"]
        words += [f"--sensitivity {asked}"] if asked else []
        return " ".join([*words, f"--confidence {confidence}"])


class Contestant(Record):
    """One method under one condition, in a comparison.

    Attributes:
        reason: Why it has no result. ``failed`` says that it was tried, rather than unsuitable.
        search_value, search_osps: The best trial's objective and OSPS, over the search folds.
        seconds: Of workers' time, over all its trials.
        is_winner: Best in its condition by the search objective. Of several that tie, only one
            has it: by search AUC, and then the first given.
        auc_gap: The winner's hold-out AUC minus its own, paired, corrected for the other methods.
    """

    method: str
    condition: dict[str, Value]
    reason: str | None = None
    failed: bool = False
    sweep: str | None = None
    model_uri: str | None = None
    trials: int = 0
    search_value: float | None = None
    search_osps: float | None = None
    holdout: Assessment | None = None
    threshold: Threshold | None = None
    outcome: Outcome | None = None
    not_champion_because: str | None = None
    seconds: float = 0.0
    is_winner: bool = False
    auc_gap: Interval | None = None


class Comparison(Record):
    """Several methods, swept on the same split with the same budget."""

    name: str
    data: str
    simulated: bool
    objective: str
    methods: list[Contestant]
    holdout_scorings: int
    command: str
    splits: Splits = Splits()

    @property
    def is_nested(self) -> bool:
        return any(each.threshold and each.threshold.is_estimate for each in self.methods)

    def by_condition(self) -> list[list[Contestant]]:
        groups: dict[str, list[Contestant]] = {}
        for contestant in self.methods:
            groups.setdefault(repr(contestant.condition), []).append(contestant)
        return list(groups.values())
