"""How every contestant's patient scores are judged. cadsearch's own metrics have no part in it."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.stats import rankdata
from sklearn.metrics import roc_auc_score, roc_curve


def figures(labels: ArrayLike, scores: ArrayLike) -> dict[str, float]:
    """Patient AUC, specificity at 95% sensitivity, and OSPS, which is specificity at 100%.

    A score that is not finite clears nobody, so it ranks highest.
    """
    scores = np.asarray(scores, float)
    ranks = rankdata(np.where(np.isfinite(scores), scores, np.inf))
    false_alarms, sensitivities, _ = roc_curve(labels, ranks, drop_intermediate=False)
    return {
        "auc": float(roc_auc_score(labels, ranks)),
        "specificity": float(1 - false_alarms[sensitivities >= 0.95].min()),
        "osps": float(1 - false_alarms[sensitivities == 1].min()),
    }
