"""A cohort's images in their own shape, and the form in which a model takes them."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

from cadsearch.arrays import Indices, Mask, Matrix

Shape = tuple[int, int, int]  # channels, height and width
Bytes = NDArray[np.uint8]
Sides = tuple[int, int]  # height and width

USUAL_SIDE = 224
THUMBNAIL_SIDE = 8
STATED_PATIENT = "stated_patient"  # the column of whom each image's own file names, if anybody

_BATCH_PIXELS = 32 * USUAL_SIDE**2


def scaled_to(sides: Sides, longer: int) -> Sides:
    """The height and width in the same ratio, with a longer side of that length."""
    height, width = (max(round(side * longer / max(sides)), 1) for side in sides)
    return height, width


def scoring_batch(sides: Sides, most: int = 64) -> int:
    """How many images of that size are worked on at a time, so that a network's tensors fit."""
    return min(max(_BATCH_PIXELS // (sides[0] * sides[1]), 1), most)


@dataclass(frozen=True)
class ImageFormat:
    """The form in which a model takes its images. Its training cohort settles all but the first.

    Attributes:
        as_paths: It opens the files itself.
        longest_side: Files are scaled down to this, when the shape is settled.
        column: The table's column of file names. None if the images were its ``roi``.
        stretched: Each image is stretched over its own range of greys.
        padded: An image of other proportions than ``shape`` keeps them, and is not squeezed.
        keeps_extremes: Where an image is stretched, its brightest and darkest are not clipped.
    """

    as_paths: bool = False
    longest_side: int = USUAL_SIDE
    shape: Shape | None = None
    column: str | None = None
    stretched: bool = False
    padded: bool = False
    keeps_extremes: bool = False


class PixelsOnDisk(ABC):
    """An array of images at 8 bits, of which only the ones that are indexed come into memory."""

    dtype = np.dtype(np.uint8)

    @property
    @abstractmethod
    def shape(self) -> tuple[int, ...]: ...

    @abstractmethod
    def read(self, place: int) -> Bytes: ...

    @abstractmethod
    def only(self, places: Indices) -> Self:
        """These images alone, which stay on disk."""

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, places: Indices) -> Bytes:
        pixels = np.empty((*places.shape, *self.shape[1:]), np.uint8)
        for position, place in np.ndenumerate(places):
            pixels[position] = self.read(int(place))
        return pixels


class Images:
    """A read-only array of images that is converted only as far as it is indexed.

    Its shape is images, channels, height and width. Indexing it gives a NumPy array of float32
    from 0 to 1, and ``np.asarray`` gives the whole of it.

    Args:
        pixels: As uint8, or from 0 to 1. If the model takes paths, these are only previews.
        faults: Why each image cannot be used, or "".
        paths: The file of each, if they have any.
        origins: A number that the regions of one image share.
        are_pictures: False for a file that only the model can open, whose preview is its hash.
    """

    dtype = np.dtype(np.float32)
    ndim = 4

    def __init__(
        self,
        pixels: NDArray[Any] | PixelsOnDisk,
        format: ImageFormat | None = None,
        faults: NDArray[Any] | None = None,
        paths: NDArray[Any] | None = None,
        origins: Indices | None = None,
        are_pictures: Mask | None = None,
    ) -> None:
        count = len(pixels)
        self._pixels = pixels
        self.format = format or ImageFormat()
        self._places = np.arange(count)
        self._are_negatives = np.zeros(count, bool)
        self.faults = np.full(count, "", object) if faults is None else faults
        self.paths = np.full(count, "", object) if paths is None else paths
        self.origins = self._places if origins is None else origins
        self.are_pictures = np.ones(count, bool) if are_pictures is None else are_pictures

    def __repr__(self) -> str:
        return f"Images(shape={self.shape})"

    def __len__(self) -> int:
        return len(self._places)

    def __getitem__(self, key: Any) -> Matrix:
        first, *rest = key if isinstance(key, tuple) else (key,)
        if first is Ellipsis:
            return self[:][key]
        first = first if isinstance(first, slice) else np.asarray(first)  # a tensor, perhaps
        white = np.float32(255 if self._pixels.dtype == np.uint8 else 1)
        images: NDArray[Any] = self._pixels[self._places[first]] / white
        are_negatives = self._are_negatives[first]
        if are_negatives.any():
            images = np.where(np.expand_dims(are_negatives, (-3, -2, -1)), 1 - images, images)
        return images[*[slice(None)] * (images.ndim - 3), *rest]

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.asarray(self[:], dtype)

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self), *self._pixels.shape[1:])

    @property
    def sides(self) -> Sides:
        return self.shape[2], self.shape[3]

    @property
    def are_usable(self) -> Mask:
        return np.asarray(self.faults == "")

    def batches(self, most: int) -> Iterator[Matrix]:
        """The images, at most that many at a time, and fewer if they are large."""
        size = scoring_batch(self.sides, most)
        return (self[start : start + size] for start in range(0, len(self), size))

    def select(self, chosen: Mask | Indices) -> Self:
        """Some of the images. No pixel is copied."""
        by_image = ("_places", "_are_negatives", "faults", "paths", "origins", "are_pictures")
        return self._with(**{name: getattr(self, name)[chosen] for name in by_image})

    def with_negatives(self, chosen: Mask) -> Self:
        """The images, with black and white swapped in the chosen ones."""
        return self._with(_are_negatives=self._are_negatives ^ chosen)

    def in_memory(self) -> Self:
        """A copy that holds these images' pixels itself, and so needs no cache and no cluster."""
        return self._with(_pixels=self._pixels[self._places], _places=np.arange(len(self)))

    def alone(self) -> Self:
        """A copy that holds the pixels of no image that it was selected from."""
        if not isinstance(self._pixels, PixelsOnDisk):
            return self.in_memory()
        return self._with(_pixels=self._pixels.only(self._places), _places=np.arange(len(self)))

    def __getstate__(self) -> dict[str, Any]:
        """Whoever is sent some patients' images gets no other's."""
        return vars(self.alone())

    def _with(self, **changes: Any) -> Self:
        changed = object.__new__(type(self))
        vars(changed).update(vars(self), **changes)
        return changed
