"""A folder of images as a cohort, whose layout is ``[SPLIT/]CLASS/[PATIENT/]FILE``.

Patients of unknown class may also lie in ``PATIENT/FILE``. The layout is checked before it is
believed, since a wrong patient flatters every figure.
"""

from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Any, Final, TypeGuard

import pandas as pd
from scipy.cluster.hierarchy import DisjointSet

from cadsearch.data.cohort import Cohort, Note, NoteKind
from cadsearch.data.formats.sources import files_of, name_of
from cadsearch.data.images import STATED_PATIENT
from cadsearch.data.layout import TableLayout
from cadsearch.data.loading import load_cohort
from cadsearch.data.parsing.observations import MAYBE_PATIENT_LABELS
from cadsearch.data.parsing.patients import SPLIT_WORDS
from cadsearch.data.parsing.positions import NoLabelColumn
from cadsearch.data.roles import LABEL, PATIENT_ID, SPLIT
from cadsearch.errors import InputError, listed
from cadsearch.imaging.files import files_below, is_image, list_images, warn_of
from cadsearch.imaging.headers import NOT_AN_IMAGE, read_header
from cadsearch.imaging.masks import MARKED_NAME, PLAIN_FOLDER, find_masks
from cadsearch.imaging.roster import MOST_IDS_OF_A_STUDY, stated_patients, unless_everybodys

FILE_COLUMN: Final = "file"

_FOLDER: Final = "folder"  # all those between the class and the file
_MOST_IMAGES_OF_A_NAME: Final = 8  # a few folders of more, named without a digit, are subtypes
_FEW_FOLDERS: Final = 10
_OR_A_TABLE: Final = "list the images in a table, with --images and --image-column"


def is_image_folder(source: object) -> TypeGuard[str | Path]:
    """Whether it is a folder that holds images, and no table."""
    if not isinstance(source, str | Path):
        return False
    folder = Path(source).expanduser()
    return folder.is_dir() and not files_of(folder) and any(map(is_image, files_below(folder)))


def load_folder(
    source: str | Path,
    layout: TableLayout,
    *,
    image_column: str,
    need_labels: bool = True,
    **reading: Any,
) -> Cohort:
    """A cohort with a row for each view. The other arguments are those of ``load_cohort``."""
    folder = Path(source).expanduser()
    has_labels = bool(layout.positive or layout.negative)
    images, others = list_images(folder)
    table = pd.DataFrame(map(_row, images), images, [SPLIT, LABEL, _FOLDER])
    if need_labels or has_labels:
        _require_classes(table, layout, folder)

    headers = {name: read_header(folder / name) for name in images}
    headers = {name: each for name, each in headers.items() if each.other_kind != NOT_AN_IMAGE}
    masks = find_masks(folder, headers)
    views = {name: header for name, header in headers.items() if name not in masks}
    if not views:
        raise InputError(f"{folder} holds only masks and other files that are no views.")
    left_out = [*others, *(name for name in images if name not in views)]
    warn_of("These files are no views", left_out)
    table = table.loc[list(views)].assign(**{STATED_PATIENT: pd.Series(stated_patients(views))})
    table[PATIENT_ID] = _patients(table, layout.patient_column, has_labels=has_labels)

    columns = [PATIENT_ID]
    if has_labels:
        columns.append(LABEL)
    if table[SPLIT].any():
        columns.append(SPLIT)
    if SPLIT not in layout.ignore:
        _require_one_side(table)
    cohort = load_cohort(
        # In order of class, the rows would seem to give the label away.
        table[columns].sort_values(PATIENT_ID, kind="stable").reset_index(names=image_column),
        layout.model_copy(update={"patient_column": PATIENT_ID}),
        image_column=image_column,
        need_labels=need_labels,
        **reading,
    )
    notes = [note for note in cohort.notes if note != MAYBE_PATIENT_LABELS]  # it has no columns
    return replace(cohort, name=name_of(folder), notes=(*_notes(table, left_out), *notes))


def _row(image: str) -> tuple[str, str, str]:
    """An image's part of the split, its class, and the folders that are left."""
    folders = [x for x in PurePosixPath(image).parts[:-1] if not PLAIN_FOLDER.fullmatch(x)]
    splits = [name for name in folders if name.casefold() in SPLIT_WORDS]
    label, *rest = [name for name in folders if name not in splits] or [""]
    return min(splits, default=""), label, "/".join(rest)


def _require_classes(table: pd.DataFrame, layout: TableLayout, folder: Path) -> None:
    classes = sorted(set(table[LABEL]) - {""})
    they_are = f"They are {listed(list(map(repr, classes))) or 'missing'}."
    if not (layout.positive or layout.negative):
        raise NoLabelColumn(
            f"{folder} does not say which of its folders holds the sick, so name it with "
            f"--positive. {they_are}"
        )
    named = f"{layout.positive or ''},{layout.negative or ''}".casefold().split(",")
    if not set(map(str.strip, named)) & set(map(str.casefold, classes)):
        raise InputError(
            f"{layout.positive or layout.negative!r} is not among the outermost folders of "
            f"{folder}, which are its classes. {they_are} Name one of those, or {_OR_A_TABLE}."
        )


