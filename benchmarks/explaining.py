"""What `--explain` and `--page` add to a plain `predict`, on tables, bags and histories."""

import logging
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import cadsearch
from benchmarks.measuring import Comparison, median_seconds
from benchmarks.sweeping import scratch

MEASURES = 30
MOST_TIMES = 3


def run() -> Iterator[Comparison]:
    logging.getLogger("cadsearch").setLevel(logging.ERROR)
    quick = {"trials": 3, "folds": 3, "in_process": True}
    with scratch() as folder:
        for kind, rows_each, training, sizes in [
            ("patients", 1, 2_000, (300, 20_000)),
            ("bags", 12, 300, (100, 3_000)),
            ("histories", 12, 300, (100, 2_000)),
        ]:
            visits = {"visit_column": "day"} if kind == "histories" else {}
            table = _table(training, rows_each, bool(visits), seed=0)
            result = cadsearch.sweep("screen", table, workspace=folder, **quick, **visits)
            model = cadsearch.export(result.model_uri, folder / kind, workspace=folder)
            for size in sizes:
                _table(size, rows_each, bool(visits), seed=1).to_csv(
                    folder / "new.csv", index=False
                )
                yield from _compared(f"{size:,} {kind}", model, folder)


def _table(patients: int, rows_each: int, has_visits: bool, seed: int) -> pd.DataFrame:
    """Skewed and plain measures with gaps, and a category. A sick patient's last rows stand out."""
    random = np.random.default_rng(seed)
    who, day = np.divmod(np.arange(patients * rows_each), rows_each)
    is_sick = (random.random(patients) < 0.3)[who] & (day >= rows_each * 2 // 3)
    values = random.normal(size=(len(who), MEASURES))
    values[:, :3] += 0.7 * is_sick[:, np.newaxis]
    values[:, 3] *= 1 + is_sick
    values[:, ::2] = np.exp(values[:, ::2] / 2)
    values[:, ::5][random.random((len(who), MEASURES // 5)) < 0.2] = np.nan
    table = pd.DataFrame(values.round(3)).add_prefix("measure ")
    table = table.assign(
        ward=random.choice(["north", "south", "east", "west"], patients)[who],
        patient_id=[f"{seed}-{number}" for number in who],
        label=is_sick.astype(int),
    )
    return table.assign(day=day) if has_visits else table


def _compared(data: str, model: Path, folder: Path) -> Iterator[Comparison]:
    predict = partial(cadsearch.predict, model, folder / "new.csv", workspace=folder)
    assert predict(explain=True)["weighed_most"].notna().mean() > 0.9
    plain = median_seconds(predict)
    for flag, value in {"explain": True, "page": folder / "worklist.html"}.items():
        ours = median_seconds(partial(predict, **{flag: value}))
        yield Comparison(
            f"`predict --{flag}` on {data}",
            f"{MOST_TIMES} times a plain `predict`",
            ours,
            MOST_TIMES * plain,
            1,
            f"{ours / plain:.1f} times as long",
        )
