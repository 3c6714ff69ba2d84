"""One sweep's ledger: a parent run, and a child run for each trial."""

import json
import logging
import math
import textwrap
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from mlflow.entities import Metric, Param, Run, RunTag

from cadsearch.data.roles import Roles
from cadsearch.evaluation.records import Member, Outlook, SweepFacts, Trial, ranked
from cadsearch.evaluation.results import SweepResult
from cadsearch.legacy import records as legacy
from cadsearch.metrics.threshold import CLEARS_NOBODY
from cadsearch.spec.objective import metric_name
from cadsearch.tracking import tags
from cadsearch.tracking.lease import Lease
from cadsearch.tracking.outages import try_once, with_retries
from cadsearch.tracking.store import Store, Writer, ignoring, retried
from cadsearch.version import FORMAT_VERSION, require_readable

log = logging.getLogger(__name__)

RANK = "rank"
IN_MODEL = "weight_in_model"
SEARCH_FIGURE = "search_figure"
UTILISATION = "worker_utilisation"

_LONGEST_TAG = 5000
_STATUS = {"finished": "FINISHED", "pruned": "KILLED", "failed": "FAILED"}


def facts_in(run: Run) -> SweepFacts:
    return SweepFacts(**legacy.sweep_facts(json.loads(tags.joined(tags.FACTS, run.data.tags))))


