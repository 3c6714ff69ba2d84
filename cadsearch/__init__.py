"""Hyperparameter search for computer-aided diagnosis.

The public interface is the names below, ``cadsearch.metrics`` and ``cadsearch.models``.
"""

from cadsearch.errors import CadsearchError, InputError
from cadsearch.lazy import lazy_exports
from cadsearch.version import __version__

_MODULE_OF = {
    "calibrate": "workflows.calibrate",
    "compare": "workflows.compare",
    "delete": "workflows.delete",
    "detect": "workflows.detect",
    "embed": "workflows.embed",
    "evaluate": "workflows.evaluate",
    "export": "workflows.export",
    "inspect": "workflows.cohorts",
    "load": "workflows.cohorts",
    "logs": "workflows.sweeps",
    "predict": "workflows.predict",
    "promote": "workflows.promote",
    "report": "workflows.report",
    "score": "workflows.score",
    "scores": "workflows.scores",
    "scrub": "workflows.scrub",
    "simulate": "workflows.cohorts",
    "spaces": "workflows.spaces",
    "stop": "workflows.sweeps",
    "sweep": "workflows.sweep",
    "sweeps": "workflows.sweeps",
    "trials": "workflows.sweeps",
    "validate": "workflows.validate",
    "Calibration": "workflows.results",
    "Cohort": "data.cohort",
    "Comparison": "evaluation.records",
    "Deletion": "workflows.delete",
    "Detection": "workflows.detect",
    "Embedding": "workflows.embed",
    "Evaluation": "evaluation.records",
    "Inspection": "workflows.results",
    "Scoring": "workflows.results",
    "Scrubbing": "workflows.scrub",
    "SweepListing": "workflows.results",
    "SweepResult": "workflows.results",
    "Trial": "evaluation.records",
    "Validation": "evaluation.records",
    "metrics": "metrics",
    "models": "models",
}

__all__ = ["CadsearchError", "InputError", "__version__"]
__all__ += _MODULE_OF
__getattr__, __dir__ = lazy_exports(__name__, _MODULE_OF)
