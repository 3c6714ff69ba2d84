"""The layouts in which public data sets come: ARFF, KDD Cup 2008 and MedMNIST."""

import re
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Final

import numpy as np
import pyarrow as pa

from cadsearch.data.cohort import ROI_SHAPE
from cadsearch.data.formats.grid import Row, in_columns
from cadsearch.data.formats.text import Text, delimited_table, read_lines
from cadsearch.data.layout import TableLayout
from cadsearch.data.limits import require_memory, require_modest_archive, require_roi_size
from cadsearch.data.parsing.assembly import read_contents
from cadsearch.data.parsing.positions import NoLabelColumn, Positions
from cadsearch.data.parsing.table import SourceColumn, SourceTable
from cadsearch.data.roles import IMAGE_ID, LABEL, LESION_ID, PATIENT_ID, PATIENT_LABEL, ROI, SPLIT
from cadsearch.errors import InputError

_QUOTED: Final = r"""'(?:[^'\\]++|\\.)*+'|"(?:[^"\\]++|\\.)*+" """.strip()
_ATTRIBUTE: Final = re.compile(rf"@attribute\s+({_QUOTED}|[^\s{{]+)\s*(\S.*)", re.IGNORECASE)
_CELL: Final = re.compile(rf"""\s*+({_QUOTED}|[^,'"%]*+)\s*+(,|%.*|$)""")
_ESCAPES: Final = {"n": "\n", "r": "\r", "t": "\t"}

# Positions in Info.txt, from the end because the test set may lack the first three columns.
# The finding id per image, the breast, the view and the four coordinates are not read.
_LABELLED_INFO: Final = {LABEL: -11, LESION_ID: -9, IMAGE_ID: -8, PATIENT_ID: -7}
_INFO_BY_WIDTH: Final = {11: _LABELLED_INFO, 8: {IMAGE_ID: -8, PATIENT_ID: -7}}

_MEDMNIST_PARTS: Final = ("train", "val", "test")


def arff_table(path: Path, layout: TableLayout) -> tuple[SourceTable, TableLayout]:
    """An ARFF file's table, and the layout with the columns that Weka's conventions settle.

    The file is flat, or relational with one bag of candidates on each line. SciPy's reader will
    not do: it knows no text attributes, and its errors name no line.
    """
    stripped = ((number, text.strip()) for number, text in read_lines(path, layout.encoding))
    lines = ((number, text) for number, text in stripped if text and not text.startswith("%"))
    outer, inner, bag, nominal = _attributes(lines, path)
    rows: Iterator[Row] = (
        (number, _arff_cells(text, len(outer), f"{path}, line {number}")) for number, text in lines
    )
    names = outer
    conventions: dict[str, tuple[str, ...]] = {"label_column": (LABEL, "class")}
    if bag is not None:
        names = [*outer[:bag], *inner, *outer[bag + 1 :]]
        rows = _unbagged(rows, bag, inner, path)
        conventions = {
            "patient_column": (PATIENT_ID, *outer[:bag][:1]),
            "patient_label_column": (PATIENT_LABEL, "class", *outer[bag + 1 :][-1:]),
        }
    numbers, cells = in_columns(str(path), rows, len(names))
    columns = [
        SourceColumn.holding(x, cells[n], is_nominal=x in nominal) for n, x in enumerate(names)
    ]
    table = SourceTable(str(path), columns, numbers)
    settled = {
        option: next((name for name in usual if table.find(name) is not None), None)
        for option, usual in conventions.items()
        if getattr(layout, option) is None
    }
    return table, layout.model_copy(update=settled)


