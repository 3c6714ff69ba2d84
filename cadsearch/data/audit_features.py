"""Features that give the label away, and gaps or numbers of rows that do."""

from collections.abc import Iterator
from typing import Final, NamedTuple

import numpy as np
import pandas as pd

from cadsearch.arrays import NEGATIVE, POSITIVE, UNLABELLED, Floats, Indices, Labels, Mask, Matrix
from cadsearch.caveats import Caveat, caveat
from cadsearch.data.cohort import FEATURES, Cohort
from cadsearch.data.rows import Rows
from cadsearch.metrics.ranking import Tally

_LEAK_AUC: Final = 0.99  # the best honest feature of the Wisconsin set reaches 0.975
_LEAK_AGREEMENT: Final = 0.95  # for a feature without an order, as a label with some errors is
_GAIN_AS_LEVELS: Final = 0.02  # of AUC, beyond which numbers are codes and not a scale
_ROW_COUNT_AUC: Final = 0.7
_RULED_OUT: Final = 0.2  # the share of the negatives
_CHANCE: Final = 1e-8
_MOST_GRADES: Final = 50
_FOLDS: Final = 10
_FEWEST_PER_CLASS: Final = 5
_FEWEST_FOR_AUC: Final = 20
_FEWEST_FOR_A_RISK: Final = 10
_SAMPLE: Final = 3000


class _Sample(NamedTuple):
    """Some rows of each class, by the label that ``title`` names, and whose they are."""

    title: str
    values: Matrix
    is_sick: Mask
    persons: Indices


def audit_features(cohort: Cohort) -> Iterator[Caveat]:
    """A warning for each feature that gives the label away, and for gaps or rows that do."""
    rows = Rows.of(cohort, FEATURES)
    if not rows.values.size:
        return
    labels = cohort.patient_labels
    persons = cohort.people_numbers
    patients, highest, lowest = rows.extremes()
    samples = [
        _sample("the label", rows.values, cohort.candidate_labels, persons[rows.patients]),
        _sample("the patient's label", rows.values, labels[rows.patients], persons[rows.patients]),
    ]
    extremes = [highest]
    if len(patients) < len(rows.values):
        extremes.append(lowest)
        for end, values in (("highest", highest), ("lowest", lowest)):
            title = f"the patient's label by their {end} value"
            samples.append(_sample(title, values, labels[patients], persons[patients]))
    is_known = labels[patients] != UNLABELLED
    is_sick = labels[patients[is_known]] == POSITIVE
    found = []
    for column, is_categorical in enumerate(rows.is_categorical):
        ends = [values[is_known, column] for values in extremes]
        signs = [
            *(_like_label(each, column, is_categorical) for each in samples if each),
            *(_one_sided(each, is_sick, is_categorical) for each in (*ends, np.isnan(ends[0]))),
        ]
        if sign := next(filter(None, signs), None):
            found.append(caveat(sign.kind, feature=rows.names[column], **sign.evidence))
    yield from found or _telling_gaps(samples[:2])
    yield from _telling_row_count(rows.per_patient(), labels)


def sample_of(rows: Indices) -> Indices:
    """As many of the rows as it takes to see a leak."""
    if len(rows) <= _SAMPLE:
        return rows
    return np.sort(np.random.default_rng(0).choice(rows, _SAMPLE, replace=False))


def _sample(title: str, values: np.ndarray, labels: Labels, persons: Indices) -> _Sample | None:
    positives, negatives = (sample_of(np.flatnonzero(labels == k)) for k in (POSITIVE, NEGATIVE))
    if min(len(positives), len(negatives)) < _FEWEST_PER_CLASS or len(labels) < 30:
        return None
    rows = np.r_[positives, negatives]
    return _Sample(title, values[rows], labels[rows] == POSITIVE, persons[rows])


def _like_label(sample: _Sample, column: int, is_categorical: bool) -> Caveat | None:
    label, values, is_sick, patients = sample
    values = values[:, column]
    auc = _either_way(_auc(np.isnan(values), is_sick))
    if auc >= _LEAK_AGREEMENT:
        return caveat("label-by-absence", label=label, auc=auc)
    by_order = 0.5 if is_categorical else _either_way(_auc(values, is_sick))
    if by_order >= _LEAK_AGREEMENT and _beyond_honest(values[is_sick], values[~is_sick], by_order):
        return caveat("label-by-value", label=label, auc=by_order)
    if is_categorical or _repeat(values):
        auc = _auc(_rates_among_others(values, is_sick, patients), is_sick)
        if auc >= max(_LEAK_AGREEMENT, by_order + _GAIN_AS_LEVELS):
            return caveat("label-by-value", label=label, auc=auc)
    return None


