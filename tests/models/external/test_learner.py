import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pytest
from sklearn.ensemble import BaggingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from cadsearch.data.cohort import level_code
from cadsearch.data.images import Images
from cadsearch.errors import CadsearchError, InputError
from cadsearch.models import curves
from cadsearch.models.external.estimators import construct
from cadsearch.models.external.factory import LearnerFactory
from cadsearch.models.external.learner import OwnLearner
from cadsearch.models.training_set import TableSchema

LOGISTIC = "sklearn.linear_model.LogisticRegression"


def learner(thing, parameters=None, **others):
    factory = (
        LearnerFactory.of(thing)
        if isinstance(thing, str)
        else LearnerFactory.of("python:it", thing)
    )
    return OwnLearner(factory, parameters, **others)


def scaled(last):
    return Pipeline([("scale", StandardScaler()), ("clf", last)])


class Hoarder:
    def __init__(self, keep):
        self.keep = keep

    def fit(self, X, y):
        self.kept = self.keep(X)

    def decision_function(self, X):
        return X[:, 0]


def test_parameters_and_costs_reach_the_classifier(training):
    rows = training.rows.astype(float)
    direct = LogisticRegression(C=0.1).fit(rows, training.labels, training.costs)
    ours = learner(LOGISTIC, {"C": 0.1}).learn(training)
    assert np.array_equal(ours.decision_function(rows), direct.decision_function(rows))


@pytest.mark.parametrize(
    ("thing", "parameters"),
    [
        (scaled(LogisticRegression()), {"clf__C": 0.1}),
        (make_pipeline(scaled(LogisticRegression())), {"pipeline__clf__C": 0.1}),
        (lambda strength: scaled(LogisticRegression(C=strength)), {"strength": 0.1}),
        (lambda: scaled(LogisticRegression()), {"clf__C": 0.1}),
    ],
)
def test_parameters_and_costs_reach_a_pipelines_last_step(training, thing, parameters):
    rows = training.rows.astype(float)
    direct = scaled(LogisticRegression(C=0.1))
    direct.fit(rows, training.labels, clf__sample_weight=training.costs)
    ours = learner(thing, parameters, needs_weights=True).learn(training)
    assert np.array_equal(ours.decision_function(rows), direct.decision_function(rows))


def test_a_model_without_weights_is_refused_only_where_they_are_needed(training):
    rows = training.rows.astype(float)
    direct = KNeighborsClassifier().fit(rows, training.labels).predict_proba(rows)
    ours = learner(KNeighborsClassifier).learn(training)
    np.testing.assert_allclose(ours.decision_function(rows), 2 * direct[:, 1] - 1)
    with pytest.raises(InputError, match="no sample_weight"):
        learner(KNeighborsClassifier, needs_weights=True).learn(training)


def test_probabilities_become_a_margin_around_zero(training):
    rows = training.rows.astype(float)
    direct = GaussianNB().fit(rows, training.labels, training.costs)
    ours = learner("sklearn.naive_bayes.GaussianNB").learn(training)
    np.testing.assert_allclose(
        ours.decision_function(rows), 2 * direct.predict_proba(rows)[:, 1] - 1
    )


@pytest.mark.parametrize(
    ("thing", "parameters", "seed"),
    [
        (LOGISTIC, {}, 5),
        (LOGISTIC, {"random_state": 9}, 9),
        (scaled(LogisticRegression()), {}, 5),
        (scaled(LogisticRegression(random_state=9)), {}, 9),
        (scaled(LogisticRegression()), {"clf__random_state": 9}, 9),
        (lambda random_state: LogisticRegression(random_state=random_state + 1), {}, 6),
    ],
)
def test_an_unset_seed_is_set_and_the_users_own_wins(training, thing, parameters, seed):
    fitted = learner(thing, parameters, random_state=5).learn(training).estimator_
    assert (fitted[-1] if isinstance(fitted, Pipeline) else fitted).random_state == seed


@pytest.mark.parametrize(
    ("thing", "keeps"),
    [
        ("sklearn.svm:SVC", True),
        (scaled(SVC()), True),
        (BaggingClassifier(KNeighborsClassifier(), 2, max_samples=0.5), True),
        (Hoarder(lambda X: 2 * X), True),
        (Hoarder(lambda X: X[5:9]), True),
        (Hoarder(lambda X: X.tolist()), True),
        (Hoarder(lambda X: X.mean(axis=0, keepdims=True)), False),
        (scaled(LogisticRegression()), False),
        (RandomForestClassifier(3), False),
    ],
)
def test_a_model_that_keeps_training_rows_says_so(training, thing, keeps):
    training = replace(training, costs=None)
    assert learner(thing).learn(training).keeps_rows == keeps


