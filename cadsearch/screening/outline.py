"""What a stored model's files say about it. Reading them loads no learner, and runs no code."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from cadsearch.arrays import Floats
from cadsearch.data.cohort import PIXELS
from cadsearch.data.columns import Columns
from cadsearch.models.external.storage import Holdings, holdings
from cadsearch.screening.guard.guard import Guard
from cadsearch.screening.guard.ranges import rounded
from cadsearch.version import require_readable


@dataclass(frozen=True, eq=False)
class Outline:
    reads_pixels: bool
    columns: Columns
    means: Floats
    guard: Guard | None
    learners: list[str]
    holdings: Holdings
    simulated: bool
    provenance: dict[str, str]

    @classmethod
    def read(cls, folder: Path) -> Self:
        description = json.loads((folder / "screener.json").read_text())
        require_readable(description["format_version"], "This model")
        keys = ("feature_names", "categorical", "missing_values")
        steps = [json.loads(file.read_text()) for file in sorted(folder.rglob("params.json"))]
        with np.load(folder / "screener.npz", allow_pickle=False) as arrays:
            return cls(
                reads_pixels=description["view"] == PIXELS,
                columns=Columns(*(tuple(description.get(key, ())) for key in keys)),
                means=arrays["mean"],
                guard=Guard.load(folder) if description.get("has_guard") else None,
                learners=list(dict.fromkeys(params["learner.name"] for params in steps)),
                holdings=holdings(folder),
                simulated=description["simulated"],
                provenance=description.get("provenance", {}),
            )

    def invented_row(self) -> dict[str, Any]:
        """Nobody's: each number is a rounded mean. A category is empty, for want of its levels."""
        values = rounded(self.means, np.zeros_like(self.means))
        if self.guard:
            values = np.where(self.guard.patient.is_graded, np.rint(values), values)
        numbers = [None if np.isnan(value) else float(f"{value:.6g}") for value in values]
        if self.reads_pixels:
            return {"patient_id": "example", "roi": numbers}
        row = dict(zip(self.columns.names, numbers, strict=True))
        return {"patient_id": "example", **row, **dict.fromkeys(self.columns.categorical)}