def _one_sided(values: np.ndarray, is_sick: Mask, is_categorical: bool) -> Caveat | None:
    """A warning if some of a feature's values, or its gap, rule out many negatives and no positive.

    The lowest grade of an honest scale may too, so these are held against the next safest value.
    The ends of a measurement never count, since a marker that is undetectable can rule out.
    """
    level, levels = pd.factorize(values, use_na_sentinel=False)
    sizes = np.bincount(level)
    sick = np.bincount(level, is_sick)
    if not 0 < sick.sum() < sizes.sum():
        return None
    is_safe = (sick == 0) & (sizes * is_sick.mean() >= _FEWEST_PER_CLASS)
    if not (is_categorical or _are_grades(levels)):
        of_the_sick = levels[sick > 0]
        is_safe &= (levels > np.fmin.reduce(of_the_sick)) & (levels < np.fmax.reduce(of_the_sick))
    ruled_out = int(sizes[is_safe].sum())
    risks = (sick / sizes)[(sick > 0) & (sizes >= _FEWEST_FOR_A_RISK)]
    safest = risks.min() if len(risks) else is_sick.mean()
    if ruled_out < _RULED_OUT * np.sum(~is_sick) or (1 - safest) ** ruled_out > _CHANCE:
        return None
    counts = {"negatives": int(np.sum(~is_sick)), "positives": int(is_sick.sum())}
    return caveat("one-sided", ruled_out=ruled_out, **counts)


def _telling_gaps(samples: list[_Sample | None]) -> Iterator[Caveat]:
    """A warning if a row's number of gaps predicts its label, as when the sick had more tests."""
    for sample in filter(None, samples):
        auc = _either_way(_auc(np.isnan(sample.values).sum(axis=1), sample.is_sick))
        if auc >= _LEAK_AGREEMENT:
            yield caveat("label-by-gaps", auc=auc)
            return


def _telling_row_count(counts: Indices, labels: Labels) -> Iterator[Caveat]:
    """A warning if the number of rows predicts the label. Every pooling lets a model see it."""
    sample = _sample("the label", counts, labels, np.arange(len(labels)))
    if not sample or np.bincount(sample.is_sick).min() < _FEWEST_FOR_AUC:
        return
    _, rows, is_sick, patients = sample
    # The sick may stay both the longest and the shortest.
    bands = np.searchsorted(np.quantile(rows, np.linspace(0.1, 0.9, 9)), rows)
    by_band = _auc(_rates_among_others(bands, is_sick, patients), is_sick)
    auc = max(by_band, _either_way(_auc(rows, is_sick)))
    standard_error = np.sqrt(np.sum(1 / np.bincount(is_sick)) / 12)
    if auc - 2 * standard_error >= _ROW_COUNT_AUC:
        yield caveat("label-by-row-count", auc=auc)


def _are_grades(levels: np.ndarray) -> bool:
    """Whether these distinct values are a few whole numbers."""
    present = levels[np.isfinite(levels)]
    return len(present) <= _MOST_GRADES and bool(np.all(present % 1 == 0))


def _repeat(values: Matrix) -> bool:
    """Whether half of the values are another row's too. They may then be codes, not quantities."""
    counts = np.unique(values[np.isfinite(values)], return_counts=True)[1]
    return bool(2 * counts[counts > 1].sum() >= counts.sum())


def _auc(values: np.ndarray, is_sick: Mask) -> float:
    """The AUC of the values. NaN ranks above every other."""
    healthy = values[~is_sick]
    return float(Tally(healthy).midranks(values[is_sick]).mean()) / len(healthy)


def _either_way(auc: float) -> float:
    return max(auc, 1 - auc)


def _beyond_honest(sick: np.ndarray, healthy: np.ndarray, auc: float) -> bool:
    if len(np.unique(np.concatenate([sick, healthy]))) == 2:
        return True
    if min(len(sick), len(healthy)) >= _FEWEST_FOR_AUC:
        return auc >= _LEAK_AUC
    # A few honest values can all rank first by luck, but not stand apart by more than their range.
    with np.errstate(invalid="ignore"):
        gap = max(sick.min() - healthy.max(), healthy.min() - sick.max())
        return bool(gap > max(np.ptp(sick), np.ptp(healthy)))


def _rates_among_others(codes: np.ndarray, sick: Mask, people: Indices) -> Floats:
    """For each row, how strongly its level (or gap) goes with sickness in other people.

    The people are split in folds, and each fold is judged by the others. Judged on its own rows,
    any column with many levels would seem to predict the label.
    """
    level = np.unique(codes, return_inverse=True)[1]
    # Dealing out each class in turn spreads both over the folds, whatever the ids' order.
    fold = np.empty(len(codes), np.intp)
    for members in (sick, ~sick):
        fold[members] = np.unique(people[members], return_inverse=True)[1] % _FOLDS
    own = level * _FOLDS + fold
    ill, well = (
        (np.bincount(level, rows)[level] - np.bincount(own, rows)[own]) / rows.sum()
        for rows in (sick, ~sick)
    )
    return (ill + 1e-9) / (ill + well + 2e-9)
