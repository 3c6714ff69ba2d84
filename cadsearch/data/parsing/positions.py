"""Where in a table the patient, the label, each feature and so on are found."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Final

import numpy as np
from numpy.typing import DTypeLike

from cadsearch.data.cohort import DETECT
from cadsearch.data.column_names import is_index_name, name_key, names_a_person, respellings
from cadsearch.data.layout import TableLayout
from cadsearch.data.parsing.meaning import code_text, unknown_codes
from cadsearch.data.parsing.table import SourceColumn, SourceTable
from cadsearch.data.parsing.values import GapCodes, split_code
from cadsearch.data.roles import (
    CANDIDATE_TEXT,
    DAYS,
    IMAGE_ID,
    IN_DAYS,
    LABEL,
    PATIENT_ID,
    PATIENT_LABEL,
    RESERVED_NAMES,
    ROI,
    SPLIT,
    VISIT,
    Column,
    Role,
    Roles,
)
from cadsearch.errors import InputError, listed, suggestion

_FLAGS: Final = {
    PATIENT_ID: "--patient-column",
    LABEL: "--label-column",
    PATIENT_LABEL: "--patient-label-column",
}
_GROUP: Final = "--by or --promise-by"
_MOST_UNUSED: Final = 20
_ROLES: Final = tuple(Role)
_NO_CODES: Final = GapCodes()
_NO_MODEL: Final = Roles()
_RESERVED: Final = {name_key(name): name for name in RESERVED_NAMES}


class NoLabelColumn(InputError):
    """The error for a table in which neither a column nor a flag says who is sick."""


@dataclass(frozen=True)
class Request:
    """What is asked of a table besides its layout. The fields are ``load_cohort``'s arguments."""

    roles: Roles | None
    need_labels: bool = True
    group_column: str | None = None
    date_column: str | None = None
    image_column: str | None = None
    groups: Sequence[str] = ()
    precision: DTypeLike = np.float32


@dataclass(eq=False)
class Positions:
    """The positions of a table's columns: by role, by kept name and by feature name.

    Attributes:
        categorical: The features to read as levels whatever they hold.
        gaps: The codes that mean missing.
        model: The roles of the model that it is read for. Without one, they are empty.
        is_open: Whether the other features' cells decide their kind. If not, they are numbers.
        unused: Columns that are neither features nor special, and are read only for the audit,
            lest one name the person behind several ids.
        groups: The columns to group by.
    """

    special: dict[str, int]
    kept: dict[str, int]
    features: dict[str, int]
    notes: tuple[str, ...] = ()
    categorical: Collection[int] = ()
    gaps: GapCodes = _NO_CODES
    model: Roles = _NO_MODEL
    is_open: bool = False
    ignored: Collection[int] = ()
    unused: Sequence[int] = ()
    groups: dict[str, int] = field(default_factory=dict)

    def kept_columns(self, features: Collection[str]) -> dict[str, int]:
        """The kept columns, with the groups that are not among the features that were read."""
        taken = {*self.kept.values(), *map(self.features.get, features)}
        return self.kept | {name: at for name, at in self.groups.items() if at not in taken}


def find_positions(table: SourceTable, layout: TableLayout, request: Request) -> Positions:
    """Find the column of each role. Without a model, those that have no other are features."""
    model = request.roles
    ignored = named_by(table, layout.ignore, "--ignore", required=model is None)
    special = _special_columns(table, layout, ignored, request.need_labels)
    if (visit := _visit_column(table, layout, model, special)) is not None:
        special[VISIT] = visit
    if request.image_column:
        special[IMAGE_ID] = _require(table, request.image_column, "--image-column")
    kept = _kept_columns(table, layout, special, ignored)
    taken = {*special.values(), *kept.values(), *ignored}
    barred = [n for n, column in enumerate(table.columns) if n not in taken and _is_barred(column)]

    found = feature_positions(table, layout, model, taken.union(barred))
    found.special = special
    found.kept = kept
    found.ignored = ignored
    for name in request.groups:
        at = found.features[name] if name in found.features else _group_column(table, name, special)
        if at != special.get(SPLIT):
            found.groups[name] = at
    if model is None:
        found.is_open = True
        why = "is left out: an index, id or label is no feature."
        found.notes = (*(f"Column {table.names[n]!r} {why}" for n in barred), *found.notes)
    unused = taken.union(barred).difference(special.values())
    named_first = sorted(unused, key=lambda n: (not names_a_person(table.names[n]), n))
    found.unused = named_first[:_MOST_UNUSED]
    return found


