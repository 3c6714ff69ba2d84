"""ROC and FROC: what is found against what is flagged in vain, as the threshold falls."""

import numpy as np

from cadsearch.arrays import Floats

KDD_WINDOW = (0.2, 0.3)  # false positives per image, as KDD Cup 2008 was scored


def operating_curve(
    hits: Floats, false_alarms: Floats, targets: int, opportunities: int
) -> tuple[Floats, Floats]:
    """The corners of a curve of sensitivity against false alarms per opportunity.

    For ROC, ``targets`` and ``opportunities`` count the positives and the negatives. For FROC they
    count sick patients, found or not, and images. A tie is a sloping segment.
    """
    hits, false_alarms = np.sort(hits), np.sort(false_alarms)
    cuts = np.unique(hits)[::-1]

    def count_before_and_at_cuts(scores: Floats) -> Floats:
        below = [np.searchsorted(scores, cuts, side) for side in ("right", "left")]
        return np.r_[0, len(scores) - np.column_stack(below).ravel(), len(scores)]

    return (
        count_before_and_at_cuts(false_alarms) / opportunities,
        count_before_and_at_cuts(hits) / targets,
    )


def mean_height(x: Floats, y: Floats, window: tuple[float, float] = KDD_WINDOW) -> float:
    """The area under a curve inside ``window``, over its width. Past its end it stays level."""
    low, high = window
    x, y = np.r_[x, max(high, x[-1])], np.r_[y, y[-1]]
    start, end = np.clip(x[:-1], low, high), np.clip(x[1:], low, high)
    inside = end > start
    slope = np.diff(y)[inside] / np.diff(x)[inside]
    height = y[:-1][inside] + slope * ((start + end)[inside] / 2 - x[:-1][inside])
    return float(height @ (end - start)[inside] / (high - low))
