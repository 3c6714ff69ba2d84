"""What every method in the catalogue promises, checked as a sweep fits it."""

import inspect
import random
import subprocess
import sys
from dataclasses import replace
from importlib.util import find_spec
from pkgutil import resolve_name

import numpy as np
import pytest
from pydantic import TypeAdapter
from sklearn.metrics import roc_auc_score
from sklearn.utils.estimator_checks import parametrize_with_checks
from threadpoolctl import threadpool_limits

from cadsearch import models
from cadsearch.models import SSRBM, AdaBoost, LinearSVM, check_learner
from cadsearch.models.external.factory import LearnerFactory
from cadsearch.models.steps import build, prepared
from cadsearch.models.training_set import Cache, NothingToLearn
from cadsearch.spec.methods import CATALOGUE, find_method

HAS_TORCH = find_spec("torch") is not None
METHODS = [method for method in CATALOGUE if HAS_TORCH or not method.extra]
QUICK = {"rounds": 5, "trees": 5, "hidden": 8, "updates": 30, "burn_in": 5, "starts": 2, "k": 24}


def step(kind, name, **parameters):
    quick = {
        key: value for key, value in QUICK.items() if key in find_method(kind, name).parameters
    }
    if name == "lightgbm":
        quick["learning_rate"] = 0.5  # for so few rounds
    return {f"{kind}.{key}": value for key, value in {"name": name, **quick, **parameters}.items()}


def steps(kind):
    """A quick configuration of each method for that step that takes rows."""
    methods = [each for each in METHODS if each.step == kind and not each.abilities.images]
    return [step(kind, method.name) for method in methods]


def over(configurations):
    return pytest.mark.parametrize(
        "params",
        configurations,
        ids=lambda params: "+".join(value for value in params.values() if isinstance(value, str)),
    )


LEARNERS = [
    *steps("learner"),
    step("learner", "svm", solver="exact"),
    step("learner", "sklearn.linear_model.LogisticRegression"),
    step("learner", "sklearn.ensemble.RandomForestClassifier", n_estimators=5),
]
ROW_LEARNERS = [
    learner for learner in LEARNERS if not find_method("learner", learner["learner.name"]).replaces
]
PREPARATIONS = [
    *steps("strategy"),
    *(step("strategy", "fp-tolerance") | oversampler for oversampler in steps("oversampler")),
]
EVERY_METHOD = over([*LEARNERS, *(each | step("learner", "svm") for each in PREPARATIONS)])


@pytest.fixture(scope="module")
def training(make_training):
    """Sixty patients of four candidates: a third are sick, and the last twelve unlabelled."""
    patients = np.arange(240) // 4
    labels = ((patients % 3 == 0) & (np.arange(240) % 4 < 2)).astype(int)
    rows = np.random.default_rng(0).normal(size=(240, 10)) + 1.5 * labels[:, None]
    labels[patients >= 48] = -1
    return make_training((rows - rows.mean(axis=0)) / rows.std(axis=0), labels, patients)


def scores(params, training, seed=1):
    learner = build("learner", params, seed).learn(prepared(params, training, seed, "cpu"))
    return learner.decision_function(training.rows)


@pytest.mark.parametrize("method", METHODS, ids=lambda method: f"{method.step}-{method.name}")
def test_each_parameter_is_a_constructor_argument_with_a_valid_default(method):
    arguments = inspect.signature(resolve_name(method.implementation)).parameters
    assert ("random_state" in arguments, "device" in arguments) == (
        method.abilities.seeded,
        method.abilities.device,
    )
    own = method.parameters.keys() - {"patience"}  # which is the trainer's
    assert set(method.automatic_ranges) <= own <= set(arguments)
    for name in own:
        TypeAdapter(method.parameters[name]).validate_python(arguments[name].default)


@EVERY_METHOD
def test_the_seed_alone_decides_the_scores(params, training):
    with threadpool_limits(1):
        first = scores(params, training)
    scores(params, training, seed=2)
    with threadpool_limits(2):
        assert np.array_equal(scores(params, training), first)


@EVERY_METHOD
def test_the_cache_changes_nothing(params, training):
    shared = replace(training, cache=Cache(10**8))
    scores(params, shared, seed=2)
    scores(step("strategy", "suspicion", k=30) | step("learner", "adaboost"), shared)
    expected = scores(params, training)
    for _ in range(2):
        assert np.array_equal(scores(params, shared), expected)


def shared_generators():
    _, keys, position, *_ = np.random.get_state()  # noqa: NPY002
    states = [random.getstate(), keys.tolist(), position]
    if HAS_TORCH:
        states.append(pytest.importorskip("torch").get_rng_state().tolist())
    return states


@EVERY_METHOD
def test_the_input_and_the_shared_generators_are_left_alone(params, training):
    names = ("rows", "labels", "patients", "patient_labels")
    writable = replace(training, **{name: getattr(training, name).copy() for name in names})
    before = shared_generators()
    scores(params, writable)
    assert shared_generators() == before
    for name in names:
        assert np.array_equal(getattr(writable, name), getattr(training, name))


@EVERY_METHOD
def test_one_class_is_nothing_to_learn(params, training):
    healthy = np.minimum(training.labels, 0)
    with pytest.raises(NothingToLearn):
        scores(params, replace(training, labels=healthy, patient_labels=healthy))


