"""Runs whatever has no result yet, and prints a Markdown table of the chosen results."""

import json
import os
import subprocess
import sys
from argparse import ArgumentParser, Namespace
from itertools import product
from pathlib import Path

import pandas as pd

from benchmarks.accuracy.cohorts import COHORTS, ONE_ROW_EACH, split_cohort
from benchmarks.accuracy.contest import CONTESTANTS, PEERS, SUMMARY, compete, contestant_named
from benchmarks.accuracy.environment import ROOT
from benchmarks.accuracy.figures import figures
from benchmarks.accuracy.report import FIGURES, TIMES, table


def main(argv: list[str]) -> int:
    chosen = _parse(argv)
    rows, missing = [], 0
    summaries = [name + SUMMARY for name in chosen.contestants if name in PEERS]
    for seed, cohort, name in product(chosen.seeds, chosen.cohorts, chosen.contestants + summaries):
        if name in summaries and cohort in ONE_ROW_EACH:
            continue
        kept = chosen.results / name / f"{cohort}-{seed}.json"
        if not chosen.table_only and (chosen.again or not kept.exists()):
            _run(name, cohort, seed, kept)
        row = {"cohort": cohort, "contestant": name, "seed": seed}
        if kept.exists():
            result = json.loads(kept.read_text())
            row |= result | figures(result["labels"], result["scores"])
        else:
            missing += 1
        rows.append(row)
    results = pd.DataFrame(rows, columns=["cohort", "contestant", "seed", *FIGURES, *TIMES])
    print(table(_at_their_best(results)))
    if missing:
        print(f"{missing} of {len(rows)} results are missing.", file=sys.stderr)
    return 1 if missing else 0


def _at_their_best(results: pd.DataFrame) -> pd.DataFrame:
    """For each cohort, each peer's results on rows or on summaries, whichever are better."""
    means = results.groupby(["cohort", "contestant"])["auc"].transform("mean").fillna(0)
    merged = results.assign(contestant=results["contestant"].str.removesuffix(SUMMARY))
    best = means.groupby([merged["cohort"], merged["contestant"], merged["seed"]]).idxmax()
    return merged.loc[sorted(best)]


def _run(name: str, cohort: str, seed: int, kept: Path) -> None:
    kept.parent.mkdir(parents=True, exist_ok=True)
    kept.unlink(missing_ok=True)
    log = kept.with_suffix(".log")
    try:
        result = compete(contestant_named(name), *split_cohort(cohort, seed), log)
    except subprocess.CalledProcessError:
        outcome = f"failed; see {log}"
    else:
        partial = kept.with_suffix(".partial")
        partial.write_text(json.dumps(result))
        partial.replace(kept)
        outcome = f"{result['wall']:.0f} s, {result['cpu']:.0f} s of CPU"
    print(f"{name} on {cohort}, split {seed}: {outcome}", file=sys.stderr, flush=True)


def _parse(argv: list[str]) -> Namespace:
    parser = ArgumentParser("python -m benchmarks accuracy", description=__doc__)
    add = parser.add_argument
    add("--cohorts", nargs="+", choices=COHORTS, default=list(COHORTS))
    add(
        "--contestants",
        nargs="+",
        default=list(CONTESTANTS),
        help=f"of {', '.join(CONTESTANTS)} and screen:OBJECTIVE",
    )
    add("--seeds", nargs="+", type=int, default=[0, 1, 2], help="one for each split")
    add("--results", type=Path, default=ROOT / "build" / "accuracy", help="where they are kept")
    add("--again", action="store_true", help="replace the chosen results, as after a change")
    add("--table-only", action="store_true", help="run nothing")
    chosen = parser.parse_args(argv)
    try:
        for name in chosen.contestants:
            contestant_named(name)
    except KeyError as unknown:
        parser.error(f"there is no contestant {unknown}")
    if not chosen.table_only and not os.environ.get("CADSEARCH_TEST_DATA"):
        parser.error("set CADSEARCH_TEST_DATA to the folder of public data sets")
    return chosen
