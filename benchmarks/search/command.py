"""Runs the cells that the results file lacks, and prints the table of all that it holds."""

import argparse
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd

from benchmarks.accuracy.contest import THREAD_LIMITS
from benchmarks.accuracy.environment import ROOT
from benchmarks.search.samples import TRAINING_PATIENTS, Sample
from cadsearch.metrics.ranking import placements, subset_osps

SPACES = ("fpt-adaboost", "fpt-svm", "screen")
WAYS = ("cadsearch", "plain-tpe", "unchosen")
BUDGETS = (8, 40, 64)
CELL = ["seed", "cohort", "space", "way"]


def main(words: list[str]) -> None:
    parser = argparse.ArgumentParser("python -m benchmarks search", description=__doc__)
    parser.add_argument("--spaces", nargs="+", default=SPACES)
    parser.add_argument("--ways", nargs="+", default=WAYS, choices=[*WAYS, "no-racing"])
    parser.add_argument("--cohorts", nargs="+", default=[*TRAINING_PATIENTS])
    parser.add_argument("--samples", type=int, default=10, help="from each cohort")
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--results", type=Path, default=ROOT / "build" / "search.jsonl")
    given = parser.parse_args(words)
    given.results.parent.mkdir(exist_ok=True)
    given.results.touch()
    done = {
        tuple(json.loads(line)[key] for key in CELL)
        for line in given.results.read_text().splitlines()
    }
    cells = product(range(given.samples), given.cohorts, given.spaces, given.ways)
    with ThreadPoolExecutor(given.jobs) as pool:
        for rows in pool.map(lambda x: run(*x), (x for x in cells if x not in done)):
            with given.results.open("a") as results:
                results.writelines(json.dumps(row) + "\n" for row in rows)
    print(table(pd.read_json(given.results, lines=True)))


def run(seed: int, cohort: str, space: str, way: str) -> list[dict[str, Any]]:
    sample = Sample.of(cohort, seed)
    environment = os.environ | dict.fromkeys(THREAD_LIMITS, "1")
    environment["PYTHONPATH"] = str(ROOT)
    environment.pop("MLFLOW_TRACKING_URI", None)
    command = [sys.executable, Path(__file__).with_name("entrant.py"), way, space, *BUDGETS]
    with TemporaryDirectory() as folder:
        sample.swept.to_parquet(Path(folder, "swept.parquet"), index=False)
        sample.fresh.to_parquet(Path(folder, "fresh.parquet"), index=False)
        ran = subprocess.run(
            list(map(str, command)), cwd=folder, env=environment, capture_output=True, text=True
        )
    if ran.returncode:
        raise SystemExit(f"{way} failed on {space}, {cohort}, sample {seed}:\n{ran.stderr}")
    rows = [json.loads(line) for line in ran.stdout.splitlines()]
    for row in rows:
        scores = pd.Series(row.pop("scores"))[sample.labels.index].to_numpy()
        placed = placements(sample.labels.to_numpy(), scores)
        row |= dict(zip(CELL, (seed, cohort, space, way), strict=True))
        row |= {"osps": subset_osps(placed, sample.subset_size), "auc": placed.mean()}
    return rows


def table(results: pd.DataFrame) -> str:
    """Each row is over the samples on which all of its space's ways have been run."""
    header = ["Space", "Search", "Trials", "Delivered OSPS", "Beside cadsearch", "Fits", "CPU s"]
    lines = ["| " + " | ".join([*header, "Samples"]) + " |", "|---" * (len(header) + 1) + "|"]
    for space, own in results.groupby("space"):
        by_sample = own.pivot(index=["cohort", "seed"], columns=["way", "trials"]).dropna()
        for way, trials in by_sample["osps"]:
            osps, fits, cpu = (
                by_sample[x][way, trials].astype(float) for x in ("osps", "fits", "cpu")
            )
            gap = osps - by_sample["osps"].get(("cadsearch", trials), osps)
            beside = f"{gap.mean():+.3f} ± {gap.sem():.3f}" * bool(gap.any())
            cells = (space, way, trials, f"{osps.mean():.3f}", beside, f"{fits.mean():.0f}")
            lines.append(
                "| " + " | ".join(map(str, (*cells, f"{cpu.mean():.0f}", len(osps)))) + " |"
            )
    return "\n".join(lines)
