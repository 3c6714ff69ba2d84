"""A model as an equation in its features' own units, where one gives its scores exactly.

A linear learner's score is a sum over the features, and so is a weighted mean of such learners.
That leaves three ways to have no equation:

- A context mixes a patient's rows.
- A patient has several rows and the model several pipelines: a mean of maxima is no maximum.
- ``logistic`` compresses each number about its training mean, which differs from fold to fold.
  Only a refit has one curve for each number. The folds' means, side by side, would also tell of
  the few patients by whom they differ.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cadsearch.arrays import Floats, Indices, Matrix
from cadsearch.data.cohort import FEATURES, Cohort, persons_by_level
from cadsearch.data.groups import FEWEST_PATIENTS
from cadsearch.data.parsing.values import is_date_or_free_text
from cadsearch.data.rows import Rows
from cadsearch.evaluation.characteristics import varies_widely
from cadsearch.evaluation.records import Equation, Pooling, Term, TermKind
from cadsearch.models.linear.algebra import Linear, compressed
from cadsearch.models.patient_steps import SoftPooling, TopKPooling
from cadsearch.screening.pipeline import LOG_ODDS, Ensemble, Model, Pipeline
from cadsearch.screening.preprocessor import Preprocessor
from cadsearch.screening.screener import Screener, contexts_of

MOST_FEATURES = 200

_DIGITS = 6


@dataclass(frozen=True)
class _Summand:
    """One pipeline's part in a score. ``weight`` is in its formula already."""

    pipeline: Pipeline
    preprocessor: Preprocessor
    weight: float
    formula: Linear

    def points(self, column: int, values: Floats, width: int) -> Floats:
        """What each of these values of one feature adds to the score."""
        rows = np.full((len(values), width), np.nan, np.float32)
        rows[:, column] = values
        own = self.preprocessor.sources == column
        encoded = self.preprocessor.for_training(rows, keep_gaps=False)[:, own]
        return compressed(encoded, self.formula.linear_within) @ self.formula.coefficients[own]


class _Feature(NamedTuple):
    """A feature's terms, what it adds to the intercept, and whether they cover all its values."""

    terms: list[Term]
    constant: float
    is_complete: bool


def equation_of(screener: Screener, training: Cohort) -> Equation | None:
    """The model's equation, or None if it has no exact one.

    It has a term only for what many of the ``training`` patients share.
    """
    if screener.view != FEATURES:
        return None
    rows = screener.rows_of(training)
    summands = _summands(screener.model)
    has_several_rows = rows.per_patient().max() > 1
    if not summands or rows.is_embedding.any() or len(rows.names) > MOST_FEATURES:
        return None
    if has_several_rows and (len(summands) > 1 or summands[0].weight <= 0):
        return None
    used = np.unique(np.concatenate([each.preprocessor.sources for each in summands]))
    features = [_feature(summands, rows, column) for column in used.tolist()]
    if not all(each.terms for each in features):
        return None
    intercept = sum(each.formula.intercept for each in summands)
    intercept += sum(each.constant for each in features)
    equation = Equation(
        intercept=round(intercept, _DIGITS),
        terms=[term for each in features for term in each.terms],
        is_complete=all(each.is_complete for each in features),
        pooling=_pooling(summands[0]) if has_several_rows else None,
    )
    return with_probabilities(equation, screener)


def with_probabilities(equation: Equation | None, screener: Screener) -> Equation | None:
    """The equation with the screener's present map from scores to log odds."""
    scale = screener.calibration
    if equation is None or scale is None:
        return equation
    log_odds = _significant(scale.slope), round(scale.intercept, _DIGITS)
    return Equation.extending(equation, log_odds=log_odds)


def _summands(model: Model) -> list[_Summand]:
    """The model's pipelines, or none unless all of them are linear."""
    if isinstance(model, Pipeline):
        model = Ensemble((model,), (LOG_ODDS,), (1.0,))
    if not isinstance(model, Ensemble) or contexts_of(model) != {"none"}:
        return []
    summands = []
    for pipeline, scale, share in zip(model.members, model.scales, model.weights, strict=True):
        formula = pipeline.learner.formula
        if not (isinstance(formula, Linear) and isinstance(pipeline.preprocessor, Preprocessor)):
            return []
        weight = share * scale.slope
        weighted = formula._replace(
            coefficients=weight * formula.coefficients,
            intercept=float(weight * formula.intercept + share * scale.intercept),
        )
        summands.append(_Summand(pipeline, pipeline.preprocessor, weight, weighted))
    return summands


