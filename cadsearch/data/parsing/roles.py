"""Which column of a table is the patient, the label, a feature, and so on."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Final

from cadsearch.data.layout import TableLayout
from cadsearch.data.names import is_index_name, name_key
from cadsearch.data.parsing.table import Table
from cadsearch.errors import InputError, suggestion

PATIENT_ID: Final = "patient_id"
LABEL: Final = "label"
PATIENT_LABEL: Final = "patient_label"
IMAGE_ID: Final = "image_id"
LESION_ID: Final = "lesion_id"
SPLIT: Final = "split"
ROI: Final = "roi"
ROI_XYWH: Final = "roi_xywh"  # "left,top,width,height", in the pixels of the image's file
CANDIDATE_TEXT: Final = (IMAGE_ID, LESION_ID, ROI_XYWH)
ROLES: Final = (PATIENT_ID, LABEL, PATIENT_LABEL, *CANDIDATE_TEXT, SPLIT, ROI)

_FLAGS: Final = {
    PATIENT_ID: "--patient-column",
    LABEL: "--label-column",
    PATIENT_LABEL: "--patient-label-column",
}


@dataclass(frozen=True)
class Roles:
    """Column positions: by role, by kept name and by feature name."""

    special: dict[str, int]
    kept: dict[str, int]
    features: dict[str, int]
    notes: tuple[str, ...] = ()


def assign_roles(
    table: Table, layout: TableLayout, features: Sequence[str] | None, need_labels: bool
) -> Roles:
    """With ``features`` None, every column that has no other role is a feature."""
    ignored = {
        _require(table, name, "--ignore") if features is None else table.find(name)
        for name in layout.ignore
    }
    special = _special_columns(table, layout, ignored, need_labels)
    kept = {name: _require(table, name, "--keep") for name in layout.keep}
    for name in table.kept:
        if (position := table.find(name)) is not None and position not in ignored:
            kept.setdefault(name, position)
    role_keys = {name_key(role) for role in ROLES}
    kept = {name: position for name, position in kept.items() if name_key(name) not in role_keys}
    if features is not None:
        positions = find_features(features, table)
        return Roles(special, kept, dict(zip(features, positions, strict=True)))

    taken = {*special.values(), *kept.values(), *ignored}
    rest = {name: position for position, name in enumerate(table.names) if position not in taken}
    reserved = role_keys | {name_key(name) for name in table.index}
    barred = [name for name in rest if is_index_name(name) or name_key(name) in reserved]
    notes = [
        f"Column {name!r} is left out: an index, id or label is no feature." for name in barred
    ]
    return Roles(special, kept, {n: p for n, p in rest.items() if n not in barred}, tuple(notes))


def named_columns(layout: TableLayout) -> dict[str, str | None]:
    """What the flags call the patient and label columns: None where no flag was given."""
    return {
        PATIENT_ID: layout.patient_column,
        LABEL: layout.label_column,
        PATIENT_LABEL: layout.patient_label_column,
    }


def label_columns(table: Table, layout: TableLayout, required: bool) -> dict[str, int]:
    """The columns of candidate labels and of patient labels. Either may be absent."""
    found = {}
    for role in (LABEL, PATIENT_LABEL):
        name = named_columns(layout)[role]
        if name and not _is_none(name) and required:
            found[role] = _require(table, name, _FLAGS[role])
        elif not _is_none(name) and (position := table.find(name or role)) is not None:
            found[role] = position
    if len(found) == 2 and found[LABEL] == found[PATIENT_LABEL]:
        del found[PATIENT_LABEL if layout.patient_label_column is None else LABEL]
    if required and not found:
        raise InputError(
            f"{table.source} has no column {LABEL!r}. {_choices(table, LABEL)} Name it with "
            "--label-column, or with --patient-label-column if only patients are labelled."
        )
    return found


def find_features(features: Sequence[str], table: Table) -> list[int]:
    """The positions of a stored model's columns."""
    found = {name: table.find(name) for name in features}
    if missing := [name for name, position in found.items() if position is None]:
        more = f" and {len(missing) - 10} more" if len(missing) > 10 else ""
        raise InputError(
            f"{table.source} lacks {len(missing)} of the {len(features)} columns needed: "
            f"{', '.join(map(repr, missing[:10]))}{more}. Add them, or correct their names."
        )
    return [position for position in found.values() if position is not None]


def _special_columns(
    table: Table, layout: TableLayout, ignored: set[int | None], need_labels: bool
) -> dict[str, int]:
    special = {} if layout.labels else label_columns(table, layout, need_labels)
    if not _is_none(layout.patient_column):
        patient = _require(table, layout.patient_column or PATIENT_ID, _FLAGS[PATIENT_ID])
        if patient in special.values():
            raise InputError(
                f"{table.source}: column {table.flag_value(patient)} cannot be both the patient "
                "and the label. Check --patient-column and --label-column."
            )
        special[PATIENT_ID] = patient
    for role in (*CANDIDATE_TEXT, SPLIT, ROI):
        if (position := table.find(role)) is not None:
            special[role] = position
    flagged = {PATIENT_ID, *(role for role, name in named_columns(layout).items() if name)}
    return {role: n for role, n in special.items() if role in flagged or n not in ignored}


def _require(table: Table, name: str, flag: str) -> int:
    if (position := table.find(name)) is not None:
        return position
    advice = f"Check {flag}."
    if flag == _FLAGS[PATIENT_ID]:
        advice = f"Name the column of patient ids with {flag}, or pass {flag} none if each row is "
        advice += "a different patient."
    raise InputError(f"{table.source} has no column {name!r}. {_choices(table, name)} {advice}")


def _choices(table: Table, name: str) -> str:
    if table.numbered:
        return f"Without a header, columns are numbered 1 to {len(table.names)}."
    return suggestion(name, table.names)


def _is_none(name: str | None) -> bool:
    return name is not None and name.casefold() == "none"
