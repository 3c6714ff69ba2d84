import json
import os
import re
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import requests

from cadsearch.data.writing import write_cohort
from cadsearch.spec.options import StoreOptions
from cadsearch.tracking.store import open_store
from cadsearch.tracking.sweeps import Sweeps
from cadsearch.tracking.ui_app import serving
from tests.faults.clinic import IN_PROCESS, MODEL, TRIALS
from tests.running import small_cohort

pytestmark = pytest.mark.slow

AWKWARD_NAME = "100% of %41 é? #2"


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_copied_then_moved_workspace_never_touches_its_old_places(swept, undisturbed, tmp_path):
    write_cohort(small_cohort(seed=1), tmp_path / "new.csv")
    predict = ("predict", f"models:/{MODEL}/2", "--data", tmp_path / "new.csv")
    original = contents(undisturbed.folder)
    swept.folder = swept.folder.rename(tmp_path / AWKWARD_NAME)

    assert "This workspace has moved" in swept.sweep("--confidence=0.9", IN_PROCESS).ends().err
    decisions = swept.start(*predict).ends().out
    assert len(decisions.splitlines()) == 1 + 240
    assert contents(undisturbed.folder) == original

    swept.folder = swept.folder.rename(tmp_path / "plain")
    assert swept.start(*predict).ends().out == decisions
    swept.sweep("--confidence=0.8", IN_PROCESS).ends()
    assert len(list(swept.folder.glob("mlartifacts/**/MLmodel"))) == 3
    assert {path.name for path in tmp_path.iterdir()} == {"plain", "orders", "new.csv"}


def test_changed_data_under_the_same_name_is_refused_and_nothing_is_lost(swept):
    data = swept.folder / "clinic.csv"
    before = data.read_bytes()
    data.write_bytes(b"".join(before.splitlines(keepends=True)[:-1]))

    refusal = swept.sweep(IN_PROCESS).ends(2).err

    assert re.search(r"started differently: (search|holdout) data was", refusal)
    assert "choose another --name" in refusal
    data.write_bytes(before)
    swept.completes(swept.sweep(IN_PROCESS))


def test_two_sweeps_start_on_one_empty_store_with_the_ui_open(clinic, tmp_path):
    clinic.folder = clinic.folder.rename(tmp_path / AWKWARD_NAME)
    order = clinic.order("stall", 1)
    first, second = clinic.sweep(), clinic.sweep("--name=other", "--sampler=random", "--trials=30")
    first.runs_until((clinic.folder / "mlflow.db").exists)
    ui = clinic.start("ui")
    address = ui.runs_until(lambda: re.search(r"http://[\d.:]+", ui.out))[0]

    def browse():
        search = f"{address}/ajax-api/2.0/mlflow/runs/search"
        answer = requests.post(search, json={"experiment_ids": ["1"]}, timeout=120)
        answer.raise_for_status()
        return answer.json().get("runs", [])

    browse()
    order.unlink()
    ui.runs_until(lambda: browse() and None not in (first.process.poll(), second.process.poll()))

    results = [json.loads(job.ends().out) for job in (first, second)]
    store = clinic.store
    assert store.trials() == clinic.expected
    assert [trial["name"] for trial in store.trials("other")] == [f"trial {n}" for n in range(30)]
    assert len(browse()) == 2 + TRIALS + 30
    assert (store.running(), store.versions()) == ([], [1, 2])
    [champion] = [r for r in results if r["model_uri"].endswith(f"/{store.champion()}")]
    assert champion["best"]["value"] == max(result["best"]["value"] for result in results)
    assert {path.name for path in tmp_path.iterdir()} == {AWKWARD_NAME, "orders"}


def test_more_than_a_thousand_trials_list_and_resume_whole(swept):
    with open_store(StoreOptions(workspace=swept.folder)) as store:
        ledger = Sweeps(store).named("ridge")
        # Copies share their start time, which is the hardest case for paging.
        worst = min(ledger.trials(), key=lambda trial: (trial.value, trial.mean("auc")))
        ledger.record(*(worst.model_copy(update={"number": n}) for n in range(TRIALS, 1005)))

    job = swept.sweep("--trials=1007", IN_PROCESS).ends()

    assert "Resuming ridge at 1005 of 1007" in job.err
    listed = json.loads(swept.start("trials", "ridge", "--json").ends().out)
    assert sorted(trial["number"] for trial in listed) == list(range(1007))
    assert len(swept.store.trial_runs()) == 1007


@pytest.fixture
def small_disk(clinic):
    """Mounts 8 MB at ``disk``, which only the clinic's commands see. Yields a way in for us."""
    disk = clinic.folder / "disk"
    disk.mkdir()
    is_root = os.geteuid() == 0
    unshare = ["unshare", "--mount", *([] if is_root else ["--map-root-user"])]
    script = 'mount -t tmpfs -o size=8m tmpfs "$0" && echo mounted && exec sleep infinity'
    holder = clinic.launch(*unshare, "sh", "-c", script, disk)
    holder.runs_until(lambda: holder.out)
    as_user = [] if is_root else ["--user", "--preserve-credentials"]
    pid = holder.process.pid
    clinic.prefix = ("nsenter", f"--target={pid}", "--mount", "--wd", *as_user)
    return Path(f"/proc/{pid}/root{disk}")


def test_a_full_disk_is_named_and_the_sweep_resumes_once_there_is_room(clinic, small_disk):
    def leave_free(size):
        (small_disk / "filler").write_bytes(b"")
        (small_disk / "filler").write_bytes(bytes(shutil.disk_usage(small_disk).free - size))

    def assert_disk_is_full(job):
        assert "The disk is full" in job.ends(1).err
        assert "Retrying" not in job.err

    leave_free(100_000)
    assert_disk_is_full(clinic.sweep("--workspace=disk", IN_PROCESS))

    leave_free(4_000_000)
    with clinic.stalled_at(5, "--workspace=disk") as (job, _):
        listing = ("trials", "ridge", "--json", "--workspace=disk")
        job.runs_until(lambda: len(json.loads(clinic.start(*listing).ends().out)) == 5)
        leave_free(0)
    assert_disk_is_full(job)
    assert_disk_is_full(clinic.sweep("--workspace=disk", IN_PROCESS))

    leave_free(4_000_000)
    job = clinic.sweep("--workspace=disk", IN_PROCESS).ends()
    assert "Resuming ridge at 5 of" in job.err
    shutil.copy(small_disk / "mlflow.db", clinic.folder)
    clinic.completes(job)


def test_two_uis_that_start_together_each_show_their_own_store(tmp_path):
    def experiments_shown(name):
        (tmp_path / name).mkdir()
        with open_store(StoreOptions(workspace=tmp_path / name), create=True) as store:
            store.experiment_for(name)
            together.wait()
            with serving(store, None) as (address, _):
                search = f"{address}/ajax-api/2.0/mlflow/experiments/search"
                answer = requests.post(search, json={"max_results": 9}, timeout=120).text
                together.wait(300)
                return answer

    together = threading.Barrier(2)
    with ThreadPoolExecutor(2) as pool:
        north, south = pool.map(experiments_shown, ["north-site", "south-site"])
    assert ("north-site" in north, "south-site" in north) == (True, False)
    assert ("north-site" in south, "south-site" in south) == (False, True)
