"""Images in one folder for each class: ``[SPLIT/]CLASS/[PATIENT/]FILE``."""

import re
from pathlib import Path
from typing import Final

import pandas as pd

from cadsearch.data.formats.folders import files_of
from cadsearch.data.formats.frames import frame_table
from cadsearch.data.layout import TableLayout
from cadsearch.data.parsing.patients import SPLIT_WORDS
from cadsearch.data.parsing.roles import LABEL, PATIENT_ID, SPLIT, NoLabelColumn
from cadsearch.data.parsing.table import Table
from cadsearch.errors import InputError, listed

FILE_COLUMN: Final = "file"

_IMAGE: Final = re.compile(r"[^.].*\.(bmp|dcm|jpe?g|pgm|png|tiff?|webp)", re.IGNORECASE)
_MASK: Final = re.compile(r"(^|[\W_])masks?([\W_\d]|$)", re.IGNORECASE)


def is_image_folder(source: object) -> bool:
    """Whether it is a folder that holds images, and no table."""
    if not isinstance(source, str | Path) or not (folder := Path(source).expanduser()).is_dir():
        return False
    return not files_of(folder) and any(_IMAGE.fullmatch(x.name) for x in folder.rglob("*"))


def class_folders_table(folder: Path, layout: TableLayout, column: str, need_labels: bool) -> Table:
    """A row for each image, whose path from the folder is in ``column``."""
    found = sorted(path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    paths = [path for path in found if not any(part.startswith(".") for part in path.parts)]
    images = [x for x in paths if _IMAGE.fullmatch(x.name) and not _MASK.search(str(x))]
    frame = pd.DataFrame(map(_row, images), columns=[PATIENT_ID, LABEL, SPLIT])
    frame = frame.assign(**{column: [path.as_posix() for path in images]})
    shared = (frame.groupby(PATIENT_ID)[LABEL].nunique() > 1).sum()
    if not frame[SPLIT].any():
        del frame[SPLIT]
    if not (layout.positive or layout.negative):
        classes = sorted(set(frame.pop(LABEL)) - {""})
        if need_labels:
            raise NoLabelColumn(
                f"{folder} does not say which of its folders holds the sick, so name it with "
                f"--positive. They are {listed(list(map(repr, classes))) or 'missing'}."
            )
    table = frame_table(frame, numbered=False, source=str(folder))
    if others := len(paths) - len(images):
        table.notes.append(
            f"Masks and other files that are no images, and are left out: {others:,}."
        )
    if shared:
        table.notes.append(
            f"Patients' folders that are in several classes, and count as one patient: {shared:,}. "
            "If they are different people, name them differently."
        )
    if alone := (frame[PATIENT_ID] == frame[column]).sum():
        table.notes.append(
            f"Images that each count as another patient: {alone:,}. If one person has several, put "
            "them in a folder of their own, as CLASS/PATIENT/FILE."
        )
    return table


def _row(path: Path) -> tuple[str, str, str]:
    folders = list(path.parts[:-1])
    split = folders.pop(0) if folders and folders[0].casefold() in SPLIT_WORDS else ""
    if len(folders) > 2:
        raise InputError(
            f"{path} lies too deep to tell which folder is its patient's. Arrange the images as "
            "CLASS/PATIENT/FILE, or list them in a table, with --images and --image-column."
        )
    return (*folders[1:], path.as_posix())[0], (*folders, "")[0], split