def other_columns(
    table: SourceTable,
    positions: Positions,
    features: Collection[str],
    layout: TableLayout,
    request: Request,
) -> list[Column]:
    """The roles of all columns but those ``features``, in an order that is not the table's."""
    special = positions.special
    columns = [
        Column.of(
            table.names[special[x]], Role.IMAGE if x == IMAGE_ID and request.image_column else x
        )
        for x in _ROLES
        if x in special
    ]
    kept = positions.kept_columns(features)
    for name, position in kept.items():
        role = Role.BASELINE if name in layout.baseline else Role.KEPT
        unit = DAYS if table.columns[position].is_duration else ""
        columns.append(Column.of(name, role, unit=unit))
    used = {*special.values(), *kept.values(), *map(positions.features.get, features)}
    ignored = sorted(name for position, name in enumerate(table.names) if position not in used)
    return columns + [Column.of(name, Role.IGNORED) for name in ignored]


def _kept_columns(
    table: SourceTable, layout: TableLayout, special: dict[str, int], ignored: set[int]
) -> dict[str, int]:
    """Those of --keep and --baseline, and those that the file itself marks as kept."""
    kept = {name: _require(table, name, "--keep") for name in layout.keep}
    baselines = {name: _require(table, name, "--baseline") for name in layout.baseline}
    for name, position in baselines.items():
        if position in special.values() or name_key(name) in _RESERVED:
            raise InputError(f"--baseline {name} is an id or a label. Name a score or a call.")
    kept = {name: at for name, at in kept.items() if at not in baselines.values()} | baselines
    for position, column in enumerate(table.columns):
        if column.is_kept and position not in (*ignored, *kept.values()):
            kept[column.name] = position
    return {name: position for name, position in kept.items() if name_key(name) not in _RESERVED}


def _is_barred(column: SourceColumn) -> bool:
    """Whether its name shows that it is no feature."""
    return column.is_index or is_index_name(column.name) or name_key(column.name) in _RESERVED


def _group_column(table: SourceTable, name: str, special: dict[str, int]) -> int:
    """The position of a column to group by, unless it cannot put each patient in a group."""
    position = _require(table, name, _GROUP)
    roles = {role for role, at in special.items() if at == position}
    if by_name := _RESERVED.get(name_key(name)):
        roles.add(by_name)
    if roles & {PATIENT_ID, LABEL, PATIENT_LABEL}:
        raise InputError(f"{name!r} is an id or a label. Name a group in {_GROUP}.")
    if roles & {*CANDIDATE_TEXT, ROI}:
        raise InputError(
            f"{name!r} describes a candidate, so it puts no patient in a group. Name another "
            f"column in {_GROUP}."
        )
    if SPLIT in roles and special.get(SPLIT) != position:
        raise InputError(
            f"{name!r} is in --ignore, and a column of that name cannot be kept. To name it in "
            f"{_GROUP}, rename it or take it out of --ignore."
        )
    return position


def feature_positions(
    table: SourceTable, layout: TableLayout, model: Roles | None, taken: Collection[int]
) -> Positions:
    """The features and how to read them: a model's, or else all columns that are not taken."""
    notes: tuple[str, ...] = ()
    in_days = table
    if any(column.is_duration for column in table.columns):
        columns = [replace(x, name=x.name + IN_DAYS) if x.is_duration else x for x in table.columns]
        in_days = replace(table, columns=columns)
    named = {n for n, column in enumerate(table.columns) if column.is_nominal}
    if model is None:
        model = _NO_MODEL
        features = {name: n for n, name in enumerate(in_days.names) if n not in taken}
        categorical = named_by(table, layout.categorical, "--categorical")
        categorical |= {n for n, column in enumerate(table.columns) if column.is_categorical}
    else:
        features, notes = _find_features(model, in_days, taken)
        categorical = {features[name] for name in model.levels}
        named = categorical | named.difference(features.values())
    declared = [*table.missing_values, *model.missing_values, *_declared_gap_codes(table, layout)]
    if not model.is_literal:  # in a column of names, unknown is one more of them
        learnt = _labelled_gap_codes(table, set(features.values()) - named)
        if new := [code for code in learnt if code not in declared]:
            notes += (f"Codes that are labelled as unknown are gaps: {listed(new, 10)}.",)
        declared += [*learnt, *_labelled_gap_codes(table, set(taken) - named)]
    gaps = GapCodes.of(declared, table, features)
    return Positions({}, {}, features, notes, categorical, gaps, model)


def _labelled_gap_codes(table: SourceTable, positions: Iterable[int]) -> list[str]:
    """The codes in those columns that are labelled as unknown, as --missing-values takes them."""
    codes = {
        f"{table.names[position]}={code_text(code)}"
        for position in positions
        for part in table.columns[position].in_files
        if part.labels
        for code in unknown_codes(part.labels)
        if not isinstance(code, str)  # Stata's .a is a gap already
    }
    return sorted(codes)


def _declared_gap_codes(table: SourceTable, layout: TableLayout) -> list[str]:
    """The codes of --missing-values, with each column that a pattern names under its own name."""
    declared = []
    for column, code in map(split_code, layout.missing_values):
        if column is None:
            declared.append(code)
        else:
            positions = sorted(named_by(table, [column], "--missing-values"))
            declared += [f"{table.names[position]}={code}" for position in positions]
    return declared


