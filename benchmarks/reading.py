"""Reading tables: large CSV files, one patient's rows, and ten times the rows or the columns."""

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from sklearn.utils import check_array

from benchmarks.measuring import Comparison
from cadsearch.data.datasets import simulate
from cadsearch.data.loading import load_cohort
from cadsearch.data.writing import write_cohort

TARGET = 1.0
REPEATS = 5
MIXED_ROWS = 200_000
MOST_GROWTH = 12


def run() -> list[Comparison]:
    numbers = simulate("kdd").in_canonical_order()
    mixed = _mixed_table(MIXED_ROWS, 10)
    with TemporaryDirectory() as folder:
        write_cohort(numbers, Path(folder, "kdd.csv"))
        mixed.to_csv(Path(folder, "mixed.csv"), index=False)
        return [
            _compared(Path(folder, "kdd.csv"), "of numbers, kdd size", numbers.fingerprint),
            _compared(
                Path(folder, "mixed.csv"), "of mixed columns", load_cohort(mixed).fingerprint
            ),
            *_one_patient(Path(folder)),
            *_growth(Path(folder), "5,000 columns", (100, 167), (100, 1667)),
            *_growth(Path(folder), "50,000 rows", (5000, 10), (50_000, 10)),
        ]


def _mixed_table(rows: int, each: int) -> pd.DataFrame:
    """A hospital's export: ids, dates, and so many columns each of results, counts and words."""
    rng = np.random.default_rng(0)
    patients = rng.integers(rows // 4, size=rows)
    table = {"patient_id": [f"P{n:06}" for n in patients], "label": patients % 7 == 0}
    table["seen"] = np.datetime64("2020-01-01") + rng.integers(1500, size=rows)
    words = ["none", "mild", "moderate", "severe, recurring", None]
    for n in range(each):
        results = rng.lognormal(n % 10 / 3, size=rows).round(2)
        table[f"result_{n}"] = np.where(rng.random(rows) < 0.2, np.nan, results)
        table[f"count_{n}"] = rng.poisson(3 ** (n % 10) / 10, rows)
        table[f"finding_{n}"] = rng.choice(np.array(words), rows)
    return pd.DataFrame(table)


def _compared(path: Path, kind: str, fingerprint: str) -> Comparison:
    is_same = load_cohort(path).fingerprint == fingerprint
    ours, theirs = _median_seconds(partial(load_cohort, path), partial(pd.read_csv, path))
    work = f"Reading a CSV file {kind}, {path.stat().st_size / 1e6:.0f} MB, CPU time"
    quality = f"{'the same' if is_same else '**another**'} fingerprint as was written"
    return Comparison(work, "pandas.read_csv", ours, theirs, TARGET, quality)


def _one_patient(folder: Path) -> Iterator[Comparison]:
    """One row of 24 numbers, read by a model's roles: in a running program, and in a new one."""
    features = pd.DataFrame(np.random.default_rng(0).normal(size=(100, 24))).add_prefix("x")
    table = features.assign(patient_id=[f"P{n}" for n in range(100)], label=np.arange(100) % 2)
    roles = load_cohort(table).roles
    row = table[:1].drop(columns="label")
    ours, theirs = _median_seconds(
        partial(load_cohort, row, roles=roles, need_labels=False),
        lambda: check_array(row[features.columns]),
        repeats=200,
    )
    work = "Reading one patient from a DataFrame, CPU time"
    peer = "scikit-learn's check of the features"
    yield Comparison(work, peer, 1000 * ours, 1000 * theirs, TARGET, unit="ms")

    row.to_csv(path := folder / "one.csv", index=False)
    programs = (
        f"import cadsearch.data.loading as x; x.load_cohort({str(path)!r}, need_labels=False)",
        f"import pandas; pandas.read_csv({str(path)!r})",
    )
    runs = (partial(subprocess.check_call, [sys.executable, "-c", each]) for each in programs)
    ours, theirs = _median_seconds(*runs)
    work = "Reading one patient from a CSV file in a new process, CPU time"
    yield Comparison(work, "pandas.read_csv", ours, theirs, 1 / 2)


def _growth(folder: Path, size: str, *shapes: tuple[int, int]) -> Iterator[Comparison]:
    """Writing and reading a table, against a tenth of it."""
    cohorts = [load_cohort(_mixed_table(*shape)) for shape in shapes]
    for suffix in ("csv", "parquet"):
        paths = [folder / f"{n}.{suffix}" for n in range(len(cohorts))]
        for work, jobs in (
            ("Writing", map(partial, [write_cohort] * len(paths), cohorts, paths)),
            ("Reading", (partial(load_cohort, path) for path in paths)),
        ):
            small, large = _median_seconds(*jobs, repeats=3)
            yield Comparison(
                f"{work} {size} as .{suffix}, CPU time",
                f"{MOST_GROWTH} times that on a tenth of them",
                large,
                MOST_GROWTH * small,
                TARGET,
                f"{large / small:.1f} times as long",
            )


def _median_seconds(*jobs: Callable[[], object], repeats: int = REPEATS) -> list[float]:
    rounds = [list(map(_cpu_seconds, jobs)) for _ in range(repeats)]
    return list(map(statistics.median, zip(*rounds, strict=True)))


def _cpu_seconds(work: Callable[[], object]) -> float:
    """The CPU time of the work, with that of any process that it waits for."""
    of_children = os.times().children_user + os.times().children_system
    started = time.process_time()
    work()
    own = time.process_time() - started
    return own + os.times().children_user + os.times().children_system - of_children
