"""A sweep and its registered model, as a scikit-learn classifier. Pickles name this module."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.validation import (
    check_array,
    check_consistent_length,
    check_is_fitted,
    column_or_1d,
    validate_data,
)

from cadsearch.api.cautions import cautions, warn
from cadsearch.api.searching import sweep
from cadsearch.api.stored_model import opened
from cadsearch.api.wording import naming_keywords
from cadsearch.arrays import Floats
from cadsearch.data.column_names import name_key, names_a_person
from cadsearch.data.layout import TableLayout
from cadsearch.data.roles import LABEL, PATIENT_ID, RESERVED_NAMES
from cadsearch.errors import InputError
from cadsearch.evaluation.results import SweepResult
from cadsearch.imaging.cohorts import read_for
from cadsearch.model_folder import SCREENER_FOLDER
from cadsearch.screening.screener import Screener, decide
from cadsearch.screening.stops import REVIEW
from cadsearch.screening.storage import load_screener
from cadsearch.screening.thresholds import cuts_for
from cadsearch.spec.arguments import Arguments
from cadsearch.spec.methods import HISTORY
from cadsearch.spec.options import ImageOptions, StoreOptions, TrustOptions
from cadsearch.spec.space_files import Source, load_space
from cadsearch.sweeping.publishing import unpublished
from cadsearch.tracking.store import sqlite_uri

_VISIT = "row_in_group"
_RESERVED = {name_key(name) for name in (*RESERVED_NAMES, _VISIT)}
_ROW_BY_ROW = TableLayout(patient_column="none", visit_column="none")

_LEAST_MARGIN = np.finfo(float).tiny
_MOST_MARGIN = 1e6  # stands for infinity, which scikit-learn's metrics refuse


class ScreeningClassifier(ClassifierMixin, BaseEstimator):
    """A scikit-learn classifier that clears a row (0) or has it reviewed (1).

    ``fit`` runs ``sweep`` in this process, and the other methods use the model that it registers.
    Each parameter is the keyword of ``sweep`` by that name, and is None where that has its default.

    Args:
        sensitivity: The promise. At 0.95 it needs 59 sick patients.
        tracking_uri: A store to keep the sweep and its model in. Without one nothing is kept, and
            ``MLFLOW_TRACKING_URI`` is ignored.
        trust: Load a model that holds your own learner's code from that store.

    Attributes:
        result_: The ``SweepResult``, without patients' ids. Its ``model_uri`` names a model only
            if there is a ``tracking_uri``.
        classes_: 0 and 1, in the type of ``y``.
    """

    def __init__(
        self,
        space: Source = "screen",
        *,
        sensitivity: float = 0.95,
        confidence: float | None = None,
        promise_by: str | None = None,
        trials: int | None = None,
        objective: str | None = None,
        holdout: float | None = None,
        folds: int | None = None,
        seed: int | None = None,
        accept: str | Sequence[str] | None = None,
        ignore: str | Sequence[str] | None = None,
        categorical: str | Sequence[str] | None = None,
        missing_values: str | Sequence[str] | None = None,
        tracking_uri: str | None = None,
        model_name: str | None = None,
        trust: bool = False,
    ) -> None:
        self.space = space
        self.sensitivity = sensitivity
        self.confidence = confidence
        self.promise_by = promise_by
        self.trials = trials
        self.objective = objective
        self.holdout = holdout
        self.folds = folds
        self.seed = seed
        self.accept = accept
        self.ignore = ignore
        self.categorical = categorical
        self.missing_values = missing_values
        self.tracking_uri = tracking_uri
        self.model_name = model_name
        self.trust = trust

    @naming_keywords()
    def fit(self, X: Any, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Search the space, and set the threshold.

        Args:
            X: An array or a DataFrame of features, which may have text categories and gaps.
            y: 1 for sick and 0 for healthy, or True and False.
            groups: Each row's patient. A patient's rows stay in one fold, as their visits in the
                order of ``X``, and each is judged alone. The promise is about the first of them
                that is sick, so a patient counts once.
        """
        for name in ("result_", "_screener"):  # a fit that fails must not leave the last one's
            self.__dict__.pop(name, None)
        table = self._features(X, reset=True)
        labels = _labels(y)
        check_consistent_length(table, labels, groups)
        table[LABEL] = labels.astype(int)
        given = self.get_params(deep=False)
        keywords = {name: value for name, value in given.items() if value is not None}
        if groups is None:
            _require_one_row_each(X)
            keywords["patient_column"] = "none"
        else:
            table[PATIENT_ID] = pd.Series(groups).array
            table[_VISIT] = table.groupby(PATIENT_ID, observed=True).cumcount() + 1
            keywords |= {"visit_column": _VISIT, "set": _without_history(self.space)}

        trust = keywords.pop("trust") or not self.tracking_uri
        with _store(self.tracking_uri) as uri:
            result = sweep(data=table, in_process=True, **keywords | {"tracking_uri": uri})
            arguments = Arguments({"tracking_uri": uri, "trust": trust}, StoreOptions, TrustOptions)
            with opened(result.model_uri, arguments) as model:
                self._screener = model.screener(arguments)
                self._files = _files_in(model.files / SCREENER_FOLDER)
        self.classes_ = np.unique(labels)
        self.result_ = _without_ids(result)
        return self

    def predict(self, X: Any) -> np.ndarray:
        """1 for each row that goes to review, and 0 for each that is cleared.

        If ``X`` looks like another population, no row is cleared, and a warning says why.
        """
        is_reviewed = self._decisions(X)["decision"] == REVIEW
        return self.classes_[is_reviewed.to_numpy(int)]

    def decision_function(self, X: Any) -> Floats:
        """Each row's score less its threshold. It is positive exactly where ``predict`` gives 1.

        A row that cannot be judged gets a million. In another population all are moved above 0,
        and keep their order.
        """
        return self._decisions(X)["margin"].to_numpy(copy=True)

    def predict_proba(self, X: Any) -> Floats:
        """Each row's probabilities of being healthy and of being sick.

        Review begins at the threshold, which is usually far below a half. A row that cannot be
        judged, or is of another population, has no probability. It gets 1, since any cut-off would
        clear a NaN.
        """
        risks = self._decisions(X)["probability"].fillna(1.0).to_numpy()
        return np.column_stack([1 - risks, risks])

    @naming_keywords()
    def _decisions(self, X: Any) -> pd.DataFrame:
        """What ``cadsearch.predict`` gives for each row, in the order of ``X``, and its margin."""
        check_is_fitted(self, "result_")
        screener = self._screener
        table = self._features(X, reset=False)
        cohort = read_for(screener.roles, table, _ROW_BY_ROW, ImageOptions(), need_labels=False)
        screening = screener.screen(cohort)
        warn(cautions(screener, cohort, screening))
        decisions = decide(cohort, screening, screener.threshold)

        margins = screening.patients - cuts_for(screener.threshold, cohort, screening)
        margins = margins.clip(-_MOST_MARGIN, _MOST_MARGIN)
        if screening.other_population:
            margins = np.logaddexp(0, margins)
        is_reviewed = decisions["decision"] == REVIEW
        decisions["margin"] = np.where(is_reviewed, np.fmax(margins, _LEAST_MARGIN), margins)
        return decisions.sort_values(PATIENT_ID, key=lambda row_numbers: row_numbers.astype(int))

    def _features(self, X: Any, *, reset: bool) -> pd.DataFrame:
        """A new table of ``X``, with the columns' names that it had in ``fit``, and no index."""
        cells = X
        if not isinstance(X, pd.DataFrame):
            cells = check_array(X, dtype=None, ensure_all_finite=False, estimator=self)
        validate_data(self, X, reset=reset, skip_check_array=True)
        names = getattr(self, "feature_names_in_", [f"x{n}" for n in range(self.n_features_in_)])
        for name in names:
            if name_key(name) in _RESERVED:
                raise InputError(
                    f"X has a column {name!r}, and cadsearch gives that name a role. Drop it, or "
                    "rename it if it is a feature. Labels go in y, and patients' ids in groups."
                )
        return pd.DataFrame(cells).set_axis(list(names), axis=1).reset_index(drop=True)

    @cached_property
    def _screener(self) -> Screener:
        """The model of an estimator that was unpickled, by someone who thereby trusts its code."""
        with TemporaryDirectory() as scratch:
            for name, contents in self._files.items():
                file = Path(scratch, name)
                file.parent.mkdir(parents=True, exist_ok=True)
                file.write_bytes(contents)
            return load_screener(Path(scratch), trust=True)

    def __getstate__(self) -> dict[str, Any]:
        """The state, with the model only as its stored files, which later releases can read."""
        state = dict(super().__getstate__())
        state.pop("_screener", None)
        return state

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "result_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        tags.classifier_tags.poor_score = True  # it gives up accuracy for sensitivity
        tags.input_tags.allow_nan = True
        tags.input_tags.string = True
        return tags


