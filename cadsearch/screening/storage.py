"""A screener as a folder of JSON and arrays, in every format that there has been."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from cadsearch.data.cohort import PIXELS
from cadsearch.data.columns import Columns
from cadsearch.metrics.threshold import Threshold
from cadsearch.models.external.storage import holdings
from cadsearch.models.external.trust import Untrusted, trusting
from cadsearch.models.ranker import Ranker
from cadsearch.screening.chain import Chain
from cadsearch.screening.cross_fitting import CrossFitted
from cadsearch.screening.ensemble import Ensemble
from cadsearch.screening.guard.guard import Guard
from cadsearch.screening.preprocessor import Preprocessor
from cadsearch.screening.recognition.acquaintance import Acquaintance
from cadsearch.screening.recognition.memory import Memory
from cadsearch.screening.scaling import Scaler
from cadsearch.screening.scorer import Model, Scorer
from cadsearch.screening.screener import Screener
from cadsearch.version import FORMAT_VERSION, __version__, require_readable

_KINDS: dict[str, type[Model]] = {"chain": Chain, "ensemble": Ensemble, "cross-fitted": CrossFitted}


def save_screener(screener: Screener, folder: Path) -> None:
    scorer = screener.scorer
    folder.mkdir(parents=True, exist_ok=True)
    description = {
        "format_version": FORMAT_VERSION,
        "cadsearch_version": __version__,
        "view": scorer.view,
        "feature_names": scorer.columns.names,
        "categorical": scorer.columns.categorical,
        "missing_values": scorer.columns.missing_values,
        "provenance": dict(scorer.provenance),
        "simulated": scorer.simulated,
        "threshold": asdict(screener.threshold),
        "has_guard": scorer.guard is not None,
        "model": scorer.model.save(folder),
    }
    (folder / "screener.json").write_text(json.dumps(description, indent=2))
    np.savez(folder / "screener.npz", mean=scorer.scaler.mean, deviation=scorer.scaler.deviation)
    scorer.training_rows.save(folder / "training_rows.npz")
    screener.threshold_rows.save(folder / "threshold_rows.npz")
    if scorer.guard:
        scorer.guard.save(folder)


def load_screener(folder: Path, *, trust: bool = False) -> Screener:
    """A model that holds code is refused without ``trust``, or its environment variable."""
    try:
        with trusting(trust):
            return _load_screener(folder)
    except Untrusted as refusal:  # by the first member that holds any
        raise Untrusted(holdings(folder).code, refusal.packages) from None


def _load_screener(folder: Path) -> Screener:
    description = json.loads((folder / "screener.json").read_text())
    require_readable(description["format_version"], "This model")
    keys = ("feature_names", "categorical", "missing_values")
    with np.load(folder / "screener.npz", allow_pickle=False) as arrays:
        scaler = Scaler(arrays["mean"], arrays["deviation"])
        scorer = Scorer(
            view=description["view"],
            columns=Columns(*(tuple(description.get(key, ())) for key in keys)),
            model=_load_model(folder, description, scaler),
            scaler=scaler,
            guard=Guard.load(folder) if description.get("has_guard") else None,
            training_rows=_load_memory(folder, "training_rows"),
            simulated=description["simulated"],
            provenance=tuple(description.get("provenance", {}).items()),
        )
    threshold_rows = _load_memory(folder, "threshold_rows")
    return Screener(scorer, Threshold(**description["threshold"]), threshold_rows)


def load_acquaintance(folder: Path) -> Acquaintance:
    """Loads no learner, and so runs none of a user's code."""
    description = json.loads((folder / "screener.json").read_text())
    require_readable(description["format_version"], "This model")
    with np.load(folder / "screener.npz", allow_pickle=False) as arrays:
        width = len(arrays["mean"])
    memories = (_load_memory(folder, name) for name in ("training_rows", "threshold_rows"))
    return Acquaintance(description["view"], tuple(description["feature_names"]), width, *memories)


def _load_memory(folder: Path, name: str) -> Memory:
    with np.load(folder / "screener.npz", allow_pickle=False) as arrays:
        if name in arrays:
            return Memory.of_format_1(arrays[name])
    return Memory.load(folder / f"{name}.npz")


def _load_model(folder: Path, description: dict[str, Any], scaler: Scaler) -> Model:
    if description["format_version"] > 1:
        return _KINDS[description["model"]["kind"]].load(folder, description["model"])
    plain = Preprocessor.of_pixels if description["view"] == PIXELS else Preprocessor.of_numbers
    return Chain(plain(scaler), Ranker.load(folder))
