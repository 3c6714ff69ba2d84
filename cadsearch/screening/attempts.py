"""Scoring some rows under each of several attempts at a few of their values."""

from dataclasses import dataclass

import numpy as np

from cadsearch.arrays import Indices, Mask, Matrix
from cadsearch.data.rows import Rows
from cadsearch.metrics.ranking import Scores
from cadsearch.screening.pipeline import Model
from cadsearch.screening.variants import Variant, scores_of_variants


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
        found = list(scores_of_variants(model.score, self.rows, map(self._variant, self.values)))
        return Scores(
            np.array([x.candidates for x in found]), np.array([x.patients for x in found])
        )

    def _variant(self, attempt: Matrix) -> Variant:
        values = self.rows.values.copy()
        values[self.at] = attempt
        return Variant(np.arange(len(values)), values)
