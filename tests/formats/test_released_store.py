"""A release's workspace, with a sweep and a model of each family, opens whole."""

from pathlib import Path

import mlflow
import numpy as np
import pandas as pd
import pytest

import cadsearch
from tests.formats.likeness import losses
from tests.formats.program import FAMILIES, STORE, new_patients

each_family = pytest.mark.parametrize("family", FAMILIES)


@each_family
def test_a_model_decides_as_it_did(release, family):
    decisions = cadsearch.predict(f"models:/{family}@champion", new_patients(family), **STORE)
    assert not losses(release.answers["families"][family]["decisions"], decisions.to_dict("list"))


@each_family
def test_mlflow_serves_the_same_decisions(release, family):
    cadsearch.sweeps(**STORE)  # tells the store where it now is
    client = mlflow.MlflowClient(f"sqlite:///{Path.cwd()}/store/mlflow.db")
    model = mlflow.pyfunc.load_model(client.get_model_version(family, "1").source)
    name = new_patients(family)
    decisions = model.predict(pd.read_csv(name) if name.endswith("csv") else pd.read_parquet(name))
    released = release.answers["families"][family]["decisions"]
    scores = np.nan_to_num(released["score"]).tolist()  # JSON over HTTP has no infinity
    assert not losses(released | {"score": scores}, decisions.to_dict("list"))


@each_family
def test_the_same_call_returns_the_version_that_it_has(release, family):
    result = FAMILIES[family].in_python()
    assert result.model_uri == f"models:/{family}/1"
    assert not losses(release.answers["families"][family]["result"], result.to_dict())


@pytest.mark.parametrize("name", ["pixels", "forest", "contest"])
def test_a_report_is_written(release, name):
    page = cadsearch.report(name, **STORE).read_text()
    families, contest = release.answers["families"], release.answers["json"]["compare"]
    result = families[name]["result"] if name in families else contest["methods"][0]
    assert f"{result['holdout']['auc']:.3f}" in page


@each_family
def test_a_winner_is_refitted_to_the_same_scores(release, family):
    released = release.answers["families"][family]["decisions"]
    uri = FAMILIES[family].in_python(model_name=f"{family}-again").model_uri
    now = cadsearch.predict(uri, new_patients(family), **STORE)
    scored = np.isfinite(now["score"])  # a newer model may send more patients to review unscored
    assert scored.mean() > 0.7
    assert list(now["score"][scored]) == pytest.approx(
        np.array(released["score"])[scored], rel=1e-3, abs=1e-3
    )


@each_family
def test_a_sweep_is_extended_as_the_release_would_extend_it(release, family):
    released = release.answers["families"][family]
    before = cadsearch.trials(family, **STORE)
    result = FAMILIES[family].in_python(trials=3, in_process=True)
    *kept, added = cadsearch.trials(family, **STORE)
    assert (result.run_id, kept) == (released["result"]["run_id"], before)
    assert not losses(released["next_trial"]["params"], added.params)
    assert added.mean("auc") == pytest.approx(
        np.mean(released["next_trial"]["folds"]["auc"]), abs=0.01
    )
