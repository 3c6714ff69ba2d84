"""Hyperparameter search for computer-aided diagnosis.

The public interface is the names below, ``cadsearch.metrics`` and ``cadsearch.models``.
"""

from typing import TYPE_CHECKING

from cadsearch.errors import CadsearchError, InputError
from cadsearch.lazy import lazy_exports
from cadsearch.version import __version__

if TYPE_CHECKING:
    from cadsearch import metrics, models
    from cadsearch.data.cohort import Cohort
    from cadsearch.spec.space_files import spaces
    from cadsearch.workflows.applying import calibrate, evaluate, predict
    from cadsearch.workflows.compare import compare
    from cadsearch.workflows.detect import detect
    from cadsearch.workflows.listings import promote, sweeps, trials
    from cadsearch.workflows.report import report
    from cadsearch.workflows.sweep import sweep
    from cadsearch.workflows.tables import inspect, load, score, simulate

__all__ = [
    "CadsearchError",
    "Cohort",
    "InputError",
    "__version__",
    "calibrate",
    "compare",
    "detect",
    "evaluate",
    "inspect",
    "load",
    "metrics",
    "models",
    "predict",
    "promote",
    "report",
    "score",
    "simulate",
    "spaces",
    "sweep",
    "sweeps",
    "trials",
]

__getattr__ = lazy_exports(
    __name__,
    {
        "Cohort": "data.cohort",
        "metrics": "metrics",
        "models": "models",
        "spaces": "spec.space_files",
        **{name: f"workflows.{name}" for name in ("compare", "detect", "report", "sweep")},
        **dict.fromkeys(["calibrate", "evaluate", "predict"], "workflows.applying"),
        **dict.fromkeys(["promote", "sweeps", "trials"], "workflows.listings"),
        **dict.fromkeys(["inspect", "load", "score", "simulate"], "workflows.tables"),
    },
)
