"""The records of formats 1 to 3, as JSON in today's form.

Each function gives a record of today's format back as it is.
"""

import re
import shlex
from collections.abc import Mapping
from typing import Any, get_origin

import numpy as np
from pydantic import TypeAdapter

from cadsearch.errors import InputError
from cadsearch.evaluation.assessment import clearing
from cadsearch.evaluation.figures import Curves, GuardCounts, Outcome, Verdict
from cadsearch.metrics.threshold import Threshold
from cadsearch.spec.arguments import Arguments
from cadsearch.spec.options import SWEEP_OPTIONS

Json = dict[str, Any]

_FIRST_RESUMABLE_FORMAT = 3  # before it, a seed gave other trials and other fits
_FIRST_WITH_SHARED_TRIALS = 4  # before it, each outer fold had trials of its own
_LAST_WITHOUT_VERDICTS = 3


def keeps_costly_members(versions: dict[str, str]) -> bool:
    """Whether a sweep began before members had to earn their cost, and so keeps them all."""
    return versions["cadsearch"].startswith(("0.1.", "0.2.", "0.3."))


def require_resumable(sweep: str, format_version: int, *, is_nested: bool) -> None:
    if format_version >= (_FIRST_WITH_SHARED_TRIALS if is_nested else _FIRST_RESUMABLE_FORMAT):
        return
    name = shlex.quote(sweep)
    remedy = f"To search on from its best, add --start-from {name} and give another --name."
    if is_nested:  # all its patients chose its parameters
        remedy = "To sweep these patients again, give another --name."
    raise InputError(
        f"The sweep {sweep!r} was run by an earlier release, whose trials this one cannot "
        f"continue. For its result, run cadsearch report {name}. {remedy}"
    )


def sweep_facts(stored: Json) -> Json:
    """The call was stored as a command line. The overlap was a lag until format 3."""
    if "call" in stored:
        return stored
    spec = dict(stored["specification"])
    if "lag" in spec:
        lag = spec.pop("lag")
        spec |= {"overlap": "none" if lag is None else lag, "refit": True}
    facts = stored | {"specification": spec, "call": _call(stored["command"])}
    return _with_caveats(facts, is_nested=bool(spec.get("nested")))


def _call(command: str) -> Json:
    """The call that a stored command line made."""
    fields = {name: field for group in SWEEP_OPTIONS for name, field in group.model_fields.items()}
    _, function, space, *flags = shlex.split(command)
    given: Json = {}
    words = iter(flags)
    for word in words:
        name = word.removeprefix("--").replace("-", "_")
        if name == "no_prune":
            given["prune"] = False
        elif name in fields and fields[name].annotation is bool:
            given[name] = True
        elif name in fields and get_origin(fields[name].annotation) is Mapping:
            given.setdefault(name, []).append(next(words))
        else:
            given["overlap" if name == "lag" else name] = next(words)
    own = {name: given.pop(name) for name in ("data", "start_from") if name in given}
    options = own | Arguments(given, *SWEEP_OPTIONS).chosen()
    return {"function": function, "subjects": [space], "options": options}


def _with_caveats(stored: Json, *, is_nested: bool = False) -> Json:
    """Formats 1 and 2 stored warnings as words alone, and told a leak by those."""
    if "caveats" in stored:
        return stored
    warnings = stored.get("warnings", [])
    leak = r"nearly (is|are) (the label|an id): "
    if not any("are left out of the figures and the threshold" in text for text in warnings):
        leak += "|Different patients have" if is_nested else "|Hold-out rows are identical"
    caveats = [
        {
            "kind": "earlier-release",
            "severity": "void" if re.search(leak, text) else "caution",
            "evidence": {"text": text},
        }
        for text in warnings
    ]
    return stored | {"caveats": caveats}


def origin(stored: Json) -> Json:
    """Where an exported model came from."""
    training = stored.get("training")
    return stored | {"training": training and _with_caveats(training)}


def model_assessment(stored: Json) -> Json:
    """Its ranking was called its assessment, and its groups were listed by column."""
    if "assessment" not in stored:
        return stored
    ranking = stored["assessment"]
    threshold = TypeAdapter(Threshold).validate_python(stored["threshold"])
    breakdowns = stored.get("breakdowns", [])
    changes = {
        "ranking": ranking,
        "sets_threshold": True,
        "guarantee": {
            "sensitivity": stored["asked_sensitivity"],
            "confidence": threshold.confidence,
            "promise_by": threshold.column or None,
        },
        "curves": _curves(stored["curves"]),
        "clearing": clearing(Outcome(**stored["outcome"]), None, threshold),
        "breakdown": [_group(x, each["column"]) for each in breakdowns for x in each["groups"]],
        "withheld_columns": [each["column"] for each in breakdowns if not each["groups"]],
    }
    return stored | dict(GuardCounts(**ranking)) | changes


def _curves(stored: Json) -> Json | Curves:
    """Formats 1 and 2 stored every patient's score."""
    if "positive_scores" not in stored:
        return stored
    positives = np.array(stored["positive_scores"], float)
    negatives = np.array(stored["negative_scores"], float)
    return Curves.of(positives, negatives, stored["candidate_roc"], stored["froc"])


def _group(stored: Json, column: str) -> Json:
    """Formats 1 and 2 stored a bare "held" where nobody was cleared."""
    outcome = stored["outcome"]
    if stored["promise"] == Verdict.HELD and not (outcome["missed"] + outcome["cleared_negatives"]):
        stored = stored | {"promise": Verdict.HELD_BY_CLEARING_NOBODY}
    return stored | {"column": column}


def study(stored: Json, format_version: int) -> Json:
    """A comparison or a validation. Only a validation's form has changed."""
    if "sites" not in stored or format_version > _LAST_WITHOUT_VERDICTS:
        return stored
    sites = []
    for site in stored["sites"]:
        # Only a warning said so.
        sign = f": {site['name']} is another population"
        is_other = any(sign in text for text in stored["warnings"])
        site = _group(site, stored["by"])
        sites.append(_of_another_population(site) if is_other else site)
    return _with_caveats(stored) | {"sites": sites}


def logged_evaluation(stored: Json) -> Json:
    """Format 3 remarked on another population, beside a promise that seemed to have held."""
    remarks = stored["remarks"]
    if Verdict.OTHER_POPULATION not in remarks or stored["promise"] == Verdict.FAILED:
        return stored
    others = [each for each in remarks if each != Verdict.OTHER_POPULATION]
    return _of_another_population(stored) | {"remarks": others}


def _of_another_population(stored: Json) -> Json:
    if stored["promise"] == Verdict.FAILED:
        return stored
    return stored | {"promise": Verdict.OTHER_POPULATION}
