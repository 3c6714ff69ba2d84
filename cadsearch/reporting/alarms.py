"""What a reader must hear before a result, since it can leave nothing of that result."""

import re
from collections.abc import Sequence

from cadsearch.evaluation.records import Verdict
from cadsearch.reporting import sentences

# Stored sweeps hold their warnings as text, so a wording that was released must stay in here.
_LEAK = re.compile(
    r"(Feature .* nearly is|More features that nearly are) (the label|an id): "
    r"|The number of gaps in a row nearly is the label"
)
_COPIES_HELD_OUT = "Hold-out rows are identical to training rows"
_COPIES_LEFT_OUT = "so they are left out of the figures and the threshold"
_COPIES_BETWEEN_FOLDS = "Different patients have identical rows"  # which flatters no hold-out


def leaks(warnings: Sequence[str], *, is_nested: bool) -> list[str]:
    copies = _COPIES_BETWEEN_FOLDS if is_nested else _COPIES_HELD_OUT
    are_gone = any(_COPIES_LEFT_OUT in warning for warning in warnings)
    return [each for each in warnings if _LEAK.search(each) or (copies in each and not are_gone)]


def of_leaks(warnings: Sequence[str], *, is_nested: bool) -> list[str]:
    first, *others = leaks(warnings, is_nested=is_nested) or [""]
    return [f"This result may be void. {first}", *others] if first else []


def of_model(warnings: Sequence[str], verdict: Verdict) -> list[str]:
    chance = sentences.chance(verdict.assessment)
    return [*of_leaks(warnings, is_nested=verdict.threshold.is_estimate), *filter(None, [chance])]


def claim(warnings: Sequence[str], verdict: Verdict) -> str:
    """The result in plain words, for after the alarms."""
    result = sentences.plain_result(verdict.threshold, verdict.outcome)
    if leaks(warnings, is_nested=verdict.threshold.is_estimate):
        return f"What follows holds only if that is no leak. {result}"
    return result
