"""The figures that stand behind a decision: ranking, baselines, groups and periods."""

import math
from collections.abc import Iterator, Mapping, Sequence

from cadsearch.data.groups import FEWEST_PATIENTS, MOST_GROUPS
from cadsearch.errors import listed
from cadsearch.evaluation.figures import (
    Assessment,
    Baseline,
    Group,
    Monitoring,
    Outcome,
    Probabilities,
    Ranking,
    Relation,
    Verdict,
)
from cadsearch.evaluation.results import LoggedEvaluation, Site
from cadsearch.metrics.betting import ENOUGH_EVIDENCE
from cadsearch.metrics.intervals import Interval
from cadsearch.reporting.blocks import Block, Listing, Notice
from cadsearch.reporting.sentences import (
    classes,
    counted,
    figure,
    interval,
    joined,
    missed,
    per_cent,
    span,
    with_interval,
)

MEASURES = ("Sensitivity", "Specificity", "AUC")

_PROMISE_EXPLAINED = (
    "A promise is judged on the positives who were scored. It held if their sensitivity's whole "
    "interval reaches it, and failed if none of it does. Otherwise it cannot be judged."
)
LEANING_EXPLAINED = (
    "How far patients' scores move when a feature's values are shuffled among them, as a share of "
    "that for all features. Features that go together split their share. This describes the model, "
    "and not the disease."
)
_STOPPED_EXPLAINED = "Stopped patients went to review unscored, and so are never missed."
OTHER_POPULATION_EXPLAINED = (
    "predict would clear nobody there until calibrate is run, so the figures are what the "
    "threshold alone would have done."
)

_MOST_NAMED = 6
_RELATIONS = {
    Relation.ABOVE: "is above",
    Relation.BELOW: "is below",
    Relation.ACROSS: "cannot be told from",
}


def blocks(assessment: Assessment, osps: str = "OSPS") -> Iterator[Block]:
    """All of it, as the terminal and MLflow show it. A page has its parts under titles."""
    yield ranking(assessment, osps)
    yield from map(baseline, assessment.baselines)
    for column, groups in assessment.groups_by_column.items():
        yield from by_group(column, groups)
    yield from on_groups(assessment)
    yield probabilities(assessment.probabilities)


def ranking(assessment: Assessment, osps: str = "OSPS") -> str:
    found = assessment.ranking
    if found is None:
        return ""
    auc = f"{figure(found.auc)} ({interval(found.auc_interval)})"
    if assessment.outcome.sees_the_lowest:
        tolerant = {"OSPS@1": found.osps_at_1, "OSPS@2": found.osps_at_2}
        beside = [f"{name} {figure(x)}" for name, x in tolerant.items() if x is not None]
        text = (
            f"{osps} is {figure(found.osps)}, with {classes(found)}. It hangs on the worst-ranked "
            f"positive. Beside it: {', '.join([*beside, 'AUC'])} {auc}."
        )
    else:
        text = (
            "OSPS is not given, since the worst-ranked positive may not have been verified. The "
            f"AUC is {auc}, from the verified: {classes(found)}."
        )
    if found.against_chance is not Relation.ABOVE:
        text += " That AUC is no better than chance, as far as these patients can tell."
    return joined(text, guarded(found))


def chance(found: Ranking) -> str:
    """A warning, unless the AUC's interval lies above that of chance."""
    if found.against_chance is Relation.ABOVE:
        return ""
    relation = "worse than" if found.against_chance is Relation.BELOW else "compatible with"
    return (
        f"The AUC of {figure(found.auc)} ({interval(found.auc_interval)}) is {relation} chance: "
        "nothing shows that these scores tell the sick from the healthy."
    )


def guarded(found: Ranking) -> str:
    """Whom the guard stopped, and whom it doubted."""
    unit = "visit" if found.visits else "patient"
    said = []
    if found.unscorable:
        said.append(
            f"{counted(found.unscorable, unit)} ({found.unscorable_positives} positive) went to "
            f"review unscored{_by_cause(found.stopped)}{_by_feature(found.stopped_by_feature)}."
        )
    if found.doubtful:
        features = _by_feature(found.doubtful_by_feature)
        said.append(f"{counted(found.doubtful, unit)} had doubtful values{features}.")
    return joined(*said)


def _by_feature(counts: Mapping[str, int]) -> str:
    features = [f"{count:,} in {name}" for name, count in counts.items()]
    return f" ({listed(features, 5)})" if features else ""


def _by_cause(stopped: Mapping[str, int]) -> str:
    causes = ", ".join(f"{count:,} {cause}" for cause, count in stopped.items())
    return f": {causes}" if causes else ""


