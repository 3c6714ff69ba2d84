"""Reading a sweep's patients and dividing them, before anything learns from them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from cadsearch.arrays import NEGATIVE, POSITIVE, Mask
from cadsearch.caveats import Caveat, caveat, from_reading
from cadsearch.data.audit import audit, settled
from cadsearch.data.cohort import Cohort
from cadsearch.data.groups import patient_values
from cadsearch.data.images import ImageFormat
from cadsearch.data.layout import TableLayout
from cadsearch.data.loading import Data, stated_ids, with_known_labels
from cadsearch.data.people import (
    on_people,
    repeats_in,
    unfit_to_hold_out,
    unfit_to_test,
    with_people,
    without_copies,
)
from cadsearch.data.provenance import check_provenance
from cadsearch.data.splits import USUAL_FOLDS
from cadsearch.errors import InputError
from cadsearch.evaluation.characteristics import characteristics
from cadsearch.evaluation.designs import (
    POSITIVES_FOR_A_HOLDOUT,
    DesignReason,
    HeldOutFile,
    HeldOutShare,
    OuterFolds,
    SplitColumn,
    SweepDesign,
)
from cadsearch.evaluation.records import Characteristic
from cadsearch.imaging.cohorts import read_cohort
from cadsearch.metrics.threshold import positives_needed
from cadsearch.screening.thresholds import require_reachable
from cadsearch.spec.arguments import Arguments
from cadsearch.spec.options import (
    USUAL_HOLDOUT,
    EvidenceOptions,
    ImageOptions,
    RegistryOptions,
    SearchOptions,
    SplitOptions,
    StoreOptions,
    ThresholdOptions,
)
from cadsearch.spec.space import Space
from cadsearch.sweeping.suitability import trains_by_epochs
from cadsearch.workspace import workspace_of

_FEWEST_OUTER_FOLDS = 3  # a fit leaves out two
_UNNAMED = "dataframe"


@dataclass(frozen=True)
class Partition:
    """A cohort's patients, divided by a design into the search side and the hold-out.

    Attributes:
        name: The cohort's, which names its experiment and its models.
        drawn: The whole hold-out, if some are left out of it. It is what names the sweep.
    """

    name: str
    design: SweepDesign
    reason: DesignReason
    search: Cohort
    holdout: Cohort
    caveats: tuple[Caveat, ...]
    drawn: Cohort | None = None

    @property
    def left_out(self) -> list[int]:
        """The places in ``drawn`` of the patients who are left out of the hold-out."""
        drawn = (self.drawn or self.holdout).patients.index
        return np.flatnonzero(~drawn.isin(self.holdout.patients.index)).tolist()

    @property
    def positives_if_nested(self) -> int | None:
        """The positives who would count with ``--nested``, if that is open to the user."""
        if not isinstance(self.design, HeldOutShare):
            return None
        distinct = self.search.select(~repeats_in(self.search))
        return sum(side.counts()["positive_patients"] for side in (distinct, self.holdout))

    def counts(self) -> dict[str, dict[str, int]]:
        return {"search": self.search.counts(), "holdout": self.holdout.counts()}

    @cached_property
    def characteristics(self) -> list[Characteristic]:
        if self.design.is_cross_fitted:
            return characteristics({"all": self.holdout})
        return characteristics({"search": self.search, "holdout": self.holdout})

    def require_reachable(self, guarantee: ThresholdOptions) -> None:
        """Refuse a promise for which the hold-out has too few positives."""
        try:
            require_reachable(self.holdout, guarantee)
        except InputError as error:
            everyone = self.positives_if_nested or 0
            needed = positives_needed(guarantee.sensitivity or 0.5, guarantee.confidence)
            if self.holdout.counts()["positive_patients"] < needed <= everyone:
                advice = f"With --nested all {everyone} positives count, which would do."
                raise InputError(f"{error} {advice}") from None
            raise


def read(data: Data, arguments: Arguments, images: ImageFormat | None, **reading: Any) -> Cohort:
    """A sweep's cohort. ``images`` is the form in which its learners take any."""
    split = arguments[SplitOptions]
    if split.holdout_latest and (split.nested or split.test is not None):
        other = "--nested" if split.nested else "--test"
        raise InputError(f"Both --holdout-latest and {other} say who is held out. Give one.")
    cohort = read_cohort(
        data,
        arguments[TableLayout],
        arguments[ImageOptions],
        images,
        workspace=_cache_workspace(arguments) if images else None,
        date_column=split.holdout_latest,
        groups=_group_columns(arguments),
        **reading,
    )
    for column in _group_columns(arguments):
        patient_values(cohort, column)  # refuses one that is not there
    return cohort


