"""Embedding a cohort batch by batch. Each finished batch is kept on disk until the end."""

import hashlib
import logging
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Final

import numpy as np

from cadsearch.arrays import Matrix
from cadsearch.data.cohort import EMBEDDING_PREFIX, FEATURES, ROI_SHAPE, Cohort, Provenance
from cadsearch.data.limits import require_memory
from cadsearch.errors import InputError
from cadsearch.imaging.backbone import Backbone
from cadsearch.imaging.files import in_threads
from cadsearch.imaging.resizing import resized
from cadsearch.imaging.sources import ImageSource

_BATCH_PIXELS: Final = 32 * 112**2

log = logging.getLogger(__name__)


@dataclass
class Embedder:
    """A run of a backbone over a cohort's images, which can resume after an interruption.

    ``folder`` holds the finished batches, each named by all that its numbers depend on.

    Attributes:
        unreadable: For each image that could not be read, the reason.
        resumed: How many images an earlier run had embedded.
    """

    source: ImageSource
    backbone: Backbone
    made_by: Provenance
    folder: Path
    unreadable: dict[str, str] = field(default_factory=dict)
    resumed: int = 0

    def embed(self, cohort: Cohort, on_progress: Callable[[int, int], None]) -> Cohort:
        """The cohort with embeddings in place of its pixels.

        A row without an image is emptied whole, which no model clears, whatever it makes of gaps.
        """
        rows = self.source.rows
        width = self.backbone.width
        own = len(cohort.feature_names)
        require_memory(len(cohort.candidates), own + width, cohort.name)
        features = np.full((len(cohort.candidates), own + width), np.nan, np.float32)
        self.folder.mkdir(mode=0o700, exist_ok=True)
        step = max(_BATCH_PIXELS // self.backbone.size**2, 1)
        on_progress(0, len(rows))
        for start in range(0, len(rows), step):
            batch = rows[start : start + step]
            features[batch, own:] = self._cached_or_computed(batch)
            on_progress(start + len(batch), len(rows))
        has_image = ~np.isnan(features[:, -1])
        features[has_image, :own] = cohort.views[FEATURES][has_image]
        provenance = dict(cohort.provenance + self.made_by)
        provenance.pop(ROI_SHAPE, None)
        names = (f"{EMBEDDING_PREFIX}{number}" for number in range(width))
        return replace(
            cohort,
            views={FEATURES: features},
            feature_names=(*cohort.feature_names, *names),
            provenance=tuple(provenance.items()),
        )

    def _cached_or_computed(self, batch: Sequence[int]) -> Matrix:
        key = hashlib.sha256(repr(self.made_by).encode())
        for row in batch:
            key.update(hashlib.sha256(self.source.version(row)).digest())
        path = self.folder / f"{key.hexdigest()}.npy"
        with suppress(FileNotFoundError, EOFError, ValueError):  # absent, or cut short by a kill
            embeddings = np.load(path)
            self.resumed += len(batch)
            return embeddings
        embeddings = self._computed(batch)
        if np.isfinite(embeddings).all():  # what could not be read is tried, and named, again
            np.save(path, embeddings)
        return embeddings

    def _computed(self, batch: Sequence[int]) -> Matrix:
        squares = {}
        for position, square in enumerate(in_threads(self._square, batch)):
            if isinstance(square, InputError):
                name = self.source.name(batch[position])
                self.unreadable[name] = str(square)
                log.warning("Cannot read %s: %s", name, square)
            else:
                squares[position] = square
        embeddings = np.full((len(batch), self.backbone.width), np.nan, np.float32)
        if squares:
            embeddings[list(squares)] = self.backbone.embed(np.stack(list(squares.values())))
        return embeddings

    def _square(self, row: int) -> Matrix | InputError:
        try:
            return resized(self.source.read(row), (3, self.backbone.size, self.backbone.size))
        except InputError as error:
            return error
