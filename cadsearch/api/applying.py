"""Using a stored model: deciding on new patients, and exporting it."""

import logging
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from cadsearch.api.cautions import cautions, warn
from cadsearch.api.destinations import DECISIONS, WORKLIST, claim_page, write_page
from cadsearch.api.exports import claim_folder, write_folder
from cadsearch.api.signatures import public
from cadsearch.api.stored_model import opened
from cadsearch.arrays import Mask
from cadsearch.data.cohort import Cohort
from cadsearch.data.identifiers import with_own_ids
from cadsearch.data.layout import TableLayout
from cadsearch.data.loading import Data
from cadsearch.data.roles import IMAGE_ID, Role
from cadsearch.data.writing import AUDIT, MODEL, write_table
from cadsearch.errors import InputError, require_extra
from cadsearch.evaluation.audit import draws
from cadsearch.imaging.cohorts import read_for
from cadsearch.model_folder import all_to_review, model_key
from cadsearch.reporting.worklist import Worklist
from cadsearch.screening.doubts import doubts
from cadsearch.screening.explanation import explanations_of, with_explanations
from cadsearch.screening.recent import RecentInWorkspace
from cadsearch.screening.screener import decide, in_source_order, with_thresholds
from cadsearch.screening.stops import CLEAR
from cadsearch.spec.arguments import Arguments
from cadsearch.spec.options import ImageOptions, StoreOptions, TrustOptions

if TYPE_CHECKING:
    from cadsearch.reporting.marked_images import ImageFolder

log = logging.getLogger(__name__)


@public(StoreOptions, TrustOptions, ImageOptions, TableLayout)
def predict(
    model_uri: str | Path,
    data: Data,
    *,
    out: str | Path | None = None,
    audit: float | None = None,
    explain: bool = False,
    page: str | Path | None = None,
    options: Arguments,
) -> pd.DataFrame:
    """Decide between review and clear, for each patient or visit. It needs no labels.

    The table has ``patient_id``, ``score``, ``decision``, ``reason``, ``probability``, and the
    ``model`` version that decided. With visits it has ``visit`` too. In Python, a DataFrame's ids
    and visits keep their types, so that ``merge`` works.

    Args:
        model_uri: ``models:/NAME@champion``, ``models:/NAME/VERSION``, or an exported folder.
        data: The patients' table, folder or DataFrame.
        out: Write the table to this CSV, TSV, .xlsx or Parquet file.
        audit: Mark this share of the cleared for verification, in a column ``audit``. A patient
            gets the same draw in every file, by their id.
        explain: Add the ``row`` that decided, its ``image_id`` and ``roi_xywh`` if it has them,
            and the features that ``weighed_most``.
        page: Write a worklist to this HTML file, which then holds patient data. With ``images`` it
            shows the marked regions.

    Example:
        cadsearch predict models:/demo-fpt-adaboost@champion --data new.csv
    """
    files = options[ImageOptions]
    path = None if out is None else DECISIONS.claim(out, inputs=[data, options[TableLayout].labels])
    worklist = None if page is None else claim_page(WORKLIST, page)
    pictures = _image_folder(files.images) if worklist and files.images else None
    with opened(model_uri, options) as model:
        screener = model.screener(options)
        alarms = model.alarms()
        is_suspended = bool(model.suspension)
    if not screener.roles.images and files.images and not files.image_column:
        if page is None:
            raise InputError("--images is only read for --page. Add --page FILE, or leave it out.")
        files = ImageOptions()
    cohort = read_for(screener.roles, data, options[TableLayout], files, need_labels=False)
    is_drawn = None if audit is None else _drawn_for_audit(cohort, audit)
    if pictures and IMAGE_ID not in cohort.candidates:
        raise InputError(f"--images needs a column {IMAGE_ID!r}, and {cohort.name} has none.")
    recent = RecentInWorkspace(screener, model.workspace)
    screening = recent.judge(cohort, screener.screen(cohort))
    warnings = warn([*alarms, *cautions(screener, cohort, screening)])
    decisions = decide(cohort, screening, screener.threshold)
    if is_suspended:
        decisions = all_to_review(decisions)
    if is_drawn is not None:
        decisions[AUDIT] = is_drawn & (decisions["decision"] == CLEAR)
    is_latest = cohort.visits.is_latest
    why = {}
    if explain or worklist:
        why = explanations_of(screener, cohort, screening, explain or is_latest)
    table = with_explanations(decisions, why) if explain else decisions
    table = in_source_order(table, cohort).assign(**{MODEL: model.version})
    if path:
        write_table(table, path)
    if worklist:
        if screening.is_distrusted:
            alarms += doubts(screener, cohort, screening)[:1]
        entries = Worklist.of(with_thresholds(decisions, screener, cohort, screening), why)
        views = _views(entries, pictures) if pictures else {}
        others = [warning for warning in warnings if warning not in alarms]
        html = entries.html(cohort.name, model.version, screener.threshold, alarms, others, views)
        write_page(html, worklist)
        log.info(f"Wrote {worklist}, which holds patient data.")
    return with_own_ids(table, (data, cohort))


def _drawn_for_audit(cohort: Cohort, share: float) -> Mask:
    if not 0 < share <= 1:
        raise InputError(f"--audit is a share above 0 and up to 1, such as 0.1; got {share:g}.")
    # A row's number is another patient's tomorrow, and its values are shared by many.
    if not cohort.roles_with_rare_levels.having(Role.PATIENT_ID):
        raise InputError(
            f"--audit draws patients by their ids, and {cohort.name} has none. Add a column "
            "patient_id, or name yours with --patient-column."
        )
    return draws(cohort.patient_ids) < share


def _image_folder(folder: Path) -> "ImageFolder":
    require_extra("imaging", "--images")
    from cadsearch.reporting.marked_images import ImageFolder

    return ImageFolder(folder.expanduser())


def _views(worklist: Worklist, images: "ImageFolder") -> dict[str, Any]:
    views = {each.patient_id: images.views(each.explanation) for each in worklist.pictured}
    if images.failures:
        log.warning(f"Images that are not shown: {images.failures:,}. The page says why.")
    return views


@public(StoreOptions)
def export(model_uri: str | Path, folder: str | Path, *, options: Arguments) -> Path:
    """Write a model, its card and an example request to a folder, which needs no store.

    The folder then stands for the model's URI. None of the model's code is run.

    Args:
        model_uri: ``models:/NAME@champion``, ``models:/NAME/VERSION``, or an exported folder.
        folder: A new or empty folder, or an earlier export, which is replaced in one step.

    Example:
        cadsearch export models:/demo-fpt-adaboost@champion triage
    """
    with opened(model_uri, options) as model:
        if model.suspension:
            raise InputError(f"{model.uri} is not exported. {model.suspension}")
        with model.scrubbed() as clean:
            target = claim_folder(folder, "export", model.place, model_key(clean.files))
            write_folder(clean.files, model.origin(), model.version, target, "export")
        model.note_export(target)
    return target
