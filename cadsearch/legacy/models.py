"""Screeners of formats 1 to 3, read as today's objects.

Format 1 stored one learner, with each feature's mean and deviation. Format 2 added preprocessors,
ensembles and the guard. Both held their patients' fingerprints. Format 3 lacks only the table of
roles. What a folder holds decides how it is read, because scrubbing one raises its format's number.
"""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Final

import numpy as np

from cadsearch.arrays import Floats, load_arrays, unboxed
from cadsearch.data.cohort import PIXELS
from cadsearch.data.images import ImageFormat
from cadsearch.data.people import FingerprintIndex
from cadsearch.data.roles import Roles
from cadsearch.data.rows import Scaler
from cadsearch.metrics.ranking import UNSCORABLE
from cadsearch.metrics.threshold import ROUNDING_MARGIN
from cadsearch.screening.file_guard import FileGuard
from cadsearch.screening.guard import FILE_GUARD_FILE, PATIENT_FILE, Guard, optional_guards
from cadsearch.screening.patient_guard import PatientGuard
from cadsearch.screening.pipeline import Model, OuterModels, Pipeline, load_learner, load_model
from cadsearch.screening.preprocessor import Preprocessor
from cadsearch.screening.ranges import rounded

POSITIVES_FILE: Final = "positives.npz"
# For the training patients and the threshold's: the key in a model's description, and the name
# under which formats 1 and 2 held the fingerprints themselves.
SIDES: Final = {"trained_on": "training_rows", "threshold_set_on": "threshold_rows"}

_DEVIATIONS: Final = 10.0  # from the mean, where nothing else is known of a feature
_UNRECORDED: Final[dict[str, Any]] = {
    "provenance": {},
    "calibration": None,
    **dict.fromkeys(SIDES, ""),
}
# Without values to try in place of a doubtful one, a model stops the patient.
_NO_ALTERNATIVES: Final[dict[str, Any]] = {
    "usual_columns": np.empty(0, np.intp),
    "usual_values": np.empty(0),
    "can_score_at_worst": False,
}
# Format 2 stored neither share. That of unfamiliar patients was seldom above this one.
_NO_SHARES: Final[dict[str, Any]] = {"shares_lacking": np.array(np.nan), "share_unfamiliar": 0.05}


def is_earlier(description: dict[str, Any]) -> bool:
    """Whether a screener's description is of formats 1 to 3."""
    return "roles" not in description


def is_of_first_releases(description: dict[str, Any]) -> bool:
    """Whether release 0.1 or 0.2 wrote the model, whatever has been done to it since."""
    return bool(description["cadsearch_version"].startswith(("0.1.", "0.2.")))


def completed(description: dict[str, Any], scaler: Scaler) -> dict[str, Any]:
    """The description with the keys of today's, the roles among them."""
    return {**_UNRECORDED, **description, "roles": _roles(description, scaler).as_dict()}


def _roles(description: dict[str, Any], scaler: Scaler) -> Roles:
    keys = ("feature_names", "categorical", "missing_values")
    roles = Roles.of_features(*(description.get(key, ()) for key in keys))
    # Only a column of 0 and 1 has this variance. One that too few patients had is not used at all.
    is_flag = ~(np.abs(scaler.deviation**2 - scaler.mean * (1 - scaler.mean)) > 1e-3)
    features = (
        column.measuring(abs(scaler.mean[n]), is_flag=bool(is_flag[n]))
        for n, column in enumerate(roles.columns)
    )
    roles = replace(roles, columns=tuple(features), is_literal=True)
    if images := description.get("images"):
        roles = replace(roles, images=ImageFormat(**{**images, "shape": tuple(images["shape"])}))
    roles = roles.with_visit(description.get("visit_column", ""))
    return roles.with_group(description["threshold"].get("column", ""))


@dataclass(frozen=True, eq=False)
class RankingCrossFitted(OuterModels):
    """A nested model of format 2. A patient's score is the share of positives who score no higher.

    Attributes:
        positives: For each model, the sorted scores of the positives that it held out.
    """

    positives: tuple[Floats, ...]

    def combined(self, by_model: list[Floats]) -> Floats:
        counts = [
            # With a margin, so that rounding elsewhere cannot drop a patient below their equal.
            np.searchsorted(positives, scores + ROUNDING_MARGIN * np.maximum(np.abs(scores), 1))
            for positives, scores in zip(self.positives, by_model, strict=True)
        ]
        shares = np.sum(counts, axis=0) / sum(map(len, self.positives))
        return np.where(np.isfinite(by_model).all(axis=0), shares, UNSCORABLE)

    def save(self, folder: Path) -> dict[str, Any]:
        raise AssertionError("Patients' scores are never stored.")


