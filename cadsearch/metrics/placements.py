"""Figures as weighted sums of the positives' placements, which are less noisy than one minimum.

A positive's placement is the share of the negatives who score strictly below it. OSPS is the lowest
placement, and the AUC is their mean.
"""

import numpy as np
from scipy.special import gammaln

from cadsearch.arrays import POSITIVE, Floats, Labels
from cadsearch.metrics.scores import as_ranked, scores_by_class


def placements(labels: Labels, scores: Floats) -> Floats:
    """Each positive patient's placement, in the patients' own order."""
    _, negatives = scores_by_class(labels, scores)
    return np.searchsorted(negatives, as_ranked(scores)[labels == POSITIVE]) / len(negatives)


def subset_weights(positives: int, size: int, tolerate: int = 0) -> Floats:
    """For each placement, lowest first, the share of the subsets of ``size`` whose OSPS@K it is."""
    below = np.arange(positives)
    ways = _log_choose(below, tolerate) + _log_choose(positives - 1 - below, size - 1 - tolerate)
    weights = np.exp(ways - ways.max())
    return np.asarray(weights / weights.sum())


def subset_osps(placed: Floats, size: int, tolerate: int = 0) -> float:
    """The mean OSPS@K over every subset of ``size`` of these positives."""
    return float(np.sum(np.sort(placed) * subset_weights(len(placed), size, tolerate)))


def _log_choose(total: np.ndarray, chosen: int) -> Floats:
    rest = np.maximum(total - chosen, 0)
    logs = gammaln(total + 1) - gammaln(chosen + 1) - gammaln(rest + 1)
    return np.where(total >= chosen, logs, -np.inf)
