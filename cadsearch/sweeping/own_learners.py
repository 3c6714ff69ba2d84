"""Loading a space's own learners, and checking them before the search and before registering."""

import logging
import re
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from cadsearch.arrays import NEGATIVE, POSITIVE, Floats, Mask
from cadsearch.caveats import Caveat, caveat, distinct
from cadsearch.data.audit import STORED_ROWS
from cadsearch.data.rows import Rows
from cadsearch.errors import CadsearchError, InputError, listed
from cadsearch.evaluation.cross_validation import Trainer, describe_error
from cadsearch.evaluation.folds import Fold, SearchData
from cadsearch.evaluation.jobs import WorkerContext
from cadsearch.models.external.factory import LearnerFactory
from cadsearch.models.external.kept_rows import is_text
from cadsearch.models.external.learner import OwnLearner
from cadsearch.models.external.stored_estimator import contents
from cadsearch.models.external.trust import trusting
from cadsearch.models.external.user_errors import OwnCodeError, in_full
from cadsearch.models.training_set import NothingToLearn, TrainingSet
from cadsearch.screening.fresh_process import KEEP_IT_WHOLE, NotWhole, are_alike, require_whole
from cadsearch.screening.pipeline import Model, Pipeline
from cadsearch.search.executor import Executor
from cadsearch.spec.domains import Params
from cadsearch.spec.space import Alternative, Space

log = logging.getLogger(__name__)

_ROWS_OF_EACH_CLASS = 2500
_ROWS_FOR_A_NETWORK = 53
_ROWS_SCORED_AGAIN = 25  # of each class
_SECONDS_TO_START = 60
# An id that could hardly be anything else in code: not a short or round number, nor a plain word.
_DISTINCTIVE_ID = re.compile(r"(?=.*\d)(?=.*[^\d.]).{4,}|\d{6,}(?<!000)")
_LINTERS_CODES = re.compile(r"noqa.*")
_ABOUT_NAMES = re.compile(r"(?i)(feature|column).name")
_SOMETHING_IS_MISSING = re.compile(
    r"(?i)no such file|cannot open|can't open|not found|no module|does not exist"
)


def factories_of(space: Space) -> dict[str, LearnerFactory]:
    factories: dict[str, LearnerFactory] = {}
    for learner in space.own_learners:
        name = learner.method.name
        factory = factories.get(name) or LearnerFactory.of(name, learner.method.origin)
        factories[name] = _examined(factory, learner)
        _require_weights(space, factories[name])
    return factories


def _examined(factory: LearnerFactory, learner: Alternative) -> LearnerFactory:
    errors = []
    for parameters in learner.samples():
        try:
            return factory.examined(parameters)
        except InputError:
            raise
        except Exception as error:
            errors.append(error)
    raise InputError(f"{factory.name} cannot be built. {in_full(errors[0])}") from errors[0]


def _require_weights(space: Space, factory: LearnerFactory) -> None:
    for strategy in space.steps.get("strategy", ()):
        if strategy.method.needs_weights and not factory.abilities.weights:
            raise InputError(
                f"{strategy.method.name} works through costs alone, and {factory.name} cannot be "
                "given any, because its fit has no sample_weight. Use the strategy sil, suspicion "
                "or none, or a model that takes weights."
            )


def require_no_ids(factories: Iterable[LearnerFactory], patients: Iterable[str]) -> None:
    """Refuse a project's file that holds a patient's id, since it would go into the model."""
    ids = set(filter(_DISTINCTIVE_ID.fullmatch, patients))
    for project in filter(None, (factory.project for factory in factories)):
        for name, content in project.files.items():
            if not is_text(content):  # large weights would hold any short word by chance
                continue
            text = _LINTERS_CODES.sub("", content.decode(errors="replace"))
            if ids & {*re.findall(r"[\w-]+", text), *re.findall(r"[^\W_]+", text)}:
                raise InputError(
                    f"{name} holds a patient's id, and would go to MLflow and into every export "
                    "with the model. Move the ids to a file that is not part of your code, or add "
                    f"--accept {STORED_ROWS}."
                )


def dry_run(
    space: Space, context: WorkerContext, executor: Executor, trial_timeout: float | None
) -> list[Caveat]:
    """Fit, save and load each learner once, and refuse one if none of its samples can be used."""
    work = {
        f"the check of {learner.method.name} ({place})": partial(
            _dry_run, _configurations(space, learner)
        )
        for place, learner in enumerate(space.own_learners, start=1)
    }
    caveats = []
    outcomes = executor.map(context, work, _time_limit(trial_timeout))
    for learner, outcome in zip(space.own_learners, outcomes, strict=True):
        if isinstance(outcome, _Failure):
            raise InputError(f"{learner.method.name} failed before the search. {outcome.told()}")
        caveats += outcome
    return distinct(caveats)


def require_whole_model(
    model: Model,
    context: WorkerContext,
    executor: Executor,
    search_began: float,
    trial_timeout: float | None,
) -> None:
    """Refuse a model with a user's code, unless a fresh process gives some patients its scores."""
    work = {"the check of the model": partial(_checked_again, model, search_began)}
    [failure] = executor.map(context, work, _time_limit(trial_timeout, len(model.pipelines())))
    if failure:
        raise CadsearchError(f"The model is not registered. {failure.told()}")


def _time_limit(trial_timeout: float | None, models: int = 1) -> float | None:
    """The seconds that a check may take: two trials' for each model, and the fresh process's."""
    return trial_timeout and 2 * trial_timeout * models + _SECONDS_TO_START


