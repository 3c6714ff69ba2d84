"""Classifiers that a test can watch, stall or kill, without changing the sweep's specification."""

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


class Logged(RidgeClassifier):
    """Logs each fit in the folder ORDERS, and stalls in the one whose number a file there names."""

    def fit(self, X, y):
        orders = Path(os.environ["ORDERS"])
        with (orders / "fits").open("a") as log:
            print(os.getpid(), self.alpha, X.sum(), X[0, 0], len(X), file=log)
        fits = len((orders / "fits").read_text().splitlines())
        while (orders / f"stall {fits}").exists():
            (orders / f"stalled {os.getpid()}").touch()
            time.sleep(0.1)
        time.sleep(0.2)
        return super().fit(X, y)
