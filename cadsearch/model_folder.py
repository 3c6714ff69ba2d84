"""The files that a model has beside MLflow's own, which are read without loading MLflow."""

import hashlib
import json
from pathlib import Path
from typing import Final, Self

import pandas as pd

from cadsearch.evaluation.figures import ModelAssessment
from cadsearch.evaluation.records import Record
from cadsearch.legacy import records as legacy
from cadsearch.screening.stops import CLEAR, REVIEW

SCREENER_FOLDER: Final = "data/screener"
ASSESSMENT_FILE: Final = "verdict.json"
VERSION_FILE: Final = "version.txt"
MANIFEST_FILE: Final = "card.json"
SUSPENSION_FILE: Final = "suspended.json"

_REASON = "the model is suspended, since its promise failed, so nobody is cleared"


def read_assessment(file: Path) -> ModelAssessment:
    return ModelAssessment(**legacy.model_assessment(json.loads(file.read_bytes())))


def version_in(model: Path) -> str:
    """The version whose files a folder holds. Failing a record of that, it is the folder's name."""
    if (model / VERSION_FILE).is_file():
        return (model / VERSION_FILE).read_text(encoding="utf-8")
    recorded = None
    if (model / MANIFEST_FILE).is_file():
        recorded = json.loads((model / MANIFEST_FILE).read_text())["origin"]["model_uri"]
    return recorded or model.resolve().name


def model_key(model: Path) -> str | None:
    """A name that a version shares with its exports, or None if the folder shows no model."""
    try:
        return hashlib.sha256((model / ASSESSMENT_FILE).read_bytes()).hexdigest()[:16]
    except OSError:
        return None


class Suspension(Record):
    """The day on which a model was suspended, and the data and the period that failed its test."""

    day: str
    data: str
    period: str

    @classmethod
    def read(cls, file: Path) -> Self | None:
        """The one in a file, if any. In a store, which removes no files, lifting empties it."""
        text = file.read_bytes() if file.is_file() else b""
        return cls.model_validate_json(text) if text else None

    def __str__(self) -> str:
        return (
            f"This model has been suspended since {self.day}, and clears nobody: its promise "
            f"failed on {self.data}, in {self.period}. Give the site a new threshold with "
            "cadsearch calibrate."
        )


def all_to_review(decisions: pd.DataFrame) -> pd.DataFrame:
    """The decisions of a suspended model."""
    reasons = decisions["reason"].mask(decisions["decision"] == CLEAR, _REASON)
    return decisions.assign(decision=REVIEW, reason=reasons)
