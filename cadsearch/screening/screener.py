"""The model that is registered: preprocessing, ranker and threshold, as arrays and JSON."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from cadsearch.arrays import Floats, Mask
from cadsearch.data.cohort import PIXELS, Cohort, fingerprint_rows
from cadsearch.errors import InputError
from cadsearch.metrics.scores import UNSCORABLE, patient_scores
from cadsearch.metrics.threshold import Threshold
from cadsearch.models.ranker import Ranker
from cadsearch.screening.scaling import Scaler
from cadsearch.version import FORMAT_VERSION, __version__, require_readable

Fingerprints = NDArray[np.uint64]

_MOST_PATIENTS_SHARING_A_ROW = 3  # a commoner row, such as all zeros, identifies nobody


@dataclass(frozen=True, eq=False)
class Scorer:
    """A fitted ranker, with what it needs to read a cohort.

    Attributes:
        scaler: The training rows' statistics. Pixels are used as they are.
        training_rows: Fingerprints that recognise the training patients without their ids.
    """

    view: str
    feature_names: tuple[str, ...]
    scaler: Scaler
    ranker: Ranker
    training_rows: Fingerprints
    simulated: bool

    def candidate_scores(self, cohort: Cohort) -> Floats:
        """Nothing is imputed here: a guess could clear a sick patient."""
        rows = self.rows_of(cohort)
        if self.view != PIXELS:
            rows = self.scaler.standardise(rows.copy())
        return self.ranker.score_complete_rows(rows)

    def rows_of(self, cohort: Cohort) -> NDArray[np.float32]:
        rows, width = cohort.views.get(self.view), len(self.scaler.mean)
        if rows is None or rows.shape[1] != width:
            found = 0 if rows is None else rows.shape[1]
            raise InputError(
                f"The model takes {width} {self.view} per candidate, and {cohort.name} has {found}."
            )
        return rows

    def recognises(self, cohort: Cohort, known_rows: Fingerprints) -> Mask:
        """The patients who have one of the known rows."""
        is_known = np.isin(fingerprint_rows(self.rows_of(cohort)), known_rows)
        return patients_with(cohort, is_known)


@dataclass(frozen=True, eq=False)
class Screener:
    """Decides, for each patient, between ``review`` and ``clear``.

    Attributes:
        threshold_rows: Fingerprints of the patients on whom the threshold was set.
    """

    scorer: Scorer
    threshold: Threshold
    threshold_rows: Fingerprints

    def decide(self, cohort: Cohort) -> pd.DataFrame:
        """One row per patient, in the order of the source."""
        candidates = self.scorer.candidate_scores(cohort)
        scores = patient_scores(candidates, cohort.candidate_patients, len(cohort.patients))
        is_incomplete = np.sum(~np.isfinite(self.scorer.rows_of(cohort)), axis=1) > 0
        reasons = {
            "no candidate": ~patients_with(cohort, np.ones(len(candidates), bool)),
            "missing or non-finite value": patients_with(cohort, is_incomplete),
            "non-finite score": scores == UNSCORABLE,
            "score at or above the threshold": scores >= self.threshold.value,
        }
        is_clear = scores < self.threshold.value
        decisions = {
            "patient_id": cohort.patient_ids,
            "score": scores,
            "decision": np.where(is_clear, "clear", "review"),
            "reason": np.select([*reasons.values()], [*reasons], "score below the threshold"),
        }
        first_rows = cohort.candidates.groupby("patient")["row"].min().reindex(range(len(scores)))
        order = np.argsort(first_rows.to_numpy(float), kind="stable")
        return pd.DataFrame(decisions).iloc[order].reset_index(drop=True)

    def save(self, folder: Path) -> None:
        scorer = self.scorer
        description = {
            "format_version": FORMAT_VERSION,
            "cadsearch_version": __version__,
            "view": scorer.view,
            "feature_names": scorer.feature_names,
            "simulated": scorer.simulated,
            "threshold": asdict(self.threshold),
        }
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "screener.json").write_text(json.dumps(description, indent=2))
        np.savez(
            folder / "screener.npz",
            mean=scorer.scaler.mean,
            deviation=scorer.scaler.deviation,
            training_rows=scorer.training_rows,
            threshold_rows=self.threshold_rows,
        )
        scorer.ranker.save(folder)

    @classmethod
    def load(cls, folder: Path) -> Self:
        description = json.loads((folder / "screener.json").read_text())
        require_readable(description["format_version"], "This model")
        with np.load(folder / "screener.npz", allow_pickle=False) as arrays:
            scorer = Scorer(
                description["view"],
                tuple(description["feature_names"]),
                Scaler(arrays["mean"], arrays["deviation"]),
                Ranker.load(folder),
                arrays["training_rows"],
                description["simulated"],
            )
            return cls(scorer, Threshold(**description["threshold"]), arrays["threshold_rows"])


def identifying_rows(cohort: Cohort, view: str) -> Fingerprints:
    """Sorted, so that they show neither the patients' order nor which rows belong together."""
    rows = cohort.views[view]
    owners = pd.DataFrame({"row": fingerprint_rows(rows), "patient": cohort.candidate_patients})
    sharing = owners[~np.isnan(rows).all(axis=1)].groupby("row")["patient"].nunique()
    return sharing.index[sharing <= _MOST_PATIENTS_SHARING_A_ROW].to_numpy(np.uint64)


def patients_with(cohort: Cohort, candidates: Mask) -> Mask:
    return np.bincount(cohort.candidate_patients[candidates], minlength=len(cohort.patients)) > 0
