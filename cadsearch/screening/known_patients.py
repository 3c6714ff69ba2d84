"""The patients whom a model has met. Their fingerprints are kept apart from it, in private."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from cadsearch.arrays import Mask
from cadsearch.data.cohort import PIXELS, Cohort, identifying_view
from cadsearch.data.duplicates.fingerprints import exact_fingerprints
from cadsearch.data.duplicates.index import FingerprintIndex, recognised
from cadsearch.data.images import THUMBNAIL_SIDE
from cadsearch.data.names import name_key
from cadsearch.data.rows import Rows
from cadsearch.private_folder import private_file, private_files
from cadsearch.screening.screener import index_key
from cadsearch.screening.storage import columns_in, description_in

# For the training patients and the threshold's: the key in a model's description, and the name
# under which formats 1 and 2 held the fingerprints themselves.
SIDES = {"trained_on": "training_rows", "threshold_set_on": "threshold_rows"}


@dataclass(frozen=True, eq=False)
class KnownPatients:
    """The fingerprints of a stored model's patients. Each is None if it is not at hand.

    Attributes:
        names: The model's features, of which a model of pixels has none.
        width: The number of its features or pixels.
    """

    view: str
    names: tuple[str, ...]
    width: int
    training: FingerprintIndex | None
    threshold: FingerprintIndex | None

    @classmethod
    def of(cls, screener_folder: Path, workspace: Path) -> Self:
        """No learner is loaded, so none of a user's code runs."""
        description = description_in(screener_folder)
        indexes = [
            embedded_index(screener_folder, name) or _kept_index(workspace, description.get(key))
            for key, name in SIDES.items()
        ]
        with np.load(screener_folder / "screener.npz", allow_pickle=False) as arrays:
            width = len(arrays["mean"])
        columns = columns_in(description)
        if images := columns.images:
            width = THUMBNAIL_SIDE**2 if images.column else int(np.prod(images.shape or 0))
        return cls(identifying_view(description["view"]), columns.names, width, *indexes)

    def among(self, cohort: Cohort, *indexes: FingerprintIndex | None) -> Mask:
        """The cohort's patients who are in any of these indexes."""
        rows = self.rows_of(cohort)
        if rows is None:
            return np.zeros(len(cohort.patients), bool)
        return recognised(rows, *filter(None, indexes))

    def rows_of(self, cohort: Cohort) -> Rows | None:
        """The cohort's rows in the model's own columns, or None if it lacks any of them."""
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


def remember(folder: Path, cohort: Cohort, view: str) -> None:
    """Keep a cohort's fingerprints in a part of the private folder, unless they are there."""
    view = identifying_view(view)
    if not (folder / _file_name(key := index_key(cohort, view))).exists():
        cohort = cohort.by_person
        rows = Rows.of(cohort, view)
        # One person's exact copies would pass for strangers who coincide.
        exact = exact_fingerprints(rows, cohort.row_fingerprints)
        is_repeat = pd.MultiIndex.from_arrays([cohort.people_numbers, exact]).duplicated()
        keep_index(folder, key, FingerprintIndex.of(Rows.of(cohort.select(~is_repeat), view)))


def keep_index(folder: Path, key: str, index: FingerprintIndex) -> None:
    with private_file(folder / _file_name(key)) as draft:
        index.save(draft)


def embedded_index(screener_folder: Path, name: str) -> FingerprintIndex | None:
    """The fingerprints that a model of format 1 or 2 holds in its own files."""
    with np.load(screener_folder / "screener.npz", allow_pickle=False) as arrays:
        if name in arrays:
            return FingerprintIndex(arrays[name])
    if not (file := screener_folder / f"{name}.npz").exists():
        return None
    with np.load(file, allow_pickle=False) as arrays:
        chance = float(arrays["chances"][:1].sum())
        return FingerprintIndex(arrays["rows"], arrays["patients"], arrays["telling"], chance)


def _kept_index(workspace: Path, key: str | None) -> FingerprintIndex | None:
    files = private_files(workspace, _file_name(key)) if key else []
    return FingerprintIndex.load(files[0]) if files else None


def _file_name(key: str) -> str:
    return f"patients-{key}.npz"
