"""Setting a model's threshold on a new site's patients."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from cadsearch.api.cautions import unchecked, warn, without_known
from cadsearch.api.exports import write_calibrated
from cadsearch.api.signatures import public
from cadsearch.api.stored_model import StoredModel, opened
from cadsearch.arrays import UNLABELLED
from cadsearch.data.cohort import Cohort
from cadsearch.data.column_names import name_key
from cadsearch.data.layout import TableLayout
from cadsearch.data.loading import Data, with_known_labels
from cadsearch.data.people import copies_in, require_distinct, without_copies
from cadsearch.errors import InputError
from cadsearch.evaluation.assessment import Assessor
from cadsearch.evaluation.blending import calibrated
from cadsearch.evaluation.counting import Counted
from cadsearch.evaluation.equation import with_probabilities
from cadsearch.evaluation.figures import ModelAssessment, Outcome, Relation
from cadsearch.evaluation.identity import identity
from cadsearch.evaluation.monitoring import Decisions
from cadsearch.evaluation.records import Origin
from cadsearch.evaluation.results import Calibration, Registration
from cadsearch.evaluation.verification import depends_on_decisions
from cadsearch.imaging.cohorts import read_for
from cadsearch.legacy.models import for_a_new_threshold
from cadsearch.private_folder import NO_RUN, run_folder, unless_unwritable
from cadsearch.reporting.sentences import figure, interval, unscored_positives
from cadsearch.screening.doubts import differences_of_origin, notes_on
from cadsearch.screening.pipeline import LOG_ODDS
from cadsearch.screening.screener import Screener
from cadsearch.screening.stops import Screening
from cadsearch.screening.storage import KnownPatients, remember
from cadsearch.screening.thresholds import set_threshold
from cadsearch.spec.arguments import Arguments
from cadsearch.spec.names import checked_model_name, model_name_from
from cadsearch.spec.options import (
    EvidenceOptions,
    ImageOptions,
    StoreOptions,
    ThresholdOptions,
    TrustOptions,
)
from cadsearch.sweeping.publishing import publish_calibration
from cadsearch.tracking import tags
from cadsearch.tracking.champion import Standing, challenge
from cadsearch.tracking.registry import ModelVersion, Registry, uri_of
from cadsearch.tracking.study_runs import Studies

_NOT_REGISTERED = "it is in a folder, and in no store"


@public(ThresholdOptions, EvidenceOptions, StoreOptions, TrustOptions, ImageOptions, TableLayout)
def calibrate(
    model_uri: str | Path,
    data: Data,
    *,
    model_name: str | None = None,
    skip_known: bool = False,
    out: str | Path | None = None,
    options: Arguments,
) -> Calibration:
    """Set a model's threshold on a new site's patients, and register that as the site's model.

    The guard learns the site's ranges, levels and gaps, and the probabilities are adjusted to it.
    ``sensitivity``, ``confidence`` and ``promise_by`` stay the model's own, unless they are given.

    Args:
        model_uri: ``models:/NAME@champion``, ``models:/NAME/VERSION``, or an exported folder.
        data: The site's table, folder or DataFrame, with its labels.
        model_name: By default, the model's name followed by the data's, and by a short
            fingerprint if another cohort has that name already.
        skip_known: Leave out training patients and copies, instead of refusing the data.
        out: Write it to this folder, and register nothing. An exported model's always goes to a
            folder, by default one of the model's name.

    Example:
        cadsearch calibrate models:/demo-fpt-adaboost@champion --data site-b.csv
    """
    with opened(model_uri, options) as source:
        asked_now = options[ThresholdOptions].model_dump(exclude_unset=True)
        options = options.changed(**source.assessment.guarantee.model_dump() | asked_now)
        met = source.known_patients()
        screener = _screener_of(source, options)
        everyone = read_for(
            screener.roles,
            data,
            options[TableLayout],
            options[ImageOptions],
            groups=options[EvidenceOptions].by,
        )
        cohort, warnings = _calibration_cohort(screener, met, everyone, skip_known)
        name = checked_model_name(model_name or model_name_from(source.name, cohort.name))
        if name == source.name:
            raise InputError(f"A site's threshold needs a --model-name other than {name}.")
        if objection := screener.guard.objection_to(screener.rows_of(cohort), screener.names):
            raise InputError(f"No threshold can be set on {cohort.name}: {objection}.")
        screener = screener.for_site(cohort)
        screening = screener.screen(cohort, sets_threshold=True)
        _require_unbiased_labels(screener, source.assessment.outcome, everyone, cohort, screening)
        screener, assessment = _with_own_threshold(screener, cohort, screening, options)
        assessment = ModelAssessment.extending(
            assessment,
            leans_on=source.assessment.leans_on,
            equation=with_probabilities(source.assessment.equation, screener),
            may_include_training_patients=met.training is None,
        )
        if source.registered and out is None:
            registry, original = source.registered
            name = model_name or _own_name(registry, name, cohort, warnings)
            key = identity([name, original.run_id, original.tags[tags.KEY]], cohort, options)
            version = _register(registry, original, name, key, cohort, screener, assessment)
            registration = challenge(registry, version)
            assessment = registry.assessment(version)  # an earlier run may have registered it
            run_id = str(version.run_id)
        else:
            key = identity(source.version, cohort, options)
            origin = _origin_at(cohort, name, source)
            folder = write_calibrated(screener, assessment, origin, key, out, source.place)
            registration = Registration(
                model_uri=str(folder), model_name=name, not_champion_because=_NOT_REGISTERED
            )
            run_id = NO_RUN
        with unless_unwritable("evaluate will not know the patients who set this threshold"):
            remember(run_folder(source.workspace, run_id), cohort, screener.view)
        return Calibration.extending(
            assessment,
            registration,
            source_model_uri=source.uri,
            data=cohort.name,
            simulated=screener.simulated,
            caveats=source.caveats,
            warnings=warn([*warnings, *unscored_positives(assessment.threshold)]),
        )


def _screener_of(source: StoredModel, options: Arguments) -> Screener:
    """The model's screener, with the column that its new thresholds are to be set by."""
    with source.scrubbed() as clean:
        screener = clean.screener(options)
    roles = screener.roles.with_group(options[ThresholdOptions].promise_by or "")
    return replace(screener, roles=roles, model=for_a_new_threshold(screener.model))


