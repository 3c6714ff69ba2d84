"""The CPU time of whole commands with ten times the patients, of one row each."""

import time
from pathlib import Path

import numpy as np
import pandas as pd

import cadsearch
from benchmarks.measuring import Comparison
from benchmarks.sweeping import scratch

PATIENTS = 1_000_000
MOST_GROWTH = 12


def run(patients: int = PATIENTS) -> list[Comparison]:
    with scratch() as folder:
        _seconds_by_command(folder, 2000)  # pays for the imports
        small = _seconds_by_command(folder, patients // 10)
        large = _seconds_by_command(folder, patients)
    return [
        Comparison(
            f"`{command}` on {patients:,} patients, CPU time",
            f"{MOST_GROWTH} times that on a tenth of them",
            large[command],
            MOST_GROWTH * small[command],
            1,
            f"{large[command] / small[command]:.1f} times as long",
        )
        for command in large
    ]


def admissions(patients: int, seed: int) -> pd.DataFrame:
    """A hospital's table: rounded vital signs, blood tests ordered in panels, and flags."""
    random = np.random.default_rng(seed)
    is_sick = random.random(patients) < 0.07
    severity = random.normal(size=patients) + is_sick

    def deviations() -> np.ndarray:
        return 0.4 * severity + 0.9 * random.normal(size=patients)

    table = {
        "patient_id": [f"{seed}-{number}" for number in random.permutation(patients)],
        "label": is_sick.astype(int),
    }
    vital_signs = {"age": (61, 12), "pulse": (85, 14), "systolic": (125, 20), "breaths": (20, 3)}
    for name, (mean, deviation) in vital_signs.items():
        table[name] = np.round(mean + deviation * deviations())
    for panel, share in enumerate((0.95, 0.7, 0.3)):
        is_ordered = random.random(patients) < share
        for digits in range(3):
            results = np.round(10.0 ** (2 - digits) * np.exp(0.3 * deviations()), digits)
            table[f"test_{panel}_{digits}"] = np.where(is_ordered, results, np.nan)
    for flag in range(7):
        table[f"history_{flag}"] = (deviations() > flag / 5).astype(int)
    return pd.DataFrame(table)


def _seconds_by_command(folder: Path, patients: int) -> dict[str, float]:
    first, later = (folder / f"{name}-{patients}.parquet" for name in ("first", "later"))
    admissions(patients, seed=0).to_parquet(first)
    admissions(patients, seed=1).to_parquet(later)
    clock = [time.process_time()]
    cadsearch.inspect(first)
    clock.append(time.process_time())
    model = cadsearch.sweep("screen", first, trials=1, in_process=True, workspace=folder).model_uri
    clock.append(time.process_time())
    cadsearch.evaluate(model, later, workspace=folder)
    clock.append(time.process_time())
    cadsearch.calibrate(model, later, workspace=folder)
    clock.append(time.process_time())
    return dict(zip(("inspect", "sweep", "evaluate", "calibrate"), np.diff(clock), strict=True))