def _feature(summands: Sequence[_Summand], rows: Rows, column: int) -> _Feature:
    """A feature's terms. It has none if it cannot be written down."""
    values = rows.values[:, column]
    persons = rows.by_person.patients
    if rows.is_categorical[column] or not _is_measurement(values, persons):
        feature = _by_level(summands, rows, column)
    else:
        feature = _by_amount(summands, rows.names[column], column)
        if not feature.terms:
            return feature
    has_usual_gaps = np.count_nonzero(np.bincount(persons[np.isnan(values)])) >= FEWEST_PATIENTS
    if not (has_usual_gaps and summands[0].preprocessor.learns_gaps):
        return feature
    [points] = _points(summands, rows, column, np.array([np.nan]))
    gap = Term(
        feature=rows.names[column],
        kind=TermKind.GAP,
        coefficient=round(points - feature.constant, _DIGITS),
    )
    return feature._replace(terms=[*feature.terms, gap])


def _is_measurement(values: Matrix, persons: Indices) -> bool:
    """Whether a number takes a slope. One of two values reads better as two levels."""
    return len(np.unique(values[np.isfinite(values)])) > 2 and varies_widely(values, persons)


def _by_level(summands: Sequence[_Summand], rows: Rows, column: int) -> _Feature:
    """A term for each value that many patients share. The commonest is the reference."""
    name = rows.names[column]
    values = rows.values[:, column]
    codes, sizes = persons_by_level(values, rows.by_person.patients)
    spellings = next((each.level_of_code for each in rows.categories if each.name == name), None)
    levels = {}
    for place in np.argsort(-sizes, kind="stable"):
        code = codes[place]
        level = spellings[code] if spellings else str(np.float32(code)).removesuffix(".0")
        if sizes[place] >= FEWEST_PATIENTS and not is_date_or_free_text(level):
            levels[level] = code
    if not levels:
        return _Feature([], 0.0, is_complete=False)
    points = _points(summands, rows, column, np.array(list(levels.values())))
    terms = [
        Term(feature=name, kind=TermKind.LEVEL, level=level, coefficient=round(own, _DIGITS))
        for level, own in zip(levels, points - points[0], strict=True)
    ]
    return _Feature(terms, points[0], is_complete=len(levels) == len(codes))


def _by_amount(summands: Sequence[_Summand], name: str, column: int) -> _Feature:
    """A number's slope, or its one curve, or both."""
    slopes = list[tuple[float, float]]()
    curves = dict[tuple[float, float], float]()
    for each in summands:
        for place in np.flatnonzero(each.preprocessor.numeric == column):
            mean = float(each.preprocessor.mean[place])
            deviation = float(each.preprocessor.deviation[place]) or 1.0
            slope = float(each.formula.coefficients[place]) / deviation
            if each.formula.linear_within:
                curve = mean, each.formula.linear_within * deviation
                curves[curve] = curves.get(curve, 0.0) + slope
            else:
                slopes.append((slope, mean))
    if len(curves) > 1:
        return _Feature([], 0.0, is_complete=False)
    terms = [_curve(name, slope, *curve) for curve, slope in curves.items()]
    constant = 0.0
    if slopes:
        total = _significant(sum(slope for slope, _ in slopes))
        terms.append(Term(feature=name, kind=TermKind.LINEAR, coefficient=total))
        # The rounded slope turns about the mean, so that a large mean magnifies no rounding.
        pivot = slopes[0][1]
        constant = sum(slope * (pivot - mean) for slope, mean in slopes) - total * pivot
    return _Feature(terms, constant, is_complete=True)


def _curve(name: str, slope: float, centre: float, width: float) -> Term:
    places = _DIGITS - 1 - math.floor(math.log10(width))
    return Term(
        feature=name,
        kind=TermKind.COMPRESSED,
        coefficient=_significant(slope),
        centre=round(centre, places),
        width=round(width, places),
    )


def _points(summands: Sequence[_Summand], rows: Rows, column: int, values: Floats) -> Floats:
    by_summand = [each.points(column, values, len(rows.names)) for each in summands]
    return np.asarray(np.sum(by_summand, axis=0))


def _pooling(summand: _Summand) -> Pooling:
    pooling = summand.pipeline.pooling
    if isinstance(pooling, SoftPooling):
        return Pooling(temperature=_significant(summand.weight * pooling.temperature))
    return Pooling(highest=pooling.k if isinstance(pooling, TopKPooling) else 1)


def _significant(value: float) -> float:
    return float(f"{value:.{_DIGITS}g}")