def _cache_workspace(arguments: Arguments) -> Path:
    return workspace_of(arguments[StoreOptions])


def name_of(cohort: Cohort) -> str:
    """The cohort's name. A DataFrame has none, and unrelated studies must not share one."""
    return f"{_UNNAMED}-{cohort.fingerprint[:6]}" if cohort.name == _UNNAMED else cohort.name


def partition(
    cohort: Cohort, arguments: Arguments, spaces: Sequence[Space], *, needs_holdout: bool = False
) -> Partition:
    """Divide the patients. A promise that they cannot make is refused, as is a likely leak.

    ``needs_holdout`` says that the sweep cannot be nested unless the user insists.
    """
    split = arguments[SplitOptions]
    cohort = with_people(cohort)
    has_epochs = partial(trains_by_epochs, spaces)
    design, reason = choose_design(cohort, arguments, has_epochs, needs_holdout=needs_holdout)
    caveats = [
        *(note.as_caveat() for note in cohort.notes),
        *on_people(cohort),
        *_on_design(cohort, design, split),
    ]
    if isinstance(design, HeldOutFile):
        search = cohort
        holdout = _test_cohort(cohort, arguments)
        origin = check_provenance(search.provenance, holdout.provenance, search.feature_names)
        of_test = [note.as_caveat() for note in holdout.notes] + from_reading(origin)
        caveats += [each.within("In --test") for each in of_test]
        audited = _one_after_the_other(search, holdout)
    else:
        search, holdout = design.sides(cohort)
        audited = cohort
    holdout, unknown = with_known_labels(holdout)
    sides = Partition(name_of(cohort), design, reason, search, holdout, (*caveats, *unknown))
    _require_both_classes(sides, split.folds or USUAL_FOLDS)
    copies = uncounted_copies(design, search, holdout)
    distinct, left_out = without_copies(holdout, copies, "the hold-out")
    if left_out:
        sides = replace(sides, holdout=distinct, drawn=holdout)
    leaks = settled(audit(audited), arguments[SearchOptions].accept, cohort)
    sides.require_reachable(arguments[ThresholdOptions])
    return replace(sides, caveats=(*sides.caveats, *left_out, *leaks))


def _group_columns(arguments: Arguments) -> list[str]:
    return [*arguments[EvidenceOptions].by, *arguments[ThresholdOptions].columns]


def choose_design(
    cohort: Cohort, arguments: Arguments, has_epochs: Callable[[], bool], *, needs_holdout: bool
) -> tuple[SweepDesign, DesignReason]:
    """The design that the user named, or else the one that makes the most of their promise."""
    split = arguments[SplitOptions]
    guarantee = arguments[ThresholdOptions]
    nested = OuterFolds(max(split.folds or USUAL_FOLDS, _FEWEST_OUTER_FOLDS), split.split_seed)
    share = HeldOutShare(split.holdout or USUAL_HOLDOUT, split.split_seed, split.holdout_latest)
    has_split_column = "split" in cohort.patients
    if split.nested:
        if split.test is not None or has_split_column:
            remedy = "add --ignore split" if split.test is None else "leave out --test"
            raise InputError(
                f"--nested holds out every patient in turn. Leave it out, or {remedy}."
            )
        return nested, DesignReason.CHOSEN
    if split.test is not None:
        return HeldOutFile(), DesignReason.CHOSEN
    if has_split_column and not split.holdout_latest:
        return SplitColumn(), DesignReason.CHOSEN
    if split.holdout or split.holdout_latest or not guarantee.sensitivity:
        return share, DesignReason.CHOSEN
    if needs_holdout or arguments[RegistryOptions].top > 1:
        return share, DesignReason.NEEDS_HOLDOUT
    if cohort.counts()["positive_patients"] >= POSITIVES_FOR_A_HOLDOUT:
        reason = DesignReason.MANY_POSITIVES
    elif has_epochs():
        reason = DesignReason.EPOCHS
    else:
        return nested, DesignReason.PROMISE
    try:
        require_reachable(share.sides(cohort)[1], guarantee)
    except InputError:
        return nested, DesignReason.PROMISE
    return share, reason


