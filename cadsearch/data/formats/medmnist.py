"""MedMNIST's .npz files: each image is a patient with one candidate."""

import zipfile
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Final

import numpy as np
import pyarrow as pa

from cadsearch.data.limits import require_memory, require_modest_archive, require_roi_size
from cadsearch.data.parsing.roles import LABEL, PATIENT_ID, ROI, SPLIT
from cadsearch.data.parsing.table import Batch, Table
from cadsearch.data.provenance import ROI_SHAPE
from cadsearch.errors import InputError

_PARTS: Final = ("train", "val", "test")


def medmnist_table(path: Path, labelled: bool) -> Table:
    try:
        require_modest_archive(path)
        with np.load(path, allow_pickle=False) as archive:
            wanted = (f"{part}_{kind}" for part in _PARTS for kind in ("images", "labels"))
            arrays = {name: archive[name] for name in wanted if name in archive}
    except InputError:
        raise
    except (zipfile.BadZipFile, zlib.error, EOFError, ValueError, MemoryError) as error:
        raise InputError(f"{path} is not a whole .npz file of numeric arrays. ({error})") from None

    images = {part: arrays[f"{part}_images"] for part in _PARTS if f"{part}_images" in arrays}
    if not images or any(part.ndim < 2 or part.dtype.kind not in "uif" for part in images.values()):
        raise InputError(
            f"{path} is not in MedMNIST's layout. It needs the numeric arrays train_images and "
            "train_labels, and may have the same for val and test."
        )
    pixels = max(int(np.prod(part.shape[1:])) for part in images.values())
    require_roi_size(pixels, str(path))
    require_memory(sum(map(len, images.values())), pixels, str(path))
    names = [PATIENT_ID, ROI, *[SPLIT] * ("test" in images), *[LABEL] * labelled]
    shape = ((ROI_SHAPE, "×".join(map(str, next(iter(images.values())).shape[1:]))),)
    return Table(str(path), names, _batches(path, arrays, names), unit="image", provenance=shape)


def _batches(path: Path, arrays: Mapping[str, np.ndarray], names: list[str]) -> Iterator[Batch]:
    start = 1
    for part in _PARTS:
        images = arrays.get(f"{part}_images", np.empty(0))
        if not (count := len(images)):
            continue
        columns = {
            PATIENT_ID: pa.array(f"{part}-{n:0{len(str(count))}}" for n in range(1, count + 1)),
            ROI: pa.FixedSizeListArray.from_arrays(images.ravel(), images[0].size),
            SPLIT: pa.repeat(part, count),
        }
        if LABEL in names:
            labels = arrays.get(f"{part}_labels", np.empty(0))
            if labels.size != count:
                raise InputError(
                    f"{path}: {part}_labels holds {labels.size:,} labels for {count:,} images. "
                    "Give each image exactly one."
                )
            columns[LABEL] = pa.array(labels.ravel())
        yield Batch(np.arange(start, start + count), [columns[name] for name in names].__getitem__)
        start += count
