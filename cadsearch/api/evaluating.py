"""Evaluating a stored model on labelled patients: an outside cohort, or its own while in use."""

import logging
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

import pandas as pd

from cadsearch.api.cautions import cautions, unchecked, warn, without_known
from cadsearch.api.destinations import REPORT, claim_page, write_page
from cadsearch.api.signatures import public
from cadsearch.api.stored_model import StoredModel, opened
from cadsearch.arrays import POSITIVE
from cadsearch.data.cohort import Cohort
from cadsearch.data.column_names import name_key
from cadsearch.data.groups import FEWEST_PATIENTS, kept_columns, patient_values
from cadsearch.data.layout import TableLayout
from cadsearch.data.loading import Data
from cadsearch.data.parsing.dates import read_dates
from cadsearch.data.people import copies_in, without_copies
from cadsearch.errors import CadsearchError, InputError
from cadsearch.evaluation.assessment import Assessor
from cadsearch.evaluation.figures import Monitoring, Verdict
from cadsearch.evaluation.monitoring import Decisions, Periods
from cadsearch.evaluation.results import Evaluation, LoggedEvaluation
from cadsearch.evaluation.verification import Verification
from cadsearch.imaging.cohorts import read_for
from cadsearch.model_folder import Suspension
from cadsearch.screening.influence import leans_on
from cadsearch.screening.screener import Screener
from cadsearch.screening.storage import KnownPatients
from cadsearch.spec.arguments import Arguments
from cadsearch.spec.options import EvidenceOptions, ImageOptions, StoreOptions, TrustOptions
from cadsearch.sweeping.publishing import publish_evaluation
from cadsearch.tracking.evaluations import Evaluations

log = logging.getLogger(__name__)


@public(EvidenceOptions, StoreOptions, TrustOptions, ImageOptions, TableLayout)
def evaluate(
    model_uri: str | Path,
    data: Data,
    *,
    over: str | None = None,
    lift: bool = False,
    skip_known: bool = False,
    out: str | Path | None = None,
    options: Arguments,
) -> Evaluation:
    """Validate a model on an outside cohort, at its stored threshold, and log that under it.

    Keep patients who were not verified in the table, with an empty label. Those who were verified
    then stand for the others who got the same decision.

    Args:
        model_uri: ``models:/NAME@champion``, ``models:/NAME/VERSION``, or an exported folder.
        data: The patients' table, folder or DataFrame, with their labels.
        over: The data are all the model's own patients so far, and this column has their dates.
            Test the promise month by month, and suspend the model if it fails. It implies
            ``skip_known``.
        lift: Lift a suspension made in error, if the test passes on the corrected data.
        skip_known: Leave out the patients who trained the model or set its threshold, and copies.
        out: Also write a report to this HTML file, with the model's earlier evaluations.

    Example:
        cadsearch evaluate models:/demo-fpt-adaboost@champion --data other.csv --by site
    """
    if lift and not over:
        raise InputError("--lift needs --over, whose test the corrected data must pass.")
    path = None if out is None else claim_page(REPORT, out)
    asked = options[EvidenceOptions]
    with opened(model_uri, options) as model:
        screener = model.screener(options)
        cohort = _read(screener, data, over, options)
        skip_known = skip_known or bool(over)  # they would weaken the test
        cohort, known, warnings = _usable(cohort, model.known_patients(), skip_known=skip_known)
        screening = screener.screen(cohort)
        decisions = Decisions.of(cohort, screening, screener.threshold, model.assessment.outcome)
        periods = Periods.one(len(cohort.patients))
        if over:
            periods = Periods.of(_dates(cohort, over), decisions.cleared, cohort.visits)
            cohort = _without_dates(cohort, over, [*asked.by, screener.threshold.column])
        verification = decisions.verification(periods)
        warnings += _on_verification(cohort, decisions, periods, verification)
        assessor = Assessor(cohort, screening, screener.threshold, verification=verification)
        assessment = assessor.assess(asked.by, asked.prevalence, calibration=screener.calibration)
        monitoring = decisions.monitoring(periods, verification) if over else None
        if monitoring:
            model = _after_the_test(model, monitoring, cohort.name, lift=lift)
        alarms = model.alarms()
        shareable = Evaluation.extending(
            assessment,
            verdict=_verdict(assessment.verdict, monitoring),
            monitoring=monitoring,
            is_suspended=bool(model.suspension),
            model_uri=model.uri,
            data=cohort.name,
            simulated=cohort.simulated or screener.simulated,
            by=",".join(asked.by) or None,
            known_patients=known,
            alarms=alarms,
            warnings=warn([*alarms, *warnings, *cautions(screener, cohort, screening)]),
            missed_patients=[],
            leans_on=model.assessment.leans_on,
        )
        run_id, record = _logged(model, shareable, cohort, data)
    if path:
        from cadsearch.reporting.result_pages import evaluation_page  # loads matplotlib

        leaning = shareable.leans_on or leans_on(screener, screener.rows_of(cohort), screening)
        page = evaluation_page(Evaluation.extending(shareable, leans_on=leaning), record)
        write_page(page.html(), path)
    in_full = assessor.groups_in_full(assessment, asked.by)
    return Evaluation.extending(
        shareable,
        missed_patients=assessor.missed_patients(),
        breakdown=[group for groups in in_full.values() for group in groups],
        withheld_columns=[column for column, groups in in_full.items() if not groups],
        run_id=run_id,
    )


