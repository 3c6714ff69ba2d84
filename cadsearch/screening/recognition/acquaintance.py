"""Whom a stored model has met, apart from what it learnt."""

from dataclasses import dataclass, replace

from cadsearch.data.cohort import PIXELS, Cohort
from cadsearch.data.names import name_key
from cadsearch.screening.recognition.memory import Memory
from cadsearch.screening.rows import Rows


@dataclass(frozen=True, eq=False)
class Acquaintance:
    """``names`` is empty for a model that reads pixels, and ``width`` counts either kind."""

    view: str
    names: tuple[str, ...]
    width: int
    training_rows: Memory
    threshold_rows: Memory

    def rows_of(self, cohort: Cohort) -> Rows | None:
        """In the model's own columns, or None if the cohort lacks any of them."""
        if self.view not in cohort.views:
            return None
        rows = Rows.of(cohort, self.view)
        if self.view == PIXELS:
            return rows if rows.values.shape[1] == self.width else None
        places = {name_key(name): place for place, name in enumerate(cohort.feature_names)}
        if not all(name_key(name) in places for name in self.names):
            return None
        own = [places[name_key(name)] for name in self.names]
        return replace(
            rows,
            values=rows.values[:, own],
            is_categorical=rows.is_categorical[own],
            is_embedding=rows.is_embedding[own],
        )
