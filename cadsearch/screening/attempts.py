"""Scoring some rows under each of several attempts at a few of their values.

Each column that a learner sees comes from one feature. So a linear model or trees need only those
features' columns again for each attempt. Any other learner scores every attempt in full.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from cadsearch.arrays import Indices, Mask, Matrix
from cadsearch.data.rows import Rows
from cadsearch.metrics.ranking import UNSCORABLE, Scores, fail_safe
from cadsearch.screening.pipeline import Model, Pipeline
from cadsearch.screening.preprocessor import Preprocessor
from cadsearch.screening.variants import as_one_cohort, scores_of_variants

_MAY_OVERFLOW = 1e15  # once it is standardised


@dataclass(frozen=True, eq=False)
class Attempts:
    """Versions of some rows, which differ only in a few cells.

    Attributes:
        at: The cells' rows and columns.
        values: For each attempt and cell.
        is_wanted: The patients whose scores are needed. Any other may be left unscored.
    """

    rows: Rows
    at: tuple[Indices, Indices]
    values: Matrix
    is_wanted: Mask

    def scores(self, model: Model) -> Scores:
        """The scores, with one line for each attempt."""
        pipelines = model.pipelines()
        has_formulas = all(each.learner.formula is not None for each in pipelines)
        if has_formulas and self._keep_rows_scorable(pipelines[0].preprocessor.learns_gaps):
            columns, places = np.unique(self.at[1], return_inverse=True)
            narrow = np.tile(self.rows.values[:, columns], (len(self.values), 1, 1))
            narrow[:, self.at[0], places] = self.values
            copies = as_one_cohort(self.rows, narrow)
            return model.blend(partial(self._from_formulas, columns, copies))
        found = list(scores_of_variants(model.score, self.rows, map(self._variant, self.values)))
        candidates = np.array([each.candidates for each in found])
        return Scores(candidates, np.array([each.patients for each in found]))

    def _variant(self, attempt: Matrix) -> Matrix:
        values = self.rows.values.copy()
        values[self.at] = attempt
        return values

    def _keep_rows_scorable(self, learns_gaps: bool) -> bool:
        """Whether no attempt costs a row its score, which would take all of it out of a history."""
        may_lack = learns_gaps & (np.isfinite(self.rows.values[self.at[0]]).sum(axis=1) > 1)
        is_usable = (np.abs(self.values) < _MAY_OVERFLOW) | (np.isnan(self.values) & may_lack)
        return bool(is_usable.all())

    def _from_formulas(
        self, features: Indices, copies: Rows, pipelines: Sequence[Pipeline]
    ) -> Iterator[Scores]:
        """The scores of pipelines that take the same rows. ``copies`` has only those features."""
        count = len(self.values)
        first = pipelines[0]
        assert isinstance(first.preprocessor, Preprocessor)
        encoded = first.encode(self.rows)
        own = encoded.scorable()
        rows = first.context.rows(own)
        sources = first.preprocessor.sources[first.context.sources(own)]
        columns = np.flatnonzero(np.isin(sources, features))
        narrow = replace(first, preprocessor=first.preprocessor.of_columns(features)).encode(copies)
        narrow = replace(narrow, is_scorable=np.tile(encoded.is_scorable, count))
        # A history ends with the number of earlier visits, which no attempt changes.
        versions = first.context.rows(narrow.scorable())[:, : len(columns)]
        origins = first.context.origins(own.patients)
        wanted = np.unique(origins[self.is_wanted[own.patients]])
        versions = versions.reshape(count, len(rows), len(columns))[:, wanted]
        scores = np.full((count, len(rows)), UNSCORABLE)
        rows = rows[wanted]
        for pipeline in pipelines:
            formula = pipeline.learner.formula
            assert formula is not None
            scores[:, wanted] = fail_safe(formula.scores_of_versions(rows, columns, versions))
            candidates = np.full((count, len(encoded.rows)), UNSCORABLE)
            candidates[:, encoded.is_scorable] = scores[:, origins]
            patients = pipeline.pooling.pool(candidates.ravel(), copies.patients, copies.count)
            yield Scores(candidates, patients.reshape(count, -1))
