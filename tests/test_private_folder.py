import shutil
import stat

import mlflow
import pytest

import cadsearch
from tests.tables import ward

QUICK = {"folds": 2, "in_process": True, "set": {"learner.trees": 5, "learner.rounds": 5}}


@pytest.fixture(autouse=True)
def _workspace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_only_its_owner_can_read_it_and_delete_removes_a_sweeps_part(tmp_path):
    (private := tmp_path / ".cadsearch").mkdir(mode=0o755)  # as earlier releases left it
    gone, kept = (cadsearch.sweep("svm", "wdbc", trials=1, seed=n, in_process=True) for n in (0, 1))
    assert stat.S_IMODE(private.stat().st_mode) == 0o700
    assert len(list(private.rglob("trial-*"))) == 10

    cadsearch.delete(gone.sweep, yes=True, champion=True)
    holder = mlflow.MlflowClient(kept.tracking_uri).get_model_version(kept.model_name, "2").run_id
    assert {file.parent.name for file in private.rglob("*.npz")} == {kept.run_id, holder}


def test_losing_it_loses_no_trial_and_changes_no_model(tmp_path):
    whole = cadsearch.sweep("screen", ward(200), trials=4, workspace="whole", **QUICK)
    cadsearch.sweep("screen", ward(200), trials=3, **QUICK)
    before = cadsearch.trials(whole.sweep)
    shutil.rmtree(".cadsearch")

    resumed = cadsearch.sweep("screen", ward(200), trials=4, **QUICK)
    assert cadsearch.trials(whole.sweep)[:3] == before
    assert (resumed.ensemble, resumed.threshold) == (whole.ensemble, whole.threshold)
