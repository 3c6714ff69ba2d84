"""Making a user's estimator and calling it, by scikit-learn's conventions."""

import inspect
import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags

from cadsearch.arrays import Floats, Indices
from cadsearch.errors import InputError, suggestion
from cadsearch.models.base import USUAL_EPOCHS
from cadsearch.models.curves import MOST_CURVES
from cadsearch.spec.domains import as_written
from cadsearch.spec.methods import Abilities


def is_estimator(thing: Any) -> bool:
    """Whether it is an estimator, rather than a class or a function that makes one."""
    return can_fit(thing) and not isinstance(thing, type)


def can_fit(thing: Any) -> bool:
    return hasattr(thing, "fit") or trains_by_epochs(thing)


def trains_by_epochs(thing: Any) -> bool:
    return hasattr(thing, "fit_epoch")


def scorer_of(estimator: Any) -> Any:
    """Its ``decision_function``, or else its ``predict_proba``, or else None."""
    margin = getattr(estimator, "decision_function", None)
    return margin or getattr(estimator, "predict_proba", None)


def takes(method: Callable[..., Any], argument: str) -> bool:
    return argument in inspect.signature(method).parameters


def keyword_for(estimator: Any, argument: str) -> str | None:
    """The keyword by which that argument reaches its fit, or that of a Pipeline's last step."""
    if isinstance(estimator, Pipeline):
        step, last = estimator.steps[-1]
        inner = keyword_for(last, argument)
        return f"{step}__{inner}" if inner else None
    fit = estimator.fit_epoch if trains_by_epochs(estimator) else estimator.fit
    return argument if takes(fit, argument) else None


def abilities_of(estimator: Any, maker: Any) -> Abilities:
    try:
        # A function may give another kind of model for other parameters.
        takes_gaps = can_fit(maker) and bool(get_tags(estimator).input_tags.allow_nan)
    except AttributeError:  # it has no tags, so gaps are filled in for it
        takes_gaps = False
    return Abilities(
        seeded=True,
        weights=keyword_for(estimator, "sample_weight") is not None,
        gaps=takes_gaps,
        epochs=trains_by_epochs(estimator),
        scale="margin" if hasattr(estimator, "decision_function") else "vote",
    )


def construct(name: str, maker: Any, parameters: Mapping[str, Any], seed: int, device: str) -> Any:
    """A seeded estimator with these parameters, from an estimator, a class or a function.

    The parameters that a class or a function does not take are set on what it gives.
    """
    pending = {key: as_written(value) for key, value in parameters.items()}
    estimator = maker
    accepted: list[str] = []
    if is_estimator(maker):
        estimator = clone(maker, safe=False)
    elif callable(maker):
        accepted, takes_any = _arguments(maker)
        # A scikit-learn class is seeded later, so that a default seed of its own stands.
        offered = {} if hasattr(maker, "set_params") else {"random_state": seed, "device": device}
        given = {key: each for key, each in offered.items() if key in accepted}
        device = pending.get("device", device)
        given |= {key: pending.pop(key) for key in list(pending) if takes_any or key in accepted}
        try:
            inspect.signature(maker).bind(**given)
        except TypeError as error:
            raise InputError(f"{name} cannot be built: {error}. Set that in the space.") from None
        estimator = maker(**given)
    _require_a_classifier(name, estimator)
    _set_parameters(name, estimator, pending, accepted, seed, device)
    return estimator


def _set_parameters(
    name: str, estimator: Any, pending: dict[str, Any], accepted: list[str], seed: int, device: str
) -> None:
    """Set the parameters, with the device and any unset seed of each of the estimator's parts."""
    is_settable = hasattr(estimator, "get_params") and hasattr(estimator, "set_params")
    settable = estimator.get_params() if is_settable else {}
    if trains_by_epochs(estimator):
        for key in {"epochs", "patience"} - settable.keys():  # they only count calls of fit_epoch
            pending.pop(key, None)
    for key in pending.keys() - settable.keys():
        known = [*accepted, *settable]
        advice = suggestion(key, known) if known else "It takes none."
        raise InputError(f"{name} has no parameter {key!r}. {advice}")
    for key, value in settable.items():
        last = key.rpartition("__")[2]
        if last == "device" and (trains_by_epochs(estimator) or device != "cpu"):
            pending.setdefault(key, device)
        elif last == "random_state" and value is None and pending.get(key) is None:
            pending[key] = seed
    if pending:
        estimator.set_params(**pending)


def _arguments(maker: Any) -> tuple[list[str], bool]:
    """The names of the maker's arguments, and whether it accepts any name.

    They include those of the parent classes that get its ``**kwargs``.
    """
    takers = [maker]
    if isinstance(maker, type):
        takers = [ancestor for ancestor in maker.__mro__[:-1] if "__init__" in vars(ancestor)]
    names = []
    for taker in takers:
        arguments = inspect.signature(taker).parameters.values()
        names += [each.name for each in arguments if each.kind != each.VAR_KEYWORD]
        if all(each.kind != each.VAR_KEYWORD for each in arguments):
            return names, False
    return names, bool(takers)


def _require_a_classifier(name: str, estimator: Any) -> None:
    if not is_estimator(estimator):
        raise InputError(
            f"{name} gives a {type(estimator).__name__}, which has no fit or fit_epoch. Name a "
            "classifier, such as sklearn.linear_model.LogisticRegression, or a function that "
            "returns one."
        )
    if not scorer_of(estimator):
        raise InputError(
            f"{name} cannot rank candidates. Give it decision_function or predict_proba."
        )


def epochs_of(estimator: Any, parameters: Mapping[str, Any]) -> int:
    """How often ``fit_epoch`` is called: as the space says, or else as the estimator does."""
    given = parameters.get("epochs", getattr(estimator, "epochs", None))
    epochs = USUAL_EPOCHS if given is None else given
    if type(epochs) is not int or epochs < 1:
        raise InputError(f"epochs must be a whole number of at least 1; got {epochs!r}.")
    return epochs


def figures_of_fit(answer: Any) -> dict[str, float]:
    """The single numbers that ``fit`` returned. It is free to return anything else too."""
    named = answer if isinstance(answer, Mapping) else {"loss": answer}
    numbers = {
        str(name): float(value.item() if hasattr(value, "item") else value)
        for name, value in named.items()
        if hasattr(value, "__float__") and math.prod(getattr(value, "shape", ())) == 1
    }
    return numbers if len(numbers) <= MOST_CURVES else {}


def figures_of_epoch(answer: Any) -> dict[str, float]:
    """The numbers that ``fit_epoch`` returned. A dict of its may hold nothing else."""
    figures = figures_of_fit(answer)
    if isinstance(answer, Mapping) and len(figures) < len(answer):
        raise InputError(f"fit_epoch may return a dict of up to {MOST_CURVES} single numbers.")
    return figures


def scores_of(estimator: Any, rows: Any, groups: Indices) -> Floats:
    """The estimator's scores: its ``decision_function``, or else P(positive) - P(negative)."""
    scorer = scorer_of(estimator)
    answer = scorer(rows, groups=groups.copy()) if takes(scorer, "groups") else scorer(rows)
    if hasattr(answer, "detach"):  # a torch tensor
        answer = answer.detach().cpu()
    scores = np.asarray(answer, np.float64)
    if scores.shape == (len(rows), 2):
        return scores[:, 1] - scores[:, 0]
    if scores.shape not in ((len(rows),), (len(rows), 1)):
        raise InputError(f"The model gave scores of shape {scores.shape} for {len(rows)} rows.")
    return scores.ravel() if hasattr(estimator, "decision_function") else 2 * scores.ravel() - 1
