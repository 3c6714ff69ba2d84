"""What a sweep maximises."""

import re

from cadsearch.errors import InputError

_USUAL_FLOOR = 90  # per cent


def parse_objective(text: object) -> str:
    """The objective's standard name.

    The text may be ``osps``, ``osps@K``, ``pauc``, ``pauc@S``, ``auc`` or ``gmean``, however
    capitalised.
    """
    name = str(text).strip().casefold().replace("g-mean", "gmean")
    if not re.fullmatch(r"osps(@[0-9]{1,6})?|pauc(@[1-9][0-9]?)?|auc|gmean", name):
        raise InputError(
            f"The objective must be osps, osps@K, pauc, pauc@PERCENT, auc or gmean; got {text!r}."
        )
    if name.startswith("osps@"):
        return f"osps@{tolerated}" if (tolerated := tolerated_misses(name)) else "osps"
    return name.removesuffix(f"@{_USUAL_FLOOR}")


def tolerated_misses(objective: str) -> int:
    return int(objective.partition("osps@")[2] or 0)


def sensitivity_floor(objective: str) -> float | None:
    """The sensitivity at which a partial AUC begins, or None for any other objective."""
    if not objective.startswith("pauc"):
        return None
    return int(objective.partition("@")[2] or _USUAL_FLOOR) / 100


def metric_name(objective: str) -> str:
    """The objective's name as a metric, without the ``@`` that MLflow refuses."""
    return objective.replace("@", "_at_")


def objective_title(objective: str) -> str:
    return "G-mean" if objective == "gmean" else objective.upper().replace("PAUC", "pAUC")
