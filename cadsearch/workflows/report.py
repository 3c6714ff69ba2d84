"""cadsearch report"""

import logging
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from cadsearch.data.layout import TableLayout
from cadsearch.errors import CadsearchError, InputError
from cadsearch.evaluation.patient_scores import holdout_decisions
from cadsearch.evaluation.records import Comparison, Dossier
from cadsearch.reporting.comparison_page import comparison_page
from cadsearch.reporting.hardest import hardest_patients
from cadsearch.reporting.page import Page
from cadsearch.reporting.sweep_page import sweep_page, with_hardest
from cadsearch.reporting.tables import Table
from cadsearch.reporting.validation_page import validation_page
from cadsearch.spec.arguments import Arguments
from cadsearch.spec.names import model_name_from
from cadsearch.spec.options import StoreOptions, TrustOptions
from cadsearch.tracking.ledger import Ledger
from cadsearch.tracking.looks import Looks
from cadsearch.tracking.registry import Registry
from cadsearch.tracking.side_runs import SideRuns, Study
from cadsearch.tracking.store import Store, open_store
from cadsearch.tracking.sweeps import Sweeps
from cadsearch.workflows.dossier import dossier_of
from cadsearch.workflows.inputs import Data
from cadsearch.workflows.places import REPORT, claim_page
from cadsearch.workflows.recovery import left_out, recover
from cadsearch.workflows.signatures import public

log = logging.getLogger(__name__)

_LONGEST_STEM = 60  # at four bytes a character, still a legal file name


@public(StoreOptions, TrustOptions, TableLayout)
def report(
    name: str,
    *,
    out: str | Path | None = None,
    hardest: int = 0,
    data: Data | None = None,
    options: Arguments,
) -> Path:
    """Write the report of a sweep, comparison or validation as one HTML file, and log it.

    Args:
        out: By default ``NAME.html``, in the current folder.
        hardest: List this many of the lowest-scoring hold-out positives, in the local file only.
        data: For ``hardest``: the sweep's data, or its ``test`` file if it had one.
    """
    _require_both_or_neither(hardest, data)
    path = _destination(name, out)
    with open_store(options[StoreOptions]) as store:
        subject = _find(store, name)
        if isinstance(subject, Ledger):
            dossier, run_id, patients = dossier_of(subject), subject.run_id, None
            if data is not None:
                patients = _hardest(store, dossier, data, options, hardest)
            page = sweep_page(dossier, has_finished=subject.status == "FINISHED")
            _write(with_hardest(page, patients) if patients else page, path)
        elif hardest:
            raise InputError(f"--hardest is for a sweep, and {name!r} is a {_kind(subject[0])}.")
        else:
            study, run_id = subject
            _write(page := _study_page(store, study), path)
        _log_to_run(store, run_id, page, path)
    return path


def _require_both_or_neither(hardest: int, data: Data | None) -> None:
    if not isinstance(hardest, int | np.integer) or hardest < 0:
        raise InputError(f"--hardest must be a whole number, 0 or more; got {hardest!r}.")
    if hardest and data is None:
        raise InputError("--hardest needs the sweep's --data, since the store holds no patient id.")
    if data is not None and not hardest:
        raise InputError("--data is only read for --hardest. Add --hardest N, or leave it out.")


def _destination(name: str, out: str | Path | None) -> Path:
    default = f"{model_name_from(name)[:_LONGEST_STEM] or 'report'}.html"
    return claim_page(REPORT, default if out is None else out)


def _find(store: Store, name: str) -> Ledger | tuple[Study, str]:
    study = SideRuns(store).study(name)
    try:
        ledger = Sweeps(store).named(name)
    except InputError as error:
        if study:
            return study
        raise InputError(f"{error} No comparison or validation has that name either.") from None
    if study:
        log.warning(
            f"This is the report of the sweep {name!r}. For the {_kind(study[0])} of that name, "
            "run its command again with another --name, which repeats no trial."
        )
    return ledger


def _kind(study: Study) -> str:
    return type(study).__name__.lower()


def _study_page(store: Store, study: Study) -> Page:
    if isinstance(study, Comparison):
        return _comparison_page(store, study)
    return validation_page(study)


def _hardest(store: Store, dossier: Dossier, data: Data, options: Arguments, count: int) -> Table:
    facts, registry = dossier.facts, Registry(store)
    version = registry.resolve(dossier.model_uri)
    screener = registry.screener(version, trust=options[TrustOptions].trust)
    sides = recover(facts, screener.scorer.columns, data, options[TableLayout], "holdout")
    holdout = sides["holdout"].select(left_out(dossier, screener, sides) == "")
    return hardest_patients(holdout_decisions(screener, holdout, facts.specification), count)


def _comparison_page(store: Store, comparison: Comparison) -> Page:
    registry, verdicts = Registry(store), {}
    for each in comparison.methods:
        if each.model_uri:
            verdicts[each.model_uri] = registry.verdict(version := registry.resolve(each.model_uri))
            if version.tags.get("sweep") != each.sweep:
                raise InputError(f"{each.model_uri} has been replaced. Run the comparison again.")
    names = {each.sweep for each in comparison.methods}
    ledgers = [ledger for ledger in Sweeps(store).all() if ledger.facts.name in names]
    if ledgers:  # the hold-out may have scored more models since
        looks = Looks(ledgers[0])
        counts = {"holdout_scorings": looks.scorings(), "splits": looks.splits()}
        comparison = comparison.model_copy(update=counts)
    return comparison_page(comparison, verdicts, [ledger.facts for ledger in ledgers])


def _write(page: Page, path: Path) -> None:
    try:
        path.write_text(page.html(), encoding="utf-8")
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Choose another --out.") from None


def _log_to_run(store: Store, run_id: str, page: Page, path: Path) -> None:
    with TemporaryDirectory() as scratch:
        page.save_with_images(Path(scratch))
        try:
            store.upload(run_id, Path(scratch), "report")
        except (CadsearchError, OSError) as error:
            raise CadsearchError(f"{path} is written, but could not be logged: {error}") from None
