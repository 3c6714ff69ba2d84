"""What a sweep maximises."""

import re

from cadsearch.errors import InputError


def parse_objective(text: object) -> str:
    """``osps``, ``osps@K``, ``auc`` or ``gmean``, however it was capitalised."""
    name = str(text).strip().casefold().replace("g-mean", "gmean")
    if not re.fullmatch(r"osps(@[0-9]{1,6})?|auc|gmean", name):
        raise InputError(f"The objective must be osps, osps@K, auc or gmean; got {text!r}.")
    if name.startswith("osps@"):
        return f"osps@{tolerated}" if (tolerated := tolerated_misses(name)) else "osps"
    return name


def tolerated_misses(objective: str) -> int:
    return int(objective.partition("@")[2] or 0)


def metric_name(objective: str) -> str:
    """MLflow refuses ``@`` in a name."""
    return objective.replace("@", "_at_")


def objective_title(objective: str) -> str:
    return "G-mean" if objective == "gmean" else objective.upper()
