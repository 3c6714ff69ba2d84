"""A screener as a folder of JSON and arrays, in every format that there has been."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from cadsearch.arrays import Floats
from cadsearch.data.cohort import PIXELS, Columns
from cadsearch.metrics.threshold import Threshold
from cadsearch.models.external.storage import ModelContents, contents
from cadsearch.models.external.trust import Untrusted, trusting
from cadsearch.screening.duplicates.index import FingerprintIndex, KnownPatients
from cadsearch.screening.ensemble import CrossFitted, Ensemble
from cadsearch.screening.guard.guard import Guard
from cadsearch.screening.guard.ranges import rounded
from cadsearch.screening.pipeline import Pipeline, load_learner
from cadsearch.screening.preprocessor import Preprocessor
from cadsearch.screening.rows import Scaler
from cadsearch.screening.screener import Model, Screener
from cadsearch.version import FORMAT_VERSION, __version__, require_readable

_KINDS: dict[str, type[Model]] = {
    "chain": Pipeline,
    "ensemble": Ensemble,
    "cross-fitted": CrossFitted,
}


def save_screener(screener: Screener, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    description = {
        "format_version": FORMAT_VERSION,
        "cadsearch_version": __version__,
        "view": screener.view,
        "feature_names": screener.columns.names,
        "categorical": screener.columns.categorical,
        "missing_values": screener.columns.missing_values,
        "provenance": dict(screener.provenance),
        "simulated": screener.simulated,
        "threshold": asdict(screener.threshold),
        "has_guard": screener.guard is not None,
        "model": screener.model.save(folder),
    }
    (folder / "screener.json").write_text(json.dumps(description, indent=2))
    np.savez(
        folder / "screener.npz", mean=screener.scaler.mean, deviation=screener.scaler.deviation
    )
    screener.training_rows.save(folder / "training_rows.npz")
    screener.threshold_rows.save(folder / "threshold_rows.npz")
    if screener.guard:
        screener.guard.save(folder)


def load_screener(folder: Path, *, trust: bool = False) -> Screener:
    """Load a screener from its folder.

    A model that holds code is refused without ``trust``, or its environment variable.
    """
    try:
        with trusting(trust):
            return _load_screener(folder)
    except Untrusted as refusal:  # by the first member that holds any
        raise Untrusted(contents(folder).code, refusal.packages) from None


def _load_screener(folder: Path) -> Screener:
    description = json.loads((folder / "screener.json").read_text())
    require_readable(description["format_version"], "This model")
    keys = ("feature_names", "categorical", "missing_values")
    with np.load(folder / "screener.npz", allow_pickle=False) as arrays:
        scaler = Scaler(arrays["mean"], arrays["deviation"])
        return Screener(
            view=description["view"],
            columns=Columns(*(tuple(description.get(key, ())) for key in keys)),
            model=_load_model(folder, description, scaler),
            scaler=scaler,
            guard=Guard.load(folder) if description.get("has_guard") else None,
            training_rows=_load_index(folder, "training_rows"),
            simulated=description["simulated"],
            provenance=tuple(description.get("provenance", {}).items()),
            threshold=Threshold(**description["threshold"]),
            threshold_rows=_load_index(folder, "threshold_rows"),
        )


def load_known_patients(folder: Path) -> KnownPatients:
    """Load a model's fingerprint indexes. No learner is loaded, so none of a user's code runs."""
    description = json.loads((folder / "screener.json").read_text())
    require_readable(description["format_version"], "This model")
    with np.load(folder / "screener.npz", allow_pickle=False) as arrays:
        width = len(arrays["mean"])
    indexes = (_load_index(folder, name) for name in ("training_rows", "threshold_rows"))
    return KnownPatients(description["view"], tuple(description["feature_names"]), width, *indexes)


def _load_index(folder: Path, name: str) -> FingerprintIndex:
    with np.load(folder / "screener.npz", allow_pickle=False) as arrays:
        if name in arrays:
            return FingerprintIndex.of_format_1(arrays[name])
    return FingerprintIndex.load(folder / f"{name}.npz")


def _load_model(folder: Path, description: dict[str, Any], scaler: Scaler) -> Model:
    if description["format_version"] > 1:
        return _KINDS[description["model"]["kind"]].load(folder, description["model"])
    params, learner = load_learner(folder)
    plain = Preprocessor.of_pixels if description["view"] == PIXELS else Preprocessor.of_numbers
    return Pipeline(params, plain(scaler), learner)


@dataclass(frozen=True, eq=False)
class ModelSummary:
    """What a model card says about a saved model, read without loading its learners."""

    reads_pixels: bool
    columns: Columns
    means: Floats
    guard: Guard | None
    learners: list[str]
    contents: ModelContents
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
                contents=contents(folder),
                simulated=description["simulated"],
                provenance=description.get("provenance", {}),
            )

    def invented_row(self) -> dict[str, Any]:
        """An example row that is no patient's: each number is a rounded mean.

        A category is left empty, since the model does not store its levels' text.
        """
        values = rounded(self.means, np.zeros_like(self.means))
        if self.guard:
            values = np.where(self.guard.patient.is_graded, np.rint(values), values)
        numbers = [None if np.isnan(value) else float(f"{value:.6g}") for value in values]
        if self.reads_pixels:
            return {"patient_id": "example", "roi": numbers}
        row = dict(zip(self.columns.names, numbers, strict=True))
        return {"patient_id": "example", **row, **dict.fromkeys(self.columns.categorical)}
