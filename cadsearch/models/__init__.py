"""Learners, strategies and oversamplers. The names below are public, and need no Ray or MLflow."""

from typing import TYPE_CHECKING

from cadsearch.lazy import lazy_exports

if TYPE_CHECKING:
    from cadsearch.models.boosting.adaboost import AdaBoost
    from cadsearch.models.checks import check_learner
    from cadsearch.models.linear.svm import LinearSVM
    from cadsearch.models.oversampling.osrbm import OSRBM
    from cadsearch.models.rbm.ssrbm import SSRBM
    from cadsearch.models.strategies.costs import fp_tolerance_costs

__all__ = ["OSRBM", "SSRBM", "AdaBoost", "LinearSVM", "check_learner", "fp_tolerance_costs"]

__getattr__, __dir__ = lazy_exports(
    __name__,
    {
        "AdaBoost": "boosting.adaboost",
        "LinearSVM": "linear.svm",
        "OSRBM": "oversampling.osrbm",
        "SSRBM": "rbm.ssrbm",
        "check_learner": "checks",
        "fp_tolerance_costs": "strategies.costs",
    },
)
