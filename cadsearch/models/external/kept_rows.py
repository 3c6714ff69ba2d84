"""Whether a fitted model holds its training patients' rows, images or file names.

It is judged by what the model's numbers and words are. No shape is suspect in itself.
"""

import bz2
import gzip
import io
import lzma
import re
import sys
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path, PurePath
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from cadsearch.arrays import Floats, Indices, Matrix
from cadsearch.data.images import Images
from cadsearch.models.external.user_code import parts_of
from cadsearch.models.training_set import TrainingSet

# Where scikit-learn keeps some of the rows, perhaps as an earlier step has transformed them.
_ROW_ATTRIBUTES = ("support_vectors_", "_fit_X", "X_fit_", "X_train_", "component_indices_")

_FEWEST_ROWS = 3  # one or two may be a coincidence
_MOST_COLUMNS = 8  # by which a row is known
_RUN = 48  # of a column's first values, by which that is known
_BITS_OF_A_RUN = 32  # a less varied run could be anywhere by chance
_COLUMNS_TRIED = 2
_ROUNDING = 1e-3

_SHORTEST_STEM = 6  # a shorter one, such as 0, may be a layer's name too
_NAMES_TRIED = 6
_IMAGES_TRIED = 4  # of those that one array could hold
_ROUNDING_OF_MOMENTS = 2e-5

_DECOMPRESSORS: dict[bytes, Callable[[bytes], bytes]] = {
    b"\x1f\x8b": gzip.decompress,
    b"BZh": bz2.decompress,
    b"\xfd7zXZ": lzma.decompress,
    b"\x78": zlib.decompress,
}
_BINARY_FORMS = ("<f4", "<f8", ">f8", ">i4")  # R writes the last two
_NUMBER = re.compile(rb"(?<![\w.])-?\d+\.?\d*(?:[eE][-+]?\d+)?")


def object_keeps_rows(estimator: Any, training: TrainingSet) -> bool:
    """Whether anything that the estimator's pickle would hold gives training patients away."""
    rows = _RowFinder(training)
    images = _ImageFinder(training.images) if training.images else None

    def gives_away(part: Any) -> bool:
        if isinstance(part, dict):
            return not part.keys().isdisjoint(_ROW_ATTRIBUTES)
        if isinstance(part, bytes | bytearray):
            return len(part) > _RUN and rows.is_in_text(part)
        if (numbers := _numbers_of(part)) is not None:
            return rows.is_in(numbers) or bool(images and images.is_in(numbers))
        return bool(images and images.is_named_by(part))

    parts = parts_of(estimator)
    loose_numbers = np.array([part for part in parts if type(part) is float])
    return any(map(gives_away, parts)) or rows.is_in(loose_numbers)


def files_keep_rows(files: Mapping[str, bytes], training: TrainingSet) -> bool:
    """Whether any of these files gives training patients away. None is parsed, so no code runs."""
    rows = _RowFinder(training)
    images = _ImageFinder(training.images) if training.images else None
    for name, content in (each for file in files.items() for each in _unpacked(*file)):
        if images and images.is_in_file(name, content):
            return True
        if rows.is_in_text(content) or rows.is_in_binary(content):
            return True
    return False


def _unpacked(name: str, content: bytes) -> Iterator[tuple[str, bytes]]:
    """The file or, where it is compressed or an archive, what it holds."""
    inner = None
    with suppress(OSError, EOFError, ValueError, zlib.error, lzma.LZMAError, zipfile.BadZipFile):
        if content.startswith(b"PK"):
            with zipfile.ZipFile(io.BytesIO(content)) as archive:
                inner = [(each, archive.read(each)) for each in archive.namelist()]
        for start, decompress in _DECOMPRESSORS.items():
            if content.startswith(start):
                inner = [(name, decompress(content))]
    if inner is None:
        yield name, content
    for each in inner or ():
        yield from _unpacked(*each)


def _numbers_of(part: Any) -> np.ndarray | None:
    torch = sys.modules.get("torch")
    if torch and isinstance(part, torch.Tensor):
        is_plain = part.layout == torch.strided and not torch.nn.parameter.is_lazy(part)
        if is_plain and not (part.is_meta or part.is_quantized):
            return np.asarray(part.detach().cpu().float().numpy())
    return part if isinstance(part, np.ndarray) and part.dtype.kind in "uif" else None


def is_text(content: bytes | bytearray) -> bool:
    return b"\0" not in content[:4096]