def test_an_error_names_its_line_and_quotes_no_number_or_level(training):
    class Fussy(Hoarder):
        def fit(self, X, y):
            raise ValueError(f"x1 is odd in {X.iloc[0].tolist()[::-1]} of {len(X)}\n{X}")

    rows = np.c_[np.full(80, 63), np.full(80, level_code("left lung"))].astype(np.float32)
    table = replace(
        training, rows=rows, table=TableSchema(["age", "site"], {"site": ["left lung"]})
    )
    with pytest.raises(CadsearchError) as caught:
        learner(Fussy(None)).learn(table)
    line = Fussy.fit.__code__.co_firstlineno + 1
    said = f"x1 is odd in ['...', np.float64(...)] of ... (test_learner.py, line {line})"
    assert str(caught.value) == f"ValueError: {said}"


@pytest.mark.parametrize(
    ("path", "parameters", "cause"),
    [
        ("no_such_package.Model", {}, "Cannot import"),
        ("sklearn.svm.Nothing", {}, "Cannot import"),
        ("sklearn..svm", {}, "Cannot import"),
        ("math.sqrt", {}, "not a classifier"),
        ("sklearn.linear_model.Ridge", {}, "cannot rank"),
        (LOGISTIC, {"max_itr": 1}, "Did you mean 'max_iter'"),
        ("own_models.Forwarding", {"extra": 1, "C": 1, "depth": 1}, "no parameter 'depth'"),
        ("own_models.Mute", {}, "cannot rank"),
        ("own_models.Demanding", {}, "needed"),
        ("own_models.Mixin", {}, "has no fit"),
    ],
)
def test_an_unusable_classifier_is_refused_with_its_cause(own_module, path, parameters, cause):
    with pytest.raises(InputError, match=cause):
        LearnerFactory.of(path).examined(parameters)


def test_a_constructor_that_takes_any_name_is_believed(own_module):
    assert LearnerFactory.of("own_models.Open").examined({"depth": 1}).abilities.weights


class Hanging(Hoarder):
    def decision_function(self, X):
        while len(X) > 1:
            with suppress(Exception):
                threading.Event().wait()
        return X[:, 0]


def test_a_class_that_hangs_as_it_scores_is_ended(training, monkeypatch):
    fitted = learner(Hanging(len)).learn(training)
    with monkeypatch.context() as patch:
        patch.setenv("CADSEARCH_SCORE_TIMEOUT", "0.1")
        with pytest.raises(CadsearchError, match="CADSEARCH_SCORE_TIMEOUT"):
            fitted.decision_function(training.rows)
    with ThreadPoolExecutor() as server:
        in_a_thread = server.submit(fitted.decision_function, training.rows[:1]).result()
    assert in_a_thread == fitted.decision_function(training.rows[:1]) == training.rows[0, 0]


class ByPatient:
    def __init__(self):
        self.batches = []

    def fit(self, X, y, groups):
        self.groups = groups
        return {"loss": np.float32(0.5), "by_row": np.zeros(len(y)), "name": "text"}

    def decision_function(self, X, groups):
        self.batches.append(groups)
        return np.asarray(X).reshape(len(X), -1)[:, 0]


def test_a_fit_gets_groups_and_its_single_numbers_are_reported(training):
    training = replace(training, patients=np.arange(80) // 4)
    points = []
    with curves.reported_to(lambda values, step: points.append(values)):
        fitted = learner(ByPatient).learn(training)
    assert np.array_equal(fitted.estimator_.groups, training.groups)
    assert points == [{"loss": 0.5}]


def test_no_batch_of_images_splits_a_patient_of_a_model_that_takes_groups(training):
    images = Images(np.random.default_rng(0).random((150, 1, 2, 2), np.float32))
    groups = np.arange(150) % 7
    fitted = learner(ByPatient).learn(training)
    scores = fitted.scores(np.empty((150, 0)), images, groups)
    assert np.array_equal(scores, images[:, 0, 0, 0])
    batches = fitted.estimator_.batches
    assert len(batches) > 1
    assert sum(len(set(batch)) for batch in batches) == 7


def test_a_class_with_fit_is_given_the_gpu():
    class OnDevice(LogisticRegression):
        def __init__(self, device="cpu"):
            self.device = device

    assert construct("it", OnDevice, {}, 0, "cuda").device == "cuda"
    assert construct("it", scaled(OnDevice()), {}, 0, "cuda")[-1].device == "cuda"
    assert construct("it", OnDevice, {"device": "cpu"}, 0, "cuda").device == "cpu"


def test_a_finished_network_has_no_optimiser_state(training):
    torch = pytest.importorskip("torch")

    class Network:
        def __init__(self):
            self.layer = torch.nn.Linear(3, 1)
            self.optimiser = torch.optim.Adam(self.layer.parameters())

        def fit_epoch(self, X, y):
            self.decision_function(X).sum().backward()
            self.optimiser.step()

        def decision_function(self, X):
            return self.layer(torch.as_tensor(X).float())

    fitted = learner(Network, {"epochs": 2})
    fitted.begin(training)
    fitted.learn_epoch(0)
    scores = fitted.decision_function(training.rows)
    assert fitted.estimator_.optimiser.state
    fitted.finish()
    assert not fitted.estimator_.optimiser.state
    assert np.array_equal(fitted.decision_function(training.rows), scores)
