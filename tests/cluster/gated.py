"""A user's own learner, whose fits a test can hold up on the host where they run."""

import os
import time
from pathlib import Path

from sklearn.linear_model import LogisticRegression


class Gated(LogisticRegression):
    def fit(self, X, y, sample_weight=None):
        home = Path.home()
        is_worker = "RAY_RAYLET_PID" in os.environ  # the driver fits once too, before the search
        while is_worker and (home / "gate").exists():
            (home / "at-gate").touch()
            time.sleep(0.1)
        return super().fit(X, y, sample_weight)
