"""SMOTE (Chawla et al., 2002): new rows on the lines between neighbouring minority rows."""

from dataclasses import dataclass

import numpy as np
from sklearn.neighbors import NearestNeighbors

from cadsearch.arrays import Indices, Matrix
from cadsearch.models.training_set import TrainingSet, require_both_classes


class Segments:
    """The lines from each minority row to its nearest neighbours among the others.

    OSRBM and RAMOBoost choose the rows to start from, which imbalanced-learn's SMOTE cannot.
    """

    def __init__(self, minority: Matrix, neighbours: int) -> None:
        self.minority = minority
        self.notes = []
        if neighbours >= len(minority):
            self.notes.append(
                f"Too few positive rows for {neighbours} neighbours: used {len(minority) - 1}."
            )
            neighbours = len(minority) - 1
        self.ends = np.zeros((1, 1), np.intp)  # a lone row can only be copied
        if neighbours:
            search = NearestNeighbors(n_neighbors=neighbours).fit(minority)
            self.ends = search.kneighbors(return_distance=False)

    def points(self, seeds: Indices, generator: np.random.Generator) -> Matrix:
        """For each seed, a point between that row and one of its neighbours."""
        ends = self.ends[seeds, generator.integers(self.ends.shape[1], size=len(seeds))]
        starts = self.minority[seeds]
        points = self.minority[ends]
        points -= starts
        points *= generator.random((len(seeds), 1), np.float32)
        return np.add(points, starts, out=points)


def synthetic_count(ratio: float, minority: int) -> int:
    return round(ratio * minority)


def even_seeds(minority: int, count: int, generator: np.random.Generator) -> Indices:
    """The rows to start ``count`` synthetic points from.

    Every row is taken in turn, so a random few start one point more than the rest.
    """
    return np.resize(generator.permutation(minority), count)


@dataclass
class SMOTE:
    """An oversampler that adds ``ratio`` synthetic positives for each real one."""

    ratio: float = 2.0
    neighbours: int = 5
    random_state: int = 0

    def prepare(self, training: TrainingSet) -> TrainingSet:
        require_both_classes(training.labels)
        generator = np.random.default_rng(self.random_state)
        minority = training.rows[training.is_positive]
        segments = Segments(minority, self.neighbours)
        seeds = even_seeds(len(minority), synthetic_count(self.ratio, len(minority)), generator)
        synthetic = segments.points(seeds, generator)
        return training.with_notes(*segments.notes).with_synthetic_positives(synthetic)
