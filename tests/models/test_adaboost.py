"""AdaBoost, its bins and its whole-number weights."""

import numpy as np
import pytest
from sklearn.ensemble import AdaBoostClassifier
from sklearn.metrics import roc_auc_score
from sklearn.tree import DecisionTreeClassifier

from cadsearch.errors import InputError
from cadsearch.models import AdaBoost
from cadsearch.models.boosting.adaboost import BoostingWeights
from cadsearch.models.boosting.binned_trees import BINS, BLOCK, bin_features

RNG = np.random.default_rng(0)
COUNT = 20 * BINS
FLOAT32 = np.finfo(np.float32)
COLUMNS = {
    "continuous": RNG.permutation(COUNT) / 7,
    "constant": np.zeros(COUNT),
    "256 values, most of them rare": np.minimum(np.arange(COUNT), 255),
    "257 values": np.arange(COUNT) % 257,
    "mostly zero": RNG.normal(size=COUNT) * (RNG.random(COUNT) < 0.1),
    "extreme": RNG.choice([FLOAT32.min, -0.0, 0.0, FLOAT32.smallest_subnormal, FLOAT32.max], COUNT),
}


def noisy_grid(count=1500, seed=0):
    """Features with few distinct values, on which binning loses nothing."""
    rng = np.random.default_rng(seed)
    rows = rng.integers(12, size=(count, 11)).astype(np.float32)
    labels = (rows[:, 0] + rows[:, 9] + rng.normal(0, 4, count) > 15).astype(int)
    return rows, labels, rng.random(count)


@pytest.mark.filterwarnings("ignore:divide by zero:RuntimeWarning:sklearn")
@pytest.mark.parametrize(("depth", "learning_rate"), [(1, 1.0), (2, 0.1), (3, 0.7), (1, 1.8)])
def test_it_matches_scikit_learn(depth, learning_rate):
    rows, labels, costs = noisy_grid()
    costs[::7] = 0
    ours = AdaBoost(40, depth, learning_rate).fit(rows, labels, costs)
    theirs = AdaBoostClassifier(
        DecisionTreeClassifier(max_depth=depth),
        n_estimators=40,
        learning_rate=learning_rate,
        random_state=0,
    ).fit(rows, labels, costs)
    kept = rows[costs > 0]  # tied splits may treat other rows differently
    np.testing.assert_allclose(
        2 * ours.decision_function(kept), theirs.decision_function(kept), atol=1e-9
    )


def test_binning_continuous_features_costs_little():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(6000, 4))
    labels = (rows[:, :2] ** 2).sum(axis=1) + rng.normal(size=len(rows)) > 4
    ours, theirs = (
        roc_auc_score(
            labels[3000:], model.fit(rows[:3000], labels[:3000]).decision_function(rows[3000:])
        )
        for model in (AdaBoost(50), AdaBoostClassifier(n_estimators=50, random_state=0))
    )
    assert ours == pytest.approx(theirs, abs=0.01)


def test_a_threshold_lies_half_way_between_rows_that_have_weight():
    model = AdaBoost().fit([[0], [1], [10]], [0, 0, 1], sample_weight=[1, 0, 1])
    assert model.predict([[4.99], [5.01]]).tolist() == [0, 1]


def test_a_perfect_tree_ends_boosting():
    model = AdaBoost(50, depth=3).fit([[0], [1], [2], [3]], [0, 0, 1, 1])
    assert len(model.votes_) == 1
    assert model.decision_function([[0], [3]]).tolist() == [-1, 1]


def test_a_perfect_tree_outvotes_those_before_it():
    rows = [[0, 0], [1, 2], [2, 1], [3, 3], [4, 2], [5, 2]]
    labels = [0, 1, 0, 0, 1, 1]
    costs = [1, 0.01, 1, 1, 1, 1]
    model = AdaBoost(50, depth=2).fit(rows, labels, costs)
    assert 1 < len(model.votes_) < 50
    assert model.predict(rows).tolist() == labels


@pytest.mark.parametrize("rows", [[[0, 0], [1, 1], [0, 1], [1, 0]], [[7, 7]] * 4])
def test_no_tree_better_than_chance_gives_a_constant_score_and_a_note(rows):
    model = AdaBoost().fit(rows, [0, 0, 1, 1])
    assert not model.decision_function(rows).any()
    assert "chance" in model.notes()[0]


def test_a_split_without_gain_is_still_made():
    exclusive_or = [[0, 0], [1, 1], [0, 1], [1, 0]]
    assert AdaBoost(depth=2).fit(exclusive_or, [0, 0, 1, 1]).score(exclusive_or, [0, 0, 1, 1]) == 1


def test_rows_of_zero_weight_change_nothing():
    rows, labels, costs = noisy_grid()
    costs[1000:] = 0
    with_them = AdaBoost(30, 3).fit(rows, labels, costs)
    without = AdaBoost(30, 3).fit(rows[:1000], labels[:1000], costs[:1000])
    np.testing.assert_allclose(
        with_them.decision_function(rows), without.decision_function(rows), atol=1e-12
    )


