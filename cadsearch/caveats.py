"""Warnings about a sweep, each with a kind, a severity and the evidence from which it is worded.

The kinds and the keys of their evidence are part of the stored format, and the words are not.
Evidence never holds a patient's id or measurement.
"""

from collections.abc import Iterable
from typing import Literal

from pydantic import BaseModel

Severity = Literal["void", "accepted", "caution", "note"]
Evidence = int | float | str

_LABEL = "Feature {feature!r} nearly is the label: "
_ID = "Feature {feature!r} nearly is an id: "
_TELLS_APART = ". A model can use it to tell patients or sources apart."
_LEFT_OUT = "so they are left out of the figures and the threshold."

KINDS: dict[str, tuple[Severity, str]] = {
    # The audit
    "label-by-value": ("void", _LABEL + "alone it predicts {label}, with an AUC of {auc:.3f}."),
    "label-by-absence": ("void", _LABEL + "whether it is missing predicts {label}, AUC {auc:.3f}."),
    "one-sided": (
        "void",
        "Feature {feature!r} rules patients out: {ruled_out:,} of the {negatives:,} negatives have "
        "a value, or a gap, that none of the {positives:,} positives has.",
    ),
    "label-by-gaps": (
        "void",
        "The number of gaps in a row nearly is the label: alone it has an AUC of {auc:.3f}, as "
        "when tests are ordered or recorded because of the diagnosis. Pass those to --ignore.",
    ),
    "label-by-row-count": (
        "void",
        "The number of rows that a patient has predicts their label: alone it has an AUC of "
        "{auc:.3f}, as when the sick stay longer or come back more often. If the rows are "
        "visits or hours, name their column with --visit-column. Otherwise cut each patient's "
        "rows to a fixed window.",
    ),
    "repeated-ids": (
        "void",
        "Column {column!r} seems to name the person behind {count:,} of the patient ids, so a "
        "model would be tested on people whom it has learnt. Give it as --patient-column, and "
        "name their visits with --visit-column.",
    ),
    "id-by-order": (
        "caution",
        _ID + "its rank correlation with {order} is {correlation:.3f}" + _TELLS_APART,
    ),
    "id-by-value": (
        "caution",
        _ID + "{patients:,} patients have {distinct:,} whole numbers, one each" + _TELLS_APART,
    ),
    "id-by-level": ("caution", _ID + "it has {levels:,} different levels" + _TELLS_APART),
    "telling-order": (
        "caution",
        "{subject} the label: in that order, one run of {size:,} patients has {most:,} positives "
        "and another of {other_size:,} has {fewest:,}. No model sees ids or order, but positives "
        "and negatives may come from different sites, scanners or years, which features can "
        "betray. Check how they were collected, and validate on patients from a single source.",
    ),
    "undeclared-codes": (
        "caution",
        "Values that may be codes for missing, since they lie apart from the rest of their "
        "column: {count:,}. If they are, add --missing-values {codes}.",
    ),
    "shared-rows": (
        "caution",
        "{count:,} of the {patients:,} patients have a row that is identical to another patient's, "
        "and for {positives:,} it is a positive row. A model may be tested on what it has learnt. "
        "Remove the copies, or give them one patient id.",
    ),
    "one-feature": (
        "caution",
        "The model is nearly perfect, and leans on {feature!r}. Make sure that this is known when "
        "the decision is made, and does not follow from the diagnosis. Otherwise --ignore it.",
    ),
    # The split
    "one-person": (
        "caution",
        "{count:,} of the {patients:,} patients are evidently the same person as another. Each "
        "person stays on one side of every split, and counts once in the hold-out.",
    ),
    "small-holdout": (
        "note",
        "Promising 90% sensitivity takes {needed} held-out positives. These {positives} can "
        "promise {most:.1%} at most, with 95% confidence.",
    ),
    "nested-would": (
        "note",
        "With --nested all {positives:,} positives would count, for an estimate of up to "
        "{most:.1%}.",
    ),
    "undated": ("note", "{count:,} patients have no date in {column!r}, and join the search."),
    "holdout-unused": (
        "note",
        "--holdout is not used, since who is held out follows from the {rule}.",
    ),
    "unknown-labels": ("note", "{count} patients of unknown label are left out of the figures."),
    "unused-when-nested": (
        "note",
        "{flags} is not used. A nested sweep draws its trials without looking at any patient, and "
        "its folds once.",
    ),
    "copies-left-out": (
        "caution",
        "{count:,} of the {patients:,} patients in {source} ({positives:,} positive) are copies of "
        "other patients, " + _LEFT_OUT,
    ),
    "choosers-left-out": (
        "caution",
        "{count:,} of the {patients:,} held-out patients chose the parameters of {sweep!r}, "
        + _LEFT_OUT,
    ),
    "no-site": (
        "note",
        "{count:,} patients have no {column}, and take no part: they could be from the site that "
        "is left out.",
    ),
    "small-sites": (
        "note",
        "The {count:,} patients of sites with fewer than {fewest} are left out together, as "
        "{name}.",
    ),
    "several-sites": (
        "note",
        "{count:,} patients were seen at several sites. All their visits count for the first.",
    ),
    "copies-at-site": ("caution", "{count:,} patients are copies of others, and are left out."),
    # The space, on this data
    "methods-left-out": ("note", "Left out, for want of candidate labels: {methods}."),
    "gamma-unused": (
        "note",
        "gamma can have no effect: no positive patient has a negative candidate.",
    ),
    "pool-unused": ("note", "{space} leaves {count} unlabelled candidates out of training."),
    "hidden-unused": ("note", "{space} cannot learn from the patients whose labels are hidden."),
    "pixels-preferred": (
        "note",
        "{space} learns from the ROIs' pixels. For the features, --set view=features.",
    ),
    "other-size": (
        "note",
        "{backbone} is made for {own} pixels, and runs at {size}. --set image_size={own} changes "
        "that.",
    ),
    "polarity-unknown": (
        "caution",
        "The negative of a sick patient's image can pass for an ordinary one here, so an inverted "
        "image could clear its patient.",
    ),
    "empty-features": ("note", "Empty in all or nearly all patients, and not used: {features}."),
    "categories": (
        "note",
        "Learnt from as categories: {features}. Pass any that was not known before the diagnosis "
        "to --ignore.",
    ),
    "gaps-reviewed": (
        "caution",
        "{count:,} of the {patients:,} search patients have a missing value, and such patients "
        "always go to review. To score them too, use --missing learn.",
    ),
    # A user's own learner
    "unweighted": (
        "note",
        "{learner} takes no sample_weight, so it learns from classes that are not balanced.",
    ),
    "stored-rows": (
        "accepted",
        "{learner} keeps training rows, which go to MLflow with it. Guard it as patient data.",
    ),
    "batch-dependence": (
        "caution",
        "{learner} scores a patient differently in other company, so its threshold's promise will "
        "not hold. Scale by what fit saw, and put a torch model in eval mode.",
    ),
    "stored-code": (
        "note",
        "The model of {learner} will hold code, so using it will need --trust.",
    ),
    # Only sweeps of format 3 hold this.
    "negative-copies": (
        "caution",
        "{count:,} patients, none positive, are copies, which flatters specificity.",
    ),
    # These arrive as words.
    "reading": ("note", "{text}"),
    "unfamiliar-data": ("caution", "{text}"),
    "earlier-release": ("caution", "{text}"),
}


