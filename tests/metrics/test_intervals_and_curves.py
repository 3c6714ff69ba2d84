import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import roc_auc_score

from cadsearch.metrics.intervals import (
    auc_interval,
    binomial_interval,
    percentile_interval,
    resampled_aucs,
    share_interval,
)
from cadsearch.metrics.ranking import mean_height, roc_corners
from cadsearch.reporting.sentences import interval


@pytest.mark.parametrize(("count", "total"), [(0, 7), (3, 7), (7, 7), (133, 264)])
def test_the_binomial_interval_is_the_exact_one(count, total):
    expected = stats.binomtest(count, total).proportion_ci(method="exact")
    assert binomial_interval(count, total) == pytest.approx(tuple(expected))


def test_the_auc_interval_matches_scipys_bootstrap():
    random = np.random.default_rng(0)
    positives = random.normal(1, 1, 50)
    negatives = random.normal(0, 1, 150)
    expected = stats.bootstrap(
        (positives, negatives),
        lambda p, n, axis: stats.mannwhitneyu(p, n, axis=axis).statistic / (50 * 150),
        method="percentile",
        n_resamples=2000,
        rng=random,
    ).confidence_interval
    aucs = resampled_aucs(np.arange(200) < 50, np.r_[positives, negatives])
    assert percentile_interval(aucs) == pytest.approx(tuple(expected), abs=0.01)


def test_resamples_are_paired_between_models():
    scores = np.random.default_rng(0).normal(size=60)
    is_positive = np.arange(60) < 20
    assert not np.any(resampled_aucs(is_positive, scores) - resampled_aucs(is_positive, scores**3))


@pytest.mark.parametrize("seed", range(5))
def test_the_area_under_the_roc_curve_is_the_auc_with_ties_and_unscorable_patients(seed):
    random = np.random.default_rng(seed)
    labels = np.arange(80) < 25
    scores = random.integers(0, 8, 80).astype(float)
    ranked = np.where(scores == 7, np.inf, scores)
    curve = roc_corners(ranked[labels], ranked[~labels])
    assert mean_height(*curve, (0, 1)) == pytest.approx(roc_auc_score(labels, scores))
    partial = roc_auc_score(labels, scores, max_fpr=0.3)
    area = 0.045 + (2 * partial - 1) * (0.3 - 0.045)  # undoes McClish's correction
    assert 0.3 * mean_height(*curve, (0, 0.3)) == pytest.approx(area)


def test_a_froc_curve_that_ends_early_stays_level():
    curve = np.array([0, 0, 0.1, 0.1]), np.array([0, 0.25, 0.25, 0.5])
    assert mean_height(*curve) == pytest.approx(0.5)


@pytest.mark.parametrize(
    ("positives", "negatives", "true", "spread"),
    [(20, 60, 0.95, 1), (20, 60, 0.95, 2), (8, 200, 0.85, 1), (60, 60, 0.5, 1), (300, 900, 0.8, 2)],
)
def test_the_auc_interval_covers_the_truth(positives, negatives, true, spread):
    random = np.random.default_rng(0)
    draws = 1500
    shift = stats.norm.ppf(true) * np.hypot(1, spread)
    low, high = np.transpose(
        [
            auc_interval(random.normal(shift, spread, positives), random.normal(size=negatives))
            for _ in range(draws)
        ]
    )
    assert np.mean((low <= true) & (true <= high)) >= 0.93
    assert np.mean(low > true) <= 0.05


def test_with_many_patients_the_auc_interval_is_the_bootstraps():
    random = np.random.default_rng(0)
    positives = random.normal(1, 1, 400)
    negatives = random.normal(0, 1, 400)
    aucs = resampled_aucs(np.arange(800) < 400, np.r_[positives, negatives])
    assert auc_interval(positives, negatives) == pytest.approx(percentile_interval(aucs), abs=0.004)


@pytest.mark.parametrize("size", [1, 2, 20, 500])
def test_a_perfect_ranking_still_has_an_interval(size):
    low, high = auc_interval(np.ones(size), np.zeros(size))
    assert 0 < low < high == 1
    assert auc_interval(np.zeros(size), np.ones(size)) == pytest.approx((0, 1 - low))
    assert "1.000 to 1.000" not in interval((low, high))


def test_with_equal_numbers_of_visits_a_share_has_korn_and_graubards_interval():
    shares = np.array([0, 1, 1, 2, 5, 6, 6, 3]) / 6
    is_counted = (np.arange(6) < 6 * shares[:, None]).ravel()
    share = shares.mean()
    size = share * (1 - share) / stats.sem(shares) ** 2
    size *= (stats.t.ppf(0.975, 47) / stats.t.ppf(0.975, 7)) ** 2
    count = share * size
    expected = stats.beta.ppf([0.025, 0.975], [count, count + 1], [size - count + 1, size - count])
    assert share_interval(is_counted, np.repeat(np.arange(8), 6)) == pytest.approx(expected)


def test_visits_count_for_no_more_than_their_number_and_as_copies_if_all_agree():
    persons = np.repeat(np.arange(20), 4)
    nearly_even = np.arange(80) % 2 == 0
    nearly_even[0] = False
    assert share_interval(nearly_even, persons) == pytest.approx(binomial_interval(39, 80))
    assert share_interval(persons < 0, persons) == pytest.approx(binomial_interval(0, 20))
    assert share_interval(persons >= 0, persons) == pytest.approx(binomial_interval(20, 20))
    assert share_interval(np.array([True, False]), np.array([7, 7]))[1] > 0.99


@pytest.mark.parametrize("patients", [5, 10, 40])
def test_the_interval_of_a_share_covers_with_few_patients_and_uneven_visits(patients):
    random = np.random.default_rng(0)
    covered = []
    for _ in range(1000):
        persons = np.repeat(np.arange(patients), random.geometric(0.1, patients))
        values = random.normal(size=patients)[persons] + random.normal(size=len(persons))
        low, high = share_interval(values < 0, persons)
        covered.append(low <= 0.5 <= high)
    assert 0.94 < np.mean(covered) < 0.99
