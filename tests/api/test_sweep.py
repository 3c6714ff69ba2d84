import io
import json
import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
import pytest
from mlflow import MlflowClient
from sklearn.metrics import roc_auc_score

import cadsearch
from cadsearch import CadsearchError, InputError
from tests.running import ON_RAY, Cadsearch, small_cohort, write_quick_inputs

EITHER_WAY = [pytest.param(True, id="here"), pytest.param(False, id="ray", marks=pytest.mark.slow)]


def sweep_in(workspace, **options):
    usual = {
        "workspace": workspace,
        "overlap": 2,
        "name": "first",
        "workers": 1,
        "in_process": True,
    }
    return cadsearch.sweep(workspace / "quick.yaml", workspace / "clinic.csv", **usual | options)


def essentials(trials):
    return [(trial.number, trial.state, trial.params, trial.folds) for trial in trials]


def client_of(workspace):
    uri = f"sqlite:///{workspace / 'mlflow.db'}"
    return MlflowClient(uri, uri)


@pytest.fixture(scope="module")
def on_ray(swept, tmp_path_factory):
    """The same sweep on two workers, as a user's shell starts it."""
    cli = Cadsearch(tmp_path_factory.mktemp("on-ray"))
    write_quick_inputs(cli.folder)
    flags = ("--workers=2", ON_RAY, "--overlap=2", "--name=first", "--json")
    return cli, cli.run_apart(*swept.words, *flags)


def test_two_workers_give_the_trials_and_figures_of_one_process(swept, on_ray):
    cli, ran = on_ray
    here, there = (cadsearch.trials("first", workspace=each.folder) for each in (swept.cli, cli))
    assert essentials(there) == essentials(here)
    assert json.loads(ran.stdout)["holdout"] == swept.result["holdout"]


def test_the_winner_is_the_best_of_the_search(swept):
    trials = swept.cli.json("trials", "first")
    assert [trial["number"] for trial in trials] == list(range(14))
    finished = [trial["value"] for trial in trials if trial["state"] == "finished"]
    assert 3 <= len(finished) < 14
    assert swept.result["trials"] == {
        "finished": len(finished),
        "pruned": 14 - len(finished),
        "failed": 0,
    }
    assert swept.result["best"]["value"] == max(finished)
    assert swept.result["model_uri"] == "models:/clinic-quick/1"


def test_progress_comes_in_plain_lines_without_chatter(swept, on_ray):
    warnings = "".join(f"Warning: {each}\n" for each in swept.result["warnings"])
    lines = on_ray[1].stderr.removeprefix(warnings).splitlines()
    assert swept.stderr.startswith(warnings + lines[0])
    on_a_busy_machine = ("Warning: Waiting for a worker",)
    assert all(line.startswith(("Starting", "Trials ", *on_a_busy_machine)) for line in lines), (
        lines
    )
    assert any(line.startswith("Trials 14/14, best search OSPS") for line in lines)


def test_predicting_the_hold_out_gives_the_reported_figures_again(swept, tmp_path):
    table = pd.read_csv(swept.cli.folder / "clinic.csv", dtype={"patient_id": str})
    holdout = table[table["patient_id"].isin(swept.held_out)]
    sick = holdout.groupby("patient_id")["label"].max() == 1
    unlabelled = holdout.drop(columns=["label", "patient_label", "lesion_id"], errors="ignore")
    unlabelled.iloc[::-1, ::-1].assign(remark="text").to_csv(tmp_path / "new.csv", index=False)

    printed = swept.cli.run("predict", swept.champion, "--data", tmp_path / "new.csv").stdout
    decided = pd.read_csv(io.StringIO(printed), dtype={"patient_id": str}, index_col="patient_id")
    decided, reported = decided.loc[sick.index], swept.result["holdout"]
    scores = decided["score"]
    assert np.mean(scores[~sick] < scores[sick].min()) == pytest.approx(reported["osps"])
    assert roc_auc_score(sick, scores) == pytest.approx(reported["auc"])
    assert (reported["positives"], reported["negatives"]) == (sick.sum(), (~sick).sum())
    assert set(decided["decision"][sick]) == {"review"}
    assert (
        np.sum(decided["decision"] == "clear") == swept.result["outcome"]["cleared_negatives"] > 0
    )


def test_every_trial_is_a_child_run_with_its_figures(swept):
    client = client_of(swept.cli.folder)
    parent = client.get_run(swept.result["run_id"])
    runs = client.search_runs([parent.info.experiment_id], order_by=["metrics.cv_osps DESC"])
    best, *_ = children = [run for run in runs if run.info.run_id != parent.info.run_id]
    assert {run.info.status for run in runs} == {"FINISHED", "KILLED"}
    assert {run.data.tags["mlflow.parentRunId"] for run in children} == {parent.info.run_id}
    assert len(children) == 14
    folds = [metric.value for metric in client.get_metric_history(best.info.run_id, "fold_osps")]
    assert folds == swept.result["best"]["folds"]["osps"]
    assert best.data.metrics["cv_osps"] == swept.result["best"]["value"]
    assert {"strategy.gamma", "learner.rounds"} <= best.data.params.keys()
    assert best.data.tags["host"]
    assert {"space", "seed", "search_data", "holdout.positive_patients", "version.ray"} <= set(
        parent.data.params
    )