def _origin_at(site: Cohort, name: str, source: StoredModel) -> Origin:
    training = source.origin().training
    return Origin(
        name=name, training=training, calibrated_on=site.name, fingerprint=site.fingerprint
    )


def _require_unbiased_labels(
    screener: Screener, usual: Outcome, everyone: Cohort, site: Cohort, screening: Screening
) -> None:
    """Refuse patients whose labels are there because of what the model decided on them.

    Its misses would be lacking, so the threshold would rise just where it should fall. ``site`` are
    those of ``everyone`` who are to set it, and the screening is theirs.
    """
    if len(everyone.patients) > len(site.patients):
        screening = screener.screen(everyone, sets_threshold=True)
    threshold = screener.threshold
    if name_key(threshold.column) != name_key(screener.roles.group or ""):
        # Its groups' column is no longer read. Below their lowest threshold, all of them clear.
        clearing = [each for each in threshold.groups.values() if not each.clears_nobody]
        threshold = min(clearing, key=lambda each: each.value, default=threshold)
    decisions = Decisions.of(everyone, screening, threshold, usual)
    cleared = decisions.cleared
    is_labelled = everyone.patient_labels != UNLABELLED
    if depends_on_decisions(is_labelled, cleared, everyone.visits):
        problem = (
            f"{is_labelled[cleared].mean():.0%} of those whom the model clears have a label, and "
            f"{is_labelled[~cleared].mean():.0%} of the others"
        )
    elif decisions.cleared_were_removed(np.ones(len(cleared), bool)):
        problem = "patients whom the model clears seem to have been removed from it"
    elif decisions.unverified_were_called_healthy():
        problem = "the cleared who were not audited seem to have been labelled as healthy"
    else:
        return
    raise InputError(
        f"No threshold can be set on {everyone.name}: {problem}. The sick whom it misses would be "
        "lacking, and the promise false. It takes patients who were verified whatever the model "
        "decided, such as all of a period in which everyone was reviewed."
    )


