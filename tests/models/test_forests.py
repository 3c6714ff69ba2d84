import lightgbm
import numpy as np
import pytest
from scipy.special import expit
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.metrics import roc_auc_score

from cadsearch import InputError
from cadsearch.models.boosting.lightgbm import LightGBM
from cadsearch.models.forests import ExtraTrees
from cadsearch.models.training_set import TrainingSet


@pytest.fixture(scope="module")
def problem():
    """Training has gaps in two columns, and the new rows in all."""
    random = np.random.default_rng(0)
    rows, new = random.normal(size=(2, 400, 9)).astype(np.float32)
    labels = rows[:, 0] + rows[:, 2] * rows[:, 3] - rows[:, 4] > 0
    rows[labels & (random.random(400) < 0.5), 1] = np.nan
    rows[random.random(400) < 0.2, 0] = np.nan
    new[random.random(new.shape) < 0.2] = np.nan
    costs = random.random(400) + 0.5
    return rows, labels, costs / costs.mean(), new


def fitted(learner, rows, labels, costs=None):
    labels = np.int8(labels)
    return learner.learn(TrainingSet(np.float32(rows), labels, np.arange(len(rows)), labels, costs))


def test_lightgbm_scores_as_the_library_does(problem):
    rows, labels, costs, new = problem
    ours = fitted(LightGBM(30, 0.1, 6, 7, 1.0, 1.0, 2.0), rows, labels, costs)
    theirs = lightgbm.LGBMClassifier(
        n_estimators=30,
        num_leaves=6,
        min_child_samples=7,
        reg_lambda=2.0,
        max_bin=50,
        min_data_in_bin=1,
        n_jobs=1,
        verbosity=-1,
    ).fit(rows, labels, sample_weight=costs)
    assert ours.decision_function(new) == pytest.approx(
        theirs.booster_.predict(new, raw_score=True)
    )


@pytest.mark.parametrize("gap", [np.nan, 0.0])
def test_extra_trees_score_as_scikit_learns_do(problem, gap):
    rows, labels, costs, new = problem
    rows = np.nan_to_num(rows, nan=gap)
    ours = fitted(ExtraTrees(20, 6, random_state=5), rows, labels, costs).decision_function(new)
    theirs = ExtraTreesClassifier(20, min_samples_leaf=6, max_features=3, random_state=5)
    expected = theirs.fit(rows, labels, costs).predict_proba(new)[:, 1]
    assert expit(ours) == pytest.approx(0.005 + 0.99 * expected)


def test_a_table_too_small_to_split_says_so():
    model = fitted(LightGBM(leaf_size=50), [[0], [1], [2], [3]], [0, 0, 0, 1])
    [note] = model.notes()
    assert "No split" in note
    assert np.ptp(model.decision_function([[0], [3]])) == 0


@pytest.mark.parametrize(
    ("name", "value"), [("children_", 0), ("children_", 10**6), ("features_", 9)]
)
def test_damaged_trees_are_refused_before_compiled_code_walks_them(problem, name, value):
    state = fitted(ExtraTrees(2), *problem[:2]).state()
    state[name][0] = value
    with pytest.raises(InputError, match="damaged"):
        ExtraTrees().restore(state)


def test_rows_of_another_width_are_refused_too(problem):
    with pytest.raises(InputError, match="rows of 9 values"):
        fitted(ExtraTrees(2), *problem[:2]).scores(problem[0][:, :8], None)


def leaves_of(forest, rows):
    """For each tree, each row's leaf, found by walking the stored nodes."""
    for root in forest.roots_:
        nodes = np.full(len(rows), root)
        while (inner := forest.children_[nodes, 0] >= 0).any():
            right = rows[np.arange(len(rows)), forest.features_[nodes]] > forest.thresholds_[nodes]
            nodes = np.where(inner, forest.children_[nodes, right.astype(int)], nodes)
        yield nodes


@pytest.mark.parametrize("forest", [ExtraTrees(10, 1), LightGBM(20, 0.1, 31, 2)], ids=type)
@pytest.mark.parametrize("rows_each", [1, 12])
def test_every_leaf_holds_five_patients_however_many_rows_each_has(forest, rows_each):
    random = np.random.default_rng(0)
    patients = np.repeat(np.arange(100), rows_each)
    rows = random.normal(size=(100, 5))[patients] + random.normal(0, 0.01, (len(patients), 5))
    labels = (rows[:, 0] + random.normal(size=100)[patients] > 0).astype(np.int8)
    rows = rows.astype(np.float32)
    forest.learn(TrainingSet(rows, labels, patients, labels))
    leaves = np.array([*leaves_of(forest, rows)])
    assert {*leaves.ravel()} == {*np.flatnonzero(forest.children_[:, 0] < 0)}
    assert min(len({*patients[each == leaf]}) for each in leaves for leaf in {*each}) >= 5
    assert roc_auc_score(labels, forest.decision_function(rows)) > 0.8
