"""How far a feature or a row moves a model's score.

A feature's weight is the score, less the score that the row gets when all of its patient's rows
have that feature's training mean. For a category it is less the mean score over the common levels.
That depends on no other patient. Linear models and trees give exactly that from their formulas, in
one pass. Any other model is scored again for each feature.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

import numpy as np

from cadsearch.arrays import Floats, Indices, Matrix
from cadsearch.data.cohort import EMBEDDING_PREFIX, FEATURES
from cadsearch.data.rows import Rows
from cadsearch.data.visits import Visits
from cadsearch.metrics.ranking import Scores
from cadsearch.models.base import StandIns
from cadsearch.screening.pipeline import Model, Pipeline
from cadsearch.screening.preprocessor import Preprocessor
from cadsearch.screening.screener import Screener, contexts_of
from cadsearch.screening.stops import Screening
from cadsearch.screening.variants import scores_of_variants
from cadsearch.spec.methods import HISTORY

_MOST_LEVELS = 12
_SCORES_AT_ONCE = 1 << 19
_NO_PATIENTS = np.empty(0)  # their scores, where only those of rows are wanted

# Of what a model leans on
_MOST_SHUFFLED = 500  # features
_MOST_SHOWN = 15
_ROWS_TO_SCORE = 40_000  # for all the features together
_FEWEST_PATIENTS = 30
_MOST_PATIENTS = 500


class FeatureGroup(NamedTuple):
    """One feature, or all of a backbone's, which an explanation weighs as a whole.

    ``usual`` has each set of values that stands in for it.
    """

    name: str
    columns: Indices
    usual: Matrix


def feature_groups(screener: Screener) -> list[FeatureGroup]:
    """The model's features, grouped for explanations.

    There are none for a model of pixels, where one column means nothing.
    """
    names = screener.roles.names
    means = screener.scaler.mean.astype(np.float32)
    encoder = screener.model.pipelines()[0].preprocessor
    groups = []
    block = []
    for column, name in enumerate(names):
        if name.startswith(EMBEDDING_PREFIX):
            block.append(column)
        elif name in screener.roles.categorical:
            codes = encoder.level_codes[encoder.level_columns == column]
            common = codes[np.isfinite(codes)][:_MOST_LEVELS].astype(np.float32)
            groups.append(FeatureGroup(name, np.array([column]), common[:, np.newaxis]))
        else:
            groups.append(FeatureGroup(name, np.array([column]), means[np.newaxis, [column]]))
    if block:
        columns = np.array(block, np.intp)
        groups.append(FeatureGroup(f"{EMBEDDING_PREFIX}*", columns, means[np.newaxis, block]))
    return groups


def weights(model: Model, rows: Rows, chosen: Indices, groups: list[FeatureGroup]) -> Floats:
    """The weight of each feature group in each chosen row, positive where it raised the score."""
    found = np.zeros((len(chosen), len(groups)))
    if not found.size:
        return found
    has_formulas = all(each.learner.formula is not None for each in model.pipelines())
    scores_with = _from_formulas if has_formulas else _by_scoring_again
    owners = _seen_together(model, rows)
    bounds = _bounds(groups)
    size = _SCORES_AT_ONCE // (bounds[-1] + 1) + 1
    for start in range(0, len(chosen), size):
        own = chosen[start : start + size]
        needed = np.flatnonzero(np.isin(owners, owners[own], kind="table"))
        scores = scores_with(model, rows.select(needed), np.searchsorted(needed, own), groups)
        for number in np.flatnonzero(np.diff(bounds)):
            others = scores[:, bounds[number] : bounds[number + 1]]
            found[start : start + size, number] = scores[:, -1] - others.mean(axis=1)
    return np.where(np.isfinite(found), found, 0.0)


def _seen_together(model: Model, rows: Rows) -> Indices:
    """A number for each row, which it shares with all that its score can depend on."""
    contexts = contexts_of(model)
    if contexts == {"none"}:
        return np.arange(len(rows.values))
    return (rows.by_person if HISTORY in contexts else rows).patients


def _bounds(groups: list[FeatureGroup]) -> Indices:
    return np.cumsum([0, *(len(group.usual) for group in groups)])


def _by_scoring_again(
    model: Model, rows: Rows, chosen: Indices, groups: list[FeatureGroup]
) -> Floats:
    """For each chosen row, its score with each stand-in, and last its own."""
    variants = (_with_values(rows, group, usual) for group in groups for usual in group.usual)
    results = scores_of_variants(model.score, rows, chain(variants, [rows.values]))
    return np.column_stack([each.candidates[chosen] for each in results])


def _with_values(rows: Rows, group: FeatureGroup, own: Matrix) -> Matrix:
    """All the rows, with other values in one group's columns."""
    values = rows.values.copy()
    values[:, group.columns] = own
    return values