def _attributes(
    lines: Iterator[Text], path: Path
) -> tuple[list[str], list[str], int | None, set[str]]:
    """The attributes of a line, those inside its bag, the bag's position, and the nominal ones."""
    nominal: set[str] = set()
    outer: list[str] = []
    inner: list[str] = []
    names = outer
    bag = None
    for number, text in lines:
        keyword = text.split(maxsplit=1)[0].lower()
        if keyword == "@data" and outer and names is outer and (inner or bag is None):
            return outer, inner, bag, nominal
        if keyword == "@end":
            names = outer
        elif attribute := _ATTRIBUTE.match(text):
            names.append(_unquoted(attribute[1]))
            if attribute[2].startswith("{"):
                nominal.add(names[-1])
            elif attribute[2].lower().startswith("relational"):
                if bag is not None:
                    raise InputError(f"{path}, line {number}: only one attribute may be a bag.")
                names = inner
                bag = len(outer) - 1
        elif keyword != "@relation":
            raise InputError(
                f"{path}, line {number}: expected @attribute NAME TYPE, or @end after a bag's "
                "attributes, or @data after all of them. Correct the ARFF header."
            )
    raise InputError(f"{path} has no @data line. Check that it is a whole ARFF file.")


def _unbagged(rows: Iterator[Row], bag: int, inner: list[str], path: Path) -> Iterator[Row]:
    for number, cells in rows:
        instances = [] if cells[bag] == "?" else cells[bag].strip().splitlines()
        for count, text in enumerate(instances, start=1):
            values = _arff_cells(text, len(inner), f"{path}, line {number}, instance {count}")
            yield number, [*cells[:bag], *values, *cells[bag + 1 :]]
        if not instances:
            yield number, [*cells[:bag], *[""] * len(inner), *cells[bag + 1 :]]


def _arff_cells(text: str, width: int, place: str) -> list[str]:
    if text.startswith("{"):
        raise InputError(f"{place}: sparse ARFF is not read. Apply Weka's SparseToNonSparse first.")
    if any(mark in text for mark in "'\"%"):
        cells = list(_quoted_cells(text, place))
    else:
        cells = text.split(",") if "," in text else text.split()
    if len(cells) != width:
        raise InputError(
            f"{place}: {len(cells)} values, but the header declares {width}. "
            "Give each attribute one value, with ? where it is missing."
        )
    return cells


def _quoted_cells(text: str, place: str) -> Iterator[str]:
    start = 0
    while cell := _CELL.match(text, start):
        yield _unquoted(cell[1])
        if cell[2] != ",":
            return
        start = cell.end()
    raise InputError(f"{place}: a quoted value does not end where it should. Close the quote.")


def _unquoted(text: str) -> str:
    if not text.startswith(("'", '"')):
        return text.strip()
    return re.sub(r"\\(.)", lambda escape: _ESCAPES.get(escape[1], escape[1]), text[1:-1])


def is_kdd_cup_folder(path: Path) -> bool:
    return path.is_dir() and not {"info.txt", "features.txt"}.isdisjoint(_members(path))


def kdd_cup_table(folder: Path, encoding: str) -> SourceTable:
    """KDD Cup 2008 as distributed: Features.txt and Info.txt, row for row, in one folder."""
    info_path = _member(folder, "Info.txt")
    features_path = _member(folder, "Features.txt")
    layout = TableLayout(encoding=encoding, no_header=True)
    info = _info(delimited_table(info_path, layout))
    table = delimited_table(features_path, layout)
    if len(table.lines) != len(info[PATIENT_ID]):
        raise InputError(
            f"{table.source} has {len(table.lines):,} rows, but {info_path} has "
            f"{len(info[PATIENT_ID]):,}. They must match row for row: copy both again."
        )
    columns = [replace(each, name=f"feature_{n}") for n, each in enumerate(table.columns, 1)]
    columns += [SourceColumn.holding(role, pa.chunked_array([info[role]])) for role in info]
    return replace(table, columns=columns, numbered=False)


def _members(folder: Path) -> dict[str, Path]:
    paths = sorted(folder.iterdir(), reverse=True)
    return {path.name.lower().removesuffix(".gz"): path for path in paths}


def _member(folder: Path, name: str) -> Path:
    if path := _members(folder).get(name.lower()):
        return path
    raise InputError(
        f"{folder} is a folder without {name}. Name a table, or a KDD Cup 2008 folder that holds "
        "Features.txt and Info.txt."
    )


