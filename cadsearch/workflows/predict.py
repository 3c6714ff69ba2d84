"""cadsearch predict"""

from pathlib import Path

import pandas as pd

from cadsearch.data.layout import TableLayout
from cadsearch.data.loading import load_cohort
from cadsearch.data.writing import write_table
from cadsearch.screening.screener import decide, in_source_order
from cadsearch.spec.arguments import Arguments
from cadsearch.spec.options import StoreOptions, TrustOptions
from cadsearch.workflows.inputs import Data
from cadsearch.workflows.places import DECISIONS
from cadsearch.workflows.signatures import public
from cadsearch.workflows.stored_model import cautions, fetch, warn


@public(StoreOptions, TrustOptions, TableLayout)
def predict(
    model_uri: str | Path, data: Data, *, out: str | Path | None = None, options: Arguments
) -> pd.DataFrame:
    """``patient_id``, ``score``, ``decision`` and ``reason`` for each patient. Needs no labels.

    Args:
        out: Also write the table here, as CSV, TSV or Parquet.
    """
    path = None if out is None else DECISIONS.claim(out, inputs=[data, options[TableLayout].labels])
    _, screener = fetch(model_uri, options)
    scorer = screener.scorer
    cohort = load_cohort(data, options[TableLayout], columns=scorer.columns, need_labels=False)
    screening = scorer.screen(cohort)
    warn(cautions(scorer, cohort, screening))
    decisions = in_source_order(decide(cohort, screening, screener.threshold), cohort)
    if path:
        write_table(decisions, path)
    return decisions
