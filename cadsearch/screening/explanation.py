"""Why this patient: the row that decided, and the features that weighed most in it."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from cadsearch.arrays import Floats, Indices
from cadsearch.data.cohort import FEATURES, Cohort
from cadsearch.data.outputs import EXPLANATION_COLUMNS
from cadsearch.data.parsing.roles import IMAGE_ID, ROI_XYWH
from cadsearch.metrics.scores import UNSCORABLE
from cadsearch.screening.attribution import Part, contexts_of, parts_of, row_scores, weights
from cadsearch.screening.guard.stops import Screening
from cadsearch.screening.scorer import Scorer

_MOST_ROWS = _MOST_FEATURES = 3
_NEGLIGIBLE = 1e-6


@dataclass(frozen=True)
class Place:
    """A row of the input, counted from 1 without the header, and where its region lies."""

    row: int
    image_id: str | None
    roi_xywh: str | None


@dataclass(frozen=True)
class Influence:
    feature: str
    weight: float

    def __str__(self) -> str:
        return f"{self.feature} ({self.weight:+.2g})"


@dataclass(frozen=True)
class Explanation:
    """``places`` are the highest-scoring rows, or those that the guard stopped. The first decided.

    There are none where no row stands out, as under a model of whole patients.
    """

    places: list[Place]
    influences: list[Influence]


def explanations_of(scorer: Scorer, cohort: Cohort, screening: Screening) -> dict[str, Explanation]:
    """By patient id. Those who went to review unscored have a reason, and no influences."""
    rows, parts = scorer.rows_of(cohort), parts_of(scorer)
    is_scored = screening.patients != UNSCORABLE
    scores = row_scores(scorer.model, rows)
    scores = np.where(is_scored[rows.patients], scores, screening.candidates)
    # A cohort's rows are in an order that its file's order cannot change, so ties fall alike.
    order = np.lexsort((-scores, rows.patients))
    ranked = np.split(order, np.cumsum(rows.per_patient())[:-1])
    firsts = np.array([ranked[patient][0] for patient in np.flatnonzero(is_scored)], np.intp)
    weighed = iter(weights(scorer.model, rows, firsts, parts))
    is_of_rows = contexts_of(scorer.model) != {"summary"}
    words, explanations = _Words(cohort), {}
    for patient, own, has_score in zip(cohort.patient_ids, ranked, is_scored, strict=True):
        if has_score:
            telling = own[: _MOST_ROWS if is_of_rows or len(own) == 1 else 0]
            influences = words.influences(parts, next(weighed), telling)
        else:
            is_to_blame = (scores[own] == UNSCORABLE) & (screening.objection is None)
            telling, influences = own[is_to_blame][:_MOST_ROWS], []
        explanations[patient] = Explanation([words.place(row) for row in telling], influences)
    return explanations


def with_explanations(decisions: pd.DataFrame, by_id: dict[str, Explanation]) -> pd.DataFrame:
    """The columns on images are there only if the cohort names any."""
    records = [
        (*_cells(by_id[patient].places), "; ".join(map(str, by_id[patient].influences)) or None)
        for patient in decisions["patient_id"]
    ]
    added = pd.DataFrame(records, decisions.index, EXPLANATION_COLUMNS, dtype=object)
    added = added.astype(dict.fromkeys(EXPLANATION_COLUMNS, "string") | {"row": "Int64"})
    unused = [name for name in (IMAGE_ID, ROI_XYWH) if added[name].isna().all()]
    return decisions.join(added.drop(columns=unused))


def _cells(places: list[Place]) -> tuple[object, object, object]:
    return (places[0].row, places[0].image_id, places[0].roi_xywh) if places else (None,) * 3


class _Words:
    """A cohort's rows and values, as its file gave them."""

    def __init__(self, cohort: Cohort) -> None:
        self._values = cohort.views[FEATURES]
        self._levels = {category.name: category.level_of_code for category in cohort.categories}
        self._lines = cohort.candidates["row"].to_numpy()
        texts = cohort.candidates.reindex(columns=[IMAGE_ID, ROI_XYWH])
        self._texts = texts.astype(object).where(texts.notna(), None).to_numpy()

    def place(self, row: int) -> Place:
        return Place(int(self._lines[row]) + 1, *self._texts[row])

    def influences(self, parts: list[Part], weighed: Floats, rows: Indices) -> list[Influence]:
        heaviest = np.argsort(-np.abs(weighed), kind="stable")[:_MOST_FEATURES]
        return [
            Influence(self._feature(parts[number], rows), float(weighed[number]))
            for number in heaviest
            if abs(weighed[number]) > _NEGLIGIBLE
        ]

    def _feature(self, part: Part, rows: Indices) -> str:
        if not len(rows) or len(part.columns) > 1:
            return part.name
        value = float(self._values[rows[0], part.columns[0]])
        if np.isnan(value):
            return f"{part.name} missing"
        if part.name in self._levels:
            return f"{part.name} = {self._levels[part.name][value]}"
        return f"{part.name} = {value:.0f}" if abs(value) >= 1000 else f"{part.name} = {value:.4g}"
