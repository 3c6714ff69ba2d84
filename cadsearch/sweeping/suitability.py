"""Whether a space can run on the data and its images, and what a user might wrongly assume."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from cadsearch.arrays import NEGATIVE, POSITIVE, UNLABELLED, rows_with
from cadsearch.caveats import Caveat, caveat
from cadsearch.data.cohort import FEATURES, IMAGES, PATHS, PIXELS, Cohort
from cadsearch.data.images import USUAL_SIDE, ImageFormat
from cadsearch.data.rows import Rows
from cadsearch.data.splits import USUAL_FOLDS
from cadsearch.errors import InputError, listed, require_extra
from cadsearch.evaluation.folds import SearchData
from cadsearch.imaging.weights import Weights, find_weights
from cadsearch.models.bags import are_unlocated
from cadsearch.spec.domains import grid_points
from cadsearch.spec.methods import HISTORY, TrainingSize
from cadsearch.spec.objective import tolerated_misses
from cadsearch.spec.space import Alternative, Space
from cadsearch.spec.space_files import Shape, shaped_for
from cadsearch.spec.specification import Specification

if TYPE_CHECKING:
    from cadsearch.models.external.factory import LearnerFactory

_FOR_PATIENT_LABELS = "screen, sil-svm, sil-adaboost, diverse-density and em-dd"

_KEEPING_THE_INPUT = ("none", "sil", "fp-tolerance")  # the others need standardised numbers

_NOTABLY_UNSCORABLE = 0.1
_MOST_NAMED = 30


def trains_by_epochs(spaces: Sequence[Space]) -> bool:
    """Whether any learner of these spaces does."""
    for space in spaces:
        learners: list[Any] = [each.method for each in space.steps["learner"]]
        if space.own_learners:
            from cadsearch.sweeping.own_learners import factories_of

            learners += factories_of(space).values()
        if any(each.abilities.epochs for each in learners):
            return True
    return False


def choose_view(space: Space, cohort: Cohort) -> str:
    available = [name for name in (FEATURES, PIXELS) if cohort.views.get(name, np.empty(0)).size]
    if space.input in (IMAGES, PATHS):
        if cohort.images is None or cohort.images.format.as_paths != (space.input == PATHS):
            raise InputError(f"{space.name} takes {space.input}, and the other spaces do not.")
        return space.input
    if cohort.has_image_files:
        raise InputError(
            f"{space.name} does not learn from image files. Run cadsearch embed first, or give "
            "the space of your own learner 'input: paths'."
        )
    if space.input == "table":
        if FEATURES not in available or space.view == PIXELS:
            raise InputError("'input: table' hands the model named features, and pixels are none.")
        return FEATURES
    if space.view in (FEATURES, PIXELS):
        if space.view not in available:
            raise InputError(f"{space.name} learns from {space.view}, and {cohort.name} has none.")
        return space.view
    if not available:
        raise InputError(f"{cohort.name} has no candidate to learn from.")
    return available[-1] if space.view == "prefer-pixels" else available[0]


def fitted_to(space: Space, cohort: Cohort, folds: int) -> tuple[Space, list[Caveat]]:
    """The space with its ``auto`` ranges resolved, less what the labels cannot support."""
    labels = cohort.candidate_labels
    owners = cohort.patient_labels[cohort.candidate_patients]
    is_mixed = POSITIVE in labels and bool(np.any(labels[owners == POSITIVE] == NEGATIVE))
    shape = Shape(
        bool(np.bincount(cohort.candidate_patients).max() > 1),
        is_mixed,
        bool(cohort.visits.earlier.any()),
    )
    space = _at_its_image_size(shaped_for(space, shape), cohort)
    caveats = []
    for extra in (extra for each in space.alternatives for extra in each.extras):
        require_extra(extra, space.name)
    if not cohort.schedule and any(each.method.name == HISTORY for each in space.alternatives):
        raise InputError(f"The context {HISTORY} needs visits. Name them with --visit-column.")
    if space.input != "numbers":
        _require_unchanged_input(space)
    if POSITIVE not in labels:
        usable = _for_patient_labels(space)
        if dropped := [a.method.name for a in space.alternatives if a not in usable.alternatives]:
            caveats.append(caveat("methods-left-out", methods=", ".join(dropped)))
        space = usable
    share = 1 - 1 / (folds if folds > 1 else USUAL_FOLDS)
    counts = len(labels), np.sum(labels == POSITIVE), cohort.counts()["patients"]
    size = TrainingSize(*(int(share * count) for count in counts))
    return space.sized_for(size), caveats


def require_workable_folds(space: Space, objective: str, data: SearchData) -> None:
    needed = tolerated_misses(objective) + 1
    needs_candidates = not any(map(takes_patient_labels, space.combinations()))
    for fold in data.fits:
        if len(set(data.patient_labels[data.judged(fold)])) < 2:
            raise InputError(
                "The patients who validate the one fold need both classes. Add patients, mark more "
                "of them val in the split column, or raise --folds."
            )
        positives = np.sum(data.patient_labels[data.judged(fold)] == POSITIVE)
        if positives < needed:
            raise InputError(
                f"{objective} needs {needed} positive patients in each fold, and one has "
                f"{positives}. Lower K or --folds."
            )
        validated = data.labels[fold.validates[data.rows.patients]]
        if objective == "gmean" and not (POSITIVE in validated and NEGATIVE in validated):
            raise InputError(
                "G-mean needs positive and negative candidates in every fold, and one lacks "
                "them. Use --objective osps or auc, or lower --folds."
            )
        seen = data.training_labels(fold)[0 if needs_candidates else 1]
        if not (POSITIVE in seen and NEGATIVE in seen):
            raise InputError(
                "A fold has labelled candidates of one class only to train on. Add labels, or "
                f"lower --unlabelled-rate. Patient labels are enough for {_FOR_PATIENT_LABELS}."
            )


def takes_patient_labels(combination: Iterable[Alternative]) -> bool:
    return any(not alternative.method.needs_candidate_labels for alternative in combination)


def _for_patient_labels(space: Space) -> Space:
    """The space, less the alternatives that need candidate labels.

    Every combination of the alternatives that are kept must work.
    """
    able = [
        combination for combination in space.combinations() if takes_patient_labels(combination)
    ]
    in_any_context = [
        p for p in able if takes_patient_labels([a for a in p if a.method.step != "context"])
    ]
    kept = [alternative for combination in in_any_context or able for alternative in combination]
    if in_any_context:
        kept += [a for combination in able for a in combination if a.method.step == "context"]
    if not kept:
        raise InputError(
            f"{space.name} needs candidate labels, and no candidate is labelled positive. "
            f"Patient labels are enough for {_FOR_PATIENT_LABELS}."
        )
    steps = {step: tuple(a for a in each if a in kept) for step, each in space.steps.items()}
    return replace(space, steps={step: each for step, each in steps.items() if each})


def _require_unchanged_input(space: Space) -> None:
    for method in (alternative.method for alternative in space.alternatives):
        if method.step not in ("learner", "pooling") and method.name not in _KEEPING_THE_INPUT:
            raise InputError(
                f"The {method.step} {method.name} computes on standardised numbers, and "
                f"'input: {space.input}' hands over the {space.input} unchanged. Leave out one of "
                "the two."
            )


def remarks(
    space: Space, cohort: Cohort, spec: Specification, factories: Mapping[str, "LearnerFactory"]
) -> Iterator[Caveat]:
    yield from _on_methods(space, cohort, spec.unlabelled_rate)
    for name, factory in factories.items():
        if "strategy" in space.steps and not factory.abilities.weights:
            yield caveat("unweighted", learner=name)
    if spec.view in (FEATURES, PATHS):
        yield from _on_features(cohort, learns_gaps=spec.missing == "learn")
    if space.view == "prefer-pixels" and spec.view == PIXELS and cohort.feature_names:
        yield caveat("pixels-preferred", space=space.name)


def _on_methods(space: Space, cohort: Cohort, unlabelled_rate: float) -> Iterator[Caveat]:
    labels = cohort.candidate_labels
    owners = cohort.patient_labels[cohort.candidate_patients]
    methods = [alternative.method for alternative in space.alternatives]
    tolerates = any(method.name == "fp-tolerance" for method in methods)
    if tolerates and not np.any((labels == NEGATIVE) & (owners == POSITIVE)):
        yield caveat("gamma-unused")
    if not any(method.abilities.unlabelled for method in methods):
        by_patient = all(map(takes_patient_labels, space.combinations()))
        is_unused = (owners if by_patient else labels) == UNLABELLED
        if space.backbones:
            is_unused &= ~are_unlocated(labels, cohort.candidate_patients, owners)
        if is_unused.any():
            yield caveat("pool-unused", space=space.name, count=int(is_unused.sum()))
        if unlabelled_rate:
            yield caveat("hidden-unused", space=space.name)


def _on_features(cohort: Cohort, *, learns_gaps: bool) -> Iterator[Caveat]:
    rows = Rows.of(cohort, FEATURES).by_person
    names = np.array([repr(name) for name in cohort.feature_names])
    gaps = ~np.isfinite(rows.values)
    is_empty = ~rows.used_columns()
    if is_empty.any():
        yield caveat("empty-features", features=listed(names[is_empty].tolist(), _MOST_NAMED))
    is_learnt = rows.is_categorical & ~is_empty
    if is_learnt.any():
        yield caveat("categories", features=listed(names[is_learnt].tolist(), _MOST_NAMED))
    unscorable = rows.owners(rows_with(gaps & ~is_empty)).sum()
    if not learns_gaps and unscorable > _NOTABLY_UNSCORABLE * rows.count:
        yield caveat("gaps-reviewed", count=int(unscorable), patients=rows.count)


def image_format(spaces: Sequence[Space]) -> ImageFormat | None:
    """The form in which these spaces take images, if any of them does."""
    takers = [space for space in spaces if space.input in (IMAGES, PATHS)]
    if not takers:
        return None
    return ImageFormat(takers[0].input == PATHS, max(map(_longest_side, takers)))


def backbones_of(space: Space) -> dict[str, Weights]:
    return {name: find_weights(name) for name in space.backbones}


def on_backbones(
    space: Space, backbones: Mapping[str, Weights], cohort: Cohort
) -> Iterator[Caveat]:
    """Try each backbone at each size. Note any that runs below its own."""
    for name, weights in backbones.items():
        from cadsearch.models.network import Network

        assert cohort.images is not None
        for asked in _image_sizes(space) or [0]:
            network = Network.for_images(weights, cohort.images.sides, asked or None)
            own = network.backbone.pixels.size
            size = max(network.framing.sides)
            if size < own:
                yield caveat("other-size", backbone=name, own=own, size=size)


def on_polarity(cohort: Cohort, view: str) -> Iterator[Caveat]:
    """A warning if the guard will not be able to tell an inverted image."""
    if view in (IMAGES, PATHS):
        from cadsearch.screening.guard import Guard

        guard = Guard.fit(cohort, view).image
        if guard and not guard.notices_inversion:
            yield caveat("polarity-unknown")


def _image_sizes(space: Space) -> list[int]:
    learners = (each for each in space.steps["learner"] if not each.method.is_own)
    sizes = (size for each in learners for size in grid_points(each.domains.get("size")))
    return sorted({size for size in sizes if isinstance(size, int)})


def _at_its_image_size(space: Space, cohort: Cohort) -> Space:
    """The space with its ``image_size`` given to each network, which scales the images to it."""
    size = space.image_size
    if not size or space.input != IMAGES:
        return space
    if _image_sizes(space) not in ([], [size]):
        raise InputError("image_size and learner.size both say how large images are. Give one.")
    assert cohort.images is not None
    if space.own_learners and cohort.has_image_files and max(cohort.images.sides) > size:
        raise InputError(
            f"{space.name} asks for images of {size} pixels, and is compared with a space that "
            "asks for larger ones. Give them one image_size, or sweep each by itself."
        )
    learners = tuple(
        each if each.method.is_own else replace(each, domains={**each.domains, "size": size})
        for each in space.steps["learner"]
    )
    return replace(space, steps={**space.steps, "learner": learners})


def _longest_side(space: Space) -> int:
    if space.image_size or not space.backbones:
        return space.image_size or USUAL_SIDE
    require_extra("embed", space.name)
    from cadsearch.imaging.backbone import Backbone

    return max(
        _image_sizes(space) or [Backbone(x).pixels.size for x in backbones_of(space).values()]
    )
