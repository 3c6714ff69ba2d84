"""Pure functions of labels and scores. The names below are public.

Labels are 0/1, -1/+1 or booleans. A higher score is more suspicious. A score that is not
finite could not clear anyone, so it ranks above all others.
"""

from cadsearch.metrics.ranking import auc, gmean, osps, partial_auc
from cadsearch.metrics.threshold import Threshold, place_threshold, positives_needed

__all__ = [
    "Threshold",
    "auc",
    "gmean",
    "osps",
    "partial_auc",
    "place_threshold",
    "positives_needed",
]
