"""The catalogue of methods that a search space may name, without their implementations."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Annotated, Any, Literal, get_args

from pydantic import Field

from cadsearch.errors import InputError, suggestion
from cadsearch.spec.domains import Domain, Range

Step = Literal["context", "strategy", "oversampler", "learner", "pooling"]
STEPS: tuple[Step, ...] = get_args(Step)

OWN_LEARNER = "cadsearch.models.external.learner.OwnLearner"

HISTORY = "history"
USUAL_BACKBONE = "microsoft/resnet-18"
DEEPEST_TREE = 10  # a tree is stored in full, with 2 ** depth leaves

Solver = Literal["liblinear", "exact"]

_Count = Annotated[int, Field(ge=1)]
_Fraction = Annotated[float, Field(ge=0, le=1)]
_Share = Annotated[float, Field(gt=0, le=1)]
_Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
_NotNegative = Annotated[float, Field(ge=0, allow_inf_nan=False)]

# The limits of the parameters that several methods share, or that an estimator checks by itself.
LIMITS: dict[str, Any] = {
    "alpha": _NotNegative,
    "base": Literal["tree", "ssrbm"],
    "burn_in": Annotated[int, Field(ge=0)],
    "C": _Positive,
    "confidence": Annotated[float, Field(ge=0.5, lt=1)],
    "depth": Annotated[int, Field(ge=1, le=DEEPEST_TREE)],
    "epochs": _Count | None,
    "hardness_neighbours": _Count,
    "hidden": Annotated[int, Field(ge=1, le=10_000)],
    "lag": _Count,
    "leaf_size": _Count,
    "learning_rate": _Positive,
    "neighbours": _Count,
    "noise": _Share,
    "patience": _Count | None,
    "pool_share": _Share,
    "ratio": Annotated[float, Field(ge=0, le=1000)],
    "rounds": _Count,
    "solver": Solver,
    "trees": Annotated[int, Field(ge=3)],
    "unlabelled_weight": _NotNegative,
    "updates": _Count,
    "weight_decay": _NotNegative,
}


@dataclass(frozen=True)
class TrainingSize:
    """About how much one fold trains on."""

    rows: int
    positive_rows: int
    patients: int = 0


@dataclass(frozen=True)
class Abilities:
    """What a method declares that it can do.

    Attributes:
        seeded, device: Its constructor takes ``random_state``, an int, or ``device``.
        weights: It learns from the rows' costs.
        gaps: It takes NaN for a missing value.
        unlabelled: It also learns from the unlabelled pool.
        epochs: It trains by epochs.
        images: It learns from images, in their own shape.
        scale: A learner's score is ``log-odds``, another unbounded ``margin``, or a ``vote``
            within -1 and 1.
    """

    seeded: bool = False
    device: bool = False
    weights: bool = True
    gaps: bool = False
    unlabelled: bool = False
    epochs: bool = False
    images: bool = False
    scale: Literal["log-odds", "margin", "vote"] = "margin"


@dataclass(frozen=True)
class Method:
    """What a search space may name at one of its steps.

    Attributes:
        implementation: Import path of the class, whose constructor holds the defaults.
        parameters: The type of each argument that a space may set, with its limits.
        automatic_ranges: What ``auto`` means for a parameter whose range follows the data's size.
        needs_candidate_labels: False for a method that makes patient labels enough.
        needs_weights: True for a strategy that does nothing but set costs.
        replaces: The steps that have no part in a trial that uses this method.
        extra: The optional dependencies that it needs.
        origin: A user's own learner as it was given in Python, or else where its code lies.
    """

    step: Step
    name: str
    implementation: str
    parameters: Mapping[str, Any] = field(default_factory=dict)
    abilities: Abilities = Abilities()
    automatic_ranges: Mapping[str, Callable[[TrainingSize], Domain]] = field(default_factory=dict)
    needs_candidate_labels: bool = True
    needs_weights: bool = False
    replaces: tuple[Step, ...] = ()
    extra: str | None = None
    origin: Any = field(default=None, compare=False)

    @property
    def is_own(self) -> bool:
        return self.implementation == OWN_LEARNER


def _cluster_counts(size: TrainingSize) -> Range:
    """The automatic range of ``k``, which goes up to four clusters per positive.

    By then most clusters are free of suspicion.
    """
    most = max(min(max(4 * size.positive_rows, 64), size.rows // 2, 2048), 3)
    return Range(max(most // 32, 2), most, log=True)


def _ratios(size: TrainingSize) -> Range:
    """The automatic range of the oversampling ratio.

    It goes from 50% up to about as many positives as negatives, or at most 5,000%.
    """
    balancing = size.rows / max(size.positive_rows, 1) - 2
    return Range(0.5, float(round(min(max(balancing, 2), 50))), log=True)


def _rbm_epochs(size: TrainingSize) -> Range:
    """The automatic range of ``epochs``.

    Training takes a number of updates, so a small set needs more epochs than a large one.
    """
    fewest = round(5_000 / max(size.rows, 1))
    most = round(16_000 / max(size.rows, 1))
    return Range(max(fewest, 1), max(most, 2), log=True)


def _leaves(size: TrainingSize) -> Range:
    """The automatic range of ``leaves``.

    More patients support more interactions: about 4 leaves for 100, and 25 for 20,000.
    """
    usual = max(0.9 * size.patients ** (1 / 3), 4)
    return Range(round(usual / 2), round(usual * 2), log=True)


def _leaf_sizes(size: TrainingSize) -> Range:
    """The automatic range of ``leaf_size``, around the cube root of the number of patients."""
    usual = max(size.patients ** (1 / 3), 3)
    return Range(round(usual / 3), round(usual * 3), log=True)


def _finetune_epochs(size: TrainingSize) -> int:
    """The automatic ``epochs``: about 250 batches, so a small set gets more than a large one."""
    return min(max(round(8000 / max(size.rows, 1)), 4), 20)


def _taking(*names: str) -> dict[str, Any]:
    return {name: LIMITS[name] for name in names}


_CONCEPT = {"starts": _Count, "initial_scale": _Positive}
_RBM = ("hidden", "learning_rate", "epochs", "weight_decay")
_BOOSTING = ("ratio", "neighbours", "rounds", "base", "depth", *_RBM, "unlabelled_weight")
_OSRBM = ("ratio", "burn_in", "lag", "hidden", "learning_rate", "updates", "neighbours", "noise")

_WITH_GAPS = Abilities(gaps=True)
_TREES = Abilities(seeded=True, gaps=True, scale="log-odds")
_NETWORK = Abilities(seeded=True, device=True, epochs=True, scale="log-odds")

# What the methods of one step, or of one family, have in common.
_context = partial(Method, "context", abilities=_WITH_GAPS)
_strategy = partial(Method, "strategy", abilities=_WITH_GAPS)
_oversampler = partial(Method, "oversampler", abilities=_WITH_GAPS)
_pooling = partial(Method, "pooling", abilities=_WITH_GAPS)
_learner = partial(Method, "learner")
_rbm = partial(_learner, automatic_ranges={"epochs": _rbm_epochs}, extra="rbm")
_multi_instance = partial(
    _learner,
    abilities=Abilities(seeded=True, weights=False),
    needs_candidate_labels=False,
    replaces=("strategy", "oversampler"),
)
_boosting_with_oversampling = partial(
    _learner,
    abilities=Abilities(seeded=True, device=True, unlabelled=True, scale="vote"),
    automatic_ranges={"ratio": _ratios, "epochs": _rbm_epochs},
)

CATALOGUE = (
    _context("none", "cadsearch.models.patient_steps.Context"),
    _context("relative", "cadsearch.models.patient_steps.RelativeContext"),
    _context(
        "summary",
        "cadsearch.models.patient_steps.SummaryContext",
        needs_candidate_labels=False,
        replaces=("strategy", "pooling"),
    ),
    _context(HISTORY, "cadsearch.models.patient_steps.HistoryContext"),
    _strategy("none", "cadsearch.models.strategies.costs.ClassBalance"),
    _strategy(
        "sil", "cadsearch.models.strategies.costs.SingleInstance", needs_candidate_labels=False
    ),
    _strategy(
        "fp-tolerance",
        "cadsearch.models.strategies.costs.FalsePositiveTolerance",
        {"gamma": _Fraction},
        needs_weights=True,
    ),
    _strategy(
        "suspicion",
        "cadsearch.models.strategies.suspicion.SuspicionExpansion",
        {"k": Annotated[int, Field(ge=2)]},
        abilities=Abilities(seeded=True),
        automatic_ranges={"k": _cluster_counts},
    ),
    _oversampler(
        "osrbm",
        "cadsearch.models.oversampling.osrbm.OSRBM",
        _taking(*_OSRBM),
        abilities=Abilities(seeded=True, device=True),
        automatic_ranges={"ratio": _ratios},
        extra="rbm",
    ),
    _oversampler(
        "smote",
        "cadsearch.models.oversampling.smote.SMOTE",
        _taking("ratio", "neighbours"),
        abilities=Abilities(seeded=True),
        automatic_ranges={"ratio": _ratios},
    ),
    _oversampler("none", "cadsearch.models.base.Unchanged"),
    # The learners of the OSPS paper
    _learner(
        "svm",
        "cadsearch.models.linear.svm.LinearSVM",
        {"C": _Positive, "solver": Solver},
        abilities=Abilities(seeded=True),
    ),
    _learner(
        "adaboost",
        "cadsearch.models.boosting.adaboost.AdaBoost",
        _taking("rounds", "depth", "learning_rate"),
        abilities=Abilities(scale="vote"),
    ),
    _multi_instance("diverse-density", "cadsearch.models.multi_instance.DiverseDensity", _CONCEPT),
    _multi_instance("em-dd", "cadsearch.models.multi_instance.EMDD", _CONCEPT),
    # The learners of the RBM paper
    _rbm(
        "ssrbm",
        "cadsearch.models.rbm.ssrbm.SSRBM",
        _taking(*_RBM, "patience", "unlabelled_weight"),
        abilities=replace(_NETWORK, unlabelled=True),
    ),
    _rbm(
        "rbm",
        "cadsearch.models.rbm.ssrbm.SupervisedRBM",
        _taking(*_RBM, "patience"),
        abilities=_NETWORK,
    ),
    _boosting_with_oversampling(
        "smoteboost", "cadsearch.models.boosting.smoteboost.SMOTEBoost", _taking(*_BOOSTING)
    ),
    _boosting_with_oversampling(
        "ramoboost",
        "cadsearch.models.boosting.smoteboost.RAMOBoost",
        _taking(*_BOOSTING, "hardness_neighbours", "alpha"),
    ),
    _learner(
        "self-training",
        "cadsearch.models.semi_supervised.SelfTraining",
        _taking("C", "confidence", "rounds"),
        abilities=Abilities(unlabelled=True, scale="log-odds"),
    ),
    _learner(
        "co-training",
        "cadsearch.models.semi_supervised.CoTraining",
        _taking("C", "pool_share", "rounds"),
        abilities=Abilities(seeded=True, unlabelled=True, scale="log-odds"),
    ),
    _learner(
        "co-forest",
        "cadsearch.models.semi_supervised.CoForest",
        _taking("trees", "leaf_size", "confidence", "rounds"),
        abilities=Abilities(seeded=True, unlabelled=True, scale="vote"),
    ),
    # The strong learners for tables and for images, which neither paper has
    _learner(
        "logistic",
        "cadsearch.models.linear.logistic.RegularisedLogistic",
        {"variance": _Positive},
        abilities=Abilities(seeded=True, scale="log-odds"),
    ),
    _learner(
        "lightgbm",
        "cadsearch.models.boosting.lightgbm.LightGBM",
        {
            "rounds": _Count,
            "learning_rate": _Positive,
            "leaves": Annotated[int, Field(ge=2, le=4096)],
            "leaf_size": _Count,
            "feature_share": _Share,
            "row_share": _Share,
            "penalty": _NotNegative,
        },
        abilities=_TREES,
        automatic_ranges={"leaves": _leaves, "leaf_size": _leaf_sizes},
    ),
    _learner(
        "extra-trees",
        "cadsearch.models.forests.ExtraTrees",
        {"trees": _Count, "leaf_size": _Count, "breadth": _Positive},
        abilities=_TREES,
    ),
    _learner(
        "finetune",
        "cadsearch.models.finetune.FineTune",
        {
            "backbone": Annotated[str, Field(min_length=1)],
            "learning_rate": _Positive,
            "weight_decay": _NotNegative,
            "augmentation": Annotated[float, Field(ge=0, le=3)],
            "frozen": _Fraction,
            "flips": bool,
            "epochs": _Count,
            "patience": LIMITS["patience"],
            "batch_size": Annotated[int, Field(ge=2)] | None,
            "size": Annotated[int, Field(ge=16, le=2048)] | None,
        },
        abilities=replace(_NETWORK, images=True),
        automatic_ranges={"epochs": _finetune_epochs},
        extra="embed",
    ),
    _pooling("max", "cadsearch.models.patient_steps.MaxPooling"),
    _pooling("top-k", "cadsearch.models.patient_steps.TopKPooling", {"k": _Count}),
    _pooling("soft", "cadsearch.models.patient_steps.SoftPooling", {"temperature": _Positive}),
)


def find_method(step: Step, name: str) -> Method:
    """The named method. A learner of the user's own has a dot or a colon in its name."""
    known = {method.name: method for method in CATALOGUE if method.step == step}
    if name in known:
        return known[name]
    if step == "learner" and ("." in name or ":" in name):
        return Method(step, name, OWN_LEARNER, abilities=Abilities(seeded=True, device=True))
    raise InputError(f"There is no {step} {name!r}. {suggestion(name, known)}")
