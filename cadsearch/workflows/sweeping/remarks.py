"""What a user might wrongly assume about a space on their data. None of it stops the sweep."""

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from cadsearch.arrays import NEGATIVE, POSITIVE, UNLABELLED, rows_with
from cadsearch.data.cohort import FEATURES, PIXELS, Cohort
from cadsearch.screening.rows import Rows
from cadsearch.spec.space import Space
from cadsearch.spec.specification import Specification
from cadsearch.workflows.sweeping.suitability import takes_patient_labels

if TYPE_CHECKING:
    from cadsearch.models.external.recipe import Recipe

_NOTABLY_UNSCORABLE = 0.1
_MOST_NAMED = 30


def remarks(
    space: Space, cohort: Cohort, spec: Specification, recipes: Mapping[str, "Recipe"]
) -> Iterator[str]:
    yield from _on_methods(space, cohort, spec.unlabelled_rate)
    for name, recipe in recipes.items():
        if "strategy" in space.steps and not recipe.abilities.weights:
            yield f"{name} takes no sample_weight, so it learns from classes that are not balanced."
    if spec.view == FEATURES:
        yield from _on_features(cohort, learns_gaps=spec.missing == "learn")
    if space.view == "prefer-pixels" and spec.view == PIXELS and cohort.feature_names:
        yield f"{space.name} learns from the ROIs' pixels. For the features, --set view=features."


def _on_methods(space: Space, cohort: Cohort, unlabelled_rate: float) -> Iterator[str]:
    labels, owners = cohort.candidate_labels, cohort.patient_labels[cohort.candidate_patients]
    methods = [alternative.method for alternative in space.alternatives]
    tolerates = any(method.name == "fp-tolerance" for method in methods)
    if tolerates and not np.any((labels == NEGATIVE) & (owners == POSITIVE)):
        yield "gamma can have no effect: no positive patient has a negative candidate."
    if not any(method.abilities.unlabelled for method in methods):
        by_patient = all(map(takes_patient_labels, space.pipelines()))
        if unused := np.sum((owners if by_patient else labels) == UNLABELLED):
            yield f"{space.name} leaves {unused} unlabelled candidates out of training."
        if unlabelled_rate:
            yield f"{space.name} cannot learn from the patients whose labels are hidden."


def _on_features(cohort: Cohort, *, learns_gaps: bool) -> Iterator[str]:
    rows, names = Rows.of(cohort, FEATURES), np.array(cohort.feature_names)
    gaps = ~np.isfinite(rows.values)
    is_empty = ~rows.used_columns()
    if is_empty.any():
        yield f"Empty in all or nearly all patients, and not used: {_listed(names[is_empty])}."
    if (is_learnt := rows.is_categorical & ~is_empty).any():
        yield (
            f"Learnt from as categories: {_listed(names[is_learnt])}. Pass any that was not known "
            "before the diagnosis to --ignore."
        )
    unscorable = rows.owners(rows_with(gaps & ~is_empty)).sum()
    if not learns_gaps and unscorable > _NOTABLY_UNSCORABLE * rows.count:
        yield (
            f"{unscorable:,} of the {rows.count:,} search patients have a missing value, and such "
            "patients always go to review. To score them too, add --missing learn."
        )


def _listed(names: Sequence[str] | np.ndarray) -> str:
    more = f" and {len(names) - _MOST_NAMED:,} more" if len(names) > _MOST_NAMED else ""
    return ", ".join(repr(str(name)) for name in names[:_MOST_NAMED]) + more
