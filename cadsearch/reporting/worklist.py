"""A day's decisions as one page, for whoever does the reviewing. It holds patients' data."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import pandas as pd

from cadsearch.data.outputs import DECISION_COLUMNS
from cadsearch.metrics.threshold import CLEARS_NOBODY, Threshold
from cadsearch.reporting import sentences
from cadsearch.reporting.page import rendered
from cadsearch.screening.explanation import Explanation
from cadsearch.screening.screener import CLEAR

MOST_PICTURED = 1000  # patients, at some 25 kB each
_PER_BATCH = 200  # a browser lays out only the batches that are open, and still searches them all


@dataclass(frozen=True)
class Entry:
    """One patient in a worklist."""

    patient: str
    score: float
    reason: str
    explanation: Explanation
    visit: str = ""


@dataclass(frozen=True)
class Worklist:
    """The patients of one prediction, grouped by what happens to them.

    ``scored`` and ``unscored`` are to be reviewed. The highest scores come first.
    """

    scored: list[Entry]
    unscored: list[Entry]
    cleared: list[Entry]

    @classmethod
    def of(cls, decisions: pd.DataFrame, explanations: Mapping[int, Explanation]) -> "Worklist":
        worklist = cls([], [], [])
        ordered = decisions.sort_values("score", ascending=False, kind="stable")
        columns = ordered.reindex(columns=[*DECISION_COLUMNS, "visit"], fill_value="")
        for place, patient, score, decision, reason, visit in columns.itertuples():
            to_review = worklist.scored if math.isfinite(score) else worklist.unscored
            group = worklist.cleared if decision == CLEAR else to_review
            group.append(Entry(patient, score, reason, explanations[place], visit))
        return worklist

    @property
    def pictured(self) -> list[Entry]:
        return [*self.scored, *self.unscored][:MOST_PICTURED]

    def html(
        self,
        data: str,
        model_uri: str,
        threshold: Threshold,
        warnings: Sequence[str],
        views: Mapping[str, Sequence[object]],
    ) -> str:
        """The worklist as a page.

        ``views`` has the marked images of each patient who is pictured.
        """
        is_cut_short = views and len(self.scored) + len(self.unscored) > MOST_PICTURED
        limit = f"Only the first {MOST_PICTURED:,} patients to review are shown with their images."
        cut = "none" if threshold.value == CLEARS_NOBODY else f"{threshold.value:.4g}"
        return rendered(
            "worklist.html",
            data=data,
            model_uri=model_uri,
            threshold=cut,
            promise=sentences.promise(threshold),
            warnings=[*warnings, *[limit] * bool(is_cut_short)],
            groups={"review": self.scored, "unscored": self.unscored, "clear": self.cleared},
            views=views,
            per_batch=_PER_BATCH,
        )
