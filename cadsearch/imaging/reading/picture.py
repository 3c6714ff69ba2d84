"""What every image file is read into, and the limits on it."""

from dataclasses import dataclass
from typing import Final

import numpy as np
from numpy.typing import NDArray

from cadsearch.errors import InputError

MAX_PIXELS: Final = 80_000_000
_LUMA: Final = np.array([299, 587, 114], np.float32)  # ITU-R BT.601

Spacing = tuple[float, float]


class NotOnePicture(InputError):
    """The error for a file that may be sound, but is a volume or a slide."""


@dataclass(frozen=True, eq=False)
class Picture:
    """An image as a viewer shows it.

    Attributes:
        pixels: Rows by columns, and by red, green and blue if in colour. Black is 0 or darkest.
        white: The value of white, or None where a viewer has to choose one.
        spacing: Millimetres of the patient per pixel, down and across, if the file states them.
    """

    pixels: NDArray[np.float32]
    white: float | None = None
    spacing: Spacing | None = None

    def grey(self) -> NDArray[np.float32]:
        if self.pixels.ndim == 2:
            return self.pixels
        return np.dot(self.pixels, _LUMA) / np.float32(_LUMA.sum())


def check_size(height: int, width: int, frames: int) -> None:
    if frames > 1:
        raise NotOnePicture(f"it has {frames} frames; save each view as a file of its own")
    if height * width > MAX_PIXELS:
        raise too_large()


def too_large() -> InputError:
    return NotOnePicture(f"it has more than {MAX_PIXELS // 10**6} million pixels; scale it down")
