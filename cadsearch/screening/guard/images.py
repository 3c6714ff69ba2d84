"""Whether an image is blank or inverted. A network would score either with no sign of doubt.

Each measure of polarity changes its sign, and nothing else, in an image's negative. So does their
weighted sum, which is fitted to tell the training images from their negatives.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from cadsearch.arrays import ArrayRecord, Floats, Mask, Matrix
from cadsearch.data.rows import Rows
from cadsearch.screening.guard.stops import Cause, Stops

_SIDE, _BLOCKS = 64, 4  # the most pixels that are looked at, and the blocks, along each side
_BATCH = 256
_FOLDS = 5
_FEWEST_PATIENTS = 10
_SHARE_STOPPED = 0.01  # of honest patients, at most
_MOST_MISTAKEN = 0.25  # of the sick patients, past which an image's polarity cannot be told
_SPARE_LOG_ODDS = 1.0
_LEAST_CONTRAST = 0.25  # times that of the faintest training images


@dataclass(frozen=True, eq=False)
class ImageGuard(ArrayRecord):
    """What the training images were like.

    Attributes:
        weights: Of the measures of polarity, which give the log odds that an image is no negative.
        inverted_below, doubtful_below: For those log odds. Both are -inf if nothing can be told.
    """

    least_contrast: float
    weights: Floats
    inverted_below: float = -np.inf
    doubtful_below: float = -np.inf

    @classmethod
    def fit(cls, rows: Rows, is_sick_row: Mask) -> Self | None:
        if rows.images is None or not (is_seen := _are_seen(rows)).any():
            return None
        rows, is_sick_row = rows.select(is_seen), is_sick_row[is_seen]
        contrasts, measures = _measured(rows)
        least = float(f"{_LEAST_CONTRAST * np.quantile(contrasts, _SHARE_STOPPED):.1g}")
        places = np.unique(rows.patients, return_inverse=True)[1]
        if places.max() < _FEWEST_PATIENTS or not is_sick_row.any():
            return cls(least, np.zeros(measures.shape[1]))
        unseen = np.empty(len(measures))
        for own in (places % _FOLDS == fold for fold in range(_FOLDS)):
            unseen[own] = measures[own] @ _weights(measures[~own])
        odds = pd.Series(_by_image(unseen, rows))
        lowest, of_sick = (
            x.groupby(rows.patients[x.index]).min() for x in (odds, odds[is_sick_row])
        )
        if np.mean(of_sick <= 0) > _MOST_MISTAKEN:
            return cls(least, np.zeros(measures.shape[1]))
        inverted = min(np.floor(2 * lowest.quantile(_SHARE_STOPPED)) / 2, 0)
        # The negative of the least upright sick image must still be doubted.
        doubtful = max(np.ceil(-2 * of_sick.min()) / 2, 0) + _SPARE_LOG_ODDS
        return cls(least, _weights(measures), inverted, doubtful)

    @property
    def tells_polarity(self) -> bool:
        return bool(self.weights.any())

    def check(self, rows: Rows, stops: Stops) -> Mask:
        """Stop the blank and the inverted, and return the rows that could be either way up."""
        is_seen = _are_seen(rows)
        contrasts, odds = np.full((2, len(is_seen)), np.inf)
        if is_seen.any():
            contrasts[is_seen], measures = _measured(seen := rows.select(is_seen))
            odds[is_seen] = _by_image(measures @ self.weights, seen)
        faint = f"{Cause.IMAGE}: it is blank, or has far less contrast than any in training"
        stops.stop_rows(contrasts < self.least_contrast, lambda _: faint)
        inverted = f"{Cause.IMAGE}: it seems to be inverted, with black and white swapped"
        stops.stop_rows(odds < self.inverted_below, lambda _: inverted)
        return np.asarray(odds < self.doubtful_below)


def _are_seen(rows: Rows) -> Mask:
    assert rows.images is not None
    return rows.images.are_usable & rows.images.are_pictures


def _by_image(odds: Floats, rows: Rows) -> Floats:
    """For each row, the mean over the regions of its image, which are inverted together."""
    assert rows.images is not None
    return (
        pd.Series(odds).groupby([rows.patients, rows.images.origins]).transform("mean").to_numpy()
    )


def _weights(measures: Floats) -> Floats:
    from sklearn.linear_model import LogisticRegression

    units = np.sqrt(np.mean(measures**2, axis=0)) + 1e-6
    both, are_upright = np.vstack([measures, -measures]), np.repeat([1, 0], len(measures))
    fitted = LogisticRegression(fit_intercept=False, max_iter=1000).fit(both / units, are_upright)
    return np.asarray(fitted.coef_[0] / units).round(3)


def _measured(rows: Rows) -> tuple[Floats, Floats]:
    """Each image's contrast between its blocks, and its measures of polarity."""
    assert rows.images is not None
    steps = [-(-side // _SIDE) for side in rows.images.shape[2:]]
    greys = (x[..., :: steps[0], :: steps[1]].mean(axis=1) for x in rows.images.batches(_BATCH))
    found = np.vstack([_of_batch(grey) for grey in greys])
    return found[:, 0], found[:, 1:]


def _of_batch(grey: Matrix) -> Floats:
    def flat(images: np.ndarray) -> Floats:
        return images.reshape(len(grey), -1).astype(np.float64)

    def standard(values: Floats) -> Floats:
        return (values - values.mean(1, keepdims=True)) / (values.std(1, keepdims=True) + 1e-6)

    tiles = [np.array_split(band, _BLOCKS, 2) for band in np.array_split(grey, _BLOCKS, 1)]
    blocks = np.transpose([flat(x).mean(1) for band in tiles for x in band if x.size])
    pixels, shares = flat(grey), np.array([0.01, 0.1, 0.25, 0.5])
    tails = np.quantile(pixels, shares, axis=1) + np.quantile(pixels, 1 - shares, axis=1) - 1
    measures = [*tails, np.tanh(np.mean(standard(pixels) ** 3, axis=1))]
    for reach in (1, 3):  # small spots tend to be bright, and bright tissue to be noisy
        around = [np.roll(grey, way * reach, axis) for way in (-1, 1) for axis in (1, 2)]
        detail = flat(grey - np.mean(around, axis=0))
        measures.append(np.tanh(np.mean(standard(detail) ** 3, axis=1)))
        measures.append(np.mean(standard(np.abs(detail)) * standard(pixels), axis=1))
    return np.c_[blocks.std(axis=1), blocks - 0.5, standard(blocks), *measures]
