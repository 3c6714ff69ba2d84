"""A cohort that has been read already, under other flags or by a model's columns."""

from dataclasses import replace
from typing import Final

import numpy as np

from cadsearch.data.categories import as_frame
from cadsearch.data.cohort import FEATURES, Cohort
from cadsearch.data.columns import Columns
from cadsearch.data.formats.frames import frame_table
from cadsearch.data.layout import TableLayout
from cadsearch.data.names import name_key
from cadsearch.data.parsing.contents import read_contents
from cadsearch.data.parsing.roles import feature_roles, named_by
from cadsearch.errors import InputError

_ON_FEATURES: Final = frozenset({"ignore", "categorical", "missing_values"})


def reread(cohort: Cohort, layout: TableLayout, columns: Columns | None) -> Cohort:
    """Its features go through the table reader again. Options on anything else are refused."""
    has_kept = set(map(name_key, cohort.patients.columns)) >= set(map(name_key, layout.keep))
    harmless = {*_ON_FEATURES, "keep"} if has_kept else {*_ON_FEATURES}
    for field in layout.model_dump(exclude_defaults=True, exclude=harmless):
        raise InputError(f"--{field.replace('_', '-')} is for files, and {cohort.name} is not one.")
    own = Columns.of(cohort)
    if columns in (None, own) and not any(getattr(layout, field) for field in _ON_FEATURES):
        return cohort

    frame = as_frame(cohort.views[FEATURES], cohort.feature_names, cohort.categories)
    table = replace(
        frame_table(frame, numbered=False, source=cohort.name),
        categorical=own.categorical,
        missing_values=own.missing_values,
    )
    ignored = named_by(table, layout.ignore, "--ignore", required=True)
    roles = feature_roles(table, layout, columns, ignored)
    if not len(frame):  # patients without candidates
        table = replace(table, batches=frame_table(frame.reindex([0]), numbered=False).batches)
    contents = read_contents(table, roles)
    return replace(
        cohort,
        views={**cohort.views, FEATURES: np.asarray(contents.numbers[: len(frame)], np.float32)},
        feature_names=contents.features.names,
        categories=contents.features.categories,
        missing_values=contents.gaps.declared,
        notes=(*cohort.notes, *contents.notes),
    )