def for_a_new_threshold(model: Model) -> Model:
    """The model without any positives' scores, which only its old threshold needs."""
    if isinstance(model, RankingCrossFitted):
        return OuterModels(model.models, model.scales)
    return model


def model_in(folder: Path, description: dict[str, Any], scaler: Scaler) -> Model:
    if "model" not in description:  # format 1 had one learner, and only numbers
        params, learner = load_learner(folder)
        if description["view"] == PIXELS:
            return Pipeline(params, Preprocessor.of_pixels(scaler), learner)
        return Pipeline(params, Preprocessor.of_numbers(scaler), learner)
    model = load_model(folder, description["model"])
    if isinstance(model, OuterModels) and (folder / POSITIVES_FILE).exists():
        return RankingCrossFitted(model.models, model.scales, positives_in(folder / POSITIVES_FILE))
    return model


def positives_in(file: Path) -> tuple[Floats, ...]:
    """For each outer fold of a nested model of format 2, the scores of its positives."""
    stored = _arrays(file)
    return tuple(stored[f"arr_{n}"] for n in range(len(stored)))


def guard_in(folder: Path, description: dict[str, Any], scaler: Scaler) -> Guard:
    if not description.get("has_guard"):
        patient = _patient_guard_of_moments(scaler, are_pixels=description["view"] == PIXELS)
        return Guard(patient, _file_guard_of_moments(scaler))
    file = FileGuard(**_NO_SHARES | _arrays(folder / FILE_GUARD_FILE))
    return Guard(patient_guard_in(folder), file, **optional_guards(folder))


def patient_guard_in(folder: Path) -> PatientGuard:
    return PatientGuard(**_NO_ALTERNATIVES | _arrays(folder / PATIENT_FILE))


def _patient_guard_of_moments(scaler: Scaler, *, are_pixels: bool) -> PatientGuard:
    """The most that means and deviations can say of one patient's rows."""
    mean = scaler.mean
    deviation = scaler.deviation
    spread = np.where(deviation > 0, deviation, abs(mean))
    room = np.inf if are_pixels else _DEVIATIONS * spread
    # A measurement that lies well above 0 is never near it, unless it is a flag.
    is_flag = np.isclose(deviation**2, mean * (1 - mean), rtol=0.01)
    is_positive = (mean > 3 * deviation) & ~is_flag & (not are_pixels)
    low = np.where(is_positive, np.fmax(mean - room, mean / 10), mean - room)
    high = mean + room
    nowhere = np.zeros(len(mean), bool)
    return PatientGuard(
        low=rounded(low, high - low, np.floor),
        high=rounded(high, high - low, np.ceil),
        units=np.sqrt(np.hypot(mean, deviation)),
        size_range=np.array([np.finfo(np.float32).tiny, np.inf]),  # only a row of zeros is wrong
        level_columns=np.empty(0, np.intp),
        level_codes=np.empty(0),
        is_graded=nowhere,
        is_used=~nowhere,
        may_lack=nowhere,
        most_gaps=0,
        fewest_rows=0,
        **_NO_ALTERNATIVES,
    )


def _file_guard_of_moments(scaler: Scaler) -> FileGuard:
    """The most that means and deviations can say of a file: the size of what lies away from 0."""
    size = np.where(np.abs(scaler.mean) > 2 * scaler.deviation, np.abs(scaler.mean), np.nan)
    return FileGuard(
        magnitudes=size + np.outer([-1, 1], scaler.deviation),
        extremes=size + np.outer([-2, 2], scaler.deviation),
        usual_rows=0,
        share_short=1,
        **_NO_SHARES,
    )


def embedded_index(screener_folder: Path, name: str) -> FingerprintIndex | None:
    """The fingerprints that a model of format 1 or 2 holds in its own files."""
    no_hashes = np.empty(0, np.uint64)
    no_extremes = np.empty((0, 0), np.float32)  # so rounded copies are not known
    arrays = _arrays(screener_folder / "screener.npz")
    if name in arrays:
        return FingerprintIndex(arrays[name], no_hashes, no_hashes, 0.0, no_extremes, no_extremes)
    if not (file := screener_folder / f"{name}.npz").exists():
        return None
    arrays = _arrays(file)
    return FingerprintIndex(
        rows=arrays["rows"],
        patients=arrays["patients"],
        telling=arrays["telling"],
        chance=float(arrays["chances"][:1].sum()),
        measurements=no_extremes,
        exact=no_extremes,
    )


def _arrays(file: Path) -> dict[str, Any]:
    return {name: unboxed(array) for name, array in load_arrays(file).items()}
