"""What the public functions return. ``to_dict()`` gives what ``--json`` prints."""

from typing import Literal

from pydantic import Field

from cadsearch.caveats import Caveat
from cadsearch.evaluation.records import (
    Assessment,
    Baseline,
    Clearing,
    Group,
    Member,
    Outcome,
    Outlook,
    Probabilities,
    Record,
    Splits,
    Trial,
)
from cadsearch.metrics.threshold import Threshold


class TrialCounts(Record):
    """How many of a sweep's trials ended in each state."""

    finished: int
    pruned: int
    failed: int


class Holdout(Assessment):
    """The assessment of a sweep's model on its hold-out, and who was held out.

    ``patients`` are ids. They are returned to the caller, and never stored.
    """

    patients: list[str]

    def without_ids(self) -> Assessment:
        return Assessment(**self.model_dump(exclude={"patients"}))


class RunnerUp(Record):
    """A further model that ``top`` asked for."""

    model_uri: str
    trial: int
    holdout_osps: float


class SweepResult(Record):
    """A sweep's winner, and how far it can be trusted.

    Attributes:
        searched: The parameters that can differ between trials.
        leaderboard: The ten best trials by the search objective.
        outcome: What the threshold does to the hold-out patients, who also set it.
        not_champion_because: None if the model has the alias ``champion``.
        holdout_scorings: How many models this hold-out has scored, in all the store's sweeps.
        splits: The same for all the hold-outs that have been drawn from this cohort.
        seconds: Of workers' time, over all the trials.
        utilisation: The share of the workers' time spent on folds, when trials last ran.
        caveats: The kind, severity and evidence of each warning that was raised before the search.
        ensemble: The model's members, if it has several. ``best`` is then only the best trial.
        choices: The hold-out's specificity at each usual sensitivity that it can promise.
        clearing: The negative predictive value, and what becomes of 1,000 patients.
        breakdown: The hold-out's figures in each group.
        leans_on: The features that move scores most, each with its share.
        needs_trust: The model holds code, so using it takes ``trust``.
    """

    sweep: str
    space: str
    data: str
    simulated: bool
    objective: str
    searched: list[str]
    tracking_uri: str
    run_id: str
    trials: TrialCounts
    best: Trial
    leaderboard: list[Trial]
    holdout: Holdout
    threshold: Threshold
    outcome: Outcome
    model_name: str
    model_uri: str
    not_champion_because: str | None
    runners_up: list[RunnerUp]
    holdout_scorings: int
    seconds: float
    utilisation: float | None
    warnings: list[str]
    caveats: list[Caveat]
    ensemble: list[Member] = Field(default_factory=list)
    outlook: Outlook | None = None
    choices: dict[float, float] = Field(default_factory=dict)
    splits: Splits = Splits()
    clearing: Clearing | None = None
    probabilities: Probabilities | None = None
    baselines: list[Baseline] = Field(default_factory=list)
    breakdown: list[Group] = Field(default_factory=list)
    leans_on: dict[str, float] = Field(default_factory=dict)
    needs_trust: bool = False


class SweepListing(Record):
    """One sweep in the list of a store's sweeps.

    ``value`` is the best trial's search figure, which is not the model's performance.

    Attributes:
        status: ``running``, ``finished``, ``killed`` or ``failed``; or ``dead``, if its driver gave
            no word of ending, and no longer answers.
        host: Its latest driver's.
    """

    name: str
    space: str
    data: str
    simulated: bool
    status: str
    started: str
    objective: str
    trials: TrialCounts
    value: float | None
    model_uri: str | None
    budget: int | None = None
    host: str | None = None
    seconds_left: float | None = None


class Calibration(Record):
    """A model with its threshold set on another site's patients."""

    model_uri: str
    model_name: str
    source_model_uri: str
    data: str
    simulated: bool
    ranking: Assessment
    threshold: Threshold
    outcome: Outcome
    not_champion_because: str | None
    warnings: list[str]
    clearing: Clearing | None = None
    breakdown: list[Group] = Field(default_factory=list)


class Scoring(Assessment):
    """Anyone's scores, assessed.

    Attributes:
        osps_at_k: OSPS@K for the ``tolerate`` that was asked for.
        gmean: Over candidates, flagging scores above ``boundary``.
    """

    tolerate: int
    osps_at_k: float
    boundary: float
    gmean: float | None
    threshold: Threshold
    outcome: Outcome
    warnings: list[str]
    clearing: Clearing | None = None
    baselines: list[Baseline] = Field(default_factory=list)


class FeatureSummary(Record):
    """One feature, as ``inspect`` read it.

    ``levels`` has a category's rows at each level, and ``range`` a number's finite extremes.
    """

    name: str
    kind: Literal["number", "category", "empty"]
    gaps: int
    levels: dict[str, int] | None = None
    range: tuple[float, float] | None = None


class Inspection(Record):
    """What was read. ``split`` counts both sides of the split that a sweep would use."""

    name: str
    simulated: bool
    fingerprint: str
    patients: int
    positive_patients: int
    negative_patients: int
    visits: int | None = None
    positive_visits: int | None = None
    negative_visits: int | None = None
    candidates: int
    positive_candidates: int
    negative_candidates: int
    features: int
    feature_names: list[str]
    columns: list[FeatureSummary]
    pixels: int
    missing_values: int
    split: dict[str, dict[str, int]]
    warnings: list[str]


def count_trials(trials: list[Trial]) -> TrialCounts:
    states = [trial.state for trial in trials]
    return TrialCounts(**{state: states.count(state) for state in ("finished", "pruned", "failed")})
