"""Poolings, which combine the scores of a patient's rows into one.

One unscorable row makes the patient unscorable.
"""

from dataclasses import dataclass

import numpy as np

from cadsearch.arrays import Floats, Indices
from cadsearch.metrics.scores import patient_scores


class Highest:
    """The pooling that takes each patient's highest score."""

    def pool(self, scores: Floats, patients: Indices, count: int) -> Floats:
        highest = patient_scores(scores, patients, count)
        counts = np.isfinite(highest[patients])
        behind = scores[counts] - highest[patients[counts]]
        return highest + self._adjustment(behind, patients[counts], count)

    def _adjustment(self, behind: Floats, patients: Indices, count: int) -> Floats:
        """What to add to each patient's highest score, given how far each row is behind it."""
        return np.zeros(count)


@dataclass
class TopMean(Highest):
    """The mean of the ``k`` highest scores, or of all where there are fewer."""

    k: int = 2

    def _adjustment(self, behind: Floats, patients: Indices, count: int) -> Floats:
        order = np.lexsort((-behind, patients))
        places = np.arange(len(order)) - np.searchsorted(patients[order], patients[order])
        top = order[places < self.k]
        counts = np.bincount(patients[top], minlength=count)
        return np.bincount(patients[top], behind[top], count) / np.maximum(counts, 1)


@dataclass
class Soft(Highest):
    """The log-sum-exp of the scores.

    At a low temperature it is the maximum. At a higher one, every row that comes close raises it.
    """

    temperature: float = 1.0

    def _adjustment(self, behind: Floats, patients: Indices, count: int) -> Floats:
        sums = np.bincount(patients, np.exp(behind / self.temperature), count)
        return self.temperature * np.log(np.maximum(sums, 1))
