"""Loading a cohort from a name, a file, a folder or a DataFrame."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Final

import numpy as np
import pandas as pd

from cadsearch.arrays import UNLABELLED, Floats
from cadsearch.caveats import Caveat, caveat
from cadsearch.data.cohort import FEATURES, PIXELS, Cohort, as_frame
from cadsearch.data.column_names import name_key
from cadsearch.data.datasets import BUILT_IN
from cadsearch.data.embedded_by import EMBEDDED_BY, with_stated_provenance
from cadsearch.data.formats.frames import FRAME, frame_table
from cadsearch.data.formats.sources import name_of, open_table
from cadsearch.data.layout import TableLayout
from cadsearch.data.parsing.assembly import Contents, assemble, read_contents
from cadsearch.data.parsing.patients import clean_ids
from cadsearch.data.parsing.positions import (
    Positions,
    Request,
    feature_positions,
    find_positions,
    label_columns,
    named_by,
    named_columns,
    other_columns,
)
from cadsearch.data.parsing.table import SourceTable, TextColumn
from cadsearch.data.parsing.values import GapCodes
from cadsearch.data.roles import (
    IMAGE_ID,
    LABEL,
    PATIENT_ID,
    PATIENT_LABEL,
    ROI,
    Column,
    Role,
    Roles,
)
from cadsearch.errors import InputError

Data = str | Path | pd.DataFrame | Cohort

_DEFAULT_LAYOUT: Final = TableLayout()
_ON_FEATURES: Final = frozenset({"ignore", "categorical", "missing_values"})


class NoKnownLabel(InputError):
    """The error for a table that was read, but whose labels are all empty."""


def load_cohort(
    source: Data,
    layout: TableLayout = _DEFAULT_LAYOUT,
    *,
    roles: Roles | None = None,
    need_labels: bool = True,
    group_column: str | None = None,
    date_column: str | None = None,
    image_column: str | None = None,
    groups: Sequence[str] = (),
) -> Cohort:
    """Read a cohort, in canonical order.

    Args:
        source: ``demo``, ``kdd``, ``wdbc``, a path, a pattern of paths, a DataFrame or a cohort.
        layout: How to read a table.
        roles: A model's, whose features are matched by name while all others are ignored.
        need_labels: If false, labels that are absent or unreadable count as unknown.
        group_column, date_column: To be kept too. Of a patient's dates, the first is.
        image_column: The names of the rows' images, which become ``image_id``. Such a table needs
            no features, and stays in its own order.
        groups: Columns to group by. Each is kept, unless it is a feature.
    """
    if roles and roles.group:
        groups = [*groups, roles.group]
    request = Request(roles, need_labels, group_column, date_column, image_column, groups)
    if not image_column and isinstance(source, str | Path) and _names_built_in(source):
        source = BUILT_IN[str(source)]()
    if not isinstance(source, Cohort):
        cohort = _read(source, layout, request)[0]
    elif image_column:
        raise InputError(f"--image-column is for tables, and {source.name} is read already.")
    else:
        cohort = _reread(source, layout, request)
    if not (image_column or cohort.feature_names or PIXELS in cohort.views):
        raise _without_values(cohort, source, roles)
    if need_labels:
        _require_labels(cohort, source)
    return cohort if image_column else cohort.in_canonical_order()


def load_scores(
    source: str | Path | pd.DataFrame,
    layout: TableLayout = _DEFAULT_LAYOUT,
    groups: Sequence[str] = (),
) -> tuple[Cohort, Floats]:
    """Read ``patient_id,label,score``: a cohort, and its candidates' scores, NaN where missing."""
    score = replace(Column.feature("score"), is_flag=True)  # a reader's yes or no is one too
    request = Request(Roles((score,), is_literal=True), groups=groups, precision=np.float64)
    cohort, scores = _read(source, layout, request)
    _require_labels(cohort, source)
    cohort = cohort.in_canonical_order()
    return cohort, scores[cohort.candidates["row"].to_numpy(), 0]


