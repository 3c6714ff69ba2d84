import pytest
from ruamel.yaml import YAML

import cadsearch
from cadsearch import InputError
from cadsearch.spec.domains import Range
from cadsearch.spec.space_files import load_space
from cadsearch.spec.yaml_text import parse_assignment

SVM = "learner:\n  name: svm\n  C: {low: 1e-3, high: 10, log: true}\n"


@pytest.fixture
def space(tmp_path):
    def load(text, *assignments):
        path = tmp_path / "mine.yaml"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return load_space(path, dict(map(parse_assignment, assignments)))

    return load


def domains(space, step="learner"):
    return dict(space.steps[step][0].domains)


@pytest.mark.parametrize("name", cadsearch.spaces())
def test_a_built_in_space_survives_being_written_out(name, space, tmp_path):
    built_in = load_space(name)
    YAML(typ="safe").dump(built_in.describe_steps(), tmp_path / "copy.yaml")
    assert built_in.description
    assert load_space(tmp_path / "copy.yaml").describe_steps() == built_in.describe_steps()


@pytest.mark.parametrize(
    "text", [SVM, SVM.replace("\n", "\r\n"), "\ufeff" + SVM, f"# mine\n---\n{SVM}\n\n"]
)
def test_as_editors_save_it(text, space):
    assert domains(space(text)) == {"C": Range(0.001, 10.0, log=True)}


def test_whole_ends_do_not_make_a_real_parameter_whole(space):
    assert not domains(space("learner: {name: svm, C: {low: 1, high: 10}}"))["C"].is_whole


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("lerner: {name: svm}", "Did you mean 'learner'"),
        ("learner: {name: adabost}", "Did you mean 'adaboost'"),
        ("learner: {name: adaboost, round: 3}", "Did you mean 'rounds'"),
        ("learner: {name: svm, C: {low: 1, hihg: 2}}", "Did you mean 'high'"),
        ("learner: {name: svm, C: {low: 2, high: 1}}", "learner.C: low must not exceed high"),
        ("learner: {name: svm, C: {low: 1}}", "numbers for low and high"),
        ("learner: {name: svm, C: {low: 1, high: 2, step: 0.3}}", "whole steps"),
        ("learner: {name: svm, C: {low: 1, high: 2, step: 1e-12}}", "whole steps"),
        ("learner: {name: svm, C: .nan}", "learner.C"),
        ("learner: {name: svm, C: []}", "empty"),
        ("learner: {name: svm, C: 1, C: 2}", "duplicate key"),
        ("learner: {name: adaboost, depth: 1.5}", "learner.depth"),
        ("learner: {name: adaboost, depth: true}", "learner.depth"),
        ("learner: {name: adaboost, rounds: {low: 0, high: 5}}", "learner.rounds"),
        ("strategy: {name: fp-tolerance, gamma: {low: 0, high: 1, log: true}}\n" + SVM, "above 0"),
        ("strategy: sil\nlearner: em-dd", "learns from whole patients"),
        ("objective: accuracy\n" + SVM, "osps, osps@K, pauc, pauc@PERCENT, auc or gmean"),
        ("trials: 0\n" + SVM, "at least 1"),
        ("trials: 2.5\n" + SVM, "trials: .* integer"),
        ("refit: 1\n" + SVM, "refit: .* boolean"),
        ("folds: 31\n" + SVM, "folds: .* 30"),
        ("view: pixel\n" + SVM, "view: .* 'pixels'"),
        ("strategy: sil", "needs a learner"),
        ("learner: []", "empty"),
        ("", "mapping"),
        ("learner:\n\tname: svm", "line 2"),
        ("learner: !!python/object/apply:os.getcwd []", "Cannot read the YAML"),
        ("learner: " + "[" * 5000, "nests deeper"),
        ("a: &a [1, 1]\nb: &b [*a, *a]\nc: [*b, *b]", "alias"),
        ("a: &a [*a]", "alias"),
        ("#" * 100_001, "100,000 bytes"),
        (SVM.encode("utf-16"), "not UTF-8"),
    ],
    ids=lambda value: repr(value)[:40],
)
def test_a_mistake_is_named(text, message, space):
    with pytest.raises(InputError, match=message):
        space(text)


def test_an_unknown_space_gets_a_suggestion():
    with pytest.raises(InputError, match="Did you mean 'fpt-adaboost'"):
        load_space("ftp-adaboost")


def test_set_changes_values_ranges_and_methods_in_any_order(space):
    changed = space(SVM, "oversampler.ratio=[1, 2]", "oversampler.name=smote", "learner.C=1e-2")
    assert domains(changed) == {"C": 0.01}
    assert domains(changed, "oversampler") == {"ratio": (1.0, 2.0)}


def test_set_reaches_only_the_alternatives_that_have_the_parameter():
    svm, adaboost = load_space("auto", {"learner.depth": 2}).steps["learner"]
    assert "depth" not in svm.domains
    assert adaboost.domains["depth"] == 2


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("learner.depth=2", "Cannot set"),
        ("learner.solvr=exact", "'learner.solver'"),
        ("C", "PATH="),
    ],
)
def test_a_set_that_would_do_nothing_is_refused(assignment, message, space):
    with pytest.raises(InputError, match=message):
        space(SVM, assignment)


def test_a_conditional_grid_gives_a_multi_instance_learner_no_strategy(space):
    grid = space("strategy: [none, sil]\nlearner: [{name: svm, C: [1, 2]}, em-dd]").grid()
    assert len(grid) == 5
    assert {"learner.name": "em-dd"} in grid


def test_a_log_grid_is_evenly_spaced_in_logarithms():
    assert Range(0.001, 10.0, log=True).grid() == [0.001, 0.01, 0.1, 1.0, 10.0]


@pytest.mark.parametrize(
    ("written", "points"),
    [
        ({"low": 0, "high": 1}, [0, 0.25, 0.5, 0.75, 1]),
        ({"low": 0, "high": 1, "step": 1}, [0, 1]),
        ({"low": 1, "high": 2, "step": 0.5}, [1, 1.5, 2]),
        ({"low": 1, "high": 3}, [1, 2, 3]),
    ],
)
def test_an_own_learners_range_is_whole_unless_it_is_a_share_or_has_finer_steps(written, points):
    space = load_space({"learner": {"name": "sklearn.linear_model.SGDClassifier", "x": written}})
    assert [each["learner.x"] for each in space.grid()] == points