@dataclass(frozen=True)
class _Failure:
    """An error in two forms. A comparison stores why it left a method out, so one quotes no row."""

    in_full: str
    for_the_record: str
    advice: str = ""

    def told(self) -> str:
        """Log the whole error, and return what may be stored."""
        if self.in_full != self.for_the_record:
            log.warning(self.in_full)
        return self.for_the_record + self.advice


def _advice(error: Exception, columns: Sequence[str]) -> str:
    """The likely remedy for an error of the user's program, which does not know it itself."""
    odd = [repr(name) for name in columns if re.search(r'[][{}<>:,"]', name)]
    if odd and _ABOUT_NAMES.search(in_full(error)):
        return f" Rename the columns {listed(odd)}."
    if _SOMETHING_IS_MISSING.search(in_full(error)) and not isinstance(error, NotWhole):
        return f" A model has its code, and no other file of yours. {KEEP_IT_WHOLE}"
    return ""


def _configurations(space: Space, learner: Alternative) -> list[Params]:
    [usual, *_] = replace(space, steps={**space.steps, "learner": (learner,)}).defaults()
    return [
        {**usual, **{learner.path(name): value for name, value in sample.items()}}
        for sample in learner.samples()
    ]


def _checked_again(model: Model, search_began: float, trainer: Trainer) -> _Failure | None:
    context = trainer.context
    rows = context.data.rows.of_patients(_small_fold(context.data, _ROWS_SCORED_AGAIN).validates)
    try:
        scores = model.score(rows).candidates
        require_whole(model, rows, scores, fit_began=search_began, away_from=_origins(context))
    except CadsearchError as error:
        return _Failure(in_full(error), describe_error(error))
    return None


def _origins(context: WorkerContext) -> list[Path]:
    projects = filter(None, (factory.project for factory in context.factories.values()))
    return [folder for project in projects for folder in project.origins]


def _dry_run(configurations: list[Params], trainer: Trainer) -> list[Caveat] | _Failure:
    errors = []
    context = trainer.context
    has_epochs = context.factories[str(configurations[0]["learner.name"])].abilities.epochs
    is_network = has_epochs or context.data.rows.images is not None
    # A network gets more rows only if it fails on few, which may not fill one of its batches.
    sizes = [_ROWS_FOR_A_NETWORK, _ROWS_OF_EACH_CLASS] if is_network else [_ROWS_OF_EACH_CLASS]
    for params, size in product(configurations, sizes):
        try:
            return _tried(params, trainer, _small_fold(context.data, size))
        except NothingToLearn:  # which says nothing about the learner
            return []
        except Exception as error:
            errors.append(error)
    usual = errors[len(sizes) - 1]  # of the first configuration, on the most rows
    return _Failure(in_full(usual), describe_error(usual), _advice(usual, context.data.rows.names))


def _tried(params: Params, trainer: Trainer, fold: Fold) -> list[Caveat]:
    name = params["learner.name"]
    data = trainer.context.data
    began = time.time()
    pipeline = trainer.fit(params, fold, most_epochs=1)
    rows = data.rows.of_patients(fold.validates)
    scores = pipeline.score(rows).candidates
    if pipeline.encode(rows).is_scorable.any() and not np.isfinite(scores).any():
        raise InputError("It scored nobody: every score is missing or infinite.")
    with TemporaryDirectory() as scratch, trusting():
        loaded = Pipeline.load(Path(scratch), pipeline.save(Path(scratch)))
        held = contents(Path(scratch))
    if not are_alike(loaded.score(rows).candidates, scores):
        raise InputError(
            "It scores differently once it has been saved and loaded. Switch off anything random "
            "in scoring, such as dropout, and keep all that it learns on the model itself."
        )
    unfitted, training = trainer.unfitted(params, fold)
    assert isinstance(unfitted.learner, OwnLearner)
    if unfitted.learner.needs_weights:
        unfitted.learner.require_use_of_costs(training)
    is_batch_dependent = _depends_on_the_batch(pipeline, rows, scores)
    if held.code:
        _fit_on_opposite_labels(unfitted.learner, training)
        require_whole(loaded, rows, scores, fit_began=began, away_from=_origins(trainer.context))
    found = {
        "stored-rows": held.keeps_rows,
        "batch-dependence": is_batch_dependent,
        "stored-code": held.code,
    }
    return [caveat(kind, learner=str(name)) for kind, is_found in found.items() if is_found]


def _fit_on_opposite_labels(learner: OwnLearner, training: TrainingSet) -> None:
    """Fit once more, so that any file that all its fits share no longer suits the first fit."""
    known = training.labelled()
    opposite = np.where(known.is_positive, NEGATIVE, POSITIVE).astype(np.int8)
    with suppress(OwnCodeError):  # it need not cope with such labels
        learner.fit_briefly(replace(known, labels=opposite))


def _depends_on_the_batch(pipeline: Pipeline, rows: Rows, scores: Floats) -> bool:
    half = np.isin(rows.visits.persons, np.unique(rows.by_person.patients)[::2])
    apart = pipeline.score(rows.of_patients(half)).candidates
    return not are_alike(apart, scores[half[rows.patients]])


def _small_fold(data: SearchData, rows_of_each_class: int) -> Fold:
    def thinned(chosen: Mask) -> Mask:
        kept = np.zeros_like(chosen)
        sizes = data.rows.per_patient()
        for label in np.unique(data.patient_labels):
            alike = chosen & (data.patient_labels == label)
            kept |= alike & (np.cumsum(sizes * alike) - sizes < rows_of_each_class)
        return kept

    fold = data.folds[0]
    return replace(fold, trains=thinned(fold.trains), validates=thinned(fold.validates))
