"""Fitting, saving and loading each of a user's own learners once, before any trial runs."""

import logging
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from cadsearch.arrays import Floats, Mask
from cadsearch.errors import InputError
from cadsearch.evaluation.brief import Brief
from cadsearch.evaluation.cross_validation import Validator, describe_error
from cadsearch.evaluation.folds import Fold, SearchData
from cadsearch.models.base import NothingToLearn
from cadsearch.models.external.blame import in_full
from cadsearch.models.external.learner import KEEPS_ROWS
from cadsearch.models.external.storage import holdings
from cadsearch.models.external.trust import trusting
from cadsearch.screening.chain import Chain
from cadsearch.screening.rows import Rows
from cadsearch.search.executor import Executor
from cadsearch.spec.domains import Params
from cadsearch.spec.space import Alternative, Space

log = logging.getLogger(__name__)

_ROWS_OF_EACH_CLASS = 2500
_ROUNDING = 1e-3  # of the scores' spread


def rehearse(space: Space, brief: Brief, executor: Executor) -> list[str]:
    """Warnings about the models. A learner is refused if none of its samples can be used."""
    tasks = [partial(_rehearse, _configurations(space, each)) for each in space.own_learners]
    results = executor.carry_out(brief, tasks, 0) if tasks else []
    return list(dict.fromkeys(warning for warnings in results for warning in warnings))


def _configurations(space: Space, learner: Alternative) -> list[Params]:
    [usual, *_] = replace(space, steps={**space.steps, "learner": (learner,)}).defaults()
    return [
        {**usual, **{learner.path(name): value for name, value in sample.items()}}
        for sample in learner.samples()
    ]


def _rehearse(configurations: list[Params], validator: Validator) -> list[str]:
    errors = []
    for params in configurations:
        try:
            return _tried(params, validator)
        except NothingToLearn:  # which says nothing about the learner
            return []
        except Exception as error:
            errors.append(error)
    name, first = configurations[0]["learner.name"], errors[0]
    # A comparison stores why a method was left out, so only the log may quote the rows.
    if (whole := in_full(first)) != (cut := describe_error(first)):
        log.warning(whole)
    raise InputError(f"{name} failed before the search. {cut}") from first


def _tried(params: Params, validator: Validator) -> list[str]:
    name, data = params["learner.name"], validator.brief.data
    fold = _small_fold(data)
    chain, rows = validator.fit(params, fold), data.rows.of_patients(fold.validates)
    scores = chain.score(rows).candidates
    with TemporaryDirectory() as scratch, trusting():
        loaded = Chain.load(Path(scratch), chain.save(Path(scratch)))
        held = holdings(Path(scratch))
    if not _are_alike(loaded.score(rows).candidates, scores):
        raise InputError(
            "It scores differently once it has been saved and loaded. Switch off anything random "
            "in scoring, such as dropout, and keep all that it learns on the model itself."
        )
    warnings = []
    if held.keeps_rows:
        warnings.append(KEEPS_ROWS.replace("This model", str(name)))
    if _depends_on_the_batch(chain, rows, scores):
        warnings.append(
            f"{name} scores a patient differently in other company, so its threshold's promise "
            "will not hold. Scale by what fit saw, and put a torch model in eval mode."
        )
    if held.code:
        warnings.append(f"The model of {name} will hold code, so using it will need --trust.")
    return warnings


def _depends_on_the_batch(chain: Chain, rows: Rows, scores: Floats) -> bool:
    half = np.isin(np.arange(rows.count), np.unique(rows.patients)[::2])
    apart = chain.score(rows.of_patients(half)).candidates
    return not _are_alike(apart, scores[half[rows.patients]])


def _are_alike(these: Floats, those: Floats) -> bool:
    finite = those[np.isfinite(those)]
    return np.allclose(these, those, atol=_ROUNDING * np.ptp(finite) if len(finite) else 0)


def _small_fold(data: SearchData) -> Fold:
    def thinned(chosen: Mask) -> Mask:
        kept, sizes = np.zeros_like(chosen), data.rows.per_patient()
        for label in np.unique(data.patient_labels):
            alike = chosen & (data.patient_labels == label)
            kept |= alike & (np.cumsum(sizes * alike) - sizes < _ROWS_OF_EACH_CLASS)
        return kept

    fold = data.folds[0]
    return replace(fold, trains=thinned(fold.trains), validates=thinned(fold.validates))
