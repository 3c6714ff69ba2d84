"""Running a validation's sweeps on one runtime, and trying each model at the site it never saw."""

import logging

from cadsearch.errors import NoUsableTrial
from cadsearch.evaluation.groups import figures_of
from cadsearch.evaluation.validation import Site, Validation
from cadsearch.screening.doubts import doubts
from cadsearch.screening.recognition.memory import recognised
from cadsearch.tracking.side_runs import SideRuns
from cadsearch.workflows.distinctness import are_copies, originals_in
from cadsearch.workflows.publishing import publish_study
from cadsearch.workflows.sweeping.progress import OnProgress, as_part
from cadsearch.workflows.sweeping.rotation import Rotation
from cadsearch.workflows.sweeping.session import Session, open_session

log = logging.getLogger(__name__)


class _NobodyNew(Exception):
    pass


def visit_sites(
    rotation: Rotation, begun: Validation, budget: int, on_progress: OnProgress | None
) -> Validation:
    names = [name for name in rotation.names if name not in begun.skipped]
    sites, skipped, warnings = [], dict(begun.skipped), list(begun.warnings)
    with open_session(rotation.arguments) as session:
        for number, name in enumerate(names):
            listener = as_part(on_progress, f"without {name}", number * budget, len(names) * budget)
            try:
                site, cautions = _visit(rotation, name, session, listener)
            except (NoUsableTrial, _NobodyNew) as error:
                skipped[name] = str(error)
                continue
            sites.append(site)
            for caution in cautions:
                warnings.append(f"At {name}: {caution}")
                log.warning(warnings[-1])
        done = begun.model_copy(update={"sites": sites, "skipped": skipped, "warnings": warnings})
        publish_study(session.store, done, SideRuns(session.store).save(done))
    return done


def _visit(
    rotation: Rotation, name: str, session: Session, on_progress: OnProgress | None
) -> tuple[Site, list[str]]:
    result = session.conduct(plan := rotation.plan(name), on_progress, only_budget=True)
    screener = session.screener_of(plan, result)
    scorer, patients = screener.scorer, rotation.patients_at(name)
    copies = recognised(scorer.rows_of(patients), scorer.training_rows, screener.threshold_rows)
    copies |= are_copies(originals_in(patients))
    cautions = []
    if copies.all():
        raise _NobodyNew(f"All its {len(copies):,} patients are copies of other sites' patients.")
    if copies.any():
        patients = patients.select(~copies)
        cautions.append(f"{copies.sum():,} patients are copies of others, and are left out.")
    screening = scorer.screen(patients)
    cautions += doubts(scorer, patients, screening)
    site = Site(
        **dict(figures_of(name, patients, screening, screener.threshold)),
        sweep=result.sweep,
        model_uri=result.model_uri,
        threshold=screener.threshold,
    )
    return site, cautions
