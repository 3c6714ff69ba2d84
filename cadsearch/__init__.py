"""Hyperparameter search for computer-aided diagnosis.

The public interface is the names below, ``cadsearch.metrics`` and ``cadsearch.models``.
"""

from cadsearch.errors import CadsearchError, InputError
from cadsearch.lazy import lazy_exports
from cadsearch.version import __version__

_FUNCTIONS = (
    "calibrate",
    "compare",
    "delete",
    "detect",
    "embed",
    "evaluate",
    "export",
    "inspect",
    "load",
    "predict",
    "promote",
    "report",
    "score",
    "scores",
    "simulate",
    "spaces",
    "sweep",
    "sweeps",
    "trials",
    "validate",
)
_MODULE_OF = {
    **{name: f"workflows.{name}" for name in _FUNCTIONS},
    "Calibration": "workflows.results",
    "Cohort": "data.cohort",
    "Comparison": "evaluation.records",
    "Deletion": "workflows.delete",
    "Detection": "workflows.detect",
    "Embedding": "workflows.embed",
    "Evaluation": "workflows.results",
    "Inspection": "workflows.results",
    "Scoring": "workflows.results",
    "SweepListing": "workflows.results",
    "SweepResult": "workflows.results",
    "Trial": "evaluation.records",
    "Validation": "evaluation.validation",
    "metrics": "metrics",
    "models": "models",
}

__all__ = ["CadsearchError", "InputError", "__version__"]
__all__ += _MODULE_OF
__getattr__, __dir__ = lazy_exports(__name__, _MODULE_OF)
