"""Why patients go to review without a score."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from cadsearch.arrays import Mask
from cadsearch.metrics.scores import Scores
from cadsearch.screening.rows import Rows


class Cause(StrEnum):
    """The kinds of reason for which a patient goes to review unscored.

    Each reason begins with one of these, and results count patients by them.
    """

    WRONG_FILE = "wrong file"
    NO_CANDIDATE = "no candidate"
    MISSING = "missing or non-finite value"
    OUT_OF_RANGE = "out of range"
    UNKNOWN_LEVEL = "unknown level"
    UNFAMILIAR_GAP = "unfamiliar gap"
    TOO_FEW_ROWS = "too few rows"
    NO_SCORE = "non-finite score"


@dataclass(frozen=True, eq=False)
class Screening(Scores):
    """A cohort's scores. A patient is unscorable exactly if they have a reason.

    Attributes:
        objection: Why the whole file clears nobody, if that is so.
    """

    reasons: np.ndarray
    objection: str | None = None


class Stops:
    """The patients and rows that go to review unscored, with each patient's reason.

    The first reason that is given for a patient stands. It is "" for those who may be scored.
    """

    def __init__(self, rows: Rows) -> None:
        self._patients = rows.patients
        self.reasons = np.full(rows.count, "", object)
        self.rows = np.zeros(len(rows.patients), bool)

    @property
    def patients(self) -> Mask:
        return np.asarray(self.reasons != "")

    def stop_patients(self, chosen: Mask, cause: Cause, detail: str = "") -> None:
        self.reasons[chosen & ~self.patients] = f"{cause}: {detail}" if detail else str(cause)

    def stop_rows(
        self, chosen: Mask, cause: Cause, detail: Callable[[int], str] | None = None
    ) -> None:
        """Stop the chosen rows and their patients.

        ``detail`` is asked about the first chosen row of each patient.
        """
        self.rows |= chosen
        rows = np.flatnonzero(chosen & ~self.patients[self._patients])
        patients, firsts = np.unique(self._patients[rows], return_index=True)
        self.reasons[patients] = [
            f"{cause}: {detail(row)}" if detail else str(cause) for row in rows[firsts]
        ]


def count_by_cause(reasons: np.ndarray) -> dict[str, int]:
    counts = Counter(reason.partition(":")[0] for reason in reasons)
    return {str(cause): counts[cause] for cause in Cause if counts[cause]}
