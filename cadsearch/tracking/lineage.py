"""Where a version came from, and how many models its cohort's hold-outs have scored."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from mlflow.entities import Run
from mlflow.entities.model_registry import ModelVersion

from cadsearch.caveats import Caveat
from cadsearch.errors import InputError
from cadsearch.evaluation.minhash import SplitMinHash
from cadsearch.evaluation.records import READING, Origin, Splits, Training, Trial
from cadsearch.private_folder import private_file, private_files, run_folder, unless_unwritable
from cadsearch.spec.specification import short_hash
from cadsearch.tracking import tags
from cadsearch.tracking.ledger import Ledger, facts_in
from cadsearch.tracking.outages import with_retries
from cadsearch.tracking.registry import Registry, uri_of
from cadsearch.tracking.store import Store, ignoring, retried

_SPLITS = "splits"  # in place of a run's id


@dataclass(frozen=True)
class HoldoutUses:
    """The count of the models that a sweep's hold-out, and its cohort's others, have scored."""

    ledger: Ledger

    @property
    def store(self) -> Store:
        return self.ledger.store

    @retried
    def add(self, trial: Trial, model: int | list[int], minhash: SplitMinHash) -> None:
        """Record a use of the hold-out. Call it before scoring, so that no use goes uncounted.

        ``model`` is the trial's number, or the numbers of all that an ensemble was chosen from.
        """
        facts = self.ledger.facts
        run_id = self.ledger.trial_runs[trial.number]
        scored = f"{facts.specification.hash}/{model}"
        keep_minhash(self.store.workspace, facts.holdout_patients, minhash)
        for tag in (
            (f"{tags.SCORED_MODEL}.{short_hash(scored)}", scored),
            (tags.SCORED_HOLDOUT, facts.holdout_patients),
            (tags.SCORED_SKETCH, minhash.without_patients().model_dump_json()),
            (tags.SCORED_WITH_SKETCH, "true"),
        ):
            self.store.client.set_tag(run_id, *tag)

    @retried
    def counts(self) -> tuple[int, Splits]:
        """The number of models that this very hold-out has scored, and those of all the splits."""
        own = self.ledger.facts.holdout_patients
        minhashes = self._minhashes()
        ours = minhashes[own]
        related = {own} | _of_one_cohort(ours, minhashes)
        # Without patients' hashes, as for a colleague's sweep, the data's name must do.
        is_hashed = {each: any(one.everyone for one in minhashes[each]) for each in [*minhashes]}
        sweeps = self.store.runs({tags.KIND: "sweep"}, self.ledger.experiment_id, deleted_too=True)
        named_so = {facts_in(run).holdout_patients for run in sweeps}
        related |= {each for each in named_so if not (is_hashed[own] and is_hashed.get(each))}
        uses = {each: len(_models(runs)) for each in related if (runs := self._at(each))}
        overlapping = [
            not (ours and minhashes[each])
            or any(one.overlaps(other) for one in ours for other in minhashes[each])
            for each in uses.keys() - {own}
        ]
        return uses.get(own, 0), Splits(
            tried=1 + len(overlapping), overlapping=sum(overlapping), scorings=sum(uses.values())
        )

    @retried
    def rolls(self) -> set[str]:
        """The hashes of ids and labels of the cohorts from which this hold-out was drawn."""
        runs = self._at(self.ledger.facts.holdout_patients)
        stored = filter(None, (run.data.tags.get(tags.SCORED_SKETCH) for run in runs))
        return {SplitMinHash.model_validate_json(each).roll for each in stored}

    def _at(self, holdout: str) -> list[Run]:
        return self.store.runs({tags.SCORED_HOLDOUT: holdout}, deleted_too=True)

    def _minhashes(self) -> defaultdict[str, list[SplitMinHash]]:
        """Those of each hold-out, with patients' hashes where the private folder has them."""
        minhashes = defaultdict(list)
        for run in self.store.runs({tags.SCORED_WITH_SKETCH: "true"}, deleted_too=True):
            minhash = SplitMinHash.model_validate_json(run.data.tags[tags.SCORED_SKETCH])
            holdout = run.data.tags[tags.SCORED_HOLDOUT]
            for file in private_files(self.store.workspace, _file_name(holdout, minhash)):
                minhash = SplitMinHash.model_validate_json(file.read_bytes())
            minhashes[holdout].append(minhash)
        return minhashes


def keep_minhash(workspace: Path, holdout: str, minhash: SplitMinHash) -> None:
    """Keep patients' hashes in the private folder, where they outlast a deleted sweep."""
    file = run_folder(workspace, _SPLITS) / _file_name(holdout, minhash)
    with (
        unless_unwritable("the cohort's other splits will be told by its name alone"),
        private_file(file) as draft,
    ):
        draft.write_text(minhash.model_dump_json())


def _file_name(holdout: str, minhash: SplitMinHash) -> str:
    return f"split-{holdout}-{minhash.roll}-{minhash.digest}.json"


def _of_one_cohort(
    ours: list[SplitMinHash], minhashes: Mapping[str, list[SplitMinHash]]
) -> set[str]:
    """The hold-outs that were drawn from the same cohort as ours.

    A match may go by way of others, since a cohort may change its features, and later its patients.
    """
    found = set[str]()
    reached = list(ours)
    for one in reached:  # grows as it goes
        for holdout in minhashes.keys() - found:
            if any(map(one.is_of_same_cohort, minhashes[holdout])):
                found.add(holdout)
                reached += minhashes[holdout]
    return found


def _models(runs: Iterable[Run]) -> set[str]:
    every_tag = (tag for run in runs for tag in run.data.tags.items())
    return {model for key, model in every_tag if key.startswith(tags.SCORED_MODEL)}


def origin_of(store: Store, version: ModelVersion) -> Origin:
    return Origin(
        name=version.name,
        model_uri=uri_of(version),
        training=with_retries(store.uri, lambda: _training(store, version)),
        calibrated_on=version.tags.get(tags.CALIBRATED_ON),
    )


def caveats_of(store: Store, version: ModelVersion) -> list[Caveat]:
    """The warnings of the sweep that fitted a version, if its record is still there."""
    ledger = with_retries(store.uri, lambda: sweep_of(store, version))
    return ledger.facts.caveats if ledger else []


def sweep_of(store: Store, version: ModelVersion) -> Ledger | None:
    if uri := version.tags.get(tags.CALIBRATED_FROM):
        with suppress(InputError):
            source = Registry(store).resolve(uri)
            # A deleted model's name and numbers can be used again.
            if source.creation_timestamp < version.creation_timestamp:
                return sweep_of(store, source)
        return None
    return sweep_above(store, version.run_id)


def _training(store: Store, version: ModelVersion) -> Training | None:
    if not (ledger := sweep_of(store, version)):
        return None
    facts = ledger.facts
    scorings, splits = HoldoutUses(ledger).counts()
    return Training.extending(
        facts,
        sweep=facts.name,
        counts=facts.counts["search"],
        holdout_scorings=scorings,
        splits=splits,
        reading={name: value for name, value in facts.call.options.items() if name in READING},
    )


def sweep_above(store: Store, run_id: str | None) -> Ledger | None:
    with ignoring("RESOURCE_DOES_NOT_EXIST"):
        while run_id:
            run = store.client.get_run(run_id)
            if run.data.tags.get(tags.KIND) == "sweep":
                return Ledger(store, run)
            run_id = run.data.tags.get(tags.PARENT)
    return None
