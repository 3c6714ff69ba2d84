"""Removing the single patients' scores and hashes that formats 1 and 2 put in a store."""

import json
import math
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np

from cadsearch.arrays import Floats, load_arrays
from cadsearch.errors import InputError
from cadsearch.evaluation.assessment import clearing
from cadsearch.evaluation.counting import Counted
from cadsearch.evaluation.figures import ModelAssessment
from cadsearch.evaluation.minhash import SplitMinHash
from cadsearch.evaluation.results import Comparison, MethodResult, Scrubbing, Site, Study
from cadsearch.legacy.models import (
    POSITIVES_FILE,
    SIDES,
    embedded_index,
    patient_guard_in,
    positives_in,
)
from cadsearch.metrics.aggregates import PATIENTS_IN_A_BAND, rounded_down
from cadsearch.metrics.threshold import CLEARS_NOBODY, Threshold
from cadsearch.model_folder import ASSESSMENT_FILE, SCREENER_FOLDER, read_assessment
from cadsearch.models.external.stored_estimator import contents
from cadsearch.private_folder import run_folder, unless_unwritable
from cadsearch.screening.guard import PATIENT_FILE
from cadsearch.screening.storage import description_in, keep_index
from cadsearch.spec.specification import short_hash
from cadsearch.sweeping.lookup import stored_result
from cadsearch.sweeping.publishing import describe_version, publish_study, publish_sweep
from cadsearch.tracking import internals, tags
from cadsearch.tracking.lineage import keep_minhash
from cadsearch.tracking.pages import RunPage
from cadsearch.tracking.registry import (
    OUTER_SUFFIX,
    ModelVersion,
    Registry,
    uri_of,
)
from cadsearch.tracking.store import Run, Store, every_page, retried
from cadsearch.tracking.study_runs import Studies
from cadsearch.tracking.sweeps import Sweeps
from cadsearch.version import FORMAT_VERSION

_FIRST_CLEAN_FORMAT = 3
_WITHDRAWN = ["This description was withdrawn by `cadsearch scrub`."]

# The log odds to which positives' scores are rounded: those that can decide, and the others.
_FINE_STEP = 0.05
_COARSE_STEP = 0.5


@dataclass(frozen=True)
class StoredFiles:
    """One model among a run's artifacts, with the versions that stand for it, if any is left."""

    run_id: str
    artifacts: str
    path: str
    versions: list[ModelVersion]


@dataclass(frozen=True)
class EarlierRuns:
    """A store's runs and models, deleted ones too, since MLflow keeps their files and tags."""

    store: Store

    @retried
    def models(self) -> list[StoredFiles]:
        client = self.store.client
        versions = every_page(client.search_model_versions)
        # Only a trial that scored a hold-out, or a calibration, has any.
        holders = [
            run.info
            for run in self.store.runs({}, deleted_too=True)
            if tags.SCORED_HOLDOUT in run.data.tags or run.data.tags.get(tags.KIND) == "calibration"
        ]
        return [
            StoredFiles(
                run.run_id,
                run.artifact_uri,
                folder.path,
                [each for each in versions if folder.path == f"models/{each.tags.get(tags.KEY)}"],
            )
            for run in holders
            for folder in client.list_artifacts(run.run_id, "models")
            if not folder.path.endswith(OUTER_SUFFIX)
        ]

    @retried
    def replace_model(self, files: StoredFiles, folder: Path) -> None:
        """Overwrite a model. Its assessment goes last, so a repeat finishes an interrupted one."""
        client = self.store.client
        screener = f"{files.path}/{SCREENER_FOLDER}"
        client.log_artifacts(files.run_id, str(folder / SCREENER_FOLDER), screener)
        for file in client.list_artifacts(files.run_id, screener):
            if not (folder / SCREENER_FOLDER / Path(file.path).name).exists():
                internals.delete_artifacts(files.artifacts, file.path, self.store.uri)
        value = str(read_assessment(folder / ASSESSMENT_FILE).threshold.value)
        for version in files.versions:
            client.set_model_version_tag(version.name, version.version, "threshold", value)
            if version.description:
                RunPage(self.store, files.run_id).describe_version(version, _WITHDRAWN)
        client.log_artifact(files.run_id, str(folder / ASSESSMENT_FILE), files.path)

    @retried
    def disclosing(self) -> list[Run]:
        """The runs with patients' hashes in a tag, or their scores in a report or description."""
        runs = self.store.runs({}, deleted_too=True)
        return [run for run in runs if _minhash_in(run) or _has_earlier_pages(run)]

    @retried
    def withdraw(self, run: Run) -> None:
        run_id = run.info.run_id
        page = RunPage(self.store, run_id)
        with self._writable(run):
            if minhash := _minhash_in(run):
                minhash = minhash.with_digest()
                keep_minhash(self.store.workspace, run.data.tags[tags.SCORED_HOLDOUT], minhash)
                without = minhash.without_patients().model_dump_json()
                self.store.client.set_tag(run_id, tags.SCORED_SKETCH, without)
            if _has_earlier_pages(run):
                page.set_subject("withdrawn")
                page.remove_report()
                page.describe(_WITHDRAWN)
                if run.info.lifecycle_stage == "deleted":  # with a comparison's thresholds
                    internals.delete_artifacts(run.info.artifact_uri, "", self.store.uri)

    @retried
    def mark_scrubbed(self, run: Run) -> None:
        with self._writable(run):
            self.store.client.set_tag(run.info.run_id, tags.SCRUBBED, "true")

    def overwrite_freed_space(self) -> None:
        """Rebuild a SQLite store, whose file would otherwise keep what was deleted."""
        if self.store.database:
            with closing(sqlite3.connect(self.store.database, timeout=30)) as connection:
                connection.execute("VACUUM")

    @contextmanager
    def _writable(self, run: Run) -> Iterator[None]:
        client = self.store.client
        is_deleted = run.info.lifecycle_stage == "deleted"
        if is_deleted:
            client.restore_run(run.info.run_id)
        try:
            yield
        finally:
            if is_deleted:
                client.delete_run(run.info.run_id)


