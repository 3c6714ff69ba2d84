"""The audit for signs that a cohort would flatter a model, and the stop for a likely leak."""

import shlex
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Final

import pandas as pd

from cadsearch.arrays import POSITIVE, Mask
from cadsearch.caveats import Caveat, caveat
from cadsearch.data.audit_codes import audit_codes
from cadsearch.data.audit_features import audit_features
from cadsearch.data.audit_ids import audit_ids
from cadsearch.data.cohort import EMBEDDING_PREFIX, FEATURES, Cohort
from cadsearch.data.column_names import matches, name_key
from cadsearch.data.likeness import is_telling, log_chances
from cadsearch.errors import InputError, suggestion

STORED_ROWS: Final = "stored-rows"
ONE_FEATURE: Final = "one-feature"

# What --accept calls each leak that is no one feature's.
_NAMES: Final = {
    "label-by-row-count": "row-count",
    "label-by-gaps": "gap-count",
    "shared-rows": "shared-rows",
    "repeated-ids": "repeated-ids",
}
_NOTABLY_SHARED: Final = 0.1  # of the patients
_MOST_SHOWN: Final = 5

# Of a model
_NEAR_PERFECT: Final = 0.97  # an AUC
_LEADING_SHARE: Final = 0.4  # of all that moves its scores
_LEAD: Final = 3  # times the next feature's share, where many faint ones add up


class LikelyLeak(InputError):
    """The data seem to give the label away, so no trial is run."""


def audit(cohort: Cohort) -> list[Caveat]:
    """Warnings of leaks, each with its evidence. None holds an id or a measurement."""
    return [
        *(caveat("repeated-ids", column=name, count=count) for name, count in cohort.repeated_ids),
        *audit_ids(cohort.by_person),
        *audit_features(cohort),
        *audit_codes(cohort.by_person),
        *_shared_rows(cohort.by_person),
    ]


def settled(caveats: Sequence[Caveat], accept: Collection[str], cohort: Cohort) -> list[Caveat]:
    """The warnings, with each likely leak marked as accepted. Any other leak stops the sweep."""
    known = [*cohort.feature_names, *_NAMES.values(), STORED_ROWS]
    for given in accept:
        if not any(_is_meant(given, name) for name in known):
            raise InputError(f"--accept: there is no feature {given!r}. {suggestion(given, known)}")
    marked = [
        each.with_severity("accepted")
        if each.severity == "void" and any(_is_meant(given, _name(each)) for given in accept)
        else each
        for each in caveats
    ]
    if leaks := [each for each in marked if each.severity == "void"]:
        shown = [f"- {each}" for each in leaks[:_MOST_SHOWN]]
        if len(leaks) > _MOST_SHOWN:
            shown.append(f"- And {len(leaks) - _MOST_SHOWN:,} more.")
        stop = "No trial was run, because the data seem to give the label away."
        raise LikelyLeak("\n".join([stop, *shown, ways_on(leaks)]))
    return marked


def audit_model(auc: float, leans_on: Mapping[str, float]) -> list[Caveat]:
    """A warning if a near-perfect model leans on one feature, as a leak of any kind would make it.

    ``leans_on`` has each feature's share of the movement in the model's scores.
    """
    if auc < _NEAR_PERFECT or not leans_on:
        return []
    feature, *others = sorted(leans_on, key=leans_on.__getitem__, reverse=True)
    next_share = leans_on[others[0]] if others else 0
    is_leading = leans_on[feature] >= min(_LEADING_SHARE, _LEAD * next_share)
    if not is_leading or feature.startswith(EMBEDDING_PREFIX):
        return []
    return [caveat(ONE_FEATURE, feature=feature)]


def ways_on(leaks: Sequence[Caveat]) -> str:
    """The flags by which a sweep can go on despite these likely leaks."""
    keep = f"add --accept {_as_flag([_name(each) for each in leaks])}, which the result will state."
    if all(each.kind == "repeated-ids" for each in leaks):
        return f"If those ids really are different people, {keep}"
    keep = f"If it really is known when the decision is made, {keep}"
    features = [_name(each) for each in leaks if "feature" in each.evidence]
    if not features:
        return keep
    return (
        f"If it is not known when the decision is made, add --ignore {_as_flag(features)}. {keep}"
    )


def _name(leak: Caveat) -> str:
    return str(leak.evidence.get("feature") or _NAMES[leak.kind])


def _as_flag(names: Sequence[str]) -> str:
    return shlex.quote(",".join(dict.fromkeys(name.replace(",", "?") for name in names)))


def _is_meant(given: str, name: str) -> bool:
    return name_key(given) == name_key(name) or matches(given, name)


def _shared_rows(cohort: Cohort) -> Iterator[Caveat]:
    """A warning if many people have a row that another has too, and no stranger would.

    Patients who are one person are kept together by the split, so they do not count.
    """
    owners = cohort.candidate_patients
    people = cohort.people_numbers
    rows = pd.DataFrame({"row": cohort.row_fingerprints, "person": people[owners]})
    is_shared: Mask = (rows.groupby("row")["person"].transform("nunique") > 1).to_numpy()
    if is_shared.any() and cohort.feature_names and not cohort.has_image_files:
        chances = log_chances(cohort.views[FEATURES], cohort.is_categorical)
        is_shared = is_shared & is_telling(chances, len(owners))
    is_sick = cohort.patient_labels == POSITIVE
    labels = cohort.candidate_labels
    is_finding = labels == POSITIVE if POSITIVE in labels else is_sick[owners]
    patients, sick = (len(pd.unique(owners[each])) for each in (is_shared, is_shared & is_finding))
    if patients >= _NOTABLY_SHARED * len(people) or sick > _NOTABLY_SHARED * is_sick.sum():
        found = caveat("shared-rows", count=patients, patients=len(people), positives=sick)
        # A finding that is learnt and then tested on would flatter the sensitivity.
        yield found.with_severity("void") if sick > _NOTABLY_SHARED * is_sick.sum() else found
