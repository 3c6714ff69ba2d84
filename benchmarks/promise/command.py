"""What a promise of 95% delivers to fresh patients. Runs the cells that the results file lacks."""

import argparse
import json
import os
import subprocess
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import pandas as pd

from benchmarks.accuracy.contest import THREAD_LIMITS
from benchmarks.accuracy.environment import ROOT, autogluon_python
from benchmarks.promise.entrant import OPTIONS, SENSITIVITY
from benchmarks.promise.studies import PUBLIC, SIMULATED, Study, study_of

WAYS = ("cadsearch", "holdout", "autogluon")
BATCH = 16  # studies in one process, which loads its libraries once


class Cell(NamedTuple):
    way: str
    cohort: str
    positives: int
    seed: int


def main(words: list[str]) -> None:
    parser = argparse.ArgumentParser("python -m benchmarks promise", description=__doc__)
    parser.add_argument("--simulated", action="store_true", help="count how often it fails")
    parser.add_argument("--ways", nargs="+", choices=[*OPTIONS, "autogluon"])
    parser.add_argument("--positives", nargs="+", type=int)
    parser.add_argument("--samples", type=int, help="of each cohort, at each size")
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--results", type=Path, default=ROOT / "build" / "promise.jsonl")
    given = parser.parse_args(words)
    if given.simulated:
        cohorts, ways, sizes, samples = [*SIMULATED], WAYS[:1], (100, 200), 50
    else:
        cohorts, ways, sizes, samples = [*PUBLIC], WAYS, (100, 200, 400), 5
    seeds = range(samples if given.samples is None else given.samples)
    given.results.parent.mkdir(exist_ok=True)
    given.results.touch()
    lines = map(json.loads, given.results.read_text().splitlines())
    done = {Cell(*(line[key] for key in Cell._fields)) for line in lines}
    batches = []
    for way in given.ways or ways:
        cells = product(seeds, cohorts, given.positives or sizes)
        wanted = [Cell(way, cohort, size, seed) for seed, cohort, size in cells]
        wanted = [cell for cell in wanted if cell not in done]
        batches += [wanted[first : first + BATCH] for first in range(0, len(wanted), BATCH)]
    batches.sort(key=lambda batch: batch[0].seed)
    with ThreadPoolExecutor(given.jobs) as pool:
        for rows in pool.map(run, batches):
            with given.results.open("a") as results:
                results.writelines(json.dumps(row) + "\n" for row in rows)
    results = pd.read_json(given.results, lines=True)
    print((failures if given.simulated else cleared)(results[results["cohort"].isin(cohorts)]))


def run(cells: Sequence[Cell]) -> list[dict[str, Any]]:
    way = cells[0].way
    environment = os.environ | dict.fromkeys(THREAD_LIMITS, "1")
    environment["PYTHONPATH"] = str(ROOT)
    environment.pop("MLFLOW_TRACKING_URI", None)
    python = autogluon_python() if way == "autogluon" else sys.executable
    with TemporaryDirectory() as scratch:
        studies = {}
        for number, cell in enumerate(cells):
            if study := study_of(cell.cohort, cell.positives, cell.seed):
                folder = Path(scratch, str(number))
                folder.mkdir()
                study.known.to_parquet(folder / "known.parquet", index=False)
                study.fresh.drop(columns="label").to_parquet(folder / "fresh.parquet", index=False)
                studies[folder] = cell, study
        command = [python, Path(__file__).with_name("entrant.py"), way, *studies]
        ran = subprocess.run(command, cwd=scratch, env=environment, capture_output=True, text=True)
        if ran.returncode:
            raise SystemExit(f"{way} failed among {cells}:\n{ran.stderr}")
        return [
            cell._asdict() | _measured(folder, study) for folder, (cell, study) in studies.items()
        ]


def _measured(folder: Path, study: Study) -> dict[str, float]:
    keys = ["patient_id", "visit"] if "visit" in study.fresh else ["patient_id"]
    labels = study.fresh.astype(dict.fromkeys(keys, str)).groupby(keys)["label"].max()
    decisions = pd.read_parquet(folder / "decisions.parquet").set_index(keys)["decision"]
    is_clear = decisions[labels.index] == "clear"
    return json.loads((folder / "printed.json").read_text()) | {
        "delivered": is_clear[labels == 0].mean(),
        "sensitivity": 1 - is_clear[labels == 1].mean(),
    }


def cleared(results: pd.DataFrame) -> str:
    """Each row is over the studies that its way shares with cadsearch's default."""
    header = ["Positives", "Way", "Studies", "Cleared", "Beside cadsearch", "Printed less cleared"]
    rows = []
    by_study = results.set_index(["positives", "way", "cohort", "seed"]).sort_index()
    for positives, way in by_study.index.droplevel([2, 3]).unique():
        own = by_study.loc[positives, way]
        ours = by_study.loc[positives, "cadsearch"]
        own = own[own.index.isin(ours.index)]
        gap = (own["delivered"] - ours["delivered"]).dropna()
        rows.append(
            [
                positives,
                way,
                len(own),
                f"{own['delivered'].mean():.3f}",
                _with_error(gap) if gap.any() else "",
                _with_error(own["printed"] - own["delivered"]),
                f"{own['sensitivity'].mean():.3f}",
                f"{own['cpu'].mean():.0f}",
            ]
        )
    return _markdown([*header, "Sensitivity", "CPU s"], rows)


def failures(results: pd.DataFrame) -> str:
    header = ["Simulation", "Studies", "Failed", "Sensitivity", "Cleared", "Printed less cleared"]
    rows = [
        [
            name,
            len(own),
            _count_and_share(own["sensitivity"] < SENSITIVITY),
            f"{own['sensitivity'].mean():.3f}",
            f"{own['delivered'].mean():.3f}",
            _with_error(own["printed"] - own["delivered"]),
        ]
        for name, own in [*results.groupby("cohort"), ("all", results)]
    ]
    return _markdown(header, rows)


def _count_and_share(chosen: pd.Series) -> str:
    return f"{chosen.sum()} ({chosen.mean():.1%})"


def _with_error(values: pd.Series) -> str:
    return f"{values.mean():+.3f} ± {values.sem():.3f}"


def _markdown(header: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)
