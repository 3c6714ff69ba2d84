"""A sweep's finished folds, kept in the private folder so that no kill repeats one."""

import json
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from cadsearch.evaluation.cross_validation import FoldResult
from cadsearch.evaluation.records import Fit
from cadsearch.spec.domains import Params


@dataclass(frozen=True)
class FoldStore:
    """Two files for each fold of each trial: its figures and patients' scores, and its model."""

    folder: Path

    def save(self, trial: int, params: Params, fold: int, result: FoldResult) -> None:
        record = {
            "params": dict(params),
            "fit": result.fit.to_dict(),
            "figures": result.figures,
            "notes": result.notes,
        }
        self.folder.mkdir(parents=True, exist_ok=True)
        file, model = self._files(trial, fold)
        file.unlink(missing_ok=True)  # it is written last, and so vouches for the model
        if result.model:
            model.write_bytes(result.model)
        arrays = {"scores": result.scores, "placements": result.placements}
        np.savez(file, record=json.dumps(record).encode(), allow_pickle=False, **arrays)

    def load(self, trial: int, params: Params, fold: int) -> FoldResult | None:
        """The fold's result without its model, or None if it must be fitted again."""
        try:
            with self._files(trial, fold)[0].open("rb") as file, np.load(file) as stored:
                record = json.loads(stored["record"].item())
                arrays = stored["scores"], stored["placements"]
        except (OSError, EOFError, ValueError, KeyError, BadZipFile):  # missing, or cut by a kill
            return None
        if record["params"] != params:  # a trial that depends on timing can change on resuming
            return None
        return FoldResult(Fit(**record["fit"]), record["figures"], *arrays, tuple(record["notes"]))

    def model(self, trial: int, fold: int) -> bytes:
        """The packed model of a fold that has been loaded. It is empty if it has been dropped."""
        file = self._files(trial, fold)[1]
        return file.read_bytes() if file.exists() else b""

    def drop_models(self, *, sparing: Collection[int]) -> None:
        for file in self.folder.glob("model-*.zip"):
            if int(file.name.split("-")[1]) not in sparing:
                file.unlink()

    def _files(self, trial: int, fold: int) -> tuple[Path, Path]:
        name = f"{trial}-fold-{fold}"
        return self.folder / f"trial-{name}.npz", self.folder / f"model-{name}.zip"