def _minhash_in(run: Run) -> SplitMinHash | None:
    stored = run.data.tags.get(tags.SCORED_SKETCH)
    minhash = SplitMinHash.model_validate_json(stored) if stored else None
    return minhash if minhash and minhash.everyone else None


def _has_earlier_pages(run: Run) -> bool:
    own = run.data.tags
    is_earlier = int(own.get(tags.FORMAT, _FIRST_CLEAN_FORMAT)) < _FIRST_CLEAN_FORMAT
    return is_earlier and own.get(tags.KIND) != "calibration" and tags.SCRUBBED not in own


def holds_patients(model: Path) -> bool:
    """Whether a model's folder still has patients' scores or hashes in it."""
    has_hashes = any(embedded_index(model / SCREENER_FOLDER, name) for name in SIDES.values())
    return has_hashes or "positive_scores" in _stored_curves(model)


def scrub_model(model: Path, private: Path) -> None:
    """Rewrite a model's folder in place. It then clears no patient whom it did not clear before.

    None of the model's code is run.

    Args:
        private: The part of the private folder to which the patients' fingerprints move.
    """
    screener = model / SCREENER_FOLDER
    curves = _stored_curves(model)
    description = description_in(screener) | _moved_fingerprints(screener, private)
    assessment = read_assessment(model / ASSESSMENT_FILE)
    if "positive_scores" in curves:
        positives = np.array(curves["positive_scores"], float)
        negatives = np.array(curves["negative_scores"], float)
        assessment = _with_round_threshold(assessment, positives, negatives)
        _pool_positives(screener / POSITIVES_FILE, assessment.threshold)
    _drop_rare_levels(screener)
    description |= {"format_version": FORMAT_VERSION, "threshold": asdict(assessment.threshold)}
    (screener / "screener.json").write_text(json.dumps(description, indent=2))
    (model / ASSESSMENT_FILE).write_text(assessment.model_dump_json())


def _stored_curves(model: Path) -> dict[str, object]:
    return dict(json.loads((model / ASSESSMENT_FILE).read_text())["curves"])


def _moved_fingerprints(screener: Path, private: Path) -> dict[str, str]:
    """Move them to the private folder. Returns the keys by which the model finds them there."""
    keys = {}
    for key, name in SIDES.items():
        if index := embedded_index(screener, name):
            keys[key] = short_hash([index.rows.tolist(), index.patients.tolist()])
            with unless_unwritable("calibrate and evaluate will not know this model's patients"):
                keep_index(private, keys[key], index)
        (screener / f"{name}.npz").unlink(missing_ok=True)
    arrays = load_arrays(screener / "screener.npz")
    np.savez(screener / "screener.npz", mean=arrays["mean"], deviation=arrays["deviation"])
    return keys


