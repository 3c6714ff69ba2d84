"""Why a patient got their score: the rows and the features that told most."""

import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from cadsearch.arrays import Floats, Indices, Mask
from cadsearch.data.cohort import FEATURES, Cohort
from cadsearch.data.roles import IMAGE_ID, ROI_XYWH
from cadsearch.data.rows import Rows
from cadsearch.data.writing import EXPLANATION_COLUMNS
from cadsearch.metrics.ranking import UNSCORABLE
from cadsearch.screening.influence import FeatureGroup, falls, feature_groups, weights
from cadsearch.screening.pipeline import Model
from cadsearch.screening.screener import Screener, contexts_of
from cadsearch.screening.stops import Screening

_MOST_ROWS = 3
_MOST_FEATURES = 3
_NEGLIGIBLE = 1e-6


class RowLocation(NamedTuple):
    """A row of the input, counted from 1 without the header, and where its region lies."""

    row: int
    image_id: str | None
    roi_xywh: str | None
    is_doubtful: bool = False


class Influence(NamedTuple):
    """A feature, and how much it raised or lowered a score."""

    feature: str
    weight: float

    def __str__(self) -> str:
        return f"{self.feature} ({self.weight:+.2g})"


class Explanation(NamedTuple):
    """The rows and the features that account for one patient's score.

    ``places`` are the highest-scoring rows, or those that the guard stopped. Under a model of whole
    patients they are the regions without which the score falls most, and other rows have none.
    ``images`` are all of the patient's.
    """

    places: list[RowLocation]
    influences: list[Influence]
    images: list[str]


def explanations_of(
    screener: Screener, cohort: Cohort, screening: Screening, wanted: Mask | bool = True
) -> dict[int, Explanation]:
    """Each wanted patient's explanation, by their place in the cohort.

    Those who went to review unscored have a reason, and no influences.
    """
    rows = screening.rows or screener.rows_of(cohort)
    is_wanted = np.broadcast_to(wanted, rows.count)
    is_weighed = (is_wanted & (screening.patients != UNSCORABLE))[rows.patients]
    scores, can_tell = _how_telling(screener.model, cohort, rows, screening.candidates, is_weighed)
    is_to_blame = is_wanted[rows.patients] & (scores == UNSCORABLE) & (screening.objection is None)

    # A cohort's rows are in an order that its file's order cannot change, so ties fall alike.
    order = np.lexsort((-scores, rows.patients))
    owners = rows.patients[order]
    ranks = np.arange(len(order)) - np.searchsorted(owners, owners)
    firsts = order[(ranks == 0) & is_weighed[order]]
    telling = order[(ranks < _MOST_ROWS) & (can_tell | is_to_blame)[order]]

    found = {patient: Explanation([], [], []) for patient in np.flatnonzero(is_wanted).tolist()}
    for patient, place in _places(cohort, screening, telling):
        found[patient].places.append(place)
    groups = feature_groups(screener)
    weighed = weights(screener.model, rows, firsts, groups)
    for patient, influence in _heaviest(cohort, groups, weighed, firsts, can_tell):
        found[patient].influences.append(influence)
    if IMAGE_ID in cohort.candidates:
        named = cohort.candidates.loc[is_wanted[rows.patients], ["patient", IMAGE_ID]].dropna()
        for patient, image in sorted(named.drop_duplicates().itertuples(index=False)):
            found[patient].images.append(image)
    return found


def _how_telling(
    model: Model, cohort: Cohort, rows: Rows, scores: Floats, is_weighed: Mask
) -> tuple[Floats, Mask]:
    """What a patient's rows are ranked by, and which of the weighed ones can be pointed to."""
    if contexts_of(model) != {"summary"} or not is_weighed.any():
        return scores, is_weighed
    if IMAGE_ID not in cohort.candidates:
        return scores, is_weighed & (rows.per_patient() == 1)[rows.patients]
    scores = scores.copy()
    scores[is_weighed] = falls(model, rows.select(is_weighed))
    return scores, is_weighed


def _places(
    cohort: Cohort, screening: Screening, rows: Indices
) -> Iterator[tuple[int, RowLocation]]:
    """Each row's patient and location."""
    chosen = cohort.candidates.iloc[rows]
    texts = chosen.reindex(columns=[IMAGE_ID, ROI_XYWH])
    images, regions = texts.astype(object).where(texts.notna(), None).to_numpy().T
    is_doubtful = np.zeros(len(rows), bool)
    if screening.is_doubted is not None:
        is_doubtful = screening.is_doubted[rows]
    places = map(RowLocation, chosen["row"] + 1, images, regions, is_doubtful.tolist())
    return zip(chosen["patient"], places, strict=True)


def _heaviest(
    cohort: Cohort, groups: list[FeatureGroup], weighed: Floats, rows: Indices, can_tell: Mask
) -> Iterator[tuple[int, Influence]]:
    """The features that weigh most in each row, with its patient, and its values if it can tell."""
    heaviest = np.argsort(-np.abs(weighed), axis=1, kind="stable")[:, :_MOST_FEATURES]
    places, ranks = np.nonzero(np.abs(np.take_along_axis(weighed, heaviest, 1)) > _NEGLIGIBLE)
    numbers = heaviest[places, ranks]
    rows = rows[places]
    words = np.array([group.name for group in groups], object)[numbers]
    levels = {category.name: category.level_of_code for category in cohort.categories}
    for number in np.unique(numbers):
        name, columns, _ = groups[number]
        if len(columns) == 1:
            own = (numbers == number) & can_tell[rows]
            values = cohort.views[FEATURES][rows[own], columns[0]].tolist()
            words[own] = [_with_value(name, value, levels.get(name)) for value in values]
    influences = map(Influence, words, weighed[places, numbers].tolist())
    return zip(cohort.candidate_patients[rows].tolist(), influences, strict=True)


def _with_value(name: str, value: float, levels: Mapping[float, str] | None) -> str:
    if math.isnan(value):
        return f"{name} missing"
    if levels:
        return f"{name} = {levels[value]}"
    return f"{name} = {value:.0f}" if abs(value) >= 1000 else f"{name} = {value:.4g}"


def with_explanations(decisions: pd.DataFrame, why: dict[int, Explanation]) -> pd.DataFrame:
    """The decisions, with columns that explain each one.

    The columns on images are there only if the cohort names any.
    """
    records = [
        (*_cells(why[patient].places), "; ".join(map(str, why[patient].influences)) or None)
        for patient in decisions.index
    ]
    added = pd.DataFrame(records, decisions.index, EXPLANATION_COLUMNS, dtype=object)
    added = added.astype(dict.fromkeys(EXPLANATION_COLUMNS, "string") | {"row": "Int64"})
    unused = [name for name in (IMAGE_ID, ROI_XYWH) if added[name].isna().all()]
    return decisions.join(added.drop(columns=unused))


def _cells(places: list[RowLocation]) -> tuple[object, object, object]:
    if not places:
        return None, None, None
    return places[0].row, places[0].image_id, places[0].roi_xywh
