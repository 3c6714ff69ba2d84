"""Groups of options. Each field is a keyword argument in Python and a flag on the command line."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, field_validator, model_validator

from cadsearch.data.layout import Items, TableLayout
from cadsearch.errors import InputError
from cadsearch.spec.names import checked_model_name, without_credentials
from cadsearch.spec.objective import parse_objective
from cadsearch.spec.space import MOST_FOLDS, Missing
from cadsearch.spec.yaml_text import parse_assignment

Sampler = Literal["tpe", "random", "grid"]
Overlap = int | Literal["auto", "none"]
Probability = Annotated[float, Field(gt=0, lt=1)]
Seconds = Annotated[float, Field(gt=0, le=1e8)]
Seed = Annotated[int, Field(ge=0, lt=2**32)]
Name = Annotated[str, Field(min_length=1, max_length=200)]
ModelName = Annotated[Name, AfterValidator(checked_model_name)]

USUAL_HOLDOUT = 0.3
FOR_THE_PAPERS = "The papers' experiments"  # the title of an option that serves only them
BUDGET_OPTIONS = {"trials", "timeout", "retry_failed"}  # which may change from start to start

_USUAL_WAIT = 120.0


class Options(BaseModel):
    """The base of every group of options, which is immutable and refuses unknown names."""

    # Deferred, so that a command builds the validators of its own groups only.
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)


class SearchOptions(Options):
    """What is searched, and for how long."""

    model_config = ConfigDict(title="Search")

    trials: int | None = Field(
        None,
        ge=1,
        description="Trials to have run in all (default: the space's, or a quarter of that if "
        "nested).",
    )
    timeout: Seconds | None = Field(None, description="Start no trial after this many seconds.")
    retry_failed: bool = Field(False, description="Run the sweep's failed trials again.")
    seed: Seed = Field(0, description="Seeds the sampler and the fits, but not the split.")
    objective: Annotated[str, AfterValidator(parse_objective)] | None = Field(
        None, description="osps, osps@K, pauc, auc or gmean (default: as the space says)."
    )
    missing: Missing | None = Field(
        None,
        description="Learn from gaps, or review whoever has one (default: the space's, or learn).",
    )
    sampler: Sampler = Field("tpe", description="How configurations are chosen.")
    prune: bool = Field(True, description="Stop the trials that trail after their first folds.")
    overlap: Overlap | None = Field(
        "auto",
        description="How many earlier trials a trial may run beside, and so not learn from: a "
        "number, none for no limit, or auto, which grows with the trial's number.",
    )
    set: Mapping[str, Any] = Field(
        {}, description="Change the space, as in learner.depth=2. May be repeated."
    )
    unlabelled_rate: float = Field(
        0.0,
        ge=0,
        lt=1,
        title=FOR_THE_PAPERS,
        description="Hide the labels of this share of the training patients.",
    )
    accept: Items = Field(
        (),
        description="Go on despite a likely leak in these features, or row-count, gap-count, "
        "shared-rows, repeated-ids or stored-rows.",
    )
    name: Name | None = Field(None, description="The sweep's name (default: SPACE-HASH).")

    @field_validator("overlap", mode="before")
    @classmethod
    def _a_count_or_a_word(cls, value: Any) -> Any:
        if not re.fullmatch(r"auto|none|[0-9]+", word := str(value).casefold()):
            raise InputError(f"it must be auto, none, or a whole number; got {value!r}.")
        return word

    @field_validator("set", mode="before")
    @classmethod
    def _assignments(cls, value: Any) -> Any:
        if isinstance(value, Mapping) or not isinstance(value, Iterable):
            return value
        return dict(map(parse_assignment, [value] if isinstance(value, str) else map(str, value)))


class HoldoutOptions(Options):
    """Which patients are held out."""

    model_config = ConfigDict(title="Split")

    holdout: Probability | None = Field(
        None,
        description=f"The share of patients that is held out (default: {USUAL_HOLDOUT}, unless the "
        "sweep is nested).",
    )
    holdout_latest: Name | None = Field(
        None,
        description="Hold out the latest patients by this column of dates, not at random.",
    )
    split_seed: Seed = Field(0, description="Seeds the hold-out and the folds.")


class FoldOptions(HoldoutOptions):
    """Which patients are held out, and how the others are divided into folds."""

    folds: int | None = Field(
        None,
        ge=1,
        le=MOST_FOLDS,
        description="Patient folds in the search (default: the space's, or 5). With 1, a fifth of "
        "the patients validate, or the val part of a split column.",
    )
    repeats: int = Field(1, ge=1, le=10, description="Times that the folds are drawn.")


class SplitOptions(FoldOptions):
    """Which patients search, and which judge."""

    test: Any = Field(None, description="A table of hold-out patients, instead of a share.")
    nested: bool = Field(
        False,
        description="Hold out each fold in turn, so that every patient counts (default with "
        "--sensitivity, under 1,000 positives).",
    )


class ThresholdOptions(Options):
    """The guarantee that places the threshold."""

    model_config = ConfigDict(title="Threshold")

    sensitivity: Probability | None = Field(
        None,
        description="Promise this sensitivity (default: cut at the lowest positive, or in "
        "calibrate as the model did).",
    )
    confidence: Probability = Field(0.95, description="The confidence of that promise.")
    promise_by: Name | None = Field(
        None, description="Set a threshold for each group in this column, which may be a feature."
    )

    @property
    def columns(self) -> list[str]:
        """The column to set thresholds by, as a list, which may be empty."""
        return [self.promise_by] if self.promise_by else []

    @field_validator("promise_by")
    @classmethod
    def _none_is_no_column(cls, value: str | None) -> str | None:
        return None if (value or "").casefold() == "none" else value


class EvidenceOptions(Options):
    """What a result is also stated for. None of this changes the model."""

    model_config = ConfigDict(title="Evidence")

    by: Items = Field(
        (), description="Also give the figures of each group in these columns, as sex,race."
    )
    prevalence: Probability | None = Field(
        None, description="Say what clearing means where this share of the patients is sick."
    )


class RegistryOptions(Options):
    """What is registered, and as what."""

    model_config = ConfigDict(title="Registry")

    top: int = Field(
        1, ge=1, description="Register this many models. Above 1, they are single trials."
    )
    model_name: ModelName | None = Field(
        None, description="The registered model's name (default: DATA-SPACE)."
    )


class ComputeOptions(Options):
    """Where trials run. None of this changes which trials run."""

    model_config = ConfigDict(title="Workers")

    in_process: bool = Field(False, description="Run the same trials in this process, without Ray.")
    workers: int | None = Field(
        None,
        ge=1,
        description="Folds that are fitted at once (default: the cores that this process may use).",
    )
    cpus_per_trial: int = Field(1, ge=1, description="Cores, and threads, for each fit.")
    gpus_per_trial: float = Field(
        0.0, ge=0, description="GPUs for each fit: a whole number, or a share of one."
    )
    address: str | None = Field(None, description="Join a Ray cluster: auto, or HOST:PORT.")
    trial_timeout: Seconds | None = Field(
        None, description="Fail a trial whose folds take more seconds than this in all."
    )
    wait: Seconds = Field(
        _USUAL_WAIT, description="Seconds to wait for a cluster or for any worker."
    )

    @field_validator("gpus_per_trial")
    @classmethod
    def _a_share_or_whole(cls, value: float) -> float:
        if value > 1 and not value.is_integer():
            raise InputError(f"above 1 it must be a whole number; got {value:g}.")
        return value

    @field_validator("address")
    @classmethod
    def _auto_or_host_and_port(cls, value: str | None) -> str | None:
        found = re.fullmatch(r"auto|[^/\s]+:([0-9]{1,5})", value or "auto")
        if not found or int(found[1] or 0) > 65535:
            raise InputError(
                f"it must be auto or HOST:PORT; got {without_credentials(str(value))!r}. "
                "To reach a cluster from outside, use ray job submit."
            )
        return value

    @model_validator(mode="after")
    def _nothing_that_needs_ray(self) -> Self:
        needing_ray = {
            "--workers": (self.workers or 1) > 1,
            "--address": self.address,
            "--trial-timeout": self.trial_timeout,
            "--wait": self.wait != _USUAL_WAIT,
        }
        if self.in_process and (flags := [flag for flag, given in needing_ray.items() if given]):
            raise InputError(f"--in-process starts no Ray. Leave it out, or {' and '.join(flags)}.")
        return self

    @property
    def device(self) -> str:
        return "cuda" if self.gpus_per_trial else "cpu"


class StoreOptions(Options):
    """Where sweeps and models are kept."""

    model_config = ConfigDict(title="Store")

    workspace: Path = Field(Path(), description="The folder that holds mlflow.db.")
    tracking_uri: str | None = Field(
        None, description="An MLflow server or database instead (default: $MLFLOW_TRACKING_URI)."
    )


class ImageOptions(Options):
    """Where the images are that a table's rows name."""

    model_config = ConfigDict(title="Images", coerce_numbers_to_str=True)

    images: Path | None = Field(None, description="The folder of the table's images.")
    image_column: str | None = Field(
        None, description="The column of their file names (default for a model: its own)."
    )


class TrustOptions(Options):
    """Whether a stored model may run code of its own."""

    model_config = ConfigDict(title="Trust")

    trust: bool = Field(False, description="Run the code that the model holds, if it holds any.")


SWEEP_OPTIONS = (
    SearchOptions,
    SplitOptions,
    ThresholdOptions,
    EvidenceOptions,
    RegistryOptions,
    ComputeOptions,
    StoreOptions,
    ImageOptions,
    TableLayout,
)
WHERE_OPTIONS = (ComputeOptions, StoreOptions, TrustOptions)  # these can change no result
COMPARE_OPTIONS = tuple(x for x in SWEEP_OPTIONS if x not in (RegistryOptions, EvidenceOptions))
VALIDATE_OPTIONS = tuple(FoldOptions if each is SplitOptions else each for each in COMPARE_OPTIONS)
