"""Bounds and intervals hold where a patient's visits are alike, and the sick come more often."""

import numpy as np
import pytest
from scipy.stats import norm

from cadsearch.data.visits import Visits
from cadsearch.evaluation.counting import Counted
from cadsearch.metrics.intervals import percentile_interval, resampled_aucs
from cadsearch.metrics.threshold import place_threshold

COHORTS = 400
LIKENESS = 0.95  # the share of a score's deviation that is its patient's own


def cohort(random):
    """First sick visits score N(1, 1), and healthy ones N(0, 1). The sicker return more often."""
    level, is_sick = random.normal(size=160), np.arange(160) < 60
    returns = np.where(is_sick, 1 + 6 * (level > 0), random.integers(1, 9, 160))
    visits = Visits(np.repeat(np.arange(160), returns), "visit")
    labels = is_sick[visits.persons].astype(np.int8)
    noise = np.sqrt(1 - LIKENESS**2) * random.normal(size=len(labels))
    return labels, LIKENESS * level[visits.persons] + noise + labels * (1 + visits.earlier), visits


def test_the_bound_holds_with_its_confidence_where_counting_every_visit_would_not():
    random, held, held_by_visit = np.random.default_rng(0), 0, 0
    for _ in range(COHORTS):
        labels, scores, visits = cohort(random)
        threshold = place_threshold(Counted.of(labels, scores, visits).positives, 0.9)
        assert threshold.positives == 60
        held += norm.sf(threshold.value, 1) >= threshold.sensitivity_bound
        held_by_visit += norm.sf(place_threshold(scores[labels == 1], 0.9).value, 1) >= 0.9
    assert held / COHORTS > 0.925  # 0.95, less the simulation's own error
    assert held_by_visit / COHORTS < 0.2


def test_intervals_cover_the_truth_where_counting_visits_as_patients_would_not():
    random = np.random.default_rng(1)
    covered = []
    for _ in range(COHORTS):
        labels, scores, visits = cohort(random)
        own = Counted.of(labels, scores, visits)
        naive = Counted.of(own.is_positive.astype(np.int8), own.scores, None)
        intervals = [
            (own.outcome(scores < 0).specificity_interval, 0.5),
            (own.auc_interval(), norm.cdf(0.5**0.5)),
            (naive.outcome(own.scores < 0).specificity_interval, 0.5),
        ]
        covered.append([low <= truth <= high for (low, high), truth in intervals])
    specificity, auc, by_visit = np.mean(covered, axis=0)
    assert 0.925 < specificity < 0.99
    assert 0.925 < auc < 0.99
    assert by_visit < 0.8


def test_resamples_draw_whole_patients():
    own = Counted.of(*cohort(np.random.default_rng(2)))
    ends = percentile_interval(resampled_aucs(own.is_positive, own.scores, own.persons))
    assert ends == pytest.approx(own.auc_interval(), abs=0.015)


def test_a_patient_who_recovers_and_falls_sick_again_counts_once():
    visits = Visits(np.array([0, 0, 0, 0, 0, 1, 2, 2]))
    labels = np.array([0, -1, 1, 0, 1, 1, -1, 1])
    assert visits.counted(labels).astype(int).tolist() == [1, 0, 1, 1, 0, 1, 0, 1]
