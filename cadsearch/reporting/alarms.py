"""What a reader must hear before a result, since it can leave nothing of that result."""

from collections.abc import Sequence

from cadsearch.caveats import Caveat
from cadsearch.evaluation.records import Verdict
from cadsearch.reporting import evidence, sentences


def of_leaks(caveats: Sequence[Caveat]) -> list[str]:
    first, *others = [str(each) for each in caveats if each.severity == "void"] or [""]
    return [f"This result may be void. {first}", *others] if first else []


def accepted(caveats: Sequence[Caveat]) -> list[str]:
    return [str(each) for each in caveats if each.severity == "accepted"]


def of_sweeps(caveats: Sequence[Caveat]) -> list[str]:
    return [*of_leaks(caveats), *accepted(caveats)]


def of_model(caveats: Sequence[Caveat], verdict: Verdict) -> list[str]:
    chance = filter(None, [sentences.chance(verdict.assessment)])
    return [*of_sweeps(caveats), *chance, *evidence.of_failures(verdict.groups)]


def claim(caveats: Sequence[Caveat], verdict: Verdict) -> str:
    """The result in plain words, for after the alarms."""
    result = sentences.plain_result(verdict.threshold, verdict.outcome)
    return f"What follows holds only if that is no leak. {result}" if of_leaks(caveats) else result