def named_by(
    table: SourceTable, names: Iterable[str], flag: str, required: bool = True
) -> set[int]:
    """The columns that a flag names. A pattern passes over ids, labels and the split."""
    positions = set()
    for name in names:
        found = table.find_all(name)
        if table.find(name) is None:
            found = [n for n in found if name_key(table.names[n]) not in _RESERVED]
        positions.update(found or ([_require(table, name, flag)] if required else []))
    return positions


def named_columns(layout: TableLayout) -> dict[str, str | None]:
    """What the flags call the patient and label columns: None where no flag was given."""
    return {
        PATIENT_ID: layout.patient_column,
        LABEL: layout.label_column,
        PATIENT_LABEL: layout.patient_label_column,
    }


def label_columns(table: SourceTable, layout: TableLayout, required: bool) -> dict[str, int]:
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
        raise NoLabelColumn(
            f"{table.source} has no column {LABEL!r}. {_choices(table, LABEL)} Name it with "
            "--label-column, or with --patient-label-column if only patients are labelled."
        )
    return found


def _special_columns(
    table: SourceTable, layout: TableLayout, ignored: set[int], need_labels: bool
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


def _visit_column(
    table: SourceTable, layout: TableLayout, model: Roles | None, special: dict[str, int]
) -> int | None:
    """The column of visits that the flag names, or else the file itself, or else the model."""
    # detect names no visits where nobody has two.
    of_model = model.visit if model and DETECT not in dict(table.provenance) else ""
    name = layout.visit_column or table.visit_column or of_model
    if not name or _is_none(name):
        return None
    if table.find(name) is None and not layout.visit_column:
        raise InputError(
            f"The model decides on each visit, and {table.source} has no column {name!r}. Name "
            "the column of visits with --visit-column, or pass --visit-column none if each "
            "patient has one visit."
        )
    position = _require(table, name, "--visit-column")
    if PATIENT_ID not in special or position in special.values():
        raise InputError(
            f"{table.source}: visits need a column of patient ids, and another of their own. Check "
            "--patient-column and --visit-column."
        )
    if model and position in map(table.find, model.names):
        raise InputError(f"The model learnt from {name!r}, so --visit-column needs another column.")
    return position


def _require(table: SourceTable, name: str, flag: str) -> int:
    if (position := table.find(name)) is not None:
        return position
    advice = f"Check {flag}."
    if flag == _FLAGS[PATIENT_ID]:
        advice = f"Name the column of patient ids with {flag}, or pass {flag} none if each row is "
        advice += "a different patient."
    raise InputError(f"{table.source} has no column {name!r}. {_choices(table, name)} {advice}")


def _choices(table: SourceTable, name: str) -> str:
    if table.numbered:
        return f"Without a header, columns are numbered 1 to {len(table.names)}."
    return suggestion(name, table.names)


def _is_none(name: str | None) -> bool:
    return name is not None and name.casefold() == "none"


def _find_features(
    model: Roles, table: SourceTable, taken: Collection[int]
) -> tuple[dict[str, int], tuple[str, ...]]:
    """Each feature's position, and a note on those found under another name."""
    found = {name: at for name in model.names if (at := table.find(name)) is not None}
    if len(found) == len(model.names):
        return found, ()
    sought = [name for name in model.names if name not in found]
    # A column that training ignored may have been respelled too, and is not to be mistaken.
    ignored = {each.name: table.find(each.name) for each in model.having(Role.IGNORED)}
    used = {*taken, *found.values(), *ignored.values()}
    renamed, candidates = respellings(
        [*sought, *(name for name, position in ignored.items() if position is None)],
        {position: name for position, name in enumerate(table.names) if position not in used},
        needs_traces=not model.is_literal,
    )
    if missing := {name: candidates[name] for name in sought if name not in renamed}:
        raise _lacking(table, missing, len(model.names))
    pairs = [f"{table.names[renamed[name]]!r} as {name!r}" for name in sought]
    note = f"Columns whose punctuation differs from the model's are read: {listed(pairs)}."
    found |= renamed
    return {name: found[name] for name in model.names}, (note,)


def _lacking(table: SourceTable, missing: dict[str, list[int]], needed: int) -> InputError:
    sentences = [
        f"{table.source} lacks {len(missing)} of the {needed} columns needed: "
        f"{listed(list(map(repr, missing)), 10)}."
    ]
    for name in [name for name in missing if missing[name]][:10]:
        others = " or ".join(repr(table.names[position]) for position in missing[name])
        sentences.append(f"{name!r} may be {others}, but a name like that may mean something else.")
    sentences.append(
        "Give each the model's name, or export it with its values. An empty column will not do, "
        "since its gaps would be doubtful."
    )
    if any(column.is_duration for column in table.columns):
        sentences.append("A duration is read in days, as 'NAME (days)'.")
    return InputError(" ".join(sentences))