def _info(table: SourceTable) -> dict[str, np.ndarray]:
    width = len(table.names)
    if width not in _INFO_BY_WIDTH:
        raise InputError(
            f"{table.source} has {width} columns, but KDD Cup 2008's has 11, or 8 without labels. "
            "Use the file as it was distributed."
        )
    positions = {role: width + offset for role, offset in _INFO_BY_WIDTH[width].items()}
    contents = read_contents(table, Positions({}, {}, positions), np.float64)
    info = dict(zip(positions, contents.numbers.T, strict=True))

    if LABEL in info and not np.nan_to_num(info[LABEL]).any():  # the test set, blanked or zeroed
        del info[LABEL], info[LESION_ID]
    for role, is_valid, expected in (
        (PATIENT_ID, info[PATIENT_ID] == np.round(info[PATIENT_ID]), "a whole patient id"),
        (LABEL, np.abs(info.get(LABEL, 1)) == 1, "the label +1 or -1"),
    ):
        if not is_valid.all():
            problem = f"expected {expected}. Use the file as it was distributed."
            raise table.error(int(np.argmin(is_valid)), positions[role], problem)
    return info


def medmnist_table(path: Path, layout: TableLayout, need_labels: bool) -> SourceTable:
    """A MedMNIST .npz file, in which each image is a patient with one candidate."""
    try:
        require_modest_archive(path)
        with np.load(path, allow_pickle=False) as archive:
            wanted = (f"{part}_{kind}" for part in _MEDMNIST_PARTS for kind in ("images", "labels"))
            arrays = {name: archive[name] for name in wanted if name in archive}
    except InputError:
        raise
    except (zipfile.BadZipFile, zlib.error, EOFError, ValueError, MemoryError) as error:
        raise InputError(f"{path} is not a whole .npz file of numeric arrays. ({error})") from None

    images = {
        part: arrays[f"{part}_images"] for part in _MEDMNIST_PARTS if f"{part}_images" in arrays
    }
    if not images or any(part.ndim < 2 or part.dtype.kind not in "uif" for part in images.values()):
        raise InputError(
            f"{path} is not in MedMNIST's layout. It needs the numeric arrays train_images and "
            "train_labels, and may have the same for val and test."
        )
    sizes = {name: len(part) for name, part in images.items() if len(part)}
    if len({(images[name].shape[1:], images[name].dtype) for name in sizes}) != 1:
        raise InputError(f"{path} must hold images, all of one size and type.")
    image = images[min(sizes)][0]
    require_roi_size(image.size, str(path))
    require_memory(sum(sizes.values()), image.size, str(path))
    cells = {
        PATIENT_ID: [
            [f"{x}-{n + 1:0{len(str(sizes[x]))}}" for n in range(sizes[x])] for x in sizes
        ],
        ROI: [pa.FixedSizeListArray.from_arrays(images[x].ravel(), image.size) for x in sizes],
    }
    if "test" in images:
        cells[SPLIT] = [pa.repeat(name, size) for name, size in sizes.items()]
    if layout.positive or layout.negative:
        cells[LABEL] = [_medmnist_labels(path, arrays, name, size) for name, size in sizes.items()]
    elif need_labels:
        raise NoLabelColumn(
            f"{path} does not say which class is sick, so name it with --positive. "
            "In BreastMNIST 0 is malignant: pass --positive 0."
        )
    columns = [SourceColumn.holding(name, pa.chunked_array(cells[name])) for name in cells]
    lines = np.arange(sum(sizes.values())) + 1
    shape = ((ROI_SHAPE, "×".join(map(str, image.shape))),)
    return SourceTable(str(path), columns, lines, unit="image", provenance=shape)


def _medmnist_labels(path: Path, arrays: dict[str, np.ndarray], part: str, count: int) -> pa.Array:
    labels = arrays.get(f"{part}_labels", np.empty(0))
    if labels.size != count:
        raise InputError(
            f"{path}: {part}_labels holds {labels.size:,} labels for {count:,} images. "
            "Give each image exactly one."
        )
    return pa.array(labels.ravel().astype(float))