def _read(screener: Screener, data: Data, over: str | None, options: Arguments) -> Cohort:
    """The cohort, with each visit's date in ``over``, or else each patient's first."""
    layout = options[TableLayout]
    groups = list(options[EvidenceOptions].by)
    visit_column = layout.visit_column or screener.roles.visit or "none"
    has_visits = name_key(visit_column) != "none"
    if over and has_visits and name_key(over) != name_key(visit_column):
        groups.append(over)
    dates = None if has_visits else over
    files = options[ImageOptions]
    return read_for(screener.roles, data, layout, files, groups=groups, date_column=dates)


def _dates(cohort: Cohort, column: str) -> pd.Series:
    is_visits = name_key(column) == name_key(cohort.visits.column)
    codes, cells = pd.factorize(
        cohort.visits.names if is_visits else patient_values(cohort, column)
    )
    dates = read_dates(list(cells), lambda _, why: InputError(f"--over {column}: {why}")).iloc[
        codes
    ]
    if undated := cohort.visits.count(dates.isna().to_numpy()):
        raise InputError(f"{undated:,} patients have no date in {column!r}. Fill it in for --over.")
    return dates


def _without_dates(cohort: Cohort, column: str, groups: list[str]) -> Cohort:
    """The cohort without that kept column, which would be grouped by, unless that is wanted."""
    unwanted = {name_key(column)} - set(map(name_key, groups))
    names = [name for name in kept_columns(cohort) if name_key(name) in unwanted]
    return replace(cohort, patients=cohort.patients.drop(columns=names))


def _usable(
    cohort: Cohort, met: KnownPatients, *, skip_known: bool
) -> tuple[Cohort, int, list[str]]:
    """The patients to evaluate on, how many of them the model knows, and warnings."""
    warnings = []
    if not (met.training and met.threshold):
        warnings.append(unchecked("the patients who trained the model or set its threshold"))
    known = met.among(cohort, met.training, met.threshold)
    everyone = cohort.counts()["patients"]
    if skip_known:
        cohort = without_known(cohort, known, warnings) if known.any() else cohort
        cohort, left_out = without_copies(cohort, copies_in(cohort), cohort.name)
        return cohort, 0, [*warnings, *map(str, left_out)]
    if count := cohort.visits.count(known):
        warnings.append(
            f"{count} of these {everyone} patients trained this model or set its threshold, so the "
            "figures flatter it. Leave them out with --skip-known."
        )
    if copies := cohort.visits.count(copies_in(cohort)):
        warnings.append(
            f"{copies:,} of these {everyone:,} patients are copies of others among them, so the "
            "intervals are too narrow. Leave them out with --skip-known."
        )
    return cohort, count, warnings


def _on_verification(
    cohort: Cohort, decisions: Decisions, periods: Periods, verification: Verification
) -> list[str]:
    warnings = []
    if any(map(decisions.cleared_were_removed, periods)):
        warnings.append(
            f"Cleared patients seem to have been removed from {cohort.name}, and the missed ones "
            "with them. Put them all back, with an empty label where it is not known."
        )
    if decisions.unverified_were_called_healthy():
        warnings.append(
            "Among the cleared only the audited are ever positive, so the others seem to have been "
            "labelled as healthy without being verified. Leave their labels empty."
        )
    is_outside = verification.is_outside_the_audit
    if outside := cohort.visits.count(is_outside):
        sick = cohort.visits.count(is_outside & (cohort.patient_labels == POSITIVE))
        warnings.append(
            f"{outside:,} cleared patients ({sick:,} positive) have a label that the audit did not "
            "ask for. They are no random draw, so the audited stand for them too."
        )
    return warnings


def _verdict(by_interval: Verdict | None, monitoring: Monitoring | None) -> Verdict | None:
    """In use only the test can fail a promise, since a monthly interval would do so by chance."""
    if not monitoring:
        return by_interval
    if monitoring.failed_in:
        return Verdict.FAILED
    return Verdict.UNDECIDED if by_interval is Verdict.FAILED else by_interval


def _after_the_test(
    model: StoredModel, monitoring: Monitoring, data: str, *, lift: bool
) -> StoredModel:
    """The model, suspended if the test failed, or else no longer so if that is asked."""
    if monitoring.failed_in:
        day = f"{datetime.now(UTC):%Y-%m-%d}"
        return model.suspended(Suspension(day=day, data=data, period=monitoring.failed_in))
    if lift and model.suspension:
        if not all(period.outcome for period in monitoring.periods[:-1] or monitoring.periods):
            raise InputError(
                f"The suspension stays, since some periods of {data} cannot be measured. Run this "
                "without --lift to see which."
            )
        model = model.lifted()
        log.info("The suspension is lifted.")
    return model


def _logged(
    model: StoredModel, result: Evaluation, cohort: Cohort, source: Data
) -> tuple[str | None, list[LoggedEvaluation]]:
    """Log the result under a registered model. Returns its run, and the model's whole record."""
    if not model.registered:
        return None, []
    registry, version = model.registered
    evaluations = Evaluations(registry.store, version)
    if result.monitoring:  # periods less groups, such as a ward that opened, could leave a few
        in_all = Monitoring.extending(result.monitoring, periods=[])
        result = Evaluation.extending(result, monitoring=in_all)
    outcome = result.outcome
    verified = outcome.visits.patients if outcome.visits else outcome.positives + outcome.negatives
    try:
        if verified < FEWEST_PATIENTS:
            log.info(f"The figures of under {FEWEST_PATIENTS} patients are not logged.")
            return None, evaluations.all()
        folder = Path(source).resolve().parent.name if isinstance(source, str | Path) else ""
        run_id = evaluations.log(result, cohort.fingerprint, folder)
        publish_evaluation(registry.store, version, run_id, result)
        return run_id, evaluations.all()
    except (CadsearchError, OSError) as error:
        log.warning(f"The evaluation could not be logged: {error}")
        return None, []