def _with_own_threshold(
    screener: Screener, site: Cohort, screening: Screening, options: Arguments
) -> tuple[Screener, ModelAssessment]:
    """The screener with the site's own threshold and probabilities, and its figures."""
    guarantee = options[ThresholdOptions]
    evidence = options[EvidenceOptions]
    threshold = set_threshold(site, screening, guarantee)
    figures = Assessor(site, screening, threshold, sets_threshold=True).assess(
        evidence.by, evidence.prevalence
    )
    assessment = ModelAssessment.extending(figures, guarantee=guarantee)
    ranking = assessment.ranking
    if ranking.against_chance is Relation.BELOW:
        raise InputError(
            f"On {site.name} the model ranks patients worse than chance (AUC "
            f"{figure(ranking.auc)}, {interval(ranking.auc_interval)}), so no threshold is set. "
            "Are the labels inverted? See --positive and --negative."
        )
    screener = _recalibrated(screener, site, screening)
    return screener.with_threshold(threshold, site, screening), assessment


def _register(
    registry: Registry,
    original: ModelVersion,
    name: str,
    key: str,
    site: Cohort,
    screener: Screener,
    assessment: ModelAssessment,
) -> ModelVersion:
    standing = Standing(
        terms={"model": original.tags[tags.KEY], "patients": site.fingerprint},
        source=uri_of(original),
        guarantee=assessment.guarantee,
        bound=assessment.threshold.sensitivity_bound,
        patients=site.fingerprint,
    )
    labels = {
        tags.CALIBRATED_FROM: uri_of(original),
        tags.CALIBRATED_ON: site.name,
        tags.COHORT: site.fingerprint,
        **standing.as_tags,
    }
    run_id = Studies(registry.store).ensure("calibration", f"{name}-{key}", site.name)
    version = registry.register(name, key, run_id, screener, assessment, labels)
    if not version.description:
        publish_calibration(registry.store, version)
    return version


def _recalibrated(screener: Screener, site: Cohort, screening: Screening) -> Screener:
    """The screener with probabilities that hold at the site. Its scores stay as they are."""
    own = Counted.of(site.patient_labels, screening.patients, site.schedule)
    before = screener.calibration
    after = calibrated(before or LOG_ODDS, own.scores, own.is_positive, is_close=bool(before))
    return replace(screener, calibration=after)


def _calibration_cohort(
    screener: Screener, met: KnownPatients, everyone: Cohort, skip_known: bool
) -> tuple[Cohort, list[str]]:
    cohort, left_out = with_known_labels(everyone)
    warnings = [*map(str, left_out), *differences_of_origin(screener, cohort)]
    if met.training is None:
        warnings.append(unchecked("the model's training patients"))
    trained = met.among(cohort, met.training)
    if trained.any() and not skip_known:
        raise InputError(
            f"{cohort.visits.count(trained)} of these {cohort.counts()['patients']} patients, such "
            f"as {cohort.patients.index[trained][0]!r}, have rows that the model was trained on, "
            "which would void the threshold's promise. Remove them, or add --skip-known."
        )
    cohort = without_known(cohort, trained, warnings) if trained.any() else cohort
    if skip_known:
        copies = copies_in(cohort)
    else:
        copies = require_distinct(cohort, cohort.name, ", or add --skip-known")
    cohort, left_out = without_copies(cohort, copies, cohort.name)
    return cohort, [*notes_on(screener, cohort), *warnings, *map(str, left_out)]


def _own_name(registry: Registry, usual: str, cohort: Cohort, warnings: list[str]) -> str:
    """The usual model name, or a longer one if that holds another cohort's threshold.

    Two sites' files may share a name, and their thresholds must not.
    """
    holder = registry.champion(usual)
    if holder is None or _was_set_on(registry, holder, cohort):
        return usual
    own = model_name_from(usual[:190], cohort.fingerprint[:6])
    warnings.append(
        f"{usual} holds the threshold of other patients, so these get the name {own}. Choose a "
        "better one with --model-name."
    )
    return own


def _was_set_on(registry: Registry, version: ModelVersion, cohort: Cohort) -> bool:
    """Whether the version's threshold was set on this cohort, or on much the same patients."""
    if version.tags.get(tags.COHORT) == cohort.fingerprint:
        return True
    if tags.CALIBRATED_FROM not in version.tags:
        return False
    met = registry.known_patients(version)
    then = registry.assessment(version).ranking
    fewer = min(cohort.counts()["patients"], then.patient_count)
    return 2 * cohort.visits.count(met.among(cohort, met.threshold)) > fewer