def candidate_level(found: Ranking, boundary: float = 0.0) -> str:
    lines = []
    if each := found.candidates:
        lines.append(
            f"Over candidates ({each.positives:,} positive, {each.negatives:,} negative): OSPS "
            f"{figure(each.osps)}, AUC {figure(each.auc)}, and at score {boundary:g} a G-mean of "
            f"{figure(each.gmean)} (sensitivity {figure(each.sensitivity)}, specificity "
            f"{figure(each.specificity)})."
        )
    if froc := found.froc:
        lines.append(
            f"FROC over {counted(froc.images, 'image')}: patient sensitivity averages "
            f"{with_interval(froc.sensitivity, froc.interval)} between 0.2 and 0.3 false positives "
            "per image."
        )
    return joined(*lines)


def baseline(found: Baseline) -> str:
    whom = f"the {counted(found.positives, 'positive')} and {counted(found.negatives, 'negative')}"
    aucs = found.auc_difference_interval
    specificities = found.specificity_difference_interval
    if not (aucs and specificities):
        return (
            f"The model cannot be compared with {found.column}. That takes {FEWEST_PATIENTS} "
            "positives and as many negatives who have both."
        )
    text = (
        f"On {whom} who have both, the model's AUC {_RELATIONS[Relation.of(aucs)]} that of "
        f"{found.column}: {figure(found.model_auc)} against {figure(found.auc)}, a difference of "
        f"{with_interval(found.auc_difference, aucs)}. At a sensitivity of "
        f"{figure(found.sensitivity)} its specificity {_RELATIONS[Relation.of(specificities)]} it: "
        f"{figure(found.model_specificity)} against {figure(found.specificity)}, a difference of "
        f"{with_interval(found.specificity_difference, specificities)}. Of the sensitivities that "
        f"{found.column} can reach, that is the nearest to the model's promise, or to 95% if the "
        "promise is higher."
    )
    if found.is_reversed:
        text += f" {found.column} is lower for the sick, and is read so."
    return text


def probabilities(found: Probabilities | None) -> str:
    if not found:
        return ""
    text = (
        f"The probabilities have a calibration slope of {figure(found.slope)} "
        f"({interval(found.slope_interval)}; 1 is ideal) and an intercept of "
        f"{with_interval(found.intercept, found.intercept_interval)}, where 0 is. Their Brier "
        f"score is {found.brier:.3g}, against {found.uninformed_brier:.3g} for the prevalence "
        "alone."
    )
    levels = {Relation.ABOVE: "too low", Relation.BELOW: "too high"}
    spreads = {Relation.ABOVE: "not extreme enough", Relation.BELOW: "too extreme"}
    faults = [
        levels.get(Relation.of(found.intercept_interval)),
        spreads.get(Relation.of(found.slope_interval, 1)),
    ]
    if any(faults):
        text += f" They are {' and '.join(filter(None, faults))} for these patients."
    return text


def leaning(shares: Mapping[str, float]) -> Listing:
    rows = [[name, f"{share:.0%}"] for name, share in shares.items()]
    caption = f"What the model leans on. {LEANING_EXPLAINED}"
    return Listing(["Feature", "Share"], rows, caption)


def by_group(column: str, groups: Sequence[Group]) -> Iterator[Block]:
    header = [column, "Patients", "Positives", "Missed", *MEASURES, "Doubtful", "Stopped"]
    rows = [
        [
            group.name,
            *(f"{n:,}" for n in (group.patients, group.outcome.positives, group.outcome.missed)),
            *_stacked(group),
            f"{group.doubtful:,}",
            f"{sum(group.stopped.values()):,}",
        ]
        for group in groups
    ]
    if any(group.promise for group in groups):
        header.append("Promise")
        for row, group in zip(rows, groups, strict=True):
            row.append(f"{group.promise}\n({per_cent(group.promised)})" if group.promised else "")
    caption = f"By {column}, with 95% intervals."
    if any(group.outcome.weighted for group in groups):
        caption += " The counts are of the verified, and the shares are estimates for everyone."
    if any(group.stopped for group in groups):
        caption += f" {_STOPPED_EXPLAINED}"
    yield Listing(header, rows, caption)
    if idle := [x.name for x in groups if x.outcome.negatives and not x.outcome.cleared_negatives]:
        yield f"No negative patient is cleared, so no work is saved, at: {', '.join(idle)}."


def estimates(found: Group | LoggedEvaluation) -> list[tuple[float | None, Interval | None]]:
    """Each of the ``MEASURES``, with its interval."""
    outcome = found.outcome
    return [
        (outcome.sensitivity, outcome.sensitivity_interval),
        (outcome.specificity, outcome.specificity_interval),
        (found.auc, found.auc_interval),
    ]


def _stacked(found: Group | LoggedEvaluation) -> Iterator[str]:
    """Each estimate with its interval under it, to keep a table narrow."""
    for value, ends in estimates(found):
        yield f"{figure(value)}\n({span(ends, '–')})" if ends else figure(value)


