"""Gaps, categories, the guard and ensembles, from the sweep to the served model."""

import logging

import mlflow
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import cadsearch
from tests.running import small_cohort
from tests.tables import ward

QUICK = {"in_process": True, "folds": 3, "set": {"learner.rounds": 20}}


def table():
    exported = ward(500)
    exported.loc[::25, "weight"] = 999
    exported.loc[7::50, "pain"] = [f"odd {n}" for n in range(10)]
    return exported


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    return tmp_path_factory.mktemp("ward")


@pytest.fixture(scope="module")
def result(workspace):
    return cadsearch.sweep(
        "screen", table(), trials=5, missing_values="999", workspace=workspace, **QUICK
    )


def held_out(result):
    return table().set_index("patient_id").loc[result.holdout.patients].reset_index()


def test_screen_starts_from_each_family_and_registers_their_weighted_mean(result, workspace):
    families = [
        trial.params["learner.name"]
        for trial in cadsearch.trials(result.sweep, workspace=workspace)
    ]
    assert families[:3] == ["logistic", "lightgbm", "extra-trees"]
    # The extra trees weigh too little here for their share of the scoring.
    assert {member.learner for member in result.ensemble} == {"logistic", "lightgbm"}
    assert sum(member.weight for member in result.ensemble) == pytest.approx(1)
    assert result.holdout.auc > 0.85
    run = mlflow.MlflowClient(result.tracking_uri).get_run(result.run_id)
    assert all(f"trial {member.trial} " in run.data.tags["ensemble"] for member in result.ensemble)
    assert any("categories: 'pain'" in warning for warning in result.warnings)


def test_the_hold_out_predict_evaluate_and_a_served_model_all_decide_alike(result, workspace):
    patients = held_out(result)
    decided = cadsearch.predict(result.model_uri, patients, workspace=workspace)
    assert roc_auc_score(patients["label"], decided["score"].clip(upper=1e9)) == pytest.approx(
        result.holdout.auc
    )
    assert (decided["decision"] == "clear").sum() == result.outcome.cleared_negatives > 0
    doubtful = decided["reason"].str.contains("at their worst")
    assert doubtful.sum() == result.holdout.doubtful
    assert (
        decided["reason"].str.contains("pain is").sum()
        == result.holdout.doubtful_by_feature["pain"]
    )

    evaluation = cadsearch.evaluate(result.model_uri, patients, workspace=workspace)
    assert (evaluation.outcome, evaluation.doubtful) == (result.outcome, result.holdout.doubtful)
    served = mlflow.pyfunc.load_model(str(next(workspace.rglob("MLmodel")).parent))
    columns = ["patient_id", "decision", "reason"]
    pd.testing.assert_frame_equal(served.predict(patients)[columns], decided[columns])
    older = served.predict(ward(100, seed=1, age=75))
    assert "shifted from training: age" in older["warning"][0]
    assert "clear" in set(older["decision"])


def test_the_model_remembers_the_codes_for_a_gap(result, workspace):
    coded, empty = (ward(30, seed=1).assign(weight=value) for value in (999, np.nan))
    decided = cadsearch.predict(result.model_uri, coded, workspace=workspace)
    pd.testing.assert_frame_equal(
        decided, cadsearch.predict(result.model_uri, empty, workspace=workspace)
    )
    assert np.isfinite(decided["score"]).any()


def test_no_rare_level_is_stored_by_name_and_nothing_as_a_pickle(result, workspace):
    folder = next(workspace.rglob("MLmodel")).parent
    texts = set()
    for file in folder.rglob("*.npz"):
        with np.load(file, allow_pickle=False) as arrays:
            texts.update(*(x.ravel() for x in arrays.values() if x.dtype.kind not in "biuf"))
    assert texts - {""} == {"typical", "atypical", "none"}
    assert not [file for file in folder.rglob("*.json") if "odd" in file.read_text()]


def test_a_resumed_sweep_builds_the_same_ensemble_and_each_one_counts_as_a_look(result, workspace):
    options = {"name": "in-parts", "model_name": "parts", "workspace": workspace, **QUICK}
    first = cadsearch.sweep("screen", table(), trials=2, missing_values="999", **options)
    second = cadsearch.sweep("screen", table(), trials=5, missing_values="999", **options)
    assert (second.ensemble, second.holdout) == (result.ensemble, result.holdout)
    assert first.holdout_scorings == second.holdout_scorings == result.holdout_scorings + 1
    again = cadsearch.sweep("screen", table(), trials=5, missing_values="999", **options)
    assert (again.model_uri, again.ensemble) == (second.model_uri, second.ensemble)


def test_every_space_learns_from_gaps_unless_told_to_review_them(workspace):
    options = {"trials": 2, "workspace": workspace, **QUICK}
    reviewing = cadsearch.sweep("adaboost", ward(seed=3), missing="review", **options)
    learning = cadsearch.sweep("adaboost", ward(seed=3), **options)
    advice = [
        [w for w in each.warnings if "--missing learn" in w] for each in (reviewing, learning)
    ]
    assert [*map(len, advice)] == [1, 0]
    assert reviewing.holdout.auc < 0.6 < 0.8 < learning.holdout.auc
    assert reviewing.holdout.stopped["missing or non-finite value"] > 40


def test_unscored_positives_do_not_hide_behind_the_bound(result, workspace, caplog):
    site = ward(600, seed=4)
    sick = site.index[site["label"] == 1]
    site = site.drop(sick[60:])
    site.loc[sick[:57], "age"] = np.inf
    with caplog.at_level(logging.WARNING):
        calibration = cadsearch.calibrate(
            result.model_uri, site, sensitivity=0.95, workspace=workspace
        )
    assert calibration.threshold.sensitivity_bound > 0.95
    assert calibration.threshold.scored_bound == pytest.approx(0.05 ** (1 / 3))
    assert "promises only 36.8%" in " ".join(calibration.warnings)


def test_no_threshold_is_set_on_a_file_in_other_units(result, workspace):
    site = ward(seed=5)
    with pytest.raises(cadsearch.InputError, match="age is over 2 times as large"):
        cadsearch.calibrate(
            result.model_uri, site.assign(age=12 * site["age"]), workspace=workspace
        )


@pytest.mark.parametrize("labels", ["label", "patient_label"])
def test_screen_searches_contexts_and_poolings_under_either_kind_of_label(workspace, labels):
    cohort = small_cohort()
    rows = pd.DataFrame(cohort.views["features"], columns=cohort.feature_names)
    by_row = {
        "label": cohort.candidate_labels,
        "patient_label": cohort.patient_labels[cohort.candidate_patients],
    }
    rows = rows.assign(patient_id=cohort.candidate_patients, **{labels: by_row[labels]})
    options = QUICK | {"set": {"learner.rounds": 20, "learner.trees": 20}}
    result = cadsearch.sweep("screen", rows, trials=12, workspace=workspace, **options)
    trials = cadsearch.trials(result.sweep, workspace=workspace)
    assert all(trial.state == "finished" and trial.folds for trial in trials)
    assert {trial.params["context.name"] for trial in trials[:9]} == {"none", "relative", "summary"}
    assert all(
        ("pooling.name" in t.params) != (t.params["context.name"] == "summary") for t in trials
    )
    assert result.holdout.auc > 0.7

    together = cadsearch.predict(result.model_uri, rows, workspace=workspace)
    alone = cadsearch.predict(
        result.model_uri, rows[rows["patient_id"] == 5][::-1], workspace=workspace
    )
    assert alone["score"][0] == pytest.approx(together["score"][5], rel=1e-12)
