"""What users pickled with a release still loads, and works."""

import pickle
from pathlib import Path

import numpy as np
import pytest
from sklearn.base import clone

import cadsearch
from cadsearch import metrics, models
from tests.formats.likeness import attributes, losses, of_the_result
from tests.formats.program import FAMILIES, WITH_JSON

pytestmark = pytest.mark.usefixtures("release")


def unpickled(name):
    return pickle.loads(Path("pickles", f"{name}.pickle").read_bytes())


@pytest.fixture
def examples():
    cohort = cadsearch.load("cohort.csv")
    return cohort.views["features"], cohort.candidate_labels


def test_classifiers_score_as_they_did_and_can_be_fitted_again(examples):
    rows, labels = examples
    kinds = models.AdaBoost, models.LinearSVM, models.SSRBM
    for kind, (classifier, scores) in zip(kinds, unpickled("classifiers"), strict=True):
        assert type(classifier) is kind
        assert classifier.decision_function(rows) == pytest.approx(scores, abs=1e-5)
        assert np.array_equal(classifier.predict(rows), scores > 0)
        refitted = clone(classifier).fit(rows, labels)
        assert refitted.decision_function(rows) == pytest.approx(scores, abs=1e-3)


def test_the_sampler_resamples(examples):
    sampler, labels = unpickled("sampler")
    assert type(sampler) is models.OSRBM
    assert np.array_equal(sampler.fit_resample(*examples)[1], labels)


def test_a_cohort_finds_its_sweep_again(release):
    cohort, call = unpickled("cohort"), FAMILIES["svm"]
    assert cadsearch.inspect(cohort).fingerprint == cadsearch.inspect("cohort.csv").fingerprint
    result = cadsearch.sweep(call.subject, cohort, **call.options)
    assert not losses(release.answers["families"]["svm"]["result"], result.to_dict())


def test_a_threshold_and_the_functions_are_todays():
    threshold, today = unpickled("threshold"), metrics.place_threshold(range(40), sensitivity=0.8)
    assert type(threshold) is metrics.Threshold
    assert not losses(vars(threshold), vars(today))
    assert "rank=" in repr(threshold)
    functions = [models.fp_tolerance_costs, metrics.osps, metrics.auc, metrics.gmean]
    assert unpickled("functions") == functions


@pytest.mark.filterwarnings("error")  # pydantic only warns of a field that it cannot write
@pytest.mark.parametrize("name", WITH_JSON)
def test_a_result_keeps_its_figures(release, name):
    released, result = of_the_result(release.answers["json"][name]), unpickled("results")[name]
    assert not losses(released, attributes(result, released))
    if WITH_JSON[name].function != "detect":
        written = [r.to_dict() for r in result] if isinstance(result, list) else result.to_dict()
        assert not losses(released, written)
