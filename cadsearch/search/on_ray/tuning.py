"""Ray Tune, driven by the dispatcher through Tune's own extension points."""

import gc
import signal
import tempfile
import uuid
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, ClassVar

from ray import tune
from ray.tune.experiment import Trial as TuneTrial
from ray.tune.schedulers import FIFOScheduler
from ray.tune.search import Searcher

from cadsearch.environment import environment, silenced
from cadsearch.errors import CadsearchError
from cadsearch.search.on_ray.dispatch import Dispatcher
from cadsearch.search.on_ray.internals import remembering_trainables
from cadsearch.search.on_ray.worker import Worker
from cadsearch.signals import handling
from cadsearch.version import __version__

_SETTINGS = {
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",  # the ledger is the only log
    "TUNE_DISABLE_SIGINT_HANDLER": "1",  # it would make an interrupted sweep look complete
    "TUNE_DISABLE_STRICT_METRIC_CHECKING": "1",
    "TUNE_FORCE_TRIAL_CLEANUP_S": "1",  # an unfinished trial is not worth waiting for
    "TUNE_GLOBAL_CHECKPOINT_S": "1000000000",  # sweeps resume from the ledger
    "TUNE_MAX_PENDING_TRIALS_PG": "100000",  # the dispatcher does the limiting
    "TUNE_STATE_REFRESH_PERIOD": "1000000000",  # asking a head that is stopping aborts the process
    "RAY_AIR_NEW_OUTPUT": "0",  # the new output prints even when told to be silent
    "RAY_CHDIR_TO_TRIAL_DIR": "0",
}


@dataclass
class _Session:
    dispatcher: Dispatcher
    worker_config: dict[str, Any]
    stop_cause: BaseException | None = None
    is_in_hook: bool = False

    @contextmanager
    def hook(self) -> Iterator[None]:
        """Tune would take our errors for the trial's, so they wait until it has cleaned up."""
        self.is_in_hook = True
        try:
            yield
        except (Exception, KeyboardInterrupt) as cause:
            self.stop_cause = self.stop_cause or cause
        finally:
            self.is_in_hook = False

    def interrupt(self, *_: object) -> None:
        if self.is_in_hook or self.stop_cause:
            raise KeyboardInterrupt
        self.stop_cause = KeyboardInterrupt()


class _Hook:
    """Tune copies and pickles its hooks, so they hold a key to the session instead of itself."""

    sessions: ClassVar[dict[str, _Session]] = {}

    def __init__(self, key: str) -> None:
        super().__init__()
        self._key = key

    @property
    def session(self) -> _Session:
        return self.sessions[self._key]


class _Proposals(_Hook, Searcher):
    def suggest(self, trial_id: str) -> dict[str, Any] | None:
        session, job = self.session, None
        with session.hook():
            job = session.dispatcher.next_job(trial_id)
        if job:
            return {**session.worker_config, "assignment": job.assignment}
        return Searcher.FINISHED if session.stop_cause else None  # type: ignore[return-value]

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        """Results arrive through the stopper, and errors through the callback."""

    def get_state(self) -> dict[str, Any]:
        return {}

    def save(self, checkpoint_path: str) -> None:
        """Nothing to save: the ledger holds it all."""


class _Results(_Hook, tune.Stopper):
    def __call__(self, trial_id: str, result: dict[str, Any]) -> bool:
        """Returns whether this Tune trial is over."""
        with self.session.hook():
            if result["version"] != __version__:
                raise CadsearchError(
                    f"The node {result['host']} has cadsearch {result['version']}, and this one "
                    f"has {__version__}. Install one version everywhere, then run this again."
                )
            if "ending" not in result:
                return self.session.dispatcher.on_waiting(trial_id)
            self.session.dispatcher.on_result(trial_id, result["ending"])
        return True

    def stop_all(self) -> bool:
        session = self.session
        with session.hook():
            session.dispatcher.tick()
        return session.stop_cause is not None or session.dispatcher.is_done


class _Losses(_Hook, tune.Callback):
    def on_trial_error(self, iteration: int, trials: Any, trial: TuneTrial, **info: Any) -> None:
        if self.session.stop_cause:
            return  # the signal that stops the sweep may have reached its workers too
        with self.session.hook():
            last_lines = str(trial.get_error()).strip().splitlines()[-1:]
            self.session.dispatcher.on_worker_lost(trial.trial_id, "".join(last_lines))


class _NewestFirst(FIFOScheduler):
    """Tune gives a worker that has come free to the trial chosen here. The oldest pending trial,
    its default, is one whose own worker is starting: it would cancel that worker, every time,
    and short trials would all run on one."""

    def choose_trial_to_run(self, tune_controller: Any) -> TuneTrial | None:
        newest = tune_controller.get_trials()[-1:]
        return newest[0] if newest and newest[0].status == TuneTrial.PENDING else None


def run_tuner(
    dispatcher: Dispatcher, worker_config: dict[str, Any], resources: dict[str, float]
) -> None:
    """Returns when the dispatcher is done, and raises whatever stopped it early."""
    key = uuid.uuid4().hex
    session = _Hook.sessions[key] = _Session(dispatcher, worker_config)
    try:
        with (
            tempfile.TemporaryDirectory(prefix="cadsearch-", ignore_cleanup_errors=True) as storage,
            environment(_SETTINGS),
            _old_objects_frozen(),
            remembering_trainables(),
            silenced("ray", "ray.tune", "ray.train", "ray.air", "ray.data"),
            warnings.catch_warnings(action="ignore"),
            handling(session.interrupt, signal.SIGINT, signal.SIGTERM),
        ):
            _tuner(key, storage, resources).fit()
    finally:
        del _Hook.sessions[key]
    if session.stop_cause:
        raise session.stop_cause


@contextmanager
def _old_objects_frozen() -> Iterator[None]:
    """Recording trials sets off garbage collections, which would walk every imported library."""
    gc.freeze()
    try:
        yield
    finally:
        gc.unfreeze()


def _tuner(key: str, storage: str, resources: dict[str, float]) -> tune.Tuner:
    return tune.Tuner(
        tune.with_resources(Worker, resources),
        tune_config=tune.TuneConfig(
            search_alg=_Proposals(key),
            scheduler=_NewestFirst(),
            num_samples=-1,
            reuse_actors=True,
            trial_dirname_creator=_short_name,
        ),
        run_config=tune.RunConfig(
            name=key,
            storage_path=storage,
            stop=_Results(key),
            callbacks=[_Losses(key)],
            checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
            verbose=0,
        ),
    )


def _short_name(trial: TuneTrial) -> str:
    return trial.trial_id
