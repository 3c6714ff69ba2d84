"""Why patients go to review without a score, and what screening a cohort gives."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from cadsearch.arrays import Floats, Indices, Mask
from cadsearch.data.rows import Rows
from cadsearch.metrics.ranking import Scores

CLEAR = "clear"
REVIEW = "review"


class Cause(StrEnum):
    """A cause for stopping a patient. Results count by these, and store their values."""

    WRONG_FILE = "wrong file"
    NO_CANDIDATE = "no candidate"
    EMPTY_RECORD = "empty record"  # the same, where a patient is usually one row
    IMAGE = "unusable image"
    MISSING = "missing or non-finite value"
    OUT_OF_RANGE = "out of range"
    UNKNOWN_LEVEL = "unknown level"
    UNFAMILIAR_GAP = "unfamiliar gap"
    TOO_FEW_ROWS = "too few rows"
    NO_HISTORY = "earlier visits are missing"
    BAD_HISTORY = "an earlier visit could not be judged"
    NO_SCORE = "non-finite score"


class Code(NamedTuple):
    """A number that seems to stand for a gap in a feature, and was not declared to."""

    feature: str
    value: str


@dataclass(frozen=True, eq=False)
class Screening(Scores):
    """A cohort's scores, with what the guard had to say. Its text may quote patients' values.

    Attributes:
        causes: Each patient's ``Cause``, or "". Exactly those with one are unscorable.
        reasons: The same in words, with any detail.
        doubts: Each patient's doubtful values in words, or "".
        features: For each patient and each of the ``names``, whether it has a doubtful value, or
            one that is missing where the model cannot do without it.
        is_doubted: For each row, whether it was stopped or has a doubtful value.
        probabilities: Each patient's risk, or NaN. None for a model that has no calibration.
        rows: The rows as they were scored, with doubtful values at their worst.
        objection: Why the file is wrong as a whole, which stops everyone.
        other_population: Why the threshold does not hold for this file, which clears nobody.
        lacks_history: Whether that is because it seems to lack earlier visits.
        codes: The likely cause of its values that are out of range.
        held_back: For each patient, why other requests forbid clearing them, or "".
    """

    causes: np.ndarray
    reasons: np.ndarray
    doubts: np.ndarray
    features: Mask
    names: tuple[str, ...]
    rows: Rows | None = None
    objection: str | None = None
    other_population: str | None = None
    lacks_history: bool = False
    is_doubted: Mask | None = None
    probabilities: Floats | None = None
    codes: tuple[Code, ...] = ()
    held_back: np.ndarray | None = None

    @classmethod
    def of_parts(cls, parts: Sequence[tuple[Mask, Self]], owners: Indices) -> Self:
        """One screening from those of the patients in each mask. ``owners`` has each row's."""
        patients = np.argsort(np.concatenate([np.flatnonzero(mask) for mask, _ in parts]))
        rows = np.argsort(np.concatenate([np.flatnonzero(mask[owners]) for mask, _ in parts]))
        joined: dict[str, Any] = {
            name: np.concatenate([getattr(part, name) for _, part in parts])[patients]
            for name in ("patients", "causes", "reasons", "doubts", "features", "probabilities")
            if getattr(parts[0][1], name) is not None
        }
        return cls(
            candidates=np.concatenate([part.candidates for _, part in parts])[rows],
            names=parts[0][1].names,
            objection=next((part.objection for _, part in parts if part.objection), None),
            **joined,
        )

    @cached_property
    def is_stopped(self) -> Mask:
        return np.asarray(self.causes != "")

    @cached_property
    def is_doubtful(self) -> Mask:
        """The patients who were scored in spite of doubtful values."""
        return np.asarray(self.doubts != "") & ~self.is_stopped

    @property
    def is_distrusted(self) -> bool:
        """Whether the file as a whole, or the requests before it, keep patients from clearance."""
        return bool(self.objection or self.other_population) or self.held_back is not None

    @property
    def is_unfamiliar(self) -> Mask:
        return are_unfamiliar(self.causes, self.doubts)

    def count_by_cause(self, among: Mask | slice = slice(None)) -> dict[str, int]:
        """How many of these patients were stopped for each cause."""
        counts = Counter(self.causes[among])
        return {str(cause): counts[cause] for cause in Cause if counts[cause]}

    def by_feature(self, patients: Mask) -> dict[str, int]:
        """How many of these patients each feature casts doubt on, most first."""
        counts = Counter(dict(zip(self.names, self.features[patients].sum(axis=0), strict=True)))
        return {name: int(count) for name, count in counts.most_common() if count}


class Stops:
    """The patients who are stopped so far. The first cause that is given for one stands.

    Attributes:
        causes, reasons: For each patient, as in a ``Screening``.
        patients: Whether each is stopped.
        rows: Whether each row has given cause to stop its patient.
    """

    def __init__(self, rows: Rows) -> None:
        self._owners = rows.patients
        self.causes = np.full(rows.count, "", object)
        self.reasons = np.full(rows.count, "", object)
        self.patients = np.zeros(rows.count, bool)
        self.rows = np.zeros(len(rows.patients), bool)

    def stop_patients(self, chosen: Mask, cause: Cause, detail: str = "") -> None:
        self._stop(chosen & ~self.patients, cause, detail)

    def stop_rows(
        self, chosen: Mask, cause: Cause | np.ndarray, detail: str | np.ndarray = ""
    ) -> None:
        """Stop the rows' patients.

        The cause and the detail may be arrays with one for each row. A patient is then given those
        of their first chosen row.
        """
        self.rows |= chosen
        for row in np.flatnonzero(chosen).tolist():
            if not self.patients[patient := self._owners[row]]:
                own_cause = cause if isinstance(cause, Cause) else Cause(cause[row])
                self._stop(patient, own_cause, detail if isinstance(detail, str) else detail[row])

    def _stop(self, patients: Mask | int, cause: Cause, detail: str) -> None:
        self.patients[patients] = True
        self.causes[patients] = cause
        self.reasons[patients] = f"{cause}: {detail}" if detail else str(cause)


def are_unfamiliar(causes: np.ndarray, doubts: np.ndarray) -> Mask:
    """The patients who are doubtful, or were stopped for values unlike the training rows'."""
    is_unfamiliar = (doubts != "") & (causes == "")
    for cause in (Cause.OUT_OF_RANGE, Cause.UNKNOWN_LEVEL, Cause.UNFAMILIAR_GAP):
        is_unfamiliar |= causes == cause
    return np.asarray(is_unfamiliar)