def _patients(table: pd.DataFrame, told: str | None, *, has_labels: bool) -> pd.Series:
    """Each image's patient. ``told`` is the user's word for what names them, if they gave one."""
    told = (told or "").casefold()
    if told not in ("", "none", _FOLDER):
        raise InputError("For a folder of images, --patient-column is either none or folder.")
    folders = table[_FOLDER].str.partition("/")[0]
    stated = unless_everybodys(table[STATED_PATIENT], table[LABEL].str.cat(folders, "/"))
    has_no_classes = not (has_labels or table[_FOLDER].any() or stated.all())
    if has_no_classes and (told == _FOLDER or _are_ids(table[LABEL])):  # new ones: PATIENT/FILE
        folders = table[LABEL]
        table = table.assign(folder=folders, label="")
    doubt = "" if told else _doubt_of_folders(table[table[_FOLDER] != ""], stated)
    if doubt and not stated.all():
        raise InputError(
            f"{doubt} If each image is another person, add --patient-column none. If the folders "
            f"in the classes are patients, add --patient-column folder. Otherwise {_OR_A_TABLE}."
        )
    patients = stated if doubt or told == "none" else _joined(folders, stated)
    unnamed = patients.index[patients == ""]
    # Without labels nothing is flattered, but a stray view may be what a named patient lacks.
    if len(unnamed) and not told and (has_labels or patients.any()):
        raise InputError(
            f"Nothing says whose {len(unnamed):,} of the images are, such as {unnamed[0]}. One "
            "person's images on both sides of a split would flatter the result. Arrange them as "
            f"CLASS/PATIENT/FILE, or {_OR_A_TABLE}. If each is another person, add "
            f"--patient-column {_FOLDER if folders.any() else 'none'}."
        )
    return patients.mask(patients == "", patients.index)


def _are_ids(folders: pd.Series) -> bool:
    """Whether they are too many to be classes, or are numbered as classes are not."""
    is_numbered = folders.str.contains(r"\d") & (folders.str.len() > 1)
    return folders.nunique() >= _FEW_FOLDERS or bool(is_numbered.any())


def _doubt_of_folders(table: pd.DataFrame, stated: pd.Series) -> str:
    """Why the folders inside the classes may not be patients, or "" if they seem to be."""
    if table.empty:
        return ""
    for image in table.index[table[_FOLDER].str.contains("/")]:
        return f"{image} lies too deep to tell which folder is its patient's."
    folders = table.assign(ids=stated.mask(stated == "")).groupby(_FOLDER)
    sizes = folders.size()
    ids = folders["ids"].nunique()
    is_shared = folders[LABEL].nunique() > 1
    is_large = (sizes > _MOST_IMAGES_OF_A_NAME) & (len(sizes) < _FEW_FOLDERS)
    is_a_word = ~sizes.index.str.contains(r"\d")
    is_marked = sizes.index.map(lambda name: bool(MARKED_NAME.fullmatch(name))).to_numpy(bool)
    is_kind = (is_a_word & (is_shared | is_large)) | is_shared.all() | is_marked
    for name in sizes.index[is_kind | (ids > MOST_IDS_OF_A_STUDY)]:
        return f"The folder {name!r} seems to hold a kind of image, and not one patient's."
    for name in sizes.index[ids > 1]:  # the ids may name images, so neither is believed
        raise InputError(
            f"The DICOM files in the folder {name!r} have {ids[name]} patient ids. If the folder "
            "is one patient, add --patient-column folder. If the ids are right, add "
            "--patient-column none."
        )
    return ""


def _joined(folders: pd.Series, stated: pd.Series) -> pd.Series:
    """Each image's folder, or else its stated id. Folders with an id in common go by the first."""
    names = folders.mask(folders == "", stated)
    patients = DisjointSet(names)
    for _, own in names[stated != ""].groupby(stated):
        for name in own:
            patients.merge(own.iloc[0], name)
    return names.map({name: min(one) for one in patients.subsets() for name in one})


def _require_one_side(table: pd.DataFrame) -> None:
    is_tested = table[SPLIT].str.casefold().map(SPLIT_WORDS) == "test"
    for image in table.index[is_tested & table[PATIENT_ID].isin(table[PATIENT_ID][~is_tested])]:
        raise InputError(
            f"The patient of {image} has images outside the test folder too. Move them together, "
            "rename them if they are two people, or add --ignore split to draw a new split."
        )


def _notes(table: pd.DataFrame, left_out: list[str]) -> list[Note]:
    patients = table.groupby(PATIENT_ID)
    counts = {
        "Masks, outlines and files that are no images, which are left out": len(left_out),
        "Images that are named like masks, but look like views and are kept": sum(
            bool(MARKED_NAME.search(image)) for image in table.index
        ),
        "Patients with images in several classes (rename any folders that are two people's)": (
            patients[LABEL].nunique() > 1
        ).sum(),
        "Images that each count as another patient": (table[PATIENT_ID] == table.index).sum(),
    }
    return [Note(NoteKind.FILE, f"{what}: {count:,}.") for what, count in counts.items() if count]