@pytest.mark.parametrize("scale", [1e-300, 1e300])
def test_the_scale_of_the_costs_does_not_matter(scale):
    rows, labels, costs = noisy_grid()
    plain, scaled = (AdaBoost(20).fit(rows, labels, costs * by) for by in (1, scale))
    np.testing.assert_allclose(plain.votes_, scaled.votes_)


@pytest.mark.parametrize("learning_rate", [1, 5, 1000])
def test_long_boosting_on_separable_rows_stays_finite(learning_rate):
    rows, _, _ = noisy_grid(200)
    labels = rows[:, 0] + rows[:, 1] > 11
    model = AdaBoost(2000, learning_rate=learning_rate).fit(rows, labels)
    assert np.abs(model.decision_function(rows)).max() <= 1 + 1e-9
    if learning_rate == 1:
        assert model.score(rows, labels) == 1


@pytest.mark.parametrize(
    "parameters",
    [{"rounds": 0}, {"rounds": 2.5}, {"depth": 0}, {"depth": 11}, {"learning_rate": 0}],
)
def test_impossible_parameters_are_refused(parameters):
    with pytest.raises(InputError, match=next(iter(parameters))):
        AdaBoost(**parameters).fit([[0], [1]], [0, 1])


@pytest.mark.parametrize("costs", [[1, -1], [1, 0], [1, 1, 1]])
def test_impossible_costs_are_refused(costs):
    with pytest.raises(InputError, match="sample_weight"):
        AdaBoost().fit([[0], [1]], [0, 1], costs)


def test_damaged_trees_are_refused():
    state = AdaBoost().fit([[0], [1]], [0, 1]).state()
    with pytest.raises(InputError, match="damaged"):
        AdaBoost().restore({**state, "features_": state["features_"] + 1})


def binned(column):
    """The column as the second feature of the second block."""
    rows = np.zeros((len(column), BLOCK + 2), np.float32)
    rows[:, -1] = column
    bins = bin_features(rows)
    return rows[:, -1], bins.codes[1, :, 1], bins


@pytest.mark.parametrize("name", COLUMNS)
def test_raw_thresholds_split_rows_as_their_codes_do(name):
    values, codes, bins = binned(COLUMNS[name])
    for code in range(codes.max()):
        threshold = bins.threshold(BLOCK + 1, code, code + 1)
        assert np.array_equal(values.astype(np.float64) > threshold, codes > code)


@pytest.mark.parametrize("name", COLUMNS)
def test_no_bin_is_wasted(name):
    values, codes, _ = binned(COLUMNS[name])
    assert len(np.unique(codes)) == min(len(np.unique(values)), BINS)


def test_bins_of_a_continuous_feature_hold_equal_counts():
    _, codes, _ = binned(COLUMNS["continuous"])
    assert set(np.bincount(codes)) == {COUNT // BINS}


@pytest.fixture
def boosting():
    rng = np.random.default_rng(0)
    codes = rng.integers(BINS, size=(20_000, 11))  # more than one chunk and one block
    is_positive = rng.random(len(codes)) < 0.3
    costs = rng.random(len(codes)) * (np.arange(len(codes)) % 10 > 0)
    bins = bin_features(codes.astype(np.float32))
    return rng, codes, is_positive, costs, BoostingWeights(bins, is_positive, costs)


def test_the_updated_histogram_is_exactly_a_fresh_one(boosting):
    rng, codes, is_positive, costs, weights = boosting
    expected = costs.copy()
    for share in [0.3] * 30 + [0.8] * 60:  # the total climbs and falls past its limits
        wrong = rng.random(len(costs)) < share
        weights.emphasise(wrong, weights.share_of(wrong), alpha=1.0)
        expected[wrong] *= np.e

    fresh = np.zeros_like(weights.histogram)
    for feature, column in enumerate(codes.T):
        np.add.at(fresh[:, feature], (is_positive.astype(int), column), weights.values)
    width = codes.shape[1]  # the rest of the last block is padding
    assert np.array_equal(weights.histogram[:, :width], fresh[:, :width])
    np.testing.assert_allclose(
        weights.values / weights.values.sum(), expected / expected.sum(), rtol=1e-4, atol=1e-12
    )


@pytest.mark.parametrize("alpha", [30, 1e6])
def test_weights_neither_underflow_nor_overflow(boosting, alpha):
    rng, _, _, costs, weights = boosting
    for share in [0.1, 0.9] * 5:
        wrong = rng.random(len(costs)) < share
        weights.emphasise(wrong, weights.share_of(wrong), alpha)
        assert np.array_equal(np.sign(weights.values), np.sign(costs))
        assert weights.share_of(costs > 0) == 1