def test_no_patient_id_reaches_the_store(swept):
    with closing(sqlite3.connect(swept.cli.folder / "mlflow.db")) as database:
        stored = "\n".join(database.iterdump()).encode()
    files = [path for path in (swept.cli.folder / "mlartifacts").rglob("*") if path.is_file()]
    stored += b"".join(path.read_bytes() for path in files)
    assert not [patient for patient in small_cohort().patient_ids if patient.encode() in stored]
    assert not [path for path in files if path.suffix in (".pkl", ".pickle")]


def test_the_same_command_again_reports_the_result_and_adds_nothing(swept):
    said = swept.cli.run(*swept.words, "--overlap", 2, "--name", "first")
    assert said.stderr.splitlines() == [f"Warning: {each}" for each in swept.result["warnings"]]
    for fact in (f"{swept.result['holdout']['osps']:.3f}", "models:/clinic-quick/1", "simulated"):
        assert fact in said.stdout
    assert swept.cli.json(*swept.words, "--overlap", 2, "--name", "first") == swept.result


def test_extending_a_shorter_sweep_gives_the_same_trials(swept, copy):
    sweep_in(copy, name="second", trials=5, model_name="other")
    result = sweep_in(copy, name="second", model_name="other")
    first, second = (cadsearch.trials(name, workspace=copy) for name in ("first", "second"))
    assert essentials(second) == essentials(first)
    assert result.holdout.to_dict() == swept.result["holdout"]
    assert [each.name for each in cadsearch.sweeps(workspace=copy)] == ["first", "second"]


def test_a_changed_specification_is_refused_by_name(copy):
    with pytest.raises(InputError, match=r"learner.depth was \[1, 2\] and is now 3; seed was 0"):
        sweep_in(copy, seed=4, set={"learner.depth": 3})


def test_another_guarantee_is_a_new_version_without_new_trials(swept, copy):
    result = sweep_in(copy, sensitivity=0.7, confidence=0.9)
    assert (result.model_uri, result.holdout_scorings) == ("models:/clinic-quick/2", 1)
    assert result.threshold.rank == result.outcome.missed + 1 > 1
    assert result.threshold.sensitivity_bound >= 0.7
    assert result.trials.to_dict() == swept.result["trials"]


def test_top_registers_runners_up_and_counts_their_looks_at_the_hold_out(copy):
    result = sweep_in(copy, top=3)
    assert [each.trial for each in result.runners_up] == [t.number for t in result.leaderboard[1:3]]
    assert (result.holdout_scorings, result.ensemble) == (1 + 3, [])


def test_the_champion_changes_for_a_better_search_figure_on_the_same_folds_only(copy):
    weak = {"set": {"learner.rounds": 1, "learner.depth": 1}, "trials": 1, "model_name": "ladder"}
    assert sweep_in(copy, name="weak", **weak).not_champion_because is None
    assert sweep_in(copy, model_name="ladder").not_champion_because is None
    assert "searched as well or better" in sweep_in(copy, name="weak", **weak).not_champion_because
    elsewhere = sweep_in(copy, name="elsewhere", folds=3, trials=1, model_name="ladder")
    assert "other folds" in elsewhere.not_champion_because
    fewer_features = sweep_in(copy, name="fewer", ignore=["feature_1"], trials=1)
    assert fewer_features.holdout_scorings == elsewhere.holdout_scorings + 1 == 4


@pytest.mark.parametrize("in_process", EITHER_WAY)
def test_a_sweep_whose_first_trials_all_fail_stops_and_shows_why(
    copy, monkeypatch, request, in_process
):
    monkeypatch.setenv("PYTHONPATH", str(request.config.rootpath))
    with pytest.raises(CadsearchError, match="NaN"):
        sweep_in(
            copy,
            name="broken",
            set={"learner.name": "tests.learners.ScoresNaN"},
            in_process=in_process,
        )
    assert [trial.state for trial in cadsearch.trials("broken", workspace=copy)] == ["failed"] * 5


@pytest.mark.parametrize("in_process", EITHER_WAY)
def test_users_text_stays_text_and_a_timeout_ends_the_search(copy, in_process):
    name = 'it\'s "odd" `x` % [/b] or 1=1 --'
    compute = {"in_process": in_process, "trial_timeout": None if in_process else 3600}
    result = sweep_in(copy, name=name, timeout=1e-6, trials=50, **compute)
    assert result.trials.finished == 1
    assert len(cadsearch.trials(name, workspace=copy)) == 1
    with pytest.raises(InputError, match="There is no sweep"):
        cadsearch.trials("' or name like '%", workspace=copy)


def test_features_that_only_identify_the_patient_stay_at_chance(copy):
    random, patients, rows = np.random.default_rng(0), 600, 5
    table = pd.DataFrame(np.repeat(random.normal(size=(patients, 6)), rows, axis=0)).add_prefix("x")
    table["patient_id"] = np.repeat(np.arange(patients), rows)
    table["label"] = np.repeat(random.integers(0, 2, patients), rows)
    memorising = {"learner.rounds": 150, "learner.depth": 4}
    result = cadsearch.sweep(
        "fpt-adaboost", table, workspace=copy, trials=3, set=memorising, in_process=True
    )
    assert result.best.mean("auc") == pytest.approx(0.5, abs=0.09)
    assert result.holdout.auc == pytest.approx(0.5, abs=0.13)
    assert any("gamma can have no effect" in warning for warning in result.warnings)
    json.dumps(result.to_dict(), allow_nan=False)
