"""Learners, strategies and oversamplers. The names below are public, and need no Ray or MLflow."""

from typing import TYPE_CHECKING

from cadsearch.lazy import lazy_exports

if TYPE_CHECKING:
    from cadsearch.models.adaboost import AdaBoost
    from cadsearch.models.costs import fp_tolerance_costs
    from cadsearch.models.osrbm import OSRBM
    from cadsearch.models.ssrbm import SSRBM
    from cadsearch.models.svm import LinearSVM

__all__ = ["OSRBM", "SSRBM", "AdaBoost", "LinearSVM", "fp_tolerance_costs"]

__getattr__ = lazy_exports(
    __name__,
    {
        "AdaBoost": "adaboost",
        "LinearSVM": "svm",
        "OSRBM": "osrbm",
        "SSRBM": "ssrbm",
        "fp_tolerance_costs": "costs",
    },
)
