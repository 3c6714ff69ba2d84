"""Decoded images on disk: in the private folder for sweeps, and in a nameless file otherwise."""

import errno
import hashlib
import math
import os
import shutil
import tempfile
import weakref
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from cadsearch.arrays import Indices
from cadsearch.data.images import THUMBNAIL_SIDE, Bytes, ImageFormat, PixelsOnDisk, Shape
from cadsearch.errors import CadsearchError, InputError
from cadsearch.private_folder import image_folder, private_file
from cadsearch.version import __version__

DIGEST = np.dtype("S32")


def digest_of(content: bytes | Bytes) -> bytes:
    return hashlib.sha256(bytes(content)).hexdigest()[: DIGEST.itemsize].encode()


@dataclass(frozen=True)
class ImageCache:
    """A workspace's decoded images of one format, with an entry for each image file.

    An entry appears whole or not at all, so any number of processes may fill the cache, and any
    may be killed. The entry of a changed file replaces the old one. A node that cannot write in
    the workspace keeps a cache of its own, in its home folder.
    """

    workspace: Path
    format: ImageFormat

    def read(self, image: str) -> np.void | None:
        """The entry of that file, mapped into memory, if there is one."""
        try:
            return np.memmap(self._file(image), self._layout, "r", shape=1)[0]
        except (OSError, ValueError):  # absent, or cut short by a power cut
            return None

    def write(
        self, image: str, pixels: Bytes, thumbnail: ArrayLike = np.nan, version: bytes = b""
    ) -> None:
        """Keep a file's pixels. Only with the ``version`` of the file do they spare decoding it."""
        entry = np.array((pixels, thumbnail, digest_of(pixels), version), self._layout)
        is_deleted_meanwhile = suppress(FileNotFoundError, FileExistsError)
        with is_deleted_meanwhile, private_file(self._file(image)) as draft:
            draft.write_bytes(entry.tobytes())

    def require_room(self, images: Iterable[str]) -> None:
        missing = sum(not self._file(image).exists() for image in images)
        _require_room(self._root(), missing * self._layout.itemsize)

    @cached_property
    def _layout(self) -> np.dtype[np.void]:
        pixels = ("pixels", np.uint8, self.format.shape)
        thumbnail = ("thumbnail", np.float32, THUMBNAIL_SIDE**2)
        return np.dtype([pixels, thumbnail, ("digest", DIGEST), ("version", DIGEST)])

    @cached_property
    def _name(self) -> str:
        """A name for all that the pixels depend on besides their file, which includes the code."""
        assert self.format.shape
        decoding = self.format.stretched, self.format.padded, self.format.keeps_extremes
        digest = digest_of(repr((decoding, __version__)).encode())
        return f"{'x'.join(map(str, self.format.shape))}-{digest[:8].decode()}"

    def _root(self) -> Path:
        return self.workspace if os.access(self.workspace, os.W_OK) else Path.home()

    def _file(self, image: str) -> Path:
        name = digest_of(os.fsencode(image)).decode()
        return image_folder(self._root()) / self._name / name[:2] / name


@dataclass(frozen=True, eq=False)
class CachedPixels(PixelsOnDisk):
    """A cohort's pixels, of which it holds only the digests, so that it is small to send.

    Whatever the cache lacks is put back as it is needed. So each node fills its own, and the
    cache may be deleted at any time.

    Attributes:
        digests: Of the pixels as the cohort was read with them. Empty for an unusable image.
        decode: Gives the pixels of a file.
        fetch: Gives the pixels of a selection of one image, where its file may be out of reach.
    """

    cache: ImageCache
    paths: NDArray[Any]
    digests: NDArray[np.bytes_]
    decode: Callable[[str], Bytes]
    fetch: Callable[["CachedPixels"], Bytes] | None = None

    @property
    def shape(self) -> tuple[int, ...]:
        assert self.cache.format.shape
        return len(self.paths), *self.cache.format.shape

    def read(self, place: int) -> Bytes:
        path = self.paths[place]
        digest = self.digests[place]
        if not digest:
            return np.zeros(self.shape[1:], np.uint8)
        entry = self.cache.read(path)
        if entry is not None and digest_of(entry["pixels"]) == digest:
            return entry["pixels"]
        pixels = self.fetch(self.only(np.array([place]))) if self.fetch else self.decode(path)
        if digest_of(pixels) != digest:
            raise CadsearchError("An image file changed while the sweep ran. Run it again.")
        with suppress(OSError):  # a full disk only slows this node down
            self.cache.write(path, pixels)
        return pixels

    def only(self, places: Indices) -> Self:
        return replace(self, paths=self.paths[places], digests=self.digests[places])


@dataclass(frozen=True, eq=False)
class ScratchPixels(PixelsOnDisk):
    """Pixels in a file without a name, of which nothing is left however the process ends.

    Attributes:
        offsets: Where in the file each image begins.
    """

    file: "_NamelessFile"
    image_shape: Shape
    offsets: Indices

    @classmethod
    def empty(cls, count: int, shape: Shape) -> Self:
        size = math.prod(shape)
        return cls(_NamelessFile(count * size), shape, size * np.arange(count))

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self.offsets), *self.image_shape

    def read(self, place: int) -> Bytes:
        content = os.pread(self.file.number, math.prod(self.image_shape), self.offsets[place])
        return np.frombuffer(content, np.uint8).reshape(self.image_shape)

    def write(self, place: int, pixels: Bytes) -> None:
        if os.pwrite(self.file.number, pixels.tobytes(), self.offsets[place]) < pixels.size:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    def only(self, places: Indices) -> Self:
        return replace(self, offsets=self.offsets[places])

    def __reduce__(self) -> tuple[Any, ...]:
        """Another process cannot open the file, so it is sent the pixels themselves."""
        return np.asarray, (self[np.arange(len(self))],)


class _NamelessFile:
    """A temporary file of that many zeros, which is closed once nothing refers to it."""

    def __init__(self, size: int) -> None:
        _require_room(Path(tempfile.gettempdir()), size)
        file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, file.close)
        file.truncate(size)
        self.number = file.fileno()


def _require_room(folder: Path, needed: int) -> None:
    free = shutil.disk_usage(folder).free
    if needed > free:
        raise InputError(
            f"The decoded images need {needed / 1e9:,.1f} GB in {folder}, which has "
            f"{free / 1e9:,.1f} GB free. Make room there, give fewer images, or train at a smaller "
            "image_size."
        )
