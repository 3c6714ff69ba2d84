"""A day's decisions as one page, for whoever does the reviewing. It holds patients' data."""

import base64
import hashlib
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from importlib.resources import files
from itertools import repeat
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from cadsearch.arrays import Indices, Mask
from cadsearch.data.roles import PATIENT_ID
from cadsearch.data.writing import AUDIT
from cadsearch.metrics.threshold import CLEARS_NOBODY, Threshold
from cadsearch.reporting import sentences
from cadsearch.reporting.html import now, rendered
from cadsearch.screening.explanation import Explanation
from cadsearch.screening.stops import CLEAR, REVIEW

MOST_PICTURED = 1000  # patients, at some 25 kB each
_PER_BATCH = 200  # a browser lays out only the batches that are in sight
_MOST_BARS = 48  # in a trend
_TALLEST = 12  # of a bar, in pixels
_TITLES = {
    "new": "Newly flagged",
    REVIEW: "To review",
    "audit": "Clear, but drawn for the audit",
    "earlier": "Clear now, but flagged earlier",
    CLEAR: "Clear",
}


@dataclass(frozen=True)
class Trend:
    """A patient's visits so far.

    Attributes:
        last_flagged: The name of the latest visit that went to review, or "".
        is_new: Whether the latest visit went to review, and no visit just before it did.
        bars: For each decision, an SVG path with a bar for each of the latest visits that got it.
    """

    visits: int
    flagged: int
    last_flagged: str
    is_new: bool
    bars: Mapping[str, str]

    @classmethod
    def of(cls, names: np.ndarray, is_flagged: Mask, heights: Indices) -> Self:
        bars = {REVIEW: "", CLEAR: ""}
        for place, visit in enumerate(range(len(names))[::-1][:_MOST_BARS]):
            decision = REVIEW if is_flagged[visit] else CLEAR
            bars[decision] += f"M{_MOST_BARS - place} 0V{-heights[visit]}"
        return cls(
            visits=len(names),
            flagged=int(is_flagged.sum()),
            last_flagged=names[is_flagged][-1] if is_flagged.any() else "",
            is_new=is_flagged[-1] and not is_flagged[-2:-1].any(),
            bars=bars,
        )


class Entry(NamedTuple):
    """One patient in a worklist, at their latest visit if they have several."""

    patient_id: str
    score: float
    decision: str
    reason: str
    threshold: float
    explanation: Explanation
    trend: Trend | None
    visit: str = ""
    probability: float = math.nan
    group: str = ""
    threshold_risk: float = math.nan
    audit: bool = False

    @property
    def is_scored(self) -> bool:
        return math.isfinite(self.score)

    @property
    def risk(self) -> str:
        return _per_cent(self.probability)

    @property
    def own_threshold(self) -> str:
        """Their group's threshold in words, with the risk at which it lies."""
        if self.threshold == CLEARS_NOBODY:
            return "no threshold"
        words = f"threshold {self.threshold:.4g}"
        return f"{words}, at a risk of {_per_cent(self.threshold_risk)}" if self.risk else words

    @property
    def section(self) -> str:
        if self.decision == REVIEW:
            return "new" if self.trend and self.trend.is_new else REVIEW
        if self.audit:
            return "audit"
        return "earlier" if self.trend and self.trend.flagged else CLEAR


@dataclass(frozen=True)
class Worklist:
    """The patients of one prediction, highest score first. Those without one come before all."""

    entries: list[Entry]

    @classmethod
    def of(cls, decisions: pd.DataFrame, explanations: Mapping[int, Explanation]) -> Self:
        """The worklist of every visit's decision and threshold, in the cohort's order."""
        trends = _trends(decisions) if "visit" in decisions else {}
        latest = decisions.drop_duplicates(PATIENT_ID, keep="last")
        if AUDIT in decisions:  # whoever is flagged now may have earlier visits to verify
            latest = latest.assign(audit=decisions.groupby(PATIENT_ID)[AUDIT].transform("any"))
        ordered = latest.sort_values("score", ascending=False, kind="stable")
        cells: dict[Any, Iterable[Any]] = {
            **{name: repeat(value) for name, value in Entry._field_defaults.items()},
            **{name: ordered[name].tolist() for name in ordered.filter(Entry._fields)},
            "explanation": map(explanations.__getitem__, ordered.index),
            "trend": map(trends.get, ordered[PATIENT_ID].tolist()),
        }
        return cls(list(map(Entry, *(cells[name] for name in Entry._fields))))

    @cached_property
    def sections(self) -> dict[str, list[Entry]]:
        """The patients of each section that has any, in the page's order."""
        found: dict[str, list[Entry]] = {key: [] for key in _TITLES}
        for entry in self.entries:
            found[entry.section].append(entry)
        return {key: entries for key, entries in found.items() if entries}

    @property
    def to_examine(self) -> list[Entry]:
        return [entry for key in ("new", REVIEW, "audit") for entry in self.sections.get(key, [])]

    @property
    def pictured(self) -> list[Entry]:
        return self.to_examine[:MOST_PICTURED]

    def html(
        self,
        data: str,
        model_uri: str,
        threshold: Threshold,
        alarms: Sequence[str],
        warnings: Sequence[str],
        views: Mapping[str, Sequence[object]],
    ) -> str:
        """The worklist as a page. ``views`` has the marked images of those who are pictured."""
        if views and len(self.to_examine) > MOST_PICTURED:
            limit = (
                f"Only the first {MOST_PICTURED:,} patients to review are shown with their images."
            )
            warnings = [*warnings, limit]
        has_visits = any(entry.trend for entry in self.entries)
        script = files(__package__).joinpath("worklist.js").read_text()
        return rendered(
            "worklist.html",
            data=data,
            model_uri=model_uri,
            written=now(),
            threshold=sentences.threshold_value(threshold),
            promise=sentences.promise(threshold),
            alarms=alarms,
            warnings=warnings,
            group_column=threshold.column,
            sections=self.sections,
            titles=_TITLES | {REVIEW: "Still flagged"} if has_visits else _TITLES,
            has_visits=has_visits,
            most_bars=_MOST_BARS,
            tallest=_TALLEST,
            views=views,
            per_batch=_PER_BATCH,
            script=script,
            script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        )


def _trends(decisions: pd.DataFrame) -> dict[str, Trend]:
    """Each patient's trend. A bar shows the score less the threshold, on one scale for all."""
    margins = (decisions["score"] - decisions["threshold"]).to_numpy()
    sizes = np.abs(margins[np.isfinite(margins)])
    scale = np.quantile(sizes, 0.95) if len(sizes) else 0
    lengths = np.clip(_TALLEST * np.abs(margins) / (scale or 1), 2, _TALLEST)
    heights = np.copysign(lengths, margins).round().astype(np.intp)
    names = decisions["visit"].to_numpy()
    is_flagged = (decisions["decision"] == REVIEW).to_numpy()
    return {
        str(patient): Trend.of(names[own], is_flagged[own], heights[own])
        for patient, own in decisions.groupby(PATIENT_ID).indices.items()
    }


def _per_cent(share: float) -> str:
    """A probability in per cent, which is never rounded to nothing or to certainty."""
    if not math.isfinite(share):
        return ""
    if share < 0.001:
        return "under 0.1%"
    if share > 0.99:
        return "over 99%"
    return f"{share:.1%}" if share < 0.1 else f"{share:.0%}"