@EVERY_METHOD
def test_a_single_positive_is_enough(params, training):
    labels = np.minimum(training.labels, 0)
    patient_labels = labels.copy()
    labels[0] = 1
    patient_labels[:4] = 1
    lone = replace(training, labels=labels, patient_labels=patient_labels)
    assert np.isfinite(scores(params, lone)).all()


@over(LEARNERS)
def test_a_learner_passes_the_public_check(params):
    parameters = {path.removeprefix("learner."): value for path, value in params.items()}
    assert check_learner(parameters.pop("name"), parameters, tolerance=1e-12) is None


@pytest.mark.skipif(not HAS_TORCH, reason="needs torch")
@pytest.mark.parametrize("name", ["smoteboost", "ramoboost"])
def test_boosted_rbms_pass_the_public_check(name):
    check_learner(name, {"base": "ssrbm", "rounds": 2, "epochs": 10}, tolerance=1e-12)


@pytest.mark.parametrize("kind", ["resnet", "dinov2", "siglip", "clip"])
@pytest.mark.parametrize("name", [method.name for method in METHODS if method.abilities.images])
def test_a_learner_of_images_passes_the_public_check(make_backbone, name, kind):
    check_learner(name, {"backbone": str(make_backbone(kind)), "epochs": 2, "size": 32})


@over(LEARNERS)
def test_zero_lies_between_healthy_and_sick_patients(params, training):
    found = scores(params, training)
    highest = found.reshape(-1, 4).max(axis=1)
    labels = training.patient_labels[::4]
    assert np.median(highest[labels == 0]) < 0 < np.median(highest[labels == 1])


@over([preparation | learner for preparation in PREPARATIONS for learner in ROW_LEARNERS])
def test_any_preparation_composes_with_any_row_level_learner(params, training):
    known = training.labels != -1
    assert roc_auc_score(training.labels[known], scores(params, training)[known]) > 0.8


@over([step("strategy", "sil") | learner for learner in ROW_LEARNERS])
def test_sil_needs_only_patient_labels(params, training):
    by_patient = replace(training, labels=np.full_like(training.labels, -1))
    assert np.array_equal(scores(params, by_patient), scores(params, training))


@over(LEARNERS)
def test_a_learner_does_what_it_declares(params, training):
    method = find_method("learner", params["learner.name"])
    abilities = (LearnerFactory.of(method.name).examined({}) if method.is_own else method).abilities
    found = scores(params, training)
    assert abilities.scale != "vote" or np.abs(found).max() <= 1 + 1e-9
    costly = replace(training, costs=np.where(training.labels == 1, 9.0, training.labels == 0))
    assert np.array_equal(scores(params, costly), found) != abilities.weights
    if abilities.gaps:
        gapped = replace(training, rows=np.where(training.rows > 1.5, np.nan, training.rows))
        assert np.isfinite(scores(params, gapped)).all()


@over(steps("context"))
def test_a_context_shows_a_patient_nobody_elses_rows(params, training):
    def seen(given):
        context = build("context", params)
        return context.rows(given)[context.origins(given.patients)]

    few = training.patients % 7 == 3
    assert np.array_equal(seen(training.select(few)), seen(training)[few])


@over(steps("pooling"))
def test_a_pooling_takes_nobody_elses_scores(params, training):
    pool = build("pooling", params).pool
    row_scores = training.rows[:, 0].astype(float)
    alone = pool(row_scores[:4], training.patients[:4], 1)
    assert alone == pool(row_scores, training.patients, 60)[:1]


def test_a_method_imports_no_slow_library_that_it_does_not_need():
    script = """
import pkgutil, sys
from cadsearch.spec.methods import CATALOGUE
import cadsearch.spec.presets

def loaded():
    slow = {"pandas", "sklearn", "numba", "lightgbm", "imblearn", "torch", "ray", "mlflow"}
    return slow & sys.modules.keys()

assert not loaded(), loaded()
for method in CATALOGUE:
    if method.name in ("logistic", "lightgbm", "extra-trees", "history", "soft"):
        pkgutil.resolve_name(method.implementation)
import cadsearch.models.steps
assert loaded() == {"pandas", "numba"}, loaded()
for method in CATALOGUE:
    if method.name not in ("osrbm", "finetune"):
        pkgutil.resolve_name(method.implementation)
assert loaded() == {"pandas", "sklearn", "numba"}, loaded()
"""
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize(
    ("name", "module"),
    [
        ("AdaBoost", "boosting.adaboost"),
        ("LinearSVM", "linear.svm"),
        ("OSRBM", "oversampling.osrbm"),
        ("SSRBM", "rbm.ssrbm"),
        ("fp_tolerance_costs", "strategies.costs"),
    ],
)
def test_what_users_stored_models_name_stays_in_its_module(name, module):
    assert getattr(models, name).__module__ == f"cadsearch.models.{module}"


def expected_failures(estimator):
    if isinstance(estimator, SSRBM) or getattr(estimator, "solver", None) == "liblinear":
        return {"check_sample_weight_equivalence_on_dense_data": "weights become a random sample"}
    return {}


ESTIMATORS = [AdaBoost(rounds=10), LinearSVM(), LinearSVM(solver="exact")]
if HAS_TORCH:
    ESTIMATORS.append(SSRBM(epochs=20))


@parametrize_with_checks(ESTIMATORS, expected_failed_checks=expected_failures)
def test_scikit_learns_estimator_checks(estimator, check):
    check(estimator)
