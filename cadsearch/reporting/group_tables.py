"""Figures by site or other group, as a table and in words."""

from collections.abc import Sequence

from cadsearch.evaluation.records import Group
from cadsearch.evaluation.validation import Validation
from cadsearch.metrics.intervals import Interval
from cadsearch.reporting import sentences
from cadsearch.reporting.sentences import counted, figure
from cadsearch.reporting.tables import Table

PROMISE_EXPLAINED = (
    "A promise held if the sensitivity's whole interval reaches it, and failed if none of it "
    "does. It cannot be judged otherwise, or where no positive was scored."
)
STOPPED_EXPLAINED = "Stopped patients went to review unscored, and so are never missed."

_FEWEST_TO_RESAMPLE = 10


def group_table(title: str, groups: Sequence[Group]) -> Table:
    """An interval goes under its figure, to keep the table narrow."""
    header = [title, "Patients", "Positives", "Missed", "Sensitivity", "Specificity", "AUC"]
    is_tested = any(group.promise for group in groups)
    rows = [
        [
            group.name,
            *(f"{n:,}" for n in (group.patients, group.outcome.positives, group.outcome.missed)),
            *(_estimate(*each) for each in estimates(group).values()),
            f"{sum(group.stopped.values()):,}",
            *[f"{group.promise}\n({sentences.per_cent(group.promised or 0)})"] * is_tested,
        ]
        for group in groups
    ]
    return [*header, "Stopped", *["Promise"] * is_tested], rows


def estimates(group: Group) -> dict[str, tuple[float | None, Interval | None]]:
    outcome = group.outcome
    return {
        "Sensitivity": (outcome.sensitivity, outcome.sensitivity_interval),
        "Specificity": (outcome.specificity, outcome.specificity_interval),
        "AUC": (group.auc, group.auc_interval),
    }


def group_findings(groups: Sequence[Group]) -> list[str]:
    """What a glance at the table could miss."""
    useless = [g.name for g in groups if g.outcome.negatives and not g.outcome.cleared_negatives]
    small = [
        group.name
        for group in groups
        if group.auc_interval
        and min(group.outcome.positives, group.outcome.negatives) < _FEWEST_TO_RESAMPLE
    ]
    findings = {
        "No negative patient is cleared, so no work is saved, at": useless,
        f"The AUC's interval is too narrow, with under {_FEWEST_TO_RESAMPLE} in a class, at": small,
    }
    return [f"{words}: {', '.join(names)}." for words, names in findings.items() if names]


def promises(sites: Sequence[Group]) -> str:
    def at(promise: str) -> str:
        names = [site.name for site in sites if site.promise == promise]
        return f"{promise} at {len(names)} ({', '.join(names)})" if names else f"{promise} at none"

    return (
        f"Of {counted(len(sites), 'site')}, the promised sensitivity {at('failed')}, {at('held')} "
        f"and {at('cannot be judged')}."
    )


def site_findings(validation: Validation) -> list[str]:
    return [
        *[sentences.SIMULATED] * validation.simulated,
        promises(validation.sites),
        PROMISE_EXPLAINED,
        *group_findings(validation.sites),
        *stops(validation.sites),
    ]


def stops(groups: Sequence[Group]) -> list[str]:
    causes = [f"{each.name}{sentences.by_cause(each.stopped)}." for each in groups if each.stopped]
    return [" ".join([STOPPED_EXPLAINED, *causes])] if causes else []


def skipped_sites(validation: Validation) -> list[str]:
    return [f"{site} has no result: {reason}" for site, reason in validation.skipped.items()]


def _estimate(value: float | None, interval: Interval | None) -> str:
    ends = f"\n({figure(interval[0])}–{figure(interval[1])})" if interval else ""
    return figure(value) + ends