class Ledger:
    """A sweep's record in MLflow, from which it resumes."""

    def __init__(self, store: Store, run: Run) -> None:
        self.format = int(run.data.tags[tags.FORMAT])
        require_readable(self.format, "This sweep")
        self.store = store
        self.run_id: str = run.info.run_id
        self.experiment_id: str = run.info.experiment_id
        self.status: str = run.info.status
        self.started = run.info.start_time / 1000
        self.facts = facts_in(run)
        self.lease = Lease(store, self.run_id, self.facts.name)
        self.ended = (run.info.end_time or run.info.start_time) / 1000
        self.model_uri: str | None = run.data.tags.get(tags.MODEL_URI)
        outlook = run.data.tags.get(tags.OUTLOOK)
        self.outlook = Outlook.model_validate_json(outlook) if outlook else None
        self.metrics: dict[str, float] = dict(run.data.metrics)
        self.trial_runs: dict[int, str] = {}
        self.open_runs: dict[int, str] = {}  # of trials that have curves, and have not ended
        self._latest: Trial | None = None  # after an error, its run may be missing or half written
        self._may_have_twins = False

    @retried
    def trials(self, *, mend: bool = False) -> list[Trial]:
        """The recorded trials, by number. ``mend`` completes any run that a kill half wrote."""
        trials: dict[int, Trial] = {}
        deleted = set()
        recorded = (run for run in self.children(deleted_too=mend) if tags.NUMBER in run.data.tags)
        for run in sorted(recorded, key=_is_half_written):
            trial = Trial.model_validate_json(tags.joined(tags.TRIAL, run.data.tags))
            if run.info.lifecycle_stage == "deleted":
                deleted.add(trial.number)
            elif trial.number not in trials:
                trials[trial.number] = trial
                self.trial_runs[trial.number] = run.info.run_id
                if mend and _is_half_written(run):
                    self._complete(self.store.client, run.info.run_id, trial)
            elif mend and _is_half_written(run):
                self.discard(run)
        if lost := sorted(deleted - trials.keys()):
            listed = textwrap.shorten(", ".join(map(str, lost)), 60, placeholder=" ...")
            log.warning(f"These trials were deleted in MLflow, so they will run again: {listed}")
        return [trials[number] for number in sorted(trials)]

    def record(self, *trials: Trial) -> None:
        """Record the trials, each in place of any earlier run of it."""
        run_ids = self.store.write_each(self.experiment_id, self._write, trials)
        self.trial_runs.update(zip((trial.number for trial in trials), run_ids, strict=True))

    @contextmanager
    def running(self) -> Iterator[None]:
        client = self.store.client
        uri = self.store.uri
        try:
            with_retries(uri, lambda: client.update_run(self.run_id, status="RUNNING"))
            yield
            if self._may_have_twins:
                self.trials(mend=True)
            with_retries(uri, lambda: client.set_terminated(self.run_id))
        except BaseException as error:
            status = "KILLED" if isinstance(error, KeyboardInterrupt) else "FAILED"
            if not self.lease.is_lost:
                try_once(uri, lambda: client.set_terminated(self.run_id, status))
            raise

    @retried
    def log_metrics(self, metrics: Mapping[str, float]) -> None:
        now = int(1000 * time.time())
        changed = [
            Metric(name, value, now, 0)
            for name, value in metrics.items()
            if self.metrics.get(name) != value
        ]
        if changed:
            self.store.client.log_batch(self.run_id, changed)
        self.metrics |= metrics

    @retried
    def set_model(self, result: SweepResult, roles: Roles) -> None:
        """Name the sweep's model, in one write with the facts of the call that gave it."""
        client = self.store.client
        facts = result.facts.model_copy(update={"versions": self.facts.versions})
        before = client.get_run(self.run_id).data.tags
        written = {name: "" for name in before if name.startswith(f"{tags.HIDDEN}{tags.FACTS}.")}
        written |= tags.spread(tags.FACTS, facts.model_dump_json())
        written |= {tags.FORMAT: str(FORMAT_VERSION), tags.MODEL_URI: result.model_uri}
        written["model"] = result.model_uri
        if result.ensemble or "ensemble" in before:
            written["ensemble"] = described(result.ensemble)
        if result.outlook:
            written[tags.OUTLOOK] = result.outlook.model_dump_json()
        if not written.items() <= before.items():
            client.log_dict(self.run_id, roles.without_levels().as_dict(), "roles.json")
            client.log_text(self.run_id, f"{facts.call.command}\n", "command.txt")
            client.log_batch(self.run_id, tags=[RunTag(*each) for each in written.items()])
        self.log_metrics(_headline(result))
        self.model_uri = result.model_uri
        self.facts = facts
        self.outlook = result.outlook or self.outlook

    def show_standings(self, trials: Sequence[Trial], members: Mapping[int, float]) -> None:
        """Give each finished trial its rank, and the model's members their weight."""
        ranks = {trial.number: place for place, trial in enumerate(ranked(trials), 1)}
        now = int(1000 * time.time())

        def show(writer: Writer, run: Run) -> None:
            number = int(run.data.tags.get(tags.NUMBER, -1))
            standing = {RANK: ranks.get(number, 0), IN_MODEL: round(members.get(number, 0), 2)}
            if number in ranks and not standing.items() <= run.data.metrics.items():
                metrics = [Metric(name, value, now, 0) for name, value in standing.items()]
                writer.log_batch(run.info.run_id, metrics)

        finished = with_retries(self.store.uri, lambda: self.children({"state": "finished"}))
        self.store.write_each(self.experiment_id, show, finished)

    @retried
    def has_ended(self, trial: int) -> bool:
        return bool(self.children({tags.NUMBER: str(int(trial))}))

    def children(self, having: Mapping[str, str] = {}, *, deleted_too: bool = False) -> list[Run]:
        wanted = {tags.PARENT: self.run_id, **having}
        return self.store.runs(wanted, self.experiment_id, deleted_too=deleted_too)

    def discard(self, twin: Run) -> None:
        """Delete the second run of a trial that was written twice.

        A stalled server may still obey a request that timed out, and that was sent again.
        """
        self.store.client.set_terminated(twin.info.run_id, "KILLED")
        with ignoring("PERMISSION_DENIED"):
            self.store.client.delete_run(twin.info.run_id)

    def _write(self, writer: Writer, trial: Trial) -> str:
        """Write a trial as a child run, and return the run's id.

        The whole record arrives in one write, with the run unless that is open already. The rest is
        for MLflow's UI.
        """
        self.lease.require_held()
        self._retire(trial.number)
        number = {tags.NUMBER: str(trial.number)}
        is_repeat = self._latest is trial
        self._latest = trial
        self._may_have_twins |= is_repeat
        description = "\n\n".join(filter(None, [trial.error, *trial.notes]))
        record = {
            tags.PARENT: self.run_id,
            **number,
            "state": trial.state,
            "host": trial.host,
            **({"notes": description[:_LONGEST_TAG]} if description else {}),
            **tags.spread(tags.TRIAL, trial.model_dump_json()),
        }
        if run_id := self.open_runs.get(trial.number):
            writer.log_batch(run_id, tags=[RunTag(*each) for each in record.items()])
        else:
            earlier = self.children(number) if is_repeat else []
            run = next(iter(earlier), None) or writer.create_run(
                self.experiment_id, int(1000 * trial.started), record, f"trial {trial.number}"
            )
            run_id = run.info.run_id
        self._complete(writer, run_id, trial)
        return run_id

    @retried
    def _retire(self, trial: int) -> None:
        """Set aside the run of a trial that has run again. Members of a team may not delete it."""
        if earlier := self.trial_runs.get(trial):
            with ignoring("RESOURCE_DOES_NOT_EXIST"):
                self.store.client.delete_tag(earlier, tags.NUMBER)
            self.store.client.set_tag(earlier, "state", "retried")
            del self.trial_runs[trial]

    def _complete(self, writer: Writer, run_id: str, trial: Trial) -> None:
        ended = int(1000 * trial.ended)
        objective = metric_name(self.facts.specification.objective)
        metrics = [
            Metric(name, value, ended, step) for name, value, step in _metrics(trial, objective)
        ]
        metrics += [
            Metric(logarithm_of(path), math.log10(value), ended, 0)
            for path, value in trial.params.items()
            if self.facts.is_logarithmic(path) and isinstance(value, int | float) and value > 0
        ]
        writer.log_batch(run_id, metrics, as_params(trial.params))
        writer.set_terminated(run_id, _STATUS[trial.state], ended)


