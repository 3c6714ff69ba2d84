"""A screener as a folder of JSON and arrays, and its patients' fingerprints, kept in private."""

import json
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from pydantic import TypeAdapter

from cadsearch.arrays import Floats, Mask
from cadsearch.data.cohort import PIXELS, Cohort, identifying_view
from cadsearch.data.column_names import name_key
from cadsearch.data.images import THUMBNAIL_SIDE
from cadsearch.data.people import FingerprintIndex, index_of, recognised
from cadsearch.data.roles import PATIENT_ID, ROI, SPLIT, Roles
from cadsearch.data.rows import Rows, Scaler
from cadsearch.legacy import models as legacy
from cadsearch.metrics.threshold import Threshold
from cadsearch.models.external.trust import Untrusted, trusting
from cadsearch.private_folder import private_file, private_files
from cadsearch.screening.guard import Guard
from cadsearch.screening.pipeline import Model, Scale, load_model
from cadsearch.screening.ranges import rounded
from cadsearch.screening.screener import Screener, index_key
from cadsearch.version import FORMAT_VERSION, __version__, require_readable

if TYPE_CHECKING:  # it loads scikit-learn, which a built-in learner scores without
    from cadsearch.models.external.stored_estimator import ModelContents


def save_screener(screener: Screener, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    description = {
        "format_version": FORMAT_VERSION,
        "cadsearch_version": __version__,
        "view": screener.view,
        "roles": screener.roles.as_dict(),
        "provenance": dict(screener.provenance),
        "simulated": screener.simulated,
        "threshold": asdict(screener.threshold),
        "calibration": screener.calibration and asdict(screener.calibration),
        "trained_on": screener.trained_on,
        "threshold_set_on": screener.threshold_set_on,
        "model": screener.model.save(folder),
    }
    (folder / "screener.json").write_text(json.dumps(description, indent=2))
    np.savez(
        folder / "screener.npz", mean=screener.scaler.mean, deviation=screener.scaler.deviation
    )
    screener.guard.save(folder)


def load_screener(folder: Path, *, trust: bool = False) -> Screener:
    """Load a screener from its folder.

    A model that holds code is refused without ``trust``, or its environment variable.
    """
    stored = _ScreenerFolder(folder)
    try:
        with trusting(trust):
            model = stored.model()
    except Untrusted as refusal:  # by the first member that holds any
        from cadsearch.models.external.stored_estimator import contents

        raise Untrusted(contents(folder).code, refusal.packages) from None
    description = stored.description
    calibration = description["calibration"]
    return Screener(
        view=description["view"],
        roles=stored.roles,
        model=model,
        scaler=stored.scaler,
        guard=stored.guard(),
        simulated=description["simulated"],
        provenance=tuple(description["provenance"].items()),
        threshold=TypeAdapter(Threshold).validate_python(description["threshold"]),
        calibration=Scale(**calibration) if calibration else None,
        trained_on=description["trained_on"],
        threshold_set_on=description["threshold_set_on"],
    )


class _ScreenerFolder:
    """The parts of a stored screener, of whichever format. Only ``model`` can run a user's code."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.description = description_in(folder)
        with np.load(folder / "screener.npz", allow_pickle=False) as arrays:
            self.scaler = Scaler(arrays["mean"], arrays["deviation"])
        self._is_earlier = legacy.is_earlier(self.description)
        if self._is_earlier:
            self.description = legacy.completed(self.description, self.scaler)
        self.roles = Roles.from_dict(self.description["roles"])

    def model(self) -> Model:
        if self._is_earlier:
            return legacy.model_in(self._folder, self.description, self.scaler)
        return load_model(self._folder, self.description["model"])

    def guard(self) -> Guard:
        if self._is_earlier:
            return legacy.guard_in(self._folder, self.description, self.scaler)
        return Guard.load(self._folder)

    def index(self, side: str, workspace: Path) -> FingerprintIndex | None:
        """The fingerprints of those it was ``trained_on``, or its ``threshold_set_on``."""
        if self._is_earlier and (index := legacy.embedded_index(self._folder, legacy.SIDES[side])):
            return index
        key = self.description[side]
        files = private_files(workspace, _file_name(key)) if key else []
        return FingerprintIndex.load(files[0]) if files else None


def description_in(folder: Path) -> dict[str, Any]:
    """What a screener's JSON file says, unless it is of a later format."""
    description: dict[str, Any] = json.loads((folder / "screener.json").read_text())
    require_readable(description["format_version"], "This model")
    return description


@dataclass(frozen=True, eq=False)
class ModelSummary:
    """What a model card says about a saved model, read without loading its learners."""

    reads_pixels: bool
    roles: Roles
    means: Floats
    guard: Guard
    learners: list[str]
    contents: "ModelContents"
    simulated: bool
    provenance: dict[str, str]
    is_from_earlier_release: bool

    @classmethod
    def read(cls, folder: Path) -> Self:
        from cadsearch.models.external.stored_estimator import contents, own_files

        stored = _ScreenerFolder(folder)
        description = stored.description
        steps = [json.loads(file.read_text()) for file in own_files(folder, "params.json")]
        return cls(
            reads_pixels=description["view"] == PIXELS,
            roles=stored.roles,
            means=stored.scaler.mean,
            guard=stored.guard(),
            learners=list(dict.fromkeys(params["learner.name"] for params in steps)),
            contents=contents(folder),
            simulated=description["simulated"],
            provenance=description["provenance"],
            is_from_earlier_release=legacy.is_of_first_releases(description),
        )

    def invented_row(self) -> dict[str, Any]:
        """An example row that is no patient's: each number is a rounded mean.

        A category is left empty, since the model may not store its levels' text.
        """
        values = rounded(self.means, np.zeros_like(self.means))
        values = np.where(self.guard.patient.is_graded, np.rint(values), values)
        numbers = [None if np.isnan(value) else float(f"{value:.6g}") for value in values]
        row: dict[str, Any] = {PATIENT_ID: "example"}
        for column in filter(None, [self.roles.visit, self.roles.group]):
            row[column] = "test" if name_key(column) == SPLIT else "0"
        if self.reads_pixels:
            return row | {ROI: numbers}
        row.update(zip(self.roles.names, numbers, strict=True))
        images = self.roles.images
        if images and images.column:
            row[images.column] = "example.png"
        elif images:
            row[ROI] = np.linspace(0, 1, np.prod(images.shape or 0)).round(2).tolist()
        return row | dict.fromkeys(self.roles.categorical)


@dataclass(frozen=True, eq=False)
class KnownPatients:
    """The fingerprints of a stored model's patients. Each is None if it is not at hand.

    Attributes:
        names: The model's features, of which a model of pixels has none.
        width: The number of its features or pixels.
    """

    view: str
    names: tuple[str, ...]
    width: int
    training: FingerprintIndex | None
    threshold: FingerprintIndex | None

    @classmethod
    def of(cls, screener_folder: Path, workspace: Path) -> Self:
        """Read them for a stored screener. No learner is loaded, so none of a user's code runs."""
        stored = _ScreenerFolder(screener_folder)
        width = len(stored.scaler.mean)
        if images := stored.roles.images:
            width = THUMBNAIL_SIDE**2 if images.column else int(np.prod(images.shape or 0))
        return cls(
            view=identifying_view(stored.description["view"]),
            names=stored.roles.names,
            width=width,
            training=stored.index("trained_on", workspace),
            threshold=stored.index("threshold_set_on", workspace),
        )

    def among(self, cohort: Cohort, *indexes: FingerprintIndex | None) -> Mask:
        """The cohort's patients who are in any of these indexes."""
        rows = self.rows_of(cohort)
        if rows is None:
            return np.zeros(len(cohort.patients), bool)
        return recognised(rows, *filter(None, indexes))

    def rows_of(self, cohort: Cohort) -> Rows | None:
        """The cohort's rows in the model's own columns, or None if it lacks any of them."""
        if self.view not in cohort.views:
            return None
        rows = Rows.of(cohort, self.view)
        if self.view == PIXELS:
            return rows if rows.values.shape[1] == self.width else None
        places = {name_key(name): place for place, name in enumerate(cohort.feature_names)}
        if not all(name_key(name) in places for name in self.names):
            return None
        own = [places[name_key(name)] for name in self.names]
        return replace(
            rows,
            values=rows.values[:, own],
            is_categorical=rows.is_categorical[own],
            is_embedding=rows.is_embedding[own],
        )


def remember(folder: Path, cohort: Cohort, view: str) -> None:
    """Keep a cohort's fingerprints in a part of the private folder, unless they are there."""
    key = index_key(cohort, view)
    if not (folder / _file_name(key)).exists():
        keep_index(folder, key, index_of(cohort, identifying_view(view)))


def keep_index(folder: Path, key: str, index: FingerprintIndex) -> None:
    with private_file(folder / _file_name(key)) as draft:
        index.save(draft)


def _file_name(key: str) -> str:
    return f"patients-{key}.npz"
