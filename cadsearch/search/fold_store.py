"""A sweep's finished folds, kept in the private folder so that no kill repeats one."""

import json
from dataclasses import dataclass
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from cadsearch.evaluation.cross_validation import FoldResult
from cadsearch.evaluation.records import Fit
from cadsearch.spec.domains import Params


@dataclass(frozen=True)
class FoldStore:
    """One file for each fold of each trial, with its figures and its patients' scores."""

    folder: Path

    def save(self, trial: int, params: Params, fold: int, result: FoldResult) -> None:
        record = {
            "params": dict(params),
            "fit": result.fit.to_dict(),
            "figures": result.figures,
            "notes": result.notes,
        }
        self.folder.mkdir(parents=True, exist_ok=True)
        np.savez(self._file(trial, fold), record=json.dumps(record).encode(), scores=result.scores)

    def load(self, trial: int, params: Params, fold: int) -> FoldResult | None:
        """The fold's result, or None if it must be fitted again."""
        try:
            with self._file(trial, fold).open("rb") as file, np.load(file) as stored:
                record, scores = json.loads(stored["record"].item()), stored["scores"]
        except (OSError, EOFError, ValueError, KeyError, BadZipFile):  # missing, or cut by a kill
            return None
        if record["params"] != params:  # a trial that depends on timing can change on resuming
            return None
        return FoldResult(Fit(**record["fit"]), record["figures"], scores, tuple(record["notes"]))

    def _file(self, trial: int, fold: int) -> Path:
        return self.folder / f"trial-{trial}-fold-{fold}.npz"