class _RowFinder:
    """Recognises training rows among a sequence of numbers.

    It finds a few rows as they are, in any order. It finds a column on any scale, and any linear
    mixture of the columns, in the order of the rows.
    """

    def __init__(self, training: TrainingSet) -> None:
        rows = training.rows
        self._is_number = np.ones(rows.shape[1], bool)
        if training.table and training.table.levels:
            frame = training.table.frame(rows)
            self._is_number = ~frame.columns.isin(list(training.table.levels))
            codes = {name: frame[name].cat.codes for name in training.table.levels}
            rows = frame.assign(**codes).to_numpy(np.float32)
        self._rows = rows

    def is_in_text(self, content: bytes | bytearray) -> bool:
        if not (self._rows.size and is_text(content)):
            return False
        return self.is_in(np.array(list(map(float, _NUMBER.findall(content)))))

    def is_in_binary(self, content: bytes) -> bool:
        """Whether the bytes hold rows, at any offset and in any of the usual forms of a number."""
        if not self._rows.size or is_text(content):
            return False
        if any(name.encode() in content for name in _ROW_ATTRIBUTES):
            return True
        for form in map(np.dtype, _BINARY_FORMS):
            for offset in range(min(form.itemsize, len(content))):
                count = (len(content) - offset) // form.itemsize
                numbers = np.frombuffer(content, form, count, offset)
                # Most of what is read at a wrong offset is implausible, and is not worth a search.
                with np.errstate(all="ignore"):
                    sizes = np.abs(numbers)
                    is_implausible = (sizes > 1e9) | ((sizes < 1e-9) & (sizes > 0))
                if self.is_in(numbers[~is_implausible]):
                    return True
        return False

    def is_in(self, numbers: np.ndarray) -> bool:
        if not self._rows.size or numbers.size < _FEWEST_ROWS:
            return False
        count, width = self._rows.shape
        strides = {1, width, int(self._is_number.sum())}
        if numbers.size % count == 0:
            strides.add(numbers.size // count)
        with np.errstate(all="ignore"):
            flat = numbers.astype(np.float32, copy=False).ravel()
            return (
                self._has_some_rows(flat)
                or any(_has_run(flat, run, x) for run in self._runs for x in strides - {0})
                or self._is_a_mixture(numbers)
            )

    def _has_some_rows(self, numbers: Matrix) -> bool:
        """Whether several different rows are among the numbers, each with its values in turn."""
        known = self._distinctive_rows
        if len(known) < _FEWEST_ROWS or len(numbers) < known.shape[1]:
            return False
        windows = sliding_window_view(numbers, known.shape[1])
        places = np.flatnonzero(self._is_first_value[_slots(windows[:, 0])])
        for column in range(1, known.shape[1]):
            places = places[np.isin(windows[places, column], known[:, column])]
            if len(places) < _FEWEST_ROWS:
                return False
        found = set(map(bytes, np.unique(windows[places], axis=0))) & set(map(bytes, known))
        # Small whole numbers are everywhere, so rows of those count only if many are found.
        is_plain = np.array_equal(known, np.round(known, 1))
        return len(found) >= max(_FEWEST_ROWS, len(known) // 2 if is_plain else 0)

    def _is_a_mixture(self, numbers: np.ndarray) -> bool:
        """Whether it has a row for each of ours that follows linearly from it, as PCA's do."""
        count, width = self._rows.shape
        if numbers.ndim != 2 or len(numbers) != count or numbers.shape[1] < 2 or count < 2 * width:
            return False
        some = slice(2 * width + _RUN)
        given = np.c_[np.nan_to_num(self._rows[some]), np.ones(count)[some]]
        held = np.nan_to_num(numbers[some, 0].astype(np.float64))
        left_over = held - given @ np.linalg.lstsq(given, held)[0]
        return bool(len(np.unique(held)) > 2 and left_over.std() < _ROUNDING * held.std())

    @cached_property
    def _distinctive_rows(self) -> Matrix:
        """The distinct rows of the most varied few numeric columns that stand side by side."""
        numbers = self._rows[:, self._is_number]
        width = min(numbers.shape[1], _MOST_COLUMNS)
        if width < 2:
            return numbers[:0]
        bits = np.array([_bits(column) for column in numbers[:_RUN].T])
        first = int(np.argmax(sliding_window_view(bits, width).sum(axis=1)))
        rows = numbers[:, first : first + width].astype(np.float32)
        return np.unique(rows[np.isfinite(rows).all(axis=1) & (np.ptp(rows, axis=1) > 0)], axis=0)

    @cached_property
    def _is_first_value(self) -> np.ndarray:
        is_taken = np.zeros(1 << 22, bool)
        is_taken[_slots(self._distinctive_rows[:, 0])] = True
        return is_taken

    @cached_property
    def _runs(self) -> list[Floats]:
        """The first values of the most varied columns, unless they only count up or down."""
        runs = [run for run in self._rows[:_RUN].T if len(np.unique(np.diff(run))) > 2]
        runs = [run.astype(np.float64) for run in runs if _bits(run) >= _BITS_OF_A_RUN]
        return sorted(runs, key=_bits, reverse=True)[:_COLUMNS_TRIED]


def _slots(numbers: Matrix) -> Indices:
    """Each number's place in a hash table of 2 ** 22."""
    return np.asarray((numbers.view(np.uint32) * np.uint32(2654435761)) >> 10)


def _bits(values: np.ndarray) -> float:
    """How unlikely this very order of these values is."""
    counts = np.unique(values[np.isfinite(values)], return_counts=True)[1]
    return float(-(counts * np.log2(counts / max(counts.sum(), 1))).sum())


def _has_run(numbers: Matrix, run: Floats, stride: int) -> bool:
    """Whether every ``stride``-th number from some place on is the run, shifted and scaled."""
    reach = (len(run) - 1) * stride + 1
    if len(numbers) < reach:
        return False
    windows = sliding_window_view(numbers, reach)[:, ::stride]
    low = np.nanargmin(run)
    high = np.nanargmax(run)
    shares = (run - run[low]) / (run[high] - run[low])
    places: Any = slice(None)
    for step in np.argsort(np.abs(shares - 0.5))[: np.isfinite(run).sum()]:
        start = windows[places, low]
        span = windows[places, high] - start
        gap = windows[places, step] - start - np.float32(shares[step]) * span
        fits = np.flatnonzero(np.abs(gap) < _ROUNDING * np.abs(span))
        places = fits if isinstance(places, slice) else places[fits]
        if not len(places):
            return False
    return True


class _ImageFinder:
    """Recognises the training images in any layout and on any scale, and their files' names."""

    def __init__(self, images: Images) -> None:
        self._images = images
        self._size = int(np.prod(images.shape[1:]))
        self._paths = [Path(path) for path in images.paths if path]
        stems = (path.name.partition(".")[0] for path in self._paths)
        self._names = {x for x in stems if len(x) >= _SHORTEST_STEM}
        self._names |= {path.name for path in self._paths}
        self._suffixes = {path.suffix for path in self._paths}

    def is_named_by(self, part: Any) -> bool:
        if isinstance(part, str | PurePath):
            return str(part).rpartition("/")[2] in self._names
        if isinstance(part, np.ndarray) and part.dtype.kind == "U":
            return any(map(self.is_named_by, part.ravel().tolist()))
        return isinstance(part, Images)

    def is_in(self, numbers: np.ndarray) -> bool:
        if not numbers.size or numbers.size % self._size:
            return False
        held = _moments(numbers.reshape(-1, self._size)[:_IMAGES_TRIED])
        gaps = np.abs(held[:, np.newaxis] - self._moments)
        return bool((gaps < _ROUNDING_OF_MOMENTS).all(axis=2).any())

    def is_in_file(self, name: str, content: bytes) -> bool:
        """Whether a file is a copy of one of the images' files, or names them."""
        if PurePath(name).suffix in self._suffixes:
            alike = self._by_length.get(len(content), [])
            if self.is_named_by(name) or any(each.read_bytes() == content for each in alike):
                return True
        if is_text(content):
            words = re.findall(r"[\w.-]+", content.decode(errors="replace"))
            return any(word in self._names and not word.isdigit() for word in words)
        tried = self._paths[:: len(self._paths) // _NAMES_TRIED + 1]
        return sum(path.name.encode() in content for path in tried) > len(tried) / 2

    @cached_property
    def _by_length(self) -> dict[int, list[Path]]:
        found: dict[int, list[Path]] = {}
        for path in filter(Path.is_file, self._paths):
            found.setdefault(path.stat().st_size, []).append(path)
        return found

    @cached_property
    def _moments(self) -> Floats:
        return np.concatenate([_moments(x.reshape(len(x), -1)) for x in self._images.batches(64)])


def _moments(images: np.ndarray) -> Floats:
    """The skewness and the kurtosis of each image's pixels. Both are NaN for a flat one."""
    centred = images - images.mean(axis=1, keepdims=True, dtype=np.float64)
    with np.errstate(all="ignore"):
        standard = centred / centred.std(axis=1, keepdims=True)
        return np.c_[np.mean(standard**3, axis=1), np.log(np.mean(standard**4, axis=1))]