def on_groups(assessment: Assessment) -> Iterator[Block]:
    """How to read the groups' figures, and why a column has none."""
    for column in assessment.withheld_columns:
        yield (
            f"There are no figures by {column}. Values that could point to a patient are not "
            f"stored: dates, long text, over {MOST_GROUPS} different ones, or mostly ones that "
            f"under {FEWEST_PATIENTS} patients share."
        )
    if assessment.breakdown and assessment.sets_threshold:
        yield (
            "These patients set the threshold, so their groups can show only that a promise "
            "fails. To test it at a new site, use cadsearch validate."
        )
    elif assessment.breakdown:
        yield _PROMISE_EXPLAINED


def failures(groups: Sequence[Group]) -> str:
    """The groups in which the promise failed, the worst first."""
    failed = [
        f"{each.column} is {each.name} (sensitivity {figure(found[0])}, {interval(found[1])})"
        for each in sorted(groups, key=lambda each: each.outcome.sensitivity or 0)
        if (found := each.outcome.among_the_scored)
    ]
    if not failed:
        return ""
    return (
        f"The promise fails where {listed(failed, _MOST_NAMED)}. --promise-by COLUMN sets a "
        "threshold for each group."
    )


def verdicts(sites: Sequence[Group]) -> str:
    """What became of the promise at each site."""
    names = {each: [site.name for site in sites if site.promise is each] for each in Verdict}

    def at(each: Verdict) -> str:
        where = f"{len(names[each])} ({', '.join(names[each])})" if names[each] else "none"
        return f"{each} at {where}"

    text = (
        f"Of {counted(len(sites), 'site')}, the promised sensitivity {at(Verdict.FAILED)}, "
        f"{at(Verdict.HELD)} and {at(Verdict.UNDECIDED)}."
    )
    if idle := names[Verdict.HELD_BY_CLEARING_NOBODY]:
        text += f" At {', '.join(idle)} it was kept only by clearing nobody."
    if others := names[Verdict.OTHER_POPULATION]:
        text += f" At {', '.join(others)} the patients are another population: "
        text += OTHER_POPULATION_EXPLAINED
    return text


def by_site(column: str, sites: Sequence[Site]) -> Iterator[Block]:
    yield from by_group(column, sites)
    yield _PROMISE_EXPLAINED
    if causes := [f"{site.name}{_by_cause(site.stopped)}." for site in sites if site.stopped]:
        yield joined(_STOPPED_EXPLAINED, *causes)
    yield from (f"At {site.name}: {baseline(each)}" for site in sites for each in site.baselines)


def tested(found: Monitoring) -> str:
    """What the test of a promise in use has shown."""
    if found.failed_in:
        return (
            f"The test of the promise failed in {found.failed_in}: the evidence against it reached "
            f"{ENOUGH_EVIDENCE}. While a promise holds, the chance that it ever does is at most 5%."
        )
    return (
        f"The test of the promise has not failed. The evidence against it has reached "
        f"{_against_the_promise(found.evidence)}, and it fails at {ENOUGH_EVIDENCE}."
    )


def _against_the_promise(value: float) -> str:
    """Evidence against a promise. It is never rounded up to what would fail it."""
    return f"{math.floor(10 * value) / 10:g}" if value < 1000 else "over 1,000"


def by_period(found: Monitoring) -> Iterator[Block]:
    header = ["Period", "Patients", "Cleared verified", "Missed", "Sensitivity", "Specificity"]
    rows = [
        [
            each.name,
            f"{each.patients:,}",
            *(_in_a_period(each.outcome) if each.outcome else ["–"] * 4),
            _sensitivity(each.so_far) if each.so_far else "–",
            _against_the_promise(each.evidence),
        ]
        for each in found.periods
    ]
    caption = (
        "The missed are counted among the verified. The shares are estimates for everyone, with "
        "95% intervals. The evidence is that against the promise, so far."
    )
    yield Listing([*header, "Sensitivity so far", "Evidence"], rows, caption)
    if names := [each.name for each in found.periods if not each.outcome]:
        yield Notice(
            f"Nothing is known of the promise in {listed(names, _MOST_NAMED)}, where too few of "
            "the cleared, or of the others, are verified. Those patients count in no figure."
        )


def _in_a_period(outcome: Outcome) -> list[str]:
    own = outcome.weighted
    return [
        f"{own.verified_cleared:,} of {own.cleared:,}" if own else "all",
        missed(outcome),
        _sensitivity(outcome),
        figure(outcome.specificity),
    ]


def _sensitivity(outcome: Outcome) -> str:
    return with_interval(outcome.sensitivity, outcome.sensitivity_interval)


def evaluations(record: Sequence[LoggedEvaluation]) -> Listing:
    rows = [
        [
            each.day,
            each.data,
            missed(each.outcome),
            *_stacked(each),
            "; ".join([each.promise, *each.remarks]),
        ]
        for each in record
    ]
    header = ["Logged", "Cohort", "Missed", *MEASURES, "Promise"]
    caption = "Every cohort that this version has been evaluated on in this store, oldest first."
    return Listing(header, rows, caption)
