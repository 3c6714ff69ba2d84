"""cadsearch predict"""

from pathlib import Path

import pandas as pd

from cadsearch.data.layout import TableLayout
from cadsearch.data.loading import load_cohort
from cadsearch.data.writing import write_table
from cadsearch.errors import InputError
from cadsearch.screening.explanation import explanations_of, with_explanations
from cadsearch.screening.screener import decide, in_source_order
from cadsearch.spec.arguments import Arguments
from cadsearch.spec.options import StoreOptions, TrustOptions
from cadsearch.workflows.inputs import Data
from cadsearch.workflows.places import DECISIONS
from cadsearch.workflows.signatures import public
from cadsearch.workflows.stored_model import cautions, fetch, warn
from cadsearch.workflows.worklist import WorklistFile


@public(StoreOptions, TrustOptions, TableLayout)
def predict(
    model_uri: str | Path,
    data: Data,
    *,
    out: str | Path | None = None,
    explain: bool = False,
    page: str | Path | None = None,
    images: str | Path | None = None,
    options: Arguments,
) -> pd.DataFrame:
    """``patient_id``, ``score``, ``decision`` and ``reason`` for each patient. Needs no labels.

    Args:
        out: Also write the table here, as CSV, TSV or Parquet.
        explain: Add the ``row`` that decided, its ``image_id`` and ``roi_xywh`` if it has them,
            and the features that ``weighed_most``.
        page: Write a worklist to this HTML file, which then holds patient data.
        images: The folder of the cohort's images, to show them in the page.
    """
    if images is not None and page is None:
        raise InputError("--images is only read for --page. Add --page FILE, or leave it out.")
    path = None if out is None else DECISIONS.claim(out, inputs=[data, options[TableLayout].labels])
    worklist = None if page is None else WorklistFile(page, images)
    uri, screener = fetch(model_uri, options)
    scorer, threshold = screener.scorer, screener.threshold
    cohort = load_cohort(data, options[TableLayout], columns=scorer.columns, need_labels=False)
    if worklist:
        worklist.check(cohort)
    screening = scorer.screen(cohort)
    warnings = warn(cautions(scorer, cohort, screening))
    decisions = in_source_order(decide(cohort, screening, threshold), cohort)
    why = explanations_of(scorer, cohort, screening) if explain or worklist else {}
    table = with_explanations(decisions, why) if explain else decisions
    if path:
        write_table(table, path)
    if worklist:
        worklist.write(
            decisions, why, data=cohort.name, model_uri=uri, threshold=threshold, warnings=warnings
        )
    return table
