"""A study's feasibility in words: what it can promise, and what that is likely to clear."""

import math
from collections.abc import Iterator

from cadsearch.evaluation.designs import DesignReason
from cadsearch.evaluation.results import Feasibility, Forecast
from cadsearch.reporting.blocks import Alarm, Block, Lead, Listing, Notice
from cadsearch.reporting.sentences import figure, joined, per_cent

_MULTIPLES = {1: "Healthy patients cleared", 2: "With twice the positives", 4: "With four times"}


def blocks(plan: Feasibility) -> Iterator[Block]:
    if plan.quick_fit and plan.quick_fit.may_leak:
        yield Alarm("There is a likely leak, which would flatter the shares cleared.")
    yield Lead(_finding(plan))
    yield _designs(plan)
    if names := ", ".join(plan.chosen.forecasts[0].groups_too_small):
        yield Notice(f"These groups have too few positives, and would clear nobody: {names}.")
    yield _choice(plan)
    yield _basis(plan)


def _finding(plan: Feasibility) -> str:
    promise = f"a sensitivity of {100 * plan.sensitivity:g}%"
    if plan.promise_by:
        promise += f" by {plan.promise_by}"
    promise += f" with {100 * plan.confidence:g}% confidence"
    design = "A nested sweep" if plan.is_nested else "A sweep with a hold-out"
    now = plan.chosen.forecasts[0]
    if not now.can_promise:
        return joined(f"{design} cannot promise {promise}.", _shortfall(plan))
    if now.cleared is None:
        return f"{design} can promise {promise}."
    return (
        f"{design} can promise {promise}. It would clear roughly {_cleared(now)} of the healthy "
        "patients."
    )


def _shortfall(plan: Feasibility) -> str:
    design = plan.chosen
    have = max(design.positives_by_group.values(), default=design.positives)
    whose = "its largest group has" if design.positives_by_group else "it has"
    text = (
        f"That takes {plan.positives_needed:,} positives to set a threshold, and {whose} {have:,}"
    )
    if design.highest_sensitivity is None:
        return f"{text}."
    text += f", who can promise {per_cent(design.highest_sensitivity)}."
    if have == plan.nested.positives:
        return text
    in_all = math.ceil(plan.nested.positives * plan.positives_needed / have)
    return f"{text} At that share, the whole cohort needs about {in_all:,}."


def _designs(plan: Feasibility) -> Listing:
    designs = (plan.holdout, plan.nested)
    rows = [["Positives who set the threshold", *(f"{each.positives:,}" for each in designs)]]
    for name in plan.nested.positives_by_group | plan.holdout.positives_by_group:
        counts = (each.positives_by_group.get(name) for each in designs)
        cells = ("–" if count is None else f"{count:,}" for count in counts)
        rows.append([f"{plan.promise_by}: {name}", *cells])
    bounds = (each.highest_sensitivity for each in designs)
    rows.append(["Highest sensitivity to promise", *(per_cent(x) if x else "–" for x in bounds)])
    rows.append(["That bound is", "proven", "an estimate"])
    for pair in zip(plan.holdout.forecasts, plan.nested.forecasts, strict=True):
        rows.append([_MULTIPLES[pair[0].times], *map(_cleared, pair)])
    return Listing(["", "Hold-out", "Nested"], rows)


def _cleared(forecast: Forecast) -> str:
    if not forecast.can_promise:
        return "cannot promise"
    if forecast.cleared is None or forecast.cleared_range is None:
        return "can promise"
    low, high = forecast.cleared_range
    return f"{forecast.cleared:.0%} ({low:.0%} to {high:.0%})"


def _choice(plan: Feasibility) -> str:
    """Why a sweep would have its design, and how to get the other."""
    if plan.design_reason is DesignReason.MANY_POSITIVES:
        return "With so many positives a sweep keeps a hold-out, unless you give it --nested."
    if not plan.is_nested:
        return (
            "A sweep would keep the hold-out that you named. With no --holdout, --holdout-latest "
            "or split column, it can be nested."
        )
    text = "A sweep would be nested: it holds out every patient in turn, so every positive counts."
    if plan.holdout.can_promise:
        text += " It keeps the hold-out if you give --holdout, or if a learner trains by epochs."
    return text


def _basis(plan: Feasibility) -> str:
    fit = plan.quick_fit
    if fit is None:
        return (
            "The patients outside the hold-out gave no quick fit, so no share cleared is forecast."
        )
    return (
        "The shares cleared are a rough guide, and not a result. Each range should hold about four "
        f"studies in five. They come from a quick, untuned fit on {fit.positives:,} positive and "
        f"{fit.negatives:,} negative patients outside the hold-out (AUC {figure(fit.auc)}, out of "
        "fold). The columns differ only in the positives who set the threshold, and so do the "
        "rows: none counts on a better model from more patients."
    )
