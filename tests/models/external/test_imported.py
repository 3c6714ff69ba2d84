import sys

import numpy as np
import pytest
import skops.io
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.preprocessing import StandardScaler

from cadsearch.errors import InputError
from cadsearch.models.external.imported import ImportedClassifier, check_classifier
from cadsearch.models.external.storage import TRUSTED_PACKAGES
from cadsearch.models.strategies.labelling import ClassBalance

LOGISTIC = "sklearn.linear_model.LogisticRegression"
OWN_MODULE = """
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.linear_model import LogisticRegression

class Own(LogisticRegression):
    pass

class Mixin:
    pass

class Forwarding(Mixin, LogisticRegression):
    def __init__(self, extra=1, **others):
        super().__init__(**others)

class Mute(ClassifierMixin, BaseEstimator):
    def fit(self, X, y, sample_weight=None):
        return self

class Open(ClassifierMixin, BaseEstimator):
    def __init__(self, **anything):
        pass

    fit = decision_function = Mute.fit

class Demanding(LogisticRegression):
    def __init__(self, needed):
        self.needed = needed
"""


@pytest.fixture
def training(make_training):
    labels = (np.arange(80) % 4 == 0).astype(int)
    rows = np.random.default_rng(0).normal(size=(80, 3)) + labels[:, None]
    return ClassBalance().prepare(make_training(rows, labels))


@pytest.fixture
def own_module(tmp_path, monkeypatch):
    (tmp_path / "own_models.py").write_text(OWN_MODULE)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delenv(TRUSTED_PACKAGES, raising=False)
    yield
    sys.modules.pop("own_models", None)


def stored(thing):
    return {"skops": np.frombuffer(skops.io.dumps(thing), np.uint8)}


def test_parameters_and_costs_reach_the_classifier(training):
    rows = training.rows.astype(float)
    direct = LogisticRegression(C=0.1).fit(rows, training.labels, training.costs)
    ours = ImportedClassifier(LOGISTIC, {"C": 0.1}).learn(training)
    assert np.array_equal(ours.decision_function(rows), direct.decision_function(rows))


def test_probabilities_become_a_margin_around_zero(training):
    rows = training.rows.astype(float)
    direct = GaussianNB().fit(rows, training.labels, training.costs)
    ours = ImportedClassifier("sklearn.naive_bayes.GaussianNB").learn(training)
    np.testing.assert_allclose(
        ours.decision_function(rows), 2 * direct.predict_proba(rows)[:, 1] - 1
    )


@pytest.mark.parametrize(("parameters", "seed"), [({}, 5), ({"random_state": 9}, 9)])
def test_the_users_own_seed_wins(training, parameters, seed):
    learner = ImportedClassifier(LOGISTIC, parameters, random_state=5).learn(training)
    assert learner.classifier_.random_state == seed


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    ("path", "parameters"),
    [
        ("sklearn.calibration.CalibratedClassifierCV", {}),
        ("sklearn.ensemble.GradientBoostingClassifier", {"n_estimators": 3}),
        ("sklearn.ensemble.HistGradientBoostingClassifier", {"max_iter": 3}),
        ("sklearn.linear_model.SGDClassifier", {}),
        ("sklearn.neural_network.MLPClassifier", {"max_iter": 3}),
        ("sklearn.svm.SVC", {}),
    ],
)
def test_scikit_learns_classifiers_survive_storage(training, path, parameters):
    check_classifier(path, parameters)
    fitted = ImportedClassifier(path, parameters).learn(training)
    loaded = ImportedClassifier(path, parameters).restore(fitted.state())
    assert np.array_equal(
        loaded.decision_function(training.rows), fitted.decision_function(training.rows)
    )


def test_a_model_that_holds_training_rows_says_so(training):
    assert "training rows" in ImportedClassifier("sklearn.svm.SVC").learn(training).notes()[0]


def test_loading_imports_a_users_module_only_when_it_is_trusted(training, own_module, monkeypatch):
    fitted = ImportedClassifier("own_models.Own").learn(training)
    state, expected = fitted.state(), fitted.decision_function(training.rows)
    assert f"{TRUSTED_PACKAGES}=own_models" in fitted.notes()[0]

    def reloaded_scores():
        return ImportedClassifier("own_models.Own").restore(state).decision_function(training.rows)

    assert np.array_equal(reloaded_scores(), expected)  # the user has imported it already
    del sys.modules["own_models"]
    with pytest.raises(InputError, match=f"{TRUSTED_PACKAGES}=own_models"):
        reloaded_scores()
    assert "own_models" not in sys.modules
    monkeypatch.setenv(TRUSTED_PACKAGES, "other, own_models")
    assert np.array_equal(reloaded_scores(), expected)


def test_loading_never_imports_the_stored_path(training, own_module):
    state = ImportedClassifier(LOGISTIC).learn(training).state()
    ImportedClassifier("own_models.Own").restore(state)
    assert "own_models" not in sys.modules


def test_a_stored_function_is_refused():
    classifier = LogisticRegression()
    classifier.decision_function = print
    with pytest.raises(InputError, match=r"builtins\.print"):
        ImportedClassifier(LOGISTIC).restore(stored(classifier))


def test_a_stored_transformer_is_refused():
    with pytest.raises(InputError, match="not a classifier"):
        ImportedClassifier(LOGISTIC).restore(stored(StandardScaler()))


@pytest.mark.parametrize(
    ("path", "names", "cause"),
    [
        ("no_such_package.Model", [], "Cannot import"),
        ("sklearn.svm.Nothing", [], "Cannot import"),
        ("sklearn..svm", [], "Cannot import"),
        ("math.sqrt", [], "not a scikit-learn classifier"),
        ("sklearn.linear_model.Ridge", [], "not a scikit-learn classifier"),
        ("sklearn.neighbors.KNeighborsClassifier", [], "no sample_weight"),
        (LOGISTIC, ["max_itr"], "Did you mean 'max_iter'"),
        ("own_models.Forwarding", ["extra", "C", "depth"], "no parameter 'depth'"),
        ("own_models.Mute", [], "cannot rank"),
        ("own_models.Demanding", [], "needed"),
    ],
)
def test_an_unusable_classifier_is_refused_with_its_cause(own_module, path, names, cause):
    with pytest.raises(InputError, match=cause):
        check_classifier(path, names)


def test_a_constructor_that_takes_any_name_is_believed(own_module):
    assert check_classifier("own_models.Open", ["depth"]) is None