class Caveat(BaseModel, frozen=True):
    """One warning. ``str`` gives its words.

    Attributes:
        severity: ``void`` if it can leave nothing of the result, and ``accepted`` if the user has
            said that it does not. ``caution`` if the result should be read with it in mind, and
            ``note`` if it only says what was done.
        scope: The part of the data that it is about, such as ``At Cleveland``, unless that is all.
    """

    kind: str
    severity: Severity
    evidence: dict[str, Evidence] = {}
    scope: str = ""

    def __str__(self) -> str:
        words = KINDS[self.kind][1].format(**self.evidence)
        if self.severity == "accepted":
            words = f"Accepted with --accept. {words}"
        return f"{self.scope}: {words}" if self.scope else words

    def with_severity(self, severity: Severity) -> "Caveat":
        return self.model_copy(update={"severity": severity})

    def within(self, scope: str) -> "Caveat":
        return self.model_copy(update={"scope": scope})


def caveat(kind: str, **evidence: Evidence) -> Caveat:
    """A warning of that kind, with the kind's usual severity."""
    return Caveat(kind=kind, severity=KINDS[kind][0], evidence=evidence)


def from_reading(notes: Iterable[str]) -> list[Caveat]:
    return [caveat("reading", text=note) for note in notes]


def distinct(caveats: Iterable[Caveat]) -> list[Caveat]:
    return list({str(each): each for each in caveats}.values())
