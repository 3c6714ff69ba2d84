"""What a sweep's trials have fitted. Whatever the store has lost is fitted again."""

import logging
from collections.abc import Sequence
from functools import cache, partial
from pathlib import Path
from statistics import median_high

from cadsearch.errors import CadsearchError
from cadsearch.evaluation.cross_validation import Trainer
from cadsearch.evaluation.epochs import BEST_EPOCH
from cadsearch.evaluation.folds import Fold, InnerFold
from cadsearch.evaluation.jobs import FoldResult, WorkerContext
from cadsearch.evaluation.records import Trial
from cadsearch.models.external.trust import trusting
from cadsearch.screening.pipeline import Pipeline
from cadsearch.search.executor import Executor
from cadsearch.search.fold_store import FoldStore

log = logging.getLogger(__name__)


class Fits:
    """Trials' results, fold models and refits, each of which is read or made only once."""

    def __init__(self, context: WorkerContext, executor: Executor, store: FoldStore) -> None:
        self.context = context
        self._executor = executor
        self._store = store
        self._results: dict[tuple[int, InnerFold], FoldResult] = {}
        self._refits: dict[tuple[int, Fold], Pipeline | None] = {}
        self._pipeline_in = cache(_pipeline_in)  # two outer folds may share one

    def results(
        self, trials: Sequence[Trial], folds: Sequence[InnerFold]
    ) -> list[list[FoldResult]]:
        """Each trial's results in those folds. That of a shared fit has both its halves."""
        lost = [(trial, fold) for trial in trials for fold in folds if not self._load(trial, fold)]
        self._fit_again(lost)
        return [[self._results[trial.number, fold] for fold in folds] for trial in trials]

    def pipelines(
        self, trials: Sequence[Trial], folds: Sequence[InnerFold]
    ) -> list[list[Pipeline]]:
        def file(trial: Trial, fold: InnerFold) -> Path | None:
            return self._store.model(trial.number, fold.place, fold.half)

        self._fit_again([(t, fold) for t in trials for fold in folds if not file(t, fold)])
        return [[self._pipeline_in(file(trial, fold)) for fold in folds] for trial in trials]

    def refits(self, trials: Sequence[Trial], whole: Fold) -> list[Pipeline | None]:
        """Each trial's one pipeline on all of a search's patients, or None if that fails."""
        new = [trial for trial in trials if (trial.number, whole) not in self._refits]
        work = {
            f"the refit of trial {t.number}": partial(_refit_or_explain, t, whole.number)
            for t in new
        }
        for trial, result in zip(new, self._executor.map(self.context, work), strict=True):
            if isinstance(result, str):
                log.warning(
                    f"Trial {trial.number} is passed over, since its refit failed: {result}"
                )
                self._refits[trial.number, whole] = None
                continue
            for note in result.notes:
                log.warning(f"The refit of trial {trial.number} says: {note}")
            self._refits[trial.number, whole] = result
        return [self._refits[trial.number, whole] for trial in trials]

    def _load(self, trial: Trial, fold: InnerFold) -> bool:
        """Have the result at hand, if it can be had without a fit. Returns whether it can."""
        key = trial.number, fold
        found = self._results.get(key)
        if result := found or self._store.load(trial.number, trial.params, fold.place, fold.half):
            self._results[key] = result
        return result is not None

    def _fit_again(self, fits: Sequence[tuple[Trial, InnerFold]]) -> None:
        work = {
            f"trial {trial.number}, fold {fold.place}": partial(
                Trainer.run_fold, params=trial.params, fold=fold.place
            )
            for trial, fold in fits
        }
        results = self._executor.map(self.context, work)
        for (trial, fold), result in zip(fits, results, strict=True):
            if not result.figures:
                cause = result.error or " ".join(result.notes)
                raise CadsearchError(f"Trial {trial.number} cannot be fitted again: {cause}")
            self._store.save(trial.number, trial.params, fold.place, result)
            self._load(trial, fold)


def _pipeline_in(file: Path) -> Pipeline:
    with trusting():  # this sweep's own workers fitted it
        return Pipeline.unpacked(file.read_bytes())


def _refit_or_explain(trial: Trial, fold: int, trainer: Trainer) -> Pipeline | str:
    data = trainer.context.data
    patients = next(each for each in (data.whole, *data.fits) if each.number == fold)
    # Nobody is left to choose an epoch, so it stops where the trial's folds did best.
    epochs = int(median_high(trial.folds[BEST_EPOCH])) if BEST_EPOCH in trial.folds else None
    try:
        return trainer.fit(trial.params, patients, epochs)
    except Exception as error:
        return trainer.explain(error)