def _headline(result: SweepResult) -> dict[str, float]:
    threshold = result.threshold
    figures = {
        SEARCH_FIGURE: result.search_value,
        "best_trial": result.best.number,
        "holdout_osps": result.holdout.osps,
        "holdout_auc": result.holdout.auc,
        "holdout_specificity": result.outcome.specificity or 0.0,
        "sensitivity_bound": threshold.sensitivity_bound,
    }
    if threshold.value != CLEARS_NOBODY:
        figures["threshold"] = threshold.value
    return figures


def logarithm_of(path: str) -> str:
    """The metric that stands for a parameter in a chart, since MLflow's axes are all linear."""
    return f"log10 {path}"


def _is_half_written(run: Run) -> bool:
    return run.info.status == "RUNNING"


def described(members: Sequence[Member]) -> str:
    return "; ".join(f"{each.weight:.3f} × trial {each.trial} ({each.family})" for each in members)[
        :_LONGEST_TAG
    ]


def as_params(values: Mapping[str, Any]) -> list[Param]:
    return [
        Param(name, value if isinstance(value, str) else json.dumps(value))
        for name, value in values.items()
    ]


def _metrics(trial: Trial, objective: str) -> list[tuple[str, float, int]]:
    means = {name: trial.mean(name) for name in trial.folds} | {objective: trial.value}
    spent = {"seconds": trial.seconds} | {str(name): x for name, x in trial.costs.items()}
    if trial.epochs:
        spent["epochs"] = trial.epochs
    return [
        *((name, amount, 0) for name, amount in spent.items()),
        *((trial.name_of_mean(name), mean, 0) for name, mean in means.items() if mean is not None),
        *(
            (f"fold_{name}", value, fold)
            for name in dict.fromkeys([objective, "osps", "auc"])
            for fold, value in enumerate(trial.folds.get(name, []))
        ),
    ]