def _labels(y: ArrayLike) -> np.ndarray:
    """The labels, if they are 0 and 1. Of any others, scorers take the greater to be sick."""
    labels = column_or_1d(y, warn=True)
    if pd.isna(labels).any():
        raise InputError("y has gaps. Leave out the rows whose label is unknown.")
    if set(pd.unique(labels)) != {0, 1}:
        raise InputError(
            "Only binary classification is supported. y needs both classes, 1 for sick and 0 for "
            "healthy, and no other value. If it is coded otherwise, or continuous, say who is "
            "sick, as in y == 'malignant'."
        )
    return labels.astype(int) if labels.dtype == object else labels


def _require_one_row_each(X: Any) -> None:
    """Refuse an index which shows that patients come back, since each would count several times."""
    if not isinstance(X, pd.DataFrame):
        return
    for level, name in enumerate(X.index.names):
        if names_a_person(str(name)) and X.index.get_level_values(level).has_duplicates:
            raise InputError(
                f"Patients have several rows, by X's index {name!r}. Give it as groups."
            )


def _without_history(space: Source) -> dict[str, str]:
    """The change to a space that keeps it from using earlier visits, which ``predict`` lacks."""
    searched = load_space(space)
    if any(each.method.name == HISTORY for each in searched.alternatives):
        raise InputError(
            f"The context {HISTORY} needs a patient's earlier visits, and predict judges each row "
            "alone. Leave it out, or use cadsearch.sweep with --visit-column."
        )
    return {"context": "none"} if "context" in searched.automatic else {}


@contextmanager
def _store(tracking_uri: str | None) -> Iterator[str]:
    """The URI of the user's store, or else of one that lasts as long as the block."""
    if tracking_uri:
        yield tracking_uri
        return
    with TemporaryDirectory() as scratch, unpublished():
        yield sqlite_uri(Path(scratch, "mlflow.db"))


def _files_in(folder: Path) -> dict[str, bytes]:
    files = filter(Path.is_file, folder.rglob("*"))
    return {file.relative_to(folder).as_posix(): file.read_bytes() for file in files}


def _without_ids(result: SweepResult) -> SweepResult:
    """The result as a pickle may hold it."""
    return result.model_copy(update={"holdout": result.holdout.model_copy(update={"patients": []})})
