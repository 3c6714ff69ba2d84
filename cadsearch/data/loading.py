"""The way in: a name, a file, a folder or a DataFrame becomes a cohort."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Final

import numpy as np
import pandas as pd
from numpy.typing import DTypeLike

from cadsearch.arrays import UNLABELLED, Floats
from cadsearch.data.cohort import FEATURES, PIXELS, Cohort
from cadsearch.data.columns import Columns
from cadsearch.data.datasets.built_in import BUILT_IN
from cadsearch.data.formats.sources import name_of, open_table
from cadsearch.data.layout import TableLayout
from cadsearch.data.names import name_key
from cadsearch.data.parsing.assembly import assemble, with_observations, without_placeholders
from cadsearch.data.parsing.contents import read_contents
from cadsearch.data.parsing.label_file import with_labels_from
from cadsearch.data.parsing.roles import ROI, assign_roles, find_features, named_columns
from cadsearch.data.parsing.table import Table
from cadsearch.errors import InputError

_DEFAULT_LAYOUT: Final = TableLayout()


class NoKnownLabel(InputError):
    """The table was read, and its labels are all empty."""


def load_cohort(
    source: str | Path | pd.DataFrame | Cohort,
    layout: TableLayout = _DEFAULT_LAYOUT,
    *,
    columns: Columns | None = None,
    need_labels: bool = True,
) -> Cohort:
    """Read a cohort, in canonical order.

    Args:
        source: ``demo``, ``kdd``, ``wdbc``, a path, a DataFrame or a cohort.
        layout: How to read a table.
        columns: A stored model's, to be matched by name while all others are ignored.
        need_labels: If false, labels that are absent or unreadable count as unknown.
    """
    features = columns.names if columns else None
    if isinstance(source, Cohort):
        cohort = _with_features(_as_it_is(source, layout), layout, features)
    elif isinstance(source, str | Path) and _names_built_in(source):
        cohort = _with_features(_as_it_is(BUILT_IN[str(source)](), layout), layout, features)
    else:
        cohort = _read(source, layout, features, need_labels, np.float32)[0]
        cohort = with_observations(without_placeholders(cohort))

    described = _described(source)
    if not cohort.feature_names and PIXELS not in cohort.views:
        wanted = "feature columns" if features is None else f"{ROI!r} column of pixels"
        raise InputError(f"{described} has no {wanted}. Check the file, --ignore and --keep.")
    if need_labels:
        _require_labels(cohort, described)
    return cohort.in_canonical_order()


def load_scores(
    source: str | Path | pd.DataFrame, layout: TableLayout = _DEFAULT_LAYOUT
) -> tuple[Cohort, Floats]:
    """Read ``patient_id,label,score``: a cohort, and its candidates' scores, NaN where missing."""
    cohort, scores = _read(source, layout, ("score",), True, np.float64)
    _require_labels(cohort, _described(source))
    cohort = with_observations(without_placeholders(cohort)).in_canonical_order()
    return cohort, scores[cohort.candidates["row"].to_numpy(), 0]


def _read(
    source: str | Path | pd.DataFrame,
    layout: TableLayout,
    features: Sequence[str] | None,
    need_labels: bool,
    precision: DTypeLike,
) -> tuple[Cohort, np.ndarray]:
    """The cohort, and the source's numbers at the given precision."""
    if isinstance(source, str | Path):
        source = Path(source).expanduser()
    elif not isinstance(source, pd.DataFrame):
        raise InputError(f"Data must be a path or a DataFrame, not a {type(source).__name__}.")
    expected = [name or role for role, name in named_columns(layout).items()]
    try:
        table, layout = open_table(source, layout, [*expected, *(features or ())], need_labels)
        roles = assign_roles(table, layout, features, need_labels)
        contents = read_contents(table, roles, precision, advise_ignoring=features is None)
        if layout.labels:
            contents = with_labels_from(layout.labels.expanduser(), contents, layout)
    except FileNotFoundError as error:
        raise InputError(
            f"There is no file {error.filename or source}. Check the path. "
            f"The data sets that need no file are {', '.join(BUILT_IN)}."
        ) from None
    except OSError as error:
        cause = error.strerror or error
        raise InputError(f"{error.filename or source} cannot be read: {cause}.") from None
    cohort = assemble(name_of(source), contents, tuple(roles.features), layout, need_labels)
    return replace(cohort, provenance=table.provenance), contents.numbers


def _names_built_in(source: str | Path) -> bool:
    return str(source) in BUILT_IN and (isinstance(source, str) or not source.exists())


def _as_it_is(cohort: Cohort, layout: TableLayout) -> Cohort:
    """A cohort has been read already, so an option that would have changed it is refused."""
    kept = set(map(name_key, cohort.patients.columns))
    harmless = {"ignore", "keep"} if kept >= set(map(name_key, layout.keep)) else {"ignore"}
    for field in layout.model_dump(exclude_defaults=True, exclude=harmless):
        raise InputError(f"--{field.replace('_', '-')} is for files, and {cohort.name} is not one.")
    find_features(layout.ignore, Table(cohort.name, list(cohort.feature_names), ()))
    return cohort


def _with_features(cohort: Cohort, layout: TableLayout, features: Sequence[str] | None) -> Cohort:
    columns = Table(cohort.name, list(cohort.feature_names), ())
    if features is None:
        ignored = {columns.find(name) for name in layout.ignore}
        features = [name for n, name in enumerate(columns.names) if n not in ignored]
    if tuple(features) == cohort.feature_names:
        return cohort
    chosen = cohort.views[FEATURES].take(np.array(find_features(features, columns), np.intp), 1)
    return replace(cohort, views={**cohort.views, FEATURES: chosen}, feature_names=tuple(features))


def _require_labels(cohort: Cohort, described: str) -> None:
    if (cohort.patient_labels == UNLABELLED).all():
        raise NoKnownLabel(
            f"{described} has no patient whose label is known. Fill in the labels, or check "
            "--label-column and --patient-label-column. Only predict works without labels."
        )


def _described(source: str | Path | pd.DataFrame | Cohort) -> str:
    if isinstance(source, pd.DataFrame):
        return "The DataFrame"
    return source.name if isinstance(source, Cohort) else str(source)