def _from_formulas(model: Model, rows: Rows, chosen: Indices, groups: list[FeatureGroup]) -> Floats:
    """The scores of ``_by_scoring_again``, from one pass through each learner."""
    features = np.empty(rows.values.shape[1], np.intp)
    for number, group in enumerate(groups):
        features[group.columns] = number
    visits = rows.visits.earlier[rows.patients[chosen]]
    visit_count = visits.max() + 1
    usual = _usual_patients(rows, groups, visit_count)

    def scorer(pipelines: Sequence[Pipeline]) -> Iterator[Scores]:
        first = pipelines[0]
        assert isinstance(first.preprocessor, Preprocessor)
        encoded = first.encode(rows)
        scorable = encoded.scorable()
        places = np.cumsum(encoded.is_scorable)[chosen] - 1
        own = first.context.rows(scorable)[first.context.origins(scorable.patients)[places]]
        by_choice = first.context.rows(first.encode(usual)).reshape(-1, visit_count, own.shape[1])
        sources = features[first.preprocessor.sources[first.context.sources(encoded)]]
        stand_ins = StandIns(by_choice.swapaxes(0, 1).copy(), visits, sources, _bounds(groups))
        for pipeline in pipelines:
            formula = pipeline.learner.formula
            assert formula is not None
            yield Scores(formula.scores_with(own, stand_ins), _NO_PATIENTS)

    return model.blend(scorer).candidates


def _usual_patients(rows: Rows, groups: list[FeatureGroup], visit_count: int) -> Rows:
    """Patients of whom the k-th has every feature's k-th stand-in, at each of so many visits.

    Each column that a learner sees comes from one feature, so these hold all the variants' values.
    """
    choices = max(1, *(len(group.usual) for group in groups))
    values = np.full((choices, rows.values.shape[1]), np.nan, np.float32)
    for group in groups:
        values[: len(group.usual), group.columns] = group.usual
    persons = np.repeat(np.arange(choices), visit_count)
    patients = np.arange(len(persons))
    return replace(
        rows,
        values=values[persons],
        patients=patients,
        count=len(persons),
        schedule=Visits(persons),
    )


def falls(model: Model, rows: Rows) -> Floats:
    """For each row, how much lower a model of summaries scores its patient without it."""
    can_go = rows.per_patient()[rows.patients] > 1

    def scorer(pipelines: Sequence[Pipeline]) -> Iterator[Scores]:
        context = pipelines[0].context
        encoded = pipelines[0].encode(rows)
        whole = context.rows(encoded)
        summaries = np.vstack([whole, context.without_each(encoded)[can_go]])
        owners = context.origins(rows.patients)[can_go]
        for pipeline in pipelines:
            scores = pipeline.learner.scores(summaries, None)
            yield Scores(np.c_[scores[owners], scores[len(whole) :]], _NO_PATIENTS)

    with_it, without = model.blend(scorer).candidates.T
    found = np.zeros(len(rows.values))
    found[can_go] = with_it - without
    return np.where(np.isfinite(found), found, 0.0)


def leans_on(screener: Screener, rows: Rows, screening: Screening) -> dict[str, float]:
    """The features that move patients' scores most, each with its share of all such movement.

    A feature's movement is the mean change in score when its values are shuffled among a sample
    of the patients. No label is used. A model of images or pixels has no such features.
    """
    groups = feature_groups(screener) if screener.view == FEATURES else []
    is_plain = ~rows.visits.ever(screening.is_stopped | screening.is_doubtful)
    persons = np.unique(rows.visits.persons[is_plain])
    if not 0 < len(groups) <= _MOST_SHUFFLED or len(persons) < _FEWEST_PATIENTS:
        return {}
    rows_for_one = len(groups) * len(rows.values) / rows.by_person.count
    random = np.random.default_rng(0)
    count = int(np.clip(_ROWS_TO_SCORE / rows_for_one, _FEWEST_PATIENTS, _MOST_PATIENTS))
    is_drawn = np.isin(rows.visits.persons, random.permutation(persons)[:count])
    rows = rows.select(np.flatnonzero(is_drawn[rows.patients]))
    scores = screener.model.score(rows).patients[is_drawn]
    movements = {}
    others = random.permutation(rows.values)
    variants = (_with_values(rows, group, others[:, group.columns]) for group in groups)
    results = scores_of_variants(screener.model.score, rows, variants)
    for group, shuffled in zip(groups, results, strict=True):
        change = np.abs(scores - shuffled.patients[is_drawn])
        movements[group.name] = float(np.sum(change, where=np.isfinite(change)))
    total = sum(movements.values())
    heaviest = sorted(movements, key=lambda x: -movements[x])
    shares = {name: round(movements[name] / (total or 1), 3) for name in heaviest[:_MOST_SHOWN]}
    return {name: share for name, share in shares.items() if share}
