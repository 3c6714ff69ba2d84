"""Preparing folds for one process, and keeping what fits for its next trials."""

from cadsearch.evaluation.folds import Fold, SearchData
from cadsearch.models.memo import Memo
from cadsearch.models.ranker import Encoded
from cadsearch.models.training_set import TrainingSet
from cadsearch.screening.preprocessor import Preprocessor
from cadsearch.screening.tabulator import Tabulator

_MEGABYTE = 1 << 20


class FoldMaker:
    """Given the data, a fold's rows depend on the fold and on ``keep_gaps``: both key the memos."""

    def __init__(self, data: SearchData) -> None:
        self.data = data
        # Encoded rows are large and quick to make again, so they must not crowd out the rest.
        self._encoded = Memo(192 * _MEGABYTE)
        self._derived = Memo(max(384 * _MEGABYTE, data.rows.values.nbytes))

    def preprocessor(self, fold: Fold) -> Preprocessor:
        def fit() -> Preprocessor:
            rows = self.data.rows.of_patients(fold.trains)
            return Preprocessor.fit(rows, learns_gaps=self.data.learns_gaps)

        return self._derived.get((fold, "preprocessor"), fit)

    def training_set(self, fold: Fold, *, keep_gaps: bool = False) -> TrainingSet:
        rows, preprocessor = self.data.rows, self.preprocessor(fold)
        keep_gaps = keep_gaps and len(preprocessor.gapped) > 0  # or both kinds of rows are equal
        key, (labels, patient_labels) = (
            (fold, "training", keep_gaps),
            self.data.training_labels(fold),
        )
        encoded = self._encoded.get(
            key,
            lambda: preprocessor.for_training(
                rows.of_patients(fold.trains).values, keep_gaps=keep_gaps
            ),
        )
        return TrainingSet(
            encoded,
            labels,
            rows.patients[fold.trains[rows.patients]],
            patient_labels,
            are_pixels=rows.are_pixels,
            is_embedding=rows.is_embedding[preprocessor.sources],
            memo=self._derived.within(key),
        )

    def as_table(self, fold: Fold) -> tuple[Tabulator, TrainingSet]:
        rows = self.data.rows.of_patients(fold.trains)
        tabulator = Tabulator.fit(rows, learns_gaps=self.data.learns_gaps)
        values, table = tabulator.for_training(rows.values), tabulator.table(rows)
        labels, patient_labels = self.data.training_labels(fold)
        return tabulator, TrainingSet(values, labels, rows.patients, patient_labels, table=table)

    def validation_set(self, fold: Fold, *, keep_gaps: bool = False) -> tuple[Encoded, Memo]:
        """The rows, and the memo for what is derived from them."""
        rows, key = self.data.rows, (fold, "validation", keep_gaps)
        encoded = self._encoded.get(
            key,
            lambda: self.preprocessor(fold).for_scoring(
                rows.of_patients(fold.validates), keep_gaps=keep_gaps
            ),
        )
        return encoded, self._derived.within(key)
