"""What a sweep leaves on its run for people to read."""

import re
import time
from contextlib import chdir
from pathlib import Path

import pytest

import cadsearch
from cadsearch.data.writing import write_cohort
from cadsearch.reporting.html import Page
from cadsearch.tracking import tags
from tests.faults.processes import wait_until
from tests.reporting.records import DESCRIPTION, client_of, read_page
from tests.running import small_cohort


@pytest.fixture
def client(copy):
    with chdir(copy):
        yield client_of(copy)


@pytest.fixture
def run_id(client):
    [run] = client.search_runs(["1"], "attributes.run_name = 'first'")
    return run.info.run_id


def again(**options):
    same = {"name": "first", "trials": 4, "folds": 2, "in_process": True}
    return cadsearch.sweep("quick.yaml", "clinic.csv", **same | options)


def logged(result):
    return {path.name: path for path in Path().glob(f"*/*/{result.run_id}/artifacts/report/*")}


def text_of(path):
    return read_page(path).text


def test_a_finished_sweep_states_its_result_and_a_repeat_adds_nothing(client, run_id):
    def without_its_lease():
        run = client.get_run(run_id).data.to_dictionary()
        del run["tags"][tags.HEARTBEAT]
        return run | {"params": {k: v for k, v in run["params"].items() if "driver." not in k}}

    before = without_its_lease()
    files = {path: path.stat().st_mtime_ns for path in Path().glob("mlartifacts/**/*.*")}
    result = again()
    assert without_its_lease() == before
    assert {path: path.stat().st_mtime_ns for path in Path().glob("mlartifacts/**/*.*")} == files

    osps = f"OSPS is {result.holdout.osps:.3f}"
    assert osps in before["tags"][DESCRIPTION]
    assert osps in client.get_model_version(result.model_name, "1").description
    assert osps in text_of(logged(result)["report.html"])
    assert f"{time.gmtime().tm_year}-" in logged(result)["patient-scores.svg"].read_text()
    progress = {"trials_done": 4, "trials_budget": 4, "best_search_osps": result.best.value}
    assert progress.items() <= before["metrics"].items()


def test_a_new_version_replaces_every_figure_keeps_notes_and_outlasts_a_promotion(client):
    first = again()
    (logged(first)["report.html"].parent / "importances.png").write_bytes(b"of version 1")
    ours = client.get_run(first.run_id).data.tags[DESCRIPTION]
    client.set_tag(first.run_id, DESCRIPTION, f"{ours}\n\nAsk radiology.")

    second = again(sensitivity=0.7)
    assert "importances.png" not in logged(second)
    description = client.get_run(second.run_id).data.tags[DESCRIPTION]
    assert description.endswith("\n\nAsk radiology.")
    assert description.count("The threshold,") == 1
    assert f"misses {second.outcome.missed} of" in description
    cadsearch.promote(first.model_uri)
    assert "the champion" not in text_of(logged(second)["report.html"])
    said = f"{second.model_uri}, which is not the champion. The champion is {first.model_uri}"
    assert said in text_of(cadsearch.report("first", out="now.html"))


def test_a_failure_to_draw_costs_no_result_and_leaves_no_old_report(client, monkeypatch, caplog):
    with monkeypatch.context() as patch:
        patch.setattr(Page, "html", lambda page: 1 / 0)
        result = again(sensitivity=0.7)
    assert client.get_run(result.run_id).info.status == "FINISHED"
    assert "could not be logged" in caplog.text
    assert not logged(result)
    assert result.model_uri in text_of(logged(again(sensitivity=0.7))["report.html"])


def test_progress_is_written_while_trials_run(client, run_id):
    def metrics():
        return client.get_run(run_id).data.metrics

    def await_it(done, *_):
        wait_until(lambda: metrics()["trials_done"] == done)
        watched.append(metrics())

    watched = []
    again(trials=7, on_progress=await_it)
    assert [each["trials_done"] for each in watched] == [4, 5, 6, 7]
    assert (watched[-1]["trials_budget"], metrics()["trials_done"]) == (7, 7)


def test_long_notes_are_kept_whole_and_the_description_gives_way(client, run_id):
    notes = "Ask radiology. " * 280 + "Soon."
    client.set_tag(run_id, DESCRIPTION, notes)
    result = again(sensitivity=0.7)
    description = client.get_run(run_id).data.tags[DESCRIPTION]
    assert description.endswith(notes)
    assert len(description) <= 5000
    assert f"{result.holdout.auc:.3f}" in description
    assert "more in the report" in description


def test_evaluating_an_earlier_version_leaves_its_models_description_alone(client):
    later = again(name="second", seed=1)
    cadsearch.evaluate(f"models:/{later.model_name}/1", "clinic.csv")
    assert "The sweep second" in client.get_registered_model(later.model_name).description


def test_a_file_that_is_replaced_by_other_patients_is_listed_twice_under_two_names(client):
    for seed in (1, 2, 2):
        write_cohort(small_cohort(seed), Path("month.csv"))
        cadsearch.evaluate("models:/clinic-quick/1", "month.csv")
    description = client.get_model_version("clinic-quick", "1").description
    titles = re.findall(r"\[(month.*?)\]", description)
    assert len(set(titles)) == len(titles) == 2
