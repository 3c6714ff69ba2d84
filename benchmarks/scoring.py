"""Using a model: doubtful values in histories, and one patient at a time."""

import logging
import subprocess
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import cadsearch
from benchmarks.measuring import Comparison, median_seconds
from benchmarks.sweeping import scratch
from cadsearch.model_folder import SCREENER_FOLDER
from cadsearch.screening.storage import load_screener
from cadsearch.tracking.served import ServedScreener

MEASURES = 30
GAPS = 5
REQUESTS = 200


def run() -> Iterator[Comparison]:
    logging.getLogger("cadsearch").setLevel(logging.ERROR)
    with scratch() as folder:
        ward = _exported(folder, "ward", _stays(500, seed=0), visit_column="hour")
        for patients in (100, 1_000):
            yield _doubtful_histories(ward, patients)
        clinic = _exported(folder, "clinic", _patients(2_000, seed=0))
        yield from _through_a_loaded_model(clinic)
        yield _from_the_command_line(clinic)


def _patients(count: int, seed: int) -> pd.DataFrame:
    random = np.random.default_rng(seed)
    traits = random.normal(size=(count, MEASURES))
    risk = traits[:, 0] + traits[:, 1] * traits[:, 2] + np.abs(traits[:, 3])
    table = pd.DataFrame((50 + 8 * traits).round(1)).add_prefix("measure ")
    return table.assign(
        ward=random.choice(["north", "south", "east"], count),
        patient_id=[f"{seed}-{number}" for number in range(count)],
        label=(risk + random.logistic(size=count) > 2).astype(int),
    )


def _stays(count: int, seed: int) -> pd.DataFrame:
    """Stays of 10 to 40 hours. Half of the measures are seldom taken, and the sick drift."""
    random = np.random.default_rng(seed)
    who = np.repeat(np.arange(count), random.integers(10, 41, count))
    hour = pd.Series(who).groupby(who).cumcount().to_numpy() + 1
    onset = np.where(random.random(count) < 0.5, random.integers(5, 20, count), np.inf)
    is_sick = hour >= onset[who]
    values = random.normal(70, 6, (count, MEASURES))[who] + random.normal(
        0, 2, (len(who), MEASURES)
    )
    values[:, :4] += 3 * is_sick[:, np.newaxis]
    values[:, ::2][random.random((len(who), MEASURES // 2)) < 0.8] = np.nan
    table = pd.DataFrame(values.round(1)).add_prefix("measure ")
    return table.assign(patient_id=[f"{seed}-{n}" for n in who], hour=hour, label=1 * is_sick)


def _exported(folder: Path, name: str, table: pd.DataFrame, **options: object) -> Path:
    quick = {"trials": 3, "folds": 3, "holdout": 0.3, "sensitivity": 0.9, "in_process": True}
    result = cadsearch.sweep("screen", table, model_name=name, workspace=folder, **quick, **options)
    return cadsearch.export(result.model_uri, folder / name, workspace=folder)


def _doubtful_histories(model: Path, patients: int) -> Comparison:
    clean = _stays(patients, seed=1)
    doubtful = clean.copy()
    doubtful.loc[clean.groupby("patient_id").sample(random_state=0).index, "measure 1"] = 999
    predict = partial(cadsearch.predict, model, workspace=model.parent)
    doubted = predict(doubtful)["reason"].str.contains("doubtful").mean()
    ours, theirs = (median_seconds(partial(predict, table)) for table in (doubtful, clean))
    return Comparison(
        f"`predict` on {patients:,} histories, each with a wild value",
        "3 times the same without them",
        ours,
        3 * theirs,
        1,
        f"{ours / theirs:.1f} times as long, with {doubted:.0%} of the visits in doubt",
    )


def _through_a_loaded_model(model: Path) -> Iterator[Comparison]:
    screener = load_screener(model / SCREENER_FOLDER)
    served = ServedScreener(screener, model.name)
    patient = _patients(1, seed=1).drop(columns="label")
    with_gaps = patient.assign(**dict.fromkeys(patient.columns[:GAPS], np.nan))
    rows = screener.rows_of(cadsearch.load(_patients(50, seed=1))).select(np.arange(1))
    inputs = [(each.learner, each.encode(rows).rows) for each in screener.model.pipelines()]
    bare = _milliseconds(lambda: [learner.decision_function(own) for learner, own in inputs])
    whole = _milliseconds(partial(served.predict, patient))
    gapped = _milliseconds(partial(served.predict, with_gaps))
    assert np.isfinite(served.predict(with_gaps)["probability"].astype(float)).all()
    work = "One patient, through a loaded model"
    peer = f"4 times its {len(inputs)} bare learners"
    yield Comparison(work, peer, whole, 4 * bare, 1, f"{whole / bare:.0f} times as long", "ms")
    peer = "5 times the same without gaps"
    quality = f"{gapped / whole:.1f} times as long, and {gapped / bare:.0f} times the learners"
    yield Comparison(f"{work}, with {GAPS} gaps", peer, gapped, 5 * whole, 1, quality, "ms")


def _milliseconds(work: Callable[[], object]) -> float:
    return 1000 * median_seconds(work, REQUESTS)


def _from_the_command_line(model: Path) -> Comparison:
    _patients(1, seed=1).drop(columns="label").to_csv(model.parent / "one.csv", index=False)

    def timed(*words: str | Path) -> float:
        python = partial(subprocess.run, [sys.executable, *words], check=True, capture_output=True)
        return median_seconds(python, 5)

    flags = ["--data", model.parent / "one.csv", "--workspace", model.parent]
    ours = timed("-m", "cadsearch", "predict", model, *flags)
    theirs = timed("-c", "import pandas, lightgbm")
    return Comparison(
        "One patient, from the command line and an exported folder",
        "twice the import of pandas and LightGBM",
        ours,
        2 * theirs,
        1,
        f"{ours / theirs:.2f} times as long",
    )