def _read(
    source: str | Path | pd.DataFrame, layout: TableLayout, request: Request
) -> tuple[Cohort, np.ndarray]:
    """The cohort in the source's order, and the source's numbers at the precision asked for."""
    if isinstance(source, str | Path):
        source = Path(source).expanduser()
    elif not isinstance(source, pd.DataFrame):
        raise InputError(f"Data must be a path or a DataFrame, not a {type(source).__name__}.")
    try:
        table, layout = _opened(source, layout, request)
        contents = read_contents(table, find_positions(table, layout, request), request.precision)
        if layout.labels:
            contents = _with_labels_from(layout.labels.expanduser(), contents, layout)
        cohort = assemble(name_of(source), contents, layout, request)
    except FileNotFoundError as error:
        raise InputError(
            f"There is no file {error.filename or source}. Check the path. "
            f"The data sets that need no file are {', '.join(BUILT_IN)}."
        ) from None
    except OSError as error:
        cause = error.strerror or error
        raise InputError(f"{error.filename or source} cannot be read: {cause}.") from None
    if EMBEDDED_BY in layout.keep:
        cohort = with_stated_provenance(cohort)
    return cohort, contents.numbers


def _expected_names(layout: TableLayout, roles: Roles | None = None) -> list[str]:
    """The names by which a header is told from the lines above it."""
    special = [name or role for role, name in named_columns(layout).items()]
    return [*special, *roles.names] if roles else special


def _opened(
    source: Path | pd.DataFrame, layout: TableLayout, request: Request
) -> tuple[SourceTable, TableLayout]:
    """The table, and the layout with whatever the format, a model and the request settle."""
    expected = _expected_names(layout, request.roles)
    table, layout = open_table(source, layout, expected, request.need_labels)
    if request.roles and not layout.patient_column and table.find(PATIENT_ID) is None:
        for each in request.roles.having(Role.PATIENT_ID):
            if table.find(each.name) is not None:
                layout = layout.model_copy(update={"patient_column": each.name})
                return _opened(source, layout, request)
    if not request.need_labels:  # then those that are not calculated are merely unknown
        for position in label_columns(table, layout, required=False).values():
            table.columns[position].unsaved = 0
    by_flag = {"--by": request.group_column, "--holdout-latest": request.date_column}
    if table.find(EMBEDDED_BY) is not None and EMBEDDED_BY not in layout.ignore:
        by_flag["--keep"] = EMBEDDED_BY
    for flag, name in by_flag.items():
        if name:
            named_by(table, [name], flag)  # so that a wrong name is reported under its own flag
            others = (other for other in layout.keep if table.find(other) != table.find(name))
            layout = layout.model_copy(update={"keep": (*others, name)})
    return table, layout


def _names_built_in(source: str | Path) -> bool:
    return str(source) in BUILT_IN and (isinstance(source, str) or not source.exists())


def _without_values(cohort: Cohort, source: Data, roles: Roles | None) -> InputError:
    wanted = f"{ROI!r} column of pixels" if roles else "feature columns"
    problem = f"{_described(source)} has no {wanted}. Check the file, --ignore and --keep."
    if roles:
        problem += " If it names image files, add --images."
    return InputError(" ".join([problem, *map(str, cohort.notes)]))


def _require_labels(cohort: Cohort, source: Data) -> None:
    if (cohort.patient_labels == UNLABELLED).all():
        raise NoKnownLabel(
            f"{_described(source)} has no patient whose label is known. Fill in the labels, or "
            "check --label-column and --patient-label-column. Only predict works without labels."
        )


def _described(source: Data) -> str:
    if isinstance(source, pd.DataFrame):
        return FRAME
    return source.name if isinstance(source, Cohort) else str(source)