def _on_design(cohort: Cohort, design: SweepDesign, split: SplitOptions) -> list[Caveat]:
    if not isinstance(design, HeldOutShare):
        return [caveat("holdout-unused", rule=design.title)] if split.holdout else []
    if not design.latest:
        return []
    undated = int((patient_values(cohort.by_person, design.latest) == "").sum())
    return [caveat("undated", count=undated, column=design.latest)] if undated else []


def uncounted_copies(design: SweepDesign, search: Cohort, holdout: Cohort) -> Mask:
    """The held-out patients who are left out, since their person is counted or learnt from."""
    if design.is_cross_fitted:
        copies = np.zeros(len(search.patients), bool)
        for part in design.parts(search):
            own = search.select(part.held_out)
            copies[part.held_out] = unfit_to_hold_out(search.select(part.search), own)
        return copies[search.patients.index.isin(holdout.patients.index)]
    if isinstance(design, HeldOutFile):
        return unfit_to_test(search, holdout)
    return unfit_to_hold_out(search, holdout)


def _test_cohort(cohort: Cohort, arguments: Arguments) -> Cohort:
    test = arguments[SplitOptions].test
    layout = arguments[TableLayout]
    if "split" in cohort.patients and (cohort.patients["split"] == "test").any():
        raise InputError(
            "Both --test and the split column name hold-out patients. Leave out --test, or add "
            "--ignore split."
        )
    own_labels = layout.model_copy(update={"labels": None})
    is_read = isinstance(test, Cohort)
    images = None if cohort.images is None else cohort.images.format
    held_out = read_cohort(
        test,
        TableLayout() if is_read else own_labels,
        arguments[ImageOptions],
        images,
        cohort.roles_with_rare_levels,
        workspace=_cache_workspace(arguments) if images else None,
        groups=_group_columns(arguments),
    )
    if bool(cohort.schedule) != bool(held_out.schedule):
        raise InputError("Only one of --data and --test has visits. Give both --visit-column.")
    if shared := sorted(stated_ids(cohort, layout) & stated_ids(held_out, layout)):
        raise InputError(
            f"{len(shared)} patients are in both --data and --test, such as {shared[0]!r}. "
            "Remove them from one side, or make the ids differ if they are different people."
        )
    widths = [{name: v.shape[1] for name, v in each.views.items()} for each in (cohort, held_out)]
    if widths[0] != widths[1]:
        raise InputError(f"--data has {widths[0]} per candidate, and --test has {widths[1]}.")
    return held_out


def _one_after_the_other(first: Cohort, second: Cohort) -> Cohort:
    later = second.candidates.assign(
        patient=second.candidate_patients + len(first.patients),
        row=second.candidates["row"] + first.candidates["row"].max() + 1,
    )
    return replace(
        first,
        images=None,
        patients=pd.concat([first.patients, second.patients]),
        schedule=first.schedule and first.schedule.followed_by(second.visits),
        people=np.r_[
            first.people_numbers, len(first.patients) + with_people(second).people_numbers
        ],
        candidates=pd.concat([first.candidates, later], ignore_index=True),
        views={name: np.vstack([view, second.views[name]]) for name, view in first.views.items()},
    )


def _require_both_classes(sides: Partition, folds: int) -> None:
    """Refuse a design in which a fold or the hold-out would lack a class."""
    if isinstance(sides.design, OuterFolds):
        folds = sides.design.count
    for kind, label in (("positive", POSITIVE), ("negative", NEGATIVE)):
        search, holdout = (
            x.visits.count(x.patient_labels == label) for x in (sides.search, sides.holdout)
        )
        if search < folds or not holdout:
            raise InputError(
                f"Too few {kind} patients for the split: {search} to search on and {holdout} held "
                f"out. Each of the {folds} folds needs one, and so does the hold-out. Add "
                f"patients, lower --folds or {sides.design.remedy}, and check --positive."
            )