def _with_round_threshold(
    assessment: ModelAssessment, positives: Floats, negatives: Floats
) -> ModelAssessment:
    threshold = assessment.threshold
    lower = rounded_down(threshold.for_holdout(), positives, negatives)
    if threshold.out_of_fold_value is None:
        threshold = replace(threshold, value=lower.value)
    else:  # a nested model's own threshold is a share of positives, which is nobody's score
        threshold = replace(threshold, out_of_fold_value=lower.value)
    scores = np.r_[positives, negatives]
    labels = (np.arange(len(scores)) < len(positives)).astype(np.int8)
    outcome = Counted.of(labels, scores, None).outcome(lower.clears(scores))
    return ModelAssessment.extending(
        assessment,
        threshold=threshold,
        outcome=outcome,
        clearing=clearing(outcome, None, threshold),
    )


def _pool_positives(file: Path, threshold: Threshold) -> None:
    """Lower the positives' scores that a nested model counts, to round numbers that many share.

    Only the lowest ``rank`` of each fold can decide, and those are rounded as a threshold is.
    """
    if not file.exists():
        return
    pooled = []
    for scores in positives_in(file):
        deciding, others = np.split(scores, [threshold.rank])
        deciding = np.floor(deciding / _FINE_STEP) * _FINE_STEP
        firsts = others[np.arange(len(others)) // PATIENTS_IN_A_BAND * PATIENTS_IN_A_BAND]
        others = np.floor(firsts / _COARSE_STEP) * _COARSE_STEP
        pooled.append(np.r_[deciding, np.maximum(others, deciding.max(initial=-np.inf))])
    np.savez(file, *pooled)


def _drop_rare_levels(screener: Path) -> None:
    """Keep the hashes of only those levels that the preprocessors have, which several share."""
    if not (screener / PATIENT_FILE).exists():
        return
    guard = patient_guard_in(screener)
    common = set()
    for arrays in map(load_arrays, screener.rglob("preprocessor.npz")):
        common |= set(zip(arrays["level_columns"], arrays["level_codes"], strict=True))
    levels = zip(guard.level_columns, guard.level_codes, strict=True)
    is_common = np.array([level in common for level in levels], bool)
    kept = {name: getattr(guard, name)[is_common] for name in ("level_columns", "level_codes")}
    replace(guard, **kept).save(screener / PATIENT_FILE)


def scrub_store(store: Store, *, yes: bool) -> Scrubbing:
    """Clean the store or, without ``yes``, only count what would be cleaned."""
    earlier = EarlierRuns(store)
    models = 0
    keeping_rows: list[str] = []
    for files in earlier.models():
        with store.downloaded(files.artifacts, files.path, f"{files.path} has gone.") as folder:
            if contents(folder / SCREENER_FOLDER).keeps_rows:
                keeping_rows += map(uri_of, files.versions)
            if holds_patients(folder):
                models += 1
                if yes:
                    scrub_model(folder, run_folder(store.workspace, files.run_id))
                    earlier.replace_model(files, folder)
    runs = earlier.disclosing()
    if yes:
        for run in runs:
            earlier.withdraw(run)
        _publish_again(store, {run.info.run_id for run in runs})
        for run in runs:
            earlier.mark_scrubbed(run)
        earlier.overwrite_freed_space()
    return Scrubbing(scrubbed=yes, models=models, runs=len(runs), keeping_rows=keeping_rows)


def _publish_again(store: Store, run_ids: set[str]) -> None:
    registry = Registry(store)
    for ledger in Sweeps(store).all():
        if ledger.run_id in run_ids and ledger.model_uri:
            with suppress(InputError):  # its model may have been deleted
                publish_sweep(ledger, stored_result(ledger))
                describe_version(store, registry.resolve(ledger.model_uri))
    for study, run_id in Studies(store).studies():
        if run_id in run_ids:
            rounded = _with_round_thresholds(study, registry)
            Studies(store).save(rounded)
            publish_study(store, rounded, run_id)


def _with_round_thresholds(study: Study, registry: Registry) -> Study:
    field = "methods" if isinstance(study, Comparison) else "sites"
    parts = [
        part.model_copy(update={"threshold": _threshold_of(part, registry)})
        if part.threshold
        else part
        for part in getattr(study, field)
    ]
    return study.model_copy(update={field: parts})


def _threshold_of(part: MethodResult | Site, registry: Registry) -> Threshold:
    """Its model's threshold as it now is or, if that is gone, its own rounded down."""
    with suppress(InputError):
        version = registry.resolve(str(part.model_uri))
        if version.tags.get(tags.SWEEP) == part.sweep:
            return registry.assessment(version).threshold
    assert part.threshold
    value = part.threshold.value
    lower = value if value == CLEARS_NOBODY else math.floor(10 * value) / 10
    return replace(part.threshold, value=lower, out_of_fold_value=None)