def _reread(cohort: Cohort, layout: TableLayout, request: Request) -> Cohort:
    """The cohort after its features have gone through the table reader again."""
    roles = request.roles
    _refuse_options_for_files(cohort, layout)
    is_as_wanted = roles is None or roles.reads_unchanged(cohort.roles_with_rare_levels)
    if is_as_wanted and not any(getattr(layout, field) for field in _ON_FEATURES):
        return cohort
    frame = as_frame(cohort.views[FEATURES], cohort.feature_names, cohort.categories)
    # Patients without candidates have no rows, and a table must have one.
    table = frame_table(frame if len(frame) else frame.reindex([0]), False, cohort.name)
    units = dict(cohort.units)
    for column, is_categorical in zip(table.columns, cohort.is_categorical, strict=True):
        column.is_categorical = is_categorical
        column.unit = units.get(column.name, "")
    table = replace(table, missing_values=cohort.missing_values)
    ignored = named_by(table, layout.ignore, "--ignore")
    positions = feature_positions(table, layout, roles, ignored)
    contents = read_contents(table, positions)
    others = [column for column in cohort.roles.columns if column.role is not Role.FEATURE]
    others += other_columns(table, positions, contents.features.names, layout, request)
    return replace(
        cohort,
        views={**cohort.views, FEATURES: contents.numbers[: len(frame)]},
        feature_names=contents.features.names,
        categories=contents.features.categories,
        units=contents.features.units,
        missing_values=positions.gaps.declared,
        other_columns=tuple(others),
        notes=(*cohort.notes, *contents.notes),
    )


def _refuse_options_for_files(cohort: Cohort, layout: TableLayout) -> None:
    """Refuse options that concern anything but the features, unless they are met already."""
    harmless = set(_ON_FEATURES)
    if set(map(name_key, layout.keep)) <= set(map(name_key, cohort.patients.columns)):
        harmless.add("keep")
    if name_key(layout.visit_column or "") == name_key(cohort.visits.column or "none"):
        harmless.add("visit_column")
    if layout.baseline == cohort.baselines:
        harmless.add("baseline")
    for field in layout.model_dump(exclude_defaults=True, exclude=harmless):
        raise InputError(f"--{field.replace('_', '-')} is for files, and {cohort.name} is not one.")


def _with_labels_from(path: Path, contents: Contents, layout: TableLayout) -> Contents:
    """The contents with the labels in a file of their own, row for row with the data."""
    table, _ = open_table(path, layout, _expected_names(layout), need_labels=True)
    if len(table.names) == 1 and not (layout.label_column or layout.patient_label_column):
        special = {PATIENT_LABEL if table.find(PATIENT_LABEL) == 0 else LABEL: 0}
    else:
        special = label_columns(table, layout, required=True)
    patient = table.find(layout.patient_column or PATIENT_ID)
    if PATIENT_ID in contents.special and patient is not None and patient not in special.values():
        special[PATIENT_ID] = patient

    gaps = GapCodes.of(layout.missing_values, table, {})  # such a code keeps no value label
    labels = read_contents(table, Positions(special, kept={}, features={}, gaps=gaps))
    if len(labels.numbers) != len(contents.numbers):
        raise InputError(
            f"{path} has {len(labels.numbers):,} rows, but the data has {len(contents.numbers):,}. "
            "--labels needs one row for each row of data, with NA for an unknown label."
        )
    if PATIENT_ID in special:
        _require_same_patients(labels.special[PATIENT_ID], contents.special[PATIENT_ID])
    return replace(contents, special=labels.special | contents.special)


def _require_same_patients(in_labels: TextColumn, in_data: TextColumn) -> None:
    in_labels = clean_ids(in_labels)
    in_data = clean_ids(in_data)
    if in_labels.table.numbered and set(in_labels.values).isdisjoint(in_data.values):
        return  # without a header, the column at that position need not be the patient's
    differs = in_labels.cells() != in_data.cells()
    if differs.any():
        row = int(np.argmax(differs))
        raise in_labels.error(
            row,
            f"not the patient on {in_data.table.row_name(row)} of "
            f"{in_data.table.source}. Put both files in the same order.",
        )


def stated_ids(cohort: Cohort, layout: TableLayout) -> set[str]:
    """The ids that name people, and are not just the numbers of rows or the names of images."""
    if not cohort.roles.having(Role.PATIENT_ID):
        return set()
    is_unnamed = (layout.patient_column or "").casefold() == "none"  # DICOM files still have ids
    return set(cohort.patient_ids) - set(cohort.candidates.get(IMAGE_ID, ()) if is_unnamed else ())


def with_known_labels(cohort: Cohort) -> tuple[Cohort, list[Caveat]]:
    """The patients who can be counted in a figure, and a warning about the others."""
    is_known = cohort.is_labelled
    if is_known.all():
        return cohort, []
    return cohort.select(is_known), [caveat("unknown-labels", count=cohort.visits.count(~is_known))]
