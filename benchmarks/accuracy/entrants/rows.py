"""A cohort as a learner of rows sees it."""

from dataclasses import dataclass

import numpy as np
import pandas as pd


@dataclass(frozen=True)
class Rows:
    features: pd.DataFrame
    patients: pd.Series

    def by_patient(self, scores: np.ndarray) -> pd.Series:
        return pd.Series(scores, self.patients).groupby(level=0).max()


def divide(frame: pd.DataFrame) -> tuple[Rows, pd.Series, Rows]:
    """The training rows, their labels, and the test rows. A patient's label goes to each row."""
    label = "label" if "label" in frame else "patient_label"
    features = frame.drop(columns=["patient_id", "split", label])
    trains, patients = frame["split"] == "train", frame["patient_id"]
    for name in features.select_dtypes(exclude="number"):
        levels = features.loc[trains, name].dropna().unique()
        known = features[name].where(features[name].isin(levels))
        features[name] = pd.Categorical(known, sorted(levels))
    train, test = (Rows(features[side], patients[side]) for side in (trains, ~trains))
    return train, frame.loc[trains, label], test


def summarised(frame: pd.DataFrame) -> pd.DataFrame:
    """One row for each patient: the minimum, mean and maximum of each number and of each level."""
    label = "label" if "label" in frame else "patient_label"
    features = pd.get_dummies(frame.drop(columns=["patient_id", "split", label]), dtype=float)
    summary = features.groupby(frame["patient_id"]).agg(["min", "mean", "max"])
    summary.columns = [f"f{number}" for number in range(summary.shape[1])]
    return summary.join(frame.groupby("patient_id")[["split", label]].max()).reset_index()
