"""A sweep's folds, kept in the private folder so that no kill repeats one."""

import json
from collections.abc import Callable, Collection
from dataclasses import dataclass
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from cadsearch.evaluation.jobs import Epoch, FoldResult
from cadsearch.evaluation.records import Fit
from cadsearch.models.curves import Point
from cadsearch.search.output import output_file
from cadsearch.search.spool import Watcher
from cadsearch.spec.domains import Params


@dataclass(frozen=True)
class FoldStore:
    """The files of each trial's folds.

    A finished fold has one for its figures and patients' scores, and one for its model. If each of
    its halves chose an epoch, each has those two. A paused fold has its latest checkpoint.
    """

    folder: Path

    def __post_init__(self) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)

    def save(self, trial: int, params: Params, fold: int, result: FoldResult) -> None:
        finished = self._result_file(trial, fold)
        finished.unlink(missing_ok=True)  # it is written last, and so shows that the rest is whole
        for half, own in (*enumerate(result.halves), (None, result)):
            if own.model:
                self._model_file(trial, fold, half).write_bytes(own.model)
            checkpoint = self._checkpoint_file(trial, fold)
            draft = checkpoint.with_suffix(".draft.npz")
            _write(draft, params, own)
            draft.replace(checkpoint if own.is_paused else self._result_file(trial, fold, half))

    def load(
        self, trial: int, params: Params, fold: int, half: int | None = None
    ) -> FoldResult | None:
        """The finished fold's result without its model, or None if it must be fitted again.

        With ``half``, it is that of the epoch that this half of the fold's patients chose.
        """
        result = _read(self._result_file(trial, fold), params)
        if result and result.epochs and half is not None:
            return _read(self._result_file(trial, fold, half), params)
        return result

    def paused(self, trial: int, params: Params, fold: int) -> FoldResult | None:
        """The fold's result at its latest checkpoint, if it has one."""
        return _read(self._checkpoint_file(trial, fold), params)

    def watcher(self, trial: int, fold: int, on_points: Callable[[list[Point]], None]) -> Watcher:
        artifacts = self.folder / "artifacts" / f"trial-{trial}" / f"fold-{fold}"
        return Watcher(output_file(self.folder, trial, fold), artifacts, on_points)

    def drop_checkpoints(self, trial: int) -> None:
        for file in self.folder.glob(f"checkpoint-{trial}-*"):
            file.unlink()

    def model(self, trial: int, fold: int, half: int | None = None) -> Path | None:
        """The file of a loaded fold's packed model, unless it has been dropped."""
        files = (self._model_file(trial, fold, half), self._model_file(trial, fold))
        return next(filter(Path.exists, files), None)

    def drop_models(self, *, sparing: Collection[int]) -> None:
        for file in self.folder.glob("model-*.zip"):
            if int(file.name.split("-")[1]) not in sparing:
                file.unlink()

    def _result_file(self, trial: int, fold: int, half: int | None = None) -> Path:
        return self.folder / f"trial-{trial}-{_name(fold, half)}.npz"

    def _model_file(self, trial: int, fold: int, half: int | None = None) -> Path:
        return self.folder / f"model-{trial}-{_name(fold, half)}.zip"

    def _checkpoint_file(self, trial: int, fold: int) -> Path:
        return self.folder / f"checkpoint-{trial}-{fold}.npz"


def _name(fold: int, half: int | None) -> str:
    return f"fold-{fold}" if half is None else f"fold-{fold}-half-{half}"


def _write(file: Path, params: Params, result: FoldResult) -> None:
    record = {
        "params": dict(params),
        "fit": result.fit.to_dict(),
        "figures": result.figures,
        "notes": result.notes,
        "curve": result.curve,
        "epochs": result.epochs,
    }
    np.savez(
        file,
        allow_pickle=False,
        record=json.dumps(record).encode(),
        scores=result.scores,
        placements=result.placements,
        checkpoint=np.frombuffer(result.checkpoint, np.uint8),
    )


def _read(file: Path, params: Params) -> FoldResult | None:
    try:
        with file.open("rb") as opened, np.load(opened) as stored:
            record = json.loads(stored["record"].item())
            result = FoldResult(
                Fit(**record["fit"]),
                record["figures"],
                stored["scores"],
                stored["placements"],
                tuple(record["notes"]),
                curve=[Epoch(*each) for each in record["curve"]],
                epochs=record["epochs"],
                checkpoint=stored["checkpoint"].tobytes(),
            )
    except (OSError, EOFError, ValueError, KeyError, BadZipFile):  # missing, or damaged
        return None
    # A trial that depends on timing can change on resuming.
    return result if record["params"] == params else None
