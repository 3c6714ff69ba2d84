"""cadsearch predict"""

import pandas as pd

from cadsearch.data.layout import TableLayout
from cadsearch.data.loading import load_cohort
from cadsearch.screening.screener import decide, in_source_order
from cadsearch.spec.arguments import Arguments
from cadsearch.spec.options import StoreOptions
from cadsearch.workflows.inputs import Data
from cadsearch.workflows.signatures import public
from cadsearch.workflows.stored_model import cautions, fetch, warn


@public(StoreOptions, TableLayout)
def predict(model_uri: str, data: Data, *, options: Arguments) -> pd.DataFrame:
    """``patient_id``, ``score``, ``decision`` and ``reason`` for each patient. Needs no labels."""
    _, screener = fetch(model_uri, options)
    scorer = screener.scorer
    cohort = load_cohort(data, options[TableLayout], columns=scorer.columns, need_labels=False)
    screening = scorer.screen(cohort)
    warn(cautions(scorer, cohort, screening))
    return in_source_order(decide(cohort, screening, screener.threshold), cohort)
