"""A classifier that a test can stall or kill, without changing the sweep's specification."""

import os
import signal
import time
from pathlib import Path

from sklearn.linear_model import RidgeClassifier


class Obedient(RidgeClassifier):
    """Obeys files in the folder ORDERS that are named after its ``alpha``."""

    def fit(self, X, y, sample_weight=None):
        orders = Path(os.environ["ORDERS"])
        if (orders / f"die {self.alpha}").exists():
            os.kill(os.getpid(), signal.SIGKILL)
        while (orders / f"stall {self.alpha}").exists():
            (orders / f"stalled {os.getpid()}").touch()
            time.sleep(0.1)
        return super().fit(X, y, sample_weight)
