"""Where a model comes from, as it is written down when the model leaves its store."""

from cadsearch.evaluation.records import Record, Splits


class Training(Record):
    """``counts`` are of the patients and candidates that the model was fitted on."""

    sweep: str
    space: str
    data: str
    counts: dict[str, int]
    warnings: list[str]
    holdout_scorings: int
    splits: Splits = Splits()


class Origin(Record):
    """``training`` is None once the sweep's record is gone.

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
